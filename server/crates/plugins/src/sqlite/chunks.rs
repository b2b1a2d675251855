//! Keeps a streamed answer's text once. When its message has become a blob, each chunk's row is
//! written anew as a slice of that message.

use belay_protocol::{AssistantChunk, AssistantMessage, Body, ChunkKind};
use rusqlite::{Connection, params};

use super::db::Failure;
use super::rows::{self, Record};

/// A kind of text, and a range of its bytes. As JSON it starts with `[`, which no other row does.
type Slice = (ChunkKind, usize, usize);

/// Fewer freed bytes are left for the next events to fill.
const WORTH_SHRINKING: usize = 16 << 10;

fn text(message: &AssistantMessage, kind: ChunkKind) -> &str {
    match kind {
        ChunkKind::Text => &message.text,
        ChunkKind::Reasoning => &message.reasoning,
    }
}

/// Goes back from the log's end for as long as the chunks spell `message`. Rows that are already
/// counted into the session's size and uses stay as they are.
pub fn slice(
    sql: &Connection,
    session: i64,
    message: &AssistantMessage,
    blob: i64,
) -> Result<(), Failure> {
    let mut select = sql.prepare_cached(
        "SELECT seq, time, parent, body, blob FROM events
         WHERE session = ?1 AND seq > (SELECT sized FROM sessions WHERE key = ?1) ORDER BY seq DESC",
    )?;
    let mut ends = [message.text.len(), message.reasoning.len()];
    let (mut sliced, mut freed) = (Vec::new(), 0);
    for record in select.query_map([session], |row| Record::try_from(row))? {
        let (seq, time, parent, Some(body), None) = record? else {
            break;
        };
        let chunk = match rows::parse(&body) {
            Ok(Body::AssistantChunk(chunk)) => chunk,
            Ok(Body::RequestStart(_)) | Err(_) => break,
            Ok(_) => continue,
        };
        let end = &mut ends[chunk.kind as usize];
        let Some(before) = text(message, chunk.kind)[..*end].strip_suffix(&chunk.text) else {
            break;
        };
        let slice: Slice = (chunk.kind, before.len(), *end);
        sliced.push((seq, time, parent, serde_json::json!(slice).to_string()));
        (*end, freed) = (before.len(), freed + body.len());
    }
    // Rows that merely shrank in place would leave their pages half empty.
    let mut delete = sql.prepare_cached("DELETE FROM events WHERE session = ? AND seq = ?")?;
    for (seq, ..) in &sliced {
        delete.execute([session, *seq])?;
    }
    let mut insert = sql.prepare_cached(rows::INSERT)?;
    for (seq, time, parent, body) in sliced.into_iter().rev() {
        insert.execute(params![session, seq, time, parent, body, blob])?;
    }
    if freed > WORTH_SHRINKING {
        sql.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    }
    Ok(())
}

pub fn is_slice(body: &str) -> bool {
    body.starts_with('[')
}

pub fn chunk(slice: &str, whole: &Body) -> Option<AssistantChunk> {
    let (kind, from, to): Slice = serde_json::from_str(slice).ok()?;
    let Body::AssistantMessage(message) = whole else {
        return None;
    };
    let text = text(message, kind).get(from..to)?.into();
    Some(AssistantChunk { kind, text })
}
