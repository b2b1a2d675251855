//! What mounts in a session's own scope: its preset, and the plugins that belong to it alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::{Config, Spec, View};
use parking_lot::Mutex;

use crate::{AgentError, AgentResult, Reload, Session};

seam!(Preset => "preset", dyn SessionPlugins => "session-plugins");

/// Registered under its name.
#[derive(Clone, Default)]
pub struct Preset {
    pub description: String,
    pub plugins: Vec<Spec>,
    pub config: Config,
    /// Logged as `session/set` when a session takes the preset, so the user can still change them.
    pub settings: BTreeMap<String, String>,
}

impl Preset {
    pub fn named(view: &View, name: &str) -> AgentResult<Arc<Self>> {
        view.named(name).ok_or_else(|| {
            let known: Vec<_> = view.all::<Self>().map(|preset| preset.name).collect();
            AgentError::Setup(format!(
                "there is no preset `{name}`; choose from: {}",
                known.join(", ")
            ))
        })
    }
}

/// Asked when a session opens and before each of its steps. To keep a plugin mounted, give a clone
/// of the same spec again.
#[async_trait::async_trait]
pub trait SessionPlugins: Send + Sync {
    /// Runs before `plugins` is asked for a step. An error ends the turn.
    async fn prepare(&self, _session: &Session) -> AgentResult<()> {
        Ok(())
    }
    fn plugins(&self, session: &Session) -> Vec<Spec>;
    /// What a session would get that began now, for `belay config`.
    fn for_new_session(&self) -> Vec<Spec> {
        Vec::new()
    }
}

#[derive(Default)]
struct Mounted(Mutex<(Option<Arc<Preset>>, Vec<Spec>)>);

impl Session {
    /// The view for a new step, with every change of config and plugins so far in force.
    pub async fn renew(&self) -> AgentResult<View> {
        reload(&self.view()).await;
        self.prepared().await
    }

    /// The view, once the session's own plugins are ready for work.
    pub async fn prepared(&self) -> AgentResult<View> {
        let view = self.view();
        let sources = Vec::from_iter(view.all::<dyn SessionPlugins>().map(|it| it.value.clone()));
        for source in sources {
            source.prepare(self).await?;
        }
        self.mount_plugins()?;
        Ok(self.view())
    }

    /// The preset comes last, so that it can hide what the others add. One that leaves the config
    /// stays with the open sessions that have it.
    pub fn mount_plugins(&self) -> AgentResult<()> {
        let (view, mounted) = (self.view(), self.local::<Mounted>());
        let sources = view.all::<dyn SessionPlugins>();
        let mut plugins = Vec::from_iter(sources.flat_map(|it| it.value.plugins(self)));
        let mut mounted = mounted.0.lock();
        let preset = match self.state(|state| state.preset.clone()) {
            Some(name) => {
                Some(Preset::named(&view, &name).or_else(|e| mounted.0.clone().ok_or(e))?)
            }
            None => None,
        };
        plugins.extend(preset.iter().flat_map(|it| it.plugins.clone()));
        if plugins != mounted.1 {
            let config = preset.as_ref().map(|it| it.config.clone());
            tokio::spawn(
                self.scope()
                    .apply(plugins.clone(), config.unwrap_or_default())?,
            );
            *mounted = (preset, plugins);
        }
        Ok(())
    }
}

/// Brings the tree up to date with its config files, if it follows them.
pub async fn reload(view: &View) {
    if let Ok(files) = view.get::<dyn Reload>() {
        files.reload().await;
    }
}
