//! `web_fetch` and `web_search`. Both are off until they are configured, and both need the user's
//! approval for each host.

mod address;
mod engines;
mod fetch;
mod html;
mod net;
mod search;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use address::{Endpoint, is_public};
use engines::{Engine, Kind};
use fetch::Fetch;
use search::Search;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Offers `web_fetch`.
    fetch: bool,
    /// Offers `web_search`, with this engine.
    search: Option<Kind>,
    /// Where the engine is. SearXNG needs it.
    search_url: Option<String>,
    /// Each `host:port` that may be reached although its address is private.
    allow_private: Vec<Endpoint>,
    /// The longest that a call may take, with its redirects.
    timeout_ms: NonZeroU32,
    /// More certificate authorities to trust, in PEM form.
    ca_file: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            fetch: false,
            search: None,
            search_url: None,
            allow_private: Vec::new(),
            timeout_ms: const { NonZeroU32::new(30_000).unwrap() },
            ca_file: None,
        }
    }
}

pub struct Web;

impl Plugin for Web {
    const ID: &str = "web";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let workspace = cx.need::<Workspace>()?;
        let net = Arc::new(net::Net {
            allow_private: config.allow_private,
            timeout: std::time::Duration::from_millis(config.timeout_ms.get().into()),
            ca_file: config.ca_file.map(|file| workspace.config_dir.join(file)),
        });
        if let Some(kind) = config.search {
            let engine = Engine::new(kind, config.search_url.as_deref(), net.clone());
            let engine = engine.map_err(|why| cx.fail(why))?;
            cx.add::<dyn WebSearch>(Self::ID, Arc::new(engine));
        }
        // The tools are there even when off, since a replay has none of these settings.
        let fetch = Fetch(config.fetch.then_some(net));
        cx.add::<dyn ToolGate>(Fetch::NAME, Arc::new(fetch.clone()));
        cx.add::<dyn ToolGate>(Search::NAME, Arc::new(Search));
        add_tool(cx, fetch);
        add_tool(cx, Search);
        Ok(())
    }
}

fn off() -> ToolError {
    ToolError::new(codes::NOT_FOUND, "The user has not turned this tool on.")
}

/// Work that has changed nothing, and so can be dropped half-way.
async fn unless_cancelled<T>(
    cx: &CallContext,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    let done = cx.cancel.run_until_cancelled(work).await;
    done.unwrap_or_else(|| {
        Err(ToolError::new(
            codes::CANCELLED,
            "The user cancelled the call.",
        ))
    })
}
