//! A scope owns mounted plugins, and moves from one set of them to the next.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::mount::Effects;
use crate::view::{Change, Table};
use crate::{Config, Mount, Result, Setting, Spec, View, order};

/// A node of the tree: the workspace, a session or a subagent. It sees what its outer scopes offer.
#[derive(Clone, Default)]
pub struct Scope(Arc<Node>);

#[derive(Default)]
struct Node {
    parent: Option<Scope>,
    children: Mutex<Vec<Weak<Node>>>,
    /// Held across a whole `apply`, so that two of them never interleave.
    applying: Mutex<()>,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    specs: Vec<Spec>,
    config: Config,
    running: Stack,
    draining: Vec<Weak<Mounted>>,
    view: View,
}

/// Plugins in mount order. However it is dropped, users are undone before their providers.
#[derive(Clone, Default)]
struct Stack(Vec<Arc<Mounted>>);

impl Drop for Stack {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

struct Mounted {
    spec: Spec,
    table: Value,
    /// The plugins of outer scopes that provide what it needs.
    outer: Vec<Weak<Mounted>>,
    effects: Mutex<Effects>,
    leases: watch::Sender<()>,
    again: OnceLock<Spec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Known to the scope, and switched off in its config.
    Disabled,
    Running,
    /// Unloaded, and waiting for the calls in flight before its effects are undone.
    Draining,
}

#[derive(Serialize)]
pub struct Report {
    pub id: &'static str,
    pub version: &'static str,
    pub state: State,
    pub provides: &'static [&'static str],
    pub needs: &'static [&'static str],
    pub config: Vec<Setting>,
}

