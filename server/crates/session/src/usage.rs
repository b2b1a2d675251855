//! Adds up tokens and money, and words the sums for people. Prices are not known here: a request's
//! cost is logged with its usage.

use belay_protocol::{Total, Totals, Usage};

/// `total` with one more answered request, whose server may not have reported its usage.
pub fn add_usage(mut total: Total, usage: Option<Usage>) -> Total {
    let usage = usage.unwrap_or_default();
    total.requests += 1;
    total.input_tokens = total.input_tokens.saturating_add(usage.input_tokens);
    total.output_tokens = total.output_tokens.saturating_add(usage.output_tokens);
    let cached = usage.cached_tokens.min(usage.input_tokens);
    total.cached_tokens = total.cached_tokens.saturating_add(cached);
    total.cache_hit_rate = total.cached_tokens as f64 / total.input_tokens.max(1) as f64;
    match usage.cost {
        Some(cost) => total.cost = Some(total.cost.unwrap_or(0.0) + cost),
        None => total.unpriced += 1,
    }
    total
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
    match tokens {
        ..1000 => tokens.to_string(),
        1000..999_950 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}

pub fn dollars_text(dollars: f64) -> String {
    match dollars {
        0.0 | 0.1.. => format!("${dollars:.2}"),
        0.0001.. => format!("${dollars:.4}"),
        _ => format!("${dollars:.6}"),
    }
}
