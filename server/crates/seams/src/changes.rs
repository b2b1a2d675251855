//! The one way in which a session changes files: logged ahead, with both versions kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use belay_kernel::View;
use belay_protocol::{FsWrite, Seq};
use belay_session::OpenCall;

use crate::{FileSystem, MAX_FILE, Session, Store, StoreResult, ToolError, Verdict, codes, hash};

seam!(dyn Changes => "changes");

/// An edit as a value. An absent side means no file.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Resolved.
    pub path: PathBuf,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl Change {
    /// Keeps both versions, and names them for the log.
    pub fn stored(&self, store: &dyn Store) -> StoreResult<FsWrite> {
        let keep = |side: &Option<Vec<u8>>| side.as_ref().map(|it| store.put_blob(it)).transpose();
        let path = self.path.to_string_lossy().into_owned();
        Ok(FsWrite {
            path,
            before: keep(&self.before)?,
            after: keep(&self.after)?,
            ..FsWrite::default()
        })
    }
}

pub struct Applied {
    /// What happened to the file. After a merge, both sides differ from what was asked for.
    pub change: Change,
    /// From the file system, for the model.
    pub note: Option<String>,
}

impl Applied {
    /// Gives the file these permission bits, and logs that so that it can be taken back.
    pub async fn set_mode(&self, by: Author<'_>, mode: u32) -> Result<(), ToolError> {
        let Change {
            path,
            after: Some(file),
            ..
        } = &self.change
        else {
            return Ok(());
        };
        let fs = by.view.get::<dyn FileSystem>().map_err(ToolError::failed)?;
        let found = fs.mode(path).await?;
        if found == mode {
            return Ok(());
        }
        fs.set_mode(path, mode).await?;
        let store = by.view.get::<dyn Store>().map_err(ToolError::failed)?;
        let content = Some(store.put_blob(file)?);
        let write = FsWrite {
            path: path.to_string_lossy().into(),
            before: content.clone(),
            after: content,
            mode_before: Some(found),
            mode_after: Some(mode),
            doubtful: false,
        };
        let (body, parent) = (write.into(), by.parent);
        by.session.append(crate::Draft { body, parent })?;
        Ok(())
    }
}

/// Whose change it is.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub session: &'a Arc<Session>,
    /// Supplies the file system and the store.
    pub view: &'a View,
    /// The event that the `fs/write` events go under.
    pub parent: Option<Seq>,
}

/// An `fs/write` is synced ahead of its write. If the write then fails, its inverse is logged under
/// the same parent; [`standing_writes`] drops such pairs.
#[async_trait]
pub trait Changes: Send + Sync {
    /// If the file is no longer `before`, merges three ways. An overlap is the error
    /// [`CONFLICT`](crate::CONFLICT), and changes nothing.
    async fn apply(&self, by: Author<'_>, change: Change) -> Result<Applied, ToolError>;
    /// Moves a file to a free path. The log has it as a creation and a deletion. Returns a note.
    async fn rename(
        &self,
        by: Author<'_>,
        from: &Path,
        to: &Path,
    ) -> Result<Option<String>, ToolError>;
}

/// The writes, in order, without those that the very next one takes back.
pub fn standing_writes<'a>(writes: impl IntoIterator<Item = &'a FsWrite>) -> Vec<&'a FsWrite> {
    let mut standing: Vec<&FsWrite> = Vec::new();
    for write in writes {
        let undone = |last: &mut &FsWrite| {
            last.path == write.path && last.before == write.after && last.after == write.before
        };
        if standing.pop_if(undone).is_none() {
            standing.push(write);
        }
    }
    standing
}

/// Compares the files with the hashes that were logged ahead of the write.
pub async fn recover_writes(view: &View, call: &OpenCall) -> Option<Verdict> {
    let fs = view.get::<dyn FileSystem>().ok()?;
    let (mut untouched, mut done) = (true, true);
    for write in standing_writes(&call.writes) {
        fs.tidy(write.path.as_ref()).await;
        let content = fs.read(write.path.as_ref(), MAX_FILE).await.ok()?;
        let now = content.as_deref().map(hash);
        untouched &= now == write.before;
        done &= now == write.after;
    }
    let (code, message) = match (untouched, done) {
        (true, _) => (
            codes::NOT_APPLIED,
            "before this change was made. It is safe to repeat.",
        ),
        (_, true) => (
            codes::APPLIED,
            "after this change was made. Do not repeat it.",
        ),
        _ => return None,
    };
    Some((code, format!("The agent stopped {message}")))
}
