//! The last known version of each file of the workspace that is not ignored. Every call blocks.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use belay_seams::{Workspace, forbids, is_protected_name};

use super::copies::{Copies, Version};
use super::rules::{self, Rules};
use super::{Config, Fallible};
use crate::watch::{Watcher, stamp};

/// Up to this many entries, looking at all of them costs less than closing a watcher does.
const FEW: usize = 64;
/// Reading this many files takes long enough to notice.
const MANY: usize = 5000;

/// Files with their versions before and after.
pub type Changed = Vec<(PathBuf, [Option<Version>; 2])>;

pub struct Tree {
    pub secret: Vec<PathBuf>,
    pub copies: Copies,
    /// The secret paths that concern this workspace, and belay's own folder.
    excluded: Vec<PathBuf>,
    root: PathBuf,
    config: Config,
    folders: HashMap<PathBuf, Folder>,
    watcher: Option<Watcher>,
    /// A watcher was tried. Without one, each refresh looks at every file.
    tried: bool,
    entries: usize,
    rules_changed: bool,
}

#[derive(Default)]
struct Folder {
    rules: Rules,
    /// Of the file that its own rules came from.
    rules_stamp: Option<i64>,
    files: HashMap<OsString, Version>,
    below: HashSet<OsString>,
}

/// What one look at the disk has found.
#[derive(Default)]
struct Pass<'a> {
    /// Hears the number of files to read, if that will take a while.
    slow: Option<&'a dyn Fn(usize)>,
    new_rules: bool,
    /// From an earlier process.
    remembered: HashMap<OsString, Version>,
    differing: HashMap<PathBuf, Metadata>,
    changed: Changed,
}

impl Tree {
    /// Takes the baseline. Only files that differ from the last one are read, and it says which.
    pub fn open(
        workspace: &Workspace,
        config: Config,
        secret: Vec<PathBuf>,
        slow: &dyn Fn(usize),
    ) -> Fallible<(Self, Changed)> {
        let root = workspace.root.clone();
        let (copies, remembered) = Copies::open(workspace, config)?;
        let mut excluded = secret.clone();
        excluded.extend(workspace.state_dir().canonicalize());
        excluded.retain(|it| forbids(std::slice::from_ref(&root), it) || root.starts_with(it));
        let mut tree = Self {
            secret,
            copies,
            excluded,
            root,
            config,
            folders: HashMap::new(),
            watcher: None,
            tried: false,
            entries: 0,
            rules_changed: false,
        };
        tree.start_watching(remembered.len());
        let changed = tree.scan(Pass {
            slow: Some(slow),
            new_rules: true,
            remembered,
            ..Pass::default()
        })?;
        tree.refresh()?;
        Ok((tree, changed))
    }

    pub fn knows(&self, path: &Path) -> bool {
        let (folder, name) = parts(path);
        self.folders
            .get(folder)
            .is_some_and(|it| it.files.contains_key(name))
    }

    /// What has changed since the last time, under the ignore rules of that time.
    pub fn refresh(&mut self) -> Fallible<Changed> {
        let started = self.start_watching(self.entries);
        let Some(paths) = self
            .watcher
            .as_mut()
            .and_then(Watcher::drain)
            .filter(|_| !started)
        else {
            return self.scan(Pass::default());
        };
        let mut pass = Pass::default();
        for path in paths {
            self.visit(&path, path.symlink_metadata(), &mut pass)?;
        }
        self.take_in(pass)
    }

    pub fn follow_rules(&mut self) -> Fallible<()> {
        if std::mem::take(&mut self.rules_changed) {
            self.scan(Pass {
                new_rules: true,
                ..Pass::default()
            })?;
        }
        Ok(())
    }

    fn start_watching(&mut self, entries: usize) -> bool {
        let due = entries > FEW && !self.tried;
        if due {
            (self.watcher, self.tried) = (Watcher::new(), true);
        }
        due
    }

    fn scan(&mut self, mut pass: Pass) -> Fallible<Changed> {
        self.enter(&self.root.clone(), &mut pass)?;
        self.take_in(pass)
    }

