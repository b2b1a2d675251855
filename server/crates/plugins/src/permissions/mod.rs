//! The permission modes.

use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    #[default]
    WorkspaceWrite,
    Full,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    mode: Mode,
}

pub struct Permissions;

impl Plugin for Permissions {
    const ID: &str = "permissions";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.provide::<dyn Confiner>(Arc::new(config.mode));
        cx.on::<dyn PreExecute>(Order::NORMAL, Arc::new(config));
        Ok(())
    }
}

#[async_trait]
impl PreExecute for Config {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        let root = cx
            .view
            .get::<Workspace>()
            .map(|workspace| workspace.root.clone());
        let free = |access: &Access| match access {
            Access::Read(_) => true,
            Access::Write { path, .. } => root.as_ref().is_ok_and(|root| path.starts_with(root)),
            Access::Command { .. } | Access::Opaque => false,
        };
        match self.mode == Mode::Full || access.iter().all(free) {
            true => Permission::Allow,
            false => Permission::Ask {
                reason: "It can reach outside the workspace.".into(),
                rules: Vec::new(),
            },
        }
    }
}

impl Confiner for Mode {
    fn confinement(&self, session: &Session) -> Option<Confinement> {
        let confinement = session.view().get::<Workspace>().map(|it| Confinement {
            writable: vec![it.root.clone()],
            protected: vec![it.root.join(".git"), it.root.join(".belay")],
            secret: vec![it.config_dir.clone(), it.data_dir.clone()],
        });
        (*self != Mode::Full).then(|| confinement.unwrap_or_default())
    }
}
