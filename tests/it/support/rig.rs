//! The real bundle mounted in the test's own process, with a tool that does as it is told.
//! Its sessions are replayed when the test ends, with the test's own plugin.

use std::collections::HashSet;
use std::sync::Arc;

use belay_kernel::{Config, Mount, NoConfig, Plugin, Scope, Spec};
use belay_plugins::export::Export;
use belay_plugins::memory_store::MemoryStore;
use belay_plugins::replay::{Recorder, WhatIf, replay};
use belay_protocol::*;
use belay_seams::{
    Access, Agent, Agents, CallContext, Plan, Render, Store, ToolError, TypedTool, Workspace,
    add_tool, async_trait,
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{DEADLINE, Model, World};

pub struct Rig {
    pub scope: Scope,
    pub probe: Probe,
    pub world: World,
    specs: Vec<Spec>,
    config: Config,
    replays: bool,
}

/// A plugin with the id `test`, which mounts whatever its closure does.
struct Test<F>(F);

impl<F: Fn(&mut Mount) + Send + Sync + 'static> Plugin for Test<F> {
    const ID: &str = "test";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        self.0(cx);
        Ok(())
    }
}

impl Rig {
    /// The bundle on a store in memory, allowed to do anything.
    pub fn new(model: &Model) -> Self {
        Self::with(model, |_| {})
    }

    pub fn with(model: &Model, extra: impl Fn(&mut Mount) + Send + Sync + 'static) -> Self {
        let mut rig = Self::on_disk(model, extra);
        rig.swap("store", MemoryStore::default());
        rig
    }

    pub fn on_disk(model: &Model, extra: impl Fn(&mut Mount) + Send + Sync + 'static) -> Self {
        // The binary lacks the test's plugin, so the rig does the replaying.
        let (world, probe, scope) = (
            World::new().unreplayed(),
            Probe::default(),
            Scope::default(),
        );
        let mut specs = belay_plugins::bundle(Workspace {
            opened: None,
            root: world.workspace.clone(),
            config_dir: world.belay_home.clone(),
            data_dir: world.belay_home.clone(),
        });
        specs.push(Recorder.into());
        let tool = probe.clone();
        specs.push(Spec::from(Test(move |cx: &mut Mount| {
            add_tool(cx, tool.clone());
            extra(cx);
        })));
        let mut config = Config::default();
        for setting in [
            &format!("model.base_url={}", model.url()),
            "model.name=scripted",
            "permissions.mode=full",
            "skill-folders.home=false",
        ] {
            config.assign("test", setting).unwrap();
        }
        drop(scope.apply(specs.clone(), config.clone()).unwrap());
        Self {
            scope,
            probe,
            world,
            specs,
            config,
            replays: true,
        }
    }

    /// For sessions that by their nature cannot be replayed. Give the reason beside the call.
    pub fn unreplayed(mut self) -> Self {
        self.replays = false;
        self
    }

    /// Changes settings, each given as `KEY=VALUE`.
    pub fn configure(&mut self, settings: impl IntoIterator<Item = String>) {
        for setting in settings {
            self.config.assign("test", &setting).unwrap();
        }
        tokio::spawn(
            self.scope
                .apply(self.specs.clone(), self.config.clone())
                .unwrap(),
        );
    }

    /// Puts `plugin` in the place of the one with this id.
    pub fn swap(&mut self, id: &str, plugin: impl Into<Spec>) {
        *self.specs.iter_mut().find(|spec| spec.id == id).unwrap() = plugin.into();
        tokio::spawn(
            self.scope
                .apply(self.specs.clone(), self.config.clone())
                .unwrap(),
        );
    }

    pub fn agents(&self) -> Arc<dyn Agents> {
        self.scope.view().get().unwrap()
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.scope.view().get().unwrap()
    }

    /// A new session that is working on its first message.
    pub async fn start(&self) -> Arc<dyn Agent> {
        let agent = self.agents().create(None).await.unwrap();
        say(&agent, InboxKind::FollowUp, "Go.");
        agent
    }

    /// The log of a new session after its first message.
    pub async fn run(&self) -> Vec<Event> {
        self.finish(&self.start().await).await
    }

