//! The `bash` tool: one command in a fresh shell, inside the session's sandbox.

mod capture;
mod live;
mod outcome;

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use capture::Capture;
use live::Live;
use outcome::Outcome;

/// Nothing may wait for a person: not a pager, an editor or a password prompt.
const UNATTENDED: [(&str, &str); 11] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("TERM", "dumb"),
];
/// Linux takes no longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;
/// How long a killed command gets to be gone. One stuck in the kernel is not waited for.
const DYING: Duration = Duration::from_secs(2);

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

    fn title(args: &Args) -> String {
        let mut lines = args.command.trim().lines();
        let first = lines.next().unwrap_or_default();
        format!("{first}{}", lines.next().map_or("", |_| " …"))
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let Args {
            command,
            timeout_ms,
            escalate,
        } = args;
        if command.len() > MAX_COMMAND || command.contains('\0') {
            let message =
                "A command must be under 128 KB and hold no NUL. Write it to a file and run that.";
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        // Models fill optional parameters with empty values.
        let escalate = escalate.filter(|reason| !reason.trim().is_empty());
        let timeout_ms = timeout_ms.filter(|&ms| ms > 0).unwrap_or(self.0.timeout_ms);
        let timeout = Duration::from_millis(timeout_ms.min(self.0.max_timeout_ms));
        let planned = isolation(&cx, escalate.is_some())?;
        let access = vec![Access::Command {
            command: command.clone(),
            escalate: escalate.clone(),
        }];
        Ok(Plan::new(access, async move {
            // The mode may have changed since the plan. Leaving the sandbox takes both moments' word.
            let isolation = match isolation(&cx, escalate.is_some())? {
                Isolation::Unconfined => planned,
                confined => confined,
            };
            run(cx, command, isolation, timeout).await
        }))
    }
}

/// Policy sees the same facts, and asks the user before a call that escalates or has no sandbox.
/// Without a policy there is no [`Confiner`], and so no command.
fn isolation(cx: &CallContext, escalate: bool) -> Result<Isolation, ToolError> {
    Ok(match cx.get::<dyn Confiner>()?.confinement(&cx.session) {
        Some(confinement) if !escalate && cx.get::<dyn Sandbox>()?.status().backend.is_some() => {
            Isolation::Confined(confinement)
        }
        _ => Isolation::Unconfined,
    })
}

async fn run(
    cx: CallContext,
    command: String,
    isolation: Isolation,
    timeout: Duration,
) -> Result<Outcome, ToolError> {
    let workspace: Arc<Workspace> = cx.get()?;
    let confined = isolation != Isolation::Unconfined;
    let evidence = cx.session.local::<Evidence>();
    let program = Program {
        argv: vec!["bash".into(), "-c".into(), "--".into(), command],
        cwd: workspace.root.clone(),
        env: UNATTENDED
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        stdin: false,
        merge_stderr: true,
        terminal: None,
        witness: evidence.is_asked(cx.seq),
    };
    let subprocess = cx.get::<dyn Subprocess>()?;
    let spawned = subprocess.spawn(&cx.session, program, isolation);
    let Some(spawned) = cx.cancel.run_until_cancelled(spawned).await else {
        let message = "The user cancelled the command as it started.";
        return Err(ToolError::new(codes::CANCELLED, message));
    };
    let mut process = spawned.map_err(|error| {
        let way_out = if confined {
            " To ask to run it outside the sandbox, set `escalate`."
        } else {
            ""
        };
        ToolError::failed(format!("The command did not run: {error}.{way_out}"))
    })?;

    let spill = workspace
        .spill_dir()
        .join(format!("{}-{}.txt", cx.session.id(), cx.seq));
    let mut capture = Capture::new(cx.view.get().ok(), spill);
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
                    live.push(&capture.push(&bytes));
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
