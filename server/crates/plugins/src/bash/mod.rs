//! The `bash` tool: one command in a fresh shell, inside the session's sandbox.
//!
//! Its modules hold no state, and serve `jobs` too.

pub mod launch;
pub mod live;
pub mod outcome;

use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use crate::capture::{Capture, Masker};
use launch::Launch;
use live::Live;
use outcome::Outcome;

/// How long a killed command gets to be gone. One stuck in the kernel is not waited for.
pub const DYING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// For a call that names none.
    timeout_ms: u64,
    /// The most that a call may ask for.
    max_timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            timeout_ms: 120_000,
            max_timeout_ms: 3_600_000,
        }
    }
}

pub struct Bash;

impl Plugin for Bash {
    const ID: &str = "bash";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        add_tool(cx, BashTool(config));
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    /// Default: two minutes.
    timeout_ms: Option<u64>,
    /// Only after the sandbox blocked this command: why it must run outside. The user is asked.
    escalate: Option<String>,
}

struct BashTool(Config);

#[async_trait]
impl TypedTool for BashTool {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = "Run a command in a fresh bash in the workspace, with no input. \
        Returns its output when the shell exits; `cmd >log 2>&1 &` keeps running for later calls.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Outcome>;

    fn title(args: &Args) -> String {
        launch::title(&args.command)
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let launch = Launch::plan(&cx, args.command, args.escalate)?;
        let timeout_ms = args.timeout_ms.filter(|&ms| ms > 0);
        let timeout_ms = timeout_ms.unwrap_or(self.0.timeout_ms);
        let timeout = Duration::from_millis(timeout_ms.min(self.0.max_timeout_ms));
        Ok(Plan::new(launch.access(), run(cx, launch, timeout)))
    }
}

async fn run(cx: CallContext, launch: Launch, timeout: Duration) -> Result<Outcome, ToolError> {
    let spill = cx.get::<Workspace>()?.spill_dir();
    let evidence = cx.session.local::<Evidence>();
    let options = Program {
        witness: evidence.is_asked(cx.seq),
        ..Program::default()
    };
    let (mut process, isolation) = launch.start(&cx, options).await?;
    let confined = isolation != Isolation::Unconfined;
    let mut masker = Masker::new(cx.view.get().ok());
    let mut capture = Capture::for_call(
        &cx,
        spill.join(format!("{}-{}.txt", cx.session.id(), cx.seq)),
    );
    let mut live = Live::new();
    let mut deadline = Instant::now() + timeout;
    let mut stopped = None;
    let exit = loop {
        let stop = tokio::select! {
            biased;
            () = cx.cancel.cancelled(), if stopped.is_none() => {
                ToolError::new(codes::CANCELLED, "The user cancelled the command, and it was killed.")
            }
            () = sleep_until(deadline) => {
                let ms = timeout.as_millis();
                let message = format!("Killed after {ms} ms. Raise timeout_ms, or run it in the background.");
                ToolError::new(codes::TIMEOUT, message)
            }
            text = live.due() => {
                cx.session.append(Draft { body: text.into(), parent: Some(cx.seq) })?;
                continue;
            }
            event = process.next() => match event {
                Ok(ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes)) => {
                    let text = masker.push(&bytes);
                    capture.push(&text);
                    live.push(&text);
                    continue;
                }
                Ok(ProcessEvent::Exited(exit)) => break stopped.map_or(Ok(exit), Err),
                Err(error) => {
                    let message = format!("The command was lost: {error}. Check what it did before you retry.");
                    break Err(stopped.unwrap_or(ToolError::new(codes::OUTCOME_UNKNOWN, message)));
                }
            },
        };
        if let Some(stopped) = stopped {
            break Err(stopped);
        }
        process.kill();
        (stopped, deadline) = (Some(stop), Instant::now() + DYING);
    };
    evidence.give(cx.seq, process.touched());
    capture.push(&masker.finish());
    let output = capture.finish();
    match exit {
        Ok(exit) => Ok(Outcome::new(output, exit, confined)),
        Err(error) if output.is_empty() => Err(error),
        Err(ToolError { code, message }) => Err(ToolError::new(
            code,
            format!("{message} Output so far:\n{output}"),
        )),
    }
}
