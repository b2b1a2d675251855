//! The tree of a replay: the real bundle under the recorded settings, and inside it the scope in
//! which the world is the recorded one.

use std::sync::Arc;

use belay_kernel::{Config, Origin, Scope, Spec};
use belay_protocol::SessionId;
use belay_seams::*;
use parking_lot::Mutex;

use super::machine::RecordedMachine;
use super::player::Player;
use super::record::{Record, Setup};
use super::wording::RecordedWording;
use super::{WhatIf, faces_world, model, world};
use crate::memory_store::MemoryStore;

pub struct Tree {
    scopes: Arc<Scopes>,
    pub agent: Arc<dyn Agent>,
}

struct Scopes {
    outer: Scope,
    inner: Scope,
    plugins: Vec<Spec>,
    agents: Vec<Spec>,
    player: Arc<Player>,
    what_if: WhatIf,
    /// How much of the recording has been searched for a change of settings.
    searched: Mutex<usize>,
}

impl Tree {
    pub async fn mount(
        player: &Arc<Player>,
        setup: &Setup,
        what_if: &WhatIf,
        store: MemoryStore,
        id: &SessionId,
    ) -> AgentResult<Self> {
        let machine = RecordedMachine(player.clone(), setup.clone());
        let (agents, mut plugins): (Vec<_>, Vec<_>) = (crate::bundle(machine.workspace())
            .into_iter())
        .filter(|it| !["workspace", "store", "model", "credentials"].contains(&it.id))
        .partition(|it| it.id == "agents");
        plugins.extend(what_if.plugins.iter().cloned());
        plugins.extend(
            what_if
                .recorded_prompt
                .then(|| RecordedWording(player.clone()).into()),
        );
        let model = model::RecordedModel {
            player: player.clone(),
            live: what_if.model.clone(),
            fallback: setup
                .settings
                .get("fallback.model")
                .and_then(|it| Some(it.as_str()?.into())),
        };
        plugins.extend([machine.into(), store.into(), model.into()]);
        let outer = Scope::default();
        let scopes = Arc::new(Scopes {
            inner: outer.child(),
            outer,
            plugins,
            agents,
            player: player.clone(),
            what_if: what_if.clone(),
            searched: Mutex::new(player.expected()),
        });
        scopes.configure(setup)?;
        let agent = scopes.inner.view().get::<dyn Agents>()?.open(id).await?;
        agent.session().play(player.clone());
        Ok(Self { scopes, agent })
    }

    pub async fn close(self) {
        if let Ok(agents) = self.scopes.inner.view().get::<dyn Agents>() {
            agents.shutdown().await;
        }
        drop(self.agent);
        for scope in [&self.scopes.inner, &self.scopes.outer] {
            drop(scope.apply(Vec::new(), Config::default()));
        }
    }
}

impl Scopes {
    /// Nothing in a replay has an effect to wait for, so nothing is drained.
    fn configure(self: &Arc<Self>, setup: &Setup) -> AgentResult<()> {
        let mut config = Config::default();
        for (key, value) in &setup.settings {
            let (plugin, name) = key.split_once('.').unwrap_or_default();
            if self.plugins.iter().any(|it| it.id == plugin)
                && (!faces_world(plugin) || name == "enabled")
            {
                let (layer, place) = ("the recorded settings", None);
                config.set(key, value.clone(), Origin { layer, place });
            }
        }
        for assignment in &self.what_if.set {
            config.assign("--set", assignment)?;
        }
        super::preset::set_mode(&mut config, &self.what_if);
        // When each call ended is part of the recording, so no pool may hold one back.
        config.assign("replay", "tools.parallel=65535")?;
        drop(self.outer.apply(self.plugins.clone(), config)?);
        let world = world::RecordedWorld {
            player: self.player.clone(),
            outer: self.outer.view(),
            reload: Arc::new(Recorded(self.clone())),
            live: self.what_if.tools.clone(),
        };
        let inner = [&self.agents[..], &[world.into()]].concat();
        drop(self.inner.apply(inner, Config::default())?);
        Ok(())
    }
}

/// Changes the settings between two steps, where the recording did.
struct Recorded(Arc<Scopes>);

#[async_trait]
impl Reload for Recorded {
    async fn reload(&self) {
        let (player, until) = (&self.0.player, self.0.player.expected());
        let since = std::mem::replace(&mut *self.0.searched.lock(), until);
        for event in player.score.events.get(since..until).into_iter().flatten() {
            if let Some(Record::Setup(setup)) = Record::of(&event.body)
                && let Err(error) = self.0.configure(&setup)
            {
                player.diverge(format!("({error})\n"));
            }
        }
    }

    fn problem(&self) -> Option<ConfigProblem> {
        None
    }
}
