//! The FTS5 index. It is a file of its own that only a search touches, so no step waits for it or
//! pays for it. It holds no text, and can always be made again from the log.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use belay_protocol::{Body, Seq, SessionId, SessionInfo};
use belay_seams::*;
use rusqlite::{Connection, ErrorCode, params};

use super::{HistoryPlugin, words};
use crate::disk::{private_file, private_folder};

const FILE: &str = "search.db";
/// A row's id is its session's key, and then its `seq` in this many bits.
const SEQ_BITS: u32 = 36;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS sessions (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, indexed INTEGER NOT NULL);
    CREATE VIRTUAL TABLE IF NOT EXISTS messages USING fts5(text, content = '', tokenize = 'porter unicode61')";

pub struct Index {
    pub dir: PathBuf,
    pub store: Arc<dyn Store>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl History for Index {
    fn search(&self, words: &str, limit: usize) -> StoreResult<Vec<Hit>> {
        let sessions = self.store.list()?;
        if sessions.is_empty() || words::query(words).is_empty() {
            return Ok(Vec::new());
        }
        self.locked(|file| self.search_locked(file, &sessions, words, limit))
    }

    fn forget(&self) -> StoreResult<()> {
        match self.dir.join(FILE).exists() {
            true => self.locked(|file| Ok(file.set_len(0)?)),
            false => Ok(()),
        }
    }
}

impl Index {
    /// Runs `work` on the index's file, while no other process uses it.
    fn locked<T>(&self, work: impl FnOnce(&File) -> Result<T, Failure>) -> StoreResult<T> {
        self.lock_and(work).map_err(|failure| match failure {
            Failure::Store(error) => error,
            other => StoreError::Failed(format!(
                "cannot use the search index {}: {other}; check the disk's free space, or delete the file to have it made again",
                self.dir.join(FILE).display()
            )),
        })
    }

    fn lock_and<T>(&self, work: impl FnOnce(&File) -> Result<T, Failure>) -> Result<T, Failure> {
        private_folder(&self.dir)?;
        let lock = private_file(&self.dir.join("search.lock"))?;
        lock.lock()?;
        let file = private_file(&self.dir.join(FILE))?;
        let found = work(&file);
        // A child between `fork` and `exec` shares the descriptor, so closing it would not be enough.
        lock.unlock()?;
        found
    }

    fn search_locked(
        &self,
        file: &File,
        sessions: &[SessionInfo],
        words: &str,
        limit: usize,
    ) -> Result<Vec<Hit>, Failure> {
        self.update_and_find(sessions, words, limit)
            .or_else(|failure| match &failure {
                Failure::Sql(error)
                    if matches!(
                        error.sqlite_error_code(),
                        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                    ) =>
                {
                    file.set_len(0)?;
                    self.update_and_find(sessions, words, limit)
                }
                _ => Err(failure),
            })
    }

    fn update_and_find(
        &self,
        sessions: &[SessionInfo],
        words: &str,
        limit: usize,
    ) -> Result<Vec<Hit>, Failure> {
        let mut sql = Connection::open(self.dir.join(FILE))?;
        let update = sql.transaction()?;
        update.execute_batch(SCHEMA)?;
        for session in sessions {
            self.update(&update, session)?;
        }
        update.commit()?;

        let mut select = sql.prepare(&format!(
            "SELECT id, messages.rowid FROM messages JOIN sessions ON key = messages.rowid >> {SEQ_BITS}
             WHERE messages MATCH ? ORDER BY rank, messages.rowid DESC"
        ))?;
        let mut rows = select.query([words::query(words)])?;
        let (mut hits, mut shown) = (Vec::new(), HashSet::new());
        while hits.len() < limit
            && let Some(row) = rows.next()?
        {
            let (session, id): (String, i64) = row.try_into()?;
            let (session, seq) = (SessionId(session), id as Seq & ((1 << SEQ_BITS) - 1));
            if sessions.iter().any(|it| it.id == session)
                && let Some(event) = self.store.event(&session, seq)?
                && let Some((role, text)) = words::of(&event.body)
                // A file that was read ten times is one match.
                && shown.insert(hash(text.as_bytes()))
            {
                let excerpt = words::excerpt(&text, words);
                hits.push(Hit {
                    session,
                    seq,
                    time: event.time,
                    role,
                    excerpt,
                });
            }
        }
        Ok(hits)
    }

    /// Adds the session's events since the last search. A fork's past is found in its base.
    fn update(&self, sql: &Connection, session: &SessionInfo) -> Result<(), Failure> {
        let id = &session.id;
        sql.prepare_cached("INSERT OR IGNORE INTO sessions VALUES (NULL, ?, ?)")?
            .execute(params![id.0, session.shared as i64])?;
        let mut select = sql.prepare_cached("SELECT key, indexed FROM sessions WHERE id = ?")?;
        let (key, indexed): (i64, i64) = select.query_row([&id.0], |row| row.try_into())?;
        let mut insert = sql.prepare_cached("INSERT INTO messages (rowid, text) VALUES (?, ?)")?;
        let (mut last, mut inserted, mut left_out) = (indexed, Ok(0), HashSet::new());
        self.store.scan(id, indexed as Seq, &mut |event| {
            last = event.seq as i64;
            if is_left_out(&event.body) {
                left_out.insert(event.seq);
            }
            let skip = event.parent.is_some_and(|parent| match parent as i64 > indexed {
                true => left_out.contains(&parent),
                false => matches!(self.store.event(id, parent), Ok(Some(it)) if is_left_out(&it.body)),
            });
            if !skip && let Some((_, text)) = words::of(&event.body) {
                inserted = insert.execute(params![key << SEQ_BITS | last, words::spaced(&text)]);
            }
            inserted.is_ok()
        })?;
        inserted?;
        if last > indexed {
            sql.execute("UPDATE sessions SET indexed = ? WHERE key = ?", [last, key])?;
        }
        Ok(())
    }
}

/// Whether the answer to an event stays out of the index.
fn is_left_out(body: &Body) -> bool {
    match body {
        Body::ToolCall(call) => call.name == HistoryPlugin::NAME,
        Body::SideRequest(request) => request.purpose != "summary",
        _ => false,
    }
}
