//! Which of the workspace's files were made, changed or removed since the last look.
//!
//! The first look lists them all. Later ones ask a watcher, and list again only where there is
//! none, or after a change to folders or ignore rules.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::View;
use belay_seams::*;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::disk::walk::{comes_to, walker};
use crate::watch::Watcher;

/// Changes are followed in this many of the workspace's files.
const MAX_FILES: usize = 200_000;
/// With more events than this, a listing is cheaper than judging each.
const MAX_EVENTS: usize = 500;

/// By LSP's numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Made = 1,
    Changed = 2,
    Removed = 3,
}

#[derive(Default)]
pub struct Disk {
    /// Absent until the first look.
    stamps: Option<HashMap<PathBuf, Stamp>>,
    watch: Option<Watch>,
}

impl Disk {
    /// Safe to cancel: the watcher is then lost, and the next look lists all.
    pub async fn changes(
        &mut self,
        view: &View,
        root: &Path,
        exclude: Vec<PathBuf>,
    ) -> Option<Vec<(PathBuf, Change)>> {
        let fs = view.get::<dyn FileSystem>().ok()?;
        let old = self.watch.take().filter(|it| it.exclude == exclude);
        let (top, hidden) = (root.to_owned(), exclude.clone());
        let local = view.get::<Elsewhere>().is_err();
        let looked = spawn_blocking(move || match old.and_then(|it| it.news(&top)) {
            Some((watch, paths)) => (Some(watch), Some(paths)),
            // Ahead of the listing, so that no change falls between the two.
            None => (local.then(|| Watch::new(&top, hidden)).flatten(), None),
        });
        let (watch, heard) = looked.await.ok()?;
        let listed = heard.is_none();
        let query = FileQuery {
            root: root.into(),
            exclude,
            limit: MAX_FILES,
            ..FileQuery::default()
        };
        let mut paths = match heard {
            Some(paths) => paths,
            None => fs.glob(query).await.ok()?.items,
        };
        paths.retain(|path| path.to_str().is_some());
        let found = fs.stamps(paths.clone()).await.ok()?;
        let mut now = HashMap::<_, _>::from_iter(paths.into_iter().zip(found));
        let first = self.stamps.is_none();
        let (known, mut changes) = (self.stamps.get_or_insert_default(), Vec::new());
        for path in known.keys().filter(|_| listed) {
            now.entry(path.clone()).or_default();
        }
        for (path, stamp) in now {
            let before = match stamp {
                Some(_) => known.insert(path.clone(), stamp),
                None => known.remove(&path),
            };
            match (before.flatten(), stamp) {
                (before, _) if first || before == stamp => {}
                (None, _) => changes.push((path, Change::Made)),
                (_, None) => changes.push((path, Change::Removed)),
                _ => changes.push((path, Change::Changed)),
            }
        }
        self.watch = watch;
        Some(changes)
    }
}

struct Watch {
    watcher: Watcher,
    folders: HashSet<PathBuf>,
    exclude: Vec<PathBuf>,
}

impl Watch {
    fn new(root: &Path, exclude: Vec<PathBuf>) -> Option<Self> {
        let mut watcher = Watcher::new()?;
        let watcher = Arc::new(Mutex::new(watcher.watch(root).then_some(watcher)));
        let shared = watcher.clone();
        let folders = walker(root, &exclude, move |entry| {
            let mut watcher = shared.lock();
            let folder = entry.file_type().is_some_and(|it| it.is_dir());
            watcher.take_if(|it| folder && !it.watch(entry.path()));
            folder && watcher.is_some()
        });
        let folders = folders.build().flatten().map(|it| it.into_path()).collect();
        let watcher = watcher.lock().take()?;
        Some(Self {
            watcher,
            folders,
            exclude,
        })
    }

    /// The files that may have changed, or `None` if only a listing can tell.
    fn news(mut self, root: &Path) -> Option<(Self, Vec<PathBuf>)> {
        let paths = self.watcher.drain().filter(|it| it.len() <= MAX_EVENTS)?;
        let mut news = Vec::new();
        for path in paths {
            let rules = path.ends_with(".gitignore") || path.ends_with(".ignore");
            if rules || self.folders.contains(&path) || path.is_dir() {
                return None;
            }
            if comes_to(root, &self.exclude, &path) {
                news.push(path);
            }
        }
        Some((self, news))
    }
}
