//! What commands may touch, and what enforces it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Session;

seam!(dyn Sandbox => "sandbox", dyn Confiner => "confiner", dyn ReadOnly => "read-only");

/// A confined command reads anything but `secret`, writes only to `writable` and a temporary folder
/// of its own, and has no network. Paths are absolute, and need not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub writable: Vec<PathBuf>,
    /// Read-only, although inside a writable folder.
    pub protected: Vec<PathBuf>,
    /// Protected as well, but only once they exist. See [`UserScripts`](crate::UserScripts).
    pub scripts: Vec<PathBuf>,
    pub secret: Vec<PathBuf>,
    /// Can be read, although inside a secret folder. One that is a link counts for nothing.
    pub readable: Vec<PathBuf>,
    pub cell: Option<Cell>,
}

/// Turns a confinement around, for a program that is not the user's: it reads only `visible` and what
/// is writable, and inherits no environment variable. A secret path then counts only inside those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub visible: Vec<PathBuf>,
    /// It shares the machine's network.
    pub network: bool,
    pub limits: Limits,
}

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The heap and stacks of each process.
    pub memory: u64,
    /// Each file that is written.
    pub file: u64,
}

/// The policy's side: what a session's commands are held to now.
pub trait Confiner: Send + Sync {
    /// `None` lets them do whatever the user can.
    fn confinement(&self, session: &Session) -> Option<Confinement>;
    /// As [`Self::confinement`], for a program that starts with no question to the user. Where they
    /// would be asked because the sandbox cannot protect `.git`, it may write nowhere.
    fn unasked(&self, session: &Session) -> Option<Confinement>;
    /// Whether the sandbox cannot protect `.git`, and the user has not accepted that.
    fn exposes_git(&self, session: &Session) -> bool;
    /// The links that it followed to find those places, and where they led.
    fn links(&self, session: &Session) -> BTreeMap<PathBuf, PathBuf>;
    /// The paths that it will ask the [`Host`](crate::Host) about.
    fn named(&self, session: &Session) -> Vec<PathBuf>;
}

/// Keeps a session read-only for a while, whatever its mode. Fronts show its name as the mode.
pub trait ReadOnly: Send + Sync {
    fn holds(&self, session: &Session) -> bool;
}

/// The name of what keeps the session read-only now.
pub fn read_only_by(session: &Session) -> Option<String> {
    let view = session.view();
    let holder = view
        .all::<dyn ReadOnly>()
        .find(|it| it.value.holds(session));
    holder.map(|it| it.name.into())
}

pub trait Sandbox: Send + Sync {
    /// What is really in force. The first call probes, which blocks for some milliseconds.
    fn status(&self) -> SandboxStatus;
    /// How to hold belay's `binary` to `confinement`. An error if that cannot be done.
    fn enclose(&self, confinement: &Confinement, binary: &Path) -> std::io::Result<Enclosure>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct SandboxStatus {
    /// `bubblewrap`, `landlock` or `seatbelt`; `None` if no back end works.
    pub backend: Option<&'static str>,
    /// Whether [`Confinement::protected`] is enforced.
    pub protects_inside_writable: bool,
    /// Why this back end and no better one, for people.
    pub reason: String,
}

/// The recipe by which `belay worker` sets a sandbox up, and clears it away however belay ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Enclosure {
    /// Runs belay's binary inside the sandbox. Empty if `restriction` is all there is to it.
    pub command: Vec<String>,
    /// A folder to make, private to the user, and to remove afterwards.
    pub temp: PathBuf,
    /// Empty folders that stand in for these paths while they do not exist.
    pub placeholders: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    /// `env` is all of the environment.
    pub clear_env: bool,
    /// What the worker gives up itself before it runs anything.
    pub restriction: Restriction,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Restriction {
    /// Internet sockets are allowed: the sandbox has a network of its own, or was given the machine's.
    pub network: bool,
    pub limits: Option<Limits>,
    /// The only trees that can be opened. `None` leaves files to the command.
    pub files: Option<FileRules>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileRules {
    pub writable: Vec<PathBuf>,
    /// The readable trees. `None` is the whole machine.
    pub visible: Option<Vec<PathBuf>>,
    /// Closed, although inside those.
    pub unreadable: Vec<PathBuf>,
    /// Readable, although inside an unreadable folder.
    pub exceptions: Vec<PathBuf>,
}

/// The sticky bit tells a placeholder from a folder of the user's, also after a power cut.
pub const PLACEHOLDER_MARK: u32 = 0o1000;

/// Whether `path` is only one of a sandbox's [`Enclosure::placeholders`], and so marks no project.
pub fn is_placeholder(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|it| it.mode() & PLACEHOLDER_MARK != 0)
        && path.read_dir().is_ok_and(|mut it| it.next().is_none())
}
