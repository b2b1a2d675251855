//! What is known to be wrong in files: from failed commands, and from language servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use belay_protocol::{CallRef, EditorDiagnostic};
use tokio::sync::watch;

use crate::{Change, StepContext};

seam!(dyn Diagnostics => "diagnostics", dyn Diagnoser => "diagnoser");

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
    /// The latest report on each file that the editor has reported on, the empty ones too.
    fn reported(&self) -> watch::Receiver<Reports>;
    /// The findings that stand, oldest first. They are gathered only while someone watches.
    fn findings(&self) -> watch::Receiver<Vec<Fault>>;
}

pub type ByFile = BTreeMap<PathBuf, Vec<EditorDiagnostic>>;

#[derive(Clone, Default)]
pub struct Reports {
    pub files: ByFile,
    /// How many reports have come for each file.
    pub counts: BTreeMap<PathBuf, u64>,
}

/// An item that finds out what a change did to a project's diagnostics.
#[async_trait]
pub trait Diagnoser: Send + Sync {
    fn covers(&self, path: &Path) -> bool;
    /// The diagnostics before and after changes that have been made, also of other files. It bounds
    /// its own wait, and can be dropped. An error is for the user to read.
    async fn diagnose(&self, step: &StepContext, changes: &[Change])
    -> Result<[ByFile; 2], String>;
}

/// From 1, an error, to 4, a hint.
pub fn severity(diagnostic: &EditorDiagnostic) -> u8 {
    diagnostic.severity.unwrap_or(1).clamp(1, 4)
}

/// A diagnostic of the file `name` in one line, for the model.
pub fn diagnostic_line(name: &str, diagnostic: &EditorDiagnostic) -> String {
    const MAX_MESSAGE: usize = 400;
    let kind = ["error", "warning", "note", "hint"][usize::from(severity(diagnostic)) - 1];
    let line = u64::from(diagnostic.range.start.line) + 1;
    let mut text = format!("{name}:{line}: {kind}:");
    let room = text.len() + MAX_MESSAGE;
    // Whole words only, as a key that is cut in two would not be masked.
    for word in diagnostic.message.split_whitespace() {
        if text.len() + word.len() > room {
            return text + " …";
        }
        text.extend([" ", word]);
    }
    text
}
