//! belay as a client of the project's own language servers: the `lsp` tool, and diagnostics after a change.
//!
//! `pool` starts servers and bounds each use, `connection` speaks JSON-RPC, `server` speaks LSP, and
//! `files` keeps a server's picture of the workspace true, with what `disk` finds.

mod answer;
mod connection;
mod disk;
mod files;
mod pool;
mod rename;
mod server;
mod tool;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_seams::*;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use pool::Pool;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    servers: BTreeMap<String, ServerConfig>,
    /// For one use of a server, its start included.
    timeout_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            servers: BTreeMap::new(),
            timeout_ms: 30_000,
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ServerConfig {
    /// The program, which speaks LSP on standard input and output.
    command: String,
    /// The program's arguments.
    args: Vec<String>,
    /// Of the files that it serves, such as `py`.
    extensions: Vec<String>,
    /// More files that it serves, by their path in the workspace.
    globs: Vec<String>,
    /// LSP's name for their language, where the extension does not tell.
    language: Option<String>,
    /// Sent once, when it starts.
    initialization_options: serde_json::Map<String, Value>,
    /// What it is given as its configuration.
    settings: serde_json::Map<String, Value>,
}

pub struct LanguageServers;

impl Plugin for LanguageServers {
    const ID: &str = "lsp";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let (timeout, mut pools) = (Duration::from_millis(config.timeout_ms.into()), Vec::new());
        for (name, server) in config.servers {
            let files =
                served(&server).map_err(|why| cx.fail(format!("lsp.servers.{name} {why}")))?;
            let pool = Arc::new(Pool::new(Setup {
                name: name.clone(),
                config: server,
                files,
                workspace: cx.need()?,
                timeout,
            }));
            cx.add::<dyn Diagnoser>(&name, pool.clone());
            pools.push(pool);
        }
        cx.add::<dyn ToolGate>(tool::Lsp::NAME, Arc::new(Configured(!pools.is_empty())));
        add_tool(cx, tool::Lsp(pools));
        Ok(())
    }
}

/// A gate rather than no tool, because a replay does not get this plugin's settings.
struct Configured(bool);

#[async_trait]
impl ToolGate for Configured {
    async fn is_open(&self, _: &StepContext) -> bool {
        self.0
    }
}

/// One configured server.
struct Setup {
    name: String,
    config: ServerConfig,
    files: GlobSet,
    workspace: Arc<Workspace>,
    timeout: Duration,
}

impl Setup {
    fn serves(&self, path: &Path) -> bool {
        self.files
            .is_match(path.strip_prefix(&self.workspace.root).unwrap_or(path))
    }
}

fn served(server: &ServerConfig) -> std::result::Result<GlobSet, String> {
    if server.command.trim().is_empty() {
        return Err("needs a `command`".into());
    }
    if server.extensions.is_empty() && server.globs.is_empty() {
        return Err("needs `extensions` or `globs`, to say which files it serves".into());
    }
    let extensions = server
        .extensions
        .iter()
        .map(|it| it.trim_start_matches(['*', '.']));
    let patterns = extensions.map(|it| format!("**/*.{}", globset::escape(it)));
    let mut set = GlobSetBuilder::new();
    let refuse = |error| format!("has a bad pattern: {error}");
    for pattern in patterns.chain(server.globs.iter().cloned()) {
        let mut glob = GlobBuilder::new(&pattern);
        set.add(glob.case_insensitive(true).build().map_err(refuse)?);
    }
    set.build().map_err(refuse)
}
