//! Logs what policies read from outside the log, so that a replay can judge every step again.
//! Only a call's plan is logged each time; the rest is logged when it has changed.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, Scope, View, seams};
use belay_protocol::*;
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::faces_world;
use super::record::{Offer, Origin, Record, Setup, Touch, Walls};
use crate::export::quarantine;

impl Record {
    fn is_like(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other)
    }

    fn log(&self, session: &Session, parent: Option<Seq>) {
        // A path that is not UTF-8 has no JSON, and must not fail the turn.
        if let Ok(value) = serde_json::to_value(self) {
            let plugin = Recorder::ID.into();
            let body = PluginRecord { plugin, value }.into();
            session.stage(Draft { body, parent });
        }
    }

    fn log_if_new(self, session: &Session) {
        let known = session.fold(|it: &Logged| {
            match (it.latest.iter().find(|it| it.is_like(&self)), &self) {
                (Some(latest), _) => *latest == self,
                (None, Self::Links(links)) => links.is_empty(),
                (None, Self::Rules(rules)) => rules.is_empty(),
                (None, Self::Offer(offer)) => *offer == Offer::default(),
                (None, _) => false,
            }
        });
        if !known.unwrap_or(false) {
            self.log(session, None);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Logged {
    /// One of each kind.
    latest: Vec<Record>,
    held: Seq,
}

impl Fold for Logged {
    fn apply(&mut self, event: &Event) {
        if let Some(record) = Record::of(&event.body) {
            self.latest.retain(|it| !it.is_like(&record));
            self.latest.push(record);
        } else if quarantine::released(&event.body).is_some() {
            self.held = event.seq;
        }
    }
}

/// What was last looked at, so that nothing is looked at twice.
#[derive(Default)]
struct Seen {
    setup_turn: AtomicU64,
    generation: AtomicU64,
    links_turn: AtomicU64,
    call: AtomicU64,
    route: Mutex<Option<Route>>,
}

pub struct Recorder;

impl Plugin for Recorder {
    const ID: &str = "recorder";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let (scope, workspace) = (cx.scope(), cx.need()?);
        let hooks = Arc::new(Hooks { scope, workspace });
        // Ahead of any hook that could end the step.
        let first = Order(i32::MIN);
        cx.add(Self::ID, FoldSpec::of::<Logged>());
        cx.on::<dyn PreStep>(first, hooks.clone());
        cx.on::<dyn OnRequest>(first, hooks.clone());
        cx.on::<dyn RequestError>(first, hooks.clone());
        cx.on::<dyn PreExecute>(first, hooks);
        Ok(())
    }
}

struct Hooks {
    scope: Scope,
    workspace: Arc<Workspace>,
}

impl Hooks {
    /// The session's own, which may be on another machine.
    fn workspace(&self, view: &View) -> Arc<Workspace> {
        view.get().unwrap_or_else(|_| self.workspace.clone())
    }

    fn setup(&self, view: &View) -> Setup {
        let (workspace, host) = (self.workspace(view), view.get::<dyn Host>().ok());
        let mut setup = Setup {
            os: host
                .as_deref()
                .map_or(std::env::consts::OS, Host::os)
                .into(),
            home: host.as_deref().map_or_else(std::env::home_dir, Host::home),
            root: workspace.root.clone(),
            opened: workspace.opened.clone(),
            config_dir: self.workspace.config_dir.clone(),
            data_dir: self.workspace.data_dir.clone(),
            scripts: UserScripts::registered(view),
            ..Setup::default()
        };
        for plugin in self.scope.report().unwrap_or_default() {
            setup
                .versions
                .insert(plugin.id.into(), plugin.version.into());
            // The settings of the others hold keys, addresses and commands.
            let chosen = plugin.config.into_iter().filter(|it| {
                it.origin.layer != "base"
                    && (!faces_world(plugin.id) || it.key == format!("{}.enabled", plugin.id))
            });
            setup
                .settings
                .extend(chosen.map(|it| without_machine(it.key, it.value)));
        }
        setup
    }
}

/// Of a preset's machine, only that the preset exists. A replay reaches no machine.
fn without_machine(key: String, value: Value) -> (String, Value) {
    match Vec::from_iter(key.splitn(4, '.'))[..] {
        ["presets", name, "remote", ..] => (format!("presets.{name}"), serde_json::json!({})),
        _ => (key.clone(), value),
    }
}

fn is_new_turn(session: &Session, seen: &AtomicU64) -> bool {
    let turn = session.state(|state| state.turns);
    seen.swap(turn, Relaxed) != turn
}

fn note_model(step: &StepContext, model: &dyn Model, route: &Route) {
    Record::Model(route.clone(), model.info(route)).log_if_new(&step.session);
    *step.session.local::<Seen>().route.lock() = Some(route.clone());
}

impl Hooks {
    fn note_setup(&self, step: &StepContext) {
        let session = &step.session;
        let (seen, generation) = (session.local::<Seen>(), step.view.generation());
        let reloaded = seen.generation.swap(generation, Relaxed) != generation;
        if reloaded {
            Record::Setup(self.setup(&step.view)).log_if_new(session);
        }
        if is_new_turn(session, &seen.setup_turn) || reloaded {
            let origin = Origin {
                session: session.id().to_string(),
                held: session.fold(|it: &Logged| it.held).unwrap_or(0),
            };
            Record::Origin(origin).log_if_new(session);
            if let Ok(model) = step.view.get::<dyn Model>()
                && let Ok(route) = session.state(|state| model.route(state))
            {
                note_model(step, &*model, &route);
            }
        }
    }
}

#[async_trait]
impl PreStep for Hooks {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        self.note_setup(step);
        let extras = Extras::latest(step);
        let offer = Offer {
            returns: BTreeMap::from_iter(
                extras
                    .sourced
                    .iter()
                    .filter_map(|(name, it)| Some((name.clone(), it.returns()?.clone()))),
            ),
            open: extras.open_gates,
            sourced: Vec::from_iter(extras.sourced.values().map(|it| it.spec().clone())),
        };
        Record::Offer(offer).log_if_new(&step.session);
        Input::Keep
    }
}

