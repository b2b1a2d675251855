//! The baseline on disk: each file's stamp, and its content once by hash. It is only a cache, apart
//! from the log, and several processes may share it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use belay_seams::{MAX_FILE, Workspace};
use rusqlite::{Connection, TransactionBehavior, params};

use super::git::Git;
use super::pack::{self, Packer};
use super::{Config, Fallible};
use crate::disk::{private_file, private_folder};
use crate::watch::{changed_at, stamp};

const SCHEMA: &str = "
    PRAGMA synchronous = OFF;
    PRAGMA journal_mode = TRUNCATE;
    BEGIN;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp INTEGER, mode INTEGER, content BLOB) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS copies (hash BLOB UNIQUE, packed BLOB);
    COMMIT";

/// Fewer files are copied faster than git starts.
const WORTH_GIT: usize = 500;
/// The length of a BLAKE3 hash.
const HASH: usize = 32;
/// The file whose first line names the last call.
const LAST: &str = "last";

#[derive(Clone)]
pub struct Version {
    /// 0 if the file could change again without changing its stamp.
    pub stamp: i64,
    pub mode: u32,
    /// Not a link, a pipe or the like.
    pub regular: bool,
    /// The hash of a copy, the name of a git object in hex, or nothing if the content is not kept.
    content: Box<[u8]>,
}

impl Version {
    /// False may still mean the same content, kept in two ways.
    pub fn same(&self, other: &Self) -> bool {
        (self.mode, &self.content) == (other.mode, &other.content) && self.is_kept()
    }

    pub fn is_kept(&self) -> bool {
        !self.content.is_empty()
    }
}

pub struct Copies {
    sql: Connection,
    git: Git,
    root: PathBuf,
    config: Config,
    /// Shared. Copies are removed only by a process that is alone.
    _lock: File,
    last: File,
}

fn folder(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("baseline")
}

/// Whether no other call has used the baseline since `call` did.
pub fn was_last(workspace: &Workspace, call: &str) -> bool {
    let last = std::fs::read_to_string(folder(workspace).join(LAST));
    last.is_ok_and(|it| it.lines().next() == Some(call))
}

impl Copies {
    /// Also gives the versions that were last seen.
    pub fn open(
        workspace: &Workspace,
        config: Config,
    ) -> Fallible<(Self, HashMap<OsString, Version>)> {
        let folder = folder(workspace);
        private_folder(&folder)?;
        let (lock, file) = (File::open(&folder)?, folder.join("files.db"));
        let alone = lock.try_lock().is_ok();
        if !alone {
            lock.lock_shared()?;
        }
        let root = workspace.root.clone();
        let (sql, versions) = match load(&file, &root, alone) {
            Err(_) if alone => {
                std::fs::remove_file(&file)?;
                load(&file, &root, alone)?
            }
            loaded => loaded?,
        };
        lock.lock_shared()?;
        let last = private_file(&folder.join(LAST))?;
        let git = Git::new(root.clone(), folder);
        Ok((
            Self {
                sql,
                git,
                root,
                config,
                _lock: lock,
                last,
            },
            versions,
        ))
    }

    /// Notes that the baseline is the one from just before `call`.
    pub fn precede(&self, call: &str) -> std::io::Result<()> {
        self.last.write_all_at(format!("{call}\n").as_bytes(), 0)
    }

