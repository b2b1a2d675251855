//! The lists of commands and of the sources of code actions.

use belay_protocol::InboxKind;
use futures::future::BoxFuture;
use serde_json::Value;
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::front::Front;
use crate::review::decide::{KEEP, REVERT, Verdict};
use crate::{approvals, chat};

/// Nothing else happens while it runs, so it must not wait for the client or for a turn.
type Run = for<'a> fn(&'a mut Front, ExecuteCommandParams) -> BoxFuture<'a, Result<()>>;

#[rustfmt::skip]
pub const COMMANDS: &[(&str, Run)] = &[
    (approvals::APPROVE, |front, params| Box::pin(front.approval_command(params))),
    (approvals::REJECT, |front, params| Box::pin(front.approval_command(params))),
    (crate::trust::TRUST, |front, params| Box::pin(async { front.trust(params) })),
    (crate::buffers::MERGE, |front, params| Box::pin(front.merge_from_disk(params))),
    (chat::OPEN, |front, _| Box::pin(front.open_chat())),
    (chat::SEND, |front, params| Box::pin(front.send_command(InboxKind::FollowUp, params))),
    (chat::STEER, |front, params| Box::pin(front.send_command(InboxKind::Steer, params))),
    (chat::CANCEL, |front, _| Box::pin(front.cancel_command())),
    (chat::ASK, |front, params| Box::pin(front.ask_command(params))),
];

/// The rest of a command, which runs while the front goes on, and so may wait for the client.
pub type Aside = BoxFuture<'static, Result<()>>;
type Begin = fn(&mut Front, ExecuteCommandParams) -> Result<Aside>;

#[rustfmt::skip]
pub const COMMANDS_ASIDE: &[(&str, Begin)] = &[
    (KEEP, |front, params| front.review_command(Verdict::Keep, params)),
    (REVERT, |front, params| front.review_command(Verdict::Revert, params)),
    (crate::results::SHOW_DIFF, Front::show_diff),
];

impl Front {
    /// Enter picks the first action in Helix, so the order matters.
    pub fn code_actions(&mut self, params: &CodeActionParams) -> Vec<CodeActionResponse> {
        let mut actions = Vec::new();
        // An editor runs the kinds that it asks for on saving, with no one looking.
        if params.context.only.iter().flatten().next().is_some() {
            return actions;
        }
        actions.extend(self.approval_actions());
        actions.extend(self.review_actions(params));
        actions.extend(self.finding_actions(params));
        actions.extend(self.trust_action(&params.text_document.uri));
        actions.extend(self.merge_action(params));
        actions.extend(self.chat_actions(params));
        actions
    }

    pub async fn execute(&mut self, params: ExecuteCommandParams) -> Result<Aside> {
        let name = &params.command;
        if let Some((_, begin)) = COMMANDS_ASIDE.iter().find(|(known, _)| known == name) {
            return begin(self, params);
        }
        let (_, run) = (COMMANDS.iter().find(|(known, _)| known == name))
            .ok_or_else(|| Error::invalid_params(format!("there is no command `{name}`")))?;
        run(self, params).await?;
        Ok(Box::pin(async { Ok(()) }))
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
