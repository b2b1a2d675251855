//! The export file: JSON lines, each with a checksum of itself and all before it, so that a
//! refusal can name the line. The sums find accidents, and say nothing of who wrote the file.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_protocol::{Body, Event, Seq, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Export, Subagent};

const FORMAT: u64 = 1;
pub const MAX_BYTES: u64 = 256 << 20;
/// The start of the year 9999, beyond which a time cannot be shown.
const LATEST: u64 = 253_370_764_800_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line<E> {
    BelaySession {
        format: u64,
        version: String,
        workspace: PathBuf,
    },
    Event(E),
    /// The events that follow are this subagent's.
    Subagent {
        id: SessionId,
        parent: Option<usize>,
    },
    /// A blob that is UTF-8, left readable so that people can see what they pass on.
    Text(String),
    Base64(String),
    End {},
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unreadable(#[from] io::Error),
    #[error("it is larger than the {} MiB that an export may have", MAX_BYTES >> 20)]
    TooLarge,
    #[error("line {0}: {1}")]
    Line(usize, String),
}

#[derive(Default)]
struct Sums(blake3::Hasher);

impl Sums {
    fn next(&mut self, line: &Map<String, Value>) -> io::Result<Value> {
        self.0.update(&serde_json::to_vec(line)?);
        Ok(self.0.finalize().to_hex()[..16].into())
    }
}

impl Export {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let head = Line::BelaySession {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            workspace: self.workspace.clone(),
        };
        let blobs = self.blobs.values().map(|blob| match str::from_utf8(blob) {
            Ok(text) => Line::Text(text.into()),
            Err(_) => Line::Base64(BASE64_STANDARD.encode(blob)),
        });
        let events = self.events.iter().map(Line::Event);
        let subagents = self.subagents.iter().flat_map(|it| {
            let (id, parent) = (it.id.clone(), it.parent);
            let head = [Line::Subagent { id, parent }].into_iter();
            head.chain(it.events.iter().map(Line::Event))
        });
        let mut sums = Sums::default();
        for line in [head]
            .into_iter()
            .chain(events)
            .chain(subagents)
            .chain(blobs)
            .chain([Line::End {}])
        {
            let mut fields = serde_json::from_value(serde_json::to_value(line)?)?;
            let sum = sums.next(&fields)?;
            fields.insert("sum".into(), sum);
            serde_json::to_writer(&mut *out, &fields)?;
            out.write_all(b"\n")?;
        }
        Ok(())
    }

    /// Checks the whole file before it returns any of it.
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let file = std::fs::File::open(path)?;
        let mut bytes = Vec::new();
        // A pipe has no length to go by.
        if file.metadata()?.len() > MAX_BYTES
            || file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
        {
            return Err(Refusal::TooLarge);
        }
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
    }

    /// The number that `event` must have. A subagent may begin as a fork of its parent.
    fn next_seq(&self, event: &Event) -> Seq {
        let last = |at| self.own(at).last().map_or(0, |it| it.seq);
        match (self.subagents.last(), &event.body) {
            (Some(child), Body::SessionFork(fork)) if child.events.is_empty() => {
                fork.at.min(last(child.parent)) + 1
            }
            _ => last(self.subagents.len().checked_sub(1)) + 1,
        }
    }

    fn parse(text: &str) -> Result<Self, Refusal> {
        let mut export = Self::default();
        let lines = text.lines().zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.trim().is_empty());
        let (mut sums, mut last) = (Sums::default(), 0);
        while let Some((line, number)) = lines.next() {
            let refuse = |why| Refusal::Line(number, why);
            let line = checked(line, last == 0, &mut sums).map_err(refuse)?;
            last = number;
            let blob = match line {
                Line::BelaySession { workspace, .. } => {
                    export.workspace = workspace;
                    continue;
                }
                Line::Event(event) => {
                    in_order(&event, export.next_seq(&event)).map_err(refuse)?;
                    let child = export.subagents.last_mut().map(|it| &mut it.events);
                    child.unwrap_or(&mut export.events).push(event);
                    continue;
                }
                Line::Subagent {
                    parent: Some(at), ..
                } if at >= export.subagents.len() => {
                    return Err(refuse("this subagent comes before its parent".into()));
                }
                Line::Subagent { id, parent } => {
                    let events = Vec::new();
                    export.subagents.push(Subagent { id, parent, events });
                    continue;
                }
                Line::Text(text) => text.into_bytes(),
                Line::Base64(text) => BASE64_STANDARD
                    .decode(text)
                    .map_err(|error| refuse(format!("it is not base64: {error}")))?,
                Line::End {} => {
                    return match lines.next() {
                        Some((_, more)) => Err(Refusal::Line(more, PAST_END.into())),
                        None if export.logs().any(|it| it.is_empty()) => {
                            Err(refuse("it has no events".into()))
                        }
                        None => Ok(export),
                    };
                }
            };
            export.blobs.insert(belay_seams::hash(&blob), blob);
        }
        Err(match last {
            0 => Refusal::Line(1, "the file is empty".into()),
            _ => Refusal::Line(last, format!("the file is cut off after this line{AGAIN}")),
        })
    }
}

const AGAIN: &str = "; copy or export it again";
const PAST_END: &str = "there is more after the export's end; a file holds one session";
const FOREIGN: &str = "this is not the start of a session that `belay export` wrote";

fn checked(line: &str, first: bool, sums: &mut Sums) -> Result<Line<Event>, String> {
    let mut fields: Map<_, _> = serde_json::from_str(line).map_err(|error| match error {
        _ if first && !line.contains("belay-session") => FOREIGN.into(),
        _ if error.is_eof() => format!("the line is cut off{AGAIN}"),
        _ => format!("it is not JSON from column {}{AGAIN}", error.column()),
    })?;
    if first {
        let head = fields.get("belay-session");
        match head.and_then(|head| head.get("format")?.as_u64()) {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => {
                return Err(format!(
                    "it has format {newer}, and this belay reads format {FORMAT}; upgrade belay"
                ));
            }
            _ => return Err(FOREIGN.into()),
        }
    }
    if fields.shift_remove("sum") != sums.next(&fields).ok() {
        return Err(format!(
            "its checksum is wrong, so it was edited or a line before it is missing{AGAIN}"
        ));
    }
    serde_json::from_value(fields.into()).map_err(|error| {
        let error = error.to_string();
        let error = error.split(", expected one of").next().unwrap_or_default();
        format!("{error}; if a newer belay wrote it, upgrade this one")
    })
}

/// What every reader of a log takes for granted.
fn in_order(event: &Event, seq: Seq) -> Result<(), String> {
    let fault = match &event.body {
        _ if event.seq != seq => format!("it should be event {seq}"),
        body if (seq == 1) != matches!(body, Body::SessionStart(_)) => {
            "`session/start` comes first, and only there".into()
        }
        _ if event.parent.is_some_and(|it| !(1..seq).contains(&it)) => {
            "its parent is not an earlier event".into()
        }
        _ if event.time > LATEST => "its time is out of range".into(),
        _ => return Ok(()),
    };
    Err(format!("event {}: {fault}", event.seq))
}
