//! The request body. Nothing is stored on the server, so reasoning travels in full.

use std::borrow::Cow;

use belay_session::{Encoder, Extras, Message};
use serde_json::{Value, json};

use crate::dialects::encoding::{Content, List, Piece, Target, arguments, call_id};

pub struct ResponsesEncoder {
    target: Target,
    input: List,
}

impl ResponsesEncoder {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            input: List::default(),
        }
    }
}

impl Encoder for ResponsesEncoder {
    fn version(&self) -> u32 {
        1
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        let mut body = self
            .target
            .body(json!({ "store": false }), "max_output_tokens");
        // A strict schema could have no optional parameter.
        self.target.add_tools(&mut body, |tool, schema| {
            json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": schema, "strict": false })
        });
        if !self.target.header.system.is_empty() {
            body["instructions"] = self.target.header.system.as_str().into();
        }
        self.input = List::open(body, "input", out);
    }

    fn message(&mut self, message: Message<'_>, extras: Extras<'_>, out: &mut Vec<u8>) {
        match &message {
            Message::User(text) => {
                let content = content(self.target.content(text, &extras));
                self.input
                    .push(&json!({ "role": "user", "content": content }), out);
            }
            Message::Assistant(message) => {
                for piece in self.target.pieces(message, !extras.plain) {
                    self.input.push(&item(piece), out);
                }
            }
            Message::Result(result) => {
                let output = content(self.target.content(&result.text, &extras));
                let item = json!({ "type": "function_call_output", "call_id": id(&result.call_id), "output": output });
                self.input.push(&item, out);
            }
        }
    }

    fn tail(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(List::END);
    }
}

fn item(piece: Piece<'_>) -> Value {
    match piece {
        Piece::Reasoning(item) => item.clone(),
        Piece::Text(text, phase) => {
            let content = json!([{ "type": "output_text", "text": text }]);
            let mut item = json!({ "type": "message", "role": "assistant", "content": content });
            if !phase.is_null() {
                item["phase"] = phase.clone();
            }
            item
        }
        Piece::Call(call, _) => {
            json!({ "type": "function_call", "call_id": id(&call.id), "name": call.name, "arguments": arguments(call).0 })
        }
    }
}

fn id(id: &str) -> Cow<'_, str> {
    call_id(id, |id| id.len() <= 64)
}

fn content(Content { text, images }: Content<'_>) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let images = images
        .iter()
        .map(|image| json!({ "type": "input_image", "image_url": image.url(), "detail": "auto" }));
    [json!({ "type": "input_text", "text": text })]
        .into_iter()
        .chain(images)
        .collect()
}
