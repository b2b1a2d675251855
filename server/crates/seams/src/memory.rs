//! What outlasts the model's window: summaries of a session, and a search of all sessions.

use async_trait::async_trait;
use belay_protocol::{Route, Seq, SessionId};

use crate::{AgentResult, StepContext, StoreResult};

seam!(dyn Memory => "memory", dyn History => "history", dyn Handover => "handover");

/// Carries a plugin's state into the session that `/handoff` starts. Settings go along anyway.
pub trait Handover: Send + Sync {
    /// What to log in the new session.
    fn hand_over(&self, from: &crate::Session) -> Option<crate::Draft>;
}

/// What to summarise. Sizes are those of [`belay_session::Entry::size`].
pub struct Recall<'a> {
    pub route: &'a Route,
    /// The last entry of the surface to cover. It ends an exchange.
    pub to: Seq,
    /// The size of the messages that one request can hold. The summary takes a third at most.
    pub room: u64,
    /// What the user wants it to be about, or nothing.
    pub focus: &'a str,
}

#[async_trait]
pub trait Memory: Send + Sync {
    /// Text that can stand in for the messages, and the logged answer that it came from.
    /// `None` after a cancel. The surface is left as it is.
    async fn summarise(
        &self,
        cx: &StepContext,
        recall: Recall<'_>,
    ) -> AgentResult<Option<(Seq, String)>>;
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Hit {
    pub session: SessionId,
    pub seq: Seq,
    pub time: u64,
    /// `user`, `assistant`, `result` or `summary`.
    pub role: &'static str,
    /// One line from around the match.
    pub excerpt: String,
}

pub trait History: Send + Sync {
    /// The messages that hold all of the words, best first. It blocks while it indexes what is new.
    fn search(&self, words: &str, limit: usize) -> StoreResult<Vec<Hit>>;
    /// Empties the index, as a session is gone. The next search makes it again.
    fn forget(&self) -> StoreResult<()>;
}
