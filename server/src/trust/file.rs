//! The workspace's config file, and the record of which content the user trusts.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use belay_seams::{Untrusted, Workspace, hash};
use rustix::fs::{Mode, OFlags};

pub const NAME: &str = ".belay/config.toml";
const MAX_BYTES: u64 = 256 << 10;

/// Read once, so that what is hashed, shown and used is the same.
pub struct Content {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub hash: String,
}

pub enum Found {
    Absent,
    Unreadable(PathBuf, io::Error),
    Untrusted(Content),
    Trusted(Content),
}

impl Found {
    pub fn read(workspace: &Workspace) -> Self {
        let path = workspace.root.join(NAME);
        let bytes = match read_regular(&path) {
            Ok(bytes) => bytes,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Absent,
                    _ => Self::Unreadable(path, error),
                };
            }
        };
        let content = Content {
            hash: hash(&bytes),
            path,
            bytes,
        };
        let record = fs::read_to_string(record(workspace)).unwrap_or_default();
        match record.lines().next() == Some(&content.hash) {
            true => Self::Trusted(content),
            false => Self::Untrusted(content),
        }
    }

    pub fn trusted(&self) -> Option<&Content> {
        match self {
            Self::Trusted(content) => Some(content),
            _ => None,
        }
    }

    pub fn untrusted(&self) -> Option<Untrusted> {
        let (file, hash, why) = match self {
            Self::Absent | Self::Trusted(_) => return None,
            Self::Unreadable(path, error) => (path, None, format!("as it cannot be read: {error}")),
            Self::Untrusted(Content { path, hash, .. }) => (
                path,
                Some(hash.clone()),
                "until you trust its content, as it can run commands and redirect your key. \
                 Read it, then run `belay trust` or the code action in that file"
                    .into(),
            ),
        };
        Some(Untrusted {
            file: file.clone(),
            hash,
            message: format!("{NAME} is ignored {why}."),
        })
    }
}

/// A clone can put a link to a pipe or a device here. Opening a device can act, so the type is
/// checked before the open, and again after it in case of a swap.
fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    let regular = |metadata: fs::Metadata| {
        let refusal = || io::Error::other("it is not a regular file");
        metadata.is_file().then_some(()).ok_or_else(refusal)
    };
    regular(path.metadata()?)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    regular(file.metadata()?)?;
    let mut bytes = Vec::new();
    match file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!(
            "it is over {} KiB",
            MAX_BYTES >> 10
        ))),
    }
}

fn records(workspace: &Workspace) -> PathBuf {
    workspace.config_dir.join("trusted")
}

/// One for each workspace: elsewhere the same text would name other scripts.
fn record(workspace: &Workspace) -> PathBuf {
    records(workspace).join(hash(workspace.root.as_os_str().as_encoded_bytes()))
}

/// Takes the place of whichever content was trusted before.
pub fn remember(workspace: &Workspace, content: &Content) -> Result<()> {
    let folder = records(workspace);
    let write = || -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{}\n{}", content.hash, content.path.display())?;
        Ok(file.persist(record(workspace)).map(drop)?)
    };
    write().with_context(|| format!("cannot record the trust in {}", folder.display()))
}

/// Returns whether anything was trusted.
pub fn forget(workspace: &Workspace) -> Result<bool> {
    let record = record(workspace);
    match fs::remove_file(&record) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot remove {}", record.display())),
    }
}
