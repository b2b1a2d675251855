//! The recorded folders, clock and links.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;

use super::player::Player;
use super::record::Setup;

/// Stands in for the plugin of the same id.
#[derive(Clone)]
pub struct RecordedMachine(pub Arc<Player>, pub Setup);

impl Plugin for RecordedMachine {
    const ID: &str = "workspace";
    const PROVIDES: &[&str] = seams![Workspace, dyn Clock, dyn Host];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide(Arc::new(self.workspace()));
        cx.provide::<dyn Clock>(Arc::new(self.clone()));
        cx.provide::<dyn Host>(Arc::new(self.clone()));
        cx.add(Self::ID, Arc::new(UserScripts(self.1.scripts.clone())));
        Ok(())
    }
}

impl RecordedMachine {
    pub fn workspace(&self) -> Workspace {
        Workspace {
            root: self.1.root.clone(),
            opened: self.1.opened.clone(),
            config_dir: self.1.config_dir.clone(),
            data_dir: self.1.data_dir.clone(),
        }
    }
}

impl Clock for RecordedMachine {
    fn now(&self) -> u64 {
        let events = &self.0.score.events;
        events
            .get(self.0.expected())
            .or(events.last())
            .map_or(0, |event| event.time)
    }

    fn lasts(&self, _: Duration) -> Duration {
        Duration::ZERO
    }
}

impl Host for RecordedMachine {
    fn os(&self) -> &str {
        &self.1.os
    }

    fn home(&self) -> Option<PathBuf> {
        self.1.home.clone()
    }

    fn real(&self, path: &Path) -> PathBuf {
        let known = self.0.now.lock().links.get(path).cloned();
        // A path that a what-if brings was never resolved, so it is taken to have no links.
        known.unwrap_or_else(|| {
            let mut plain = PathBuf::new();
            for part in path.components() {
                match part {
                    Component::ParentDir => _ = plain.pop(),
                    part => plain.push(part),
                }
            }
            plain
        })
    }
}
