//! Workspace trust, and `belay trust`.

mod file;
mod plugin;

use std::process::ExitCode;

use anyhow::Result;
use belay_seams::Workspace;

use crate::args::Options;
use crate::exit::usage;
use crate::layers::{layers, text_of};
use crate::profile::{self, Profile};
use crate::reload::Sources;
use crate::render::{Screen, style};
pub use file::{Found, NAME, names, record, remember};
pub use plugin::WorkspaceTrust;

/// Shows the workspace's config files, and trusts what it showed unless that is broken.
pub async fn trust(workspace: Workspace, options: &Options) -> Result<ExitCode> {
    let found = Found::read(&workspace).trusting(|_| true);
    if let Some((path, error)) = found.unreadable.first() {
        return Err(usage(format!("cannot read {}: {error}", path.display())));
    }
    if found.trusted.is_empty() {
        let (names, root) = (Vec::from_iter(names()).join(", "), workspace.root.display());
        return Err(usage(format!(
            "there is nothing to trust in {root}; belay looks for {names}"
        )));
    }
    let config = layers(&workspace, &found, options)?;
    let sources = Sources::read(workspace.clone(), Profile::Headless, options);
    profile::mount(&sources, config)?.clear().await;

    let mut screen = Screen::stdout();
    for content in &found.trusted {
        screen.line(&[(style::BOLD, &content.path.to_string_lossy())]);
        for line in text_of(&content.path, &content.bytes)?.lines() {
            screen.line(&[(style::PLAIN, "  "), (style::PLAIN, line)]);
        }
    }
    remember(&workspace, &found)?;
    let done = "Trusted until it changes. To take that back: belay trust --revoke";
    screen.line(&[(style::GOOD, done)]);
    screen.finish()
}

/// Needs no tree, so it also works when the trusted file stops belay from starting.
pub fn revoke(workspace: &Workspace) -> Result<ExitCode> {
    let outcome = match file::forget(workspace)? {
        true => "is no longer trusted.",
        false => "was not trusted.",
    };
    let mut screen = Screen::stdout();
    screen.line(&[(style::PLAIN, &format!("This workspace's config {outcome}"))]);
    screen.finish()
}
