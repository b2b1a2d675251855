//! How forks share a past. A session's first `shared` events are read from its `base`, which holds
//! the last of them itself. When a base is deleted, the fork that shares the most inherits them.

use belay_protocol::{Seq, SessionId};
use rusqlite::{Connection, OptionalExtension, params};

use super::archive::Unpacked;
use super::db::{Db, Failure};
use super::rows::{self, Record, Row};
use super::{archive, space};

pub fn base_of(sql: &Connection, session: i64) -> Result<(i64, i64), Failure> {
    let mut select =
        sql.prepare_cached("SELECT ifnull(base, 0), shared FROM sessions WHERE key = ?")?;
    let found = select.query_row([session], |row| row.try_into());
    found.optional()?.ok_or(Failure::Deleted)
}

/// The session that holds event `seq` of `session`, and for an ancestor the last event it lends.
fn holder(sql: &Connection, mut session: i64, seq: i64) -> Result<(i64, Option<i64>), Failure> {
    let mut end = None;
    loop {
        match base_of(sql, session)? {
            (base, shared) if seq <= shared => (session, end) = (base, Some(shared)),
            _ => return Ok((session, end)),
        }
    }
}

/// A run of a session's events that lie in one place.
struct Run {
    holder: i64,
    pack: Option<archive::Pack>,
    /// `None` for the session's own latest rows.
    last: Option<i64>,
}

impl Run {
    fn at(sql: &Connection, session: i64, seq: i64) -> Result<Self, Failure> {
        let (holder, lent) = holder(sql, session, seq)?;
        let (pack, end) = match archive::next(sql, holder, seq)? {
            Some(pack) if pack.first <= seq => (Some(pack), Some(pack.last)),
            later => (None, later.map(|pack| pack.first - 1)),
        };
        let last = lent.into_iter().chain(end).min();
        Ok(Self { holder, pack, last })
    }

    fn read(
        &self,
        sql: &Connection,
        unpacked: &mut Unpacked,
        from: i64,
        limit: usize,
    ) -> Result<Vec<Record>, Failure> {
        let seqs = from..=self.last.unwrap_or(i64::MAX);
        match self.pack {
            Some(pack) => unpacked.records(sql, pack, seqs, limit),
            None => rows::page(sql, self.holder, seqs, limit),
        }
    }
}

/// Up to `limit` rows after `after`, wherever they lie, and whether more may follow.
pub fn page(
    db: &mut Db,
    session: i64,
    after: Seq,
    limit: usize,
) -> Result<(Vec<Row>, bool), Failure> {
    let Ok(next) = i64::try_from(after.saturating_add(1)) else {
        return Ok((Vec::new(), false));
    };
    // One view of the tables, as another process may be packing or deleting.
    let sql = db.sql.transaction()?;
    let run = Run::at(&sql, session, next)?;
    let records = run.read(&sql, &mut db.unpacked, next, limit)?;
    let more = records.len() == limit || run.last.is_some();
    match records.is_empty() && more {
        true => Err(Failure::Damaged(format!("event {next}: it is missing"))),
        false => Ok((rows::with_data(&sql, records)?, more)),
    }
}

/// The rows of `seqs`, which ascend, as far as the log goes.
pub fn pick(db: &mut Db, session: i64, seqs: &[Seq]) -> Result<Vec<Row>, Failure> {
    let sql = db.sql.transaction()?;
    let (mut records, mut known) = (Vec::new(), None::<Run>);
    for seq in seqs.iter().map_while(|seq| i64::try_from(*seq).ok()) {
        let run = match known.take() {
            Some(run) if run.last.is_none_or(|last| seq <= last) => run,
            _ => Run::at(&sql, session, seq)?,
        };
        records.extend(run.read(&sql, &mut db.unpacked, seq, 1)?);
        known = Some(run);
    }
    rows::with_data(&sql, records)
}

