//! The request body. The results of parallel calls must share one message.
//!
//! There are two cache marks: after the system prompt, and on the last block. That block is left
//! without its closing brace, so the mark can be part of the tail and nothing before it ever changes.

use std::borrow::Cow;

use belay_session::{Encoder, Extras, Message};
use serde_json::{Value, json};

use crate::dialects::encoding::{Content, List, Piece, Target, arguments, call_id};

/// The dialect demands a limit. This one is for a model of which nothing is known.
pub const MAX_TOKENS: u64 = 8192;

pub struct MessagesEncoder {
    target: Target,
    messages: List,
    /// The blocks of the last message.
    blocks: Option<List>,
    after_result: bool,
}

impl Encoder for MessagesEncoder {
    fn version(&self) -> u32 {
        1
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        let mut body = self
            .target
            .body(json!({ "max_tokens": MAX_TOKENS }), "max_tokens");
        self.target.add_tools(&mut body, |tool, schema| {
            json!({ "name": tool.name, "description": tool.description, "input_schema": schema })
        });
        let system = &self.target.header.system;
        if !system.trim().is_empty() {
            body["system"] = json!([{ "type": "text", "text": system, "cache_control": { "type": "ephemeral" } }]);
        }
        self.messages = List::open(body, "messages", out);
    }

    fn message(&mut self, message: Message<'_>, extras: Extras<'_>, out: &mut Vec<u8>) {
        let is_result = matches!(message, Message::Result(_));
        let joins = std::mem::replace(&mut self.after_result, is_result) && is_result;
        if self.blocks.take_if(|_| !joins).is_some() {
            out.push(b'}');
            out.extend_from_slice(List::END);
        }
        match &message {
            Message::User(text) => {
                for block in blocks(self.target.content(text, &extras)) {
                    self.push("user", &block, out);
                }
            }
            // A thinking block's signature covers all that precedes it.
            Message::Assistant(message) => {
                for piece in self.target.pieces(message, extras.same_prefix) {
                    self.push("assistant", &block(piece), out);
                }
            }
            Message::Result(result) => {
                let content = blocks(self.target.content(&result.text, &extras));
                let mut block = json!({ "type": "tool_result", "tool_use_id": id(&result.call_id), "content": content });
                if result.code.is_some() {
                    block["is_error"] = true.into();
                }
                self.push("user", &block, out);
            }
        }
    }

    fn tail(&self, out: &mut Vec<u8>) {
        if self.blocks.is_some() {
            out.extend_from_slice(br#","cache_control":{"type":"ephemeral"}}"#);
            out.extend_from_slice(List::END);
        }
        out.extend_from_slice(List::END);
    }
}

impl MessagesEncoder {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            messages: List::default(),
            blocks: None,
            after_result: false,
        }
    }

    fn push(&mut self, role: &'static str, block: &Value, out: &mut Vec<u8>) {
        if self.blocks.is_some() {
            out.push(b'}');
        }
        let blocks = self.blocks.get_or_insert_with(|| {
            self.messages.separate(out);
            List::open(json!({ "role": role }), "content", out)
        });
        blocks.push(block, out);
        out.pop();
    }
}

fn block(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Reasoning(block) => block.clone(),
        Piece::Text(text, _) => json!({ "type": "text", "text": text }),
        Piece::Call(call, _) => {
            json!({ "type": "tool_use", "id": id(&call.id), "name": call.name, "input": arguments(call).1 })
        }
    }
}

fn id(id: &str) -> Cow<'_, str> {
    call_id(id, |id| {
        id.len() <= 64
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    })
}

fn blocks(Content { text, images }: Content<'_>) -> Vec<Value> {
    let images = images.iter().map(|image| {
        json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type, "data": image.base64 } })
    });
    [json!({ "type": "text", "text": text })]
        .into_iter()
        .chain(images)
        .collect()
}
