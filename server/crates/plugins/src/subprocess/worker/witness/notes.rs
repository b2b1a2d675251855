//! The paths that one job has touched, and whether another program wrote them too.
//!
//! An earlier write by another shows in the file's time when the job first touches it. For a later
//! one the file's folder is watched: each close after writing and each change of name must match a
//! call of the job's.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use belay_seams::{Touch, Touched};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags as On};

use super::calls::{Act, Target};

/// Of paths as JSON, so that the answer fits in a frame.
const MAX_BYTES: usize = 4 << 20;
const MAX_WATCHES: usize = 8192;

pub struct Watcher(OwnedFd);

#[derive(Clone, Copy, Default)]
struct Note {
    contested: bool,
    folder: bool,
    /// Calls whose events have not come yet.
    closes: u32,
    moves: u32,
}

pub struct Notes {
    pub partial: bool,
    root: PathBuf,
    start: SystemTime,
    paths: BTreeMap<String, Note>,
    bytes: usize,
    watcher: Option<Watcher>,
    folders: HashMap<i32, PathBuf>,
}

impl Notes {
    pub fn new(root: &Path, watcher: Option<Watcher>) -> Self {
        Self {
            partial: false,
            root: root.into(),
            start: SystemTime::now(),
            paths: BTreeMap::new(),
            bytes: 0,
            watcher,
            folders: HashMap::new(),
        }
    }

    /// The call has not happened yet. If `shared`, it may be another job's.
    pub fn note(&mut self, act: Act, shared: bool) {
        self.drain();
        match act {
            Act::Open(file) => self.touch(&file, shared, |it| it.closes += 1),
            Act::Alter(file) => self.touch(&file, shared, |_| {}),
            Act::Remove(file) => self.touch(&file, shared, |it| it.moves += 1),
            Act::Rename(from, to) => {
                let folder = from.found.as_ref().is_some_and(|it| it.is_dir());
                let mut old = Note::default();
                self.touch(&from, shared, |it| {
                    old = *it;
                    (it.moves, it.closes, it.folder) = (it.moves + 1, 0, it.folder | folder);
                });
                self.touch(&to, shared || old.contested, |it| {
                    (it.moves, it.closes) = (it.moves + 1, it.closes + old.closes);
                    it.folder |= folder;
                });
                if let (true, Some(from), Some(to)) = (folder, from.path.to_str(), to.path.to_str())
                {
                    self.follow(from, to);
                }
            }
            Act::Nothing => {}
        }
    }

    fn touch(&mut self, file: &Target, contested: bool, change: impl FnOnce(&mut Note)) {
        let inside = file.path.starts_with(&self.root);
        let Some(path) = file.path.to_str().filter(|_| inside) else {
            return;
        };
        if !self.paths.contains_key(path) {
            // The watch comes first, so that no other program's write falls between it and the look.
            let watched = self.watch(&file.path).is_some();
            let found = file.path.symlink_metadata().ok();
            let changed = found.filter(|it| !it.is_dir()).map(|it| {
                UNIX_EPOCH + Duration::new(it.ctime().max(0) as u64, it.ctime_nsec() as u32)
            });
            let contested = changed > Some(self.start) || !watched;
            self.add(
                path.into(),
                Note {
                    contested,
                    ..Note::default()
                },
            );
        }
        if let Some(note) = self.paths.get_mut(path) {
            note.contested |= contested;
            change(note);
        }
    }

    fn add(&mut self, path: String, note: Note) {
        self.bytes += serde_json::to_string(&path).map_or(0, |it| it.len()) + 16;
        match self.bytes > MAX_BYTES {
            true => self.partial = true,
            false => drop(self.paths.insert(path, note)),
        }
    }

    /// The notes below a renamed folder hold under its new name too.
    fn follow(&mut self, from: &str, to: &str) {
        let below = self.paths.range(format!("{from}/")..format!("{from}0"));
        let moved = below.map(|(path, note)| (format!("{to}{}", &path[from.len()..]), *note));
        for (path, note) in Vec::from_iter(moved) {
            self.add(path, note);
        }
        for folder in self.folders.values_mut() {
            if let Ok(rest) = folder.strip_prefix(from) {
                *folder = Path::new(to).join(rest);
            }
        }
    }

    fn watch(&mut self, file: &Path) -> Option<()> {
        if self.watcher.is_none() {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK);
            self.watcher = queue.ok().map(Watcher);
        }
        let Watcher(queue) = self.watcher.as_ref()?;
        let folder = file.parent().filter(|_| self.folders.len() < MAX_WATCHES)?;
        // Writes are heard only to keep two closes apart, which the queue would otherwise merge.
        let events = On::MODIFY | On::CLOSE_WRITE | On::MOVE | On::DELETE | On::EXCL_UNLINK;
        let id = inotify::add_watch(queue, folder, events).ok()?;
        self.folders.insert(id, folder.into());
        Some(())
    }

    pub fn drain(&mut self) {
        let Some(Watcher(queue)) = self.watcher.as_ref().filter(|_| !self.folders.is_empty())
        else {
            return;
        };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(queue, &mut buffer);
        // Another program may keep the queue from ever running dry.
        for _ in 0..1 << 16 {
            let Ok(event) = reader.next() else { return };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.paths.values_mut().for_each(|it| it.contested = true);
            } else if !event.events().contains(ReadFlags::MODIFY)
                && let (Some(folder), Some(name)) =
                    (self.folders.get(&event.wd()), event.file_name())
                && let Some(path) = folder.join(OsStr::from_bytes(name.to_bytes())).to_str()
                && let Some(note) = self.paths.get_mut(path)
            {
                let owed = match event.events().contains(ReadFlags::CLOSE_WRITE) {
                    true => &mut note.closes,
                    false => &mut note.moves,
                };
                note.contested |= *owed == 0;
                *owed = owed.saturating_sub(1);
            }
        }
    }

    pub fn finish(mut self) -> (Touched, Option<Watcher>) {
        self.drain();
        if let Some(Watcher(queue)) = &self.watcher {
            for &id in self.folders.keys() {
                inotify::remove_watch(queue, id).ok();
            }
        }
        let touch = |note: Note| match note {
            Note { folder: true, .. } => Touch::Folder,
            Note {
                contested: true, ..
            } => Touch::Contested,
            _ => Touch::Alone,
        };
        let paths = self
            .paths
            .into_iter()
            .map(|(path, note)| (path, touch(note)));
        (
            Touched {
                paths: paths.collect(),
                partial: self.partial,
            },
            self.watcher,
        )
    }
}
