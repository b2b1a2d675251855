//! Snapshots of a session's state and folds, from which reading its log can start. They are only a
//! cache: one that is missing, damaged or of another version is passed over.

use std::collections::BTreeMap;

use belay_protocol::{Seq, SessionId};
use belay_session::{Outline, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Store;

/// Another version may fold the same events to something else.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The events between two snapshots, and so about the most that opening a session reads.
pub(crate) const EVERY: Seq = 4096;

pub struct Snapshot {
    pub version: &'static str,
    /// The last event that it covers.
    pub seq: Seq,
    /// The last step that had begun.
    pub step: u64,
    pub data: Vec<u8>,
}

/// Each fold's JSON, by its name.
pub(crate) type SavedFolds = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize, Deserialize)]
struct Content {
    state: Outline,
    folds: SavedFolds,
}

impl Snapshot {
    pub(crate) fn of(state: &State, folds: impl FnOnce() -> Option<SavedFolds>) -> Option<Self> {
        let content = Content {
            state: state.outline()?,
            folds: folds()?,
        };
        Some(Self {
            version: VERSION,
            seq: state.last_seq,
            step: state.steps,
            data: serde_json::to_vec(&content).ok()?,
        })
    }
}

/// The latest state that a snapshot has in which no step after `step` has begun, with what `folds`
/// makes of its folds. A fault of the log itself shows when it is then read from the start.
pub(crate) fn restore<T>(
    store: &dyn Store,
    id: &SessionId,
    step: u64,
    folds: impl FnOnce(&SavedFolds) -> Option<T>,
) -> Option<(State, T)> {
    let data = store.snapshot(id, VERSION, step).ok()??;
    let content: Content = serde_json::from_slice(&data).ok()?;
    let folds = folds(&content.folds)?;
    let events = store.events(id, &content.state.needs()).ok()?;
    Some((content.state.fill(events)?, folds))
}
