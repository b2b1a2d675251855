//! One policy for file tools and commands: the mode, the places that it protects, and allow rules.

mod command;
mod inherit;
mod mode;
mod places;
mod policy;
mod rule;
mod stored;

use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use command::parse as parse_command;
pub use mode::Mode;
use mode::ModeCommand;
use policy::Policy;
use stored::{SessionRules, StoredRules};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The mode of a session that has not chosen its own.
    mode: Mode,
    /// More folders that may be changed like the workspace, such as build caches.
    writable: Vec<String>,
    /// More files and folders that may not be read.
    secret: Vec<String>,
    /// Rules for what needs no approval, such as `run cargo test *`.
    allow: Vec<rule::Rule>,
}

pub struct Permissions;

impl Plugin for Permissions {
    const ID: &str = "permissions";
    const PROVIDES: &[&str] = seams![dyn Confiner, dyn SecretPaths, dyn Rules];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let workspace = cx.need::<Workspace>()?;
        let stored = Arc::new(StoredRules(workspace.state_dir().join("rules.txt")));
        let default = config.mode;
        let policy = Arc::new(Policy::new(config, workspace));
        cx.on::<dyn PreExecute>(Order::NORMAL, policy.clone());
        cx.on::<dyn Guard>(Order::NORMAL, policy.clone());
        cx.provide::<dyn Confiner>(policy.clone());
        cx.provide::<dyn SecretPaths>(policy);
        cx.provide::<dyn Rules>(stored);
        let inherited = Arc::new(inherit::Inherited(default));
        cx.on::<dyn Inherit>(Order::NORMAL, inherited.clone());
        cx.add::<dyn ReadOnly>("read-only", inherited);
        cx.add(Self::ID, FoldSpec::of::<SessionRules>());
        cx.add(
            "Permissions",
            Fact::new(move |session| Mode::in_force(session, default).fact()),
        );
        cx.add::<dyn SlashCommand>("mode", Arc::new(ModeCommand(default)));
        Ok(())
    }
}
