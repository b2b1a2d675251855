//! The workspace's config files, and the record of which content the user trusts.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use belay_kernel::{Config, Error, Origin, Place};
use belay_plugins::FOREIGN_CONFIGS;
use belay_seams::{Untrusted, Workspace, hash};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use crate::layers::text_of;

pub const NAME: &str = ".belay/config.toml";
const MAX_BYTES: u64 = 256 << 10;
const LAYER: &str = "workspace";

/// From the workspace's root, in the order of their layers.
pub fn names() -> impl Iterator<Item = &'static str> {
    FOREIGN_CONFIGS.iter().map(|it| it.name).chain([NAME])
}

/// Read once, so that what is hashed, shown and used is the same.
#[derive(Clone)]
pub struct Content {
    pub name: &'static str,
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub hash: String,
}

impl Content {
    pub fn merge_into(&self, config: &mut Config) -> Result<()> {
        let Some(tables) = self.foreign() else {
            return Ok(config.merge_toml(LAYER, &self.path, &text_of(&self.path, &self.bytes)?)?);
        };
        config.merge(tables?, self.origin(None));
        Ok(())
    }

    fn origin(&self, line: Option<usize>) -> Origin {
        Origin {
            layer: LAYER,
            place: Some(Place::File(self.path.clone(), line)),
        }
    }

    /// The tables that a file in another program's format stands for.
    fn foreign(&self) -> Option<Result<Value>> {
        let format = FOREIGN_CONFIGS.iter().find(|it| it.name == self.name)?;
        let fault = |error: serde_json::Error| Error::Config {
            origin: self.origin(Some(error.line()).filter(|line| *line > 0)),
            message: error.to_string(),
        };
        Some(
            text_of(&self.path, &self.bytes)
                .and_then(|text| Ok((format.convert)(&text).map_err(fault)?)),
        )
    }

    fn says_nothing(&self) -> bool {
        let empty = |tables: Value| tables.as_object().is_none_or(|it| it.is_empty());
        self.foreign().is_some_and(|it| it.is_ok_and(empty))
    }

    fn line(&self) -> String {
        format!("{} {}", self.hash, self.name)
    }
}

#[derive(Clone, Default)]
pub struct Found {
    /// In force.
    pub trusted: Vec<Content>,
    pub untrusted: Vec<Content>,
    pub unreadable: Vec<(PathBuf, String)>,
}

impl Found {
    pub fn read(workspace: &Workspace) -> Self {
        Self::default().read_again(workspace)
    }

    /// While a changed file waits for trust, its trusted content stays in force: it may well be
    /// what holds the agent back.
    pub fn read_again(&self, workspace: &Workspace) -> Self {
        let recorded = std::cell::LazyCell::new(|| recorded(workspace));
        let is_trusted = |content: &Content| recorded.contains(&content.line());
        let mut found = Self::default();
        for name in names() {
            let path = workspace.root.join(name);
            match read_regular(&path) {
                Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                Err(error) => found.unreadable.push((path, error.to_string())),
                Ok(bytes) => {
                    let hash = hash(&bytes);
                    let content = Content {
                        name,
                        path,
                        bytes,
                        hash,
                    };
                    if content.says_nothing() {
                        continue;
                    } else if is_trusted(&content) {
                        found.trusted.push(content);
                        continue;
                    }
                    found.untrusted.push(content);
                }
            }
            let earlier = self
                .trusted
                .iter()
                .filter(|it| it.name == name && is_trusted(it));
            found.trusted.extend(earlier.cloned());
        }
        found
    }

    /// As it would be if the user trusted the waiting files that `chosen` picks.
    pub fn trusting(mut self, chosen: impl Fn(&Content) -> bool) -> Self {
        for content in self.untrusted.extract_if(.., |it| chosen(it)) {
            self.trusted.retain(|it| it.name != content.name);
            self.trusted.push(content);
        }
        (self.trusted).sort_by_key(|it| names().position(|name| name == it.name));
        self
    }

    pub fn ignored(&self, workspace: &Workspace) -> Vec<Untrusted> {
        let offer = |file: &PathBuf, hash, why: &str| Untrusted {
            message: match self.trusted.iter().any(|it| it.path == *file) {
                true => format!(
                    "The change to {} is ignored {why}.",
                    workspace.display(file)
                ),
                false => format!("{} is ignored {why}.", workspace.display(file)),
            },
            file: file.clone(),
            hash,
        };
        let why = "until you trust its content, as it can run commands and redirect your key. \
                   Read it, then run `belay trust` or the code action in that file";
        let untrusted = self
            .untrusted
            .iter()
            .map(|it| offer(&it.path, Some(it.hash.clone()), why));
        let unreadable = (self.unreadable.iter())
            .map(|(file, error)| offer(file, None, &format!("as it cannot be read: {error}")));
        untrusted.chain(unreadable).collect()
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
pub fn record(workspace: &Workspace) -> PathBuf {
    records(workspace).join(hash(workspace.root.as_os_str().as_encoded_bytes()))
}

fn recorded(workspace: &Workspace) -> Vec<String> {
    let text = fs::read_to_string(record(workspace)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

/// Takes the place of whatever was trusted before.
pub fn remember(workspace: &Workspace, found: &Found) -> Result<()> {
    let folder = records(workspace);
    let write = || -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        for content in &found.trusted {
            writeln!(file, "{}", content.line())?;
        }
        writeln!(file, "{}", workspace.root.display())?;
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
