//! `belay --stdio`: the language server, with a tree under the editor profile for each folder.

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use belay_lsp::{Ending, Setup};
use tokio::sync::Notify;

use crate::args::Options;
use crate::exit;
use crate::profile::{self, Profile};
use crate::reference::Editing;

pub fn serve(options: Options) -> Result<ExitCode> {
    let buffers = profile::buffers()?;
    let changed = Arc::new(Notify::new());
    let profile = Profile::Editor(buffers.clone(), changed.clone());
    let default_root = profile::workspace_root(options.directory.as_deref())?;
    let workspace = profile::workspace(default_root.clone())?;
    let setup = Setup {
        config: Box::new(Editing::new(workspace, profile.clone(), options.clone())),
        config_changed: changed,
        buffers,
        default_root,
        default_preset: options.preset.clone(),
        build: Box::new(move |root: &Path| {
            profile::workspace_root(Some(root))
                .and_then(|root| profile::load(root, profile.clone(), &options))
                .map_err(|error| format!("{error:#}"))
        }),
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let ending = runtime.block_on(belay_lsp::serve(io::stdin(), io::stdout(), setup));
    // Whatever outlasted the server's grace period must not hold up the exit.
    runtime.shutdown_background();
    Ok(match ending {
        Ending::Orderly => ExitCode::SUCCESS,
        Ending::Abrupt => exit::FAILED.into(),
    })
}
