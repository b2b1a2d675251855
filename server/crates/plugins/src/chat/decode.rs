//! Builds an answer from streamed chunks, as leniently as real servers require.

use std::borrow::Cow;

use belay_protocol::{Call, ChunkKind, FailureKind, Finish, Usage};
use belay_seams::{Answer, Decoder, Deltas, ModelError};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::provider_error::classify;

#[derive(Deserialize)]
struct Chunk<'a> {
    choices: Option<Vec<Choice>>,
    usage: Option<WireUsage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub struct ChatDecoder {
    answer: Answer,
    /// The `index` that each call came with.
    indexes: Vec<Option<u64>>,
    finish: Option<String>,
}

impl Decoder for ChatDecoder {
    fn event(&mut self, data: &str, deltas: Deltas<'_>) -> Result<bool, ModelError> {
        match data.trim() {
            "" => return Ok(false),
            "[DONE]" => return Ok(true),
            _ => {}
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| {
            ModelError::new(
                FailureKind::Transient,
                format!("the model's stream holds a bad chunk: {error}"),
            )
        })?;
        if chunk.error.is_some() || (chunk.message.is_some() && chunk.choices.is_none()) {
            return Err(classify(None, data));
        }
        if let Some(usage) = chunk.usage {
            let cached = usage
                .prompt_tokens_details
                .and_then(|details| details.cached_tokens);
            self.answer.usage = Some(Usage {
                input_tokens: usage.prompt_tokens.unwrap_or(0),
                cached_tokens: usage.prompt_cache_hit_tokens.or(cached).unwrap_or(0),
                cache_write_tokens: 0,
                output_tokens: usage.completion_tokens.unwrap_or(0),
                cost: None,
            });
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.finish = filled(choice.finish_reason).or(self.finish.take());
            choice
                .delta
                .into_iter()
                .for_each(|delta| self.delta(delta, deltas));
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>) -> Result<Answer, ModelError> {
        let failed = |kind, message: &str| Err(ModelError::new(kind, message));
        self.answer.message.finish = match self.finish.as_deref() {
            None => {
                return failed(
                    FailureKind::Transient,
                    "the model's stream ended before its answer did",
                );
            }
            Some(reason @ ("error" | "insufficient_system_resource")) => {
                return failed(
                    FailureKind::Transient,
                    &format!("the model's server gave up: {reason}"),
                );
            }
            Some("content_filter") => {
                return failed(
                    FailureKind::Refused,
                    "the provider's content filter stopped the answer",
                );
            }
            Some("length") => Finish::MaxTokens,
            Some(_) => Finish::Stop,
        };
        Ok(self.answer)
    }
}

impl ChatDecoder {
    fn delta(&mut self, delta: Delta, deltas: Deltas<'_>) {
        let message = &mut self.answer.message;
        if let Some(text) = filled(delta.reasoning_content).or(filled(delta.reasoning)) {
            deltas(ChunkKind::Reasoning, &text);
            message.reasoning.push_str(&text);
        }
        if let Some(text) = filled(delta.content).or(filled(delta.refusal)) {
            deltas(ChunkKind::Text, &text);
            message.text.push_str(&text);
        }
        delta.tool_calls.into_iter().flatten().for_each(|fragment| {
            deltas(ChunkKind::Text, "");
            self.fragment(fragment);
        });
    }

    /// A fragment continues the latest call with its index, unless it brings another id.
    fn fragment(
        &mut self,
        Fragment {
            index,
            id,
            function,
        }: Fragment,
    ) {
        let (id, function) = (filled(id), function.unwrap_or_default());
        let calls = &mut self.answer.message.calls;
        let continues = |at: usize| {
            let same_id = id
                .as_ref()
                .is_none_or(|id| calls[at].id.is_empty() || calls[at].id == *id);
            same_id && (index.is_none() || self.indexes[at] == index)
        };
        let at = (0..calls.len())
            .rev()
            .find(|&at| continues(at))
            .unwrap_or(calls.len());
        if at == calls.len() {
            calls.push(Call::default());
            self.indexes.push(index);
        }
        let call = &mut calls[at];
        if let Some(id) = id {
            call.id = id;
        }
        if let Some(name) = filled(function.name) {
            call.name = name;
        }
        call.arguments.push_str(&match &function.arguments {
            Some(Value::String(text)) => Cow::from(text),
            Some(object) => object.to_string().into(),
            None => "".into(),
        });
    }
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}
