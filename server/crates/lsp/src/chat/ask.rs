//! Asking from code: actions on a selection or a diagnostic, and the command behind them.

use belay_protocol::{Attachment, InboxKind, UserMessage};
use belay_session::display::{line, shorten};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::actions::action;
use crate::documents::Document;
use crate::front::Front;
use crate::uri;

pub const ASK: &str = "belay.ask";
/// How many of the diagnostics at one place get actions.
const DIAGNOSTICS: usize = 3;

impl Front {
    pub(super) fn ask_actions(
        &self,
        document: &Document,
        params: &CodeActionParams,
    ) -> Vec<CodeActionResponse> {
        let ask = |title: &str, range: Range, text: &str, diagnostic: Option<&str>| {
            let range = document.range(document.chars(range));
            // A selection of whole lines ends at the start of the next.
            let whole = range.end.character == 0 && range.end.line > range.start.line;
            let (start, end) = (range.start.line + 1, range.end.line + u32::from(!whole));
            let mut arguments = vec![json!(document.uri), json!(start), json!(end), json!(text)];
            arguments.extend(diagnostic.map(Value::from));
            action(title, ASK, arguments)
        };
        let mut actions = Vec::new();
        let problems = params
            .context
            .diagnostics
            .iter()
            .filter_map(|it| Some((it.range, problem(it)?)));
        for (range, problem) in problems.take(DIAGNOSTICS) {
            let title = line(&shorten(&problem, 60)).into_owned();
            for verb in ["Explain", "Fix"] {
                let text = format!("{verb} this problem.");
                actions.push(ask(
                    &format!("{verb}: {title}"),
                    range,
                    &text,
                    Some(&problem),
                ));
            }
        }
        // An editor that asks at every move of the cursor would show a light bulb on each line.
        if params.range.start != params.range.end || !self.announced.agent {
            actions.push(ask(
                "Explain this",
                params.range,
                "Explain this code.",
                None,
            ));
            actions.push(ask(
                "Fix this",
                params.range,
                "Find what is wrong with this code, and fix it.",
                None,
            ));
            actions.push(ask("Add this to the chat", params.range, "", None));
        }
        actions
    }

    /// Without a text, the lines go with the next message.
    pub async fn ask_command(&mut self, params: ExecuteCommandParams) -> Result<()> {
        let arguments = params.arguments.unwrap_or_default();
        let text = |at: usize| arguments.get(at).and_then(Value::as_str);
        let number = |at: usize| match arguments.get(at)? {
            Value::String(digits) => digits.parse::<u32>().ok(),
            number => number.as_u64()?.try_into().ok(),
        };
        let (Some(name), Some(start @ 1..), Some(end @ 1..)) = (text(0), number(1), number(2))
        else {
            return Err(Error::invalid_params(format!(
                "`{ASK}` takes a path, the first and the last line (from 1), and a text in quotes"
            )));
        };
        let current = self.current_chat()?;
        let named = uri::to_path(name).unwrap_or_else(|| {
            match (name.strip_prefix("~/"), std::env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => self.chat(&current).workspace.root.join(name),
            }
        });
        let path = uri::resolve(&named);
        let mut message = UserMessage {
            text: text(3).unwrap_or_default().trim().into(),
            ..UserMessage::default()
        };
        if self.chats.all.contains_key(&path) {
            return self.say(&path, InboxKind::FollowUp, message, None).await;
        }
        let tree = self.folders.containing(&path)?;
        let file = self.chat_in(&tree)?;
        message.attachments.push(Attachment {
            image: None,
            path: Some(self.chat(&file).workspace.display(&path)),
            start_line: Some(start.min(end)),
            end_line: Some(start.max(end)),
            text: None,
        });
        message
            .attachments
            .extend(text(4).map(|diagnostic| Attachment {
                text: Some(diagnostic.into()),
                ..Attachment::default()
            }));
        let kind = if message.text.is_empty() {
            InboxKind::Inject
        } else {
            InboxKind::FollowUp
        };
        self.say(&file, kind, message, None).await
    }
}

/// What a diagnostic says. Of belay's own, only the errors of a failed command are problems in the code.
fn problem(diagnostic: &Diagnostic) -> Option<String> {
    let error = diagnostic.severity == Some(DiagnosticSeverity::Error);
    let diagnostic = json!(diagnostic);
    let message = &diagnostic["message"];
    let message = message.as_str().or(message["value"].as_str())?;
    match diagnostic["source"].as_str() {
        Some("belay") => error.then(|| message.into()),
        Some(source) => Some(format!("{message} ({source})")),
        None => Some(message.into()),
    }
}
