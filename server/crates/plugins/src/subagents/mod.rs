//! Subagents: other agents that do a task for a call, and report.
//!
//! `tool` and `control` are the model's side, and `command` the user's. A session's `family` holds its
//! children while it is open, and a `relay` takes their progress and questions to the user. `own` runs
//! a child as a session of this belay, inside its parent's scope; `ties` keeps its rights and spending
//! in step with the parent's. One may work in a `copy`, with plugins `rooted` there, and `merge` brings
//! that back. `external` runs any other agent. `recovery` follows a crash.

mod account;
mod command;
mod control;
mod copy;
mod entries;
mod external;
mod family;
mod merge;
mod own;
mod recovery;
mod relay;
mod rooted;
mod ties;
mod tool;

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result, Scope, View};
use belay_protocol::{SessionParent, SessionSet, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

/// The source of the messages in which background subagents report. To a replay they are input.
pub const REPORTS: &str = "subagent";
/// What `agent` can be, as the model was told. It is logged, as a replay has no providers.
const CHOICES: &str = "subagents.choices";

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How many levels of subagents there may be below a session.
    max_depth: u32,
    /// How many may run at once on each level. Further calls wait for a place.
    max_running: NonZeroU16,
    /// A workspace whose files take more than this gets no private copy.
    max_copy_mb: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_depth: 2,
            max_running: const { NonZeroU16::new(128).unwrap() },
            max_copy_mb: 512,
        }
    }
}

pub struct Subagents;

impl Plugin for Subagents {
    const ID: &str = "subagents";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let shared = Shared {
            config,
            scope: cx.scope(),
            places: Mutex::default(),
        };
        add_tool(cx, tool::SubagentTool(Arc::new(shared)));
        cx.add::<dyn SlashCommand>(Self::ID, Arc::new(command::Command));
        cx.add(Self::ID, FoldSpec::of::<family::Logged>());
        cx.add("Role", Fact::new(move |session| role(session, config)));
        let choices = |state: &belay_session::State| state.settings.get(CHOICES).cloned();
        let choices = move |session: &Session| session.state(choices).unwrap_or_default();
        cx.add("Agents for subagent", Fact::new(choices));
        // Ahead of the policies, which read what these log.
        let first = Order(Order::EARLY.0 - 100);
        cx.on::<dyn PreStep>(first, Arc::new(Subagents));
        cx.on::<dyn PreExecute>(first, Arc::new(Subagents));
        cx.on::<dyn TurnStopping>(first, Arc::new(family::Waiting));
        cx.on::<dyn Lifecycle>(Order::NORMAL, Arc::new(recovery::Recovery));
        Ok(())
    }
}

struct Shared {
    config: Config,
    /// The workspace's.
    scope: Scope,
    /// By depth, so that parents cannot take all the places that their children need.
    places: Mutex<HashMap<u32, Arc<Semaphore>>>,
}

impl Shared {
    fn places(&self, depth: u32) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(self.config.max_running.get().into()));
        self.places.lock().entry(depth).or_insert_with(new).clone()
    }
}

fn depth(session: &Session) -> u32 {
    session.state(|state| state.parent.as_ref().map_or(0, |it| it.depth))
}

impl Config {
    /// The cap on depth that holds for a session.
    fn max_depth(self, session: &Session) -> u32 {
        let above = session.state(|state| state.parent.as_ref()?.max_depth);
        above.unwrap_or(u32::MAX).min(self.max_depth)
    }
}

/// What ties a child to this call, short of what it inherits in one process.
fn link(cx: &CallContext) -> SessionParent {
    SessionParent {
        session: cx.session.id().clone(),
        call: cx.seq,
        depth: depth(&cx.session) + 1,
        presets: Vec::new(),
        original: None,
        external: false,
        max_depth: (cx.session).state(|state| state.parent.as_ref()?.max_depth),
    }
}

/// A fact and not a part of the prompt, so that a fork's requests begin as its parent's do.
fn role(session: &Session, config: Config) -> String {
    let Some(parent) = session.state(|state| state.parent.clone()) else {
        return String::new();
    };
    let mut role =
        "You are a subagent. Do the task in the next message. Your last message is your \
        report, and all that the agent that sent the task will read."
            .to_owned();
    if parent.original.is_some() {
        role +=
            " Your workspace is a private copy without .git and ignored files; change only that.";
    }
    if parent.depth >= config.max_depth(session) {
        role += " You cannot start subagents.";
    }
    role
}

/// The external agents and the user's presets, each with its description.
fn choices(view: &View) -> String {
    let external = view.all::<dyn SubagentProvider>();
    let external = external.map(|it| (it.name, it.value.description()));
    let presets = view.all::<Preset>().filter(|it| it.name != "minimal");
    let all = external.chain(presets.map(|it| (it.name, it.value.description.as_str())));
    let named = all.map(|(name, description)| match description {
        "" => name.to_owned(),
        _ => format!("{name} ({description})"),
    });
    Vec::from_iter(named).join(", ")
}

/// Logs a setting unless it has that value. No value counts as an empty one.
fn set(session: &Session, key: &str, value: String) {
    session.stage_with(|state| {
        let known = state.settings.get(key).map_or("", String::as_str);
        let key = key.into();
        (known != value).then(|| SessionSet { key, value }.into())
    });
}

#[async_trait]
impl PreStep for Subagents {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        if step.view.named::<dyn Tool>(tool::NAME).is_some() {
            set(&step.session, CHOICES, choices(&step.view));
        }
        ties::inherit(&step.session);
        ties::charge(&step.session);
        Input::Keep
    }
}

#[async_trait]
impl PreExecute for Subagents {
    async fn pre_execute(&self, cx: &CallContext, _: &[Access]) -> Permission {
        ties::inherit(&cx.session);
        Permission::Allow
    }
}
