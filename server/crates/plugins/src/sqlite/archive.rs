//! The archive: runs of an idle session's rows, compressed together into packs. Readers do not
//! see the difference, and a session that is resumed goes on with plain rows after its packs.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, params};

use super::db::{Db, Failure, writing};
use super::rows::{Record, unpack};
use super::space;

pub const SCHEMA: &str = "
    CREATE TABLE packs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session INTEGER NOT NULL,
        first INTEGER NOT NULL,
        last INTEGER NOT NULL,
        data BLOB NOT NULL
    );
    CREATE INDEX packs_in_order ON packs (session, last);";

/// Few enough that reading one event stays quick.
const PACK_ROWS: i64 = 2048;
const LEVEL: i32 = 9;

#[derive(Clone, Copy)]
pub struct Pack {
    id: i64,
    pub first: i64,
    pub last: i64,
}

/// The pack that holds `seq`, or else the first one after it.
pub fn next(sql: &Connection, session: i64, seq: i64) -> Result<Option<Pack>, Failure> {
    let mut select = sql.prepare_cached(
        "SELECT id, first, last FROM packs WHERE session = ? AND last >= ? ORDER BY last LIMIT 1",
    )?;
    let found = select.query_row([session, seq], |row| row.try_into());
    Ok(found
        .optional()?
        .map(|(id, first, last)| Pack { id, first, last }))
}

/// The pack that was read last. A pack never changes, and its id is not used again.
#[derive(Default)]
pub struct Unpacked(i64, Vec<Record>);

impl Unpacked {
    pub fn records(
        &mut self,
        sql: &Connection,
        pack: Pack,
        seqs: RangeInclusive<i64>,
        limit: usize,
    ) -> Result<Vec<Record>, Failure> {
        if self.0 != pack.id {
            *self = Self(pack.id, read(sql, pack)?);
        }
        let from = self.1.partition_point(|record| record.0 < *seqs.start());
        let wanted = self.1[from..]
            .iter()
            .take_while(|record| seqs.contains(&record.0));
        Ok(wanted.take(limit).cloned().collect())
    }
}

fn read(sql: &Connection, pack: Pack) -> Result<Vec<Record>, Failure> {
    let select = "SELECT data FROM packs WHERE id = ?";
    let data: Vec<u8> = sql.query_row(select, [pack.id], |row| row.get(0))?;
    let json = unpack(&data);
    json.and_then(|json| serde_json::from_slice(&json).map_err(|error| error.to_string()))
        .map_err(|why| Failure::Damaged(format!("the archive from event {}: {why}", pack.first)))
}

fn write(sql: &Connection, session: i64, records: &[Record]) -> Result<(), Failure> {
    let (Some(first), Some(last)) = (records.first(), records.last()) else {
        return Ok(());
    };
    let json = serde_json::to_vec(records).map_err(std::io::Error::from)?;
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    let data = compressor.compress(&json)?;
    let insert = "INSERT INTO packs VALUES (NULL, ?, ?, ?, ?)";
    sql.execute(insert, params![session, first.0, last.0, data])?;
    Ok(())
}

/// Makes a pack end at `at`, and drops the rest of it.
pub fn cut(sql: &Connection, session: i64, at: i64) -> Result<(), Failure> {
    if let Some(pack) = next(sql, session, at + 1)?.filter(|pack| pack.first <= at) {
        let mut records = read(sql, pack)?;
        records.retain(|record| record.0 <= at);
        sql.execute("DELETE FROM packs WHERE id = ?", [pack.id])?;
        write(sql, session, &records)?;
    }
    Ok(())
}

/// Makes one pack of a session last used before `time`. False if there is no such session.
pub fn pack_one(db: &mut Db, time: u64) -> Result<bool, Failure> {
    let idle = "SELECT key FROM sessions WHERE NOT archived AND updated < ? LIMIT 1";
    let idle = db.sql.query_row(idle, [time as i64], |row| row.get(0));
    let Some(session) = idle.optional()? else {
        return Ok(false);
    };
    let sql = writing(&mut db.sql)?;
    space::settle(&sql, session)?;
    let mut records: Vec<Record> = sql
        .prepare_cached(
            "SELECT seq, time, parent, body, blob FROM events WHERE session = ? ORDER BY seq LIMIT ?",
        )?
        .query_map([session, PACK_ROWS], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let found = records.len();
    // Rows that a fork has inherited may lie on both sides of its own packs.
    let gap = records.windows(2).position(|it| it[0].0 + 1 != it[1].0);
    records.truncate(gap.map_or(found, |at| at + 1));
    write(&sql, session, &records)?;
    let last = records.last().map_or(0, |record| record.0);
    let delete = "DELETE FROM events WHERE session = ? AND seq <= ?";
    sql.execute(delete, [session, last])?;
    if gap.is_none() && found < PACK_ROWS as usize {
        sql.execute("UPDATE sessions SET archived = 1 WHERE key = ?", [session])?;
        space::measure(&sql, session)?;
    }
    sql.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    sql.commit()?;
    Ok(true)
}
