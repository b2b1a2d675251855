//! What a config file accepts, from the plugins' schemas: as a reference page, and for editors.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use belay_kernel::{Config, Key, Spec};
use belay_lsp::ConfigLanguage;
use belay_seams::{ConfigProblem, Workspace};

use crate::args::Options;
use crate::profile::Profile;
use crate::reload::{Sources, locate};
use crate::render::{Screen, style};
use crate::{layers, trust};

const HEAD: &str = "# Config reference

Every key that a [config file](config.md) accepts. `NAME` is a name of your choice, and each plugin also takes
`enabled = false`. `belay config --reference` writes this page from the plugins' schemas.";

fn plugins(workspace: Workspace, profile: Profile, options: &Options) -> Vec<Spec> {
    let mut plugins = profile.plugins(&Sources::read(workspace, profile.clone(), options));
    plugins.sort_by_key(|it| it.id);
    plugins
}

pub fn print(workspace: Workspace, options: &Options) -> Result<ExitCode> {
    let (mut page, mut bare) = (format!("{HEAD}\n"), Vec::new());
    for plugin in plugins(workspace, Profile::Headless, options) {
        let keys = plugin.keys();
        let [table, _enabled, keys @ ..] = &keys[..] else {
            continue;
        };
        if keys.is_empty() {
            bare.push(format!("`{}`", plugin.id));
            continue;
        }
        page += &format!("\n## {}\n\n", plugin.id);
        if !table.description.is_empty() {
            page += &format!("{}\n\n", table.description);
        }
        page += "| Key | Value | Default | Meaning |\n|---|---|---|---|\n";
        page.extend(
            keys.iter()
                .filter(|it| !it.is_table() || !it.description.is_empty())
                .map(row),
        );
    }
    page += &format!("\n## Plugins with no keys\n\n{}.", bare.join(", "));
    let mut screen = Screen::stdout();
    page.lines()
        .for_each(|line| screen.line(&[(style::PLAIN, line)]));
    screen.finish()
}

fn row(key: &Key) -> String {
    let cells = [
        format!("`{}`", key.path[1..].join(".")),
        key.values_text().unwrap_or_else(|| key.kind.clone()),
        key.default_text().unwrap_or_default(),
        key.description.clone(),
    ];
    format!(
        "| {} |\n",
        cells.map(|it| it.replace('|', "\\|")).join(" | ")
    )
}

/// Needs no tree, since the file that is being edited may keep one from mounting.
pub struct Editing {
    user_file: PathBuf,
    /// Listed when a config file is first opened.
    plugins: LazyLock<Vec<Spec>, Box<dyn FnOnce() -> Vec<Spec> + Send>>,
    keys: OnceLock<Vec<Key>>,
}

impl Editing {
    pub fn new(workspace: Workspace, profile: Profile, options: Options) -> Self {
        Self {
            user_file: layers::user_file(&workspace),
            plugins: LazyLock::new(Box::new(move || plugins(workspace, profile, &options))),
            keys: OnceLock::new(),
        }
    }
}

impl ConfigLanguage for Editing {
    fn is_config(&self, path: &Path) -> bool {
        let is_users = || {
            self.user_file
                .canonicalize()
                .as_ref()
                .unwrap_or(&self.user_file)
                == path
        };
        path.ends_with(trust::NAME)
            || (path.extension().is_some_and(|it| it == "toml") && is_users())
    }

    fn check(&self, path: &Path, text: &str) -> Option<ConfigProblem> {
        let (mut config, text) = (Config::default(), text.trim_start_matches('\u{feff}'));
        let merged = config.merge_toml("file", path, text);
        let error = merged.and_then(|()| config.check(&self.plugins)).err()?;
        Some(locate(&error.into(), path))
    }

    fn keys(&self) -> &[Key] {
        (self.keys).get_or_init(|| self.plugins.iter().flat_map(Spec::keys).collect())
    }
}
