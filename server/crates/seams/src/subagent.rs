//! Subagents: who does the task that a `subagent` call hands over.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use belay_protocol::{ApprovalAsked, ApprovalDecided, SessionParent};
use tokio::sync::mpsc;

use crate::{Access, CallContext, Session, ToolError};

seam!(dyn SubagentProvider => "subagent-provider", dyn Inherit => "inherit");

/// An agent other than belay's own. Registered under the name that the model gives as `agent`.
#[async_trait]
pub trait SubagentProvider: Send + Sync {
    /// One line, for the model.
    fn description(&self) -> &str;

    /// What policy judges, and may ask the user about, before `run` begins.
    fn access(&self) -> Vec<Access> {
        vec![Access::Opaque]
    }

    /// Gives the agent's report. It ends soon after `task.cx.cancel` fires, with `TOOL_CANCELLED`,
    /// and leaves no process behind.
    async fn run(&self, task: Delegation) -> Result<String, ToolError>;
}

/// The key for a [`Delegation::link`] in the `_meta` of ACP's `session/new`.
pub const PARENT_META: &str = "belay/parent";

pub struct Delegation {
    /// The parent's call, with the task's own `cancel`. In the background the task outlives it.
    pub cx: CallContext,
    /// For an agent that is a belay to log, so that it knows its place.
    pub link: SessionParent,
    pub prompt: String,
    /// Further messages for the agent. Close it once no more can be passed on.
    pub steers: mpsc::UnboundedReceiver<String>,
    pub user: Arc<dyn Relay>,
}

/// The way from a subagent to the user, through its parent's log.
#[async_trait]
pub trait Relay: Send + Sync {
    /// Shows what the agent is doing, such as a tool's title, in one line.
    fn progress(&self, line: &str);
    /// Waits for the user's decision, and says who asks. On cancel it is `withdrawn`.
    async fn ask(&self, asked: ApprovalAsked) -> Result<ApprovalDecided, ToolError>;
}

/// What a plugin's settings must be in a subagent. Asked before each of its steps and calls, and what
/// differs is logged there as `session/set`, so the child's log alone explains what it was allowed.
pub trait Inherit: Send + Sync {
    /// `preset` is what the child's own preset sets. An empty value stands for none.
    fn settings(
        &self,
        parent: &Session,
        preset: &BTreeMap<String, String>,
    ) -> Vec<(&'static str, String)>;
}
