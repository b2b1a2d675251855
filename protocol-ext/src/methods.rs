//! Parameters and results of the `agent/*` methods.

use crate::SessionId;

wire! {
    #[serde(rename_all = "camelCase")]
    pub struct SessionInfo {
        pub id: SessionId,
        /// The start of the user's first message.
        pub title: String,
        /// Milliseconds since the Unix epoch.
        pub created: u64,
        pub updated: u64,
    }
}
