//! The `job` tool. Each call does at most one thing to a job, waits, and reads what is new.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use belay_protocol::Card;
use belay_seams::*;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::Typed;
use super::job::{Job, Start};
use super::wait::{Until, Wait};
use super::{Config, Jobs, Logged, Record};
use crate::bash::DYING;
use crate::bash::launch::{self, Launch};

/// Columns and rows. It is wide so that programs wrap few lines.
const TERMINAL: (u16, u16) = (200, 50);
const TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    command: Option<String>,
    /// On a terminal, for a REPL or shell.
    tty: Option<bool>,
    /// As for bash.
    escalate: Option<String>,
    id: Option<u64>,
    /// A line to type, or a key: ^C, ^D.
    input: Option<String>,
    kill: Option<bool>,
    /// Wait for this regex in the output, or `exit`. Default: a pause.
    until: Option<String>,
    /// Of the wait. Default: 30000.
    timeout_ms: Option<u64>,
}

/// Models fill optional parameters with empty values, so those mean the same as none.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub fn invalid(message: impl Into<String>) -> ToolError {
    ToolError::new(codes::INVALID_ARGUMENTS, message)
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    pub text: String,
    pub summary: String,
    pub failed: bool,
}

impl Render for Report {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn card(&self) -> Card {
        Card {
            summary: self.summary.clone(),
            failed: self.failed,
            ..Card::default()
        }
    }
}

pub struct JobTool(pub Config);

#[async_trait]
impl TypedTool for JobTool {
    const NAME: &str = "job";
    const DESCRIPTION: &str = "Start `command` in the background, in bash's sandbox, or act on job \
        `id`; then wait, and return its new output. With neither, list jobs. You are told when one ends.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Report>;

    fn title(args: &Args) -> String {
        match (
            given(&args.command),
            args.id.filter(|&id| id > 0),
            given(&args.input),
        ) {
            (Some(command), ..) => launch::title(command),
            (_, None, _) => "list".into(),
            (_, Some(id), _) if args.kill == Some(true) => format!("{id}: kill"),
            (_, Some(id), Some(input)) => format!("{id}: type {}", launch::title(input)),
            (_, Some(id), None) => match given(&args.until) {
                Some(until) => format!("{id}: wait for {}", launch::title(until)),
                None => format!("{id}: read"),
            },
        }
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let timeout_ms = args.timeout_ms.filter(|&ms| ms > 0).unwrap_or(TIMEOUT_MS);
        let mut wait = Wait {
            until: match given(&args.until) {
                None => Until::Pause,
                Some("exit") => Until::Exit,
                Some(pattern) => Until::Match(compile(pattern)?),
            },
            timeout: Duration::from_millis(timeout_ms.min(MAX_TIMEOUT_MS)),
        };
        let jobs = cx.session.local::<Jobs>();
        let (id, kill) = (args.id.filter(|&id| id > 0), args.kill == Some(true));
        let job = match (given(&args.command), id, given(&args.input), kill) {
            (Some(command), None, None, false) => {
                if jobs.running().len() >= self.0.max_running {
                    let (most, list) = (self.0.max_running, jobs.list());
                    let message = format!("At most {most} jobs run at once; kill one. {list}");
                    return Err(ToolError::failed(message));
                }
                let launch = Launch::plan(&cx, command.into(), args.escalate.clone())?;
                let (title, tty) = (launch::title(command), args.tty == Some(true));
                let (access, wake) = (launch.access(), self.0.wake);
                return Ok(Plan::new(access, start(cx, launch, title, tty, wake, wait)));
            }
            (None, None, None, false) => {
                let report = Report {
                    text: jobs.list(),
                    summary: format!("{} running", jobs.running().len()),
                    failed: false,
                };
                return Ok(Plan::new(Vec::new(), async { Ok(report) }));
            }
            (None, Some(id), None, _) | (None, Some(id), _, false) => {
                jobs.get(id).ok_or_else(|| {
                    ToolError::failed(format!("Job {id} has ended, or never ran. {}", jobs.list()))
                })?
            }
            _ => {
                let message = "Give `command` to start a job, or `id` with at most one of `input` and `kill`.";
                return Err(invalid(message));
            }
        };
        let typed = given(&args.input)
            .map(|it| Typed::new(&job, it))
            .transpose()?;
        if kill {
            (wait.until, wait.timeout) = (Until::Exit, DYING);
        }
        let access = Vec::from_iter(typed.as_ref().map(Typed::access));
        Ok(Plan::new(access, async move {
            if let Some(typed) = &typed {
                typed.check(&cx).await?;
            }
            // A prompt that is still unread must not pass for the answer to new input.
            wait.begin(&job, typed.is_none());
            match typed {
                Some(typed) => typed.send(),
                None if kill => job.kill(None),
                None => {}
            }
            let mut report = wait.read(&cx, &job).await?;
            report.failed &= !kill;
            Ok(report)
        }))
    }
}

fn compile(pattern: &str) -> Result<Regex, ToolError> {
    let built = RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build();
    built.map_err(|error| invalid(format!("`until` is not a valid regex: {error}")))
}

/// The file for long output that follows this call.
pub fn spill(cx: &CallContext, read: &str) -> Result<PathBuf, ToolError> {
    let name = format!("{}-{}-{read}.txt", cx.session.id(), cx.seq);
    Ok(cx.get::<Workspace>()?.spill_dir().join(name))
}

async fn start(
    cx: CallContext,
    launch: Launch,
    title: String,
    terminal: bool,
    wake: bool,
    wait: Wait,
) -> Result<Report, ToolError> {
    // The session is open, so this only looks its agent up; but it waits while a session closes.
    let agents = cx.get::<dyn Agents>()?;
    let agent = cx
        .cancel
        .run_until_cancelled(agents.open(cx.session.id()))
        .await;
    let policy = cx.get::<dyn Confiner>()?.confinement(&cx.session);
    let streams = Program {
        stdin: true,
        terminal: terminal.then_some(TERMINAL),
        ..Program::default()
    };
    let (process, isolation) = launch.start(&cx, streams).await?;
    let id = cx.session.fold(|logged: &Logged| logged.last_id + 1)?;
    cx.session.append(Record::Started(id))?;
    let start = Start {
        title,
        terminal,
        policy: match &isolation {
            Isolation::Confined(confinement) => Some(confinement.clone()),
            Isolation::Unconfined => policy,
        },
        isolation,
        agent: agent.and_then(Result::ok).as_ref().map(Arc::downgrade),
        wake,
        spill: spill(&cx, "first")?,
    };
    let job = Job::run(&cx.session, id, process, start);
    cx.session.local::<Jobs>().add(job.clone());
    wait.begin(&job, true);
    let mut report = wait.read(&cx, &job).await?;
    if !wake && job.runs() {
        report.text += "\n[Its end will not start a turn: wait for it if you need its result.]";
    }
    Ok(report)
}
