//! Builds an answer from streamed chunks, as leniently as real servers require.

use std::borrow::Cow;
use std::collections::BTreeMap;

use belay_protocol::{Call, ChunkKind, Finish, Part, Usage};
use belay_seams::{Answer, Decoder, Deltas, ModelError};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::dialects::decoding::{self, bad_chunk, cut_short, filtered, gave_up};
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
    /// Boxed, as each layer of the parser would copy it.
    delta: Option<Box<Delta>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Value>,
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

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Default)]
pub struct ChatDecoder {
    answer: Answer,
    /// The `index` that each call came with.
    indexes: Vec<Option<u64>>,
    /// Gemini's `extra_content`, by the place of the call that it signs.
    signatures: BTreeMap<usize, Value>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Value>,
    finish: Option<String>,
}

impl Decoder for ChatDecoder {
    fn event(&mut self, data: &str, deltas: Deltas<'_>) -> Result<bool, ModelError> {
        match data.trim() {
            "" => return Ok(false),
            "[DONE]" => return Ok(true),
            _ => {}
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(bad_chunk)?;
        if chunk.error.is_some() || (chunk.message.is_some() && chunk.choices.is_none()) {
            return Err(classify(None, data));
        }
        if let Some(usage) = chunk.usage {
            let details = usage.prompt_tokens_details.unwrap_or_default();
            self.answer.usage = Some(Usage {
                input_tokens: usage.prompt_tokens.unwrap_or(0),
                cached_tokens: usage
                    .prompt_cache_hit_tokens
                    .or(details.cached_tokens)
                    .unwrap_or(0),
                cache_write_tokens: details.cache_write_tokens.unwrap_or(0),
                output_tokens: usage.completion_tokens.unwrap_or(0),
                cost: None,
            });
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.finish = filled(choice.finish_reason).or(self.finish.take());
            choice
                .delta
                .into_iter()
                .for_each(|delta| self.delta(*delta, deltas));
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>) -> Result<Answer, ModelError> {
        self.answer.message.finish = match self.finish.as_deref() {
            None => return Err(cut_short()),
            Some(reason @ ("error" | "insufficient_system_resource")) => {
                return Err(gave_up(reason));
            }
            Some("content_filter") => return Err(filtered()),
            Some("length") => Finish::MaxTokens,
            Some(_) => Finish::Stop,
        };
        let message = &mut self.answer.message;
        let thoughts = self
            .details
            .into_iter()
            .map(|data| Part::Reasoning { data });
        let calls = (0..message.calls.len()).map(|at| Part::Call {
            data: self.signatures.remove(&at).unwrap_or_default(),
        });
        decoding::keep(message, thoughts.chain(calls).collect());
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
        for detail in delta.reasoning_details.into_iter().flatten() {
            deltas(ChunkKind::Reasoning, "");
            self.detail(detail);
        }
        if let Some(signature) = delta.extra_content {
            self.signatures.entry(0).or_insert(signature);
        }
    }

    /// A signature covers the whole of a text that came in pieces, so the pieces are joined.
    fn detail(&mut self, detail: Value) {
        let continued = self.details.last_mut().filter(|last| {
            ["type", "index"].iter().all(|key| last[key] == detail[key])
                && last["type"] != "reasoning.encrypted"
                && decoding::text(&last["signature"]).is_empty()
        });
        match (continued, detail) {
            (Some(Value::Object(last)), Value::Object(piece)) => {
                for (key, value) in piece.into_iter().filter(|(_, value)| !value.is_null()) {
                    match (key.as_str(), last.get_mut(&key)) {
                        ("text" | "summary", Some(Value::String(text))) => {
                            text.push_str(decoding::text(&value))
                        }
                        _ => _ = last.insert(key, value),
                    }
                }
            }
            (_, detail @ Value::Object(_)) => self.details.push(detail),
            _ => {}
        }
    }

    /// A fragment continues the latest call with its index, unless it brings another id.
    fn fragment(
        &mut self,
        Fragment {
            index,
            id,
            function,
            extra_content,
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
        self.signatures.extend(extra_content.map(|data| (at, data)));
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
