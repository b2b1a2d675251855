//! A copy of a workspace with a session's changes taken back.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use belay_protocol::Body;

use super::{Export, quarantine};

const MAX_COPY: u64 = 1 << 30;

impl Export {
    /// Copies the files of `from` that are not ignored to the new folder `to`. Each file that the
    /// session wrote gets the content that it had before.
    pub fn rewound_copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut walk = ignore::WalkBuilder::new(from);
        let own = to.to_owned();
        walk.hidden(false).require_git(false);
        walk.filter_entry(move |entry| {
            !belay_seams::is_protected_name(entry.file_name()) && entry.path() != own
        });
        let entries: Vec<_> = walk
            .build()
            .collect::<Result<_, _>>()
            .map_err(io::Error::other)?;
        let sizes = entries
            .iter()
            .filter_map(|it| Some(it.metadata().ok()?.len()));
        if sizes.sum::<u64>() > MAX_COPY {
            return Err(io::Error::other(
                "its files take more than 1 GiB; list large ones in .gitignore",
            ));
        }
        for entry in entries {
            let path = entry.path();
            let copy = to.join(path.strip_prefix(from).map_err(io::Error::other)?);
            match entry.file_type() {
                Some(kind) if kind.is_dir() => fs::create_dir_all(copy)?,
                Some(kind) if kind.is_file() => _ = fs::copy(path, copy)?,
                Some(kind) if kind.is_symlink() => {
                    std::os::unix::fs::symlink(path.read_link()?, copy)?
                }
                _ => {}
            }
        }
        let mut done = HashSet::new();
        for event in &self.events {
            if let Body::FsWrite(write) = &event.body
                && done.insert(&write.path)
                && let Some(path) = quarantine::moved(write.path.as_ref(), &self.workspace, to)
            {
                let path = Path::new(&path);
                match write.before.as_ref().map(|hash| self.blobs.get(hash)) {
                    Some(Some(bytes)) => {
                        fs::create_dir_all(path.parent().unwrap_or(to))?;
                        fs::write(path, bytes)?;
                    }
                    None if path.is_file() => fs::remove_file(path)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
