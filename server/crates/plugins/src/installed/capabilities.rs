//! A plugin's tools, slash commands and models. They come from sources, which replace no built-in.

use std::sync::Arc;

use belay_kernel::{Mount, Order, View};
use belay_protocol::plugin::{AskModel, CallTool, CommandAnswer, FailureData, RunCommand};
use belay_protocol::{
    AssistantMessage, Card, ChunkKind, FailureKind, Finish, ToolSpec, Usage, UserMessage,
};
use belay_seams::*;
use belay_session::display::shorten;
use belay_session::{OpenCall, clip};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::link::Failure;
use super::manifest::has_effects;
use super::runner::Seat;

/// How much of a tool's answer the model reads.
const MAX_TEXT: usize = 50_000;

/// The user may try a command or a model of a plugin that is down, and so start it again.
pub fn mount(cx: &mut Mount, seat: &Arc<Seat>, is_up: bool) {
    let manifest = &seat.runner.release.manifest;
    if is_up && !manifest.tools.is_empty() {
        let tools = manifest.tools.iter().map(|(name, tool)| -> Arc<dyn Tool> {
            Arc::new(RemoteTool {
                spec: ToolSpec {
                    name: name.clone(),
                    description: tool.description.clone(),
                    parameters: tool.parameters.clone(),
                },
                parallel: tool.parallel,
                seat: seat.clone(),
            })
        });
        cx.on::<dyn ToolSource>(Order::LATE, Arc::new(Toolbox(tools.collect())));
    }
    if !manifest.commands.is_empty() {
        cx.on::<dyn CommandSource>(Order::LATE, Arc::new(Commands(seat.clone())));
    }
    if !manifest.models.is_empty() {
        cx.on::<dyn ModelAdapter>(Order::NORMAL, seat.clone());
    }
}

struct Toolbox(Vec<Arc<dyn Tool>>);

#[async_trait]
impl ToolSource for Toolbox {
    async fn tools(&self, _: &StepContext) -> Vec<Arc<dyn Tool>> {
        self.0.clone()
    }

    fn declared(&self) -> Vec<&str> {
        self.0.iter().map(|it| it.spec().name.as_str()).collect()
    }
}

struct RemoteTool {
    spec: ToolSpec,
    parallel: bool,
    seat: Arc<Seat>,
}

#[derive(Serialize, schemars::JsonSchema)]
struct Said {
    text: String,
    #[serde(skip)]
    summary: Option<String>,
}

impl Render for Said {
    fn text(&self) -> String {
        clipped(&self.text)
    }

    fn card(&self) -> Card {
        Card {
            summary: shorten(self.summary.as_ref().unwrap_or(&self.text).trim(), 100),
            ..Card::default()
        }
    }
}

