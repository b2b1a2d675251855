//! All open buffers, kept in step with the editor's reports and with the disk.
//!
//! The disk is read under the same lock as the reports are taken. Otherwise content from before a
//! save could pass for a newer change, and a merge would undo the user's typing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use belay_seams::*;
use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::watch;

use super::buffer::{Buffer, Snapshot};
use super::kept::Kept;
use super::notices::Left;

/// Reads a file on the editor's machine.
pub type ReadFile = fn(&Path) -> FsResult<Option<Vec<u8>>>;

pub struct Buffers {
    read: ReadFile,
    kept: Kept,
    open: Mutex<HashMap<PathBuf, Entry>>,
    /// Outlasts the buffer, as a file may be saved and closed at once.
    saves: Mutex<HashMap<PathBuf, (Instant, Option<String>)>>,
    pub(super) left: Left,
    pub(super) editor: OnceLock<Arc<dyn Editor>>,
    pub(super) detached: CancellationToken,
    /// Ticks after each report of the editor.
    pub(super) reports: watch::Sender<()>,
    /// One edit at a time, so that each knows its own confirmation.
    pub(super) editing: tokio::sync::Mutex<()>,
}

struct Entry {
    buffer: Buffer,
    stamp: Option<i64>,
    /// The base that is in [`Kept`].
    kept: Option<Rope>,
}

fn stamp(path: &Path) -> Option<i64> {
    Some(crate::watch::stamp(&path.symlink_metadata().ok()?))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    /// Reads the file if its stamp has changed.
    Quick,
    Sure,
}

impl Buffers {
    /// `folder` is a private place for what should outlast a restart.
    pub fn new(read: ReadFile, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            read,
            kept: Kept(folder),
            open: Mutex::default(),
            saves: Mutex::default(),
            left: Left::default(),
            editor: OnceLock::new(),
            detached: CancellationToken::new(),
            reports: watch::Sender::new(()),
            editing: tokio::sync::Mutex::default(),
        })
    }

    /// Looks at the disk, then works on the file's buffer, if it has one.
    pub(super) fn with<T>(
        &self,
        path: &Path,
        look: Look,
        work: impl FnOnce(&mut Buffer) -> T,
    ) -> Option<T> {
        let mut open = self.open.lock();
        let entry = open.get_mut(path)?;
        let stamp = stamp(path);
        let moved = std::mem::replace(&mut entry.stamp, stamp) != stamp;
        let news = (moved || look == Look::Sure) && entry.buffer.read(&(self.read)(path));
        let result = work(&mut entry.buffer);
        let now = &entry.buffer.now;
        let base = now.is_stale().then_some(&now.base);
        let same = match (base, &entry.kept) {
            (Some(base), Some(kept)) => base.is_instance(kept),
            (base, kept) => base.is_none() && kept.is_none(),
        };
        if !same {
            self.kept.set(path, base);
            entry.kept = base.cloned();
        }
        if let Some(editor) = self.editor.get().filter(|_| news || !same) {
            editor.disk_changed(path);
        }
        Some(result)
    }

    /// The file's buffer, if that has unsaved text.
    pub(super) fn unsaved(&self, path: &Path) -> Option<Snapshot> {
        let unsaved = |look| {
            self.with(path, look, |buffer| buffer.now.clone())
                .filter(Snapshot::is_unsaved)
        };
        unsaved(Look::Quick).and_then(|_| unsaved(Look::Sure))
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.open.lock().keys().cloned().collect()
    }

    fn add(&self, path: &Path, text: Rope) {
        let stamp = stamp(path);
        let buffer = Buffer::new(text, &(self.read)(path), || self.kept.get(path));
        self.kept.set(path, None);
        let entry = Entry {
            buffer,
            stamp,
            kept: None,
        };
        self.open.lock().insert(path.into(), entry);
    }
}

#[async_trait]
impl Documents for Buffers {
    fn attach(&self, editor: Arc<dyn Editor>) {
        _ = self.editor.set(editor);
    }

    fn detach(&self) {
        self.detached.cancel();
    }

    fn changed(&self, path: &Path, texts: &[Rope]) {
        let landed = self.with(path, Look::Quick, |buffer| {
            buffer.now.changes += 1;
            texts.iter().filter(|text| buffer.change(text)).count() > 0
        });
        match (landed, texts.last()) {
            (Some(true), _) => self.left.check(path),
            (None, Some(text)) => self.add(path, text.clone()),
            _ => {}
        }
        self.reports.send_replace(());
    }

    fn saved(&self, path: &Path) {
        let saved = self.with(path, Look::Sure, |buffer| {
            buffer.saved();
            (path.into(), (Instant::now(), buffer.now.disk.hash.clone()))
        });
        self.saves.lock().extend(saved);
        self.left.check(path);
        self.reports.send_replace(());
    }

    fn closed(&self, path: &Path) {
        // An editor that restarts its server may close the buffers first, so the kept base stays.
        self.open.lock().remove(path);
        self.reports.send_replace(());
    }

    fn stale(&self, path: &Path) -> Option<Stale> {
        self.with(path, Look::Quick, |buffer| buffer.stale())?
    }

    fn last_save(&self, path: &Path) -> Option<(Instant, Option<String>)> {
        self.saves.lock().get(path).cloned()
    }

    fn in_step(&self, path: &Path) -> bool {
        let in_step = |buffer: &mut Buffer| !buffer.now.is_unsaved() && !buffer.now.is_stale();
        self.with(path, Look::Sure, in_step) == Some(true)
    }

    async fn merge(&self, path: &Path) -> FsResult<()> {
        self.merge_disk(path).await
    }
}
