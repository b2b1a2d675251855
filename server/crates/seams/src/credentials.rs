//! Providers' keys: where they come from, and how they are kept out of the log.

use belay_kernel::View;

use crate::{AgentResult, ToolError};

seam!(dyn Credentials => "credentials", dyn Redactor => "redactor");

pub trait Credentials: Send + Sync {
    /// The key that the user has stored for a provider, if any.
    fn key(&self, provider: &str) -> AgentResult<Option<Secret>>;
    /// Has a key from another source masked too.
    fn protect(&self, key: &str);
}

/// Keeps known keys out of the log, and so out of requests. The service is optional.
pub trait Redactor: Send + Sync {
    /// Masks every key in an event that is about to be logged.
    fn redact(&self, body: &mut belay_protocol::Body);
    /// Masks every key in text that is about to be shown.
    fn mask(&self, text: String) -> String;
    /// How many bytes at the end of streamed `text` must wait, as they may be the start of a key.
    fn unfinished(&self, text: &str) -> usize;
    /// Puts the keys back into `text` that is bound for a file with the content `file`. A placeholder
    /// for a key that the file does not hold is an error.
    fn restore(&self, text: &str, file: &str) -> Result<String, ToolError>;
}

/// The text as the log would hold it, without known keys.
pub fn mask_keys(view: &View, text: String) -> String {
    match view.get::<dyn Redactor>() {
        Ok(redactor) => redactor.mask(text),
        Err(_) => text,
    }
}

/// A config value that is read as a string and never printed.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
pub struct Secret(pub String);

impl serde::Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("(hidden)")
    }
}
