//! What a list of sessions shows, kept up as events are written so that listing reads no events.

use belay_protocol::{Body, Event, SessionId, SessionInfo, Total};
use belay_session::{Title, add_total, add_usage, total_text};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};

use super::db::Failure;

pub fn note(sql: &Connection, session: i64, event: &Event) -> Result<(), Failure> {
    let title = Title::of(&event.body);
    if title.is_some() || matches!(event.body, Body::TurnEnd(_)) {
        let (text, set) = title.map(|it| (it.text, it.set)).unwrap_or_default();
        let touch = "UPDATE sessions SET updated = ?2, title = iif(?4 OR title = '', ?3, title) WHERE key = ?1";
        sql.prepare_cached(touch)?
            .execute(params![session, event.time as i64, text, set])?;
        super::space::settle(sql, session)?;
    }
    if let Body::SessionParent(parent) = &event.body {
        let link = "UPDATE sessions SET parent = (SELECT key FROM sessions WHERE id = ?2), called = ?3 WHERE key = ?1";
        sql.prepare_cached(link)?.execute(params![
            session,
            parent.session.0,
            parent.call as i64
        ])?;
    }
    let so_far = || {
        let mut select = sql.prepare_cached("SELECT total FROM sessions WHERE key = ?")?;
        select.query_row([session], |row| Ok(parse(row.get_ref(0)?)))
    };
    let total = match &event.body {
        Body::TurnEnd(end) => end.totals.map(|totals| totals.session),
        Body::SessionFork(_) => Some(Total::default()),
        // No turn's end need follow, as after `/compact`.
        Body::SideAnswer(side) if side.usage.is_some() => Some(add_usage(so_far()?, side.usage)),
        Body::SubagentUsage(spent) => Some(add_total(so_far()?, spent.total)),
        _ => None,
    };
    if let Some(total) = total {
        sql.prepare_cached("UPDATE sessions SET total = ?2 WHERE key = ?1")?
            .execute(params![session, serde_json::json!(total).to_string()])?;
    }
    Ok(())
}

pub fn all(sql: &Connection, subagents: bool) -> Result<Vec<SessionInfo>, Failure> {
    let mut select = sql.prepare(
        "SELECT id, title, created, updated, total, size, archived, shared,
            iif(base IS NULL, NULL, (SELECT id FROM sessions b WHERE b.key = s.base))
         FROM sessions s WHERE ? OR parent IS NULL ORDER BY key DESC",
    )?;
    let sessions = select.query_map([subagents], |row| {
        let number = |column| row.get::<_, i64>(column).map(|it| it as u64);
        let total = parse(row.get_ref(4)?);
        Ok(SessionInfo {
            id: SessionId(row.get(0)?),
            title: row.get(1)?,
            created: number(2)?,
            updated: number(3)?,
            usage: total_text(&total),
            total,
            size: number(5)?,
            archived: row.get(6)?,
            shared: number(7)?,
            base: row.get::<_, Option<_>>(8)?.map(SessionId),
        })
    })?;
    // SQLite would sort by copying every row, and through a temporary file.
    let mut sessions: Vec<_> = sessions.collect::<Result<_, _>>()?;
    sessions.sort_by_cached_key(|it| std::cmp::Reverse(it.updated));
    Ok(sessions)
}

fn parse(total: ValueRef) -> Total {
    let total = total
        .as_str()
        .ok()
        .and_then(|json| serde_json::from_str(json).ok());
    total.unwrap_or_default()
}
