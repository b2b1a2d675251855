//! A session's title: the last one that was set, or else the start of the user's first message.

use belay_protocol::Body;

/// The key of the `session/set` that names a session.
pub const TITLE_KEY: &str = "session.title";
const TITLE_CHARS: usize = 80;

pub struct Title {
    pub text: String,
    /// A title that was set replaces the session's; any other counts only while there is none.
    pub set: bool,
}

impl Title {
    /// The title that an event gives or suggests.
    pub fn of(body: &Body) -> Option<Self> {
        let (text, set) = match body {
            Body::InboxAdd(add) if add.message.source.is_none() => (&add.message.text, false),
            Body::SessionSet(set) if set.key == TITLE_KEY => (&set.value, true),
            _ => return None,
        };
        let line = text.trim_start().lines().next().unwrap_or_default();
        let text = line.trim_end().chars().take(TITLE_CHARS).collect();
        Some(Self { text, set })
    }
}
