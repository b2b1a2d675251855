//! What is known to be wrong in files: from failed commands, and from the editor's other servers.

use std::path::{Path, PathBuf};

use belay_protocol::{CallRef, EditorDiagnostic};
use tokio::sync::watch;

seam!(dyn Diagnostics => "diagnostics");

/// One finding: a place that the output of a failed command names.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// Resolved, and inside the workspace.
    pub path: PathBuf,
    /// Both count from 1.
    pub line: u32,
    pub column: Option<u32>,
    pub message: String,
    pub warning: bool,
    pub command: String,
    pub call: CallRef,
}

pub trait Diagnostics: Send + Sync {
    /// Replaces what the editor's other servers say about a file.
    fn report(&self, path: &Path, diagnostics: Vec<EditorDiagnostic>);
    fn reported(&self, path: &Path) -> Vec<EditorDiagnostic>;
    /// The findings that stand, oldest first. They are gathered only while someone watches.
    fn findings(&self) -> watch::Receiver<Vec<Fault>>;
}
