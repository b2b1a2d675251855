//! Resolving a path, and opening a resolved one without passing through a link.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

/// As many links as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Keeps an open from waiting on a pipe, taking a terminal or leaking to a child.
const CAREFUL: OFlags = OFlags::NONBLOCK
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW);

/// Opens a folder only to reach what is in it, which on Linux needs no right to list it.
#[cfg(target_os = "linux")]
const PASS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS: OFlags = OFlags::RDONLY;

pub fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir()
            .ok_or_else(|| io::Error::other("there is no home folder"))?
            .join(rest),
        Err(_) => path.to_owned(),
    };
    let mut resolved = root.to_owned();
    follow(&mut resolved, &path, &mut 0)?;
    // Where names ignore case, policy must see the spelling on disk: `.GIT` is `.git`.
    #[cfg(target_os = "macos")]
    for known in resolved.ancestors() {
        if let (Ok(mut real), Ok(rest)) = (known.canonicalize(), resolved.strip_prefix(known)) {
            real.extend(rest);
            return Ok(real);
        }
    }
    Ok(resolved)
}

/// The path with the links in its existing part followed. Paths that do not exist tend to share
/// their folders, so `known` keeps the answers for those.
pub fn real(path: &Path, known: &mut BTreeMap<PathBuf, PathBuf>) -> PathBuf {
    if let Some(real) = known.get(path) {
        return real.clone();
    }
    let found = path.exists().then(|| path.canonicalize().ok()).flatten();
    let found = found.unwrap_or_else(|| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent, known).join(name),
        _ => path.into(),
    });
    known.insert(path.into(), found.clone());
    found
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                // Any other failure comes up again in the operation, after policy has had its say.
                if let Ok(target) = resolved.read_link() {
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(Errno::LOOP.into());
                    }
                    resolved.pop();
                    follow(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}

pub fn regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_symlink() => Err(new_link()),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder, not a file")),
        _ => Err(io::Error::other(
            "it is a pipe, socket or device, not a regular file",
        )),
    }
}

fn new_link() -> io::Error {
    io::Error::other("a symbolic link appeared in the path after it was checked; try again")
}

/// Opens a regular file for reading, and gives its size.
pub fn open(path: &Path) -> io::Result<(File, u64)> {
    #[cfg(target_os = "linux")]
    {
        let no_links = rustix::fs::ResolveFlags::NO_SYMLINKS;
        // On failure the walk below names the cause. It also serves kernels that lack this call.
        if let Ok(fd) = rustix::fs::openat2(CWD, path, CAREFUL, Mode::empty(), no_links) {
            return sized(fd);
        }
    }
    Entry::find(path, false)?.open(OFlags::RDONLY)
}

pub fn list(folder: &Path) -> io::Result<Vec<String>> {
    // Most folders that are asked about do not exist, and one call tells that.
    if !folder.symlink_metadata()?.is_dir() {
        return Err(ErrorKind::NotADirectory.into());
    }
    let inside = folder.join("any");
    let folder = Entry::find(&inside, false)?.folder;
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::new(open_in(&folder, ".".as_ref(), OFlags::RDONLY)?)? {
        let entry = entry?;
        let name = entry.file_name().to_str().ok();
        names.extend(
            name.filter(|it| ![".", ".."].contains(it))
                .map(String::from),
        );
    }
    names.sort_unstable();
    Ok(names)
}

fn sized(fd: OwnedFd) -> io::Result<(File, u64)> {
    let file = File::from(fd);
    let metadata = file.metadata()?;
    regular(&metadata)?;
    Ok((file, metadata.len()))
}

/// A name in an open folder, which no later change to the path can lead elsewhere.
pub struct Entry<'a> {
    pub folder: OwnedFd,
    pub name: &'a OsStr,
}

impl<'a> Entry<'a> {
    pub fn find(path: &'a Path, make_folders: bool) -> io::Result<Self> {
        let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), path.has_root())
        else {
            return Err(io::Error::other("it is not the full path of a file"));
        };
        let flags = PASS | OFlags::DIRECTORY;
        let mut folder = rustix::fs::openat(CWD, "/", flags | OFlags::CLOEXEC, Mode::empty())?;
        for name in parent.iter().skip(1) {
            folder = match open_in(&folder, name, flags) {
                Err(error) if make_folders && error.kind() == ErrorKind::NotFound => {
                    match rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                        Ok(()) | Err(Errno::EXIST) => open_in(&folder, name, flags)?,
                        Err(error) => return Err(error.into()),
                    }
                }
                opened => opened?,
            };
        }
        Ok(Self { folder, name })
    }

    /// Opens the regular file of this name, and gives its size.
    pub fn open(&self, access: OFlags) -> io::Result<(File, u64)> {
        sized(open_in(&self.folder, self.name, access)?)
    }

    /// Makes a change of names last. Not every file system can, and the change is made by then.
    pub fn sync_folder(&self) {
        _ = open_in(&self.folder, ".".as_ref(), OFlags::RDONLY).map(rustix::fs::fsync);
    }
}

fn open_in(folder: &OwnedFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    // Linux's O_PATH ignores the flags that mean nothing to it.
    rustix::fs::openat(folder, name, flags | CAREFUL, Mode::empty()).map_err(|error| {
        match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_symlink() => new_link(),
            _ => error.into(),
        }
    })
}
