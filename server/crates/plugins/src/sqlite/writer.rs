//! A session's one writer, which holds its lock.

use std::fs::File;
use std::sync::Arc;

use belay_protocol::Event;
use belay_seams::{Snapshot, StoreResult, Writer};
use rusqlite::Connection;

use super::db::{Failure, writing};
use super::rows::Packer;
use super::{Shared, listing, snapshots, unreviewed};

pub struct SessionWriter {
    pub(super) shared: Arc<Shared>,
    pub key: i64,
    pub lock: File,
}

/// Writes an event, and keeps the indexes up with it.
pub fn append(
    sql: &Connection,
    packer: &mut Packer,
    session: i64,
    event: &Event,
) -> Result<(), Failure> {
    packer.insert(sql, session, event)?;
    unreviewed::note(sql, session, event)?;
    listing::note(sql, session, event)
}

impl Writer for SessionWriter {
    fn commit(&self, events: &[Arc<Event>]) -> StoreResult<()> {
        self.shared.with(|db| {
            let sql = writing(&mut db.sql)?;
            for event in events {
                append(&sql, &mut db.packer, self.key, event)?;
            }
            Ok(sql.commit()?)
        })
    }

    fn save(&self, snapshot: &Snapshot) -> StoreResult<()> {
        self.shared
            .with(|db| snapshots::save(db, self.key, snapshot))
    }

    fn sync(&self) -> StoreResult<()> {
        let wal = self.shared.with(|db| Ok(db.wal.clone()))?;
        wal.sync_data().map_err(|error| self.shared.explain(error))
    }
}

impl Drop for SessionWriter {
    /// A child between `fork` and `exec` shares the descriptor, so closing it would not be enough.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
