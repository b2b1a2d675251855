//! Input for a job. To a shell or a REPL it is as good as a command, so it is judged as one.

use std::sync::Arc;

use belay_seams::*;

use super::job::{Job, OUTDATED};
use super::tool::invalid;
use crate::bash::launch::MAX_COMMAND;

/// A terminal that reads by lines silently drops the rest of a longer one.
const MAX_LINE: usize = if cfg!(target_os = "linux") {
    4095
} else {
    1023
};

pub struct Typed {
    job: Arc<Job>,
    text: String,
    /// `None` closes a pipe.
    bytes: Option<Vec<u8>>,
}

impl Typed {
    pub fn new(job: &Arc<Job>, text: &str) -> Result<Self, ToolError> {
        let terminal = job.start.terminal;
        if text.len() > MAX_COMMAND || (terminal && text.lines().any(|it| it.len() > MAX_LINE)) {
            return Err(invalid(format!(
                "Input must be under 128 KB, and on a terminal each line at most {MAX_LINE} bytes. \
                Write it to a file and have the job read that."
            )));
        }
        let line = || text.strip_suffix('\n').unwrap_or(text).to_owned() + "\n";
        let bytes = match (key(text), terminal) {
            (Some(key), true) => Some(vec![key]),
            (None, true) => Some(line().replace("\r\n", "\n").replace('\n', "\r").into()),
            (None, false) => Some(line().into()),
            (Some(4), false) => None,
            (Some(_), false) => {
                return Err(invalid(
                    "Without `tty` the only key is ^D. To end the job, set `kill`.",
                ));
            }
        };
        let (job, text) = (job.clone(), text.into());
        Ok(Self { job, text, bytes })
    }

    /// No allow rule matches a command with a comment, and none should: the language is unknown.
    pub fn access(&self) -> Access {
        let name = self.job.name();
        Access::Command {
            command: format!("# input for {name}\n{}", self.text),
            escalate: (self.job.start.isolation == Isolation::Unconfined)
                .then(|| format!("it is input for {name}, which runs there.")),
        }
    }

    /// Whether the job has no more rights than policy has just allowed the input.
    pub async fn check(&self, cx: &CallContext) -> Result<(), ToolError> {
        let Self { job, .. } = self;
        if job.is_outdated(&cx.session) {
            job.kill(Some(OUTDATED));
            let message = format!(
                "Job {} takes no input, as {OUTDATED}. Start it again.",
                job.id
            );
            return Err(ToolError::new(codes::DENIED, message));
        }
        if !job.runs() {
            let message = format!("Job {} has ended, so nothing was typed.", job.id);
            return Err(ToolError::failed(message));
        }
        if job.start.isolation != Isolation::Unconfined {
            // Starting any program replaces a sandbox that no longer guards the right files.
            let nothing = Program {
                argv: vec!["true".into()],
                cwd: cx.get::<Workspace>()?.root.clone(),
                ..Program::default()
            };
            let subprocess = cx.get::<dyn Subprocess>()?;
            let started = subprocess.spawn(&cx.session, nothing, job.start.isolation.clone());
            started.await.map_err(ToolError::failed)?;
        }
        Ok(())
    }

    pub fn send(self) {
        match self.bytes {
            Some(bytes) => self.job.write(bytes),
            None => self.job.close_input(),
        }
    }
}

/// A control key, in caret notation or as itself. A new line is text.
fn key(text: &str) -> Option<u8> {
    match *text.as_bytes() {
        [b'^', key @ (b'@'..=b'_' | b'a'..=b'z')] | [b'^', key @ b'@'..=b'_', b'\n'] => {
            Some(key & 0x1f)
        }
        [key @ ..b' '] if key != b'\n' => Some(key),
        _ => None,
    }
}