impl Scope {
    pub fn child(&self) -> Scope {
        let child = Scope(Arc::new(Node {
            parent: Some(self.clone()),
            ..Node::default()
        }));
        let mut children = self.0.children.lock();
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child.0));
        child.0.current.lock().view = self.view();
        child
    }

    pub fn view(&self) -> View {
        self.0.current.lock().view.clone()
    }

    /// Makes `specs` under `config` this scope's plugins, or fails and changes nothing.
    ///
    /// Plugins that are new or reconfigured mount at once, with all that depend on them, here and in
    /// inner scopes. The returned future ends when the plugins they replace have drained and been
    /// undone; dropping it undoes them at once.
    pub fn apply(
        &self,
        specs: Vec<Spec>,
        config: Config,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let retired = self.replace(specs, config)?;
        Ok(async move {
            for plugin in retired {
                plugin.leases.closed().await;
            }
        })
    }

    /// Returns the plugins that left, users first.
    fn replace(&self, specs: Vec<Spec>, config: Config) -> Result<Vec<Arc<Mounted>>> {
        let _applying = self.0.applying.lock();
        config.check_tables(&specs)?;
        let mut enabled = Vec::new();
        for spec in &specs {
            if config.enabled(spec.id)? {
                enabled.push(spec.clone());
            }
        }
        let old = self.0.current.lock().running.0.clone();
        for plugin in old.iter().filter(|it| !it.spec.reloads) {
            let id = plugin.spec.id;
            let changed = !enabled.contains(&plugin.spec) || plugin.table != config.table(id);
            if specs.contains(&plugin.spec) && changed {
                return Err(config.error(&[id.into()], "restart belay to change this"));
            }
        }
        let outer = self.outer_plugins();
        let inherited = Vec::from_iter(outer.iter().flat_map(|it| it.spec.provides).copied());
        let running = self.mount(&order::sorted(&enabled, &inherited)?, &config, &old, &outer)?;

        let kept = |old: &Arc<Mounted>| running.0.iter().any(|new| Arc::ptr_eq(new, old));
        let retired: Vec<_> = old.into_iter().filter(|old| !kept(old)).rev().collect();
        let mut current = self.0.current.lock();
        current.draining.retain(|plugin| plugin.strong_count() > 0);
        current.draining.extend(retired.iter().map(Arc::downgrade));
        (current.specs, current.config, current.running) = (specs, config, running);
        drop(current);
        self.refresh();
        let inner = self.children().into_iter().flat_map(|it| it.follow());
        Ok(inner.chain(retired).collect())
    }

    /// Reloads the plugins whose providers in outer scopes have changed. A scope that cannot stand
    /// on the new ones stays as it is.
    fn follow(&self) -> Vec<Arc<Mounted>> {
        let (specs, config) = self.plugins();
        self.replace(specs, config).unwrap_or_default()
    }

    /// A plugin that runs here, with its config, to mount once more in an inner scope that has other
    /// providers. It brings back nothing that a scope in between hides, and is the same spec until the
    /// plugin reloads here.
    pub fn again(&self, id: &str) -> Option<Spec> {
        let current = self.0.current.lock();
        let plugin = current.running.0.iter().find(|it| it.spec.id == id)?;
        let configured = || {
            let (mount, config) = (plugin.spec.mount.clone(), current.config.clone());
            Spec {
                mount: Arc::new(move |cx, _| {
                    mount(cx, &config)?;
                    let hidden = |it: &Change| matches!(it, Change::Add(it) if cx.table.hides(it.seam, &it.name));
                    cx.effects.changes.retain(|it| !hidden(it));
                    Ok(())
                }),
                ..plugin.spec.clone()
            }
        };
        Some(plugin.again.get_or_init(configured).clone())
    }

    /// What was last applied.
    pub fn plugins(&self) -> (Vec<Spec>, Config) {
        let current = self.0.current.lock();
        (current.specs.clone(), current.config.clone())
    }

    /// [`apply`](Self::apply) with the same plugins, so that only those whose config changes reload.
    pub fn reconfigure(&self, config: Config) -> Result<impl Future<Output = ()> + use<>> {
        self.apply(self.plugins().0, config)
    }

    /// Unloads every plugin of this scope.
    pub async fn clear(&self) {
        if let Ok(drained) = self.apply(Vec::new(), Config::default()) {
            drained.await;
        }
    }

    pub fn report(&self) -> Result<Vec<Report>> {
        let current = self.0.current.lock();
        let report = |spec: &Spec, state, config| Report {
            id: spec.id,
            version: spec.version,
            state,
            provides: spec.provides,
            needs: spec.needs,
            config,
        };
        let mut reports = Vec::new();
        for spec in &current.specs {
            let running = current.config.enabled(spec.id)?;
            let state = if running {
                State::Running
            } else {
                State::Disabled
            };
            reports.push(report(spec, state, current.config.settings(spec)?));
        }
        let draining = current.draining.iter().filter_map(Weak::upgrade);
        reports.extend(draining.map(|plugin| report(&plugin.spec, State::Draining, Vec::new())));
        Ok(reports)
    }

    fn mount(
        &self,
        specs: &[Spec],
        config: &Config,
        old: &[Arc<Mounted>],
        outer: &[Arc<Mounted>],
    ) -> Result<Stack> {
        let old_specs: Vec<_> = old.iter().map(|plugin| plugin.spec.clone()).collect();
        let mut table = self.outer_table();
        let mut fresh: Vec<&str> = Vec::new();
        let mut running = Stack::default();
        for spec in specs {
            let settings = config.table(spec.id);
            let providers = |all| order::providers(spec, all).map(|provider| provider.id);
            let needed =
                |it: &&Arc<Mounted>| it.spec.provides.iter().any(|it| spec.needs.contains(it));
            let outer = Vec::from_iter(outer.iter().filter(needed).map(Arc::downgrade));
            let unchanged = old.iter().find(|plugin| {
                plugin.spec == *spec
                    && (plugin.outer.iter().map(Weak::as_ptr)).eq(outer.iter().map(Weak::as_ptr))
                    && plugin.table == settings
                    && providers(specs).all(|id| !fresh.contains(&id))
                    && providers(specs).count() == providers(&old_specs).count()
            });
            let plugin = match unchanged {
                Some(plugin) => plugin.clone(),
                None => {
                    let effects = Effects::default();
                    let mut cx = Mount {
                        plugin: spec.id,
                        scope: self,
                        table: &table,
                        effects,
                    };
                    (spec.mount)(&mut cx, config)?;
                    fresh.push(spec.id);
                    let (effects, leases) = (Mutex::new(cx.effects), watch::Sender::new(()));
                    Arc::new(Mounted {
                        spec: spec.clone(),
                        table: settings,
                        outer,
                        effects,
                        leases,
                        again: OnceLock::new(),
                    })
                }
            };
            plugin.add_to(&mut table);
            running.0.push(plugin);
        }
        Ok(running)
    }

    fn outer_plugins(&self) -> Vec<Arc<Mounted>> {
        let Some(parent) = &self.0.parent else {
            return Vec::new();
        };
        let mut plugins = parent.outer_plugins();
        plugins.extend_from_slice(&parent.0.current.lock().running.0);
        plugins
    }

    fn children(&self) -> Vec<Scope> {
        let children = self.0.children.lock();
        Vec::from_iter(children.iter().filter_map(Weak::upgrade).map(Scope))
    }

    fn outer_table(&self) -> Table {
        self.0
            .parent
            .as_ref()
            .map_or_else(Table::default, |parent| Table::clone(&parent.view().0))
    }

    /// Rebuilds the views from here down, so that an idle scope holds no lease on an unloaded plugin.
    fn refresh(&self) {
        let mut current = self.0.current.lock();
        let mut table = self.outer_table();
        current
            .running
            .0
            .iter()
            .for_each(|plugin| plugin.add_to(&mut table));
        let stale = std::mem::replace(&mut current.view, View::new(table));
        drop((current, stale));
        self.children().iter().for_each(Scope::refresh);
    }
}

impl Mounted {
    fn add_to(&self, table: &mut Table) {
        table.apply(&self.effects.lock().changes, self.leases.subscribe());
    }
}
