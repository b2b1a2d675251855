//! Workspace trust, and `belay trust`.

mod file;
mod plugin;

use std::process::ExitCode;

use anyhow::Result;
use belay_seams::Workspace;

use crate::args::Options;
use crate::exit::usage;
use crate::profile::{self, Profile};
use crate::render::{Screen, style};
use file::NAME;
pub use file::{Content, Found};
pub use plugin::WorkspaceTrust;

/// Shows the workspace's config, and trusts what it showed unless that is broken.
pub async fn trust(workspace: Workspace, options: &Options) -> Result<ExitCode> {
    let content = match Found::read(&workspace) {
        Found::Trusted(content) | Found::Untrusted(content) => content,
        Found::Absent => {
            let root = workspace.root.display();
            return Err(usage(format!("there is no {NAME} in {root} to trust")));
        }
        Found::Unreadable(path, error) => {
            return Err(usage(format!("cannot read {}: {error}", path.display())));
        }
    };
    let config = profile::layers(&workspace, Some(&content), options)?;
    let scope = profile::mount(
        workspace.clone(),
        Profile::Headless,
        options,
        Found::Absent,
        config,
    )?;
    scope.clear().await;

    let mut screen = Screen::stdout();
    screen.line(&[(style::BOLD, &content.path.to_string_lossy())]);
    for line in profile::text_of(&content.path, &content.bytes)?.lines() {
        screen.line(&[(style::PLAIN, "  "), (style::PLAIN, line)]);
    }
    file::remember(&workspace, &content)?;
    let done = "Trusted until it changes. To take that back: belay trust --revoke";
    screen.line(&[(style::GOOD, done)]);
    screen.finish()
}

/// Needs no tree, so it also works when the trusted file stops belay from starting.
pub fn revoke(workspace: &Workspace) -> Result<ExitCode> {
    let outcome = match file::forget(workspace)? {
        true => "is no longer trusted. Restart belay where it is running.",
        false => "was not trusted.",
    };
    let mut screen = Screen::stdout();
    screen.line(&[(style::PLAIN, &format!("{NAME} {outcome}"))]);
    screen.finish()
}
