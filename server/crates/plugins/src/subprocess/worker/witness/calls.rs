//! The system calls that change a file or its name, and the paths that their arguments mean.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::*;
use rustix::fs::{Mode, OFlags};

use super::filter::peek;

pub const WRITES: i32 = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
const FCHMODAT2: c_long = 452;
/// As many links as Linux follows.
const LINKS: usize = 40;

/// Numbers are the positions of arguments.
#[derive(Clone, Copy)]
pub enum Kind {
    Open {
        flags: usize,
    },
    /// Its flags are behind a pointer.
    OpenHow,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Creat,
    Alter,
    Link,
    Remove,
    Rename {
        to: Name,
        flags: Option<usize>,
    },
}

#[derive(Clone, Copy)]
pub enum Name {
    Path(usize),
    /// A folder's descriptor, and then a path.
    At(usize),
    Descriptor,
}

pub const CALLS: &[(c_long, Kind, Name)] = {
    use {Kind::*, Name::*};
    &[
        (SYS_openat, Open { flags: 2 }, At(0)),
        (SYS_openat2, OpenHow, At(0)),
        (SYS_unlinkat, Remove, At(0)),
        // The C library's table for aarch64 lacks this name.
        (
            if cfg!(target_arch = "x86_64") {
                264
            } else {
                38
            },
            Rename {
                to: At(2),
                flags: None,
            },
            At(0),
        ),
        (
            SYS_renameat2,
            Rename {
                to: At(2),
                flags: Some(4),
            },
            At(0),
        ),
        (SYS_linkat, Link, At(2)),
        (SYS_symlinkat, Link, At(1)),
        (SYS_truncate, Alter, Path(0)),
        (SYS_fchmod, Alter, Descriptor),
        (SYS_fchmodat, Alter, At(0)),
        (FCHMODAT2, Alter, At(0)),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, Open { flags: 1 }, Path(0)),
        #[cfg(target_arch = "x86_64")]
        (SYS_creat, Creat, Path(0)),
        #[cfg(target_arch = "x86_64")]
        (SYS_unlink, Remove, Path(0)),
        #[cfg(target_arch = "x86_64")]
        (
            SYS_rename,
            Rename {
                to: Path(1),
                flags: None,
            },
            Path(0),
        ),
        #[cfg(target_arch = "x86_64")]
        (SYS_link, Link, Path(1)),
        #[cfg(target_arch = "x86_64")]
        (SYS_symlink, Link, Path(1)),
        #[cfg(target_arch = "x86_64")]
        (SYS_chmod, Alter, Path(0)),
    ]
};

pub enum Act {
    Open(Target),
    /// Changes a mode or a length, or makes a link.
    Alter(Target),
    Remove(Target),
    Rename(Target, Target),
    /// It only reads, or is bound to fail.
    Nothing,
}

pub struct Target {
    pub path: PathBuf,
    /// What is there before the call.
    pub found: Option<std::fs::Metadata>,
}

/// Fails if the caller's memory cannot be read.
pub fn decode(call: &seccomp_notif) -> io::Result<Act> {
    let known = CALLS.iter().find(|it| it.0 == c_long::from(call.data.nr));
    let &(_, kind, name) = known.ok_or(io::ErrorKind::Unsupported)?;
    let args = call.data.args;
    let flags = match kind {
        Kind::Open { flags }
        | Kind::Rename {
            flags: Some(flags), ..
        } => args[flags] as i32,
        Kind::OpenHow => {
            let mut flags = [0; 8];
            peek(call.pid, args[2], &mut flags)?;
            u64::from_ne_bytes(flags) as i32
        }
        Kind::Creat => O_CREAT,
        _ => 0,
    };
    let opens = matches!(kind, Kind::Open { .. } | Kind::OpenHow | Kind::Creat);
    if opens && flags & WRITES == 0 {
        return Ok(Act::Nothing);
    }
    let follows = opens || matches!(kind, Kind::Alter);
    let Some(target) = locate(spelled(call, name)?, follows) else {
        return Ok(Act::Nothing);
    };
    Ok(match (kind, &target.found) {
        (_, Some(found)) if opens && found.is_file() && flags & O_EXCL == 0 => Act::Open(target),
        (_, None) if opens && flags & O_CREAT != 0 => Act::Open(target),
        (Kind::Alter, Some(_)) | (Kind::Link, None) => Act::Alter(target),
        (Kind::Remove, Some(found)) if !found.is_dir() => Act::Remove(target),
        (Kind::Rename { to, .. }, Some(_)) => locate(spelled(call, to)?, false)
            .filter(|to| to.found.is_none() || flags as u32 & RENAME_NOREPLACE == 0)
            .map_or(Act::Nothing, |to| Act::Rename(target, to)),
        _ => Act::Nothing,
    })
}

/// A path that means here what the arguments mean to the caller.
fn spelled(call: &seccomp_notif, name: Name) -> io::Result<PathBuf> {
    let (args, mut buffer) = (call.data.args, [0; PATH_MAX as usize]);
    let caller = PathBuf::from(format!("/proc/{}", call.pid));
    let folder = |fd: i32| match fd {
        AT_FDCWD => caller.join("cwd"),
        fd => caller.join(format!("fd/{fd}")),
    };
    let (folder, address) = match name {
        Name::Descriptor => return Ok(folder(args[0] as i32)),
        Name::Path(at) => (folder(AT_FDCWD), args[at]),
        Name::At(at) => (folder(args[at] as i32), args[at + 1]),
    };
    let text = CStr::from_bytes_until_nul(peek(call.pid, address, &mut buffer)?);
    let path = Path::new(OsStr::from_bytes(
        text.map_err(io::Error::other)?.to_bytes(),
    ));
    Ok(match path.strip_prefix("/proc/self") {
        Ok(rest) => caller.join(rest),
        Err(_) => folder.join(path),
    })
}

/// Resolves the links on the way, and one at the end if the call `follows` it.
fn locate(mut path: PathBuf, follows: bool) -> Option<Target> {
    for _ in 0..LINKS {
        let how = OFlags::PATH | OFlags::CLOEXEC;
        let folder = rustix::fs::open(path.parent()?, how, Mode::empty()).ok()?;
        let folder = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
        path = folder.join(path.file_name()?);
        let found = path.symlink_metadata().ok();
        if !follows || !found.as_ref().is_some_and(|it| it.is_symlink()) {
            return Some(Target { path, found });
        }
        path = folder.join(path.read_link().ok()?);
    }
    None
}
