//! The real bundle mounted in the test's own process, with a tool that does as it is told.
//! Its sessions are replayed when the test ends, with the test's own plugin.

use std::sync::Arc;

use belay_kernel::{Config, Mount, NoConfig, Plugin, Scope, Spec};
use belay_plugins::export::Export;
use belay_plugins::memory_store::MemoryStore;
use belay_plugins::replay::{Recorder, WhatIf, replay};
use belay_protocol::*;
use belay_seams::{Agent, Agents, Store, Workspace, add_tool};

use super::probe::Probe;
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
