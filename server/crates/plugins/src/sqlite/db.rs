//! Opening the database, and saying what is wrong when that or a query fails.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use super::archive::{self, Unpacked};
use super::rows::Packer;
use super::{snapshots, space, unreviewed};

pub const FILE: &str = "log.db";
const FORMAT: i64 = 1;

const SCHEMA: &str = "
    CREATE TABLE sessions (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        title TEXT NOT NULL,
        created INTEGER NOT NULL,
        updated INTEGER NOT NULL,
        base INTEGER,
        shared INTEGER NOT NULL DEFAULT 0,
        size INTEGER NOT NULL DEFAULT 0,
        sized INTEGER NOT NULL DEFAULT 0,
        archived INTEGER NOT NULL DEFAULT 0,
        total TEXT,
        parent INTEGER,
        called INTEGER,
        former TEXT NOT NULL DEFAULT ''
    );
    CREATE TABLE events (
        session INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        time INTEGER NOT NULL,
        parent INTEGER,
        body TEXT,
        blob INTEGER,
        PRIMARY KEY (session, seq)
    ) WITHOUT ROWID;
    CREATE TABLE blobs (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);";

pub struct Db {
    pub sql: Connection,
    pub packer: Packer,
    pub unpacked: Unpacked,
    /// SQLite syncs only around checkpoints here. Syncing its write-ahead log ourselves gives the
    /// durability of `synchronous = FULL` when it is needed, without holding up other sessions.
    pub wal: Arc<File>,
}

impl Db {
    pub fn open(dir: &Path) -> Result<Self, Failure> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(dir.join("locks"))?;
        // SQLite does not wait for a second process that is also switching to WAL.
        let opening = lock_file(dir, "open")?;
        opening.lock()?;
        let path = dir.join(FILE);
        if !path.exists() {
            private().open(&path)?;
        }
        let sql = Connection::open(&path)?;
        checkpoint_on_close(&sql, false)?;
        // Without this, SQLite compiles a query over a range anew each time that its bounds change.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        sql.busy_timeout(Duration::from_secs(30))?;
        match sql.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 if sql.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| {
                row.get(0)
            })? =>
            {
                sql.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
                sql.pragma_update(None, "journal_mode", "WAL")?;
                sql.execute_batch(&format!(
                    "BEGIN; {SCHEMA} {} {} {} {}; PRAGMA user_version = {FORMAT}; COMMIT",
                    archive::SCHEMA,
                    space::SCHEMA,
                    snapshots::SCHEMA,
                    unreviewed::SCHEMA
                ))?;
            }
            FORMAT => {}
            newer if newer > FORMAT => return Err(Failure::Newer(newer)),
            _ => return Err(Failure::Damaged("it is not a belay log".into())),
        }
        // `FAST` wipes what leaves a page that is written anyway. A delete cuts the free pages off.
        sql.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512;
            PRAGMA secure_delete = FAST",
        )?;
        sql.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        sql.set_prepared_statement_cache_capacity(32);
        let wal = Arc::new(File::open(dir.join(format!("{FILE}-wal")))?);
        checkpoint_on_close(&sql, true)?;
        opening.unlock()?;
        Ok(Self {
            sql,
            packer: Packer::default(),
            unpacked: Unpacked::default(),
            wal,
        })
    }

    pub fn check(&self) -> Result<(), Failure> {
        let first: String = self
            .sql
            .query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        match first.as_str() {
            "ok" => Ok(()),
            _ => Err(Failure::Damaged(
                first.lines().last().unwrap_or_default().into(),
            )),
        }
    }
}

pub fn writing(sql: &mut Connection) -> rusqlite::Result<Transaction<'_>> {
    sql.transaction_with_behavior(TransactionBehavior::Immediate)
}

/// Closing copies the write-ahead log into the database. One that is refused or has failed is spared that.
pub fn checkpoint_on_close(sql: &Connection, wanted: bool) -> rusqlite::Result<bool> {
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !wanted)
}

/// Whether `dir` could be made, found out without making it.
pub fn can_create(dir: &Path) -> io::Result<()> {
    let nearest = dir.ancestors().find(|it| it.exists()).unwrap_or(dir);
    Ok(rustix::fs::access(
        nearest.join("."),
        rustix::fs::Access::WRITE_OK,
    )?)
}

fn private() -> std::fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

pub fn lock_path(dir: &Path, name: &str) -> PathBuf {
    dir.join("locks").join(name)
}

pub fn lock_file(dir: &Path, name: &str) -> io::Result<File> {
    private().open(lock_path(dir, name))
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("format {0}")]
    Newer(i64),
    #[error("the session has been deleted")]
    Deleted,
}

impl Failure {
    pub fn explain(&self, file: &Path) -> String {
        let file = file.display();
        let code = match self {
            Self::Sql(error) => error.sqlite_error_code(),
            Self::Io(error) if error.kind() == io::ErrorKind::StorageFull => {
                Some(ErrorCode::DiskFull)
            }
            Self::Damaged(_) => Some(ErrorCode::DatabaseCorrupt),
            _ => None,
        };
        match (self, code) {
            (Self::Deleted, _) => self.to_string(),
            (Self::Newer(format), _) => format!(
                "the log {file} has format {format}, and this belay reads format {FORMAT}; upgrade belay"
            ),
            (_, Some(ErrorCode::DiskFull)) => {
                format!("the disk that holds the log {file} is full; free some space, then resume")
            }
            (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) => format!(
                "the log {file} is damaged ({self}) and was left as it is; restore it, or move it away to start afresh"
            ),
            _ => format!(
                "cannot use the log {file}: {self}; check the disk's free space and the folder's permissions"
            ),
        }
    }
}
