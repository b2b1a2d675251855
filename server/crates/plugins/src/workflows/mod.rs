//! Workflows: saved scripts that the user runs as slash commands. Each takes a turn of its own, as
//! one call that the model did not make, and the model is told its result with the next message.

mod files;
mod run;

use std::collections::VecDeque;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::*;
use belay_seams::*;
use serde::{Deserialize, Serialize};

use crate::events::record;

pub const ID: &str = "workflows";
pub const RESUME: &str = "/workflow resume";
/// The name of a workflow's own call.
const CALL: &str = "workflow";

pub struct Workflows;

impl Plugin for Workflows {
    const ID: &str = ID;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add(ID, FoldSpec::of::<Runs>());
        cx.on::<dyn CommandSource>(Order::NORMAL, Arc::new(Self));
        cx.add::<dyn SlashCommand>(CALL, Arc::new(Self));
        cx.on::<dyn Chore>(Order::NORMAL, Arc::new(Self));
        cx.on::<dyn PreStep>(Order::NORMAL, Arc::new(Self));
        Ok(())
    }
}

/// What the user asked for. It is logged as a record then, and as the arguments of the call.
#[derive(Clone, Serialize, Deserialize)]
struct Run {
    name: String,
    args: String,
    code: String,
    began: u64,
    /// The `tool/call` of the first attempt, if this is a later one.
    resumes: Option<Seq>,
}

impl Run {
    fn command(&self) -> String {
        format!("/{} {}", self.name, self.args).trim_end().into()
    }

    fn queue(&self, agent: &dyn Agent) -> AgentResult<Outcome> {
        agent.session().append(record::<Workflows>(self))?;
        agent.wake();
        Ok(Outcome::Done)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Runs {
    queued: VecDeque<Run>,
    /// The latest one and its `tool/call`, unless it came to an end of its own.
    unfinished: Option<(Seq, Run)>,
    /// It came from the queue. An import holds that back, so a file's script never runs here.
    is_own: bool,
    /// No other turn has begun since the latest one's.
    is_last: bool,
    /// Results that the model has yet to read.
    untold: Vec<String>,
}

impl Runs {
    /// None while a workflow is about to run, so that no call can be made twice.
    fn cut_short(&self) -> Option<&(Seq, Run)> {
        (self.unfinished.as_ref()).filter(|_| self.is_own && self.queued.is_empty())
    }
}

impl Fold for Runs {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(record) if record.plugin == ID => {
                self.queued.extend(Run::deserialize(&record.value))
            }
            Body::ToolCall(ToolCall {
                arguments: Some(run),
                nested: false,
                name,
                ..
            }) if name == CALL => {
                self.is_own = self.queued.pop_front().is_some();
                self.unfinished = serde_json::from_str(run).ok().map(|run| (event.seq, run));
                self.is_last = true;
            }
            Body::ToolResult(result) => {
                let Some((_, run)) = self
                    .unfinished
                    .as_ref()
                    .filter(|it| Some(it.0) == event.parent)
                else {
                    return;
                };
                let fence = belay_session::display::fence(&result.text);
                self.untold.push(format!(
                    "The user ran the workflow {}, which gave:\n{fence}\n{}\n{fence}",
                    run.command(),
                    result.text
                ));
                let cut_short = [codes::CANCELLED, codes::NOT_STARTED, codes::OUTCOME_UNKNOWN];
                if !cut_short.contains(&result.code.as_deref().unwrap_or_default()) {
                    self.unfinished = None;
                }
            }
            Body::UserMessage(message) if message.source.as_deref() == Some(ID) => {
                self.untold.clear()
            }
            Body::TurnStart(_) => self.is_last = false,
            Body::SessionFork(_) => self.queued.clear(),
            Body::TurnEnd(end) if end.reason == TurnReason::Cancelled => self.queued.clear(),
            _ => {}
        }
    }
}

/// Whether the session's last turn was a workflow that a crash or a cancel cut short.
pub fn broke_off(session: &Session) -> bool {
    let broke_off = |runs: &Runs| runs.is_last && runs.cut_short().is_some();
    session.fold(broke_off).unwrap_or(false)
}

#[async_trait]
impl PreStep for Workflows {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        match step.session.fold(|runs: &Runs| runs.untold.join("\n\n")) {
            Ok(text) if !text.is_empty() => Input::Add(text),
            _ => Input::Keep,
        }
    }
}

#[async_trait]
impl SlashCommand for Workflows {
    fn description(&self) -> &str {
        "List the saved workflows, or resume one that was interrupted"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let choice = |run: Run| Choice {
            value: "resume".into(),
            detail: run.command(),
            current: false,
        };
        Vec::from_iter(resumable(session).map(choice))
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let problem = match (argument, resumable(agent.session())) {
            ("", _) => return Ok(Outcome::Say(files::listing(agent.session()).await)),
            ("resume", Some(run)) => return run.queue(&**agent),
            ("resume", None) => "no workflow of this session waits to be resumed".into(),
            _ => format!(
                "`{argument}` is not known here; use /workflow, {RESUME}, or /NAME to run one"
            ),
        };
        Err(AgentError::Invalid(problem))
    }
}

/// There is none while a workflow runs.
fn resumable(session: &Session) -> Option<Run> {
    let (seq, mut run) = session
        .fold(|runs: &Runs| runs.cut_short().cloned())
        .ok()??;
    run.resumes.get_or_insert(seq);
    session
        .state(|state| state.open_call(seq).is_none())
        .then_some(run)
}
