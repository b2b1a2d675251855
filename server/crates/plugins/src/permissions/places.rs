//! Which paths are writable, protected and secret, with their links resolved.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use belay_kernel::View;
use belay_seams::{Confinement, Host, UserScripts, Workspace, forbids, is_protected_name};

use super::Config;

/// Under the home folder.
const CREDENTIAL_STORES: &[&str] = &[
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".vault-token",
    "Library/Keychains",
];

/// belay's usual folders under the home folder, which on another machine are not the workspace's.
const USUAL_FOLDERS: [&str; 3] = [
    ".config/belay",
    ".local/share/belay",
    "Library/Application Support/belay",
];

/// What belay keeps in its own folders.
const OWN: [&str; 6] = [
    "buffers",
    "config.toml",
    "credentials.toml",
    "plugins",
    "trusted",
    "workspaces",
];

pub struct Places {
    pub confinement: Confinement,
    /// Long output is kept here, among belay's own data, for the model to read.
    spilled: PathBuf,
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Places {
    /// Whether a path inside a secret folder may be read all the same.
    pub fn is_open(&self, path: &Path) -> bool {
        let mut open = self.confinement.readable.iter().chain([&self.spilled]);
        open.any(|folder| path.starts_with(folder))
    }
}

/// If the workspace is a copy, its `original` is protected and keeps its secrets.
pub fn resolve(
    config: &Config,
    view: &View,
    workspace: &Workspace,
    original: Option<PathBuf>,
    host: Option<&dyn Host>,
) -> Places {
    let (root, home) = (
        &workspace.root,
        host.map_or_else(std::env::home_dir, Host::home),
    );
    let links = RefCell::new(BTreeMap::new());
    let known = RefCell::new(BTreeMap::new());
    let real = |path: &Path| {
        let target = host.map_or_else(
            || crate::disk::path::real(path, &mut known.borrow_mut()),
            |host| host.real(path),
        );
        if target != path {
            links.borrow_mut().insert(path.to_owned(), target.clone());
        }
        target
    };
    let configured = |text: &String| match (Path::new(text).strip_prefix("~"), &home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => root.join(text),
    };
    let stores = home
        .iter()
        .flat_map(|home| CREDENTIAL_STORES.iter().map(|store| home.join(store)));
    let usual = home.iter().filter(|_| workspace.opened.is_some());
    let usual = Vec::from_iter(usual.flat_map(|home| USUAL_FOLDERS.map(|it| home.join(it))));
    let own = [&workspace.config_dir, &workspace.data_dir]
        .into_iter()
        .chain(&usual)
        .flat_map(|folder| match root.starts_with(real(folder)) {
            true => OWN.map(|name| folder.join(name)).to_vec(),
            false => vec![folder.clone()],
        });
    // The user's file may be a link into a folder of dotfiles.
    let linked = OWN.map(|name| workspace.config_dir.join(name));
    // A skill's other files are there to be read and run, unless the user has closed them.
    let skills = real(&workspace.config_dir).join("skills");
    let mut closed = config.secret.iter().map(|it| real(&configured(it)));
    let closed = closed.any(|it| it.starts_with(&skills) || skills.starts_with(it));
    let originals = config.secret.iter().filter(|it| !it.starts_with('~'));
    let originals = originals.filter_map(|it| Some(original.as_ref()?.join(it)));
    let scripts = UserScripts::places(view, root, home.as_deref());
    // A copy lacks the scripts that git ignores, and a command must not supply them.
    let held = scripts.iter().filter(|_| original.is_some()).cloned();
    let protected = workspace.protected(real).into_iter().chain(held);
    let confinement = Confinement {
        readable: Vec::from_iter((!closed).then_some(skills)),
        writable: all_real(
            real,
            config.writable.iter().map(configured).chain([root.clone()]),
        ),
        protected: all_real(
            real,
            protected.chain(original.clone().filter(|it| !root.starts_with(it))),
        ),
        scripts: all_real(real, scripts.iter().cloned()),
        secret: all_real(
            real,
            stores
                .chain(own)
                .chain(linked)
                .chain(originals)
                .chain(config.secret.iter().map(configured)),
        ),
        cell: None,
    };
    let spilled = real(&workspace.spill_dir());
    Places {
        confinement,
        spilled,
        links: links.take(),
    }
}

/// The paths whose links [`resolve`] asks `host` to follow.
pub fn named(config: &Config, view: &View, workspace: &Workspace, host: &dyn Host) -> Vec<PathBuf> {
    struct Noting<'a>(&'a dyn Host, parking_lot::Mutex<Vec<PathBuf>>);
    impl Host for Noting<'_> {
        fn os(&self) -> &str {
            self.0.os()
        }
        fn home(&self) -> Option<PathBuf> {
            self.0.home()
        }
        fn real(&self, path: &Path) -> PathBuf {
            self.1.lock().push(path.into());
            self.0.real(path)
        }
    }
    let noting = Noting(host, Default::default());
    resolve(config, view, workspace, None, Some(&noting));
    noting.1.into_inner()
}

/// Sorted, and without those that lie inside another.
fn all_real(real: impl Fn(&Path) -> PathBuf, paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.map(|path| real(&path)).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Also true inside the `.git` of a nested repository.
pub fn is_protected(places: &Confinement, path: &Path) -> bool {
    let inside = places
        .writable
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok());
    forbids(&places.protected, path)
        || forbids(&places.scripts, path)
        || inside.unwrap_or(path).iter().any(is_protected_name)
}
