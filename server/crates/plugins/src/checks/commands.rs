//! Runs `checks.commands` in the session's sandbox, and compares each run with the one before.

use std::collections::HashMap;
use std::time::Duration;

use belay_seams::*;
use belay_session::display::shorten;

use super::novelty::{bounded, findings, fresh};
use super::{Checker, notice};

/// Of longer output, this much of each end is read.
const KEPT: usize = 1 << 20;
/// What the model is told of one run.
const MAX_TOLD: usize = 4000;
/// A command that gives no verdict this often in a row is given up for the session.
const MAX_MISSES: u32 = 3;

#[derive(Default)]
pub struct Known(HashMap<String, Last>);

#[derive(Default)]
struct Last {
    /// Absent until a run has ended.
    failed: Option<bool>,
    findings: Vec<String>,
    /// Whether the model knows that it fails.
    told: bool,
    misses: u32,
}

impl Known {
    /// Runs the commands that have not run yet, to learn what is wrong already.
    pub async fn take_stock(&mut self, checker: &Checker, step: &StepContext) {
        for command in &checker.config.commands {
            let last = self.0.entry(command.clone()).or_default();
            if last.failed.is_none()
                && last.misses == 0
                && let Some((exit, output)) = last
                    .run(checker, step, command, "Checking before the first change")
                    .await
            {
                (last.failed, last.findings) = (Some(exit != Exit::Code(0)), findings(&output));
            }
        }
    }

    /// What the model should hear of a new run.
    pub async fn check(
        &mut self,
        checker: &Checker,
        step: &StepContext,
        command: &str,
    ) -> Option<String> {
        let last = self.0.entry(command.into()).or_default();
        let (exit, output) = last.run(checker, step, command, "Checking").await?;
        let failed = exit != Exit::Code(0);
        let failed_before = last.failed.replace(failed);
        let before = std::mem::replace(&mut last.findings, findings(&output));
        let told = std::mem::replace(&mut last.told, failed);
        let name = format!("The check `{}`", shorten(command, 200));
        let mut new = fresh(&before, &last.findings, String::clone);
        if new.is_empty() && failed_before != Some(true) {
            new.extend(&last.findings);
        }
        // Warnings must not crowd out the errors.
        new.sort_by_key(|it| it.starts_with("warning"));
        let new = Vec::from_iter(new.into_iter().map(String::as_str)).join("\n");
        let new = bounded(&new, MAX_TOLD, "run it to see all");
        let (text, is_news) = match (failed, failed_before) {
            (false, Some(true)) => (format!("{name} passes again."), true),
            (false, _) => (format!("{name} passes."), false),
            (true, Some(true)) if new.is_empty() => {
                (format!("{name} fails as it did before this change."), !told)
            }
            (true, Some(true)) => (
                format!("{name} still fails ({exit}). New in its output:\n{new}"),
                true,
            ),
            (true, Some(false)) => (
                format!("{name} fails after this change ({exit}):\n{new}"),
                true,
            ),
            (true, None) => (
                format!("{name} fails ({exit}), and may have before this change:\n{new}"),
                true,
            ),
        };
        notice(step, text.trim_end());
        is_news.then_some(text)
    }
}

impl Last {
    /// Nothing if there is no verdict. The user is then told why.
    async fn run(
        &mut self,
        checker: &Checker,
        step: &StepContext,
        command: &str,
        doing: &str,
    ) -> Option<(Exit, String)> {
        if self.misses >= MAX_MISSES {
            return None;
        }
        let (name, ms) = (shorten(command, 200), checker.config.timeout_ms);
        notice(step, format!("{doing}: {name}"));
        let running = tokio::time::timeout(
            Duration::from_millis(ms.into()),
            execute(checker, step, command),
        );
        let why = match running.await {
            Ok(Ok(ended)) => {
                self.misses = 0;
                return Some(ended);
            }
            Ok(Err(error)) => format!("could not run: {error}"),
            Err(_) => format!("was stopped after {ms} ms (`checks.timeout_ms`)"),
        };
        self.misses += 1;
        let more = if self.misses < MAX_MISSES {
            ""
        } else {
            " It does not run again in this session."
        };
        notice(step, format!("The check `{name}` {why}.{more}"));
        None
    }
}

/// The output is masked. Dropping the future kills the command.
async fn execute(
    checker: &Checker,
    step: &StepContext,
    command: &str,
) -> Result<(Exit, String), Box<dyn std::error::Error + Send + Sync>> {
    let isolation = Isolation::unasked(&step.session)?;
    if matches!(&isolation, Isolation::Confined(it) if it.writable.is_empty()) {
        return Err(
            "here commands cannot write to the workspace unasked; see `belay doctor`".into(),
        );
    }
    let program = Program::shell(command.into(), checker.workspace.root.clone());
    let subprocess = step.view.get::<dyn Subprocess>()?;
    let mut process = subprocess.spawn(&step.session, program, isolation).await?;
    let mut output = Vec::new();
    let exit = loop {
        match process.next().await? {
            ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => output.extend(bytes),
            ProcessEvent::Exited(exit) => break exit,
        }
        if output.len() > 3 * KEPT {
            // Cut at white space, as a key that is cut in two would not be masked.
            let tail = output.len() - KEPT;
            let from = output[..KEPT]
                .iter()
                .rposition(u8::is_ascii_whitespace)
                .unwrap_or(0);
            let to = output[tail..]
                .iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(0);
            output.splice(from..tail + to, *b"\n");
        }
    };
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&output)).to_string();
    Ok(match step.view.get::<dyn Redactor>() {
        Ok(redactor) => (exit, redactor.mask(text)),
        Err(_) => (exit, text),
    })
}
