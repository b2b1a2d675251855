//! The installed plugins on disk: a folder for each version, and one index with every manifest as
//! the user accepted it. Start-up reads only the index.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_protocol::plugin::Manifest;
use belay_seams::Workspace;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::manifest;
use super::package::{self, Package};
use crate::disk::private_folder;

/// By name.
pub type Index = BTreeMap<String, Entry>;

#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub enabled: bool,
    /// Grows when the user installs or enables it, which forgives its failures.
    pub epoch: u64,
    /// The newest comes last. Of two with one version, that is the one installed later.
    pub releases: Vec<Arc<Release>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Release {
    pub hash: String,
    pub manifest: Manifest,
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.manifest.name, self.manifest.version)
    }
}

impl Release {
    /// Why it must not run from `folder`. It reads every file.
    pub fn check(&self, folder: &Path) -> Result<(), String> {
        manifest::check_interface(self.manifest.interface.into())?;
        match package::hash(folder) {
            Ok(hash) if hash == self.hash => Ok(()),
            Ok(_) => Err("its files no longer have the hash that was installed".into()),
            Err(error) => Err(format!("its files cannot be read: {error}")),
        }
    }
}

/// Differs once the index has been written again.
pub type Stamp = (u64, u64, i64, i64);

/// Begins the name of a folder that holds a package on its way in.
const STAGE: &str = ".stage";

/// Keeps a folder of the shelf from being deleted.
pub(super) fn hold(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    folder.lock_shared().map(|()| folder)
}

pub struct Shelf(PathBuf);

impl Shelf {
    pub fn of(workspace: &Workspace) -> Self {
        Self(workspace.data_dir.join("plugins"))
    }

    fn index(&self) -> PathBuf {
        self.0.join("index.json")
    }

    pub fn folder(&self, release: &Release) -> PathBuf {
        let Manifest { name, version, .. } = &release.manifest;
        self.0
            .join(format!("{name}-{version}-{:.12}", release.hash))
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        let about = self.index().metadata().ok()?;
        Some((about.ino(), about.len(), about.mtime(), about.mtime_nsec()))
    }

    pub fn read(&self) -> Result<Index, String> {
        let index = match fs::read(self.index()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Index::new()),
            bytes => bytes.and_then(|it| Ok(serde_json::from_slice(&it)?)),
        };
        index.map_err(|error| {
            let file = self.index();
            let file = file.display();
            format!("{file} cannot be read: {error}; mend it, or delete it and install the plugins again")
        })
    }

    /// Copies a folder or an archive to where it can be installed from.
    pub fn fetch(&self, source: &Path) -> Result<Package, String> {
        let stage = self.lock().and_then(|_lock| {
            let stage = TempDir::with_prefix_in(STAGE, &self.0)?;
            hold(stage.path()).map(|held| (stage, held))
        });
        Package::fetch(source, stage.map_err(|error| self.unwritable(error))?)
    }

    /// Enables it, unless the user has disabled another version of it.
    pub fn install(&self, package: Package) -> Result<Index, String> {
        let (release, folder) = (&package.release, self.folder(&package.release));
        self.change(|index| {
            // An intact copy stays, as a program may be running in it.
            if release.check(&folder).is_err() {
                fs::remove_dir_all(&folder).ok();
                fs::rename(&package.root, &folder).map_err(|error| self.unwritable(error))?;
            }
            let entry = index.entry(release.manifest.name.clone()).or_default();
            entry.enabled |= entry.releases.is_empty();
            entry.epoch += 1;
            entry.releases.retain(|it| it.hash != release.hash);
            entry.releases.push(Arc::new(release.clone()));
            (entry.releases).sort_by_key(|it| semver::Version::parse(&it.manifest.version).ok());
            Ok(())
        })
    }

    /// Changes the index in one step, even with other processes at it, and gives the new one.
    pub fn change(
        &self,
        change: impl FnOnce(&mut Index) -> Result<(), String>,
    ) -> Result<Index, String> {
        let _lock = self.lock().map_err(|error| self.unwritable(error))?;
        let mut index = self.read()?;
        change(&mut index)?;
        index.retain(|_, entry| !entry.releases.is_empty());
        self.write(&index).map_err(|error| self.unwritable(error))?;
        self.sweep(&index);
        Ok(index)
    }

    fn write(&self, index: &Index) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&serde_json::to_vec(index)?)?;
        file.as_file().sync_all()?;
        file.persist(self.index())?;
        Ok(())
    }

    /// Deletes the versions that have left the index, and the copies of installs that were broken
    /// off. One that is held waits for a later change.
    fn sweep(&self, index: &Index) {
        let releases = index.values().flat_map(|it| &it.releases);
        let kept = Vec::from_iter(releases.map(|it| self.folder(it)));
        for entry in self.0.read_dir().into_iter().flatten().flatten() {
            let (folder, name) = (entry.path(), entry.file_name());
            let name = name.to_string_lossy();
            let hash = name.rsplit_once('-').map_or("", |it| it.1);
            let is_release = hash.len() == 12 && hash.chars().all(|c| c.is_ascii_hexdigit());
            if (is_release || name.starts_with(STAGE))
                && !kept.contains(&folder)
                && let Ok(lock) = File::open(&folder)
                && lock.try_lock().is_ok()
            {
                fs::remove_dir_all(folder).ok();
            }
        }
    }

    fn lock(&self) -> io::Result<File> {
        private_folder(&self.0)?;
        let folder = File::open(&self.0)?;
        folder.lock().map(|()| folder)
    }

    fn unwritable(&self, error: io::Error) -> String {
        format!("cannot write in {}: {error}", self.0.display())
    }
}
