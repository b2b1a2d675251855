//! `belay setup`: an editor's module works out what its files should hold, and this shows the
//! difference, asks, and writes.

mod helix;
mod neovim;
mod toml_file;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use belay_plugins::{local_fs::Disk, text};
use belay_seams::{FileSystem, hash};

use crate::args::{Editor, Setup};
use crate::exit::usage;
use crate::render::{Screen, style};

/// No editor's settings come near this.
const MAX_SETTINGS: u64 = 1 << 20;

/// One of the editor's files. An absent side means no file.
struct Change {
    /// With links resolved, so that a file kept among the user's dotfiles stays a link.
    path: PathBuf,
    before: Option<String>,
    after: Option<String>,
}

struct Plan {
    disk: Disk,
    changes: Vec<Change>,
    /// What was left out, and why.
    warnings: Vec<String>,
    /// What to do once the files are written.
    next: Vec<String>,
    /// A folder that is belay's alone. Its files are named and not shown, and it goes once it is empty.
    own_folder: Option<PathBuf>,
}

impl Plan {
    /// `edit` maps a file's text to what it should be. No text stands for no file.
    async fn change(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<()> {
        let (is_link, path) = (path.is_symlink(), self.disk.resolve(path).await?);
        let refuse = |why: String| usage(format!("{}: {why}; nothing was changed", path.display()));
        let before = self.disk.read(&path, MAX_SETTINGS).await?;
        let before = before.map(String::from_utf8).transpose();
        let before = before.map_err(|_| refuse("the file must be saved as UTF-8".into()))?;
        let old = before.as_deref().unwrap_or_default();
        let new = edit(old).map_err(|error| refuse(format!("{error:#}")))?;
        if new != old {
            let after = (is_link || !new.is_empty()).then_some(new);
            self.changes.push(Change {
                path,
                before,
                after,
            });
        }
        Ok(())
    }

    /// A file that has changed since it was shown is left alone.
    async fn write(&self) -> Result<()> {
        for Change {
            path,
            before,
            after,
        } in &self.changes
        {
            let expected = before.as_deref().map(|text| hash(text.as_bytes()));
            let written = match (after, expected.as_deref()) {
                (Some(after), expected) => self.disk.write(path, expected, after.as_bytes()).await,
                (None, expected) => self.disk.remove(path, expected.unwrap_or_default()).await,
            };
            written.context("the setup is unfinished; run it again once this is mended")?;
            if let (None, Some(own)) = (after, &self.own_folder) {
                let folders = path.ancestors().skip(1);
                for folder in folders.take_while(|it| it.starts_with(own)) {
                    // This fails on a folder that still holds something.
                    _ = std::fs::remove_dir(folder);
                }
            }
        }
        Ok(())
    }
}

pub async fn setup(setup: Setup) -> Result<ExitCode> {
    let mut plan = Plan {
        disk: Disk {
            root: std::env::current_dir()?,
        },
        changes: Vec::new(),
        warnings: Vec::new(),
        next: Vec::new(),
        own_folder: None,
    };
    match (&setup.editor, setup.undo) {
        (Editor::Helix { languages }, false) => helix::add(&mut plan, languages).await?,
        (Editor::Helix { .. }, true) => helix::undo(&mut plan).await?,
        (Editor::Neovim, undo) => neovim::plan(&mut plan, undo).await?,
    }

    let mut screen = Screen::stdout();
    for change in &plan.changes {
        if plan.own_folder.is_some() {
            let verb = match change.after {
                Some(_) => (style::GOOD, "write  "),
                None => (style::BAD, "remove "),
            };
            screen.line(&[verb, (style::PLAIN, &change.path.to_string_lossy())]);
            continue;
        }
        let [before, after] =
            [&change.before, &change.after].map(|side| side.as_deref().map(str::as_bytes));
        let diff = text::diff(&change.path.to_string_lossy(), before, after);
        screen.diff(&diff.unified, usize::MAX);
        screen.line(&[]);
    }
    for warning in &plan.warnings {
        screen.line(&[(style::WARN, warning)]);
    }
    if plan.changes.is_empty() {
        screen.line(&[(style::PLAIN, "Nothing to change.")]);
    } else if setup.yes || screen.agreed("Make these changes?")? {
        plan.write().await?;
        screen.line(&[(style::GOOD, "Done.")]);
    } else {
        screen.line(&[(
            style::PLAIN,
            "Nothing was changed; --yes makes these changes.",
        )]);
        return screen.finish();
    }
    for line in &plan.next {
        screen.line(&[(style::PLAIN, line)]);
    }
    screen.finish()
}

/// An XDG folder, which terminal editors use on macOS too.
fn xdg_folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from);
    set.filter(|folder| folder.is_absolute())
        .or_else(|| Some(dirs::home_dir()?.join(under_home)))
        .with_context(|| format!("there is no home folder; set HOME or {variable}"))
}

fn config_home() -> Result<PathBuf> {
    xdg_folder("XDG_CONFIG_HOME", ".config")
}

/// How an editor should start belay: by name if `PATH` finds it, which outlasts an upgrade.
fn belay_command() -> Result<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path)
        .any(|folder| folder.is_absolute() && folder.join("belay").is_file())
    {
        return Ok("belay".into());
    }
    let own = std::env::current_exe()?.into_os_string().into_string();
    own.ok()
        .context("belay's path is not UTF-8; put belay on PATH")
}
