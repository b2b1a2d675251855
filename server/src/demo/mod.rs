//! `belay demo`: a scripted model fixes a sample project, is killed in mid-command, and is resumed.
//!
//! The agent is a child process, so the kill is a real one. What the demo then claims, it checks
//! against the files and the log.

mod stage;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use belay_protocol::Body;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit;
use crate::render::{Screen, style};
use stage::Stage;

const PROMPT: &str = "Fix the failing test, then publish version 1.0.1.";

pub async fn demo() -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stage = Stage::new(io::stdout().is_terminal())?;
    let mut screen = Screen::stdout();
    let outcome = tokio::select! {
        biased;
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
        outcome = play(&stage, &mut screen) => Some(outcome),
    };
    // With nobody left to read it, the agent cancels its turn, and that is no failure of the demo.
    screen.line(&[]);
    screen.flush();
    let unread = screen.is_closed();
    let status = screen.finish()?;
    match outcome {
        None => Ok(exit::CANCELLED.into()),
        Some(Err(error)) if !unread => Err(error),
        Some(_) => Ok(status),
    }
}

async fn play(stage: &Stage, screen: &mut Screen) -> Result<()> {
    screen.line(&[(style::BOLD, "belay demo")]);
    aside(
        screen,
        "The model is scripted, so this needs no key and no network. The loop, the",
    );
    aside(
        screen,
        "tools, the log and the crash are real. It all happens in a scratch folder.",
    );
    let failed_at_first = !stage.tests_pass().await?;

    heading(screen, "1. Work", &format!("belay run \"{PROMPT}\""));
    let mut agent = stage.agent(&[PROMPT])?;
    while stage.releases() == 0 {
        let ended = agent.try_wait()?;
        ensure!(
            ended.is_none(),
            "the demo's agent ended before it published"
        );
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    stage.pause().await;
    let pid = agent.id().unwrap_or_default();
    agent.kill().await?;
    screen.erase_line();

    heading(screen, "2. Crash", &format!("kill -9 {pid}"));
    aside(
        screen,
        "belay died while `sh publish.sh 1.0.1` was running. The release is out, but no",
    );
    aside(
        screen,
        "result was logged. To run that command again would publish twice.",
    );
    screen.flush();
    stage.pause().await;

    heading(screen, "3. Resume", "belay run --resume last");
    let resumed = stage.agent(&["--resume", "last"])?.wait().await?;
    ensure!(resumed.success(), "the demo's resume failed ({resumed})");
    stage.pause().await;

    heading(screen, "4. Check", "");
    verify(stage, screen, failed_at_first).await?;
    screen.line(&[]);
    let next = "Nothing was lost, and nothing ran twice.";
    screen.line(&[(style::BOLD, next)]);
    aside(
        screen,
        "For a real model, set BELAY_BASE_URL, BELAY_MODEL and BELAY_API_KEY, and then:",
    );
    screen.line(&[(style::ACCENT, "$ belay run \"what you want done\"")]);
    Ok(())
}

async fn verify(stage: &Stage, screen: &mut Screen, failed_at_first: bool) -> Result<()> {
    let events = stage.events().await?;
    let (mut calls, mut started, mut answered) = (Vec::new(), Vec::new(), Vec::new());
    for event in &events {
        match &event.body {
            Body::ToolCall(call) => calls.push(&call.call_id),
            Body::ToolStart(start) => started.push(&start.call_id),
            Body::ToolResult(result) => answered.push(&result.call_id),
            _ => {}
        }
    }
    let (releases, count) = (stage.releases(), calls.len());
    let checks = [
        (
            failed_at_first && stage.tests_pass().await?,
            "`sh test.sh` failed before, and passes now".to_owned(),
        ),
        (
            releases == 1,
            format!("releases.log has {releases} line: the release went out once"),
        ),
        (
            calls == started && calls == answered,
            format!("each of the {count} tool calls in the log started once and has one result"),
        ),
    ];
    for (holds, claim) in checks {
        ensure!(holds, "the demo's check failed: {claim}");
        screen.line(&[(style::GOOD, "✓ "), (style::PLAIN, &claim)]);
    }
    Ok(())
}

/// Flushes, since the agent writes next.
fn heading(screen: &mut Screen, title: &str, command: &str) {
    screen.line(&[]);
    let rule = "─".repeat(74 - title.len());
    screen.line(&[(style::BOLD, title), (style::DIM, &format!(" {rule}"))]);
    if !command.is_empty() {
        screen.line(&[(style::ACCENT, &format!("$ {command}"))]);
    }
    screen.flush();
}

fn aside(screen: &mut Screen, text: &str) {
    screen.line(&[(style::DIM, text)]);
}
