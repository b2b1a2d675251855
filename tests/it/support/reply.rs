//! What the scripted server answers to one request.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::DEADLINE;

/// Holds a reply back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn wait(&self) {
        self.0
            .1
            .wait_while_for(&mut self.0.0.lock(), |open| !*open, DEADLINE);
    }
}

#[derive(Clone)]
pub(super) enum Part {
    /// Sent as one HTTP chunk.
    Bytes(Vec<u8>),
    /// Gets an id that is unique on its server.
    Call {
        name: String,
        arguments: String,
    },
    Wait(Gate),
    Pause(std::time::Duration),
}

#[derive(Clone, Copy)]
pub(super) enum End {
    /// A finish reason, usage and `[DONE]`. With no reason given, it fits the parts.
    Finish(Option<&'static str>),
    /// The HTTP body ends cleanly after the parts.
    Bare,
    /// The connection closes in the middle of the HTTP body.
    Cut,
}

#[derive(Clone)]
pub struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) parts: Vec<Part>,
    pub(super) end: End,
}

/// One server-sent event.
pub fn sse(data: &Value) -> String {
    format!("data: {data}\n\n")
}

/// The event that carries one delta of the answer.
pub fn delta(delta: Value) -> String {
    sse(&json!({"choices": [{"index": 0, "delta": delta}]}))
}

impl Reply {
    pub fn empty() -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            parts: Vec::new(),
            end: End::Finish(None),
        }
    }

    pub fn text(text: &str) -> Self {
        Self::empty().and_text(text)
    }

    pub fn reasoning(text: &str) -> Self {
        Self::empty().and_bytes(delta(json!({"reasoning_content": text})))
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::empty().and_call(name, arguments)
    }

    /// Several calls in one message.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        calls
            .into_iter()
            .fold(Self::empty(), |reply, (name, arguments)| {
                reply.and_call(name, arguments)
            })
    }

    /// Exactly these bytes as the body, each piece in an HTTP chunk of its own.
    pub fn raw(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let bare = Self {
            end: End::Bare,
            ..Self::empty()
        };
        pieces.into_iter().fold(bare, Self::and_bytes)
    }

    /// An HTTP error with the usual JSON body.
    pub fn error(status: u16, message: &str) -> Self {
        Self::raw([json!({"error": {"message": message}}).to_string()]).status(status)
    }

    pub fn and_text(self, text: &str) -> Self {
        self.and_bytes(delta(json!({"content": text})))
    }

    /// To send arguments that are not JSON, pass them as a JSON string.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        let arguments = arguments
            .as_str()
            .map_or_else(|| arguments.to_string(), str::to_owned);
        self.parts.push(Part::Call {
            name: name.into(),
            arguments,
        });
        self
    }

    pub fn and_bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.parts.push(Part::Bytes(bytes.as_ref().to_vec()));
        self
    }

    /// Streams what came so far, and the rest once the gate opens.
    pub fn and_wait(mut self, gate: &Gate) -> Self {
        self.parts.push(Part::Wait(gate.clone()));
        self
    }

    /// For tests of deadlines, which are about time itself.
    pub fn and_pause(mut self, pause: std::time::Duration) -> Self {
        self.parts.push(Part::Pause(pause));
        self
    }

    /// Streams nothing until the gate opens.
    pub fn held(mut self, gate: &Gate) -> Self {
        self.parts.insert(0, Part::Wait(gate.clone()));
        self
    }

    pub fn finish(self, reason: &'static str) -> Self {
        Self {
            end: End::Finish(Some(reason)),
            ..self
        }
    }

    /// Drops the connection instead of finishing.
    pub fn cut(self) -> Self {
        Self {
            end: End::Cut,
            ..self
        }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
