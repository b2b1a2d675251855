//! An event of the log, and the events that frame sessions, turns and steps.

use crate::*;

wire! {
    /// The name of a session, unique in its workspace.
    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct SessionId(pub String);

    /// One entry of a session's log.
    pub struct Event {
        pub seq: Seq,
        /// Milliseconds since the Unix epoch.
        pub time: u64,
        #[serde(flatten)]
        pub body: Body,
        /// The event that caused this one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub parent: Option<Seq>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct SessionStart {
        pub workspace: String,
        /// The version of belay that began the session.
        pub version: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub preset: Option<String>,
    }

    /// The first event of a fork's own. It drops the user's queued messages, and starts the
    /// count of tokens and cost anew.
    pub struct SessionFork {
        pub from: SessionId,
        /// The last event that the two have in common.
        pub at: Seq,
        /// In place of the parent's; `default` means none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub preset: Option<String>,
    }

    /// Overrides a setting, such as `permissions.mode`, for the rest of the session.
    pub struct SessionSet {
        pub key: String,
        pub value: String,
    }

    pub struct TurnStart {
        pub turn: u64,
    }

    #[derive(Default)]
    pub struct TurnEnd {
        pub reason: TurnReason,
        /// What went wrong, or what blocked the turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub message: Option<String>,
        /// `totals` as one line for people; absent if the turn had no tokens counted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub totals: Option<Totals>,
    }

    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "kebab-case")]
    pub enum TurnReason { #[default] Completed, Cancelled, Interrupted, Blocked, MaxTokens, Error }

    pub struct StepStart {
        /// Counts from 1 over the whole session.
        pub step: u64,
    }

    #[serde(rename_all = "camelCase")]
    pub struct StepEnd {
        pub status: TurnReason,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
        /// From the first request to the end of the answer, retries included.
        pub latency_ms: u64,
    }

    /// A hook denied, rewrote or retried something.
    pub struct HookDecision {
        pub hook: String,
        pub plugin: String,
        pub action: HookAction,
        pub reason: String,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum HookAction { Deny, Rewrite, Retry, Continue, Stop }

    /// Swaps the messages from `from` to `to`, both included, for one that holds `text`.
    pub struct SurfaceReplace {
        pub from: Seq,
        pub to: Seq,
        pub text: String,
        /// If set, the messages stay, and only long tool results among them change: each keeps
        /// this many bytes of its start and end, with `text` in between.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub keep: Option<u64>,
    }

    /// Something for the user to read. The model does not see it.
    pub struct Notice {
        pub plugin: String,
        pub text: String,
    }

    /// A fact that only the named plugin understands. Clients skip it.
    pub struct PluginRecord {
        pub plugin: String,
        pub value: serde_json::Value,
    }
}

macro_rules! bodies {
    ($($name:literal => $data:ident,)*) => {
        wire! {
            /// An event's `type` and `data`.
            #[serde(tag = "type", content = "data")]
            pub enum Body { $(#[serde(rename = $name)] $data($data),)* }
        }

        impl Body {
            /// The event's `type` on the wire.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$data(_) => $name,)* }
            }
        }

        $(impl From<$data> for Body {
            fn from(data: $data) -> Self { Self::$data(data) }
        })*
    };
}

bodies! {
    "session/start" => SessionStart,
    "session/fork" => SessionFork,
    "session/parent" => SessionParent,
    "session/set" => SessionSet,
    "inbox/add" => InboxAdd,
    "inbox/edit" => InboxEdit,
    "inbox/drop" => InboxDrop,
    "turn/start" => TurnStart,
    "turn/end" => TurnEnd,
    "step/start" => StepStart,
    "step/end" => StepEnd,
    "user/message" => UserMessage,
    "request/header" => RequestHeader,
    "request/start" => RequestStart,
    "request/failed" => RequestFailed,
    "assistant/chunk" => AssistantChunk,
    "assistant/message" => AssistantMessage,
    "tool/call" => ToolCall,
    "approval/asked" => ApprovalAsked,
    "approval/decided" => ApprovalDecided,
    "tool/start" => ToolStart,
    "tool/output" => ToolOutput,
    "fs/write" => FsWrite,
    "tool/result" => ToolResult,
    "subagent/start" => SubagentStart,
    "subagent/usage" => SubagentUsage,
    "subagent/end" => SubagentEnd,
    "review/keep" => ReviewKeep,
    "review/revert" => ReviewRevert,
    "hook/decision" => HookDecision,
    "surface/replace" => SurfaceReplace,
    "side/request" => SideRequest,
    "side/answer" => SideAnswer,
    "notice" => Notice,
    "plugin/record" => PluginRecord,
}

impl std::fmt::Display for SessionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
