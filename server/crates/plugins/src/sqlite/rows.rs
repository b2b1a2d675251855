//! How an event becomes a row, and back.
//!
//! A small event is its type and its JSON in `body`. A large one goes to `blobs`, compressed and stored once by its
//! hash. Of a large tool result only the text goes there, so that the same output of two calls is
//! kept once. A chunk stays in `body` whatever its size, until its message takes over its text.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;

use belay_protocol::{Body, Event, Seq, ToolResult};
use rusqlite::{Connection, OptionalExtension, params};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, get_frame_content_size};

use super::chunks;
use super::db::Failure;

const LARGE: usize = 768;

pub const INSERT: &str = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)";

/// What the JSON of every event has around its type and data, and a row does without.
const FRAME: [&str; 3] = [r#"{"type":""#, r#"","data":"#, "}"];

fn spell(body: &Body) -> std::io::Result<String> {
    let (json, kind) = (serde_json::to_string(body)?, body.kind());
    let data = FRAME[0].len() + kind.len() + FRAME[1].len()..json.len() - FRAME[2].len();
    Ok([kind, " ", &json[data]].concat())
}

pub fn parse(spelled: &str) -> Result<Body, String> {
    let (kind, data) = spelled.split_once(' ').unwrap_or_default();
    let json = [FRAME[0], kind, FRAME[1], data, FRAME[2]].concat();
    serde_json::from_str(&json).map_err(|error| error.to_string())
}

#[derive(Default)]
pub struct Packer(Option<Compressor<'static>>);

impl Packer {
    pub fn insert(&mut self, sql: &Connection, session: i64, event: &Event) -> Result<(), Failure> {
        let json = |body: &Body| {
            let json = spell(body)?;
            super::space::note_names(sql, session, event.seq as i64, &json)?;
            Ok::<_, Failure>(json)
        };
        let (body, blob) = match &event.body {
            Body::ToolResult(ToolResult {
                call_id,
                text,
                code,
                card,
                images,
                value: None,
            }) if text.len() >= LARGE => {
                let (call_id, code, card) = (call_id.clone(), code.clone(), card.clone());
                let rest = ToolResult {
                    call_id,
                    text: String::new(),
                    code,
                    card,
                    images: images.clone(),
                    value: None,
                };
                (
                    Some(json(&rest.into())?),
                    Some(self.blob(sql, text.as_bytes())?.0),
                )
            }
            chunk @ Body::AssistantChunk(_) => (Some(json(chunk)?), None),
            body => match json(body)? {
                large if large.len() >= LARGE => (None, Some(self.blob(sql, large.as_bytes())?.0)),
                small => (Some(small), None),
            },
        };
        if let (Body::AssistantMessage(message), Some(blob)) = (&event.body, blob) {
            chunks::slice(sql, session, message, blob)?;
        }
        let (seq, time, parent) = (
            event.seq as i64,
            event.time as i64,
            event.parent.map(|p| p as i64),
        );
        let mut insert = sql.prepare_cached(INSERT)?;
        insert.execute(params![session, seq, time, parent, body, blob])?;
        Ok(())
    }

    /// Stores `bytes` unless they are there already, and returns their row and hash. It needs a transaction.
    pub fn blob(&mut self, sql: &Connection, bytes: &[u8]) -> Result<(i64, blake3::Hash), Failure> {
        let hash = blake3::hash(bytes);
        let mut find = sql.prepare_cached("SELECT id FROM blobs WHERE hash = ?")?;
        if let Some(id) = find
            .query_row([hash.as_bytes()], |row| row.get(0))
            .optional()?
        {
            return Ok((id, hash));
        }
        let mut insert = sql.prepare_cached("INSERT INTO blobs (hash, data) VALUES (?, ?)")?;
        insert.execute(params![hash.as_bytes(), self.compress(bytes)?])?;
        Ok((sql.last_insert_rowid(), hash))
    }

    pub fn compress(&mut self, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
        let compressor = match &mut self.0 {
            Some(compressor) => compressor,
            None => self.0.insert(Compressor::new(1)?),
        };
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        compressor.compress(bytes)
    }
}

/// The columns `seq`, `time`, `parent`, `body` and `blob`.
pub type Record = (i64, i64, Option<i64>, Option<String>, Option<i64>);

/// A record, and the data of its blob.
pub struct Row(pub Record, pub Option<Arc<[u8]>>);

pub fn page(
    sql: &Connection,
    session: i64,
    seqs: RangeInclusive<i64>,
    limit: usize,
) -> Result<Vec<Record>, Failure> {
    let mut select = sql.prepare_cached(
        "SELECT seq, time, parent, body, blob FROM events
         WHERE session = ? AND seq BETWEEN ? AND ? ORDER BY seq",
    )?;
    let records = select.query_map([session, *seqs.start(), *seqs.end()], |row| row.try_into())?;
    Ok(records.take(limit).collect::<Result<_, _>>()?)
}

/// Neighbours with one blob, as an answer's chunks are, share its data.
pub fn with_data(sql: &Connection, records: Vec<Record>) -> Result<Vec<Row>, Failure> {
    let mut select = sql.prepare_cached("SELECT data FROM blobs WHERE id = ?")?;
    let mut rows: Vec<Row> = Vec::with_capacity(records.len());
    for record in records {
        let data = match (record.4, rows.last()) {
            (None, _) => None,
            (blob, Some(Row(last, data))) if blob == last.4 => data.clone(),
            (Some(blob), _) => select.query_row([blob], |row| row.get(0)).optional()?,
        };
        rows.push(Row(record, data));
    }
    Ok(rows)
}

pub fn blob(sql: &Connection, hash: blake3::Hash) -> Result<Option<Vec<u8>>, Failure> {
    let mut select = sql.prepare_cached("SELECT data FROM blobs WHERE hash = ?")?;
    let packed: Option<Vec<u8>> = select
        .query_row([hash.as_bytes()], |row| row.get(0))
        .optional()?;
    packed
        .map(|packed| unpack(&packed))
        .transpose()
        .map_err(|why| Failure::Damaged(format!("file version {hash}: {why}")))
}

#[derive(Default)]
pub struct Unpacker {
    /// The message that the last chunk was a slice of, packed and not.
    sliced: Option<(Arc<[u8]>, Body)>,
}

impl Unpacker {
    /// The event in `row`, which must be number `seq`.
    pub fn event(&mut self, row: Row, seq: Seq) -> Result<Event, Failure> {
        let damaged = |why| Failure::Damaged(format!("event {seq}: {why}"));
        let Row((number, time, parent, body, blob), packed) = row;
        if number as Seq != seq || blob.is_some() != packed.is_some() {
            return Err(damaged("it is missing".into()));
        }
        let body = self.body(body, packed).map_err(damaged)?;
        Ok(Event {
            seq,
            time: time as u64,
            body,
            parent: parent.map(|parent| parent as Seq),
        })
    }

    fn body(&mut self, json: Option<String>, packed: Option<Arc<[u8]>>) -> Result<Body, String> {
        if let (Some(slice), Some(packed)) = (&json, &packed)
            && chunks::is_slice(slice)
        {
            let message = match self.sliced.take().filter(|(known, _)| known == packed) {
                Some((_, message)) => message,
                None => self.body(None, Some(packed.clone()))?,
            };
            let chunk = chunks::chunk(slice, &message).ok_or("it is no part of its message")?;
            self.sliced = Some((packed.clone(), message));
            return Ok(chunk.into());
        }
        let large = packed.map(|packed| unpack(&packed)).transpose()?;
        let mut large = large
            .map(String::from_utf8)
            .transpose()
            .map_err(|e| e.to_string())?;
        let json = json.or_else(|| large.take()).unwrap_or_default();
        let mut body = parse(&json)?;
        if let (Body::ToolResult(result), Some(text)) = (&mut body, large) {
            result.text = text;
        }
        Ok(body)
    }
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>, String> {
    thread_local! {
        /// Making one asks the processor for its features, which costs more than reading an event.
        static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    }
    let size = get_frame_content_size(packed)
        .ok()
        .flatten()
        .and_then(|size| u32::try_from(size).ok());
    let size = size.ok_or("its compressed frame is broken")?;
    ZSTD.with_borrow_mut(|zstd| zstd.decompress(packed, size as usize))
        .map_err(|error| error.to_string())
}
