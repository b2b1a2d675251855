//! What every decoder shares: lenient access to JSON, and the ways in which an answer fails.

use belay_protocol::FailureKind::{Refused, Transient};
use belay_protocol::{AssistantMessage, Native, Part};
use belay_seams::ModelError;
use serde_json::Value;

/// Deeper data could pass the parser's limit once it is inside an event, and make the log unreadable.
const MAX_DEPTH: usize = 32;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The JSON of an event, which is null for one without data.
pub fn event(data: &str) -> Result<Value, ModelError> {
    match data.trim() {
        "" | "[DONE]" => Ok(Value::Null),
        data => serde_json::from_str(data).map_err(bad_chunk),
    }
}

/// Keeps the parts if any holds data. The sender of the request adds whose they are.
pub fn keep(message: &mut AssistantMessage, mut parts: Vec<Part>) {
    let data = parts.iter().map(|part| match part {
        Part::Reasoning { data } | Part::Text { data, .. } | Part::Call { data } => data,
    });
    if data.clone().all(Value::is_null) || data.map(depth).any(|depth| depth > MAX_DEPTH) {
        parts.clear();
    }
    if !parts.is_empty() || !message.reasoning.is_empty() {
        message.native = Some(Native {
            parts,
            ..Native::default()
        });
    }
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    1 + deepest.unwrap_or(0)
}

pub fn bad_chunk(error: serde_json::Error) -> ModelError {
    ModelError::new(
        Transient,
        format!("the model's stream holds a bad chunk: {error}"),
    )
}

pub fn cut_short() -> ModelError {
    ModelError::new(Transient, "the model's stream ended before its answer did")
}

pub fn gave_up(reason: &str) -> ModelError {
    let reason = belay_session::display::shorten(reason, 80);
    ModelError::new(Transient, format!("the model's server gave up: {reason}"))
}

pub fn filtered() -> ModelError {
    ModelError::new(
        Refused,
        "the provider's content filter stopped the answer; ask in other words, or choose another model",
    )
}
