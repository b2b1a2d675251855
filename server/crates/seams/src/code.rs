//! Scripts that call tools: the service that runs them, and the engine beneath it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use belay_protocol::{Call, Event};

use crate::{CallContext, Output, Tool, ToolError, Toolset};

seam!(dyn Scripts => "scripts", dyn CodeRuntime => "code-runtime");

/// The tool that takes the model's scripts.
pub const RUN_CODE: &str = "run_code";
/// The code of a script that does not parse, throws, or can never end.
pub const SCRIPT_ERROR: &str = "TOOL_SCRIPT_ERROR";
/// The code of a script that passed a limit other than time.
pub const SCRIPT_LIMIT: &str = "TOOL_SCRIPT_LIMIT";

#[async_trait]
pub trait Scripts: Send + Sync {
    /// [`RUN_CODE`] over these tools. If it is offered `alone`, it also says what they do.
    fn tool(&self, tools: Toolset, alone: bool) -> Arc<dyn Tool>;
    /// Runs a script as the body of the call `cx`, and ends when all its calls have their results.
    /// What `earlier` runs of it have done is not done again.
    async fn run(
        &self,
        cx: &CallContext,
        source: ScriptSource,
        tools: &Toolset,
        earlier: Vec<SettledCall>,
    ) -> Result<Output, ToolError>;
}

#[derive(Clone, Default)]
pub struct ScriptSource {
    /// The body of an async JavaScript function.
    pub code: String,
    /// The script's `args`.
    pub args: Option<String>,
    /// Makes the script repeatable: this time seeds its random numbers and starts its clock, which
    /// then moves only with the results that it gets.
    pub began: Option<u64>,
}

/// A script's call, and its `tool/result`.
pub struct SettledCall {
    pub call: Call,
    pub result: Arc<Event>,
}

/// Runs code that can reach nothing but its caller.
pub trait CodeRuntime: Send + Sync {
    fn load(
        &self,
        source: ScriptSource,
        tools: Vec<String>,
        limits: ScriptLimits,
    ) -> Box<dyn LoadedScript>;
}

#[derive(Clone, Copy)]
pub struct ScriptLimits {
    /// Waiting for a call does not count.
    pub time: Duration,
    pub memory_bytes: usize,
    pub stack_bytes: usize,
    pub calls: usize,
    pub value_bytes: usize,
    pub output_bytes: usize,
}

/// It runs only inside `advance`, so the same replies in the same order give the same calls.
/// Dropping it stops it.
#[async_trait]
pub trait LoadedScript: Send {
    /// Runs until the script can only wait. The first time there is no reply.
    async fn advance(&mut self, reply: Option<ScriptReply>) -> ScriptProgress;
}

pub struct ScriptReply {
    /// Which of the script's calls, from 0.
    pub number: usize,
    /// JSON, or a code and a message.
    pub outcome: Result<String, (String, String)>,
    pub time: u64,
}

#[derive(Default)]
pub struct ScriptProgress {
    /// The tools that it has called, with their arguments as JSON.
    pub calls: Vec<(String, String)>,
    pub printed: String,
    /// What it returned, as text, once no call is owed a reply; or at once, why it failed.
    pub end: Option<Result<String, ToolError>>,
}
