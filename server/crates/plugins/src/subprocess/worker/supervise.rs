//! The worker outside a sandbox. It makes what the sandbox needs on disk, hands its own input and
//! output to the worker inside, and clears up when that one ends.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use belay_seams::{Enclosure, PLACEHOLDER_MARK as MARK};

use super::{Role, descendants};

pub fn run(enclosure: Enclosure) -> io::Result<()> {
    let failed = |path: &Path, error| {
        io::Error::other(format!(
            "the sandbox cannot make {}: {error}",
            path.display()
        ))
    };
    let temp = &enclosure.temp;
    let _temp = Temp::make(temp).map_err(|error| failed(temp, error))?;
    let mut placeholders = vec![];
    for path in &enclosure.placeholders {
        placeholders.extend(Placeholder::hold(path).map_err(|error| failed(path, error))?);
    }
    let mut inner = super::command(enclosure.command, &Role::Serve(Some(enclosure.restriction)))?;
    for (name, _) in std::env::vars_os().filter(|it| enclosure.clear_env && it.0 != super::ROLE) {
        inner.env_remove(name);
    }
    let inner = inner
        .envs(enclosure.env)
        .stderr(Stdio::piped())
        .spawn()?
        .wait_with_output();
    // Nothing may be left running when the placeholders go.
    descendants::end_all();
    let inner = inner?;
    if inner.status.success() {
        return Ok(());
    }
    let why = String::from_utf8_lossy(&inner.stderr);
    Err(io::Error::other(format!(
        "the sandbox failed ({}): {why}",
        inner.status
    )))
}

struct Temp(PathBuf);

impl Temp {
    fn make(path: &Path) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(path)?;
        Ok(Self(path.into()))
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

/// An empty folder to mount over. Removing it would lift the mounts of other sessions, so all share
/// a lock on it, and the last one out removes it.
struct Placeholder {
    path: PathBuf,
    folder: File,
}

impl Placeholder {
    /// `None` if the path is the user's own, or if nobody could create it.
    fn hold(path: &Path) -> io::Result<Option<Self>> {
        loop {
            if let Err(error) = DirBuilder::new().mode(MARK | 0o777).create(path) {
                match error.kind() {
                    ErrorKind::AlreadyExists if path.is_symlink() || path.is_file() => {
                        return Ok(None);
                    }
                    ErrorKind::AlreadyExists => {}
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => return Ok(None),
                    _ => return Err(error),
                }
            }
            let folder = match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                folder => folder?,
            };
            if folder.metadata()?.mode() & MARK == 0 {
                return Ok(None);
            }
            folder.lock_shared()?;
            let held = folder.metadata()?.ino();
            if path.metadata().is_ok_and(|now| now.ino() == held) {
                return Ok(Some(Self {
                    path: path.into(),
                    folder,
                }));
            }
        }
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // Unlocked first, so that of two that leave together one gets the lock.
        if self.folder.unlock().is_ok()
            && self.folder.try_lock().is_ok()
            && fs::remove_dir(&self.path).is_err()
            && let Ok(metadata) = self.folder.metadata()
        {
            // The user has put something in it, say with `git init`. It is theirs now.
            self.folder
                .set_permissions(Permissions::from_mode(metadata.mode() & !MARK))
                .ok();
        }
    }
}