    fn enter(&mut self, path: &Path, pass: &mut Pass) -> Fallible<()> {
        // The watch comes first, so that no change falls between it and the listing.
        self.watcher.take_if(|watcher| !watcher.watch(path));
        if pass.new_rules || !self.folders.contains_key(path) {
            let outer = self
                .folders
                .get(parts(path).0)
                .filter(|_| path != self.root);
            let outer = outer.map_or_else(|| Rules::above(path), |it| it.rules.clone());
            let folder = self.folders.entry(path.into()).or_default();
            folder.rules_stamp = path
                .join(rules::FILE)
                .symlink_metadata()
                .ok()
                .map(|it| stamp(&it));
            folder.rules = outer.with(path, rules::FILE);
        }
        // What cannot be listed is not gone.
        let Ok(listing) = path
            .read_dir()
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        else {
            return Ok(());
        };
        let folder = &self.folders[path];
        let mut missing: HashSet<_> = folder.files.keys().chain(&folder.below).cloned().collect();
        for entry in listing {
            missing.remove(&entry.file_name());
            self.visit(&entry.path(), entry.metadata(), pass)?;
        }
        for name in missing {
            self.visit(&path.join(name), Err(ErrorKind::NotFound.into()), pass)?;
        }
        Ok(())
    }

    fn visit(
        &mut self,
        path: &Path,
        found: std::io::Result<Metadata>,
        pass: &mut Pass,
    ) -> Fallible<()> {
        let (parent, name) = parts(path);
        let denied = found
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
        let Some(folder) = self.folders.get_mut(parent).filter(|_| !denied) else {
            return Ok(());
        };
        self.rules_changed |=
            name == rules::FILE && folder.rules_stamp != found.as_ref().ok().map(stamp);
        let found = found.ok().filter(|it| {
            !is_protected_name(name)
                && !forbids(&self.excluded, path)
                && !folder.rules.ignores(path, it.is_dir())
        });
        let is_folder = found.as_ref().is_some_and(Metadata::is_dir);
        match found.filter(|_| !is_folder) {
            Some(file) => {
                if let Some(version) = pass.remembered.remove(path.as_os_str()) {
                    folder.files.insert(name.into(), version);
                    self.entries += 1;
                }
                if folder
                    .files
                    .get(name)
                    .is_none_or(|it| it.stamp != stamp(&file))
                {
                    pass.differing.insert(path.into(), file);
                }
            }
            None => {
                if let Some(version) = folder.files.remove(name) {
                    pass.changed.push((path.into(), [Some(version), None]));
                    self.entries -= 1;
                }
            }
        }
        if is_folder {
            self.entries += usize::from(folder.below.insert(name.into()));
            self.enter(path, pass)?;
        } else if folder.below.remove(name) {
            self.forget(path, pass);
        }
        let limit = self.config.max_files;
        if self.entries.max(pass.differing.len()) > limit {
            return Err(format!("it has more than {limit} files that are not ignored; ignore some, or raise `shell-changes.max_files`").into());
        }
        Ok(())
    }

    fn forget(&mut self, path: &Path, pass: &mut Pass) {
        let folder = self.folders.remove(path).unwrap_or_default();
        self.entries -= 1 + folder.files.len();
        let gone = folder.files.into_iter();
        pass.changed
            .extend(gone.map(|(name, version)| (path.join(name), [Some(version), None])));
        for name in folder.below {
            self.forget(&path.join(name), pass);
        }
    }

    /// Reads the files that differ.
    fn take_in(&mut self, mut pass: Pass) -> Fallible<Changed> {
        if let Some(slow) = pass.slow.filter(|_| pass.differing.len() >= MANY) {
            slow(pass.differing.len());
        }
        let gone = pass.changed.iter().map(|(path, _)| path.as_os_str());
        let gone = Vec::from_iter(gone.chain(pass.remembered.keys().map(|it| &**it)));
        for (path, version) in self.copies.update(&gone, pass.differing, pass.new_rules)? {
            let (folder, name) = parts(&path);
            let Some(folder) = self.folders.get_mut(folder) else {
                continue;
            };
            let old = folder.files.insert(name.into(), version.clone());
            self.entries += usize::from(old.is_none());
            if old.as_ref().is_none_or(|old| !old.same(&version)) {
                pass.changed.push((path, [old, Some(version)]));
            }
        }
        // The others are still there, but ignored now.
        let removed = pass
            .remembered
            .into_iter()
            .filter(|(path, _)| !Path::new(path).is_file());
        pass.changed
            .extend(removed.map(|(path, version)| (path.into(), [Some(version), None])));
        Ok(pass.changed)
    }
}

fn parts(path: &Path) -> (&Path, &OsStr) {
    (
        path.parent().unwrap_or(path),
        path.file_name().unwrap_or_default(),
    )
}
