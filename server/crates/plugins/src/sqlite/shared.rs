//! The one connection that the store and its writers share, opened on first use.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use belay_protocol::{Event, Seq, SessionId};
use belay_seams::{Clock, StoreError, StoreResult, Workspace};
use parking_lot::Mutex;
use rusqlite::OptionalExtension;

use super::db::{self, Db, Failure};
use super::{lineage, rows};

/// Rows that one query reads. The connection is free for writers between two queries.
pub const PAGE: usize = 256;

pub struct Shared {
    pub dir: PathBuf,
    spill_dir: PathBuf,
    pub clock: Arc<dyn Clock>,
    db: Mutex<Option<Db>>,
}

impl Shared {
    pub fn new(workspace: &Workspace, clock: Arc<dyn Clock>) -> Self {
        Self {
            dir: workspace.state_dir(),
            spill_dir: workspace.spill_dir(),
            clock,
            db: Mutex::default(),
        }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Db) -> Result<T, Failure>) -> StoreResult<T> {
        let mut slot = self.db.lock();
        let result = match &mut *slot {
            Some(db) => work(db),
            None => Db::open(&self.dir).and_then(|db| work(slot.insert(db))),
        };
        if let (Err(_), Some(db)) = (&result, &*slot) {
            _ = db::checkpoint_on_close(&db.sql, false);
        }
        result.map_err(|failure| self.explain(failure))
    }

    /// Like `with`, but a workspace that has no log does not get one.
    pub fn query<T: Default>(
        &self,
        work: impl FnOnce(&mut Db) -> Result<T, Failure>,
    ) -> StoreResult<T> {
        match self.db.lock().is_some() || self.dir.join(db::FILE).exists() {
            true => self.with(work),
            false => Ok(T::default()),
        }
    }

    pub fn explain(&self, failure: impl Into<Failure>) -> StoreError {
        StoreError::Failed(failure.into().explain(&self.dir.join(db::FILE)))
    }

    pub fn key(&self, id: &SessionId) -> StoreResult<i64> {
        let key = self.query(|db| {
            let mut select = db
                .sql
                .prepare_cached("SELECT key FROM sessions WHERE id = ?")?;
            Ok(select.query_row([&id.0], |row| row.get(0)).optional()?)
        })?;
        key.ok_or_else(|| StoreError::UnknownSession(id.0.clone()))
    }

    pub fn pick(&self, session: i64, seqs: &[Seq]) -> StoreResult<Vec<Event>> {
        let (mut events, mut unpacker) =
            (Vec::with_capacity(seqs.len()), rows::Unpacker::default());
        for seqs in seqs.chunks(PAGE) {
            let rows = self.with(|db| lineage::pick(db, session, seqs))?;
            for (row, seq) in rows.into_iter().zip(seqs) {
                events.push(unpacker.event(row, *seq).map_err(|e| self.explain(e))?);
            }
        }
        Ok(events)
    }

    /// Removes the documents of the sessions `ids`, and their long outputs but for those through
    /// event `kept`. A file's name is an id, a dash, and for an output the `seq` of its call.
    pub fn remove_files(&self, ids: &str, kept: Seq) {
        for (folder, kept) in [
            (&self.spill_dir, kept),
            (&self.dir.join(crate::shown::FOLDER), 0),
        ] {
            for file in fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = file.file_name().to_string_lossy().into_owned();
                let mut parts = name.split(['-', '.']);
                let (id, seq) = (parts.next(), parts.next().and_then(|seq| seq.parse().ok()));
                if ids.split(' ').any(|it| Some(it) == id) && seq.is_none_or(|seq: Seq| seq > kept)
                {
                    _ = fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path()));
                }
            }
        }
    }
}
