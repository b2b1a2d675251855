//! The request body.

use std::borrow::Cow;

use belay_protocol::{AssistantMessage, Feature};
use belay_session::{Encoder, Extras, Message};
use serde_json::{Value, json};

use crate::dialects::decoding::text;
use crate::dialects::encoding::{List, Picture, Piece, Target, arguments, call_id};

/// Gemini's word for a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct ChatEncoder {
    target: Target,
    messages: List,
    /// How many results the last message still waits for.
    owed: usize,
    /// A result takes only text, so its images follow the last result in a user's message.
    images: Vec<Value>,
}

impl Encoder for ChatEncoder {
    fn version(&self) -> u32 {
        2
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        let limit = match self.target.has(Feature::MaxCompletionTokens) {
            true => "max_completion_tokens",
            false => "max_tokens",
        };
        let mut body = self.target.body(
            json!({ "stream_options": { "include_usage": true } }),
            limit,
        );
        self.target.add_tools(&mut body, |tool, schema| {
            let function =
                json!({ "name": tool.name, "description": tool.description, "parameters": schema });
            json!({ "type": "function", "function": function })
        });
        self.messages = List::open(body, "messages", out);
        let system = &self.target.header.system;
        if !system.is_empty() {
            self.messages
                .push(&json!({ "role": "system", "content": system }), out);
        }
    }

    fn message(&mut self, message: Message<'_>, extras: Extras<'_>, out: &mut Vec<u8>) {
        let wire = match &message {
            Message::User(text) => {
                let content = self.target.content(text, &extras);
                match content.images.is_empty() {
                    true => json!({ "role": "user", "content": content.text }),
                    false => {
                        json!({ "role": "user", "content": parts(&content.text, &content.images) })
                    }
                }
            }
            Message::Assistant(message) => {
                self.owed = message.calls.len();
                self.assistant(message, &extras)
            }
            Message::Result(result) => {
                let (content, id) = (
                    self.target.content(&result.text, &extras),
                    id(&result.call_id),
                );
                if !content.images.is_empty() {
                    self.images
                        .extend(parts(&format!("From call {id}:"), &content.images));
                }
                self.owed = self.owed.saturating_sub(1);
                json!({ "role": "tool", "tool_call_id": id, "content": content.text })
            }
        };
        self.messages.push(&wire, out);
        if self.owed == 0 && !self.images.is_empty() {
            let images = std::mem::take(&mut self.images);
            self.messages
                .push(&json!({ "role": "user", "content": images }), out);
        }
    }

    fn tail(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(List::END);
    }
}

impl ChatEncoder {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            messages: List::default(),
            owed: 0,
            images: Vec::new(),
        }
    }

    fn assistant(&self, message: &AssistantMessage, extras: &Extras<'_>) -> Value {
        let (mut details, mut calls) = (Vec::new(), Vec::new());
        for piece in self.target.pieces(message, !extras.plain) {
            match piece {
                // Anthropic's signatures cover the prefix, also behind OpenRouter.
                Piece::Reasoning(data)
                    if !extras.same_prefix && text(&data["format"]).starts_with("anthropic") => {}
                Piece::Reasoning(data) => details.push(data),
                Piece::Text(..) => {}
                Piece::Call(call, signature) => {
                    let function = json!({ "name": call.name, "arguments": arguments(call).0 });
                    let mut wire =
                        json!({ "id": id(&call.id), "type": "function", "function": function });
                    if !signature.is_null() {
                        wire["extra_content"] = signature.clone();
                    } else if calls.is_empty() && self.target.has(Feature::SignedCalls) {
                        wire["extra_content"] =
                            json!({ "google": { "thought_signature": UNSIGNED } });
                    }
                    calls.push(wire);
                }
            }
        }
        let mut wire = json!({ "role": "assistant", "content": message.text });
        // Reasoning that came with data of its own goes back only in that form.
        let own = self.target.own(message).filter(|own| own.parts.is_empty());
        let reasoning = own.map_or("", |_| &message.reasoning);
        if !reasoning.is_empty() || self.target.has(Feature::ReasoningAlways) {
            wire["reasoning_content"] = reasoning.into();
        }
        if !details.is_empty() {
            wire["reasoning_details"] = json!(details);
        }
        if !calls.is_empty() {
            wire["tool_calls"] = calls.into();
        }
        wire
    }
}

fn id(id: &str) -> Cow<'_, str> {
    call_id(id, |id| id.len() <= 40)
}

fn parts(text: &str, images: &[Picture<'_>]) -> Vec<Value> {
    let images = images
        .iter()
        .map(|image| json!({ "type": "image_url", "image_url": { "url": image.url() } }));
    [json!({ "type": "text", "text": text })]
        .into_iter()
        .chain(images)
        .collect()
}
