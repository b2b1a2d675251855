//! A confinement as it falls on today's disk: links resolved, and nothing that is beside the point.

use std::io;
use std::path::{Path, PathBuf};

use belay_seams::{Cell, Confinement, Restriction};

use crate::disk::{path::real, private_folder};

pub struct Layout {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub workspace: PathBuf,
    /// These exist.
    pub writable: Vec<PathBuf>,
    /// Each is inside a writable folder.
    pub protected: Vec<PathBuf>,
    pub secret: Vec<PathBuf>,
    /// These exist, and each is inside a secret folder.
    pub readable: Vec<PathBuf>,
    /// The sandbox's own, yet to be made.
    pub temp: PathBuf,
    /// Its visible paths exist.
    pub cell: Option<Cell>,
}

impl Layout {
    pub fn of(confinement: &Confinement, workspace: &Path) -> io::Result<Self> {
        // One inside another adds nothing, and a command could have made it a link to anywhere.
        let outermost = confinement
            .writable
            .iter()
            .filter(|it| !is_below(it, &confinement.writable));
        let writable: Vec<_> = outermost.filter_map(|it| it.canonicalize().ok()).collect();
        let named = confinement
            .protected
            .iter()
            .flat_map(|it| [Some(it.clone()), git_dir(it)]);
        let mut protected: Vec<_> = named.flatten().map(|it| resolve(&it)).collect();
        protected.extend(confinement.scripts.iter().flat_map(|it| it.canonicalize()));
        protected.retain(|path| writable.iter().any(|it| path.starts_with(it)));
        let name = format!("belay-sandbox-{:016x}", fastrand::u64(..));
        let mut secret = Vec::from_iter(confinement.secret.iter().map(|it| resolve(it)));
        let (mut readable, mut cell) = (confinement.readable.clone(), confinement.cell.clone());
        if let Some(Cell { visible, .. }) = &mut cell {
            let open = [&visible[..], &writable].concat();
            secret.retain(|path| is_below(path, &open) && !open.contains(path));
            readable.extend(visible.iter().cloned());
            visible.retain(|it| it.exists() && !is_below(it, &open) && !writable.contains(it));
        }
        // Made read-only, it would come into view, and a command can point a `.git` anywhere.
        protected.retain(|path| !is_below(path, &secret));
        readable.retain(|path| {
            is_below(path, &secret) && path.canonicalize().is_ok_and(|it| it == *path)
        });
        Ok(Self {
            workspace: workspace.into(),
            writable,
            protected,
            secret,
            readable,
            temp: std::env::temp_dir().canonicalize()?.join(name),
            cell,
        })
    }

    /// Makes one of belay's own folders if a command could. Only what exists can be guarded, and a
    /// config file that a command wrote there would apply at the next step.
    pub fn occupy(&self, folder: &Path) -> io::Result<()> {
        let folder = resolve(folder);
        match is_below(&folder, &self.writable) {
            true => private_folder(&folder),
            false => Ok(()),
        }
    }

    /// What is the same for every back end.
    pub fn restriction(&self) -> Restriction {
        Restriction {
            network: self.cell.as_ref().is_some_and(|it| it.network),
            limits: self.cell.as_ref().map(|it| it.limits),
            files: None,
        }
    }
}

/// Whether `path` is inside one of `folders`, other than itself.
pub fn is_below(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|it| path != it && path.starts_with(it))
}

fn resolve(path: &Path) -> PathBuf {
    real(path, &mut Default::default())
}

/// The folder that a `.git` file points to, which holds the hooks and the config.
fn git_dir(path: &Path) -> Option<PathBuf> {
    let text = path
        .is_file()
        .then(|| std::fs::read_to_string(path))?
        .ok()?;
    Some(path.parent()?.join(text.strip_prefix("gitdir:")?.trim()))
}
