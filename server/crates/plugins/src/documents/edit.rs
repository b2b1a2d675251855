//! Edits to a buffer. Only the editor's report of the new text confirms one, never its answer.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use belay_seams::*;
use futures::FutureExt;
use ropey::Rope;
use tokio::time::{Instant, timeout, timeout_at};

use super::buffer::Snapshot;
use super::convert::{conform, decode, edits};
use super::open::{Buffers, Look};
use crate::text;

/// How long the editor has to confirm an edit, and again to save.
pub const LIMIT: Duration = Duration::from_secs(5);

pub(super) const UNSAVED: &str = "The change is in the editor's buffer, which has unsaved text of the user's. \
    Commands see the older file on disk until the user saves.";
const DIVERGED: &str =
    "The file on disk also has a change that conflicts with the buffer; the user must merge them.";
const CONFORMED: &str = "The buffer keeps its own line endings and final newline.";

impl Buffers {
    /// As [`FileSystem::write`], for a file with unsaved text.
    pub(super) async fn write(
        &self,
        path: &Path,
        expected: Option<&str>,
        bytes: &[u8],
        limit: Duration,
    ) -> FsResult<Written> {
        let _editing = self.editing.lock().await;
        let changed = || FsError::Changed(path.into());
        let before = self.unsaved(path).ok_or_else(changed)?;
        let (file, merges) = before.file();
        if expected != Some(&hash(&file)) {
            return Err(changed());
        }
        let text = decode(bytes).ok_or_else(|| {
            FsError::Failed(format!(
                "{} has unsaved text in the editor, which takes only Unicode text",
                path.display()
            ))
        })?;
        let wanted = conform(&text, &String::from(&before.text));
        // If the edit comes too late, the model hears of it as a change to what it last saw.
        self.left.set(path, file);
        self.edit(path, &before, &wanted, merges, limit).await?;
        self.left.set(path, bytes.to_vec());

        // Saving would overwrite the disk's side of a conflict.
        let diverged = before.is_stale() && !merges && before.disk.hash.is_some();
        let saved = !diverged && self.save(path, &before, limit).await;
        let notes = [
            (!saved, UNSAVED),
            (diverged, DIVERGED),
            (wanted.trim_start_matches('\u{feff}') != text, CONFORMED),
        ];
        let notes = notes
            .into_iter()
            .filter_map(|(holds, note)| holds.then_some(note));
        let note = Some(Vec::from_iter(notes).join(" ")).filter(|note| !note.is_empty());
        Ok(Written { note })
    }

    pub(super) async fn merge_disk(&self, path: &Path) -> FsResult<()> {
        let _editing = self.editing.lock().await;
        let before = self.with(path, Look::Sure, |buffer| buffer.now.clone());
        let Some((merged, before)) = before.and_then(|it| Some((it.merged()?, it))) else {
            let name = path.display();
            return Err(FsError::Failed(format!(
                "{name} has no change on disk to merge"
            )));
        };
        self.edit(path, &before, &merged.text, true, LIMIT).await
    }

    /// [`FsError::Changed`] means that the user's typing came first, so the edit will never apply.
    async fn edit(
        &self,
        path: &Path,
        before: &Snapshot,
        wanted: &str,
        merges: bool,
        limit: Duration,
    ) -> FsResult<()> {
        let failed = |why: &str| FsError::Failed(format!("{}: {why}", path.display()));
        let editor = self
            .editor
            .get()
            .ok_or_else(|| failed("no editor is attached"))?;
        let old = String::from(&before.text);
        let edits = edits(&old, wanted);
        let mut reports = self.reports.subscribe();
        let asked = self.with(path, Look::Quick, |buffer| {
            let current = buffer.now.changes == before.changes;
            if current {
                buffer.ask(wanted, merges.then(|| before.disk.clone()));
                if edits.is_empty() {
                    buffer.landed();
                }
            }
            current
        });
        match asked {
            Some(true) if edits.is_empty() => return Ok(()),
            Some(true) => {}
            _ => return Err(FsError::Changed(path.into())),
        }

        let deadline = Instant::now() + limit;
        let mut answer = pin!(editor.apply(path, before.text.clone(), edits).fuse());
        let (mut answered, mut late) = (false, false);
        loop {
            let (awaited, now) = self
                .with(path, Look::Quick, |buffer| {
                    (buffer.awaits_edit(), buffer.now.clone())
                })
                .filter(|(_, now)| now.changes >= before.changes)
                .ok_or_else(|| {
                    failed("the user closed its buffer during the edit. Read it again.")
                })?;
            // Until it has answered, an editor may be reporting the edit in parts.
            let overtaken = now.changes > before.changes && (answered || late);
            if !awaited && now.changes > before.changes {
                return Ok(());
            } else if overtaken && holds(&now.text, &old, wanted) {
                self.with(path, Look::Quick, |buffer| buffer.landed());
                return Ok(());
            } else if late {
                return Err(failed(&format!(
                    "it has unsaved text, and the editor did not confirm the edit within {limit:?}. \
                    The edit may still arrive, so read the file before you try again."
                )));
            } else if overtaken {
                // The next attempt stands a better chance in a pause of the typing.
                let pause = async { while timeout(limit / 25, reports.changed()).await.is_ok() {} };
                _ = timeout(limit / 5, pause).await;
                let landed = self.with(path, Look::Quick, |buffer| !buffer.awaits_edit());
                return (landed == Some(true))
                    .then_some(())
                    .ok_or(FsError::Changed(path.into()));
            }
            tokio::select! {
                () = self.detached.cancelled() => return Err(failed("the editor quit before it confirmed the edit")),
                () = &mut answer => answered = true,
                report = timeout_at(deadline, reports.changed()) => late = report.is_err() || Instant::now() >= deadline,
            }
        }
    }

    /// Asks the editor to save, and says whether the disk shows that it did.
    async fn save(&self, path: &Path, before: &Snapshot, limit: Duration) -> bool {
        let mut reports = self.reports.subscribe();
        let look = || self.with(path, Look::Sure, |buffer| buffer.now.clone());
        let saving = async {
            self.editor.get()?.save(path).await;
            // A formatter's change may reach the disk ahead of its report.
            while look()
                .filter(|now| now.disk.hash != before.disk.hash)?
                .is_stale()
            {
                reports.changed().await.ok()?;
            }
            Some(())
        };
        let saving = self.detached.run_until_cancelled(saving);
        let saved = matches!(timeout(limit, saving).await, Ok(Some(Some(()))));
        if saved {
            self.left.check(path);
        }
        saved || look().is_some_and(|now| !now.is_unsaved() && !now.is_stale())
    }
}

/// Whether `now` has the change from `old` to `wanted`, as when an editor reports an edit and the
/// typing after it as one change.
fn holds(now: &Rope, old: &str, wanted: &str) -> bool {
    let now = String::from(now).into_bytes();
    text::merge(old.as_bytes(), wanted.as_bytes(), &now).is_some_and(|merged| merged == now)
}
