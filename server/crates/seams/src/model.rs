//! Models, the dialects that they speak, and the system prompt.

use std::time::Duration;

use async_trait::async_trait;
use belay_kernel::View;
use belay_protocol::{AssistantMessage, ChunkKind, FailureKind, RequestHeader, Route, Usage};
use belay_session::{Encoder, RequestBody, RequestCache, State};

use crate::{AgentError, AgentResult, Session};

seam!(dyn Model => "model", dyn Dialect => "dialect", PromptSection => "prompt-section", Fact => "fact");

/// A part of the system prompt. It must not change during a session: what does travels as a message.
pub struct PromptSection(pub String);

/// One line that the model is told, under the name it is registered with, whenever it has changed.
pub struct Fact(pub Box<dyn Fn(&Session) -> String + Send + Sync>);

impl Fact {
    pub fn new(value: impl Fn(&Session) -> String + Send + Sync + 'static) -> std::sync::Arc<Self> {
        Self(Box::new(value)).into()
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: FailureKind,
    /// One line, with the provider's own words and what to do.
    pub message: String,
    pub retry_after: Option<Duration>,
}

impl ModelError {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub message: AssistantMessage,
    pub usage: Option<Usage>,
}

/// Takes the deltas of an answer as they arrive.
pub type Deltas<'a> = &'a mut (dyn FnMut(ChunkKind, &str) + Send);

pub struct Request<'a> {
    pub view: &'a View,
    pub session: &'a Session,
    pub route: &'a Route,
    pub body: RequestBody,
}

#[async_trait]
pub trait Model: Send + Sync {
    /// Where the next request of a session with this state goes.
    fn route(&self, state: &State) -> AgentResult<Route>;
    /// The size of the model's window in tokens, if it is known.
    fn context_window(&self, _state: &State) -> Option<u64> {
        None
    }
    /// What the user should set before asking anything.
    fn problem(&self, state: &State) -> Option<String> {
        self.route(state).err().map(|error| error.to_string())
    }
    /// Makes one attempt. Dropping the future cancels it.
    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError>;
}

/// A provider's wire format, registered under the name that [`Route::api`] gives.
pub trait Dialect: Send + Sync {
    /// What follows the base URL, such as `chat/completions`.
    fn path(&self) -> &'static str;
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;
    fn encoder(&self, header: &RequestHeader) -> Box<dyn Encoder>;
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Builds an answer from the data of server-sent events.
pub trait Decoder: Send {
    /// Returns whether the stream has said that it is over.
    fn event(&mut self, data: &str, deltas: Deltas<'_>) -> Result<bool, ModelError>;
    /// Fails if the stream gave no finish reason.
    fn finish(self: Box<Self>) -> Result<Answer, ModelError>;
}

pub fn dialect(view: &View, api: &str) -> AgentResult<std::sync::Arc<dyn Dialect>> {
    view.named::<dyn Dialect>(api).ok_or_else(|| {
        let known: Vec<_> = view
            .all::<dyn Dialect>()
            .map(|dialect| dialect.name)
            .collect();
        AgentError::Setup(format!(
            "`model.api` is `{api}`; set it to one of: {}",
            known.join(", ")
        ))
    })
}

/// The body of the request that `state` stands for.
pub fn request_body(
    view: &View,
    state: &State,
    cache: &mut RequestCache,
) -> AgentResult<RequestBody> {
    let encoder =
        |header: &RequestHeader| dialect(view, &header.route.api).map(|d| d.encoder(header));
    cache
        .body(state, encoder)?
        .ok_or_else(|| AgentError::Invalid("the log has no request header".into()))
}
