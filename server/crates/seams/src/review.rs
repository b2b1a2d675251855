//! The agent's changes until the user has decided on them, and what a call did, in full.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use belay_protocol::{FileDiff, Hunk, Seq, SessionId};

use crate::AgentResult;

seam!(dyn Review => "review", dyn Rewind => "rewind");

/// Which hunks a decision is about. Paths are resolved.
#[derive(Clone, Debug)]
pub enum Selection {
    Hunks(PathBuf, Vec<String>),
    File(PathBuf),
    /// What a turn changed. A revert leaves what earlier turns did to the same lines.
    Turn(SessionId, u64),
}

#[derive(Debug, Default)]
pub struct Decided {
    /// The files in which hunks were kept or reverted.
    pub files: Vec<PathBuf>,
    /// What was left as it is, and why; one sentence each.
    pub left: Vec<String>,
}

/// Only `keep` and `revert` open a session, and so take its lock.
#[async_trait]
pub trait Review: Send + Sync {
    /// The files that may have hunks, from any session of the workspace.
    fn files(&self) -> AgentResult<Vec<PathBuf>>;
    /// A file's hunks from the top, placed in `text`, or without one in what the file now holds.
    async fn hunks(&self, path: &Path, text: Option<String>) -> AgentResult<Vec<Hunk>>;
    async fn keep(&self, which: Selection, reason: Option<String>) -> AgentResult<Decided>;
    /// Tells the model too. It may wait for the editor, as any write may.
    async fn revert(&self, which: Selection, reason: Option<String>) -> AgentResult<Decided>;
    /// What a call wrote or asked to write. `id` is the call's event, or one under it. It blocks.
    fn diff(&self, session: &SessionId, id: Seq) -> AgentResult<Vec<FileDiff>>;
    /// Writes that call's whole diff, output or question to a private file. It blocks.
    fn document(&self, session: &SessionId, id: Seq) -> AgentResult<PathBuf>;
}

/// A part of a session's log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stretch {
    After(Seq),
    /// Counts from 1 over the whole session.
    Step(u64),
    Turn(u64),
    /// What the latest revert through [`Rewind`] wrote, so that taking it back undoes the revert.
    LastRevert,
}

/// Takes back what a session did to files, kept hunks included. It opens the session, logs the
/// reason there and tells the model.
#[async_trait]
pub trait Rewind: Send + Sync {
    /// Changes of doubtful origin go back only if `confirmed`.
    async fn take_back(
        &self,
        session: &SessionId,
        stretch: Stretch,
        confirmed: bool,
        reason: Option<String>,
    ) -> AgentResult<Decided>;

    async fn revert(
        &self,
        session: &SessionId,
        after: Seq,
        reason: Option<String>,
    ) -> AgentResult<Decided> {
        self.take_back(session, Stretch::After(after), false, reason)
            .await
    }
}
