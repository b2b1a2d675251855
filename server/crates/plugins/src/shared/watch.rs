//! Which paths may have changed. inotify queues an event before the write returns, so once a command
//! has ended the queue has all that it did. No other system promises that, so they have no watcher.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[cfg(target_os = "linux")]
pub use linux::Watcher;

/// Changes with each write and each change of mode, unless that comes in the same tick of the clock.
pub fn stamp(file: &Metadata) -> i64 {
    let facts = [
        file.ino() as i64,
        file.len() as i64,
        file.mode().into(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    let mix =
        |sum: i64, fact: i64| (sum.rotate_left(23) ^ fact).wrapping_mul(0x2545_f491_4f6c_dd1d);
    facts.into_iter().fold(1, mix) | 1
}

pub fn changed_at(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags as On};
    use rustix::io::Errno;

    pub struct Watcher {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl Watcher {
        pub fn new() -> Option<Self> {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self {
                queue,
                folders: HashMap::new(),
            })
        }

        /// False if the system allows no more watches.
        pub fn watch(&mut self, folder: &Path) -> bool {
            let events =
                On::CREATE | On::DELETE | On::MOVE | On::MODIFY | On::CLOSE_WRITE | On::ATTRIB;
            let how = On::ONLYDIR | On::DONT_FOLLOW | On::EXCL_UNLINK;
            let added = inotify::add_watch(&self.queue, folder, events | how);
            let added = added.map(|id| self.folders.insert(id, folder.into()));
            !matches!(added, Err(Errno::NOSPC | Errno::NOMEM))
        }

        /// `None` if events were lost.
        pub fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let (mut paths, mut whole) = (BTreeSet::new(), true);
            // A process in the background may keep the queue from ever running dry.
            for _ in 0..1 << 17 {
                let event = match reader.next() {
                    Ok(event) => event,
                    Err(error) => return (whole && error == Errno::AGAIN).then_some(paths),
                };
                whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                if event.events().contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                } else if let (Some(folder), Some(name)) =
                    (self.folders.get(&event.wd()), event.file_name())
                {
                    paths.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            None
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub enum Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn watch(&mut self, _: &std::path::Path) -> bool {
        match *self {}
    }

    pub fn drain(&mut self) -> Option<std::collections::BTreeSet<std::path::PathBuf>> {
        match *self {}
    }
}
