//! An installed plugin's `plugin.toml`, and the JSON-RPC messages that belay and its program exchange.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Call, ChunkKind, FailureKind, Finish};

/// The version of all in this module. It changes when a plugin written for the last one could break.
pub const INTERFACE: u32 = 1;

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        $item
    )*};
}

types! {
    /// The content of `plugin.toml`.
    #[serde(deny_unknown_fields)]
    pub struct Manifest {
        pub name: String,
        /// A semantic version.
        pub version: String,
        pub interface: u32,
        #[serde(default)]
        pub description: String,
        /// The program and its arguments. A plugin with only a prompt needs none.
        #[serde(default)]
        pub command: Vec<String>,
        /// Added to the system prompt.
        #[serde(default)]
        pub prompt: String,
        #[serde(default)]
        pub hooks: Vec<Hook>,
        #[serde(default)]
        pub tools: BTreeMap<String, Tool>,
        /// Slash commands, without the slash.
        #[serde(default)]
        pub commands: BTreeMap<String, Command>,
        #[serde(default)]
        pub models: BTreeMap<String, Model>,
        #[serde(default)]
        pub permissions: Permissions,
        #[serde(default)]
        pub quotas: Quotas,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum Hook { PreStep, PreExecute, PostExecute }

    #[serde(deny_unknown_fields)]
    pub struct Tool {
        pub description: String,
        /// A JSON Schema of the arguments, with the type `object`.
        #[serde(default = "no_parameters")]
        pub parameters: Value,
        /// Its calls may run beside others.
        #[serde(default)]
        pub parallel: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct Command {
        pub description: String,
    }

    /// Sizes are in tokens.
    #[serde(deny_unknown_fields)]
    pub struct Model {
        pub context_window: Option<u64>,
        pub max_output: Option<u64>,
        #[serde(default)]
        pub images: bool,
    }

    /// A path is absolute, or begins with `~` or `$WORKSPACE`.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct Permissions {
        pub read: Vec<String>,
        pub write: Vec<String>,
        pub network: bool,
        /// Names of environment variables.
        pub env: Vec<String>,
    }

    #[derive(Copy)]
    #[serde(default, deny_unknown_fields)]
    pub struct Quotas {
        /// For each of its processes.
        pub memory_mb: u32,
        /// For each file that it writes.
        pub file_mb: u32,
        /// For an answer, or for a model's next delta.
        pub timeout_ms: u32,
        /// For an answer, and again for standard error between two requests.
        pub output_kb: u32,
    }

    pub struct Initialize {
        pub interface: u32,
        /// The workspace's absolute path.
        pub workspace: String,
        /// What its permissions' paths stand for here, with links resolved.
        pub read: Vec<String>,
        pub write: Vec<String>,
    }

    pub struct Initialized {
        pub interface: u32,
    }

    pub struct CallTool {
        pub session: String,
        pub name: String,
        pub arguments: Value,
    }

    pub struct ToolAnswer {
        /// What the model reads.
        pub text: String,
        /// One line for people.
        pub summary: Option<String>,
    }

    pub struct RunCommand {
        pub session: String,
        pub name: String,
        pub argument: String,
    }

    #[serde(rename_all = "kebab-case")]
    pub enum CommandAnswer {
        /// Shown to the user.
        Say(String),
        /// Sent to the model, as the user's message.
        Send(String),
    }

    pub struct PreStep {
        pub session: String,
        /// The user's new messages. There are none in a step that only follows tool results.
        pub messages: Vec<String>,
    }

    #[serde(tag = "decision", rename_all = "kebab-case")]
    pub enum StepVerdict {
        Allow,
        /// Context for the model.
        Add { text: String },
        /// Drops the messages, and ends the turn.
        Deny { reason: String },
    }

    pub struct PreExecute {
        pub session: String,
        pub name: String,
        pub arguments: Value,
        pub access: Vec<Access>,
    }

    /// Something that a call would touch. Paths are absolute, with links resolved.
    #[serde(tag = "kind", rename_all = "kebab-case")]
    pub enum Access {
        Read { path: String },
        Write { path: String },
        Command { command: String, escalate: bool },
        Host { host: String },
        Opaque,
    }

    #[serde(tag = "decision", rename_all = "kebab-case")]
    pub enum CallVerdict {
        /// No objection. Every other policy still has its say.
        Allow,
        Ask { reason: String },
        Deny { reason: String },
    }

    pub struct PostExecute {
        pub session: String,
        pub name: String,
        pub arguments: Value,
        pub text: String,
        pub failed: bool,
    }

    #[serde(tag = "decision", rename_all = "kebab-case")]
    pub enum ResultVerdict {
        Allow,
        /// The model reads `text` in place of the result.
        Replace { text: String, reason: String },
    }

    pub struct AskModel {
        pub session: String,
        pub model: String,
        /// The body of a Chat Completions request.
        pub request: Value,
    }

    /// The params of the notification `model/delta`.
    pub struct Delta {
        /// The `id` of the `model/send`.
        pub id: u64,
        pub kind: ChunkKind,
        pub text: String,
    }

    /// The answer's text is that of its deltas.
    #[derive(Default)]
    #[serde(default)]
    pub struct ModelAnswer {
        pub calls: Vec<Call>,
        pub finish: Finish,
        pub usage: Option<Tokens>,
    }

    #[serde(rename_all = "camelCase")]
    pub struct Tokens {
        pub input_tokens: u64,
        pub output_tokens: u64,
        #[serde(default)]
        pub cached_tokens: u64,
    }

    /// The params of the notification `cancel`.
    pub struct Cancel {
        pub id: u64,
    }

    /// The `error` of a response.
    pub struct Error {
        pub message: String,
        /// For `model/send` it may be a `FailureData`.
        #[serde(default)]
        pub data: Value,
    }

    pub struct FailureData {
        pub kind: FailureKind,
    }
}

fn no_parameters() -> Value {
    json!({"type": "object", "properties": {}})
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            // Node.js maps over 512 MB as it starts, though it touches little of that.
            memory_mb: 1024,
            file_mb: 256,
            timeout_ms: 30_000,
            output_kb: 1024,
        }
    }
}

