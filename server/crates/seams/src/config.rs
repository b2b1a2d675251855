//! The config files behind a running tree: which are trusted, and how a change comes into force.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;

seam!(dyn Trust => "trust", dyn Reload => "reload");

/// A file of the workspace that does nothing until the user trusts that exact content.
#[derive(Clone, Debug, PartialEq)]
pub struct Untrusted {
    pub file: PathBuf,
    /// Names the content that was read. A file that cannot be read has none, and cannot be trusted.
    pub hash: Option<String>,
    /// What is ignored and what to do, for people.
    pub message: String,
}

pub trait Trust: Send + Sync {
    /// The files that the tree runs without, as they were when last read.
    fn untrusted(&self) -> Vec<Untrusted>;
    /// Reads the files again, and if one still has this hash and is valid, trusts and applies it.
    /// Open sessions stay open.
    fn trust(&self, hash: &str) -> Result<(), String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigProblem {
    pub file: PathBuf,
    /// Counts from 1.
    pub line: u32,
    pub message: String,
}

/// The service is optional.
#[async_trait]
pub trait Reload: Send + Sync {
    /// Applies the files to the tree, if they have changed.
    async fn reload(&self);
    /// Why the tree runs on an earlier state of them.
    fn problem(&self) -> Option<ConfigProblem>;
}

/// A JSON file of the workspace, in another program's format, that serves as a layer of config
/// under `.belay/config.toml` once it is trusted.
pub struct ForeignConfig {
    /// From the workspace's root.
    pub name: &'static str,
    /// Gives belay's tables, as one object, or says what is wrong. It sees untrusted content too,
    /// since a file that gives no table needs no trust.
    pub convert: fn(&str) -> serde_json::Result<Value>,
}
