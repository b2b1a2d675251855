//! Adds up tokens and money, and words the sums for people. Prices are not known here: a request's
//! cost is logged with its usage.

use belay_protocol::{Total, Totals, Usage};

/// `total` with one more answered request, whose server may not have reported its usage.
pub fn add_usage(total: Total, usage: Option<Usage>) -> Total {
    let usage = usage.unwrap_or_default();
    let one = Total {
        requests: 1,
        input_tokens: usage.input_tokens,
        cached_tokens: usage.cached_tokens.min(usage.input_tokens),
        output_tokens: usage.output_tokens,
        cache_hit_rate: 0.0,
        cost: usage.cost,
        unpriced: usage.cost.is_none().into(),
    };
    add_total(total, one)
}

pub fn add_total(total: Total, more: Total) -> Total {
    let cost = more.cost.map(|it| total.cost.unwrap_or(0.0) + it);
    combine(total, more, u64::saturating_add, cost.or(total.cost))
}

/// What has been added to `earlier` to make `now`.
pub fn spent_since(earlier: Total, now: Total) -> Total {
    let cost = now.cost.map(|it| it - earlier.cost.unwrap_or(0.0));
    combine(now, earlier, u64::saturating_sub, cost)
}

fn combine(a: Total, b: Total, by: fn(u64, u64) -> u64, cost: Option<f64>) -> Total {
    let input_tokens = by(a.input_tokens, b.input_tokens);
    let cached_tokens = by(a.cached_tokens, b.cached_tokens);
    Total {
        requests: by(a.requests, b.requests),
        input_tokens,
        cached_tokens,
        output_tokens: by(a.output_tokens, b.output_tokens),
        cache_hit_rate: cached_tokens as f64 / input_tokens.max(1) as f64,
        cost,
        unpriced: by(a.unpriced, b.unpriced),
    }
}

/// Such as `12.3k in (85% cached), 410 out, $0.0042`; nothing while no token is counted.
pub fn total_text(total: &Total) -> Option<String> {
    if total.input_tokens == 0 && total.output_tokens == 0 {
        return None;
    }
    let cost = match (total.cost, total.unpriced) {
        (None, _) => String::new(),
        (Some(cost), 0) => format!(", {}", dollars_text(cost)),
        (Some(cost), _) => format!(", over {}", dollars_text(cost)),
    };
    Some(format!(
        "{} in ({}% cached), {} out{cost}",
        tokens_text(total.input_tokens),
        (total.cache_hit_rate * 100.0 + 1e-9) as u64,
        tokens_text(total.output_tokens),
    ))
}

/// The turn's total, and the session's where it differs.
pub fn totals_text(totals: &Totals) -> Option<String> {
    let session = total_text(&totals.session)?;
    Some(match total_text(&totals.turn) {
        Some(_) if totals.turn == totals.session => session,
        Some(turn) => format!("{turn} · session {session}"),
        None => format!("session {session}"),
    })
}

pub fn tokens_text(tokens: u64) -> String {
    let (tenths, unit) = match tokens {
        ..1000 => return tokens.to_string(),
        1000..999_950 => ((tokens + 50) / 100, 'k'),
        _ => (tokens.saturating_add(50_000) / 100_000, 'M'),
    };
    format!("{}.{}{unit}", tenths / 10, tenths % 10)
}

pub fn dollars_text(dollars: f64) -> String {
    match dollars {
        0.0 | 0.1.. => format!("${dollars:.2}"),
        0.0001.. => format!("${dollars:.4}"),
        _ => format!("${dollars:.6}"),
    }
}
