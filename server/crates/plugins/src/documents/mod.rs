//! Lets the agent work on what the user sees. It wraps the file system: a file with unsaved text is
//! read from its buffer and edited there, and every other file is left to the disk.

mod asked;
mod buffer;
mod convert;
mod edit;
mod kept;
mod layer;
mod notices;
mod open;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::Encoding;
pub use asked::AskedDocuments;
use layer::{Layered, Overlay};
pub use open::Buffers;
use open::Look;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How long the editor has to confirm an edit to a buffer.
    confirm_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        let confirm_ms = edit::LIMIT.as_millis() as u32;
        Self { confirm_ms }
    }
}

/// Without buffers, it can only be listed as disabled.
pub struct DocumentsPlugin(pub Option<Arc<Buffers>>);

impl Plugin for DocumentsPlugin {
    const ID: &str = "documents";
    const PROVIDES: &[&str] = seams![dyn FileSystem, dyn Documents];
    const NEEDS: &[&str] = seams![dyn FileSystem, Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let buffers = self
            .0
            .clone()
            .ok_or_else(|| cx.fail("it needs an editor"))?;
        let overlay = Arc::new(Reported {
            disk: cx.need()?,
            workspace: cx.need()?,
            buffers: buffers.clone(),
            limit: Duration::from_millis(config.confirm_ms.into()),
        });
        cx.add(Self::ID, FoldSpec::of::<notices::Writes>());
        cx.on::<dyn PreStep>(Order::NORMAL, overlay.clone());
        cx.on::<dyn PostExecute>(Order::NORMAL, overlay.clone());
        cx.provide::<dyn FileSystem>(Arc::new(Layered(overlay)));
        cx.provide::<dyn Documents>(buffers);
        Ok(())
    }
}

/// The buffers of an editor that reports each change.
struct Reported {
    disk: Arc<dyn FileSystem>,
    workspace: Arc<Workspace>,
    buffers: Arc<Buffers>,
    limit: Duration,
}

impl Reported {
    /// The file as the agent would read it now.
    async fn read(&self, path: &Path) -> Option<Vec<u8>> {
        match self.unsaved(path).await {
            None => self.disk.read(path, MAX_FILE).await.ok()?,
            file => file,
        }
    }

    /// Says whether the file is open.
    fn look(&self, path: &Path, look: Look) -> bool {
        self.buffers.with(path, look, |_| ()).is_some()
    }
}

#[async_trait]
impl Overlay for Reported {
    fn disk(&self) -> &dyn FileSystem {
        &*self.disk
    }

    async fn unsaved(&self, path: &Path) -> Option<Vec<u8>> {
        Some(self.buffers.unsaved(path)?.file().0)
    }

    /// Keystrokes that are on their way while the disk is written leave the buffer unsaved and
    /// stale, which a merge settles.
    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        if self.buffers.unsaved(path).is_some() {
            return self.buffers.write(path, expected, bytes, self.limit).await;
        }
        let written = self.disk.write(path, expected, bytes).await?;
        if self.look(path, Look::Sure) {
            self.buffers.left.set(path, bytes.to_vec());
        }
        Ok(written)
    }

    async fn add_to(&self, query: &mut GrepQuery) {
        for path in self.buffers.paths() {
            if path.starts_with(&query.files.root)
                && let Some(file) = self.unsaved(&path).await
            {
                let text = String::from_utf8_lossy(&Encoding::decode(&file)).into_owned();
                query.files.unsaved.push(path.clone());
                query.overlays.insert(path, text);
            }
        }
    }

    fn unsaved_files(&self) -> Vec<PathBuf> {
        let mut paths = self.buffers.paths();
        paths.retain(|path| self.buffers.unsaved(path).is_some());
        paths
    }

    fn moved(&self, path: &Path) {
        self.look(path, Look::Quick);
    }
}

/// A command may have changed open files.
#[async_trait]
impl PostExecute for Reported {
    async fn post_execute(
        &self,
        _: &CallContext,
        _: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        for path in self.buffers.paths() {
            self.look(&path, Look::Quick);
        }
        None
    }
}
