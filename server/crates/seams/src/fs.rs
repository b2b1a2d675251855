//! The file system: one half of the execution world.
//!
//! Each operation is one call with plain data in and out, so that a plugin can wrap it or send it to
//! another machine. All but `resolve` take resolved paths, and refuse to pass through a link: policy
//! judged the resolved path, and a link that has appeared since could lead anywhere.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Session, ToolError, codes};

seam!(dyn FileSystem => "file-system", dyn SecretPaths => "secret-paths");

/// The size in bytes of the largest file that belay changes, and so keeps versions of.
pub const MAX_FILE: u64 = 16 << 20;

/// The code of a call that did nothing because a file is no longer as the call expected.
pub const CONFLICT: &str = "TOOL_CONFLICT";

#[async_trait]
pub trait FileSystem: Send + Sync {
    /// The absolute path with every link followed. The file need not exist. A relative path starts
    /// at the workspace's root, and `~` is the home folder.
    async fn resolve(&self, path: &Path) -> FsResult<PathBuf>;
    /// For [`resolve_for`]. Where each operation costs a round trip, this also begins `next`, unless
    /// the path is secret, and gives a file system that has that answer coming.
    async fn resolve_ahead(
        &self,
        _session: &Session,
        path: &Path,
        _next: Next,
    ) -> FsResult<(PathBuf, Option<Arc<dyn FileSystem>>)> {
        Ok((self.resolve(path).await?, None))
    }
    /// A regular file's bytes, or `None` if there is no file. More than `limit` bytes is an error.
    async fn read(&self, path: &Path, limit: u64) -> FsResult<Option<Vec<u8>>>;
    /// The names in a folder, sorted, whatever ignore files say. Those that are not UTF-8 are left out.
    async fn list(&self, folder: &Path) -> FsResult<Vec<String>>;
    /// The files that were last known to have unsaved text in an editor, which [`Self::read`] gives.
    /// The disk may lack them.
    fn unsaved_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
    /// Some lines of a text file of any size.
    async fn read_lines(&self, path: &Path, range: LineRange) -> FsResult<Lines>;
    /// Writes only if the file has the [`hash`](crate::hash) `expected`, or is absent for `None`.
    /// Makes missing folders.
    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written>;
    async fn remove(&self, path: &Path, expected: &str) -> FsResult<Written>;
    /// Removes a folder that holds nothing but empty folders.
    async fn remove_empty(&self, folder: &Path) -> FsResult<()>;
    /// Moves a file that has the hash `expected`. It never replaces one, and makes missing folders.
    async fn rename(&self, from: &Path, to: &Path, expected: &str) -> FsResult<Written>;
    /// A regular file's nine permission bits.
    async fn mode(&self, path: &Path) -> FsResult<u32>;
    async fn set_mode(&self, path: &Path, mode: u32) -> FsResult<()>;
    /// One for each path, of what the disk holds.
    async fn stamps(&self, paths: Vec<PathBuf>) -> FsResult<Vec<Stamp>>;
    /// Removes what a write to `path` left beside it when the process died.
    async fn tidy(&self, path: &Path);
    /// Sorted by path and line. Dropping the future ends the search.
    async fn grep(&self, query: GrepQuery) -> FsResult<Found<Match>>;
    /// Sorted. Dropping the future ends the search.
    async fn glob(&self, query: FileQuery) -> FsResult<Found<PathBuf>>;
}

/// Differs once a file has changed. Absent where the file cannot be examined.
pub type Stamp = Option<(u64, i64, i64)>;

/// What a caller means to do with a path once it is resolved. A query's `root` is that path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Next {
    /// Up to [`MAX_FILE`].
    Read,
    List,
    Lines(LineRange),
    Grep(GrepQuery),
    Glob(FileQuery),
}