    /// The log once the agent is idle.
    pub async fn finish(&self, agent: &Arc<dyn Agent>) -> Vec<Event> {
        soon(agent.idle()).await;
        stored(&*self.store(), agent.session().id())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !self.replays || std::thread::panicking() {
            return;
        }
        let store = self.store();
        let what_if = WhatIf {
            plugins: self
                .specs
                .iter()
                .filter(|it| it.id == "test")
                .cloned()
                .collect(),
            ..WhatIf::default()
        };
        let root = &self.world.workspace;
        let all = async {
            for session in store.list().unwrap() {
                let export = Export::of(&*store, &session.id, root).unwrap();
                if let Some(it) = replay(export, &what_if).await.unwrap().divergence {
                    let mut text =
                        format!("session {}, event {}:\n{}", session.id, it.seq, it.diff);
                    for event in stored(&*store, &session.id) {
                        if (it.seq.saturating_sub(12)..it.seq + 5).contains(&event.seq) {
                            text += &format!("{:.200}\n", serde_json::to_string(&event).unwrap());
                        }
                    }
                    return Err(text);
                }
            }
            Ok(())
        };
        // The test's own runtime cannot be entered again from here.
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = move || runtime.enable_all().build().unwrap().block_on(all);
        if let Err(divergence) = std::thread::scope(|scope| scope.spawn(runtime).join().unwrap()) {
            panic!("a replay diverged: {divergence}");
        }
    }
}

pub fn stored(store: &dyn Store, id: &SessionId) -> Vec<Event> {
    let mut events = Vec::new();
    let mut keep = |event| {
        events.push(event);
        true
    };
    store.scan(id, 0, &mut keep).unwrap();
    events
}

pub fn say(agent: &Arc<dyn Agent>, kind: InboxKind, text: &str) -> Seq {
    agent
        .send(
            kind,
            UserMessage {
                text: text.into(),
                ..UserMessage::default()
            },
        )
        .unwrap()
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work)
        .await
        .expect("gave up waiting")
}

/// One field of the `data` of each event of one type.
pub fn field(events: &[Event], kind: &str, name: &str) -> Vec<serde_json::Value> {
    let of_kind = events.iter().filter(|event| event.body.kind() == kind);
    of_kind
        .map(|event| serde_json::to_value(event).unwrap()["data"][name].take())
        .collect()
}

/// The tool `probe`. It answers with its `name`.
#[derive(Clone, Default)]
pub struct Probe(watch::Sender<Runs>);

#[derive(Default)]
struct Runs {
    started: Vec<String>,
    released: HashSet<String>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Orders {
    name: String,
    shared: bool,
    /// Claims a side effect.
    effect: bool,
    /// Runs until it is released or cancelled.
    hold: bool,
    /// How often it lets other tasks go first.
    yields: u8,
    /// `title`, `plan` or `body` to panic there, or `error`.
    fail: String,
}

#[derive(Serialize)]
struct Name(String);

impl Render for Name {
    fn text(&self) -> String {
        self.0.clone()
    }

    fn card(&self) -> Card {
        Card::default()
    }
}

impl Probe {
    /// The names of the calls whose bodies have begun.
    pub fn started(&self) -> Vec<String> {
        self.0.borrow().started.clone()
    }

    /// Waits until `count` bodies have begun, and lets any more begin that can.
    pub async fn wait(&self, count: usize) -> Vec<String> {
        drop(
            soon(
                self.0
                    .subscribe()
                    .wait_for(|runs| runs.started.len() >= count),
            )
            .await,
        );
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        self.started()
    }

    pub fn release(&self, name: &str) {
        self.0
            .send_modify(|runs| _ = runs.released.insert(name.into()));
    }
}

#[async_trait]
impl TypedTool for Probe {
    const NAME: &str = "probe";
    const DESCRIPTION: &str = "Does as it is told.";
    type Args = Orders;

    fn title(orders: &Orders) -> String {
        assert!(orders.fail != "title", "the title broke");
        orders.name.clone()
    }

    fn shared(orders: &Orders) -> bool {
        orders.shared
    }

    async fn plan(&self, cx: CallContext, orders: Orders) -> Result<Plan, ToolError> {
        assert!(orders.fail != "plan", "the plan broke");
        let (runs, access) = (self.0.clone(), orders.effect.then_some(Access::Opaque));
        Ok(Plan::new(access.into_iter().collect(), async move {
            runs.send_modify(|runs| runs.started.push(orders.name.clone()));
            if orders.effect {
                let log = stored(&*cx.get::<dyn Store>()?, cx.session.id());
                if !field(&log, "tool/start", "callId").contains(&cx.call.id.into()) {
                    return Err(ToolError::new(
                        "TOOL_UNLOGGED",
                        "it ran before its start was in the store",
                    ));
                }
            }
            for _ in 0..orders.yields {
                tokio::task::yield_now().await;
            }
            let mut runs = runs.subscribe();
            let released =
                runs.wait_for(|runs| !orders.hold || runs.released.contains(&orders.name));
            cx.cancel.run_until_cancelled(released).await;
            match &*orders.fail {
                "body" => panic!("the body broke"),
                "error" => Err(ToolError::failed("no luck")),
                _ => Ok(Name(orders.name)),
            }
        }))
    }
}
