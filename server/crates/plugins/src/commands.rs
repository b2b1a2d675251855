//! The slash commands that are about the chat itself: `/new`, `/sessions` and `/help`.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::{Choice, SessionInfo};
use belay_seams::*;
use belay_session::NO_PRESET;

use crate::text::counted;

const CHOICES: usize = 200;
const LISTED: usize = 15;

pub struct Commands;

impl Plugin for Commands {
    const ID: &str = "commands";
    const NEEDS: &[&str] = seams![dyn Store];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add::<dyn SlashCommand>("new", Arc::new(New));
        cx.add::<dyn SlashCommand>("sessions", Arc::new(Sessions(cx.need()?)));
        cx.add::<dyn SlashCommand>("help", Arc::new(Help));
        Ok(())
    }
}

struct New;

#[async_trait]
impl SlashCommand for New {
    fn description(&self) -> &str {
        "Start a new session, with this one's preset or another"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let (view, now) = (session.view(), session.state(|state| state.preset.clone()));
        let presets = view
            .all::<Preset>()
            .map(|it| (it.name, it.value.description.as_str()));
        let choice = |(name, detail): (&str, &str)| Choice {
            value: name.into(),
            detail: detail.into(),
            current: name == now.as_deref().unwrap_or(NO_PRESET),
        };
        [(NO_PRESET, "No preset")]
            .into_iter()
            .chain(presets)
            .map(choice)
            .collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let preset = match argument {
            "" => agent.session().state(|state| state.preset.clone()),
            NO_PRESET => None,
            name => Some(name.into()),
        };
        let agents = agent.session().view().get::<dyn Agents>()?;
        let new = agents.create(preset).await?;
        Ok(Outcome::Switch(new.session().id().clone()))
    }
}

struct Sessions(Arc<dyn Store>);

#[async_trait]
impl SlashCommand for Sessions {
    fn description(&self) -> &str {
        "List this workspace's sessions, or switch to one"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let choice = |info: SessionInfo| Choice {
            detail: describe(&info, session.now()),
            current: info.id == *session.id(),
            value: info.id.0,
        };
        let sessions = self.0.list().unwrap_or_default();
        sessions.into_iter().take(CHOICES).map(choice).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        if !argument.is_empty() {
            // Opened here, so that a session in use elsewhere fails the command and not the switch.
            let id = self.0.resolve(argument)?;
            let agents = session.view().get::<dyn Agents>()?;
            agents.open(&id).await?;
            return Ok(Outcome::Switch(id));
        }
        let mut lines = vec!["Switch with /sessions ID".to_owned()];
        for info in self.0.list()?.iter().take(LISTED) {
            let here = if info.id == *session.id() {
                " (this one)"
            } else {
                ""
            };
            lines.push(format!(
                "{}  {}{here}",
                info.id,
                describe(info, session.now())
            ));
        }
        Ok(Outcome::Say(lines.join("\n")))
    }
}

fn describe(info: &SessionInfo, now: u64) -> String {
    let age = match (now.saturating_sub(info.updated) / 60_000) as usize {
        0 => "just now".into(),
        minutes @ ..60 => counted(minutes, "minute ago", "minutes ago"),
        minutes @ ..1440 => counted(minutes / 60, "hour ago", "hours ago"),
        minutes => counted(minutes / 1440, "day ago", "days ago"),
    };
    match info.title.as_str() {
        "" => format!("(no messages) · {age}"),
        title => format!("{title} · {age}"),
    }
}

struct Help;

#[async_trait]
impl SlashCommand for Help {
    fn description(&self) -> &str {
        "List the commands"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, _: &str) -> AgentResult<Outcome> {
        let commands = all_commands(agent.session()).await.into_iter();
        let lines = commands.map(|(name, (_, it))| format!("/{name:<10} {}\n", it.description()));
        let files = "@path       Attach a file, or with @path:10-20 some of its lines";
        Ok(Outcome::Say(String::from_iter(lines) + files))
    }
}
