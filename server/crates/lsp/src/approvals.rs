//! Pending approvals as code actions, and the commands behind them.

use belay_protocol::{ApprovalRef, Body, DecideParams, Decision};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::agent::parse;
use crate::sessions::Sessions;

pub const APPROVE: &str = "belay.approve";
pub const REJECT: &str = "belay.reject";

/// The same at every place in every document.
pub fn actions(sessions: &mut Sessions, context: &CodeActionContext) -> Vec<CodeActionResponse> {
    // An editor runs the kinds that it asks for on saving, with no one looking.
    if context.only.as_ref().is_some_and(|kinds| !kinds.is_empty()) {
        return Vec::new();
    }
    sessions.flush();
    let mut actions = Vec::new();
    for (session_id, open) in sessions.iter() {
        let pending = open.agent.session().state(|state| state.approvals.clone());
        for (&id, event) in pending.range(..=open.last_seq) {
            let Body::ApprovalAsked(asked) = &event.body else {
                continue;
            };
            let subject = one_line(asked.command.as_ref().unwrap_or(&asked.title));
            let argument = json!(ApprovalRef {
                session_id: session_id.clone(),
                id,
                decision: None
            });
            // Enter picks the first action, so that is the harmless one.
            for (verb, command) in [("Reject", REJECT), ("Approve", APPROVE)] {
                let title = format!("belay: {verb} {}: {subject}", asked.tool);
                let command = Command {
                    title: title.clone(),
                    tooltip: None,
                    command: command.into(),
                    arguments: Some(vec![argument.clone()]),
                };
                let action = CodeAction {
                    title,
                    command: Some(command),
                    ..CodeAction::default()
                };
                actions.push(CodeActionResponse::CodeAction(action));
            }
        }
    }
    actions
}

/// Spells out control and invisible characters, which could hide part of a command in a menu.
fn one_line(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}

pub fn decision(params: ExecuteCommandParams) -> Result<DecideParams> {
    let name = params.command;
    let decision = match name.as_str() {
        APPROVE => Decision::Once,
        REJECT => Decision::Reject,
        _ => {
            return Err(Error::invalid_params(format!(
                "there is no command `{name}`"
            )));
        }
    };
    let argument = params
        .arguments
        .into_iter()
        .flatten()
        .next()
        .ok_or_else(|| {
            Error::invalid_params(format!(
                "`{name}` takes {{sessionId, id}}; run it as a code action"
            ))
        })?;
    let ApprovalRef { session_id, id, .. } = parse(argument)?;
    Ok(DecideParams {
        session_id,
        id,
        decision,
        message: None,
    })
}