/// Adds the session `id`, which shares the events of `from` through `at`, and returns its key.
pub fn branch(
    sql: &Connection,
    id: &SessionId,
    from: i64,
    at: Seq,
    now: u64,
) -> Result<i64, Failure> {
    let (base, _) = holder(sql, from, at as i64)?;
    sql.execute(
        "INSERT INTO sessions (id, title, created, updated, base, shared, sized)
         SELECT ?1, title, ?2, ?2, ?3, ?4, ?4 FROM sessions WHERE key = ?5",
        params![id.0, now as i64, base, at as i64, from],
    )?;
    Ok(sql.last_insert_rowid())
}

pub fn parent(sql: &Connection, id: &SessionId) -> Result<Option<(SessionId, Seq)>, Failure> {
    let mut select = sql.prepare_cached(
        "SELECT p.id, s.called FROM sessions s JOIN sessions p ON p.key = s.parent WHERE s.id = ?",
    )?;
    let found = select.query_row([&id.0], |row| <(String, i64)>::try_from(row));
    Ok((found.optional()?).map(|(id, call)| (SessionId(id), call as Seq)))
}

/// Hands the subagents whose calls a fork of `session` shares to that fork, and gives the others.
pub fn orphans(sql: &Connection, session: i64) -> Result<Vec<SessionId>, Failure> {
    sql.execute(
        "UPDATE sessions SET parent = fork.key
         FROM (SELECT key, shared FROM sessions WHERE base = ?1 AND parent IS NULL
               ORDER BY shared DESC LIMIT 1) fork
         WHERE sessions.parent = ?1 AND sessions.called <= fork.shared",
        [session],
    )?;
    let mut select = sql.prepare("SELECT id FROM sessions WHERE parent = ?")?;
    let ids = select.query_map([session], |row| row.get(0).map(SessionId))?;
    Ok(ids.collect::<Result<_, _>>()?)
}

/// Removes a session. Returns its id and those of the deleted sessions whose events it had
/// inherited, with spaces between, and the last of its events that a fork still has, or 0.
pub fn delete(db: &mut Db, session: i64) -> Result<(String, Seq), Failure> {
    let sql = super::db::writing(&mut db.sql)?;
    let ids = "SELECT id || former FROM sessions WHERE key = ?";
    let ids: String = sql.query_row(ids, [session], |row| row.get(0))?;
    space::settle(&sql, session)?;
    let heir = "SELECT key, shared FROM sessions WHERE base = ? ORDER BY shared DESC LIMIT 1";
    let heir: Option<(i64, i64)> = sql
        .query_row(heir, [session], |row| row.try_into())
        .optional()?;
    if let Some((heir, at)) = heir {
        space::settle(&sql, heir)?;
        archive::cut(&sql, session, at)?;
        for statement in [
            "UPDATE events SET session = ?2 WHERE session = ?1 AND seq <= ?3",
            "UPDATE packs SET session = ?2 WHERE session = ?1 AND last <= ?3",
            "UPDATE OR IGNORE snapshots SET session = ?2 WHERE session = ?1 AND seq <= ?3",
            "UPDATE OR REPLACE uses SET session = ?2 WHERE session = ?1 AND seq <= ?3",
            "UPDATE sessions SET base = ?2 WHERE base = ?1 AND shared <= ?3",
            "UPDATE sessions SET (base, shared) = (SELECT base, shared FROM sessions WHERE key = ?1),
             archived = 0 WHERE key = ?2 AND shared = ?3",
        ] {
            sql.execute(statement, [session, heir, at])?;
        }
        let inherit = "UPDATE sessions SET former = former || ' ' || ? WHERE key = ?";
        sql.execute(inherit, params![ids, heir])?;
        space::measure(&sql, heir)?;
    }
    for table in ["events", "packs", "snapshots", "unreviewed"] {
        sql.execute(&format!("DELETE FROM {table} WHERE session = ?"), [session])?;
    }
    space::release(&sql, session)?;
    sql.execute("DELETE FROM sessions WHERE key = ?", [session])?;
    sql.commit()?;
    space::shrink(&db.sql)?;
    Ok((ids, heir.map_or(0, |(_, at)| at as Seq)))
}
