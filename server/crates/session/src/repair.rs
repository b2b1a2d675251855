//! The events that close what a crash left open. Repair never runs a tool.

use belay_protocol::*;

use crate::{OpenCall, State, total_text, totals_text};

/// The codes that a failed call's text begins with. Tools may add their own.
pub mod codes {
    pub const NOT_STARTED: &str = "TOOL_NOT_STARTED";
    pub const OUTCOME_UNKNOWN: &str = "TOOL_OUTCOME_UNKNOWN";
    pub const APPLIED: &str = "TOOL_APPLIED";
    pub const NOT_APPLIED: &str = "TOOL_NOT_APPLIED";
    pub const DENIED: &str = "TOOL_DENIED";
    pub const TIMEOUT: &str = "TOOL_TIMEOUT";
    pub const CANCELLED: &str = "TOOL_CANCELLED";
    pub const NOT_FOUND: &str = "TOOL_NOT_FOUND";
    pub const INVALID_ARGUMENTS: &str = "TOOL_INVALID_ARGUMENTS";
    pub const FAILED: &str = "TOOL_FAILED";
}

/// An event that has no place in the log yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub body: Body,
    pub parent: Option<Seq>,
}

impl Draft {
    pub fn under(parent: Seq, body: impl Into<Body>) -> Self {
        Self {
            body: body.into(),
            parent: Some(parent),
        }
    }
}

impl<T: Into<Body>> From<T> for Draft {
    fn from(body: T) -> Self {
        Self {
            body: body.into(),
            parent: None,
        }
    }
}

/// The result of a call that failed.
pub fn failure(call_id: &str, code: &str, message: &str) -> ToolResult {
    let summary = message
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(200)
        .collect();
    ToolResult {
        images: Vec::new(),
        value: None,
        call_id: call_id.to_owned(),
        text: format!("{code}: {message}"),
        code: Some(code.to_owned()),
        card: Card {
            summary,
            failed: code != codes::APPLIED,
            ..Card::default()
        },
    }
}

/// The events to append next, in order; none if the session is whole.
///
/// `verdict` may know what became of a call that had started, as a code and a message.
pub fn repair(
    state: &State,
    verdict: impl Fn(&OpenCall) -> Option<(&'static str, String)>,
) -> Vec<Draft> {
    let mut drafts = close_calls(state, NOT_STARTED, verdict);
    if let Some(step) = state.step {
        let end = StepEnd {
            status: TurnReason::Interrupted,
            usage: None,
            latency_ms: 0,
        };
        drafts.push(Draft::under(step, end));
    }
    if let Some(turn) = state.turn {
        drafts.push(Draft::under(
            turn,
            TurnEnd {
                reason: TurnReason::Interrupted,
                message: (turn < state.forked).then(|| FORKED.into()),
                usage: total_text(&state.totals.turn).and(totals_text(&state.totals)),
                totals: Some(state.totals),
            },
        ));
    }
    drafts
}

/// The part of [`repair`] that gives each open call its result. `not_started` says why one did not run.
pub fn close_calls(
    state: &State,
    not_started: &str,
    verdict: impl Fn(&OpenCall) -> Option<(&'static str, String)>,
) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (&id, asked) in &state.approvals {
        let body = ApprovalDecided {
            id,
            decision: Decision::Withdrawn,
            message: None,
        }
        .into();
        drafts.push(Draft {
            body,
            parent: asked.parent,
        });
    }
    let mut closed: Vec<(&OpenCall, ToolResult)> = Vec::new();
    for open in &state.calls {
        let Call { id, name, .. } = &open.call;
        let seq = open.seq.unwrap_or_else(|| {
            let call = ToolCall {
                call_id: id.clone(),
                name: name.clone(),
                ..ToolCall::default()
            };
            drafts.push(Draft::under(open.message, call));
            state.last_seq + drafts.len() as Seq
        });
        let (code, message) = match open.started {
            true => verdict(open).unwrap_or((codes::OUTCOME_UNKNOWN, UNKNOWN.into())),
            false => (codes::NOT_STARTED, not_started.into()),
        };
        let mut ledger = open.sub_calls.clone();
        for (sub, result) in closed.iter().filter(|(sub, _)| sub.message == seq) {
            let title = sub.sub_title.as_deref().unwrap_or_default();
            ledger.add(&sub.call.name, title, result);
        }
        let result = failure(id, code, &format!("{message}{ledger}"));
        closed.extend(open.sub_title.is_some().then(|| (open, result.clone())));
        drafts.push(Draft::under(seq, result));
    }
    drafts
}

const FORKED: &str = "The fork begins in the middle of this turn.";
const NOT_STARTED: &str = "The agent stopped before this call began. It had no effect.";
const UNKNOWN: &str = "The agent stopped while this call ran, so it may have had all, part or none \
    of its effect. Check what happened before you repeat it.";