    /// Forgets the files that are `gone`, and keeps those that differ. Only a `baseline` asks git.
    pub fn update(
        &mut self,
        gone: &[&OsStr],
        differing: HashMap<PathBuf, Metadata>,
        baseline: bool,
    ) -> Fallible<Vec<(PathBuf, Version)>> {
        if gone.is_empty() && differing.is_empty() {
            return Ok(Vec::new());
        }
        let limit = MAX_FILE.min(u64::from(self.config.max_file_kb) << 10);
        let keeps = |path: &Path, file: &Metadata| {
            file.is_file() && file.len() <= limit && path.to_str().is_some()
        };
        let in_git = (baseline && differing.len() >= WORTH_GIT).then(|| self.git.clean(&differing));
        let in_git = in_git.and_then(Result::ok).unwrap_or_default();
        let copied = differing
            .iter()
            .filter(|(path, file)| keeps(path, file) && !in_git.contains_key(*path));
        let most = self.config.max_copy_mb;
        if copied.map(|(_, file)| file.len()).sum::<u64>() > u64::from(most) << 20 {
            return Err(format!("more than {most} MB would have to be copied; ignore some files, or raise `shell-changes.max_copy_mb`").into());
        }

        let key = |path: &Path| {
            path.strip_prefix(&self.root)
                .unwrap_or(path)
                .as_os_str()
                .as_bytes()
                .to_vec()
        };
        let sql = self
            .sql
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        for path in gone {
            sql.prepare_cached("DELETE FROM files WHERE path = ?")?
                .execute([key(path.as_ref())])?;
        }
        let mut differing = Vec::from_iter(differing);
        differing.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        let read = |(path, file): &(PathBuf, Metadata), packer: &mut Packer| {
            let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 20 });
            let settled = changed_at(file) + tick < SystemTime::now();
            let copied = keeps(path, file) && !in_git.contains_key(path);
            (settled, copied.then(|| packer.pack(path)).flatten())
        };
        let mut versions = Vec::new();
        pack::each(&differing, read, |(path, file), (settled, copy)| {
            let content: Box<[u8]> = match (copy, in_git.get(path)) {
                (Some((hash, packed)), _) => {
                    sql.prepare_cached("INSERT OR IGNORE INTO copies VALUES (?, ?)")?
                        .execute(params![hash, packed])?;
                    hash.into()
                }
                (None, Some(object)) if keeps(path, file) => object.as_bytes().into(),
                _ => Box::default(),
            };
            let stamp = if settled || content.is_empty() {
                stamp(file)
            } else {
                0
            };
            let mode = file.mode() & 0o777;
            sql.prepare_cached("REPLACE INTO files VALUES (?, ?, ?, ?)")?
                .execute(params![key(path), stamp, mode, &*content])?;
            versions.push((
                path.clone(),
                Version {
                    stamp,
                    mode,
                    regular: file.is_file(),
                    content,
                },
            ));
            Ok(())
        })?;
        sql.commit()?;
        Ok(versions)
    }

    /// Nothing if the content was not kept, or is damaged.
    pub fn read(&mut self, version: &Version) -> Option<Vec<u8>> {
        match version.content.len() {
            0 => None,
            HASH => {
                let mut select = self
                    .sql
                    .prepare_cached("SELECT packed FROM copies WHERE hash = ?")
                    .ok()?;
                let packed: Vec<u8> = select
                    .query_row([&*version.content], |row| row.get(0))
                    .ok()?;
                let bytes = zstd::decode_all(&packed[..]).ok()?;
                (blake3::hash(&bytes) == *version.content).then_some(bytes)
            }
            _ => self.git.read(&version.content).ok(),
        }
    }

    /// Ends a run of reads.
    pub fn rest(&mut self) {
        self.git.rest();
    }
}

fn load(
    file: &Path,
    root: &Path,
    alone: bool,
) -> Fallible<(Connection, HashMap<OsString, Version>)> {
    // If this fails, the file is there already or SQLite names the cause. One that is there must
    // not be opened, as closing it would drop the locks that SQLite holds on it in this process.
    _ = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file);
    let sql = Connection::open(file)?;
    // Another process may be taking its baseline.
    sql.busy_timeout(Duration::from_secs(60))?;
    sql.execute_batch(SCHEMA)?;
    // A file whose content was not kept is looked at again, as the limit may have been raised.
    let versions: HashMap<_, _> = sql
        .prepare("SELECT * FROM files WHERE length(content) > 0")?
        .query_map([], |row| {
            let (path, stamp, mode, content): (Vec<u8>, _, _, Vec<u8>) = row.try_into()?;
            let path = root.join(OsString::from_vec(path)).into_os_string();
            Ok((
                path,
                Version {
                    stamp,
                    mode,
                    regular: true,
                    content: content.into(),
                },
            ))
        })?
        .collect::<Result<_, _>>()?;
    if alone {
        let used = rustc_hash::FxHashSet::from_iter(versions.values().map(|it| &*it.content));
        let sql = sql.unchecked_transaction()?;
        let all = sql
            .prepare("SELECT hash FROM copies")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<Vec<[u8; HASH]>, _>>()?;
        for hash in all.iter().filter(|hash| !used.contains(&hash[..])) {
            sql.prepare_cached("DELETE FROM copies WHERE hash = ?")?
                .execute([hash])?;
        }
        sql.commit()?;
    }
    Ok((sql, versions))
}
