//! A tool call's way through the log. Every event after `tool/call` has that event as its parent.

use crate::Seq;

wire! {
    #[derive(Default)]
    #[serde(rename_all = "camelCase")]
    pub struct ToolCall {
        pub call_id: String,
        pub name: String,
        /// What the call is about, in one line: a path, a pattern or a command.
        pub title: String,
        /// JSON. Only a call that no message of the model's holds has them here, and the model
        /// never sees its result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub arguments: Option<String>,
        /// A script made it, and its parent is that script's `tool/call`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub nested: bool,
    }

    /// The tool's body may have run from here on.
    #[serde(rename_all = "camelCase")]
    pub struct ToolStart {
        pub call_id: String,
    }

    /// Output of a call that is still running, for people. The model sees only the result.
    pub struct ToolOutput {
        pub text: String,
    }

    /// A file is about to change, or has changed under a command. Hashes are BLAKE3, in hex; an
    /// absent one means no file.
    #[derive(Default)]
    #[serde(rename_all = "camelCase")]
    pub struct FsWrite {
        /// Absolute, with links resolved.
        pub path: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub before: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub after: Option<String>,
        /// The permission bits, if they change or the file goes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub mode_before: Option<u32>,
        /// The permission bits, if they change.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub mode_after: Option<u32>,
        /// It changed while a command ran, but perhaps by another hand.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub doubtful: bool,
    }

    #[serde(rename_all = "camelCase")]
    pub struct ToolResult {
        pub call_id: String,
        /// What the model reads. After a failure it begins with `code`.
        pub text: String,
        /// Why the call failed, such as `TOOL_DENIED`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub code: Option<String>,
        pub card: Card,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub images: Vec<crate::Image>,
        /// The structured result, if a script made the call. `text` is then cut short.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub value: Option<serde_json::Value>,
    }

    /// What people see of a result, beside its text.
    #[derive(Default)]
    pub struct Card {
        /// One line, such as `12 matches` or `exit 1`.
        pub summary: String,
        /// The tool ran and has bad news, such as a command's non-zero exit.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub failed: bool,
        /// A unified diff of what changed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub location: Option<Location>,
        /// The to-do list as it stands from here on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub checklist: Option<Vec<Task>>,
    }

    pub struct Task {
        pub text: String,
        pub status: TaskStatus,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum TaskStatus { Pending, Active, Done }

    pub struct Location {
        /// Absolute, or relative to the workspace.
        pub path: String,
        /// Counts from 1.
        pub line: u32,
    }

    /// A call waits for the user. This event's `seq` is the approval's id.
    #[derive(Default)]
    pub struct ApprovalAsked {
        pub tool: String,
        pub title: String,
        /// Why the policy asks.
        pub reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub command: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub location: Option<Location>,
        /// What the call would write. `agent/diff` gives the texts.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub writes: Vec<FsWrite>,
        /// The rules that `session` or `always` would store. With none, those mean `once`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub rules: Vec<String>,
        /// Markdown to read whole and accept. A rejection's message is feedback on it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plan: Option<String>,
        /// If present, even empty, `reason` is a question. The answer is the message of a `once`:
        /// one of these or any other text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub choices: Option<Vec<String>>,
    }

    pub struct ApprovalDecided {
        pub id: Seq,
        pub decision: Decision,
        /// From the user to the model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub message: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum Decision {
        Once,
        Session,
        Always,
        Reject,
        /// The turn was cancelled or crashed before the user decided.
        Withdrawn,
    }
}
