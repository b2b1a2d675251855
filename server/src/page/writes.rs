//! Diffs for the writes that no tool's result shows: those of commands and of reverts.

use std::collections::{BTreeMap, HashSet};

use belay_plugins::export::Export;
use belay_plugins::text::diff;
use belay_protocol::{Body, Seq};
use belay_session::clip;

/// A command can write a file of any size with one short event.
const DIFF_BYTES: usize = 64 << 10;
const GAP: &str = "\n@@ The middle of this diff is left out. @@\n";
const MISSING: &str = "No diff: a version of this file holds a key, or was not stored.";

/// By the `seq` of the `fs/write`.
pub fn diffs(export: &Export) -> BTreeMap<Seq, String> {
    let events = || export.events.iter();
    let shown: HashSet<_> = events()
        .filter(|event| matches!(&event.body, Body::ToolResult(it) if it.card.diff.is_some()))
        .map(|event| event.parent)
        .collect();
    // The outer `None` is a missing version, and the inner one means no file.
    let version = |hash: &Option<String>| match hash {
        Some(hash) => export.blobs.get(hash).map(|bytes| Some(bytes.as_slice())),
        None => Some(None),
    };
    let writes = events().filter_map(|event| match &event.body {
        Body::FsWrite(write) if !shown.contains(&event.parent) => Some((event.seq, write)),
        _ => None,
    });
    let texts = writes.map(|(seq, write)| {
        let text = match (version(&write.before), version(&write.after)) {
            (Some(before), Some(after)) => {
                clip(&diff(&write.path, before, after).unified, DIFF_BYTES, GAP).into()
            }
            _ => MISSING.into(),
        };
        (seq, text)
    });
    texts.collect()
}
