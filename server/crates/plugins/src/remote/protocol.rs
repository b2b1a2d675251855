//! What belay asks of a worker on another machine. Each answer is an `FsResult`.

use std::path::{Path, PathBuf};

use belay_seams::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The worker's first line is this and its version. What comes before it is the login's noise.
pub const GREETING: &str = "belay-worker ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Output that a process may have under way. Past that it is paused.
pub const WINDOW: usize = 4 * TAKEN;
/// The output that one [`Request::Taken`] stands for.
pub const TAKEN: usize = 256 << 10;

/// The first message. Its answer is [`Facts`].
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub root: PathBuf,
    /// The config of the providers that run there.
    pub tables: Value,
    pub silence_ms: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    pub os: String,
    pub home: Option<PathBuf>,
    /// With links resolved.
    pub root: PathBuf,
    pub sandbox: Option<String>,
    pub protects_inside_writable: bool,
    pub sandbox_reason: String,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with each path resolved.
    Real(Vec<PathBuf>),
    /// Answered with the resolved path and then, unless that is `closed`, with the outcome of `next`.
    Resolve {
        path: PathBuf,
        next: Option<Next>,
        closed: Vec<PathBuf>,
    },
    File(Operation),
    Symbols(SymbolQuery),
    /// Answered when it has started, and then with each [`Event`].
    Spawn(Spawn),
    /// The session with this number has ended, and so must its programs.
    Leave(u64),
    /// These go to a call in flight, and have no answer.
    Cancel,
    Stdin,
    CloseStdin,
    Kill,
    Taken,
}

#[derive(Serialize, Deserialize)]
pub struct Spawn {
    pub session: Option<u64>,
    pub program: Program,
    pub isolation: Isolation,
    /// The names of the variables that it must not inherit.
    pub hidden: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Stdout,
    Stderr,
    Exited(Exit, Option<Touched>),
}

/// A method of [`FileSystem`] with its arguments. A file's content goes in the message's body.
#[derive(Serialize, Deserialize)]
pub enum Operation {
    Read(PathBuf, u64),
    List(PathBuf),
    Lines(PathBuf, LineRange),
    Write(PathBuf, Option<String>),
    Remove(PathBuf, String),
    RemoveEmpty(PathBuf),
    Rename(PathBuf, PathBuf, String),
    Mode(PathBuf),
    SetMode(PathBuf, u32),
    Stamps(Vec<PathBuf>),
    Tidy(PathBuf),
    Grep(GrepQuery),
    Glob(FileQuery),
}

impl Operation {
    pub fn of(next: Next, path: &Path) -> Self {
        let root = path.to_owned();
        match next {
            Next::Read => Self::Read(root, MAX_FILE),
            Next::List => Self::List(root),
            Next::Lines(range) => Self::Lines(root, range),
            Next::Glob(files) => Self::Glob(FileQuery { root, ..files }),
            Next::Grep(mut query) => {
                query.files.root = root;
                Self::Grep(query)
            }
        }
    }
}

pub fn failed(error: impl ToString) -> FsError {
    FsError::Failed(error.to_string())
}
