//! The slash commands that go back in a session: `/fork`, `/rewind` and `/request`.

use std::collections::VecDeque;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::{Body, Choice, Event, Seq};
use belay_seams::*;
use belay_session::display::shorten;
use serde::{Deserialize, Serialize};

use crate::events;

/// Of messages and of steps, how many of the latest are offered.
const OFFERED: usize = 50;
const WIDTH: usize = 60;

pub struct Forks;

impl Plugin for Forks {
    const ID: &str = "forks";
    const NEEDS: &[&str] = seams![Workspace, dyn Store];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add(Self::ID, FoldSpec::of::<Places>());
        cx.add::<dyn SlashCommand>("fork", Arc::new(ForkCommand));
        cx.add::<dyn SlashCommand>("rewind", Arc::new(RewindCommand));
        cx.add::<dyn SlashCommand>("request", Arc::new(RequestCommand));
        Ok(())
    }
}

/// The places to go back to, the latest first.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Places {
    messages: VecDeque<(Seq, String)>,
    steps: VecDeque<Step>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Step {
    number: u64,
    end: Option<Seq>,
    /// Its last call, or else its answer.
    did: String,
}

impl Fold for Places {
    fn apply(&mut self, event: &Event) {
        match (&event.body, self.steps.front_mut()) {
            (Body::UserMessage(message), _) if message.source.is_none() => {
                let text = shorten(&message.text, WIDTH);
                self.messages.push_front((event.seq, text));
                self.messages.truncate(OFFERED);
            }
            (Body::StepStart(start), _) => {
                self.steps.push_front(Step {
                    number: start.step,
                    ..Step::default()
                });
                self.steps.truncate(OFFERED);
            }
            (Body::AssistantMessage(it), Some(step)) => step.did = shorten(&it.text, WIDTH),
            (Body::ToolCall(call), Some(step)) => {
                step.did = shorten(&format!("{} {}", call.name, call.title), WIDTH);
            }
            (Body::StepEnd(_), Some(step)) => step.end = Some(event.seq),
            _ => {}
        }
    }
}

fn places(session: &Session) -> Places {
    session.fold(Places::clone).unwrap_or_default()
}

fn choice(value: impl ToString, detail: String) -> Choice {
    Choice {
        value: value.to_string(),
        detail,
        current: false,
    }
}

fn number(word: &str, usage: &str) -> AgentResult<u64> {
    let refuse = |_| AgentError::Invalid(format!("`{word}` is not a number; send {usage}"));
    word.parse().map_err(refuse)
}

/// The fork has today's mode and model, so that going back never widens what the agent may do.
async fn fork(session: &Session, at: Option<Seq>) -> AgentResult<Arc<dyn Agent>> {
    session.commit()?;
    let mut settings = session.state(|state| state.settings.clone());
    // It names an event that the fork may not have.
    settings.remove(belay_session::PLAIN_UNTIL);
    let fork = Fork {
        at,
        preset: None,
        settings,
    };
    let (id, _) = fork.of(&session.view(), session.id())?;
    session.view().get::<dyn Agents>()?.open(&id).await
}

struct ForkCommand;

#[async_trait]
impl SlashCommand for ForkCommand {
    fn description(&self) -> &str {
        "Go on in a copy of this session, from here or from earlier; no file changes"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let Places { messages, steps } = places(session);
        let messages = messages
            .into_iter()
            .map(|(seq, text)| choice(seq, format!("before your message: {text}")));
        let steps = steps.into_iter().filter_map(|Step { number, end, did }| {
            Some(choice(end?, format!("after step {number}: {did}")))
        });
        let now = choice("now", "after the last whole step".into());
        [now].into_iter().chain(messages).chain(steps).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let at = match argument {
            "" | "now" => None,
            word => Some(number(word, "/fork, or /fork and an event's number")?),
        };
        let new = fork(agent.session(), at).await?;
        Ok(Outcome::Switch(new.session().id().clone()))
    }
}

struct RewindCommand;

