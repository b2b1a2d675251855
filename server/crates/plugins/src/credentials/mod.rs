//! Finds providers' keys, and keeps them from the log, the model and child processes.

mod mask;
mod sources;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::Body;
use belay_seams::*;
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use mask::Masks;

const VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "BELAY_API_KEY",
    "BRAVE_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "XAI_API_KEY",
];

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// For each provider, a shell command that prints its key.
    commands: BTreeMap<String, String>,
    /// More environment variables to mask, and to keep from commands.
    variables: Vec<String>,
}

pub struct CredentialsPlugin;

impl Plugin for CredentialsPlugin {
    const ID: &str = "credentials";
    const PROVIDES: &[&str] = seams![dyn Credentials, dyn Redactor];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let mut masks = Masks::default();
        for name in VARIABLES
            .iter()
            .copied()
            .chain(config.variables.iter().map(String::as_str))
        {
            cx.add(name, Arc::new(SecretVariable));
            masks.learn(&std::env::var(name).unwrap_or_default());
        }
        let folder = cx.need::<Workspace>()?.config_dir.clone();
        let keys = Arc::new(Keys {
            config,
            folder,
            found: OnceLock::new(),
            masks: RwLock::new(masks),
        });
        cx.provide::<dyn Credentials>(keys.clone());
        cx.provide::<dyn Redactor>(keys);
        Ok(())
    }
}

struct Keys {
    config: Config,
    folder: PathBuf,
    found: OnceLock<sources::Found>,
    masks: RwLock<Masks>,
}

impl Keys {
    /// Every source is read before the first event is logged, as even a prompt can hold a key.
    fn found(&self) -> &sources::Found {
        self.found.get_or_init(|| {
            let found = sources::Found::read(&self.folder, &self.config.commands);
            found.keys().for_each(|key| self.protect(key));
            found
        })
    }

    fn masks(&self) -> parking_lot::RwLockReadGuard<'_, Masks> {
        self.found();
        self.masks.read()
    }
}

impl Credentials for Keys {
    fn key(&self, provider: &str) -> AgentResult<Option<Secret>> {
        self.found()
            .key(provider)
            .map(|key| key.map(Secret))
            .map_err(AgentError::Setup)
    }

    fn protect(&self, key: &str) {
        self.masks.write().learn(key);
    }
}

impl Redactor for Keys {
    fn redact(&self, body: &mut Body) {
        self.masks().redact(body);
    }

    fn mask(&self, mut text: String) -> String {
        self.masks().mask(&mut text);
        text
    }

    fn unfinished(&self, text: &str) -> usize {
        self.masks().unfinished(text)
    }

    fn restore(&self, text: &str, file: &str) -> Result<String, ToolError> {
        self.masks().restore(text, file)
    }
}
