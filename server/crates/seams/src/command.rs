//! Slash commands: what the user types in a chat that is for belay and not for the model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use belay_protocol::{
    Choice, CommandInfo, InboxKind, Notice, QueuedMessage, SessionId, Status, UserMessage,
};

use crate::{Agent, AgentError, AgentResult, Model, Session, attach, caught};

seam!(dyn SlashCommand => "command", dyn CommandSource => "command-source");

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

/// Commands that are known only at run time. A fixed command keeps its name, and so does an
/// earlier source's. Hiding a name under `dyn SlashCommand` hides theirs too.
#[async_trait]
pub trait CommandSource: Send + Sync {
    /// By name, without the slash. It bounds its own wait.
    async fn commands(&self, session: &Arc<Session>) -> Vec<(String, Arc<dyn SlashCommand>)>;
}

/// A command and the plugin that it comes from.
pub type Offered = (&'static str, Arc<dyn SlashCommand>);

/// Every command of the session, by name.
pub async fn all_commands(session: &Arc<Session>) -> BTreeMap<String, Offered> {
    let view = session.view();
    let fixed = view.all::<dyn SlashCommand>();
    let mut all: BTreeMap<_, _> = fixed
        .map(|it| (it.name.to_owned(), (it.plugin, it.value.clone())))
        .collect();
    for source in view.all::<dyn CommandSource>() {
        for (name, command) in caught(source.value.commands(session))
            .await
            .unwrap_or_default()
        {
            if !view.hides::<dyn SlashCommand>(&name) {
                all.entry(name).or_insert((source.plugin, command));
            }
        }
    }
    all
}

/// The command that `text` would run if there is one of that name. A path is no name.
pub fn command_name(text: &str) -> Option<&str> {
    let name = text.split_whitespace().next()?.strip_prefix('/')?;
    (!name.contains(['/', '.'])).then_some(name)
}

/// A fixed command waits for no source. A skill's name is in lower case, whatever its folder's is.
pub async fn find_command(session: &Arc<Session>, name: &str) -> Option<Offered> {
    let view = session.view();
    let fixed = view.all::<dyn SlashCommand>().find(|it| it.name == name);
    match fixed {
        Some(it) => Some((it.plugin, it.value.clone())),
        None => {
            let mut all = all_commands(session).await;
            all.remove(name)
                .or_else(|| all.remove(&name.to_lowercase()))
        }
    }
}

pub enum Outcome {
    Done,
    /// Goes to the inbox in place of what the user typed, and with what they attached.
    Send(UserMessage),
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
    submit_with(agent, kind, message, Vec::new()).await
}

/// As [`submit`], with images that the front itself has put in the store.
pub async fn submit_with(
    agent: &Arc<dyn Agent>,
    kind: InboxKind,
    message: UserMessage,
    images: Vec<belay_protocol::Attachment>,
) -> AgentResult<Option<Show>> {
    let text = message.text.trim();
    let (word, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let name = command_name(text);
    let found = match name {
        Some(name) => find_command(agent.session(), name).await,
        None => None,
    };
    let Some((plugin, command)) = found else {
        if name.is_some() && argument.is_empty() {
            let known = Vec::from_iter(all_commands(agent.session()).await.into_keys());
            let known = known.join(", /");
            return Err(AgentError::Invalid(format!(
                "there is no command `{word}`; choose from: /{known}"
            )));
        }
        let mut message = attach(agent.session(), message).await?;
        message.attachments.extend(images);
        return agent.send(kind, message).map(|_| None);
    };
    match command.run(agent, argument.trim()).await? {
        Outcome::Done => agent.session().commit()?,
        Outcome::Send(mut sent) => {
            // Without its text, as the command has dealt with the mentions there.
            let given = UserMessage {
                attachments: message.attachments,
                ..UserMessage::default()
            };
            let given = attach(agent.session(), given).await?;
            sent.attachments.extend(given.attachments);
            sent.attachments.extend(images);
            agent.send(kind, sent)?;
        }
        Outcome::Say(text) => {
            _ = agent.session().append(Notice {
                plugin: plugin.into(),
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

pub async fn list_commands(session: &Arc<Session>) -> Vec<CommandInfo> {
    let commands = all_commands(session).await.into_iter();
    let commands = commands.map(|(name, (_, command))| CommandInfo {
        name,
        description: command.description().into(),
        choices: command.choices(session),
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
    let model = current("model");
    let mode = crate::read_only_by(session).or_else(|| current("mode"));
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
