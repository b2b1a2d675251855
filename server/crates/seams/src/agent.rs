//! What fronts drive: agents, each a session with a loop behind it.

use std::sync::Arc;

use async_trait::async_trait;
use belay_protocol::*;
use belay_session::{Draft, State};

use crate::{CancellationToken, Session, StepContext, StoreError, Verdict};

seam!(dyn Agents => "agents", dyn Loop => "loop", dyn Chore => "chore", dyn Lifecycle => "lifecycle");

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Tree(#[from] belay_kernel::Error),
    /// The caller asked for something that makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The configuration lacks something; the text says what to set.
    #[error("{0}")]
    Setup(String),
}

pub type AgentResult<T> = Result<T, AgentError>;

/// The open sessions of a workspace.
#[async_trait]
pub trait Agents: Send + Sync {
    async fn create(&self, preset: Option<String>) -> AgentResult<Arc<dyn Agent>> {
        self.create_for(None, preset).await
    }
    /// `parent` is the session in another process that it works for, if any.
    async fn create_for(
        &self,
        parent: Option<SessionParent>,
        preset: Option<String>,
    ) -> AgentResult<Arc<dyn Agent>>;
    /// Closing the parent does not close it; whoever made it does.
    async fn create_child(&self, child: NewChild) -> AgentResult<Arc<dyn Agent>>;
    /// Locks and repairs a session, or returns it if it is open here already. It starts no turn.
    async fn open(&self, id: &SessionId) -> AgentResult<Arc<dyn Agent>>;
    /// Cancels the session's turn, waits for it to end, and lets go of its lock.
    async fn close(&self, id: &SessionId);
    /// Cancels every turn, waits for each to end, and closes the sessions.
    async fn shutdown(&self);
}

/// A subagent's session, to be made.
pub struct NewChild {
    pub parent: Arc<Session>,
    pub link: SessionParent,
    /// Its own scope goes inside this one, which is the parent's or lies in it.
    pub outer: belay_kernel::Scope,
    pub preset: Option<String>,
    /// The last of the parent's events that it shares, if any.
    pub fork_at: Option<Seq>,
}

/// Hears of a session's coming and going. A replay does not run these.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// Runs ahead of the repair, and may know what became of open calls, by their `tool/call`.
    async fn reopened(&self, session: &Arc<Session>) -> Vec<(Seq, Verdict)>;
    /// Runs once the last turn has ended, while the log can still be written.
    async fn closing(&self, session: &Arc<Session>);
}

#[async_trait]
pub trait Agent: Send + Sync {
    fn session(&self) -> &Arc<Session>;
    /// Runs turns until the inbox asks for no more, or one does not complete. With an empty inbox,
    /// it runs one turn if the model still owes an answer.
    fn wake(&self);
    /// Ends the running turn, and keeps what is queued.
    fn cancel(&self);
    /// Ends when no turn is running or about to.
    async fn idle(&self);

    /// Puts a message in the inbox, and returns its id.
    fn send(&self, kind: InboxKind, message: UserMessage) -> AgentResult<Seq> {
        if message.text.trim().is_empty() && message.attachments.is_empty() {
            return Err(AgentError::Invalid("the message is empty".into()));
        }
        let id = self.session().append(InboxAdd { kind, message })?;
        if kind != InboxKind::Inject {
            self.wake();
        }
        Ok(id)
    }

    /// Changes the text of a message that still waits; with no text, drops it.
    fn amend(&self, id: Seq, text: Option<String>) -> AgentResult<()> {
        let body: Body = match text.filter(|text| !text.trim().is_empty()) {
            Some(text) => InboxEdit { id, text }.into(),
            None => InboxDrop { id }.into(),
        };
        let queued = |state: &State| state.inbox.iter().any(|queued| queued.id == id);
        append_if(self.session(), |state| {
            queued(state).then(|| Draft::under(id, body))
        })?
        .ok_or_else(|| AgentError::Invalid(format!("message {id} is no longer queued")))
    }
}

impl Session {
    /// Answers an approval that still waits.
    pub fn decide(&self, decided: ApprovalDecided) -> AgentResult<()> {
        let id = decided.id;
        let is_question = |asked: &Arc<Event>| matches!(&asked.body, Body::ApprovalAsked(asked) if asked.choices.is_some());
        if !matches!(decided.decision, Decision::Reject | Decision::Withdrawn)
            && decided
                .message
                .as_ref()
                .is_none_or(|it| it.trim().is_empty())
            && self.state(|state| state.approvals.get(&id).is_some_and(is_question))
        {
            let why = "a question is waiting, and not an approval: answer it or reject it";
            return Err(AgentError::Invalid(why.into()));
        }
        let draft = |asked: &Arc<Event>| Draft {
            body: decided.into(),
            parent: asked.parent,
        };
        append_if(self, |state| state.approvals.get(&id).map(draft))?.ok_or_else(|| {
            AgentError::Invalid(format!("approval {id} is not waiting for a decision"))
        })
    }
}

fn append_if(
    session: &Session,
    draft: impl FnOnce(&State) -> Option<Draft>,
) -> AgentResult<Option<()>> {
    let mut appended = None;
    session.stage_with(|state| draft(state).inspect(|_| appended = Some(())));
    session.commit()?;
    Ok(appended)
}

#[async_trait]
pub trait Loop: Send + Sync {
    /// Runs the steps of a turn whose `turn/start` is logged, and says how it ends.
    async fn turn(
        &self,
        session: &Arc<Session>,
        cancel: &CancellationToken,
    ) -> AgentResult<TurnEnd>;
}

/// Work that takes a turn of its own in place of the loop, so that it can be cancelled and runs
/// beside no step. [`Agent::wake`] starts it, ahead of queued messages.
#[async_trait]
pub trait Chore: Send + Sync {
    /// Must follow from the log, and be false once `run` has begun.
    fn due(&self, session: &Session) -> bool;
    async fn run(&self, cx: &StepContext) -> AgentResult<()>;
}
