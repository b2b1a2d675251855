//! The `agent/*` methods, with their parameters and results.

use crate::*;

wire! {
    /// One value that a slash command's argument can take.
    pub struct Choice {
        pub value: String,
        pub detail: String,
        pub current: bool,
    }

    /// A slash command. A client runs it by sending `/name argument` as a follow-up.
    pub struct CommandInfo {
        /// Without the slash.
        pub name: String,
        pub description: String,
        pub choices: Vec<Choice>,
    }

    pub struct ListCommandsResult {
        /// Sorted by name.
        pub commands: Vec<CommandInfo>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct FindFilesParams {
        /// Searches this session's folder; by default the first folder.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub session_id: Option<SessionId>,
        pub query: String,
    }

    pub struct FindFilesResult {
        /// The best match comes first.
        pub files: Vec<FoundFile>,
    }

    pub struct FoundFile {
        /// Relative to the folder.
        pub path: String,
        /// The text that attaches the file to a message: `@path`, quoted where it must be.
        pub mention: String,
    }

    #[serde(rename_all = "camelCase")]
    pub struct Status {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub mode: Option<String>,
        /// In tokens, if it is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub context_window: Option<u64>,
        /// The last request and its answer, as the provider counted them.
        pub context_tokens: u64,
        /// What to set before a message can be answered.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub problem: Option<String>,
        /// A turn is under way.
        pub running: bool,
        /// The messages that wait, oldest first.
        pub queued: Vec<QueuedMessage>,
        /// The `seq` of each `approval/asked` that waits, oldest first.
        pub approvals: Vec<Seq>,
        pub title: String,
        /// `totals` as one line for people; absent while no token is counted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<String>,
        pub totals: Totals,
    }

    pub struct QueuedMessage {
        /// The `seq` of the `inbox/add`.
        pub id: Seq,
        pub kind: InboxKind,
        pub text: String,
        /// The plugin that wrote it; absent when the user did.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
    }

    #[derive(Default)]
    pub struct NewSessionParams {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub preset: Option<String>,
        /// The URI of a workspace folder; by default the first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub folder: Option<String>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct SessionRef {
        pub session_id: SessionId,
    }

    #[serde(rename_all = "camelCase")]
    pub struct OpenSessionResult {
        /// `agent/events` carries every event after this one.
        pub last_seq: Seq,
    }

    #[derive(Default)]
    pub struct ListSessionsParams {
        /// The URI of a workspace folder; by default the first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub folder: Option<String>,
    }

    pub struct ListSessionsResult {
        /// The most recently used comes first.
        pub sessions: Vec<SessionInfo>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct SessionInfo {
        pub id: SessionId,
        /// The one that was set, or else the start of the user's first message.
        pub title: String,
        /// Milliseconds since the Unix epoch.
        pub created: u64,
        pub updated: u64,
        /// `total` as one line for people; absent while no token is counted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<String>,
        /// A turn that still runs may be left out.
        pub total: Total,
        /// About how many bytes it takes in the log, without the past that it shares.
        pub size: u64,
        /// It was idle, and is stored compressed.
        pub archived: bool,
        /// The session that holds its first `shared` events.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub base: Option<SessionId>,
        pub shared: Seq,
    }

    #[serde(rename_all = "camelCase")]
    pub struct ReadEventsParams {
        pub session_id: SessionId,
        /// By default 0: from the first event.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub after: Option<Seq>,
        /// Only events ahead of this one. With it, `limit` counts back from here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub before: Option<Seq>,
        /// By default, all events.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub limit: Option<u64>,
    }

    pub struct ReadEventsResult {
        pub events: Vec<Event>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct MessageParams {
        pub session_id: SessionId,
        pub text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub attachments: Option<Vec<Attachment>>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct DecideParams {
        pub session_id: SessionId,
        /// The `seq` of the `approval/asked`.
        pub id: Seq,
        pub decision: Decision,
        /// From the user to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub message: Option<String>,
    }

    /// The argument of the commands `belay.approve` and `belay.reject`.
    #[serde(rename_all = "camelCase")]
    pub struct ApprovalRef {
        pub session_id: SessionId,
        /// The `seq` of the `approval/asked`.
        pub id: Seq,
        /// For `belay.approve`: `once`, the default, `session` or `always`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub decision: Option<Decision>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct EditQueuedParams {
        pub session_id: SessionId,
        /// The `seq` of the `inbox/add`.
        pub id: Seq,
        /// Without a text, the message is dropped.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub text: Option<String>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct EventsParams {
        pub session_id: SessionId,
        pub events: Vec<std::sync::Arc<Event>>,
    }

    pub struct SaveDocumentParams {
        pub uri: String,
    }
}

macro_rules! methods {
    ($($group:ident { $($constant:ident = $name:literal: $params:ty $(=> $result:ty)?,)* })*) => {
        /// The names of the methods.
        pub mod method {
            $($(pub const $constant: &str = $name;)*)*
        }

        #[cfg(test)]
        pub(crate) fn describe(out: &mut crate::generate::Generator) {
            $(
                out.group(stringify!($group));
                $(
                    out.method($name);
                    out.part::<$params>("params");
                    $(out.part::<$result>("result");)?
                )*
            )*
        }
    };
}

methods! {
    Requests {
        NEW_SESSION = "agent/newSession": NewSessionParams => SessionRef,
        OPEN_SESSION = "agent/openSession": SessionRef => OpenSessionResult,
        LIST_SESSIONS = "agent/listSessions": ListSessionsParams => ListSessionsResult,
        READ_EVENTS = "agent/readEvents": ReadEventsParams => ReadEventsResult,
        DIFF = "agent/diff": CallRef => DiffResult,
        DOCUMENT = "agent/document": CallRef => DocumentResult,
        KEEP = "agent/keep": HunksParams => (),
        REVERT = "agent/revert": HunksParams => (),
        CLOSE_SESSION = "agent/closeSession": SessionRef => (),
        LIST_COMMANDS = "agent/listCommands": SessionRef => ListCommandsResult,
        FIND_FILES = "agent/findFiles": FindFilesParams => FindFilesResult,
        STATUS = "agent/status": SessionRef => Status,
        DECIDE = "agent/decide": DecideParams => (),
        EDIT_QUEUED = "agent/editQueued": EditQueuedParams => (),
    }
    ClientNotifications {
        FOLLOW_UP = "agent/followUp": MessageParams,
        STEER = "agent/steer": MessageParams,
        INJECT = "agent/inject": MessageParams,
        DIAGNOSTICS = "agent/diagnostics": DiagnosticsParams,
        CANCEL = "agent/cancel": SessionRef,
    }
    ServerRequests {
        SAVE_DOCUMENT = "agent/saveDocument": SaveDocumentParams => (),
    }
    ServerNotifications {
        REVIEW = "agent/review": ReviewParams,
        EVENTS = "agent/events": EventsParams,
        SWITCH_SESSION = "agent/switchSession": SessionRef,
    }
}
