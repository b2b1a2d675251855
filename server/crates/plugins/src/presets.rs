//! The built-in preset `minimal`: four tools, for small models and small bills.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result};
use belay_seams::{Preset, Tool};

pub struct Presets;

impl Plugin for Presets {
    const ID: &str = "presets";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let plugins = vec![OnlyTools(&["bash", "edit", "read", "write"]).into()];
        cx.add(
            "minimal",
            Arc::new(Preset {
                plugins,
                ..Preset::default()
            }),
        );
        Ok(())
    }
}

/// Hides all other tools from the scope that it mounts in.
struct OnlyTools(&'static [&'static str]);

impl Plugin for OnlyTools {
    const ID: &str = "only-tools";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let kept = self.0;
        cx.hide::<dyn Tool>(move |name| !kept.contains(&name));
        Ok(())
    }
}
