//! From a folder and the command line to a mounted tree: which plugins, under which layers of config.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::Result;
use belay_kernel::{Config, Origin, Scope, Spec};
use belay_plugins::documents::{AskedDocuments, Buffers, DocumentsPlugin};
use belay_plugins::scripted::Scripted;
use belay_seams::Workspace;
use tokio::sync::Notify;

use crate::args::Options;
use crate::exit::usage;
use crate::reload::{LiveReload, Sources};
use crate::trust::WorkspaceTrust;

#[derive(Clone)]
pub enum Profile {
    /// The front is woken when a config file has changed.
    Editor(Arc<Buffers>, Arc<Notify>),
    Acp(Arc<dyn belay_seams::AskedEditor>),
    Headless,
    /// Headless, with the scripted model in place of the real one.
    Demo,
}

impl Profile {
    pub fn plugins(&self, sources: &Arc<Sources>) -> Vec<Spec> {
        let mut plugins = belay_plugins::bundle(sources.workspace.clone());
        if let Self::Demo = self {
            plugins.retain(|plugin| plugin.id != "model");
            plugins.push(Scripted.into());
        }
        // Every profile knows this plugin, as they all read the same config file.
        plugins.push(match self {
            Self::Editor(buffers, _) => DocumentsPlugin(Some(buffers.clone())).into(),
            Self::Acp(editor) => AskedDocuments(editor.clone()).into(),
            _ => DocumentsPlugin(None).into(),
        });
        plugins.push(belay_plugins::replay::Recorder.into());
        plugins.push(WorkspaceTrust(sources.clone()).into());
        plugins.push(LiveReload(sources.clone()).into());
        plugins
    }

    /// Adds the profile's own layer.
    pub fn over(&self, mut config: Config) -> Config {
        let off: &[_] = match self {
            Self::Editor(..) => &[],
            Self::Acp(_) => &["jobs.wake"],
            Self::Headless | Self::Demo => &["documents.enabled", "jobs.wake"],
        };
        for key in off {
            let (layer, place) = ("profile", None);
            config.set(key, false.into(), Origin { layer, place });
        }
        config
    }
}

/// The one set of buffers that an editor's folders share.
pub fn buffers() -> Result<Arc<Buffers>> {
    let folder = folders()?.1.join("buffers");
    Ok(Buffers::new(belay_plugins::read_now, folder))
}

/// Mounts the tree of the workspace at `root`, which is canonical. It needs a Tokio runtime.
pub fn load(root: PathBuf, profile: Profile, options: &Options) -> Result<Scope> {
    let sources = Sources::read(workspace(root)?, profile, options);
    mount(&sources, sources.config()?)
}

pub fn workspace(root: PathBuf) -> Result<Workspace> {
    let (config_dir, data_dir) = folders()?;
    Ok(Workspace {
        opened: None,
        root,
        config_dir,
        data_dir,
    })
}

/// The second half of [`load`], for a `config` of the caller's own.
pub fn mount(sources: &Arc<Sources>, config: Config) -> Result<Scope> {
    let (profile, scope) = (&sources.profile, Scope::default());
    // A new scope has nothing to drain.
    drop(scope.apply(profile.plugins(sources), profile.over(config))?);
    Ok(scope)
}

/// The canonical form of `given`, or without it the project that the current folder belongs to.
pub fn workspace_root(given: Option<&Path>) -> Result<PathBuf> {
    let start = given.unwrap_or(Path::new("."));
    let unusable = |why: String| usage(format!("cannot work in `{}`: {why}", start.display()));
    let folder = fs::canonicalize(start).map_err(|error| unusable(error.to_string()))?;
    if !folder.is_dir() {
        return Err(unusable("it is not a folder".into()));
    }
    if given.is_some() {
        return Ok(folder);
    }
    // A repository of dotfiles must not put the whole home folder within the agent's reach.
    let home = env::home_dir().and_then(|home| fs::canonicalize(home).ok());
    let marks = |path: PathBuf| path.exists() && !belay_seams::is_placeholder(&path);
    let project = folder
        .ancestors()
        .take_while(|ancestor| Some(*ancestor) != home.as_deref())
        .find(|ancestor| marks(ancestor.join(".git")) || marks(ancestor.join(".belay/")));
    Ok(project.unwrap_or(&folder).to_owned())
}

/// The folders of the user's config and data.
fn folders() -> Result<(PathBuf, PathBuf)> {
    if let Some(home) = env::var_os("BELAY_HOME").filter(|home| !home.is_empty()) {
        let home = std::path::absolute(home)?;
        return Ok((home.clone(), home));
    }
    match (dirs::config_dir(), dirs::data_dir()) {
        (Some(config), Some(data)) => Ok((config.join("belay"), data.join("belay"))),
        _ => Err(usage("there is no home folder; set BELAY_HOME")),
    }
}
