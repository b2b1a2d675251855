//! The index of writes and decisions by file, so that review reads no session as a whole.

use belay_protocol::{Event, Seq, SessionId};
use belay_seams::{FileRecord, file_of};
use rusqlite::{Connection, params};

use super::db::Failure;

pub const SCHEMA: &str = "
    CREATE TABLE unreviewed (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path TEXT NOT NULL,
        session INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        UNIQUE (path, session, seq)
    )";

pub fn note(sql: &Connection, session: i64, event: &Event) -> Result<(), Failure> {
    if let Some(path) = file_of(&event.body) {
        let mut insert = sql.prepare_cached("INSERT INTO unreviewed VALUES (NULL, ?, ?, ?)")?;
        insert.execute(params![path, session, event.seq as i64])?;
    }
    Ok(())
}

pub fn records(sql: &Connection, path: &str) -> Result<Vec<FileRecord>, Failure> {
    let mut select = sql.prepare_cached(
        "SELECT u.id, s.id, seq FROM unreviewed u JOIN sessions s ON key = session
         WHERE path = ? ORDER BY u.id",
    )?;
    let records = select.query_map([path], |row| {
        let (order, session, seq): (i64, _, i64) = row.try_into()?;
        Ok(FileRecord {
            order: order as u64,
            session: SessionId(session),
            seq: seq as Seq,
        })
    })?;
    Ok(records.collect::<Result<_, _>>()?)
}

pub fn files(sql: &Connection) -> Result<Vec<String>, Failure> {
    let mut select = sql.prepare_cached("SELECT DISTINCT path FROM unreviewed ORDER BY path")?;
    Ok(select
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub fn forget(sql: &Connection, path: &str, order: u64) -> Result<(), Failure> {
    let delete = "DELETE FROM unreviewed WHERE path = ? AND id <= ?";
    sql.execute(delete, params![path, order as i64])?;
    Ok(())
}
