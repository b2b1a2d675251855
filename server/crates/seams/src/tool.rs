//! Tools. A call is planned, judged by what the plan would touch, and only then run.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use belay_kernel::{Mount, Seam, View};
use belay_protocol::{Call, Card, Image, Seq, ToolResult, ToolSpec};
use belay_session::{OpenCall, codes};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{AgentResult, CancellationToken, Session, StoreError};

seam!(dyn Tool => "tool", dyn Tools => "tools");

/// Runs calls through the pipeline and the scheduler.
#[async_trait]
pub trait Tools: Send + Sync {
    /// What the model is offered, sorted by name.
    async fn specs(&self, step: &StepContext) -> Vec<ToolSpec>;
    /// Logs exactly one result for each call, in order, under the event `parent`.
    async fn run(&self, step: &StepContext, parent: Seq, calls: &[Call]) -> AgentResult<()>;
    /// The same for calls that are not the model's, which start in the order in which they come.
    /// Each result is logged as soon as it is there, with its structured value.
    async fn serve(
        &self,
        step: &StepContext,
        parent: Seq,
        calls: BoxStream<'_, SubCall>,
    ) -> AgentResult<()>;
}

/// A call of a script's or of the user's. Its id must be unique in the session.
pub struct SubCall {
    pub call: Call,
    pub tool: Arc<dyn Tool>,
}

#[derive(Clone)]
pub struct StepContext {
    pub session: Arc<Session>,
    /// The tree as it stood when the step began.
    pub view: View,
    pub cancel: CancellationToken,
}

#[derive(Clone)]
pub struct CallContext {
    pub session: Arc<Session>,
    pub view: View,
    /// A body that can take long ends soon after this fires; it is never dropped half-way.
    pub cancel: CancellationToken,
    /// The `tool/call` event: the parent of whatever the call logs.
    pub seq: Seq,
    pub call: Call,
}

impl CallContext {
    pub fn get<S: Seam + ?Sized>(&self) -> Result<Arc<S>, ToolError> {
        self.view.get().map_err(ToolError::failed)
    }

    pub fn step(&self) -> StepContext {
        StepContext {
            session: self.session.clone(),
            view: self.view.clone(),
            cancel: self.cancel.clone(),
        }
    }

    /// The text as the log would hold it, without known keys.
    pub fn masked(&self, text: String) -> String {
        crate::mask_keys(&self.view, text)
    }

    /// Whether the result goes to a script, and so takes no room in the model's context.
    pub fn is_sub_call(&self) -> bool {
        self.session.state(|state| {
            state
                .open_call(self.seq)
                .is_some_and(|it| it.sub_title.is_some())
        })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct ToolError {
    pub code: &'static str,
    /// Says what the model can do about it.
    pub message: String,
}

impl ToolError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    pub fn failed(error: impl std::fmt::Display) -> Self {
        Self::new(codes::FAILED, error.to_string())
    }

    pub fn result(&self, call_id: &str) -> ToolResult {
        belay_session::failure(call_id, self.code, &self.message)
    }
}

impl From<StoreError> for ToolError {
    fn from(error: StoreError) -> Self {
        Self::failed(error)
    }
}

/// Something that a call would touch. Paths are resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Read(PathBuf),
    /// Creates, changes or deletes a file. `line` is where the change begins, from 1.
    Write {
        path: PathBuf,
        diff: String,
        line: u32,
        /// Both versions, if the plan knows them.
        change: Option<Arc<crate::Change>>,
    },
    /// Runs a shell command. `escalate` is the model's reason to run it outside the sandbox.
    Command {
        command: String,
        escalate: Option<String>,
    },
    /// Sends a request to a host, which has a port unless that is the scheme's own.
    Host(String),
    /// An effect that belay cannot see into.
    Opaque,
    /// The same, from a tool that says it changes nothing. A read-only session may ask for it.
    Query,
}

/// A tool's structured result, from which both of its renderings come.
pub trait Render: Serialize + Send + 'static {
    /// What the model reads.
    fn text(&self) -> String;
    fn card(&self) -> Card;
    /// What the model sees beside the text.
    fn images(&self) -> Vec<Image> {
        Vec::new()
    }
}

pub struct Output {
    pub value: Value,
    pub text: String,
    pub card: Card,
    pub images: Vec<Image>,
}

pub type Work = BoxFuture<'static, Result<Output, ToolError>>;

pub struct Plan {
    pub access: Vec<Access>,
    /// Not polled until policy allows it and `tool/start` is logged. An error that tells of a file's
    /// content belongs here, so that the model gets it only if policy does not deny the access.
    pub work: Result<Work, ToolError>,
}

