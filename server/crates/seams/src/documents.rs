//! The editor's buffers. A front reports what they hold, and carries edits back to them.
//!
//! Paths are resolved. One service spans all workspace folders, and is there before their trees are.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use ropey::Rope;

use crate::FsResult;

seam!(dyn Documents => "documents");

#[async_trait]
pub trait Documents: Send + Sync {
    /// Comes first, and once.
    fn attach(&self, editor: Arc<dyn Editor>);
    /// The editor will report nothing more, so no edit waits for it any longer.
    fn detach(&self);
    /// A buffer opened or changed, and held each of these texts in turn.
    fn changed(&self, path: &Path, texts: &[Rope]);
    fn saved(&self, path: &Path);
    fn closed(&self, path: &Path);
    /// Whether the disk has a change that the buffer lacks. Cheap enough for every keystroke.
    fn stale(&self, path: &Path) -> Option<Stale>;
    /// When the editor last saved a file, and the hash that the file then had.
    fn last_save(&self, path: &Path) -> Option<(Instant, Option<String>)>;
    /// Whether the file is open, and its buffer holds just what the disk does.
    fn in_step(&self, path: &Path) -> bool;
    /// Brings the disk's change into the buffer, with conflict markers where the two overlap.
    /// It waits for [`Self::changed`], so a front runs it aside.
    async fn merge(&self, path: &Path) -> FsResult<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stale {
    /// Where the change begins, from 0.
    pub line: usize,
    /// Whether a reload would lose text.
    pub unsaved: bool,
    pub deleted: bool,
    /// Not so for a file that is gone, or is not Unicode text.
    pub mergeable: bool,
}

/// The futures end when the editor answers, which may be never. No answer proves anything.
#[async_trait]
pub trait Editor: Send + Sync {
    /// Asks for replacements, which must take effect only on a buffer that still holds `before`.
    /// Their ranges count its characters, in order.
    async fn apply(&self, path: &Path, before: Rope, edits: Vec<(Range<usize>, String)>);
    /// Asks to save a buffer, if the editor offers that.
    async fn save(&self, path: &Path);
    /// [`Documents::stale`] may have a new answer for this file.
    fn disk_changed(&self, path: &Path);
}

/// An editor that reports nothing, and must be asked what a file holds. It may never answer.
#[async_trait]
pub trait AskedEditor: Send + Sync {
    /// Whether it can be asked about this file.
    fn shows(&self, path: &Path) -> bool;
    /// The text that the user sees, saved or not.
    async fn read(&self, path: &Path) -> Result<String, String>;
    /// Replaces that text, whatever it is by then. The editor may save it too.
    async fn write(&self, path: &Path, text: String) -> Result<(), String>;
}
