//! The model of a replay: the recorded routes, limits, answers and failures.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::*;
use belay_seams::*;
use belay_session::{RequestCache, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::compare;
use super::player::Player;
use super::record::Record;

/// The model's settings that a replay can vary without asking a model.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    context_window: Option<u64>,
    prices: Option<Prices>,
}

#[derive(Clone)]
pub struct RecordedModel {
    pub player: Arc<Player>,
    pub live: Option<Arc<dyn Model>>,
    /// What `fallback.model` was.
    pub fallback: Option<String>,
}

impl Plugin for RecordedModel {
    const ID: &str = "model";
    const PROVIDES: &[&str] = seams![dyn Model];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.provide::<dyn Model>(Arc::new(Answers(self.clone(), config)));
        Ok(())
    }
}

struct Answers(RecordedModel, Config);

impl Answers {
    /// The route of the turn's next request, or else of the last one.
    fn upcoming(&self) -> Route {
        let now = self.0.player.now.lock();
        let mut unused = None;
        for body in self.0.player.score.turn(now.at) {
            match body {
                Body::RequestHeader(header) => return header.route.clone(),
                Body::SideRequest(request) => return request.route.clone(),
                Body::RequestStart(_) => break,
                other => {
                    if let Some(Record::Model(route, _)) = Record::of(other) {
                        unused = Some(route);
                    }
                }
            }
        }
        let noted = || Some(now.models.last()?.0.clone());
        unused
            .or(now.route.clone())
            .or_else(noted)
            .unwrap_or_else(|| Route {
                api: "chat".into(),
                ..Route::default()
            })
    }

    /// Asks today's model the recorded question. Its words may differ, and its calls may not.
    async fn check_live(
        &self,
        model: &dyn Model,
        request: &Request<'_>,
        recorded: &AssistantMessage,
    ) -> AgentResult<()> {
        let mut state = request.session.state(Clone::clone);
        let route = &model.route(&State::default())?;
        if let Some((_, header)) = &mut state.header {
            Arc::make_mut(header).route = route.clone();
        }
        let body = request_body(request.view, &state, &mut RequestCache::default())?;
        let request = Request {
            route,
            body,
            ..*request
        };
        let answer = model.send(request, &mut |_, _| {}).await;
        let live = answer
            .map_err(|error| AgentError::Setup(error.message))?
            .message;
        if calls(&live) != calls(recorded) {
            let show = |message: &AssistantMessage| {
                let mut text = "assistant/message\n".into();
                compare::lines(
                    &json!({"text": message.text, "calls": calls(message)}),
                    "",
                    &mut text,
                );
                text
            };
            let player = &self.0.player;
            player.diverge_at(player.expected(), show(recorded), show(&live));
        }
        Ok(())
    }
}

fn calls(message: &AssistantMessage) -> Vec<Value> {
    let call = |call: &Call| {
        let arguments = serde_json::from_str(&call.arguments).unwrap_or(json!(call.arguments));
        json!({"name": call.name, "arguments": arguments})
    };
    message.calls.iter().map(call).collect()
}

#[async_trait]
impl Model for Answers {
    fn route(&self, state: &State) -> AgentResult<Route> {
        match self.0.player.score.body(self.0.player.expected()) {
            // Only a model that is not set up fails a turn between steps.
            Some(Body::TurnEnd(end)) if end.reason == TurnReason::Error && state.step.is_none() => {
                Err(AgentError::Setup(end.message.clone().unwrap_or_default()))
            }
            _ => Ok(self.upcoming()),
        }
    }

    fn route_to(&self, name: &str) -> AgentResult<Route> {
        let mut route = self.upcoming();
        if self.0.fallback.as_deref().map(str::trim) != Some(name) {
            route.model = name.into();
        }
        Ok(route)
    }

    fn info(&self, route: &Route) -> ModelInfo {
        let now = self.0.player.now.lock();
        let known = now.models.iter().find(|(known, _)| known == route);
        let info = known.map(|it| it.1).unwrap_or_default();
        ModelInfo {
            context_window: self.1.context_window.or(info.context_window),
            prices: self.1.prices.or(info.prices),
            ..info
        }
    }

    async fn send(&self, request: Request<'_>, _: Deltas<'_>) -> Result<Answer, ModelError> {
        let (player, score) = (&self.0.player, &self.0.player.score);
        let at = player.expected();
        match score.body(at) {
            Some(Body::AssistantMessage(message)) => {
                if let Some(model) = self
                    .0
                    .live
                    .as_ref()
                    .filter(|_| message.finish != Finish::Cancelled)
                    && let Err(error) = self.check_live(&**model, &request, message).await
                {
                    player.diverge(format!("the live model failed: {error}\n"));
                }
                let usage = score.turn(at).find_map(|body| match body {
                    Body::StepEnd(end) => Some(end.usage),
                    _ => None,
                });
                let (message, usage) = (message.clone(), usage.flatten());
                Ok(Answer { message, usage })
            }
            Some(
                Body::RequestFailed(failed)
                | Body::SideAnswer(SideAnswer {
                    failure: Some(failed),
                    ..
                }),
            ) => {
                let mut after = score.events[at + 1..score.next(at + 1)].iter();
                let retry_after = after.find_map(|event| match Record::of(&event.body)? {
                    Record::RetryAfterMs(wait) => Some(Duration::from_millis(wait)),
                    _ => None,
                });
                Err(ModelError {
                    retry_after,
                    ..ModelError::new(failed.kind, &failed.message)
                })
            }
            Some(Body::SideAnswer(answer)) => {
                let message = AssistantMessage {
                    text: answer.text.clone(),
                    // Only their number was logged, and the file may be anybody's.
                    calls: vec![Call::default(); answer.calls.min(10_000) as usize],
                    finish: answer.finish,
                    ..AssistantMessage::default()
                };
                let usage = answer.usage;
                Ok(Answer { message, usage })
            }
            _ => Err(ModelError::new(
                FailureKind::Refused,
                "the recording has no answer here",
            )),
        }
    }
}
