//! The MCP client: other programs' tools, prompts and resources. A workspace's sessions share its
//! servers, which start when something first asks what they have.

mod call;
mod catalog;
mod commands;
mod config;
mod connect;
mod content;
mod names;
mod offer;
mod prompt;
mod schema;
mod search;
mod server;
mod stdio;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_seams::*;
use tokio::time::Instant;

use config::Config;
pub use config::{MCP_JSON, literal};
use server::{Phase, Server};

/// How long after their start anything waits to learn what the servers have.
const GRACE: Duration = Duration::from_secs(2);

pub struct Mcp;

impl Plugin for Mcp {
    const ID: &str = "mcp";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, mut config: Config) -> Result<()> {
        let mut tables = std::mem::take(&mut config.project);
        tables.append(&mut config.servers);
        tables.retain(|_, table| table.enabled);
        let (workspace, stop) = (cx.need::<Workspace>()?, CancellationToken::new());
        let prefixes = names::prefixes(tables.keys());
        let (mut servers, mut scripts) = (Vec::new(), UserScripts::default());
        for ((name, table), prefix) in tables.into_iter().zip(prefixes) {
            let surroundings = server::Surroundings {
                scope: cx.scope(),
                root: workspace.root.clone(),
                ca_file: (config.ca_file.as_ref()).map(|file| workspace.config_dir.join(file)),
                stop: stop.clone(),
            };
            let server = Arc::new(Server::new(name, prefix, table, surroundings));
            cx.add::<dyn Checkup>(
                &format!("mcp {}", server.name),
                Arc::new(commands::Examiner(server.clone())),
            );
            cx.add::<dyn Resources>(&server.name, Arc::new(content::Reader(server.clone())));
            if !server.table.sandbox {
                let folder = server.table.cwd.as_deref().unwrap_or_default();
                scripts.add_program(&server.table.argv(), folder.as_ref());
            }
            servers.push(server);
        }
        let hub = Arc::new(Hub {
            servers,
            config,
            started: OnceLock::new(),
        });
        cx.add::<dyn SlashCommand>(Self::ID, hub.clone());
        if !hub.servers.is_empty() {
            cx.add(Self::ID, FoldSpec::of::<search::Found>());
            cx.add(Self::ID, Arc::new(scripts));
            cx.add::<dyn ToolSource>(Self::ID, hub.clone());
            cx.add::<dyn CommandSource>(Self::ID, hub);
            cx.on_undo(move || stop.cancel());
        }
        Ok(())
    }
}

struct Hub {
    servers: Vec<Arc<Server>>,
    config: Config,
    started: OnceLock<Instant>,
}

impl Hub {
    /// Starts every server. Once they have all answered or [`GRACE`] is over, it ends at once.
    async fn start(&self, session: &Session) {
        let deadline = *self.started.get_or_init(Instant::now) + GRACE;
        for server in &self.servers {
            server.start(&session.view(), Some(session));
        }
        for server in &self.servers {
            if matches!(server.state().phase, Phase::Starting) && Instant::now() < deadline {
                _ = tokio::time::timeout_at(deadline, server.settled()).await;
            }
        }
    }
}
