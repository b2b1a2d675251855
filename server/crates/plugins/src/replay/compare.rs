//! What counts when two events are compared, and how a difference is shown.

use std::fmt::Write;

use belay_protocol::*;
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
pub struct Divergence {
    /// The subagent in whose log it lies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<SessionId>,
    /// The recorded event that did not come about.
    pub seq: Seq,
    pub step: u64,
    /// A unified diff from the recording to the replay.
    pub diff: String,
}

impl Divergence {
    pub(super) fn new(seq: Seq, step: u64, recorded: &str, replayed: &str) -> Self {
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(recorded, replayed);
        let kind = recorded.lines().next().unwrap_or_default();
        let mut diff = diff.unified_diff();
        let diff = diff
            .header(&format!("recorded {kind}"), "replayed")
            .to_string();
        Self {
            subagent: None,
            seq,
            step,
            diff,
        }
    }
}

/// The event without what is only for people or only measured. `ids` is the replay's session id
/// and the recorded one.
pub fn essence(mut body: Body, ids: &(String, String)) -> Body {
    let rename = |text: &mut String| {
        *text = text.replace(
            &format!("--resume {}", ids.0),
            &format!("--resume {}", ids.1),
        )
    };
    match &mut body {
        Body::StepEnd(end) => (end.usage, end.latency_ms) = (None, 0),
        Body::TurnEnd(end) => {
            (end.usage, end.totals) = (None, None);
            end.message.iter_mut().for_each(rename);
        }
        Body::HookDecision(decision) => rename(&mut decision.reason),
        Body::SideAnswer(answer) => answer.usage = None,
        Body::ToolCall(call) => call.title.clear(),
        Body::ToolResult(result) => result.card = Card::default(),
        Body::ApprovalAsked(asked) => {
            (asked.diff, asked.location, asked.writes) = (None, None, Vec::new());
            asked.title.clear();
        }
        _ => {}
    }
    body
}

/// An event as lines that diff well: a prompt's lines are lines here too.
pub fn show(body: &Body) -> String {
    let mut text = format!("{}\n", body.kind());
    lines(&serde_json::json!(body)["data"], "", &mut text);
    text
}

pub fn lines(value: &Value, path: &str, out: &mut String) {
    let below = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| lines(it, &below(key), out)),
        Value::Array(items) => {
            for item in items {
                lines(item, &item["name"].as_str().map_or(path.into(), below), out);
            }
        }
        Value::String(text) => text
            .split('\n')
            .filter(|_| !text.is_empty())
            .for_each(|line| _ = writeln!(out, "{path}: {line}")),
        other => _ = writeln!(out, "{path}: {other}"),
    }
}
