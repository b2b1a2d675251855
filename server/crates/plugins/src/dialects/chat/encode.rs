//! The request body.

use std::borrow::Cow;

use belay_protocol::{AssistantMessage, Feature};
use belay_session::{Encoder, Extras, Message};
use serde::Serialize;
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

/// The messages that a long session is made of. They borrow, as a resume encodes all of them.
#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Wire<'a> {
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        reasoning_details: Vec<&'a Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Cow<'a, str>,
    },
    User {
        content: Value,
    },
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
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
                let content = match content.images.is_empty() {
                    true => content.text.into(),
                    false => parts(&content.text, &content.images).into(),
                };
                Wire::User { content }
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
                Wire::Tool {
                    tool_call_id: id,
                    content: content.text,
                }
            }
        };
        self.messages.push(&wire, out);
        if self.owed == 0 && !self.images.is_empty() {
            let content = std::mem::take(&mut self.images).into();
            self.messages.push(&Wire::User { content }, out);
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

    fn assistant<'a>(&self, message: &'a AssistantMessage, extras: &Extras<'_>) -> Wire<'a> {
        let (mut details, mut calls) = (Vec::new(), Vec::new());
        for piece in self.target.pieces(message, !extras.plain) {
            match piece {
                // Anthropic's signatures cover the prefix, also behind OpenRouter.
                Piece::Reasoning(data)
                    if !extras.same_prefix && text(&data["format"]).starts_with("anthropic") => {}
                Piece::Reasoning(data) => details.push(data),
                Piece::Text(..) => {}
                Piece::Call(call, signature) => {
                    let unsigned = calls.is_empty() && self.target.has(Feature::SignedCalls);
                    calls.push(WireCall {
                        id: id(&call.id),
                        r#type: "function",
                        function: Function {
                            name: &call.name,
                            arguments: arguments(call).0,
                        },
                        extra_content: match signature.is_null() && unsigned {
                            true => json!({ "google": { "thought_signature": UNSIGNED } }),
                            false => signature.clone(),
                        },
                    });
                }
            }
        }
        // Reasoning that came with data of its own goes back only in that form.
        let own = self.target.own(message).filter(|own| own.parts.is_empty());
        let reasoning = own.map_or("", |_| &message.reasoning);
        let reasons = !reasoning.is_empty() || self.target.has(Feature::ReasoningAlways);
        Wire::Assistant {
            content: &message.text,
            reasoning_content: reasons.then_some(reasoning),
            reasoning_details: details,
            tool_calls: calls,
        }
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