/// Resolves a path, and gives the file system on which to do `next`, so that both take one round trip.
pub async fn resolve_for(
    fs: Arc<dyn FileSystem>,
    session: &Session,
    path: &Path,
    next: Next,
) -> FsResult<(PathBuf, Arc<dyn FileSystem>)> {
    let (path, ahead) = fs.resolve_ahead(session, path, next).await?;
    Ok((path, ahead.unwrap_or(fs)))
}

/// Resolved files and folders that searches leave out. The service is optional.
pub trait SecretPaths: Send + Sync {
    fn paths(&self, session: &Session) -> Vec<PathBuf>;
    /// Those that belay never copies of its own accord, even in a mode that lets the agent read them.
    fn in_any_mode(&self, session: &Session) -> Vec<PathBuf>;
}

/// Changing these can make git or belay run code outside the sandbox.
pub const PROTECTED: [&str; 2] = [".git", ".belay"];

pub fn is_protected_name(name: &std::ffi::OsStr) -> bool {
    PROTECTED.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// Whether `path` is in one of `folders`. Ignores case, since many file systems do.
pub fn forbids(folders: &[PathBuf], path: &Path) -> bool {
    folders.iter().any(|folder| {
        let mut parts = path.iter();
        folder.iter().all(|wanted| {
            parts
                .next()
                .is_some_and(|part| part.eq_ignore_ascii_case(wanted))
        })
    })
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum FsError {
    #[error("{} does not exist", .0.display())]
    NotFound(PathBuf),
    /// The file is not as the caller expected, and nothing was done.
    #[error("{} changed meanwhile, so nothing was done. Read it again.", .0.display())]
    Changed(PathBuf),
    /// The text names the file and the cause.
    #[error("{0}")]
    Failed(String),
    /// No answer came, so the operation may have taken effect.
    #[error("{0}, so the outcome is unknown. Check it before you retry; the next call reconnects.")]
    Lost(String),
}

pub type FsResult<T> = Result<T, FsError>;

impl From<FsError> for ToolError {
    fn from(error: FsError) -> Self {
        let code = match error {
            FsError::Changed(_) => CONFLICT,
            FsError::Lost(_) => codes::OUTCOME_UNKNOWN,
            _ => codes::FAILED,
        };
        Self::new(code, error.to_string())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Written {
    /// For the model, such as that the text went to a buffer and the disk differs.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LineRange {
    /// Counts from 1.
    pub first: u64,
    pub max_lines: u64,
    pub max_bytes: usize,
    /// A longer line is cut, and marked so.
    pub max_line_bytes: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lines {
    /// Without a byte order mark, with LF for CRLF, and with U+FFFD for bytes that are not text.
    pub text: String,
    pub count: u64,
    /// Whether the file goes on after these lines.
    pub more: bool,
    /// Whether a line was cut.
    pub cut: bool,
    /// The whole file's hash. A file over [`MAX_FILE`] has neither this nor `total`.
    pub hash: Option<String>,
    /// The whole file's number of lines.
    pub total: Option<u64>,
}

/// The files at or under `root`: hidden ones too, but not `.git` nor what ignore files name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileQuery {
    pub root: PathBuf,
    /// Matches the whole path from `root`. Only `**` crosses folders.
    pub glob: Option<String>,
    /// Files and folders to leave out.
    pub exclude: Vec<PathBuf>,
    /// Files that count as being there, even if the disk lacks them.
    pub unsaved: Vec<PathBuf>,
    /// The most results to return.
    pub limit: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GrepQuery {
    pub files: FileQuery,
    /// A regular expression that matches within a line.
    pub pattern: String,
    pub ignore_case: bool,
    /// Text that stands in for the disk's, in files that the search comes to.
    pub overlays: BTreeMap<PathBuf, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Match {
    pub path: PathBuf,
    /// Counts from 1.
    pub line: u64,
    /// The line, or of a long one the part around the match.
    pub text: String,
}

/// The first results in sorted order, so the same files give the same answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found<T> {
    pub items: Vec<T>,
    /// Whether the limit left some out.
    pub more: bool,
    /// The first in sorted order of the files and folders that could not be searched, and why.
    pub failure: Option<String>,
}
