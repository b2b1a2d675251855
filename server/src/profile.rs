//! From a folder and the command line to a mounted tree: which plugins, under which layers of config.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use anyhow::Result;
use belay_kernel::{Config, Origin, Scope, Spec};
use belay_plugins::documents::{Buffers, DocumentsPlugin};
use belay_plugins::scripted::Scripted;
use belay_seams::Workspace;

use crate::args::Options;
use crate::exit::usage;
use crate::trust::{Content, Found, WorkspaceTrust};

const VARIABLES: [(&str, &str); 4] = [
    ("BELAY_BASE_URL", "model.base_url"),
    ("BELAY_MODEL", "model.name"),
    ("BELAY_API_KEY", "model.api_key"),
    ("BELAY_API", "model.api"),
];

#[derive(Clone)]
pub enum Profile {
    Editor(Arc<Buffers>),
    Headless,
    /// Headless, with the scripted model in place of the real one.
    Demo,
}

impl Profile {
    fn plugins(self, workspace: Workspace) -> Vec<Spec> {
        let mut plugins = belay_plugins::bundle(workspace);
        if let Self::Demo = self {
            plugins.retain(|plugin| plugin.id != "model");
            plugins.push(Scripted.into());
        }
        // Every profile knows this plugin, as they all read the same config file.
        let buffers = match self {
            Self::Editor(buffers) => Some(buffers),
            _ => None,
        };
        plugins.push(DocumentsPlugin(buffers).into());
        plugins.push(belay_plugins::replay::Recorder.into());
        plugins
    }
}

/// The one set of buffers that an editor's folders share.
pub fn buffers() -> Result<Arc<Buffers>> {
    let folder = folders()?.1.join("buffers");
    Ok(Buffers::new(belay_plugins::local_fs::read_now, folder))
}

/// Mounts the tree of the workspace at `root`, which is canonical. It needs a Tokio runtime.
pub fn load(root: PathBuf, profile: Profile, options: &Options) -> Result<Scope> {
    let workspace = workspace(root)?;
    let found = Found::read(&workspace);
    let config = layers(&workspace, found.trusted(), options)?;
    mount(workspace, profile, options, found, config)
}

pub fn workspace(root: PathBuf) -> Result<Workspace> {
    let (config_dir, data_dir) = folders()?;
    Ok(Workspace {
        root,
        config_dir,
        data_dir,
    })
}

/// The second half of [`load`], for a `config` of the caller's own.
pub fn mount(
    workspace: Workspace,
    profile: Profile,
    options: &Options,
    found: Found,
    mut config: Config,
) -> Result<Scope> {
    if !matches!(profile, Profile::Editor(_)) {
        for key in ["documents.enabled", "jobs.wake"] {
            let (layer, place) = ("profile", None);
            config.set(key, false.into(), Origin { layer, place });
        }
    }
    let mut plugins = profile.plugins(workspace);
    let (options, found) = (options.clone(), Arc::new(found.into()));
    plugins.push(WorkspaceTrust { options, found }.into());
    let scope = Scope::default();
    // A new scope has nothing to drain.
    drop(scope.apply(plugins, config)?);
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

/// The text of a config file.
pub fn text_of<'a>(file: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    // `decode` follows a byte order mark, such as that of PowerShell's UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let file = file.display();
        return Err(usage(format!("{file} is not UTF-8; save it as UTF-8")));
    }
    Ok(text)
}

pub fn layers(
    workspace: &Workspace,
    trusted: Option<&Content>,
    options: &Options,
) -> Result<Config> {
    let mut config = Config::default();
    let user_file = &workspace.config_dir.join("config.toml");
    match fs::read(user_file) {
        Ok(bytes) => config.merge_toml("user", user_file, &text_of(user_file, &bytes)?)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            let file = user_file.display();
            return Err(usage(format!("cannot read {file}: {error}")));
        }
    }
    if let Some(Content { path, bytes, .. }) = trusted {
        config.merge_toml("workspace", path, &text_of(path, bytes)?)?;
    }
    add_environment(&mut config)?;
    for assignment in &options.set {
        config.assign("--set", assignment)?;
    }
    Ok(config)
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
                place: Some(variable.into()),
            };
            config.set(key, value.into(), origin);
        }
    }
    Ok(())
}
