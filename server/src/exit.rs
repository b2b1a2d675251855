//! How a command ends: its exit status, and one line on stderr if it failed.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow};
use belay_seams::{AgentError, StoreError, panic_text};

use crate::render::text;

pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
pub const CANCELLED: u8 = 130;

/// An error in how belay was called.
pub fn usage(message: impl Into<String>) -> Error {
    AgentError::Invalid(message.into()).into()
}

/// Runs a command, and turns its error or panic into a line and a status.
pub fn guard(command: impl FnOnce() -> Result<ExitCode>) -> ExitCode {
    // A tool's panic is reported as its result, so the hook must not write over the output too.
    panic::set_hook(Box::new(|panic| tracing::warn!("{panic}")));
    let outcome = panic::catch_unwind(AssertUnwindSafe(command)).unwrap_or_else(|payload| {
        Err(anyhow!(
            "internal error: {}; BELAY_LOG=warn shows where",
            panic_text(&*payload).unwrap_or("a panic")
        ))
    });
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(reader_left) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "belay: {}", text::line(&format!("{error:#}")));
        status(&error).into()
    })
}

/// Whether the other end of a pipe has had enough, as `head` does.
pub fn reader_left(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

fn status(error: &Error) -> u8 {
    let of_store = |error: &StoreError| match error {
        StoreError::UnknownSession(_) | StoreError::Ambiguous(_) => USAGE,
        _ => FAILED,
    };
    match error.downcast_ref() {
        Some(AgentError::Store(error)) => of_store(error),
        Some(_) => USAGE,
        None if error.is::<belay_kernel::Error>() => USAGE,
        None => error.downcast_ref().map_or(FAILED, of_store),
    }
}
