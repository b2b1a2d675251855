//! Slash commands: what the user types in a chat that is for belay and not for the model.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use belay_protocol::{
    Choice, CommandInfo, InboxKind, Notice, QueuedMessage, SessionId, Status, UserMessage,
};

use crate::{Agent, AgentError, AgentResult, Model, Session, attach};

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
    /// The front should open this file.
    Open(PathBuf),
}

/// What a command leaves for the front to show.
pub enum Show {
    Session(SessionId),
    Document(PathBuf),
}

/// Takes what the user typed: runs it if it is a slash command, and else puts it in the inbox
/// with the files that it mentions.
/// Text that begins with a path is a message.
pub async fn submit(
    agent: &Arc<dyn Agent>,
    kind: InboxKind,
    message: UserMessage,
) -> AgentResult<Option<Show>> {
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
        let message = attach(agent.session(), message).await?;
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
        Outcome::Switch(session) => return Ok(Some(Show::Session(session))),
        Outcome::Open(path) => {
            agent.session().commit()?;
            return Ok(Some(Show::Document(path)));
        }
    }
    Ok(None)
}

pub fn list_commands(session: &Session) -> Vec<CommandInfo> {
    let view = session.view();
    let commands = view.all::<dyn SlashCommand>().map(|command| CommandInfo {
        name: command.name.into(),
        description: command.value.description().into(),
        choices: command.value.choices(session),
    });
    commands.collect()
}

/// What a front shows beside the chat. Model and mode are the current choices of their commands.
pub fn status(session: &Session) -> Status {
    let view = session.view();
    let current = |name| {
        let mut choices = view.named::<dyn SlashCommand>(name)?.choices(session);
        choices.retain(|choice| choice.current);
        choices.pop().map(|choice| choice.value)
    };
    let (problem, context_window) = match view.get::<dyn Model>() {
        Ok(model) => session.state(|state| (model.problem(state), model.context_window(state))),
        Err(error) => (Some(error.to_string()), None),
    };
    let (model, mode) = (current("model"), current("mode"));
    session.state(|state| Status {
        model,
        mode,
        context_window,
        context_tokens: state.context_tokens,
        problem,
        title: state.title.clone(),
        usage: belay_session::totals_text(&state.totals),
        totals: state.totals,
        running: state.turn.is_some(),
        queued: Vec::from_iter(state.inbox.iter().map(|queued| QueuedMessage {
            id: queued.id,
            kind: queued.kind,
            text: queued.message.text.clone(),
            source: queued.message.source.clone(),
        })),
        approvals: state.approvals.keys().copied().collect(),
    })
}
