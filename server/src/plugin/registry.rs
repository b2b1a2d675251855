//! A registry: a local folder with packages, and an `index.toml` that gives their hashes.

use std::path::{Path, PathBuf};

use belay_plugins::installed::manifest::parse;
use semver::Version;
use serde::Deserialize;

const INDEX: &str = "index.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Registry {
    #[serde(default)]
    plugin: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    name: String,
    pub version: Version,
    /// A folder or an archive, from the registry's folder.
    pub path: PathBuf,
    pub hash: String,
}

/// Whether it has an index that cannot be read, and so might list any name.
pub fn is_broken(folder: &Path) -> bool {
    let file = folder.join(INDEX);
    let text = std::fs::read(&file);
    file.exists() && !text.is_ok_and(|it| parse::<Registry>(INDEX, &it).is_ok())
}

/// Without a version it takes the highest, and a pre-release only if there is nothing else.
pub fn find(folder: &Path, name: &str, version: Option<&str>) -> Result<Listed, String> {
    let file = folder.join(INDEX);
    let shown = file.to_string_lossy();
    let text = std::fs::read(&file).map_err(|error| {
        format!("there is no ./{name}/plugin.toml, and no registry at {shown}: {error}")
    })?;
    let mut all = parse::<Registry>(&shown, &text)?.plugin;
    all.retain(|it| it.name == name);
    let known = Vec::from_iter(all.iter().map(|it| it.version.to_string())).join(", ");
    all.retain(|it| version.is_none_or(|version| it.version.to_string() == version));
    let rank = |it: &Listed| (it.version.pre.is_empty(), it.version.clone());
    let best = all.into_iter().max_by_key(rank);
    best.ok_or_else(|| match known.is_empty() {
        true => format!("{shown} has no plugin `{name}`"),
        false => format!("{shown} has {name} only as {known}"),
    })
}
