//! The one estimate of tokens: sizes in bytes, and a scale that reported usage corrects.

use belay_protocol::{Body, RequestHeader};
use serde::{Deserialize, Serialize};

use crate::Message;

/// For the role and the marks that frame a message, a call or a tool.
const FRAME: usize = 16;

/// Turns sizes into tokens at the rate of the last request that the provider counted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scale {
    tokens_per_byte: f64,
    model: String,
    header: u64,
    /// The size of the latest request.
    sent: u64,
}

impl Default for Scale {
    fn default() -> Self {
        Self {
            tokens_per_byte: Self::USUAL,
            model: String::new(),
            header: 0,
            sent: 0,
        }
    }
}

impl Scale {
    const USUAL: f64 = 0.25;

    pub fn tokens(&self, size: u64) -> u64 {
        (size as f64 * self.tokens_per_byte).ceil() as u64
    }

    /// The size that comes to `tokens`.
    pub fn size(&self, tokens: u64) -> u64 {
        (tokens as f64 / self.tokens_per_byte) as u64
    }

    /// The size of the latest header.
    pub fn header(&self) -> u64 {
        self.header
    }

    pub(crate) fn apply(&mut self, body: &Body, surface: u64) {
        match body {
            Body::RequestHeader(header) => {
                self.header = header_size(header);
                if self.model != header.route.model {
                    self.model = header.route.model.clone();
                    self.tokens_per_byte = Self::USUAL;
                }
            }
            Body::RequestStart(_) => self.sent = self.header + surface,
            Body::StepEnd(end) => {
                if let Some(usage) = end.usage.filter(|it| it.input_tokens > 0 && self.sent > 0) {
                    // No tokenizer lies outside these bounds, but a server's count may.
                    let rate = usage.input_tokens as f64 / self.sent as f64;
                    self.tokens_per_byte = rate.clamp(0.125, 2.0);
                }
            }
            _ => {}
        }
    }
}

/// The size of the prompt and the tools.
pub fn header_size(header: &RequestHeader) -> u64 {
    let tools = header.tools.iter().map(|tool| {
        FRAME + tool.name.len() + tool.description.len() + tool.parameters.to_string().len()
    });
    (header.system.len() + tools.sum::<usize>()) as u64
}

pub(crate) fn message_size(message: &Message<'_>) -> u64 {
    let content = match message {
        Message::User(text) => text.len(),
        Message::Assistant(message) => {
            let calls = message.calls.iter();
            let calls = calls.map(|call| FRAME + call.name.len() + call.arguments.len());
            message.text.len() + message.reasoning.len() + calls.sum::<usize>()
        }
        Message::Result(result) => result.text.len(),
    };
    (FRAME + content) as u64
}
