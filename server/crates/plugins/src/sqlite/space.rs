//! What a session takes up, and giving that back.
//!
//! `uses` has the blobs of each session: its large events, and each blob whose hash an event names.
//! A blob is pinned from when it is put until an event names it, so none goes in between.

use rusqlite::{Connection, OptionalExtension, params};

use super::db::Failure;

pub const SCHEMA: &str = "
    CREATE TABLE uses (
        session INTEGER NOT NULL,
        blob INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        PRIMARY KEY (session, blob)
    ) WITHOUT ROWID;
    CREATE TABLE pins (blob INTEGER PRIMARY KEY, count INTEGER NOT NULL);";

/// About what a row takes beside its JSON.
const ROW: i64 = 24;

/// Notes the blobs that an event's JSON names, in whichever field.
pub fn note_names(sql: &Connection, session: i64, seq: i64, json: &str) -> Result<(), Failure> {
    let strings = json.split('"').filter(|it| it.len() == 2 * blake3::OUT_LEN);
    for hash in strings.filter_map(|hex| blake3::Hash::from_hex(hex).ok()) {
        let mut find = sql.prepare_cached("SELECT id FROM blobs WHERE hash = ?")?;
        let blob = find.query_row([hash.as_bytes()], |row| row.get(0));
        if let Some(blob) = blob.optional()? {
            let unpin = "UPDATE pins SET count = count - 1 WHERE blob = ?";
            sql.prepare_cached(unpin)?.execute([blob])?;
            sql.prepare_cached("DELETE FROM pins WHERE blob = ? AND count = 0")?
                .execute([blob])?;
            note_use(sql, session, blob, seq)?;
        }
    }
    Ok(())
}

pub fn pin(sql: &Connection, blob: i64) -> Result<(), Failure> {
    sql.prepare_cached(
        "INSERT INTO pins VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
    )?
    .execute([blob])?;
    Ok(())
}

fn note_use(sql: &Connection, session: i64, blob: i64, seq: i64) -> Result<(), Failure> {
    let mut insert =
        sql.prepare_cached("INSERT INTO uses VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING")?;
    let (statement, third) = match insert.execute([session, blob, seq])? {
        0 => (
            "UPDATE uses SET seq = ?3 WHERE session = ?1 AND blob = ?2 AND seq > ?3",
            seq,
        ),
        _ => (
            "UPDATE sessions SET size = size + ?3 + ifnull((SELECT length(data) FROM blobs WHERE id = ?2), 0) WHERE key = ?1",
            ROW,
        ),
    };
    sql.prepare_cached(statement)?
        .execute([session, blob, third])?;
    Ok(())
}

/// Counts the events since the last call into the session's size and uses. No step pays for this.
pub fn settle(sql: &Connection, session: i64) -> Result<(), Failure> {
    let mut select = sql.prepare_cached(
        "SELECT seq, ifnull(octet_length(body), 0), blob FROM events
         WHERE session = ?1 AND seq > (SELECT sized FROM sessions WHERE key = ?1) ORDER BY seq",
    )?;
    let rows = select.query_map([session], |row| row.try_into())?;
    let rows: Vec<(i64, i64, Option<i64>)> = rows.collect::<Result<_, _>>()?;
    let Some(&(last, ..)) = rows.last() else {
        return Ok(());
    };
    let (mut size, mut noted) = (0, None);
    for (seq, bytes, blob) in rows {
        size += bytes + ROW;
        if let Some(blob) = blob.filter(|blob| noted.replace(*blob) != Some(*blob)) {
            note_use(sql, session, blob, seq)?;
        }
    }
    let update = "UPDATE sessions SET size = size + ?, sized = ?, archived = 0 WHERE key = ?";
    sql.prepare_cached(update)?.execute([size, last, session])?;
    Ok(())
}

/// Takes a settled session's size anew.
pub fn measure(sql: &Connection, session: i64) -> Result<(), Failure> {
    sql.execute(
        "UPDATE sessions SET size =
            (SELECT total(ifnull(octet_length(body), 0) + ?2) FROM events WHERE session = ?1)
            + (SELECT total(length(data)) FROM packs WHERE session = ?1)
            + (SELECT total(length(data) + ?2) FROM uses JOIN blobs ON id = blob WHERE session = ?1)
         WHERE key = ?1",
        params![session, ROW],
    )?;
    Ok(())
}

/// Drops the blobs that only this session used. Its events must be gone.
pub fn release(sql: &Connection, session: i64) -> Result<(), Failure> {
    sql.execute(
        "DELETE FROM blobs WHERE id IN (
            SELECT blob FROM uses WHERE session = ?1
            EXCEPT SELECT blob FROM uses WHERE session != ?1
            EXCEPT SELECT blob FROM pins
            EXCEPT SELECT blob FROM sessions CROSS JOIN events ON session = key AND seq > sized)",
        [session],
    )?;
    sql.execute("DELETE FROM uses WHERE session = ?", [session])?;
    Ok(())
}

/// Gives the free pages back to the file system.
pub fn shrink(sql: &Connection) -> Result<(), Failure> {
    sql.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    Ok(sql.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?)
}
