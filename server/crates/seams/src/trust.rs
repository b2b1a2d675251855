//! A workspace's own config, which does nothing until the user trusts that exact content.

use std::path::PathBuf;

seam!(dyn Trust => "trust");

#[derive(Clone, Debug, PartialEq)]
pub struct Untrusted {
    pub file: PathBuf,
    /// Names the content that was read. A file that cannot be read has none, and cannot be trusted.
    pub hash: Option<String>,
    /// What is ignored and what to do, for people.
    pub message: String,
}

pub trait Trust: Send + Sync {
    /// The file that the tree runs without, as it was when last read.
    fn untrusted(&self) -> Option<Untrusted>;
    /// Reads the file again, and if it still has this hash and is valid, trusts and applies it.
    /// Open sessions stay open.
    fn trust(&self, hash: &str) -> Result<(), String>;
}
