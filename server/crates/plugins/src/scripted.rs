//! A model that reads its answers from its config, for `belay demo`. It takes the place of `model`.
//!
//! Its place in the script is the number of answers in the log, so it goes on after a restart as a
//! real model would.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::{AssistantMessage, Call, ChunkKind, FailureKind, Route};
use belay_seams::{AgentResult, Answer, Deltas, Model, ModelError, Request, async_trait};
use belay_session::{Message, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub struct Scripted;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    replies: Vec<Reply>,
    /// The pause before each word, for people who are watching.
    word_delay_ms: u64,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    /// Text that the latest tool result must hold, so that the script claims nothing untrue.
    after: String,
    say: String,
    calls: Vec<ScriptedCall>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptedCall {
    tool: String,
    arguments: serde_json::Value,
}

impl Plugin for Scripted {
    const ID: &str = "scripted";
    const PROVIDES: &[&str] = seams![dyn Model];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.provide::<dyn Model>(Arc::new(config));
        Ok(())
    }
}

impl Config {
    /// The next reply, and its number from 1.
    fn next(&self, state: &State) -> Result<(usize, &Reply), String> {
        let (mut number, mut latest) = (1, "");
        for entry in state.surface.entries() {
            match entry.message() {
                Message::Assistant(_) => number += 1,
                Message::Result(result) => latest = &result.text,
                Message::User(_) => {}
            }
        }
        let reply = self.replies.get(number - 1).ok_or("the script has ended")?;
        if !latest.contains(&reply.after) {
            let wanted = &reply.after;
            return Err(format!(
                "the script's reply {number} needs a result with `{wanted}`, and got: {latest}"
            ));
        }
        Ok((number, reply))
    }
}

#[async_trait]
impl Model for Config {
    fn route(&self, _: &State) -> AgentResult<Route> {
        Ok(Route {
            provider: Scripted::ID.into(),
            api: "chat".into(),
            model: Scripted::ID.into(),
            ..Route::default()
        })
    }

    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError> {
        let next = request.session.state(|state| self.next(state));
        let (number, reply) = next.map_err(|why| ModelError::new(FailureKind::Refused, why))?;
        for word in reply.say.split_inclusive(' ') {
            if self.word_delay_ms > 0 {
                tokio::time::sleep(Duration::from_millis(self.word_delay_ms)).await;
            }
            deltas(ChunkKind::Text, word);
        }
        let calls = reply.calls.iter().zip(1..).map(|(call, index)| Call {
            id: format!("scripted_{number}_{index}"),
            name: call.tool.clone(),
            arguments: call.arguments.to_string(),
        });
        let message = AssistantMessage {
            text: reply.say.clone(),
            calls: calls.collect(),
            ..AssistantMessage::default()
        };
        Ok(Answer {
            message,
            usage: None,
        })
    }
}
