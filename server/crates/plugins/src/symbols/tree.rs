//! The workspace's source files, and for each whether the store has it as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use ignore::WalkState;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::Fallible;
use super::grammar::Grammar;
use super::store::{Entry, Store};
use crate::disk::walk::walker;
use crate::watch::{Watcher, changed_at, stamp};

static TICKETS: AtomicU64 = AtomicU64::new(0);

pub struct File {
    /// 0 if the file could change again without changing its stamp.
    stamp: i64,
    /// New whenever the file may have changed, so that work on an older version is thrown away.
    pub ticket: u64,
    /// `None` while it waits to be indexed.
    pub row: Option<i64>,
}

/// A file that waits to be indexed, and its ticket.
pub type Job = (PathBuf, u64);

pub struct Tree {
    pub store: Store,
    pub files: BTreeMap<PathBuf, File>,
    /// The first folder that could not be listed, and why.
    pub failure: Option<String>,
    root: PathBuf,
    exclude: Vec<PathBuf>,
    /// Without one, each refresh looks at every file.
    watcher: Arc<Mutex<Option<Watcher>>>,
    /// The store's, when its rows were last read.
    edition: Option<i64>,
    scanned: bool,
}

impl Tree {
    pub fn new(root: PathBuf, store: Store) -> Self {
        Self {
            store,
            root,
            files: BTreeMap::new(),
            failure: None,
            exclude: Vec::new(),
            watcher: Arc::new(Mutex::new(Watcher::new())),
            edition: None,
            scanned: false,
        }
    }

    /// Takes in every change that was made on disk before the call.
    pub fn refresh(&mut self, exclude: &[PathBuf]) -> Fallible<()> {
        let events = self.watcher.lock().as_mut().and_then(Watcher::drain);
        let changed = match events.filter(|_| self.scanned && self.exclude == exclude) {
            Some(events) => events.iter().filter_map(|it| self.affected(it)).collect(),
            None => BTreeSet::from([self.root.clone()]),
        };
        if changed.is_empty() {
            return Ok(());
        }
        let first = !std::mem::replace(&mut self.scanned, true);
        self.exclude = exclude.into();
        let changed = Arc::new(changed);
        let found = self.scan(&changed);
        let mut gone = Vec::new();
        for top in changed.iter() {
            let known = self.under(top).map(|(path, _)| path);
            gone.extend(known.filter(|it| !found.contains_key(*it)).cloned());
        }
        for (path, stamp) in found {
            if stamp == 0 || self.files.get(&path).is_none_or(|it| it.stamp != stamp) {
                let (ticket, row) = (TICKETS.fetch_add(1, Ordering::Relaxed), None);
                self.files.insert(path, File { stamp, ticket, row });
            }
        }
        if first {
            gone = self.follow_store()?;
        }
        if !gone.is_empty() {
            let change = self.store.write()?;
            for path in gone {
                self.files.remove(&path);
                self.store.remove(&path)?;
            }
            change.commit()?;
        }
        Ok(())
    }

    /// What must be looked at again after an event.
    fn affected(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(self.root.join(".git")) {
            let rules = path.ends_with(".git") || path.ends_with("exclude");
            return rules.then(|| self.root.clone());
        }
        if path.ends_with(".gitignore") || path.ends_with(".ignore") {
            return path.parent().map(Into::into);
        }
        let matters =
            Grammar::of(path).is_some() || self.under(path).next().is_some() || path.is_dir();
        matters.then(|| path.into())
    }

