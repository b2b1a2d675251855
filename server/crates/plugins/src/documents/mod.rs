//! Lets the agent work on what the user sees. It wraps the file system: a file with unsaved text is
//! read from its buffer and edited there, and every other file is left to the disk.

mod asked;
mod buffer;
mod convert;
mod edit;
mod kept;
mod notices;
mod open;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{self, Encoding};
pub use asked::AskedDocuments;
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
        let overlay = Arc::new(Overlay {
            disk: cx.need()?,
            workspace: cx.need()?,
            buffers: buffers.clone(),
            limit: Duration::from_millis(config.confirm_ms.into()),
        });
        cx.add(Self::ID, FoldSpec::of::<notices::Writes>());
        cx.on::<dyn PreStep>(Order::NORMAL, overlay.clone());
        cx.on::<dyn PostExecute>(Order::NORMAL, overlay.clone());
        cx.provide::<dyn FileSystem>(overlay);
        cx.provide::<dyn Documents>(buffers);
        Ok(())
    }
}

fn unsaved_error(path: &Path) -> FsError {
    FsError::Failed(format!(
        "{} has unsaved text in the editor, so nothing was done. Ask the user to save or close it.",
        path.display()
    ))
}

/// A buffer's content as the answer to a read.
fn within(path: &Path, file: Vec<u8>, limit: u64) -> FsResult<Option<Vec<u8>>> {
    if file.len() as u64 > limit {
        return Err(FsError::Failed(format!(
            "{}: its buffer is larger than the limit of {limit} bytes",
            path.display()
        )));
    }
    Ok(Some(file))
}

fn lines_of(path: &Path, file: &[u8], range: LineRange) -> FsResult<Lines> {
    text::lines_of(file, range)
        .map_err(|error| FsError::Failed(format!("{}: {error}", path.display())))
}

struct Overlay {
    disk: Arc<dyn FileSystem>,
    workspace: Arc<Workspace>,
    buffers: Arc<Buffers>,
    limit: Duration,
}

impl Overlay {
    fn unsaved(&self, path: &Path) -> Option<Vec<u8>> {
        Some(self.buffers.unsaved(path)?.file().0)
    }

    fn refuse_if_unsaved(&self, path: &Path) -> FsResult<()> {
        match self.buffers.unsaved(path) {
            None => Ok(()),
            Some(_) => Err(unsaved_error(path)),
        }
    }

    /// Says whether the file is open.
    fn look(&self, path: &Path, look: Look) -> bool {
        self.buffers.with(path, look, |_| ()).is_some()
    }
}

#[async_trait]
impl FileSystem for Overlay {
    async fn resolve(&self, path: &Path) -> FsResult<PathBuf> {
        self.disk.resolve(path).await
    }

    async fn read(&self, path: &Path, limit: u64) -> FsResult<Option<Vec<u8>>> {
        match self.unsaved(path) {
            None => self.disk.read(path, limit).await,
            Some(file) => within(path, file, limit),
        }
    }

    async fn list(&self, folder: &Path) -> FsResult<Vec<String>> {
        self.disk.list(folder).await
    }

    async fn read_lines(&self, path: &Path, range: LineRange) -> FsResult<Lines> {
        match self.unsaved(path) {
            None => self.disk.read_lines(path, range).await,
            Some(file) => lines_of(path, &file, range),
        }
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

    async fn remove(&self, path: &Path, expected: &str) -> FsResult<Written> {
        self.refuse_if_unsaved(path)?;
        let written = self.disk.remove(path, expected).await;
        self.look(path, Look::Quick);
        written
    }

    async fn rename(&self, from: &Path, to: &Path, expected: &str) -> FsResult<Written> {
        self.refuse_if_unsaved(from)?;
        self.refuse_if_unsaved(to)?;
        let written = self.disk.rename(from, to, expected).await;
        self.look(from, Look::Quick);
        self.look(to, Look::Quick);
        written
    }

    async fn mode(&self, path: &Path) -> FsResult<u32> {
        self.disk.mode(path).await
    }

    async fn set_mode(&self, path: &Path, mode: u32) -> FsResult<()> {
        self.disk.set_mode(path, mode).await
    }

    async fn stamps(&self, paths: Vec<PathBuf>) -> FsResult<Vec<Stamp>> {
        self.disk.stamps(paths).await
    }

    async fn tidy(&self, path: &Path) {
        self.disk.tidy(path).await;
    }

    async fn grep(&self, mut query: GrepQuery) -> FsResult<Found<Match>> {
        for path in self.buffers.paths() {
            if path.starts_with(&query.files.root)
                && let Some(file) = self.unsaved(&path)
            {
                let text = String::from_utf8_lossy(&Encoding::decode(&file)).into_owned();
                query.files.unsaved.push(path.clone());
                query.overlays.insert(path, text);
            }
        }
        self.disk.grep(query).await
    }

    async fn glob(&self, mut query: FileQuery) -> FsResult<Found<PathBuf>> {
        query.unsaved.extend(self.buffers.unsaved_files());
        self.disk.glob(query).await
    }
}

/// A command may have changed open files.
#[async_trait]
impl PostExecute for Overlay {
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
