//! Keeps the workspace's open sessions: creates them, and locks and repairs those that it reopens.

mod driver;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, Scope, seams};
use belay_protocol::{SessionFork, SessionId, SessionParent, SessionSet, SessionStart};
use belay_seams::*;
use belay_session::NO_PRESET;
use parking_lot::Mutex;

use driver::Driver;

pub struct AgentsPlugin;

impl Plugin for AgentsPlugin {
    const ID: &str = "agents";
    const PROVIDES: &[&str] = seams![dyn Agents];
    const NEEDS: &[&str] = seams![Workspace, dyn Store, dyn Clock];
    const RELOADS: bool = false;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Agents>(Arc::new(Open {
            scope: cx.scope(),
            workspace: cx.need()?,
            store: cx.need()?,
            clock: cx.need()?,
            agents: Mutex::default(),
            opening: Mutex::default(),
        }));
        Ok(())
    }
}

struct Open {
    scope: Scope,
    workspace: Arc<Workspace>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    agents: Mutex<HashMap<SessionId, Arc<Driver>>>,
    /// Two callers that open one session must not meet at its lock.
    opening: Mutex<HashMap<SessionId, Arc<tokio::sync::Mutex<()>>>>,
}

#[async_trait]
impl Agents for Open {
    async fn create_for(
        &self,
        parent: Option<SessionParent>,
        preset: Option<String>,
    ) -> AgentResult<Arc<dyn Agent>> {
        reload(&self.scope.view()).await;
        let settings = self.settings_of(preset.as_deref())?;
        let session = self.fresh(self.scope.child(), preset)?;
        if let Some(parent) = parent {
            session.stage(parent);
        }
        self.begin(session, settings)
    }

    async fn create_child(&self, child: NewChild) -> AgentResult<Arc<dyn Agent>> {
        let settings = self.settings_of(child.preset.as_deref())?;
        let (scope, from) = (child.outer.child(), child.parent.id().clone());
        let session = match child.fork_at {
            None => {
                let session = self.fresh(scope, child.preset)?;
                session.stage(child.link);
                session
            }
            Some(at) => {
                // The parent's preset is in force in the outer scope.
                let preset = Some(child.preset.unwrap_or_else(|| NO_PRESET.into()));
                let first = vec![
                    SessionFork {
                        from: from.clone(),
                        at,
                        preset,
                    }
                    .into(),
                    child.link.into(),
                ];
                let session = self.load(self.store.fork(&from, at, first)?, scope).await?;
                session.stage_with(|state| belay_session::repair(state, |_| None));
                session
            }
        };
        session.work_for(child.parent);
        self.begin(session, settings)
    }

    async fn open(&self, id: &SessionId) -> AgentResult<Arc<dyn Agent>> {
        if let Some(agent) = self.healthy(id) {
            return Ok(agent);
        }
        let _opening = self.turn_at(id).await;
        if let Some(agent) = self.healthy(id) {
            return Ok(agent);
        }
        // A session whose log failed starts again from what was committed.
        let failed = self.agents.lock().remove(id);
        if let Some(failed) = failed {
            failed.close().await;
        }
        let mut session = self.load(id.clone(), self.scope.child()).await?;
        let inherited = session.state(|state| Some(state.parent.as_ref()?.presets.clone()));
        if let Some(presets) = inherited.filter(|it| !it.is_empty()) {
            // Only the log tells which scopes its own belongs in.
            drop(session);
            session = self.load(id.clone(), self.inside(&presets)?).await?;
        }
        let session = Arc::new(session);
        session.mount_plugins()?;
        driver::recover(&session, None).await?;
        Ok(self.keep(session))
    }

    async fn close(&self, id: &SessionId) {
        let _opening = self.turn_at(id).await;
        let agent = self.agents.lock().remove(id);
        if let Some(agent) = agent {
            agent.close().await;
        }
    }

    async fn shutdown(&self) {
        // A subagent at work is closed by its parent, which has yet to log how it ended.
        let is_own = |_: &SessionId, it: &mut Arc<Driver>| it.session().parent().is_none();
        let agents = Vec::from_iter(self.agents.lock().extract_if(is_own));
        futures::future::join_all(agents.iter().map(|(_, agent)| agent.close())).await;
    }
}

impl Open {
    /// One for each session, since opening or closing a parent does the same to its subagents.
    async fn turn_at(&self, id: &SessionId) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = {
            let mut all = self.opening.lock();
            all.retain(|_, it| Arc::strong_count(it) > 1);
            all.entry(id.clone()).or_default().clone()
        };
        turn.lock_owned().await
    }

    fn settings_of(&self, preset: Option<&str>) -> AgentResult<BTreeMap<String, String>> {
        let settings = |name| Ok(Preset::named(&self.scope.view(), name)?.settings.clone());
        preset.map_or(Ok(BTreeMap::new()), settings)
    }

    fn fresh(&self, scope: Scope, preset: Option<String>) -> AgentResult<Session> {
        let (id, writer) = self.store.create()?;
        let session = Session::load(id, scope, self.store.clone(), writer, self.clock.clone())?;
        session.stage(SessionStart {
            workspace: self.workspace.root.to_string_lossy().into_owned(),
            version: env!("CARGO_PKG_VERSION").into(),
            preset,
        });
        Ok(session)
    }

    async fn load(&self, id: SessionId, scope: Scope) -> StoreResult<Session> {
        let writer = self.store.lock(&id)?;
        let (store, clock) = (self.store.clone(), self.clock.clone());
        let loading = move || Session::load(id, scope, store, writer, clock);
        let loaded = tokio::task::spawn_blocking(loading).await;
        loaded.map_err(|e| StoreError::Failed(e.to_string()))?
    }

    fn begin(
        &self,
        session: Session,
        settings: BTreeMap<String, String>,
    ) -> AgentResult<Arc<dyn Agent>> {
        for (key, value) in settings {
            session.stage(SessionSet { key, value });
        }
        session.mount_plugins()?;
        session.commit()?;
        Ok(self.keep(Arc::new(session)))
    }

    /// A new scope inside one for each of these presets.
    fn inside(&self, presets: &[String]) -> AgentResult<Scope> {
        let mut scope = self.scope.child();
        for name in presets {
            let preset = Preset::named(&scope.view(), name)?;
            drop(scope.apply(preset.plugins.clone(), preset.config.clone())?);
            scope = scope.child();
        }
        Ok(scope)
    }

    fn healthy(&self, id: &SessionId) -> Option<Arc<Driver>> {
        self.agents
            .lock()
            .get(id)
            .filter(|agent| agent.session().failure().is_none())
            .cloned()
    }

    fn keep(&self, session: Arc<Session>) -> Arc<dyn Agent> {
        let agent = Driver::new(session);
        self.agents
            .lock()
            .insert(agent.session().id().clone(), agent.clone());
        agent
    }
}