    /// The stamps of the source files at or under the `changed` paths. The walk starts at the root
    /// all the same, so that the ignore rules are just those of a search.
    fn scan(&mut self, changed: &Arc<BTreeSet<PathBuf>>) -> BTreeMap<PathBuf, i64> {
        let watcher = self.watcher.clone();
        let watch = move |folder: &Path| _ = watcher.lock().take_if(|it| !it.watch(folder));
        watch(&self.root);
        watch(&self.root.join(".git/info"));
        let (changed, all) = (changed.clone(), changed.contains(&self.root));
        let mut walker = walker(&self.root, &self.exclude, move |entry| {
            let (path, kind) = (entry.path(), entry.file_type());
            let folder = kind.is_some_and(|it| it.is_dir());
            let leads_to_one = || {
                let mut next = changed.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
                next.next().is_some_and(|it| it.starts_with(path))
            };
            let wanted = (folder || Grammar::of(path).is_some())
                && (all || leads_to_one() || path.ancestors().any(|it| changed.contains(it)));
            // The watch comes first, so that no change falls between it and the listing.
            if wanted && folder {
                watch(path);
            }
            wanted
        });
        let (found, failures) = (Mutex::new(Vec::new()), Mutex::new(BTreeSet::new()));
        let visit = |entry: Result<ignore::DirEntry, ignore::Error>| {
            match entry {
                Ok(entry) => {
                    if let Some(file) = entry.metadata().ok().filter(Metadata::is_file) {
                        found.lock().push((entry.into_path(), settled(&file)));
                    }
                }
                Err(error) if error.is_io() => _ = failures.lock().insert(error.to_string()),
                Err(_) => {}
            }
            WalkState::Continue
        };
        walker.threads(if all { 0 } else { 1 });
        walker.build_parallel().run(|| Box::new(&visit));
        let earlier = self.failure.take().filter(|_| !all);
        self.failure = failures.into_inner().pop_first().or(earlier);
        found.into_inner().into_iter().collect()
    }

    /// Takes in what other processes have stored or removed. Gives the rows of unknown files.
    pub fn follow_store(&mut self) -> Fallible<Vec<PathBuf>> {
        let (edition, mut unknown) = (Some(self.store.edition()?), Vec::new());
        if self.edition == edition {
            return Ok(unknown);
        }
        let mut current = FxHashSet::default();
        self.store
            .each(|path, id, stamp| match self.files.get_mut(path) {
                Some(file) if file.row == Some(id) || (stamp != 0 && file.stamp == stamp) => {
                    file.row = Some(id);
                    current.insert(id);
                }
                Some(_) => {}
                None => unknown.push(path.into()),
            })?;
        for file in self.files.values_mut() {
            file.row.take_if(|id| !current.contains(id));
        }
        self.edition = edition;
        Ok(unknown)
    }

    /// The files at or under a path, in order.
    pub fn under<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a File)> {
        // This sorts just after all that is under `top`, as no name has a NUL.
        let mut end = top.as_os_str().to_owned();
        end.push("\0");
        let end = match top == self.root {
            true => Bound::Unbounded,
            false => Bound::Excluded(Path::new(&end)),
        };
        self.files.range::<Path, _>((Bound::Included(top), end))
    }

    pub fn pending<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a PathBuf, u64)> {
        let waiting = self.under(top).filter(|(_, file)| file.row.is_none());
        waiting.map(|(path, file)| (path, file.ticket))
    }

    pub fn save(&mut self, mut done: Vec<(Job, Entry)>) -> Fallible<()> {
        done.retain(|((path, ticket), _)| {
            (self.files.get(path)).is_some_and(|it| it.ticket == *ticket && it.row.is_none())
        });
        let change = self.store.write()?;
        // Removals come first, since each makes SQLite write out the keys that it has gathered.
        for ((path, _), _) in &done {
            self.store.remove(path)?;
        }
        let mut rows = Vec::new();
        for ((path, _), entry) in &done {
            rows.push((path, self.store.add(path, self.files[path].stamp, entry)?));
        }
        change.commit()?;
        for (path, row) in rows {
            if let Some(file) = self.files.get_mut(path) {
                file.row = Some(row);
            }
        }
        Ok(())
    }
}

/// The stamp, or 0 within a tick of the file's last change. Some file systems count in seconds.
fn settled(file: &Metadata) -> i64 {
    let coarse = std::os::unix::fs::MetadataExt::ctime_nsec(file) == 0;
    let tick = Duration::from_millis(if coarse { 2000 } else { 10 });
    match SystemTime::now().duration_since(changed_at(file)) {
        Ok(age) if age < tick => 0,
        _ => stamp(file),
    }
}
