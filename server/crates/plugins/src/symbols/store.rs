//! The index on disk: a cache that several processes may share. It holds positions and hashes of
//! names, and no text. A row never changes, and its id is never used again.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use rustc_hash::FxHashSet;

use super::Fallible;
use super::grammar::Kind;
use super::source::{Definition, Flaw, Parsed, Source};
use crate::disk::private_folder;

/// Goes up with any change to the schema, the keys, the packing, or what counts as a definition.
const VERSION: i32 = 2;
const FILE: &str = "index.db";

const SCHEMA: &str = "
    CREATE TABLE files (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, stamp INTEGER);
    CREATE TABLE parses (id INTEGER PRIMARY KEY, packed BLOB);
    CREATE VIRTUAL TABLE keys USING fts5(
        key, content = '', contentless_delete = 1, detail = none, tokenize = ascii)";

/// The key of files that could not be read.
pub const UNREAD: u64 = 0;

/// What is kept of one file.
pub struct Entry {
    keys: String,
    packed: Vec<u8>,
}

impl Entry {
    pub fn new(path: &Path, text: Result<Vec<u8>, String>) -> Self {
        let (keys, packed) = match text.map(|text| Source::parse(path, text)) {
            Ok(source) => (source.keys(), pack(&source)),
            Err(_) => (vec![UNREAD], Vec::new()),
        };
        let keys = tokens(&keys, " ");
        Self { keys, packed }
    }
}

pub struct Store {
    pub sql: Connection,
}

impl Store {
    pub fn open(folder: &Path) -> Fallible<Self> {
        private_folder(folder)?;
        // SQLite does not wait for another process that is also switching to its write-ahead log.
        let alone = std::fs::File::open(folder)?;
        alone.lock()?;
        let sql = Connection::open(folder.join(FILE))?;
        sql.busy_timeout(Duration::from_secs(10))?;
        sql.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        // Closing would copy the whole log into the database, and hold up belay's exit.
        let no_checkpoint = rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
        sql.set_db_config(no_checkpoint, true)?;
        match sql.query_row("PRAGMA user_version", [], |row| row.get::<_, i32>(0))? {
            0 => sql.execute_batch(&format!(
                "BEGIN; {SCHEMA}; PRAGMA user_version = {VERSION}; COMMIT"
            ))?,
            VERSION => {}
            _ => return Err("it is of another version".into()),
        }
        Ok(Self { sql })
    }

    pub fn discard(folder: &Path) {
        for suffix in ["-wal", "-shm", ""] {
            _ = std::fs::remove_file(folder.join(format!("{FILE}{suffix}")));
        }
    }

