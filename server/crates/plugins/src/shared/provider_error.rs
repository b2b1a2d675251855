//! What a provider's error means, and what the user can do about it.

use std::time::Duration;

use belay_protocol::FailureKind::{Overflow, Refused, Transient};
use belay_seams::ModelError;
use serde_json::Value;

const OVERFLOW: &[&str] = &[
    "maximum context length is",
    "context_length_exceeded",
    "exceeds the context window",
    "prompt is too long",
    "request_too_large",
    "exceeds the maximum number of tokens",
    "input token count",
    "exceeds the available context size",
    "longer than the context length",
    "exceeds the context length",
];
const SPENT: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "credit balance is too low",
];
/// The statuses that errors inside a stream stand for.
const NAMED: &[(&str, u16)] = &[
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("billing_error", 402),
    ("authentication_error", 401),
    ("invalid_request_error", 400),
    ("invalid_prompt", 400),
    ("invalid_image", 400),
];
/// Ends a message, so that the caller can add where the key came from.
pub const CHECK_KEY: &str = "; check the key";
const MAX_QUOTE_CHARS: usize = 400;

/// `status` is absent for an error inside a stream, which may carry its own code.
pub fn classify(status: Option<u16>, body: &str) -> ModelError {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    let error = json.get("error").unwrap_or(json);
    let words = error["message"].as_str().or(error.as_str()).unwrap_or(body);
    let words = quote(words);

    let lower = body.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let named = |(name, _): &&(&str, u16)| error["type"] == *name || error["code"] == *name;
    let code = (status.or(error["code"]
        .as_u64()
        .and_then(|code| u16::try_from(code).ok())))
    .or(NAMED.iter().find(named).map(|(_, code)| *code));
    let (kind, advice) = match code {
        _ if code == Some(402) || says(SPENT) => (Refused, "; add credit to the account"),
        Some(429) => (Transient, "; wait, then resume the session"),
        _ if code == Some(413) || says(OVERFLOW) => {
            (Overflow, "; the session no longer fits the model's window")
        }
        Some(401 | 403) => (Refused, CHECK_KEY),
        None | Some(408 | 409 | 500..) => (Transient, "; resume the session to try again"),
        Some(200..=299) => (
            Refused,
            "; that is not a stream of events, so check `model.base_url`",
        ),
        Some(300..=399 | 404 | 405) => (Refused, "; check `model.base_url` and the model's name"),
        Some(_) => (Refused, "; check the model's name and `model.params`"),
    };
    let status = status.map_or_else(|| "with an error".into(), |status| format!("HTTP {status}"));
    ModelError::new(
        kind,
        format!("the model's server answered {status}: {words}{advice}"),
    )
}

/// One line of whole words: a key that the server echoes must stay whole in order to be masked.
fn quote(text: &str) -> String {
    let mut length = 0;
    let words = text.split_whitespace().take_while(|word| {
        length += word.len() + 1;
        length <= MAX_QUOTE_CHARS
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn retry_after(header: &str) -> Option<Duration> {
    match header.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let until = jiff::fmt::rfc2822::DateTimeParser::new()
                .parse_timestamp(header)
                .ok()?;
            until.duration_since(jiff::Timestamp::now()).try_into().ok()
        }
    }
}