const PARTS: [(&str, &str); 3] = [
    ("both", "conversation and files"),
    ("conversation", "conversation only"),
    ("files", "files only"),
];
const REWIND: &str = "/rewind NUMBER:conversation, NUMBER:files or NUMBER:both";

#[async_trait]
impl SlashCommand for RewindCommand {
    fn description(&self) -> &str {
        "Go back to before one of your messages: the conversation, the files or both"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let messages = places(session).messages.into_iter();
        let ways = |(seq, text)| {
            PARTS.map(|(part, words)| {
                choice(format!("{seq}:{part}"), format!("{words}, before: {text}"))
            })
        };
        messages.flat_map(ways).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        let messages = places(session).messages;
        let Some(&(mut seq, _)) = messages.front() else {
            return Err(AgentError::Invalid("there is nothing to rewind yet".into()));
        };
        let mut part = None;
        for word in argument.split([':', ' ']).filter(|word| !word.is_empty()) {
            match PARTS.iter().any(|(part, _)| *part == word) {
                true => part = Some(word),
                false => seq = number(word, REWIND)?,
            }
        }
        let Some(part) = part else {
            let lines = messages.iter().take(10);
            let lines = lines.map(|(seq, text)| format!("\n{seq}  {text}"));
            let lines = String::from_iter(lines);
            return Ok(Outcome::Say(format!(
                "To go back to before a message, send {REWIND}.{lines}"
            )));
        };
        if session.state(|state| state.turn.is_some()) {
            let why = "a turn is running; wait for it or cancel it, then rewind";
            return Err(AgentError::Invalid(why.into()));
        }
        let view = session.view();
        let at = Cut::find(&*view.get::<dyn Store>()?, session.id(), Some(seq))?.at;
        let files = match part {
            "conversation" => "No file was changed.".into(),
            _ => revert(session, at).await?,
        };
        if part == "files" {
            return Ok(Outcome::Say(files));
        }
        let new = fork(session, Some(seq)).await?;
        new.session().append(events::notice::<Forks>(files))?;
        Ok(Outcome::Switch(new.session().id().clone()))
    }
}

/// Takes back the file changes after an event, and says how that went.
async fn revert(session: &Session, after: Seq) -> AgentResult<String> {
    let rewind = session.view().get::<dyn Rewind>()?;
    let reason = Some("The user rewound the session.".into());
    let decided = rewind.revert(session.id(), after, reason).await?;
    let workspace = session.view().get::<Workspace>()?;
    let files = Vec::from_iter(decided.files.iter().map(|file| workspace.display(file)));
    let mut lines = vec![match files.is_empty() {
        true => "No file was changed.".into(),
        false => format!("Took back the changes to {}.", files.join(", ")),
    }];
    lines.extend(decided.left);
    Ok(lines.join("\n"))
}

struct RequestCommand;

#[async_trait]
impl SlashCommand for RequestCommand {
    fn description(&self) -> &str {
        "Open what the model was sent in a step, by default the last"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let steps = places(session).steps.into_iter();
        steps.map(|step| choice(step.number, step.did)).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        let step = match argument {
            "" => session.state(|state| state.steps),
            word => number(word, "/request, or /request and a step's number")?,
        };
        let (view, id) = (session.view(), session.id().clone());
        let save = move || {
            let body = step_request(&view, &id, step)?.to_vec();
            let indented = serde_json::from_slice::<serde_json::Value>(&body)
                .map_err(|error| AgentError::Invalid(error.to_string()))?;
            let name = format!("{id}-step-{step}.json");
            let workspace = view.get::<Workspace>()?;
            crate::shown::save(&workspace, &name, &format!("{indented:#}\n"))
        };
        let saved = tokio::task::spawn_blocking(save).await;
        let path = saved.map_err(|error| AgentError::Invalid(error.to_string()))??;
        let text = format!("The request of step {step} is in {}", path.display());
        session.stage(events::notice::<Forks>(text));
        Ok(Outcome::Open(path))
    }
}
