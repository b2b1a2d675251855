//! Review: what the agent changed stays marked until the user keeps or reverts it.
//!
//! All of it derives from the log. `history` reads a file's writes and decisions, from every session,
//! into a `ledger` of hunks; `follow` places them in the text as it is now. `rewind` does the same for a
//! stretch of one session.

mod call;
mod decide;
mod follow;
mod history;
mod ledger;
mod lines;
mod order;
mod restore;
mod rewind;
mod stretch;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, Scope, seams};
use belay_protocol::{FileDiff, Hunk, HunkKind, Seq, SessionId};
use belay_seams::*;
use parking_lot::Mutex;

use history::History;
use ledger::Tracked;

pub struct ReviewPlugin;

impl Plugin for ReviewPlugin {
    const ID: &str = "review";
    const PROVIDES: &[&str] = seams![dyn Review, dyn Rewind];
    const NEEDS: &[&str] = seams![Workspace, dyn Store];
    const RELOADS: bool = false;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let reviewer = Arc::new(Reviewer {
            scope: cx.scope(),
            workspace: cx.need()?,
            store: cx.need()?,
            histories: Mutex::default(),
            deciding: tokio::sync::Mutex::default(),
        });
        cx.provide::<dyn Review>(reviewer.clone());
        cx.provide::<dyn Rewind>(reviewer);
        Ok(())
    }
}

struct Reviewer {
    scope: Scope,
    workspace: Arc<Workspace>,
    store: Arc<dyn Store>,
    /// Of the files that have hunks.
    histories: Mutex<HashMap<PathBuf, Arc<Mutex<History>>>>,
    /// A key pressed twice must not revert a hunk twice.
    deciding: tokio::sync::Mutex<()>,
}

#[async_trait]
impl Review for Reviewer {
    fn files(&self) -> AgentResult<Vec<PathBuf>> {
        Ok(self
            .store
            .unreviewed_files()?
            .into_iter()
            .map(PathBuf::from)
            .collect())
    }

    async fn hunks(&self, path: &Path, text: Option<String>) -> AgentResult<Vec<Hunk>> {
        let ledger = self
            .history(path, |history, _| Ok(history.ledger.clone()))
            .await?;
        if ledger.hunks.is_empty() {
            return Ok(Vec::new());
        }
        let far = self.far_files(&ledger).await?;
        // A local buffer is not the file that was changed on another machine.
        if far.is_some() && text.is_some() {
            return Ok(Vec::new());
        }
        // An editor keeps showing a file that was deleted.
        let file = match text {
            Some(text) if ledger.hunks.iter().all(|hunk| hunk.exists) => Some(text.into_bytes()),
            _ => self.read(far, path).await?,
        };
        let (_, ledger) = placed(ledger, file).await?;
        Ok(ledger.hunks.iter().map(|hunk| self.shown(hunk)).collect())
    }

    async fn keep(&self, which: Selection, reason: Option<String>) -> AgentResult<Decided> {
        self.decide(decide::Verdict::Keep, which, reason).await
    }

    async fn revert(&self, which: Selection, reason: Option<String>) -> AgentResult<Decided> {
        self.decide(decide::Verdict::Revert, which, reason).await
    }

    fn diff(&self, session: &SessionId, id: Seq) -> AgentResult<Vec<FileDiff>> {
        self.call_diff(&self.call(session, id)?)
    }

    fn document(&self, session: &SessionId, id: Seq) -> AgentResult<PathBuf> {
        self.call_document(session, &self.call(session, id)?)
    }
}

impl Reviewer {
    /// Reads a file's history, brought up to date, on a thread that may block.
    async fn history<T: Send + 'static>(
        &self,
        path: &Path,
        read: impl FnOnce(&History, &dyn Store) -> StoreResult<T> + Send + 'static,
    ) -> AgentResult<T> {
        let history = self
            .histories
            .lock()
            .entry(path.into())
            .or_default()
            .clone();
        let (store, name) = (self.store.clone(), path.to_string_lossy().into_owned());
        let (empty, value) = aside(move || {
            let mut history = history.lock();
            history.update(&*store, &name)?;
            if let Some(order) = history.settled() {
                store.reviewed(&name, order)?;
            }
            StoreResult::Ok((history.ledger.hunks.is_empty(), read(&history, &*store)?))
        })
        .await??;
        if empty {
            self.histories.lock().remove(path);
        }
        Ok(value)
    }

    /// The files of the machine on which the hunks were made, unless that is this one.
    async fn far_files(&self, ledger: &ledger::Ledger) -> AgentResult<Option<Arc<dyn FileSystem>>> {
        let origins = ledger.hunks.iter().map(|hunk| &hunk.latest().origin);
        match (
            self.scope.view().get::<dyn Machines>(),
            origins.max_by_key(|it| it.seq),
        ) {
            (Ok(machines), Some(it)) => machines
                .files_at(&it.session, it.seq)
                .await
                .map_err(invalid),
            _ => Ok(None),
        }
    }

    async fn read(
        &self,
        far: Option<Arc<dyn FileSystem>>,
        path: &Path,
    ) -> AgentResult<Option<Vec<u8>>> {
        let fs = far.map_or_else(|| self.scope.view().get(), Ok)?;
        file_at(&*fs, path).await
    }

    /// Stored versions are exact, so they may hold keys.
    fn masked(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text).into_owned();
        match self.scope.view().get::<dyn Redactor>() {
            Ok(redactor) => redactor.mask(text),
            Err(_) => text,
        }
    }

    /// As `masked`, for text that may be none.
    fn readable(&self, text: &[u8]) -> String {
        match crate::text::is_binary(text) {
            true => format!("[{} bytes of binary content]\n", text.len()),
            false => self.masked(text),
        }
    }

    fn shown(&self, hunk: &Tracked) -> Hunk {
        let latest = hunk.latest();
        Hunk {
            id: latest.id.clone(),
            start_line: hunk.lines.start as u32 + 1,
            line_count: hunk.lines.len() as u32,
            old_text: self.readable(&hunk.old),
            reason: match hunk.doubtful() {
                true => format!(
                    "Perhaps not the agent's, or an only copy: this changed while its command ran. {}",
                    latest.origin.reason
                ),
                false => latest.origin.reason.clone(),
            },
            kind: match (hunk.existed, hunk.exists) {
                (false, _) => HunkKind::FileCreated,
                (_, false) => HunkKind::FileDeleted,
                _ => HunkKind::Lines,
            },
            edited: hunk.edited,
            session_id: latest.origin.session.clone(),
            seq: latest.origin.seq,
            turn: latest.origin.turn,
        }
    }
}

/// Where a folder stands there is no file.
async fn file_at(fs: &dyn FileSystem, path: &Path) -> AgentResult<Option<Vec<u8>>> {
    match fs.read(path, MAX_FILE).await {
        Err(_) if fs.list(path).await.is_ok() => Ok(None),
        read => read.map_err(invalid),
    }
}

/// Places a ledger's hunks in `file`, and gives the file back.
async fn placed(
    mut ledger: ledger::Ledger,
    file: Option<Vec<u8>>,
) -> AgentResult<(Option<Vec<u8>>, ledger::Ledger)> {
    aside(move || {
        ledger.follow(
            file.as_deref()
                .map(|file| history::decode(file).1)
                .as_deref(),
        );
        (file, ledger)
    })
    .await
}

async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> AgentResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(invalid)
}

fn invalid(error: impl ToString) -> AgentError {
    AgentError::Invalid(error.to_string())
}