impl Plan {
    pub fn new<R: Render>(
        access: Vec<Access>,
        work: impl Future<Output = Result<R, ToolError>> + Send + 'static,
    ) -> Self {
        let work = async move {
            let result = work.await?;
            let value = serde_json::to_value(&result).map_err(ToolError::failed)?;
            Ok(Output {
                value,
                text: result.text(),
                card: result.card(),
                images: result.images(),
            })
        };
        Self {
            access,
            work: Ok(Box::pin(work)),
        }
    }

    pub fn has_effects(&self) -> bool {
        self.access
            .iter()
            .any(|access| !matches!(access, Access::Read(_)))
    }
}

/// What became of a call that a crash interrupted: a code and a message.
pub type Verdict = (&'static str, String);

/// A tool as the pipeline sees it. Tools written in Rust implement [`TypedTool`].
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;
    /// The JSON Schema of [`Output::value`], from which scripts get the result's type.
    fn returns(&self) -> Option<&Value> {
        None
    }
    fn title(&self, arguments: &Value) -> String;
    fn shared(&self, arguments: &Value) -> bool;
    /// False if it caps its own calls, which then take no place in the scheduler's pool.
    fn pooled(&self) -> bool {
        true
    }
    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError>;
    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict>;
}

#[async_trait]
pub trait TypedTool: Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// See [`Tool::pooled`].
    const POOLED: bool = true;
    /// The doc comments of its fields go to the model.
    type Args: DeserializeOwned + JsonSchema + Send;
    /// [`returns`] for the type of its result.
    const RETURNS: fn() -> Value = returns::<Value>;

    /// What the call is about, in one line.
    fn title(args: &Self::Args) -> String;

    /// Whether the call may run beside others.
    fn shared(_args: &Self::Args) -> bool {
        false
    }

    /// Finds out what the call would touch. It must have no side effect.
    async fn plan(&self, cx: CallContext, args: Self::Args) -> Result<Plan, ToolError>;

    /// Looks at the world to tell what became of a call that had started when belay crashed.
    async fn recover(&self, _view: &View, _call: &OpenCall) -> Option<Verdict> {
        None
    }
}

pub fn add_tool<T: TypedTool>(cx: &mut Mount, tool: T) {
    cx.add::<dyn Tool>(
        T::NAME,
        Arc::new(Erased {
            tool,
            spec: OnceLock::new(),
            returns: OnceLock::new(),
        }),
    );
}

struct Erased<T> {
    tool: T,
    spec: OnceLock<ToolSpec>,
    returns: OnceLock<Value>,
}

#[async_trait]
impl<T: TypedTool> Tool for Erased<T> {
    fn spec(&self) -> &ToolSpec {
        self.spec.get_or_init(|| ToolSpec {
            name: T::NAME.into(),
            description: T::DESCRIPTION.into(),
            parameters: parameters::<T::Args>(),
        })
    }

    fn returns(&self) -> Option<&Value> {
        Some(self.returns.get_or_init(T::RETURNS))
    }

    fn title(&self, arguments: &Value) -> String {
        parse_arguments(arguments)
            .map(|args| T::title(&args))
            .unwrap_or_default()
    }

    fn shared(&self, arguments: &Value) -> bool {
        parse_arguments(arguments).is_ok_and(|args| T::shared(&args))
    }

    fn pooled(&self) -> bool {
        T::POOLED
    }

    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError> {
        self.tool.plan(cx, parse_arguments(arguments)?).await
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        self.tool.recover(view, call).await
    }
}

pub fn parse_arguments<A: DeserializeOwned>(arguments: &Value) -> Result<A, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        ToolError::new(
            codes::INVALID_ARGUMENTS,
            format!("{error}. Follow the tool's schema."),
        )
    })
}

/// The schema of a result, as it is serialized.
pub fn returns<R: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07().for_serialize();
    settings
        .into_generator()
        .into_root_schema_for::<R>()
        .to_value()
}

/// The schema of `A`, without the keywords that cost tokens and tell a model nothing.
pub fn parameters<A: JsonSchema>() -> Value {
    let trim = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        let Some(schema) = schema.as_object_mut() else {
            return;
        };
        schema.retain(|key, _| !["title", "format", "minimum", "default"].contains(&key.as_str()));
        if let Some(Value::Array(types)) = schema.get("type") {
            schema["type"] = types[0].clone();
        }
    });
    let settings = schemars::generate::SchemaSettings::draft07()
        .with_transform(trim)
        .with(|it| {
            (it.inline_subschemas, it.meta_schema) = (true, None);
        });
    settings
        .into_generator()
        .into_root_schema_for::<A>()
        .to_value()
}
