//! The repositories inside the workspace. git runs their hooks and obeys their config too, and for
//! a submodule even when it is only asked for the outer repository's status.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::WalkState;
use parking_lot::Mutex;

use crate::disk::walk::walker;

/// Each takes several mounts, whose list must fit in one argument.
const MAX_REPOSITORIES: usize = 100;
const MAX_FOLDERS: usize = 50_000;
/// A `.git` file only names a folder.
const MAX_POINTER: u64 = 4096;

/// Each `.git` below `root`, outermost first. Ignored folders count only at the top: deeper down
/// they hold a build's own clones, which it must be able to update.
pub fn repositories(root: &Path, secret: &[PathBuf]) -> Vec<PathBuf> {
    let found = Mutex::new(Vec::new());
    let look = |folder: &Path| {
        let git = folder.join(".git");
        if git
            .metadata()
            .is_ok_and(|it| it.is_dir() || it.is_file() && it.len() <= MAX_POINTER)
        {
            found.lock().push(git);
        }
    };
    for entry in root.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            look(&entry.path());
        }
    }
    let count = AtomicUsize::new(0);
    let visit = |entry: Result<ignore::DirEntry, ignore::Error>| {
        if let Some(entry) = entry.ok().filter(|it| it.depth() > 1) {
            look(entry.path());
        }
        match count.fetch_add(1, Ordering::Relaxed) < MAX_FOLDERS {
            true => WalkState::Continue,
            false => WalkState::Quit,
        }
    };
    let folders = walker(root, secret, |it| {
        it.file_type().is_some_and(|it| it.is_dir())
    });
    folders.build_parallel().run(|| Box::new(&visit));
    let mut found = found.into_inner();
    found.sort_by_cached_key(|it| (it.iter().count(), it.clone()));
    found.truncate(MAX_REPOSITORIES);
    found
}
