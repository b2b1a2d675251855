//! Provides the workspace's folders and the real clock.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::{Clock, Workspace};

pub struct LocalWorkspace(pub Workspace);

impl Plugin for LocalWorkspace {
    const ID: &str = "workspace";
    const PROVIDES: &[&str] = seams![Workspace, dyn Clock];
    const RELOADS: bool = false;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide(Arc::new(self.0.clone()));
        cx.provide::<dyn Clock>(Arc::new(SystemClock));
        Ok(())
    }
}

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> u64 {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis() as u64
    }
}
