//! The events that a plugin logs under its own name.

use belay_kernel::Plugin;
use belay_protocol::{Notice, PluginRecord, UserMessage};
use serde::Serialize;

/// For the user.
pub fn notice<P: Plugin>(text: impl Into<String>) -> Notice {
    let (plugin, text) = (P::ID.into(), text.into());
    Notice { plugin, text }
}

/// For the model.
pub fn message<P: Plugin>(text: impl Into<String>) -> UserMessage {
    UserMessage {
        text: text.into(),
        attachments: Vec::new(),
        source: Some(P::ID.into()),
    }
}

/// For the plugin's own fold.
pub fn record<P: Plugin>(value: impl Serialize) -> PluginRecord {
    let (plugin, value) = (P::ID.into(), serde_json::json!(value));
    PluginRecord { plugin, value }
}

/// The key of a record that says which change to files the log lacks.
pub const UNRECORDED: &str = "unrecorded";

/// For a revert, which repeats `text` among what it leaves.
pub fn unrecorded<P: Plugin>(text: &str) -> PluginRecord {
    record::<P>(serde_json::json!({ UNRECORDED: text }))
}

pub fn unrecorded_of(record: &PluginRecord) -> Option<String> {
    Some(record.value[UNRECORDED].as_str()?.into())
}
