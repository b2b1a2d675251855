//! Listing and copying the files and links of a tree, without following a link out of it.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::disk::private_folder;

const MAX_FILES: usize = 100_000;

/// What stands at a path.
#[derive(PartialEq)]
pub enum Entry {
    Nothing,
    /// With its permission bits.
    File(u32),
    Link(PathBuf),
}

pub fn walker(root: &Path) -> ignore::WalkBuilder {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false);
    walk
}

/// Of files and links, relative to `root`.
pub fn names(root: &Path, walk: &ignore::WalkBuilder) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for found in walk.build() {
        let found = found.map_err(io::Error::other)?;
        if found.file_type().is_some_and(|it| !it.is_dir()) {
            names.push(
                found
                    .path()
                    .strip_prefix(root)
                    .map_err(io::Error::other)?
                    .into(),
            );
        }
        if names.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "it has over {MAX_FILES} files that are not ignored"
            )));
        }
    }
    Ok(names)
}

/// Follows no link, as the child's commands could have put one anywhere on the way.
pub fn entry(root: &Path, name: &Path) -> io::Result<Entry> {
    let path = root.join(name);
    let mut folders = name.ancestors().skip(1);
    Ok(match path.symlink_metadata() {
        _ if folders.any(|it| root.join(it).is_symlink()) => Entry::Nothing,
        Ok(it) if it.is_symlink() => Entry::Link(path.read_link()?),
        Ok(it) if it.is_file() => Entry::File(it.permissions().mode() & 0o777),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        _ => Entry::Nothing,
    })
}

pub fn transfer(from: &Path, to: &Path, name: &Path) -> io::Result<()> {
    let target = to.join(name);
    let folder = || private_folder(target.parent().unwrap_or(to));
    let done = match entry(from, name)? {
        Entry::Nothing => Ok(()),
        Entry::File(_) => folder().and_then(|()| fs::copy(from.join(name), &target).map(drop)),
        Entry::Link(link) => folder().and_then(|()| std::os::unix::fs::symlink(link, &target)),
    };
    done.map_err(|error| io::Error::other(format!("{}: {error}", name.display())))
}
