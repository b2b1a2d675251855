//! The lists of commands and of the sources of code actions.

use futures::future::BoxFuture;
use serde_json::Value;
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::approvals;
use crate::front::Front;

/// Nothing else happens while it runs, so it must not wait for the client or for a turn.
type Run = for<'a> fn(&'a mut Front, ExecuteCommandParams) -> BoxFuture<'a, Result<()>>;

#[rustfmt::skip]
pub const COMMANDS: &[(&str, Run)] = &[
    (approvals::APPROVE, |front, params| Box::pin(async { front.decide(approvals::decision(params)?).await })),
    (approvals::REJECT, |front, params| Box::pin(async { front.decide(approvals::decision(params)?).await })),
    (crate::trust::TRUST, |front, params| Box::pin(async { front.trust(params) })),
    (crate::buffers::MERGE, |front, params| Box::pin(front.merge_from_disk(params))),
];

impl Front {
    /// Enter picks the first action in Helix, so the order matters.
    pub fn code_actions(&mut self, params: &CodeActionParams) -> Vec<CodeActionResponse> {
        let mut actions = Vec::new();
        // An editor runs the kinds that it asks for on saving, with no one looking.
        if params.context.only.iter().flatten().next().is_some() {
            return actions;
        }
        actions.extend(approvals::actions(&mut self.sessions, &params.context));
        actions.extend(self.trust_action(&params.text_document.uri));
        actions.extend(self.merge_action(params));

        actions
    }

    pub async fn execute(&mut self, params: ExecuteCommandParams) -> Result<()> {
        let name = &params.command;
        let (_, run) = (COMMANDS.iter().find(|(known, _)| known == name))
            .ok_or_else(|| Error::invalid_params(format!("there is no command `{name}`")))?;
        run(self, params).await
    }
}

/// A code action that runs a command.
pub fn action(title: &str, command: &str, arguments: Vec<Value>) -> CodeActionResponse {
    let title = format!("belay: {title}");
    CodeActionResponse::CodeAction(CodeAction {
        title: title.clone(),
        command: Some(Command {
            title,
            tooltip: None,
            command: command.into(),
            arguments: Some(arguments),
        }),
        ..CodeAction::default()
    })
}
