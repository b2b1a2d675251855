//! Installed plugins: other people's programs, which speak JSON-RPC from a sandbox.
//!
//! `package` and `store` bring one onto the disk. `roster` decides which versions a session has, and
//! mounts each as a plugin of the session's scope, made of `policy` and `capabilities`. Behind those a
//! `runner` starts the program in its `cell` at first use, and talks to it over a `link`.

mod arguments;
mod capabilities;
mod cell;
mod interpreter;
mod link;
pub mod manifest;
pub mod package;
pub(crate) mod policy;
pub(crate) mod roster;
mod runner;
pub mod store;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use belay_kernel::{Mount, NoConfig, Plugin, Result, Spec, View, seams};
use belay_protocol::{Feature, Route};
use belay_seams::*;
use parking_lot::Mutex;

use runner::Runner;
use store::{Index, Release, Shelf, Stamp};

pub struct Installed;

impl Plugin for Installed {
    const ID: &str = "plugins";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let library = Arc::new(Library {
            shelf: Shelf::of(&*cx.need::<Workspace>()?),
            known: Mutex::default(),
            runners: Mutex::default(),
        });
        cx.add(Self::ID, FoldSpec::of::<roster::Logged>());
        cx.add::<dyn SessionPlugins>(Self::ID, library.clone());
        cx.add::<dyn ModelSource>(Self::ID, library.clone());
        cx.add::<dyn Checkup>(Self::ID, library);
        Ok(())
    }
}

/// An installed plugin's id in the tree, and its models' provider.
fn id(name: &str) -> String {
    format!("{ADAPTER_PREFIX}{name}")
}

/// The index, or why it cannot be read.
type Snapshot = Arc<Result<Index, String>>;

struct Library {
    shelf: Shelf,
    known: Mutex<Option<(Option<Stamp>, Snapshot)>>,
    /// By hash and epoch. A program runs for as long as a session or a call holds its runner.
    runners: Mutex<HashMap<(String, u64), Weak<Runner>>>,
}

impl Library {
    /// The same `Arc` until the file changes, which takes one `stat` to tell.
    fn index(&self) -> Snapshot {
        let (stamp, mut known) = (self.shelf.stamp(), self.known.lock());
        known.take_if(|(then, _)| *then != stamp);
        let read = || (stamp, Arc::new(self.shelf.read()));
        known.get_or_insert_with(read).1.clone()
    }

    fn runner(&self, release: &Arc<Release>, epoch: u64) -> Arc<Runner> {
        let mut runners = self.runners.lock();
        let key = (release.hash.clone(), epoch);
        runners
            .get(&key)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let runner = Arc::new(Runner::new(release.clone(), self.shelf.folder(release)));
                runners.retain(|_, it| it.strong_count() > 0);
                runners.insert(key, Arc::downgrade(&runner));
                runner
            })
    }
}

impl SessionPlugins for Library {
    fn plugins(&self, session: &Session) -> Vec<Spec> {
        roster::renew(self, session)
    }

    fn for_new_session(&self) -> Vec<Spec> {
        roster::for_new_session(self)
    }
}

/// Every version's models are known, since a session may have an older one.
impl ModelSource for Library {
    fn models(&self) -> Vec<(Route, ModelInfo)> {
        let (index, mut found) = (self.index(), Vec::<(Route, ModelInfo)>::new());
        let entries = index.iter().flat_map(|it| it.values());
        for release in entries.filter(|it| it.enabled).flat_map(|it| &it.releases) {
            for (name, model) in &release.manifest.models {
                let route = Route {
                    provider: id(&release.manifest.name),
                    api: "chat".into(),
                    model: name.clone(),
                    features: Vec::from_iter(model.images.then_some(Feature::Images)),
                    ..Route::default()
                };
                let info = ModelInfo {
                    context_window: model.context_window,
                    max_output: model.max_output,
                    prices: None,
                };
                found.retain(|(it, _)| (&it.provider, &it.model) != (&route.provider, name));
                found.push((route, info));
            }
        }
        found
    }
}

#[async_trait]
impl Checkup for Library {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        let index = match self.shelf.read() {
            Ok(index) => index,
            Err(why) => return Health::Broken.because(why),
        };
        let enabled = index.values().filter(|it| it.enabled);
        let newest = Vec::from_iter(enabled.filter_map(|it| it.releases.last()));
        let problem = |it: &&Arc<Release>| {
            let why = it.check(&self.shelf.folder(it)).err()?;
            Some(format!("{it}: {why}"))
        };
        match newest.iter().find_map(problem) {
            Some(problem) => Health::Broken.because(problem),
            None => Health::Ok.because(format!("{} installed and enabled", newest.len())),
        }
    }
}
