//! The file system as the user sees it: the disk, under whatever text an editor has not saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_seams::*;

use crate::text;

/// What differs between an editor that reports its buffers and one that must be asked.
#[async_trait]
pub trait Overlay: Send + Sync {
    fn disk(&self) -> &dyn FileSystem;
    /// The file as it would be saved, if its buffer has unsaved text.
    async fn unsaved(&self, path: &Path) -> Option<Vec<u8>>;
    /// As [`FileSystem::write`], to the buffer or to the disk.
    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written>;
    /// Adds the unsaved text that the search may come to.
    async fn add_to(&self, query: &mut GrepQuery);
    /// As [`FileSystem::unsaved_files`].
    fn unsaved_files(&self) -> Vec<PathBuf>;
    /// The file may have left the disk, or come to it.
    fn moved(&self, _path: &Path) {}
}

pub struct Layered(pub Arc<dyn Overlay>);

pub fn unsaved_error(path: &Path) -> FsError {
    FsError::Failed(format!(
        "{} has unsaved text in the editor, so nothing was done. Ask the user to save or close it.",
        path.display()
    ))
}

impl Layered {
    async fn refuse_if_unsaved(&self, path: &Path) -> FsResult<()> {
        let unsaved = self.0.unsaved(path).await;
        unsaved.map_or(Ok(()), |_| Err(unsaved_error(path)))
    }
}

#[async_trait]
impl FileSystem for Layered {
    async fn resolve(&self, path: &Path) -> FsResult<PathBuf> {
        self.0.disk().resolve(path).await
    }

    async fn read(&self, path: &Path, limit: u64) -> FsResult<Option<Vec<u8>>> {
        match self.0.unsaved(path).await {
            None => self.0.disk().read(path, limit).await,
            Some(file) if file.len() as u64 > limit => Err(FsError::Failed(format!(
                "{}: its buffer is larger than the limit of {limit} bytes",
                path.display()
            ))),
            file => Ok(file),
        }
    }

    async fn list(&self, folder: &Path) -> FsResult<Vec<String>> {
        self.0.disk().list(folder).await
    }

    fn unsaved_files(&self) -> Vec<PathBuf> {
        self.0.unsaved_files()
    }

    async fn read_lines(&self, path: &Path, range: LineRange) -> FsResult<Lines> {
        match self.0.unsaved(path).await {
            None => self.0.disk().read_lines(path, range).await,
            Some(file) => text::lines_of(&file, range).map_err(crate::disk::at(path)),
        }
    }

    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        self.0.write(path, expected, bytes).await
    }

    async fn remove(&self, path: &Path, expected: &str) -> FsResult<Written> {
        self.refuse_if_unsaved(path).await?;
        let written = self.0.disk().remove(path, expected).await;
        self.0.moved(path);
        written
    }

    async fn remove_empty(&self, folder: &Path) -> FsResult<()> {
        self.0.disk().remove_empty(folder).await
    }

    async fn rename(&self, from: &Path, to: &Path, expected: &str) -> FsResult<Written> {
        self.refuse_if_unsaved(from).await?;
        self.refuse_if_unsaved(to).await?;
        let written = self.0.disk().rename(from, to, expected).await;
        self.0.moved(from);
        self.0.moved(to);
        written
    }

    async fn mode(&self, path: &Path) -> FsResult<u32> {
        self.0.disk().mode(path).await
    }

    async fn set_mode(&self, path: &Path, mode: u32) -> FsResult<()> {
        self.0.disk().set_mode(path, mode).await
    }

    async fn stamps(&self, paths: Vec<PathBuf>) -> FsResult<Vec<Stamp>> {
        self.0.disk().stamps(paths).await
    }

    async fn tidy(&self, path: &Path) {
        self.0.disk().tidy(path).await;
    }

    async fn grep(&self, mut query: GrepQuery) -> FsResult<Found<Match>> {
        self.0.add_to(&mut query).await;
        self.0.disk().grep(query).await
    }

    async fn glob(&self, mut query: FileQuery) -> FsResult<Found<PathBuf>> {
        query.unsaved.extend(self.0.unsaved_files());
        self.0.disk().glob(query).await
    }
}
