//! The links between a session and its subagents. In the parent's log they lie under the call.

use crate::{Seq, SessionId, Total};

wire! {
    /// Makes this session a subagent. It follows `session/start` or `session/fork`.
    pub struct SessionParent {
        pub session: SessionId,
        /// The parent's `tool/call`.
        pub call: Seq,
        /// 1 for a child of the user's own session.
        pub depth: u32,
        /// Those of its ancestors, outermost first. They hold for it too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub presets: Vec<String>,
        /// The workspace that it must not change, as it works in a copy of that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub original: Option<String>,
        /// Another process started it, so it has settings of its own and inherits none.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub external: bool,
        /// The cap on depth in the processes above it, which holds beside its own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub max_depth: Option<u32>,
    }

    pub struct SubagentStart {
        /// Counts from 1 over the parent's session.
        pub id: u64,
        /// Absent for an external agent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub session: Option<SessionId>,
        /// It outlives its call.
        pub background: bool,
        /// It works in a private copy of the workspace.
        pub copy: bool,
        /// It works on another machine than its parent.
        pub apart: bool,
    }

    /// What a subagent, with its own subagents, has spent since the last such event.
    pub struct SubagentUsage {
        pub total: Total,
    }

    pub struct SubagentEnd {
        pub id: u64,
        /// Its report, or why there is none.
        pub text: String,
        pub failed: bool,
    }
}
