//! `belay acp`: the ACP front on standard input and output, with a tree for each folder.

use std::process::ExitCode;

use anyhow::Result;
use belay_acp::Setup;
use belay_plugins::mcp;
use serde_json::Value;

use crate::args::Options;
use crate::profile::{self, Profile};

pub fn serve(options: Options) -> Result<ExitCode> {
    let setup = Setup {
        default_root: profile::workspace_root(options.directory.as_deref())?,
        preset: options.preset.clone(),
        build: Box::new(move |root, servers, editor| {
            let mut options = options.clone();
            let settings = servers.iter();
            let settings = settings.map(|(name, it)| format!("mcp.servers.{name}={}", toml(it)));
            // Ahead of the command line's own, which can so turn a server off.
            options.set.splice(..0, settings);
            profile::workspace_root(Some(root))
                .and_then(|root| profile::load(root, Profile::Acp(editor), &options))
                .map_err(|error| format!("{error:#}"))
        }),
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
    let served = runtime.block_on(belay_acp::serve(input, output, setup));
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(served.map(|()| ExitCode::SUCCESS)?)
}

/// A server's table holds only text, and lists and tables of it. The client means each text as it is.
fn toml(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(toml).collect(),
        Value::Object(table) => table.iter().map(|(key, it)| (key, toml(it))).collect(),
        text => mcp::literal(text.as_str().unwrap_or_default()).into(),
    }
}