#[async_trait]
impl OnRequest for Hooks {
    async fn prepare(&self, step: &StepContext, route: &Route) -> AgentResult<()> {
        if step.session.local::<Seen>().route.lock().as_ref() != Some(route) {
            note_model(step, &*step.view.get::<dyn Model>()?, route);
        }
        Ok(())
    }
}

#[async_trait]
impl RequestError for Hooks {
    async fn retry(
        &self,
        step: &StepContext,
        error: &ModelError,
        _: u32,
    ) -> Option<(Duration, Reason)> {
        let wait = error.retry_after?.as_millis().try_into();
        Record::RetryAfterMs(wait.unwrap_or(u64::MAX)).log(&step.session, None);
        None
    }
}

#[async_trait]
impl PreExecute for Hooks {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        let (session, seen) = (&cx.session, cx.session.local::<Seen>());
        // A call is judged again after an approval.
        if seen.call.swap(cx.seq, Relaxed) == cx.seq {
            return Permission::Allow;
        }
        // A workflow's turn has no step.
        if session.state(|state| state.step.is_none()) {
            self.note_setup(&cx.step());
        }
        if is_new_turn(session, &seen.links_turn)
            && let Ok(confiner) = cx.view.get::<dyn Confiner>()
        {
            Record::Links(confiner.links(session)).log_if_new(session);
        }
        if access.iter().any(|it| !matches!(it, Access::Read(_)))
            && let Ok(rules) = cx.view.get::<dyn Rules>()
        {
            Record::Rules(rules.list().unwrap_or_default()).log_if_new(session);
        }
        if access.iter().any(|it| matches!(it, Access::Command { .. }))
            && let Ok(sandbox) = cx.view.get::<dyn Sandbox>()
        {
            let status = sandbox.status();
            let walls = Walls {
                nested: status.protects_inside_writable,
                lacking: status.backend.is_none().then(|| status.reason.clone()),
            };
            Record::Sandbox(walls).log_if_new(session);
        }
        let plan = access
            .iter()
            .map(|it| Touch::of(it, &cx.call, &self.workspace(&cx.view)));
        Record::Plan(plan.collect()).log(session, Some(cx.seq));
        Permission::Allow
    }
}
