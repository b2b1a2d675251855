//! Where snapshots are kept. A fork has those of the past that it shares. Earlier ones stay, as
//! forks and the requests of earlier steps start from them.

use belay_seams::Snapshot;
use rusqlite::{Connection, OptionalExtension, params};

use super::db::{Db, Failure, writing};
use super::lineage::base_of;
use super::rows::unpack;

pub const SCHEMA: &str = "
    CREATE TABLE snapshots (
        session INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        step INTEGER NOT NULL,
        version TEXT NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (session, seq)
    ) WITHOUT ROWID;";

/// A later one is there only if it was of no use, so it goes.
pub fn save(db: &mut Db, session: i64, snapshot: &Snapshot) -> Result<(), Failure> {
    let data = db.packer.compress(&snapshot.data)?;
    let (seq, step, version) = (snapshot.seq as i64, snapshot.step as i64, snapshot.version);
    let sql = writing(&mut db.sql)?;
    let stale = "DELETE FROM snapshots WHERE session = ? AND (seq >= ? OR version != ?)";
    sql.execute(stale, params![session, seq, version])?;
    let insert = "INSERT INTO snapshots VALUES (?, ?, ?, ?, ?)";
    sql.execute(insert, params![session, seq, step, version, data])?;
    Ok(sql.commit()?)
}

pub fn latest(
    sql: &Connection,
    mut session: i64,
    version: &str,
    step: u64,
) -> Result<Option<Vec<u8>>, Failure> {
    let mut select = sql.prepare(
        "SELECT data FROM snapshots WHERE session = ? AND seq <= ? AND step <= ? AND version = ?
         ORDER BY seq DESC LIMIT 1",
    )?;
    let (mut last, step) = (i64::MAX, step.try_into().unwrap_or(i64::MAX));
    while last > 0 {
        let wanted = params![session, last, step, version];
        let found: Option<Vec<u8>> = select.query_row(wanted, |row| row.get(0)).optional()?;
        if let Some(data) = found {
            return Ok(unpack(&data).ok());
        }
        let (base, shared) = base_of(sql, session)?;
        (session, last) = (base, last.min(shared));
    }
    Ok(None)
}
