//! Background jobs and terminals: commands that outlive their call, in the same sandbox as `bash`.
//!
//! `tool` is the model's side and `/jobs` the user's. A `job` is read all the time by its own task,
//! into `unread`. The log holds only that a job started and ended, which is enough to number them
//! and to tell the model after a restart which are gone.

mod input;
mod job;
mod tool;
mod unread;
mod wait;

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Choice, Event, Seq, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use job::Job;

/// Jobs that have ended and can still be read.
const MAX_ENDED: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Jobs that one session may run at once.
    max_running: usize,
    /// Whether the end of a job starts a turn in an idle session.
    wake: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_running: 16,
            wake: true,
        }
    }
}

pub struct JobsPlugin;

impl Plugin for JobsPlugin {
    const ID: &str = "jobs";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        add_tool(cx, tool::JobTool(config));
        cx.add(Self::ID, FoldSpec::of::<Logged>());
        cx.add::<dyn SlashCommand>("jobs", Arc::new(JobsCommand));
        cx.on::<dyn PreStep>(Order::NORMAL, Arc::new(Gone));
        Ok(())
    }
}

/// A session's jobs that run, or whose end the model has not read.
#[derive(Default)]
struct Jobs(Mutex<BTreeMap<u64, Arc<Job>>>);

impl Jobs {
    fn add(&self, job: Arc<Job>) {
        let mut jobs = self.0.lock();
        let ended = Vec::from_iter(jobs.values().filter(|it| !it.runs()).map(|it| it.id));
        for id in ended.iter().rev().skip(MAX_ENDED) {
            jobs.remove(id);
        }
        jobs.insert(job.id, job);
    }

    fn get(&self, id: u64) -> Option<Arc<Job>> {
        self.0.lock().get(&id).cloned()
    }

    fn running(&self) -> Vec<Arc<Job>> {
        self.0
            .lock()
            .values()
            .filter(|it| it.runs())
            .cloned()
            .collect()
    }

    fn list(&self) -> String {
        match Vec::from_iter(self.running().iter().map(|job| job.name())).join(", ") {
            none if none.is_empty() => "No job is running.".into(),
            names => format!("Running: {names}."),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Record {
    Started(u64),
    Ended(u64),
}

impl From<Record> for Draft {
    fn from(record: Record) -> Self {
        crate::events::record::<JobsPlugin>(record).into()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Logged {
    last_id: u64,
    /// The jobs that the model takes to be running, and where each started.
    running: BTreeMap<u64, Seq>,
}

impl Fold for Logged {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(it) if it.plugin == JobsPlugin::ID => {
                match Record::deserialize(&it.value) {
                    Ok(Record::Started(id)) => {
                        self.last_id = self.last_id.max(id);
                        self.running.insert(id, event.seq);
                    }
                    Ok(Record::Ended(id)) => _ = self.running.remove(&id),
                    Err(_) => {}
                }
            }
            // What `Gone` adds. It comes with the first step, before any new job.
            Body::UserMessage(it)
                if event.parent.is_none() && it.source.as_deref() == Some(JobsPlugin::ID) =>
            {
                self.running.clear();
            }
            _ => {}
        }
    }
}

/// Tells the model of the jobs that ran before the session was opened, or forked.
struct Gone;

#[async_trait]
impl PreStep for Gone {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let loaded = step.session.loaded();
        let gone = step.session.fold(|logged: &Logged| {
            let earlier = logged.running.iter().filter(|(_, at)| **at <= loaded);
            Vec::from_iter(earlier.map(|(id, _)| format!("job {id}"))).join(", ")
        });
        match gone.unwrap_or_default() {
            none if none.is_empty() => Input::Keep,
            gone => Input::Add(format!(
                "The session was reopened, so these are gone: {gone}. Start again what you still need."
            )),
        }
    }
}

struct JobsCommand;

#[async_trait]
impl SlashCommand for JobsCommand {
    fn description(&self) -> &str {
        "List the background jobs, or kill one"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let choice = |job: Arc<Job>| Choice {
            value: format!("kill {}", job.id),
            detail: job.name(),
            current: false,
        };
        session
            .local::<Jobs>()
            .running()
            .into_iter()
            .map(choice)
            .collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let jobs = agent.session().local::<Jobs>();
        if argument.is_empty() {
            let hint = if jobs.running().is_empty() {
                ""
            } else {
                " End one with /jobs kill ID"
            };
            return Ok(Outcome::Say(jobs.list() + hint));
        }
        let id = argument
            .strip_prefix("kill")
            .and_then(|id| id.trim().parse().ok());
        let Some(job) = id.and_then(|id| jobs.get(id)).filter(|job| job.runs()) else {
            return Err(AgentError::Invalid(format!(
                "`{argument}` is not `kill` and the number of a running job. {}",
                jobs.list()
            )));
        };
        job.kill(Some("the user killed it"));
        Ok(Outcome::Done)
    }
}
