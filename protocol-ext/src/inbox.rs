//! Messages on their way to the model.

use crate::Seq;

wire! {
    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum InboxKind {
        /// Waits for the next turn, and wakes the agent.
        FollowUp,
        /// Joins the next step, and wakes the agent.
        Steer,
        /// Joins the next step, and wakes nothing.
        Inject,
    }

    /// Text that travels with a message: a file, a selection or a diagnostic.
    #[derive(Default)]
    #[serde(rename_all = "camelCase")]
    pub struct Attachment {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// Counts from 1.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub start_line: Option<u32>,
        /// Counts from 1, and is included.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub end_line: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub text: Option<String>,
        /// Set by the server, for a path that names an image.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub image: Option<crate::Image>,
    }

    /// A message to the model. As an event, its parent is the `inbox/add` that it was claimed from.
    #[derive(Default)]
    pub struct UserMessage {
        pub text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub attachments: Vec<Attachment>,
        /// The plugin that wrote it; absent when the user did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
    }

    /// Acknowledges a message: from here on it survives a crash.
    pub struct InboxAdd {
        pub kind: InboxKind,
        #[serde(flatten)]
        pub message: UserMessage,
    }

    pub struct InboxEdit {
        /// The `seq` of the `inbox/add`.
        pub id: Seq,
        pub text: String,
    }

    pub struct InboxDrop {
        /// The `seq` of the `inbox/add`.
        pub id: Seq,
    }
}
