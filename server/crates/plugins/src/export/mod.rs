//! A session as one self-contained value: taken from a store, masked, and put into another.

mod copy;
mod file;
pub mod quarantine;
mod subagents;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use belay_protocol::{Body, Event, SessionId};
use belay_seams::{Redactor, Store, StoreResult};
use serde_json::Value;

pub use file::{MAX_BYTES, Refusal};
pub use subagents::Subagent;

#[derive(Default)]
pub struct Export {
    /// Where the session was kept.
    pub workspace: PathBuf,
    pub events: Vec<Event>,
    /// Each comes after its parent.
    pub subagents: Vec<Subagent>,
    /// The file versions and images that the events name, by hash.
    pub blobs: BTreeMap<String, Vec<u8>>,
}

impl Export {
    /// The session exactly as it is stored, so not yet fit to leave the machine.
    pub fn of(store: &dyn Store, id: &SessionId, workspace: &Path) -> StoreResult<Self> {
        let mut export = Self {
            workspace: workspace.into(),
            events: events_of(store, id)?,
            ..Self::default()
        };
        export.add_subagents(store)?;
        let named = export
            .logs()
            .flatten()
            .flat_map(|event| hashes(&event.body));
        for hash in BTreeSet::from_iter(named) {
            export
                .blobs
                .extend(store.blob(&hash)?.map(|bytes| (hash, bytes)));
        }
        Ok(export)
    }

    /// The blobs that these events name.
    pub fn blobs_of(&self, events: &[Event]) -> Vec<&Vec<u8>> {
        let named = BTreeSet::from_iter(events.iter().flat_map(|event| hashes(&event.body)));
        named
            .iter()
            .filter_map(|hash| self.blobs.get(hash))
            .collect()
    }

    /// The session's own events, and then each subagent's.
    fn logs(&mut self) -> impl Iterator<Item = &mut Vec<Event>> {
        let others = self.subagents.iter_mut().map(|it| &mut it.events);
        [&mut self.events].into_iter().chain(others)
    }

    /// Masks the keys that are known today, and returns how many file versions were left out for
    /// holding one. A masked copy could be reverted over the real file; an absent one cannot.
    pub fn mask(&mut self, redactor: &dyn Redactor) -> usize {
        for events in self.logs() {
            Self::mask_streams(events, redactor);
            events
                .iter_mut()
                .for_each(|event| redactor.redact(&mut event.body));
        }
        let before = self.blobs.len();
        self.blobs.retain(|_, bytes| {
            // Without its zero bytes, a key in UTF-16 reads as it does in UTF-8.
            let text = String::from_utf8_lossy(bytes).replace('\0', "");
            redactor.mask(text.clone()) == text
        });
        before - self.blobs.len()
    }

    /// A key that was unknown while it streamed may lie across several events.
    fn mask_streams(events: &mut [Event], redactor: &dyn Redactor) {
        let mut streams: HashMap<_, Vec<&mut String>> = HashMap::new();
        for event in events {
            let (kind, text) = match &mut event.body {
                Body::AssistantChunk(chunk) => (chunk.kind as u8, &mut chunk.text),
                Body::ToolOutput(output) => (0, &mut output.text),
                _ => continue,
            };
            streams.entry((event.parent, kind)).or_default().push(text);
        }
        for mut pieces in streams.into_values() {
            let whole: String = pieces.iter().map(|piece| piece.as_str()).collect();
            let masked = redactor.mask(whole.clone());
            if masked != whole {
                pieces.iter_mut().for_each(|piece| piece.clear());
                *pieces[0] = masked;
            }
        }
    }

    /// Adds the session to the store of the workspace at `root`, under a new id.
    pub fn import(mut self, store: &dyn Store, root: &Path) -> StoreResult<SessionId> {
        let (blobs, from) = (std::mem::take(&mut self.blobs), self.workspace.clone());
        for event in self.logs().flatten() {
            let whole = |body: &Body| hashes(body).iter().all(|it| blobs.contains_key(it));
            quarantine::admit(&mut event.body, &from, root, whole);
        }
        for bytes in blobs.values() {
            store.put_blob(bytes)?;
        }
        self.store_logs(store)
    }
}

fn events_of(store: &dyn Store, id: &SessionId) -> StoreResult<Vec<Event>> {
    let mut events = Vec::new();
    store.scan(id, 0, &mut |event| {
        events.push(event);
        true
    })?;
    Ok(events)
}

/// Every string in an event that has the shape of a hash, so that no type of event is forgotten.
fn hashes(body: &Body) -> Vec<String> {
    let mut open = vec![serde_json::to_value(body).unwrap_or_default()];
    let mut found = Vec::new();
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) if blake3::Hash::from_hex(&text).is_ok() => found.push(text),
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.into_values()),
            _ => {}
        }
    }
    found
}
