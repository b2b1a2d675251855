//! Where the log is kept.

use std::sync::Arc;

use belay_protocol::{Body, Event, Seq, SessionId, SessionInfo};

use crate::Snapshot;

seam!(dyn Store => "store");

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no session `{0}` in this workspace; `belay sessions` lists them")]
    UnknownSession(String),
    #[error("`{0}` is the start of more than one session's id; give more of it")]
    Ambiguous(String),
    #[error(
        "session {0} is open in another belay process; close it there, or read it with `belay log {0}`"
    )]
    Locked(SessionId),
    #[error("{0}")]
    Failed(String),
}

pub type StoreResult<T> = Result<T, StoreError>;

/// Calls block, and all but [`Writer::sync`] are brief.
pub trait Store: Send + Sync {
    /// A new, empty session and its writer.
    fn create(&self) -> StoreResult<(SessionId, Arc<dyn Writer>)>;
    /// A new session that shares the events of `from` through `at`, and goes on with `first`.
    fn fork(&self, from: &SessionId, at: Seq, first: Vec<Body>) -> StoreResult<SessionId>;
    /// Frees all that only this session needs. Its subagents go too, and its forks stay whole.
    /// An open one is refused.
    fn delete(&self, id: &SessionId) -> StoreResult<()>;
    /// Compresses a little of the sessions that have long been idle. False if none is left.
    fn archive_some(&self) -> StoreResult<bool> {
        Ok(false)
    }
    fn last_seq(&self, id: &SessionId) -> StoreResult<Seq>;
    /// A session's one writer. The lock goes with the value, or with the process.
    fn lock(&self, id: &SessionId) -> StoreResult<Arc<dyn Writer>>;
    /// The session that an id, a unique prefix of one, or `last` names.
    fn resolve(&self, name: &str) -> StoreResult<SessionId>;
    /// The session and the call that started a subagent.
    fn parent(&self, id: &SessionId) -> StoreResult<Option<(SessionId, Seq)>>;
    /// The most recently used comes first. Subagents are left out, as they are from `last`.
    fn list(&self) -> StoreResult<Vec<SessionInfo>>;
    /// Hands over the events after `after`, in order, until `each` returns false.
    fn scan(
        &self,
        id: &SessionId,
        after: Seq,
        each: &mut dyn FnMut(Event) -> bool,
    ) -> StoreResult<()>;
    fn event(&self, id: &SessionId, seq: Seq) -> StoreResult<Option<Event>> {
        let mut found = None;
        self.scan(id, seq.saturating_sub(1), &mut |event| {
            found = Some(event);
            false
        })?;
        Ok(found.filter(|event| event.seq == seq))
    }
    /// Those of the events with these numbers, which must ascend, that there are.
    fn events(&self, id: &SessionId, seqs: &[Seq]) -> StoreResult<Vec<Event>> {
        seqs.iter()
            .filter_map(|seq| self.event(id, *seq).transpose())
            .collect()
    }
    /// The data of the session's latest snapshot of that version and of no later step.
    fn snapshot(
        &self,
        _id: &SessionId,
        _version: &str,
        _step: u64,
    ) -> StoreResult<Option<Vec<u8>>> {
        Ok(None)
    }
    /// The events of all sessions for which [`file_of`] gives `path`, oldest first, from an index.
    fn unreviewed(&self, path: &str) -> StoreResult<Vec<FileRecord>>;
    /// The paths for which there are any.
    fn unreviewed_files(&self) -> StoreResult<Vec<String>>;
    /// Drops a file's records up to `order` from the index, as no hunk is left of them.
    fn reviewed(&self, path: &str, order: u64) -> StoreResult<()>;
    /// Keeps a file version under its [`hash`](crate::hash), once.
    fn put_blob(&self, bytes: &[u8]) -> StoreResult<String>;
    fn blob(&self, hash: &str) -> StoreResult<Option<Vec<u8>>>;
    /// Reads all that is stored, however long that takes, and describes it if it is whole.
    fn check(&self) -> StoreResult<String>;
}

#[derive(Clone, Debug)]
pub struct FileRecord {
    /// Grows with each record of the workspace, and is never used again.
    pub order: u64,
    pub session: SessionId,
    pub seq: Seq,
}

/// The file that an event writes, or decides on.
pub fn file_of(body: &Body) -> Option<&str> {
    match body {
        Body::FsWrite(write) => Some(&write.path),
        Body::ReviewKeep(keep) => Some(&keep.path),
        Body::ReviewRevert(revert) => Some(&revert.path),
        _ => None,
    }
}

pub trait Writer: Send + Sync {
    /// Appends all of the events or none. Afterwards they survive the death of the process.
    fn commit(&self, events: &[Arc<Event>]) -> StoreResult<()>;
    /// Makes all that is committed survive a loss of power.
    fn sync(&self) -> StoreResult<()>;
    /// Keeps a snapshot of committed events, in place of any later one. A store need keep none.
    fn save(&self, _: &Snapshot) -> StoreResult<()> {
        Ok(())
    }
}

/// The name of a file's content, in `fs/write` events and in the store.
pub fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}