fn clipped(text: &str) -> String {
    clip(text, MAX_TEXT, "\n[… the middle is left out …]\n").into()
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn returns(&self) -> Option<&Value> {
        static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(returns::<Said>);
        Some(&SCHEMA)
    }

    fn title(&self, arguments: &Value) -> String {
        let values = Vec::from_iter(arguments.as_object().into_iter().flat_map(|it| it.values()));
        match values[..] {
            [] => String::new(),
            [Value::String(text)] => text.clone(),
            _ => arguments.to_string(),
        }
    }

    fn shared(&self, _: &Value) -> bool {
        self.parallel
    }

    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError> {
        let arguments =
            super::arguments::checked(&self.spec.parameters, arguments).map_err(|why| {
                let message = format!("{why}. Follow the tool's schema.");
                ToolError::new(codes::INVALID_ARGUMENTS, message)
            })?;
        let (seat, effects) = (
            self.seat.clone(),
            has_effects(&self.seat.runner.release.manifest),
        );
        let params = CallTool {
            session: cx.session.id().to_string(),
            name: self.spec.name.clone(),
            arguments,
        };
        let work = async move {
            let doubt = match effects {
                true => "\nThe call may have had part of its effect.",
                false => "",
            };
            // A key is masked ahead of a cut, which could leave a part that no mask knows.
            let mask = |text| cx.masked(text);
            let answer = seat.ask(&cx.session, &params, None);
            match cx.cancel.run_until_cancelled(answer).await {
                Some(Ok(answer)) => Ok(Said {
                    text: mask(answer.text),
                    summary: answer.summary.map(mask),
                }),
                Some(Err(Failure::Refused(error))) => {
                    Err(ToolError::failed(clipped(&mask(error.message))))
                }
                Some(Err(stopped)) => Err(ToolError::failed(seat.explain(&stopped) + doubt)),
                None => Err(ToolError::new(
                    codes::CANCELLED,
                    format!("The user cancelled the turn.{doubt}"),
                )),
            }
        };
        let access = Vec::from_iter(effects.then_some(Access::Opaque));
        Ok(Plan::new(access, work))
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}

struct Commands(Arc<Seat>);

#[async_trait]
impl CommandSource for Commands {
    async fn commands(&self, _: &Arc<Session>) -> Vec<(String, Arc<dyn SlashCommand>)> {
        let names = self.0.runner.release.manifest.commands.keys();
        let command = |name: &String| -> Arc<dyn SlashCommand> {
            Arc::new(RemoteCommand(self.0.clone(), name.clone()))
        };
        names.map(|name| (name.clone(), command(name))).collect()
    }
}

struct RemoteCommand(Arc<Seat>, String);

#[async_trait]
impl SlashCommand for RemoteCommand {
    fn description(&self) -> &str {
        &self.0.runner.release.manifest.commands[&self.1].description
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        let params = RunCommand {
            session: session.id().to_string(),
            name: self.1.clone(),
            argument: argument.into(),
        };
        match self.0.ask(session, &params, None).await {
            Ok(CommandAnswer::Say(text)) => Ok(Outcome::Say(text)),
            Ok(CommandAnswer::Send(text)) => Ok(Outcome::Send(UserMessage {
                text,
                ..UserMessage::default()
            })),
            Err(failure) => {
                session.commit()?;
                Err(AgentError::Invalid(self.0.explain(&failure)))
            }
        }
    }
}

#[async_trait]
impl ModelAdapter for Seat {
    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError> {
        let (release, model) = (&self.runner.release, request.route.model.clone());
        let refused = |why: String| ModelError::new(FailureKind::Refused, why);
        if !release.manifest.models.contains_key(&model) {
            return Err(refused(format!(
                "this session has plugin {release}, which has no model `{model}`; start a new session"
            )));
        }
        let body = serde_json::from_slice(&request.body.to_vec());
        let params = AskModel {
            session: request.session.id().to_string(),
            model,
            request: body.map_err(|error| refused(error.to_string()))?,
        };
        let mut message = AssistantMessage::default();
        let mut collect = |kind: ChunkKind, text: &str| {
            match kind {
                ChunkKind::Text => message.text.push_str(text),
                ChunkKind::Reasoning => message.reasoning.push_str(text),
            }
            deltas(kind, text);
        };
        let answer = self.ask(request.session, &params, Some(&mut collect)).await;
        let answer = answer.map_err(|failure| {
            let kind = match &failure {
                Failure::Refused(error) => FailureData::deserialize(&error.data)
                    .map_or(FailureKind::Refused, |data| data.kind),
                Failure::Stopped(_) if self.is_given_up() => FailureKind::Refused,
                Failure::Stopped(_) => FailureKind::Transient,
            };
            ModelError::new(kind, self.explain(&failure).replace('\n', " "))
        })?;
        message.calls = answer.calls;
        if answer.finish == Finish::MaxTokens {
            message.finish = Finish::MaxTokens;
        }
        let usage = answer.usage.map(|tokens| Usage {
            input_tokens: tokens.input_tokens,
            cached_tokens: tokens.cached_tokens,
            output_tokens: tokens.output_tokens,
            ..Usage::default()
        });
        Ok(Answer { message, usage })
    }
}
