//! Slash commands: what the user types in a chat that is for belay and not for the model.

use std::sync::Arc;

use async_trait::async_trait;
use belay_protocol::{Choice, InboxKind, Notice, SessionId, UserMessage};

use crate::{Agent, AgentError, AgentResult, Session};

seam!(dyn SlashCommand => "command");

/// Registered under its name, without the slash.
#[async_trait]
pub trait SlashCommand: Send + Sync {
    fn description(&self) -> &str;

    /// What its argument can be, for completion and pickers.
    fn choices(&self, _session: &Session) -> Vec<Choice> {
        Vec::new()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome>;
}

pub enum Outcome {
    Done,
    /// Logged as a notice.
    Say(String),
    /// The front should show this session from now on.
    Switch(SessionId),
}

/// Takes what the user typed: runs it if it is a slash command, and else puts it in the inbox.
/// Returns the session to switch to, if any. Text that begins with a path is a message.
pub async fn submit(
    agent: &Arc<dyn Agent>,
    kind: InboxKind,
    message: UserMessage,
) -> AgentResult<Option<SessionId>> {
    let text = message.text.trim();
    let (word, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let name = word
        .strip_prefix('/')
        .filter(|name| !name.contains(['/', '.']));
    let view = agent.session().view();
    let Some(command) = view
        .all::<dyn SlashCommand>()
        .find(|command| Some(command.name) == name)
    else {
        if name.is_some() && argument.is_empty() {
            let known: Vec<_> = view
                .all::<dyn SlashCommand>()
                .map(|command| command.name)
                .collect();
            let known = known.join(", /");
            return Err(AgentError::Invalid(format!(
                "there is no command `{word}`; choose from: /{known}"
            )));
        }
        return agent.send(kind, message).map(|_| None);
    };
    match command.value.run(agent, argument.trim()).await? {
        Outcome::Done => agent.session().commit()?,
        Outcome::Say(text) => {
            _ = agent.session().append(Notice {
                plugin: command.plugin.into(),
                text,
            })?
        }
        Outcome::Switch(session) => return Ok(Some(session)),
    }
    Ok(None)
}
