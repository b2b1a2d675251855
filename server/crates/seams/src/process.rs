//! Child processes: the other half of the execution world.

use std::path::PathBuf;

use async_trait::async_trait;
use belay_kernel::View;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Confinement, Session};

seam!(dyn Subprocess => "subprocess", SecretVariable => "secret-variable");

/// An item whose name is that of an environment variable which no child may inherit.
pub struct SecretVariable;

#[async_trait]
pub trait Subprocess: Send + Sync {
    /// Starts a program. It and all that it starts end with the session, or with belay.
    /// After the error `ConnectionAborted` it may have started all the same.
    async fn spawn(
        &self,
        session: &Session,
        program: Program,
        isolation: Isolation,
    ) -> std::io::Result<Box<dyn Process>>;

    /// Starts a program that belongs to no session, such as a server that a plugin talks to through
    /// [`Pipes`](crate::Pipes). If confined, it has a sandbox to itself. It and all that it starts end
    /// when the handle is dropped, or with belay. `view` is not kept.
    async fn spawn_service(
        &self,
        view: &View,
        program: Program,
        isolation: Isolation,
    ) -> std::io::Result<Box<dyn Process>>;
}

/// Has no default, so that nothing runs outside the sandbox unless its caller says so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Isolation {
    /// Spawning fails where this cannot be enforced.
    Confined(Confinement),
    /// With all of the user's rights. The mode or the user must have allowed that.
    Unconfined,
}

impl Isolation {
    /// For a program that the user configured, and that starts with no question to them.
    pub fn unasked(session: &Session) -> belay_kernel::Result<Self> {
        let confiner = session.view().get::<dyn crate::Confiner>()?;
        Ok(confiner
            .unasked(session)
            .map_or(Self::Unconfined, Self::Confined))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// Added to belay's own environment, less its [`SecretVariable`]s.
    pub env: Vec<(String, String)>,
    /// Keeps standard input open for [`Process::write`]. Otherwise it is empty.
    pub stdin: bool,
    /// Sends standard error to standard output, which keeps their order.
    pub merge_stderr: bool,
    /// Gives it a controlling terminal of these columns and rows, which does not echo, in place of
    /// all three streams. [`Process::write`] types there.
    pub terminal: Option<(u16, u16)>,
    /// Asks for [`Process::touched`].
    pub witness: bool,
}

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

impl Program {
    /// A shell command with no input, whose output comes in order.
    pub fn shell(command: String, cwd: PathBuf) -> Self {
        Self {
            argv: vec!["bash".into(), "-c".into(), "--".into(), command],
            cwd,
            env: UNATTENDED
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
            merge_stderr: true,
            ..Self::default()
        }
    }
}

/// Dropping one that has not exited kills it.
#[async_trait]
pub trait Process: Send + Sync {
    /// Output in order, and then `Exited` for good. The program is paused while nobody asks. Safe to
    /// cancel. What it left running lives on, and that output is discarded.
    async fn next(&mut self) -> std::io::Result<ProcessEvent>;
    /// Queues input, without limit.
    fn write(&self, input: &[u8]);
    fn close_stdin(&self);
    /// Kills the program, its process group and its descendants.
    fn kill(&self);
    /// Once it has exited, if its program asked for a witness and the system has one.
    fn touched(&mut self) -> Option<crate::Touched> {
        None
    }

    /// Discards output until the program exits.
    async fn wait(&mut self) -> std::io::Result<Exit> {
        loop {
            if let ProcessEvent::Exited(exit) = self.next().await? {
                return Ok(exit);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProcessEvent {
    Stdout(Bytes),
    Stderr(Bytes),
    Exited(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}
