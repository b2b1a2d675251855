//! How an event becomes a row, and back.
//!
//! A small event is JSON in `body`. A large one goes to `blobs`, compressed and stored once by its
//! hash. Of a large tool result only the text goes there, so that the same output of two calls is
//! kept once.

use std::ops::RangeInclusive;

use belay_protocol::{Body, Event, Seq, ToolResult};
use rusqlite::{Connection, OptionalExtension, params};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, get_frame_content_size};

use super::db::Failure;

const LARGE: usize = 768;

#[derive(Default)]
pub struct Packer(Option<Compressor<'static>>);

impl Packer {
    pub fn insert(&mut self, sql: &Connection, session: i64, event: &Event) -> Result<(), Failure> {
        let json = |body: &Body| {
            let json = serde_json::to_string(body).map_err(std::io::Error::from)?;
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
            }) if text.len() >= LARGE => {
                let (call_id, code, card) = (call_id.clone(), code.clone(), card.clone());
                let rest = ToolResult {
                    call_id,
                    text: String::new(),
                    code,
                    card,
                    images: images.clone(),
                };
                (
                    Some(json(&rest.into())?),
                    Some(self.blob(sql, text.as_bytes())?.0),
                )
            }
            body => match json(body)? {
                large if large.len() >= LARGE => (None, Some(self.blob(sql, large.as_bytes())?.0)),
                small => (Some(small), None),
            },
        };
        let (seq, time, parent) = (
            event.seq as i64,
            event.time as i64,
            event.parent.map(|p| p as i64),
        );
        let mut insert = sql.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)")?;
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
        let compressor = match &mut self.0 {
            Some(compressor) => compressor,
            None => self.0.insert(Compressor::new(1)?),
        };
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        let mut insert = sql.prepare_cached("INSERT INTO blobs (hash, data) VALUES (?, ?)")?;
        insert.execute(params![hash.as_bytes(), compressor.compress(bytes)?])?;
        Ok((sql.last_insert_rowid(), hash))
    }
}

/// The columns `seq`, `time`, `parent`, `body` and `blob`.
pub type Record = (i64, i64, Option<i64>, Option<String>, Option<i64>);

/// A record, and the data of its blob.
pub struct Row(pub Record, pub Option<Vec<u8>>);

pub fn page(
    sql: &Connection,
    session: i64,
    seqs: RangeInclusive<i64>,
    limit: usize,
) -> Result<Vec<Row>, Failure> {
    let mut select = sql.prepare_cached(
        "SELECT seq, time, parent, body, blob, data FROM events LEFT JOIN blobs ON blobs.id = blob
         WHERE session = ? AND seq BETWEEN ? AND ? ORDER BY seq",
    )?;
    let rows = select.query_map([session, *seqs.start(), *seqs.end()], |row| {
        Ok(Row(row.try_into()?, row.get(5)?))
    })?;
    Ok(rows.take(limit).collect::<Result<_, _>>()?)
}

pub fn blob(sql: &Connection, hash: blake3::Hash) -> Result<Option<Vec<u8>>, Failure> {
    let mut select = sql.prepare_cached("SELECT data FROM blobs WHERE hash = ?")?;
    let packed: Option<Vec<u8>> = select
        .query_row([hash.as_bytes()], |row| row.get(0))
        .optional()?;
    let unpack = |packed: Vec<u8>| Unpacker::default().bytes(&packed);
    packed
        .map(unpack)
        .transpose()
        .map_err(|why| Failure::Damaged(format!("file version {hash}: {why}")))
}

#[derive(Default)]
pub struct Unpacker(Decompressor<'static>);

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

    fn body(&mut self, json: Option<String>, packed: Option<Vec<u8>>) -> Result<Body, String> {
        let large = packed.map(|packed| self.bytes(&packed)).transpose()?;
        let mut large = large
            .map(String::from_utf8)
            .transpose()
            .map_err(|e| e.to_string())?;
        let json = json.or_else(|| large.take()).unwrap_or_default();
        let mut body = serde_json::from_str(&json).map_err(|error| error.to_string())?;
        if let (Body::ToolResult(result), Some(text)) = (&mut body, large) {
            result.text = text;
        }
        Ok(body)
    }

    pub fn bytes(&mut self, packed: &[u8]) -> Result<Vec<u8>, String> {
        let size = get_frame_content_size(packed)
            .ok()
            .flatten()
            .and_then(|size| u32::try_from(size).ok());
        let size = size.ok_or("its compressed frame is broken")?;
        self.0
            .decompress(packed, size as usize)
            .map_err(|error| error.to_string())
    }
}
