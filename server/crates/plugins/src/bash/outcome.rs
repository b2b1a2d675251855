//! What a finished command tells the model and the user.

use belay_protocol::Card;
use belay_seams::{Exit, Render};
use serde::Serialize;

/// How programs report what a sandbox refuses, in lower case.
const DENIALS: [&str; 12] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "resource busy",
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "connection refused",
    "failed to connect",
    "getaddrinfo",
    "dial tcp",
];
const HOW_TO_ASK: &str = "[The sandbox may have blocked this: it has no network, hides credentials, \
    and limits writes (never .git). If the task needs more, repeat the call with `escalate` set to \
    your reason, and the user is asked.]";

#[derive(Serialize, schemars::JsonSchema)]
pub struct Outcome {
    /// stdout and stderr; over 1 MB it loses its middle
    output: String,
    exit_code: i32,
    #[serde(skip)]
    exit: Exit,
    /// The sandbox seems to be the cause of a failure
    blocked: bool,
}

impl Outcome {
    pub fn new(output: String, exit: Exit, confined: bool) -> Self {
        let blocked = confined && exit != Exit::Code(0) && {
            let output = output.to_ascii_lowercase();
            DENIALS.iter().any(|denial| output.contains(denial))
        };
        Self {
            output,
            exit_code: match exit {
                Exit::Code(code) => code,
                Exit::Signal(signal) => 128 + signal,
            },
            exit,
            blocked,
        }
    }

    fn failed(&self) -> bool {
        self.exit != Exit::Code(0)
    }
}

impl Render for Outcome {
    fn text(&self) -> String {
        if !self.failed() {
            return if self.output.is_empty() {
                "[no output]"
            } else {
                &self.output
            }
            .into();
        }
        let exit = format!("[{}]", self.exit);
        let hint = if self.blocked { HOW_TO_ASK } else { "" };
        let parts = [self.output.trim_end_matches('\n'), &exit, hint];
        parts
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn card(&self) -> Card {
        Card {
            summary: self.exit.to_string(),
            failed: self.failed(),
            ..Card::default()
        }
    }
}
