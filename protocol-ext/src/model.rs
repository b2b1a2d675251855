//! Requests to a model, and its answers.

use serde_json::{Map, Value};

wire! {
    /// Where a request goes, and with which parameters.
    #[derive(Default)]
    pub struct Route {
        pub provider: String,
        /// The dialect that encodes the request, such as `chat`.
        pub api: String,
        pub model: String,
        /// More top-level fields of the request body.
        #[serde(default, skip_serializing_if = "Map::is_empty")]
        pub params: Map<String, Value>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub features: Vec<Feature>,
    }

    /// How a model or its server differs from the plain dialect.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum Feature {
        /// It takes images.
        Images,
        /// Every earlier assistant message needs `reasoning_content`, even an empty one.
        ReasoningAlways,
        /// The first call of every earlier message needs a thought signature.
        SignedCalls,
        /// It wants `max_completion_tokens` for `max_tokens`.
        MaxCompletionTokens,
        /// It cuts a prompt that is too long, and does not say so.
        TrimsPrompts,
    }

    /// A picture. The store has its bytes, once, under the hash.
    #[serde(rename_all = "camelCase")]
    pub struct Image {
        pub hash: String,
        pub media_type: String,
        pub width: u32,
        pub height: u32,
    }

    /// Everything in a request but its messages. Logged only when it changes.
    #[derive(Default)]
    pub struct RequestHeader {
        pub route: Route,
        pub system: String,
        /// Sorted by name.
        pub tools: Vec<ToolSpec>,
    }

    pub struct ToolSpec {
        pub name: String,
        pub description: String,
        /// A JSON Schema of the arguments.
        pub parameters: Value,
    }

    /// One attempt at a step's request, whose body derives from the events before this one.
    pub struct RequestStart {
        /// The first 16 bytes of the body's BLAKE3 hash, in hex.
        pub hash: String,
        pub bytes: u64,
        /// The version of the dialect's encoder.
        pub encoder: u32,
    }

    /// An attempt failed. Its chunks stay in the log, and no message follows from them.
    pub struct RequestFailed {
        pub kind: FailureKind,
        pub message: String,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum FailureKind {
        /// Nothing listens at the address.
        Unreachable,
        /// The same request may work later: overload, a rate limit, a broken stream.
        Transient,
        /// The request does not fit the model's window.
        Overflow,
        /// The server will not take this request: a bad key, a spent balance, a bad parameter.
        Refused,
    }

    /// Streamed text. Deltas that arrive together share one event.
    pub struct AssistantChunk {
        pub kind: ChunkKind,
        pub text: String,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum ChunkKind { Text, Reasoning }

    #[derive(Default)]
    pub struct AssistantMessage {
        pub text: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub reasoning: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub calls: Vec<Call>,
        pub finish: Finish,
        /// Present if the model reasoned or signed anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub native: Option<Native>,
    }

    /// A message as its model must get it back. No other model gets this, or the reasoning.
    #[derive(Default)]
    pub struct Native {
        pub provider: String,
        pub api: String,
        pub model: String,
        /// In the model's order. With none, the message is its text and then its calls.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub parts: Vec<Part>,
    }

    /// `data` is the provider's own, verbatim.
    #[serde(tag = "type", rename_all = "kebab-case")]
    pub enum Part {
        Reasoning { data: Value },
        Text { text: String, data: Value },
        /// Stands for the next of the message's calls.
        Call { data: Value },
    }

    /// A tool call as the model made it.
    #[derive(Default)]
    pub struct Call {
        pub id: String,
        pub name: String,
        /// Verbatim, so it need not be JSON.
        pub arguments: String,
    }

    #[derive(Copy, Eq, Default)]
    #[serde(rename_all = "kebab-case")]
    pub enum Finish { #[default] Stop, MaxTokens, Cancelled }

    #[derive(Copy, Default)]
    #[serde(rename_all = "camelCase")]
    pub struct Usage {
        /// Tokens read from the cache or written to it included.
        pub input_tokens: u64,
        pub cached_tokens: u64,
        #[serde(default)]
        pub cache_write_tokens: u64,
        pub output_tokens: u64,
        /// In US dollars, at the prices of the time; absent if they were not known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cost: Option<f64>,
    }
}
