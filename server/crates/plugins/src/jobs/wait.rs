//! Waits on a job, shows its output meanwhile, and reads it. A wait never ends the job.

use std::time::Duration;

use belay_seams::*;
use regex::Regex;
use tokio::time::{Instant, sleep_until};

use super::Jobs;
use super::job::Job;
use super::tool::{Report, spill};
use super::unread::Unread;
use crate::bash::live::Live;
use crate::bash::outcome::Outcome;

/// The silence that counts as a pause. Before any output it takes three times as long.
const PAUSE: Duration = Duration::from_millis(500);

pub enum Until {
    Pause,
    Exit,
    Match(Regex),
}

pub struct Wait {
    pub until: Until,
    pub timeout: Duration,
}

impl Wait {
    /// From here until `read` returns, the job's end is this call's to tell. With `past`, the
    /// pattern may match output that has already come.
    pub fn begin(&self, job: &Job, past: bool) {
        let pattern = match &self.until {
            Until::Match(pattern) => Some(pattern.clone()),
            _ => None,
        };
        let mut state = job.state.lock();
        state.watched.get_or_insert_default();
        state.unread.seek(pattern, past);
    }

    pub async fn read(&self, cx: &CallContext, job: &Job) -> Result<Report, ToolError> {
        let timed_out = self.wait(cx, job).await;
        let mut state = job.state.lock();
        state.watched = None;
        let (id, end) = (job.id, state.end.clone());
        if end.is_none() && cx.cancel.is_cancelled() {
            let message = format!("The user cancelled the wait. Job {id} keeps running.");
            return Err(ToolError::new(codes::CANCELLED, message));
        }
        let next = Unread::new(spill(cx, "next")?);
        let output = std::mem::replace(&mut state.unread, next).finish();
        drop(state);
        if end.is_some() {
            job.withdraw_news();
            cx.session.local::<Jobs>().0.lock().remove(&id);
        }
        let (summary, failed) = match end {
            Some(Ok(exit)) => {
                let confined = job.start.isolation != Isolation::Unconfined;
                let outcome = Outcome::new(output, exit, confined);
                let (text, card) = (outcome.text(), outcome.card());
                let text = text.trim_end_matches('\n');
                return Ok(Report {
                    text: match card.failed {
                        true => format!("{text}\n[job {id} has ended]"),
                        false => format!("{text}\n[job {id} has ended: {exit}]"),
                    },
                    summary: card.summary,
                    failed: card.failed,
                });
            }
            Some(Err(why)) => (format!("job {id} has ended: {why}"), true),
            None if timed_out? => (format!("job {id} is running; the wait timed out"), false),
            None => (format!("job {id} is running"), false),
        };
        let text = match output.trim_end_matches('\n') {
            "" => format!("[no new output; {summary}]"),
            output => format!("{output}\n[{summary}]"),
        };
        Ok(Report {
            text,
            summary,
            failed,
        })
    }

    /// Returns whether it timed out.
    async fn wait(&self, cx: &CallContext, job: &Job) -> Result<bool, ToolError> {
        let (mut live, mut heard) = (Live::new(), Instant::now());
        let deadline = heard + self.timeout;
        loop {
            let pause = {
                let mut state = job.state.lock();
                if state.end.is_some() || state.unread.found {
                    return Ok(false);
                }
                live.push(&state.watched.replace(String::new()).unwrap_or_default());
                if state.unread.is_empty() {
                    3 * PAUSE
                } else {
                    PAUSE
                }
            };
            tokio::select! {
                biased;
                () = cx.cancel.cancelled() => return Ok(false),
                () = sleep_until(deadline) => return Ok(true),
                text = live.due() => {
                    cx.session.append(Draft::under(cx.seq, text))?;
                }
                () = job.changed.notified() => heard = Instant::now(),
                () = sleep_until(heard + pause), if matches!(self.until, Until::Pause) => return Ok(false),
            }
        }
    }
}