/// The params of a request from belay.
pub trait Request: Serialize + Send + Sync {
    const METHOD: &str;
    type Result: DeserializeOwned + Send;
}

pub const DELTA: &str = "model/delta";
pub const CANCEL: &str = "cancel";

macro_rules! requests {
    ($($method:literal: $params:ident => $result:ident,)*) => {
        $(impl Request for $params {
            const METHOD: &str = $method;
            type Result = $result;
        })*

        #[cfg(test)]
        pub(crate) fn schema() -> Value {
            let mut all = schemars::SchemaGenerator::default();
            let methods = json!({
                $($method: {
                    "params": all.subschema_for::<$params>(),
                    "result": all.subschema_for::<$result>(),
                },)*
                DELTA: {"params": all.subschema_for::<Delta>()},
                CANCEL: {"params": all.subschema_for::<Cancel>()},
            });
            all.subschema_for::<Manifest>();
            all.subschema_for::<Error>();
            all.subschema_for::<FailureData>();
            json!({
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "title": "belay's plugin interface",
                "description": "As a schema, this describes plugin.toml. `methods` points to each method's types.",
                "$ref": "#/$defs/Manifest",
                "methods": methods,
                "$defs": all.definitions(),
            })
        }
    };
}

requests! {
    "initialize": Initialize => Initialized,
    "tool/call": CallTool => ToolAnswer,
    "command/run": RunCommand => CommandAnswer,
    "hook/pre-step": PreStep => StepVerdict,
    "hook/pre-execute": PreExecute => CallVerdict,
    "hook/post-execute": PostExecute => ResultVerdict,
    "model/send": AskModel => ModelAnswer,
}
