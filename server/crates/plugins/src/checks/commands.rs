//! Runs `checks.commands` in the session's sandbox, and compares each run with the one before.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use belay_seams::*;
use belay_session::display::shorten;

use super::novelty::{bounded, cut_lines, findings, fresh};
use super::{Checker, notice};
use crate::check_command;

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
    /// The turn in which the model was told that it fails. The user may mend it between turns.
    told: Option<u64>,
    /// The findings that the model has been shown, or that a passing run has too.
    heard: Vec<String>,
    misses: u32,
}

impl Known {
    /// Runs the commands that have not run yet, to learn what is wrong already.
    pub async fn take_stock(&mut self, checker: &Checker, step: &StepContext) {
        if isolation(step).is_err() {
            return;
        }
        for command in &checker.config.commands {
            let last = self.0.entry(command.clone()).or_default();
            if last.failed.is_none()
                && last.misses == 0
                && let Ok((exit, output)) = last
                    .run(checker, step, command, "Checking before the first change")
                    .await
            {
                (last.failed, last.findings) = (Some(exit != Exit::Code(0)), findings(&output));
                if exit == Exit::Code(0) {
                    last.heard.clone_from(&last.findings);
                }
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
        let (exit, output) = match last.run(checker, step, command, "Checking").await {
            Ok(ended) => ended,
            Err(news) => return news,
        };
        let name = format!("The check `{}`", shorten(command, 200));
        let failed_before = last.failed.replace(exit != Exit::Code(0));
        let before = std::mem::replace(&mut last.findings, findings(&output));
        let (text, is_news) = if exit == Exit::Code(0) {
            (last.told, last.heard) = (None, last.findings.clone());
            match failed_before {
                Some(true) => (format!("{name} passes again."), true),
                _ => (format!("{name} passes."), false),
            }
        } else {
            let turn = step.session.state(|state| state.turns);
            let (text, is_news) = last.failure(exit, failed_before, &before, turn);
            (format!("{name} {text}"), is_news)
        };
        notice(step, text.trim_end());
        is_news.then_some(text)
    }
}

/// Warnings come last, so that they do not crowd out the errors.
fn listed(mut findings: Vec<&String>, limit: usize) -> String {
    findings.sort_by_key(|it| it.starts_with("warning"));
    let text = Vec::from_iter(findings.into_iter().map(String::as_str)).join("\n");
    bounded(&text, limit, "run it to see all")
}

impl Last {
    /// Words for a failed run, and whether they are news: first what the change brought, and then
    /// what was there before but has not been shown, since that may be why it fails.
    fn failure(
        &mut self,
        exit: Exit,
        failed_before: Option<bool>,
        before: &[String],
        turn: u64,
    ) -> (String, bool) {
        let told = self.told.replace(turn) == Some(turn);
        if !told && failed_before == Some(true) {
            self.heard.clear();
        }
        let now = &self.findings;
        let mut new = fresh(before, now, String::clone);
        if new.is_empty() && failed_before != Some(true) {
            new.extend(now);
        }
        if told && new.is_empty() && before.len() == now.len() {
            return ("fails as it did at its last run.".into(), false);
        }
        let mut old = fresh(&self.heard, now, String::clone);
        let unheard = HashSet::<_>::from_iter(old.iter().copied());
        let is_new = HashSet::<_>::from_iter(new.iter().copied());
        old.retain(|it| !is_new.contains(it));
        let new = listed(new, MAX_TOLD);
        let old = listed(old, MAX_TOLD.saturating_sub(new.len()).max(MAX_TOLD / 4));
        let mut text = match failed_before {
            Some(true) if new.is_empty() => format!("still fails ({exit}), with nothing new."),
            Some(true) => format!("still fails ({exit}). New in its output:\n{new}"),
            Some(false) => format!("fails after this change ({exit}):\n{new}"),
            None => format!("fails ({exit}), and may have before this change:\n{new}"),
        };
        if !old.is_empty() {
            text += &format!("\nAlready in its last run:\n{old}");
        }
        let shown = HashSet::<_>::from_iter(text.lines());
        let is_heard =
            |it: &&String| !unheard.contains(it) || cut_lines(it).all(|it| shown.contains(it));
        self.heard = now.iter().filter(is_heard).cloned().collect();
        (text, true)
    }

    /// If there is no verdict, the user is told why. The error is what the model should hear: only
    /// of a hang, which its change may have caused.
    async fn run(
        &mut self,
        checker: &Checker,
        step: &StepContext,
        command: &str,
        doing: &str,
    ) -> Result<(Exit, String), Option<String>> {
        if self.misses >= MAX_MISSES {
            return Err(None);
        }
        let (name, ms) = (shorten(command, 200), checker.config.timeout_ms);
        notice(step, format!("{doing}: {name}"));
        let program = Program::shell(command.into(), checker.workspace.root.clone());
        let limit = Duration::from_millis(ms.into());
        let ran: Fallible<_> = match isolation(step) {
            Ok(isolation) => check_command::run(step, program, isolation, limit)
                .await
                .map_err(Into::into),
            Err(error) => Err(error),
        };
        let (why, hung) = match ran {
            Ok((Some(exit), output)) => {
                self.misses = 0;
                return Ok((exit, output));
            }
            Ok((None, _)) => (
                format!("was stopped after {ms} ms (`checks.timeout_ms`)"),
                true,
            ),
            Err(error) => (format!("could not run: {error}"), false),
        };
        self.misses += 1;
        let mut text = format!("The check `{name}` {why}.");
        if self.misses >= MAX_MISSES {
            text += " It does not run again in this session.";
        }
        notice(step, &text);
        Err(hung.then(|| format!("{text} So this change is unchecked.")))
    }
}

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn isolation(step: &StepContext) -> Fallible<Isolation> {
    match Isolation::unasked(&step.session)? {
        Isolation::Confined(it) if it.writable.is_empty() => {
            Err("here commands cannot write to the workspace unasked; see `belay doctor`".into())
        }
        isolation => Ok(isolation),
    }
}
