//! The file system: one half of the execution world.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

seam!(dyn FileSystem => "file-system");

#[async_trait]
pub trait FileSystem: Send + Sync {
    /// The absolute path with every link followed. The file need not exist.
    async fn resolve(&self, path: &Path) -> std::io::Result<PathBuf>;
}
