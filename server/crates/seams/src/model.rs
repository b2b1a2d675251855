//! Models, the dialects that they speak, and the system prompt.

use std::time::Duration;

use async_trait::async_trait;
use belay_kernel::View;
use belay_protocol::{AssistantMessage, ChunkKind, FailureKind, RequestHeader, Route, Usage};
use belay_session::{Encoder, RequestBody, RequestCache, State};

use crate::{AgentError, AgentResult, Session, Store};

seam!(dyn Model => "model", dyn Dialect => "dialect", PromptSection => "prompt-section", Fact => "fact");

seam!(dyn ModelSource => "model-source", dyn ModelAdapter => "model-adapter");

/// A part of the system prompt. It must not change during a session: what does travels as a message.
pub struct PromptSection(pub String);

pub fn system_prompt(view: &View) -> String {
    let sections = view.all::<PromptSection>().map(|it| it.value.0.trim());
    Vec::from_iter(sections).join("\n\n")
}

/// One line that the model is told, under the name it is registered with, whenever it has changed.
/// An empty one is left out.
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

/// Takes the deltas of an answer as they arrive. An empty one says that the answer has grown by
/// something that is not shown, such as a fragment of a call; a keep-alive must not give one.
pub type Deltas<'a> = &'a mut (dyn FnMut(ChunkKind, &str) + Send);

pub struct Request<'a> {
    pub view: &'a View,
    pub session: &'a Session,
    pub route: &'a Route,
    pub body: RequestBody,
}

/// The parameters of a route that limit the tokens of an answer.
pub const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// What is known of a model. Sizes are in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ModelInfo {
    pub context_window: Option<u64>,
    /// The most that one answer can take.
    pub max_output: Option<u64>,
    pub prices: Option<Prices>,
}

pub struct Listed {
    /// As `/model` takes it.
    pub name: String,
    pub info: ModelInfo,
    pub images: bool,
    /// A new session uses it.
    pub default: bool,
    /// The variable to set before it can be used.
    pub needs: Option<String>,
}

/// US dollars for a million tokens.
#[derive(
    Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// US dollars for a million tokens of input.
    pub input: f64,
    /// US dollars for a million tokens of output.
    pub output: f64,
    /// For input that is read from the cache. Default: as `input`.
    pub cached: Option<f64>,
    /// For input that is written to the cache. Default: as `input`.
    pub cache_write: Option<f64>,
}

impl Prices {
    /// In US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let (read, written) = (usage.cached_tokens, usage.cache_write_tokens);
        let plain = usage
            .input_tokens
            .saturating_sub(read)
            .saturating_sub(written);
        (plain as f64 * self.input
            + read as f64 * self.cached.unwrap_or(self.input)
            + written as f64 * self.cache_write.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output)
            / 1e6
    }
}

#[async_trait]
pub trait Model: Send + Sync {
    /// Where the next request of a session with this state goes.
    fn route(&self, state: &State) -> AgentResult<Route>;
    /// The route to a model, named as `/model` takes it.
    fn route_to(&self, name: &str) -> AgentResult<Route> {
        Err(AgentError::Setup(format!("there is no model `{name}`")))
    }
    fn info(&self, _route: &Route) -> ModelInfo {
        ModelInfo::default()
    }
    /// The models that the user could name. It contacts no server.
    fn catalogue(&self) -> Vec<Listed> {
        Vec::new()
    }
    /// The window of the model that the next request goes to.
    fn context_window(&self, state: &State) -> Option<u64> {
        self.info(&self.route(state).ok()?).context_window
    }
    /// What the user should set before asking anything.
    fn problem(&self, state: &State) -> Option<String> {
        self.route(state).err().map(|error| error.to_string())
    }
    /// Makes one attempt. Dropping the future cancels it.
    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError>;
}

/// Begins the provider of each model that a [`ModelAdapter`] serves.
pub const ADAPTER_PREFIX: &str = "plugin:";

/// Models that no HTTP server has. The user names one as `PROVIDER/MODEL`.
pub trait ModelSource: Send + Sync {
    fn models(&self) -> Vec<(Route, ModelInfo)>;
}

/// Answers for such models. Registered under their provider, and looked up in the session's scope.
#[async_trait]
pub trait ModelAdapter: Send + Sync {
    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError>;
}

/// A provider's wire format, registered under the name that [`Route::api`] gives.
pub trait Dialect: Send + Sync {
    /// What follows the base URL, such as `chat/completions`.
    fn path(&self) -> &'static str;
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;
    /// The output limit that it sends for a route without one, if it must send one.
    fn default_limit(&self) -> Option<u64>;
    /// `store` has the bytes of images.
    fn encoder(&self, header: &RequestHeader, store: std::sync::Arc<dyn Store>)
    -> Box<dyn Encoder>;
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
        // The value is not quoted, as `BELAY_API` is easily taken for the key's variable.
        AgentError::Setup(format!(
            "`model.api` names no dialect; set it to one of: {}",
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
    let encoder = |header: &RequestHeader| -> AgentResult<_> {
        Ok(dialect(view, &header.route.api)?.encoder(header, view.get()?))
    };
    cache
        .body(state, encoder)?
        .ok_or_else(|| AgentError::Invalid("the log has no request header".into()))
}
