//! `belay plugin`: writes, installs, lists, removes and switches plugins. Nothing here runs one, or
//! uses the network.

mod install;
mod new;
mod registry;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use belay_plugins::installed::manifest::{provides, wants};
use belay_plugins::installed::store::{Entry, Index, Shelf};
use belay_seams::Workspace;
use serde_json::json;

use crate::exit::usage;
use crate::render::{Screen, style};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write a working example, with a tool and a policy, in ./NAME
    New { name: String },
    /// Copy a plugin into belay's data folder; shows the permissions that it wants, then asks
    Install(install::Install),
    /// List the installed versions, newest first
    List {
        /// Print JSON lines
        #[arg(long)]
        json: bool,
    },
    /// Remove one version of a plugin, or all
    Remove {
        #[arg(value_name = "NAME[@VERSION]")]
        name: String,
    },
    /// Switch a plugin on, or let one that has failed start again
    Enable { name: String },
    /// Switch a plugin off, with its policy, in every session
    Disable { name: String },
    /// Print the hash of a folder or an archive, for `install --hash` or a registry's index
    Hash { path: PathBuf },
}

pub fn plugin(action: Action, workspace: &Workspace) -> Result<ExitCode> {
    let (shelf, mut screen) = (Shelf::of(workspace), Screen::stdout());
    let said = match action {
        Action::New { name } => new::new(&name)?,
        Action::Install(args) => install::install(&args, &shelf, workspace, &mut screen)?,
        Action::List { json } => return list(&shelf, json, screen),
        Action::Remove { name } => remove(&shelf, &name)?,
        Action::Enable { name } => switch(&shelf, &name, true)?,
        Action::Disable { name } => switch(&shelf, &name, false)?,
        Action::Hash { path } => install::fetch(&shelf, &path)?.release.hash,
    };
    (said.lines()).for_each(|line| screen.line(&[(style::PLAIN, line)]));
    screen.finish()
}

fn name_and_version(text: &str) -> (&str, Option<&str>) {
    let parts = text.split_once('@');
    parts.map_or((text, None), |(name, version)| (name, Some(version)))
}

fn entry<'a>(index: &'a mut Index, name: &str) -> Result<&'a mut Entry, String> {
    let unknown = || format!("no plugin `{name}` is installed; `belay plugin list` lists them");
    index.get_mut(name).ok_or_else(unknown)
}

fn remove(shelf: &Shelf, given: &str) -> Result<String> {
    let ((name, version), mut said) = (name_and_version(given), String::new());
    let changed = shelf.change(|index| {
        let releases = &mut entry(index, name)?.releases;
        for release in releases.extract_if(.., |it| {
            version.is_none_or(|version| it.manifest.version == version)
        }) {
            said += &format!("Removed {release}.\n");
        }
        match said.is_empty() {
            true => Err(format!(
                "{given} is not installed; `belay plugin list` lists the versions"
            )),
            false => Ok(()),
        }
    });
    changed.map_err(usage)?;
    Ok(said)
}

fn switch(shelf: &Shelf, name: &str, on: bool) -> Result<String> {
    let changed = shelf.change(|index| {
        let entry = entry(index, name)?;
        (entry.enabled, entry.epoch) = (on, entry.epoch + 1);
        Ok(())
    });
    changed.map_err(usage)?;
    Ok(format!(
        "{} {name}.",
        if on { "Enabled" } else { "Disabled" }
    ))
}

fn list(shelf: &Shelf, json: bool, mut screen: Screen) -> Result<ExitCode> {
    let index = shelf.read().map_err(usage)?;
    if index.is_empty() && !json {
        eprintln!("No plugin is installed; `belay plugin new NAME` writes one to start from.");
    }
    for entry in index.values() {
        for (age, release) in entry.releases.iter().rev().enumerate() {
            let (manifest, folder) = (&release.manifest, shelf.folder(release));
            let problem = release.check(&folder).err();
            if json {
                screen.json(&json!({
                    "name": manifest.name, "version": manifest.version, "hash": release.hash,
                    "description": manifest.description, "enabled": entry.enabled,
                    "newest": age == 0, "provides": provides(manifest),
                    "permissions": manifest.permissions, "quotas": manifest.quotas,
                    "folder": folder.to_string_lossy(), "problem": problem,
                }));
                continue;
            }
            let (tone, state) = match (&problem, entry.enabled, age) {
                (Some(problem), ..) => (style::BAD, problem.as_str()),
                (None, false, _) => (style::WARN, "disabled"),
                (None, true, 0) => (style::GOOD, "enabled"),
                (None, true, _) => (style::DIM, "for the sessions that began with it"),
            };
            screen.line(&[
                (style::ACCENT, &release.to_string()),
                (style::DIM, &format!("  {:.12}  ", release.hash)),
                (tone, state),
            ]);
            for (label, parts) in [("gives", provides(manifest)), ("may", wants(manifest))] {
                if !parts.is_empty() {
                    screen.line(&[(style::PLAIN, &format!("  {label} {}", parts.join(", ")))]);
                }
            }
        }
    }
    screen.finish()
}