    pub fn write(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.sql, TransactionBehavior::Immediate)
    }

    /// Changes when another process has written.
    pub fn edition(&self) -> rusqlite::Result<i64> {
        (self.sql).query_row("PRAGMA data_version", [], |row| row.get(0))
    }

    /// Gives each row's path, id and stamp.
    pub fn each(&self, mut visit: impl FnMut(&Path, i64, i64)) -> Fallible<()> {
        let mut select = self.sql.prepare("SELECT path, id, stamp FROM files")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let path = OsStr::from_bytes(row.get_ref(0)?.as_blob()?);
            visit(path.as_ref(), row.get(1)?, row.get(2)?);
        }
        Ok(())
    }

    pub fn remove(&self, path: &Path) -> rusqlite::Result<()> {
        let delete = "DELETE FROM files WHERE path = ? RETURNING id";
        let id = (self.sql.prepare_cached(delete)?)
            .query_row([path.as_os_str().as_bytes()], |row| row.get::<_, i64>(0));
        if let Some(id) = id.optional()? {
            (self.sql.prepare_cached("DELETE FROM parses WHERE id = ?")?).execute([id])?;
            (self
                .sql
                .prepare_cached("DELETE FROM keys WHERE rowid = ?")?)
            .execute([id])?;
        }
        Ok(())
    }

    /// The path must have no row. Gives the new one's id.
    pub fn add(&self, path: &Path, stamp: i64, entry: &Entry) -> rusqlite::Result<i64> {
        let insert = |statement| self.sql.prepare_cached(statement);
        let id = insert("INSERT INTO files (path, stamp) VALUES (?, ?)")?
            .insert(params![path.as_os_str().as_bytes(), stamp])?;
        insert("INSERT INTO parses VALUES (?, ?)")?.execute(params![id, entry.packed])?;
        insert("INSERT INTO keys (rowid, key) VALUES (?, ?)")?.execute(params![id, entry.keys])?;
        Ok(id)
    }

    /// The rows that have any of the keys.
    pub fn having(&self, keys: &[u64]) -> rusqlite::Result<FxHashSet<i64>> {
        (self.sql)
            .prepare_cached("SELECT rowid FROM keys WHERE keys MATCH ?")?
            .query_map([tokens(keys, " OR ")], |row| row.get(0))?
            .collect()
    }

    /// The row's parse, if it was made from this text.
    pub fn parsed(&self, id: i64, text: &[u8]) -> rusqlite::Result<Option<Parsed>> {
        let packed = (self.sql)
            .prepare_cached("SELECT packed FROM parses WHERE id = ?")?
            .query_row([id], |row| row.get::<_, Vec<u8>>(0));
        Ok(packed.optional()?.and_then(|it| unpack(&it, text)))
    }
}

fn tokens(keys: &[u64], separator: &str) -> String {
    let mut tokens = String::with_capacity(keys.len() * 11);
    for key in keys {
        let separator = if tokens.is_empty() { "" } else { separator };
        _ = write!(tokens, "{separator}{key:x}");
    }
    tokens
}

/// The text's hash, and then numbers, compressed. A file that is too large to parse needs neither.
fn pack(Source { text, parsed }: &Source) -> Vec<u8> {
    if parsed.flaw == Flaw::Large {
        return Vec::new();
    }
    let mut numbers = vec![parsed.flaw as usize, parsed.definitions.len()];
    for it in &parsed.definitions {
        numbers.extend([it.kind as usize, it.parent.map_or(0, |it| it + 1)]);
        numbers.extend(
            [&it.name, &it.owner, &it.whole]
                .map(|it| [it.start, it.end])
                .concat(),
        );
    }
    numbers.extend(parsed.silent.iter().flat_map(|it| [it.start, it.end]));
    let bytes = Vec::from_iter(numbers.iter().flat_map(|it| (*it as u32).to_le_bytes()));
    let packed = zstd::bulk::compress(&bytes, 1).unwrap_or_default();
    [&blake3::hash(text).as_bytes()[..], &packed].concat()
}

fn unpack(packed: &[u8], text: &[u8]) -> Option<Parsed> {
    let (hash, packed) = packed.split_first_chunk::<32>()?;
    if blake3::hash(text) != *hash {
        return None;
    }
    let bytes = zstd::decode_all(packed).ok()?;
    let numbers = bytes.as_chunks::<4>().0.iter();
    let numbers = Vec::from_iter(numbers.map(|it| u32::from_le_bytes(*it) as usize));
    let ([flaw, count], rest) = numbers.split_first_chunk::<2>()?;
    let (definitions, silent) = rest.split_at_checked(count * 8)?;
    let definitions = definitions.as_chunks::<8>().0.iter().enumerate();
    let definitions = definitions.map(|(at, &[kind, parent, a, b, c, d, e, f])| {
        Some(Definition {
            kind: Kind::ALL.get(kind)?.0,
            parent: parent.checked_sub(1).filter(|it| *it < at),
            name: text.get(a..b).map(|_| a..b)?,
            owner: c..d,
            whole: e..f,
        })
    });
    Some(Parsed {
        flaw: Flaw::ALL.get(*flaw)?.0,
        definitions: definitions.collect::<Option<_>>()?,
        silent: Vec::from_iter(silent.as_chunks::<2>().0.iter().map(|[a, b]| *a..*b)),
    })
}
