//! Keeps the workspace's open sessions: creates them, and locks and repairs those that it reopens.

mod driver;

use std::collections::HashMap;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, Scope, seams};
use belay_protocol::{SessionId, SessionSet, SessionStart};
use belay_seams::*;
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
            opening: tokio::sync::Mutex::default(),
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
    opening: tokio::sync::Mutex<()>,
}

#[async_trait]
impl Agents for Open {
    async fn create(&self, preset: Option<String>) -> AgentResult<Arc<dyn Agent>> {
        reload(&self.scope.view()).await;
        let named = |name: &str| Preset::named(&self.scope.view(), name);
        let chosen = preset.as_deref().map(named).transpose()?;
        let scope = self.scope.child();
        let (id, writer) = self.store.create()?;
        let session = Session::load(id, scope, self.store.clone(), writer, self.clock.clone())?;
        let workspace = self.workspace.root.to_string_lossy().into_owned();
        session.stage(SessionStart {
            workspace,
            version: env!("CARGO_PKG_VERSION").into(),
            preset,
        });
        for (key, value) in chosen.iter().flat_map(|it| it.settings.clone()) {
            session.stage(SessionSet { key, value });
        }
        session.mount_plugins()?;
        session.commit()?;
        Ok(self.keep(Arc::new(session)))
    }

    async fn open(&self, id: &SessionId) -> AgentResult<Arc<dyn Agent>> {
        if let Some(agent) = self.healthy(id) {
            return Ok(agent);
        }
        let _opening = self.opening.lock().await;
        if let Some(agent) = self.healthy(id) {
            return Ok(agent);
        }
        // A session whose log failed starts again from what was committed.
        let failed = self.agents.lock().remove(id);
        if let Some(failed) = failed {
            failed.close().await;
        }
        let writer = self.store.lock(id)?;
        let (id, scope) = (id.clone(), self.scope.child());
        let (store, clock) = (self.store.clone(), self.clock.clone());
        let loading =
            tokio::task::spawn_blocking(move || Session::load(id, scope, store, writer, clock));
        let session = Arc::new(
            loading
                .await
                .map_err(|e| StoreError::Failed(e.to_string()))??,
        );
        session.mount_plugins()?;
        driver::recover(&session, None).await?;
        Ok(self.keep(session))
    }

    async fn close(&self, id: &SessionId) {
        let _opening = self.opening.lock().await;
        let agent = self.agents.lock().remove(id);
        if let Some(agent) = agent {
            agent.close().await;
        }
    }

    async fn shutdown(&self) {
        let agents = std::mem::take(&mut *self.agents.lock());
        futures::future::join_all(agents.values().map(|agent| agent.close())).await;
    }
}

impl Open {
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
