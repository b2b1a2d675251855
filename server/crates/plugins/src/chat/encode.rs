//! The request body. Messages come last, so that a body only grows at its end.

use belay_protocol::{AssistantMessage, RequestHeader};
use belay_session::{Encoder, Message};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

pub struct ChatEncoder(pub RequestHeader);

#[derive(Default, Serialize)]
struct Wire<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
}

impl Encoder for ChatEncoder {
    fn version(&self) -> u32 {
        1
    }

    fn head(&mut self, out: &mut Vec<u8>) {
        let RequestHeader {
            route,
            system,
            tools,
        } = &self.0;
        let mut body = json!({ "model": route.model, "stream": true, "stream_options": { "include_usage": true } });
        for (key, value) in route.params.iter().filter(|(key, _)| *key != "messages") {
            body[key] = value.clone();
        }
        if !tools.is_empty() {
            body["tools"] = tools
                .iter()
                .map(|tool| json!({ "type": "function", "function": tool }))
                .collect();
        }
        body["messages"] = match system.is_empty() {
            true => json!([]),
            false => json!([{ "role": "system", "content": system }]),
        };
        write(out, &body);
        out.truncate(out.len() - TAIL.len());
    }

    fn message(&mut self, message: Message<'_>, out: &mut Vec<u8>) {
        if out.last() != Some(&b'[') {
            out.push(b',');
        }
        let wire = match &message {
            Message::User(text) => Wire {
                role: "user",
                content: text,
                ..Wire::default()
            },
            Message::Assistant(message) => self.assistant(message),
            Message::Result(result) => {
                let content = if result.text.trim().is_empty() {
                    "(no output)"
                } else {
                    &result.text
                };
                Wire {
                    role: "tool",
                    tool_call_id: Some(&result.call_id),
                    content,
                    ..Wire::default()
                }
            }
        };
        write(out, &wire);
    }

    fn tail(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(TAIL);
    }
}

const TAIL: &[u8] = b"]}";

impl ChatEncoder {
    fn assistant<'a>(&self, message: &'a AssistantMessage) -> Wire<'a> {
        // DeepSeek refuses an earlier assistant message that lacks the field, even an empty one.
        let reasons = !message.reasoning.is_empty() || self.0.route.provider.contains("deepseek");
        let calls = message.calls.iter().map(|call| {
            // Some servers refuse arguments that are not a JSON object, and then every later request.
            let parsed = serde_json::from_str::<&RawValue>(&call.arguments);
            let arguments = if parsed.is_ok_and(|raw| raw.get().starts_with('{')) { &call.arguments } else { "{}" };
            json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
        });
        Wire {
            role: "assistant",
            tool_call_id: None,
            content: &message.text,
            reasoning_content: reasons.then_some(&message.reasoning),
            tool_calls: calls.collect(),
        }
    }
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("strings and JSON values always serialise");
}
