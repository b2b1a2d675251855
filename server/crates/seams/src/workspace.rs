//! The facts that a tree is built on: its folders, the clock, and what must stay secret.

use std::path::{Path, PathBuf};

seam!(Workspace => "workspace", dyn Clock => "clock", dyn Redactor => "redactor");

#[derive(Clone, Debug)]
pub struct Workspace {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    /// The user's own settings.
    pub config_dir: PathBuf,
    /// What belay stores for all workspaces.
    pub data_dir: PathBuf,
}

impl Workspace {
    /// What belay stores for this workspace, the log among it. It may not exist yet.
    pub fn state_dir(&self) -> PathBuf {
        let hash = blake3::hash(self.root.as_os_str().as_encoded_bytes()).to_hex();
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().take(40).collect();
        self.data_dir
            .join("workspaces")
            .join(format!("{name}-{}", &hash[..12]))
    }

    /// Output too long for a result, with keys masked. The model may read it, unlike all around it.
    pub fn spill_dir(&self) -> PathBuf {
        self.state_dir().join("output")
    }

    /// A path as people and the model read it: relative if it is inside the workspace.
    pub fn display(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    }
}

pub trait Clock: Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now(&self) -> u64;
}

/// Keeps known keys out of the log, and so out of requests. The service is optional.
pub trait Redactor: Send + Sync {
    /// Masks every key in an event that is about to be logged.
    fn redact(&self, body: &mut belay_protocol::Body);
    /// How many bytes at the end of streamed `text` must wait, as they may be the start of a key.
    fn unfinished(&self, text: &str) -> usize;
}

/// A config value that is read as a string and never printed.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
pub struct Secret(pub String);

impl serde::Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("(hidden)")
    }
}
