//! The layers of config: the user's file, the workspace's trusted ones, the environment and `--set`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Result;
use belay_kernel::{Config, Origin, Place, Scope};
use belay_seams::Workspace;

use crate::args::Options;
use crate::exit::usage;
use crate::trust::Found;

const SET: &str = "--set";
const VARIABLES: [(&str, &str); 4] = [
    ("BELAY_BASE_URL", "model.base_url"),
    ("BELAY_MODEL", "model.name"),
    ("BELAY_API_KEY", "model.api_key"),
    ("BELAY_API", "model.api"),
];

/// The text of a config file.
pub fn text_of<'a>(file: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    belay_plugins::text::of_config(bytes).map_err(|why| usage(format!("{} {why}", file.display())))
}

pub fn user_file(workspace: &Workspace) -> PathBuf {
    workspace.config_dir.join("config.toml")
}

pub fn layers(workspace: &Workspace, found: &Found, options: &Options) -> Result<Config> {
    let mut config = Config::default();
    let user_file = &user_file(workspace);
    match fs::read(user_file) {
        Ok(bytes) => config.merge_toml("user", user_file, &text_of(user_file, &bytes)?)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            let file = user_file.display();
            return Err(usage(format!("cannot read {file}: {error}")));
        }
    }
    for content in &found.trusted {
        content.merge_into(&mut config)?;
    }
    add_environment(&mut config)?;
    for assignment in &options.set {
        config.assign(SET, assignment)?;
    }
    Ok(config)
}

/// The keys of a tree that `--set` gave a text, with that text.
pub fn given_texts(scope: &Scope) -> Result<Vec<(String, String)>> {
    let settings = scope.report()?.into_iter().flat_map(|plugin| plugin.config);
    let given = settings.filter(|it| it.origin.layer == SET);
    Ok(Vec::from_iter(given.filter_map(|it| {
        Some((it.key, it.value.as_str()?.into()))
    })))
}

pub fn add_environment(config: &mut Config) -> Result<()> {
    for (variable, key) in VARIABLES {
        let value = env::var_os(variable).unwrap_or_default().into_string();
        let value = value.map_err(|_| usage(format!("{variable} is not UTF-8")))?;
        // An env file with CRLF line ends leaves a carriage return on each value.
        let value = value.trim();
        if !value.is_empty() {
            let origin = Origin {
                layer: "environment",
                place: Some(Place::Variable(variable)),
            };
            config.set(key, value.into(), origin);
        }
    }
    Ok(())
}
