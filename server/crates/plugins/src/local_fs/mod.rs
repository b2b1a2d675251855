//! The file system of the machine that belay runs on.
//!
//! Resolving and small reads run on the caller's thread, as a hop to another costs more than they do.

mod search;
#[cfg(test)]
mod tests;
mod write;

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;

use crate::disk::{at, blocking, open, path, read_all, until_dropped};
use crate::text::{self, Encoding};

/// A file up to this size is read without leaving the caller's thread.
const SMALL: u64 = 256 << 10;
/// How far into a file a read of lines goes.
const MAX_SCAN: u64 = 256 << 20;

pub struct LocalFs;

impl Plugin for LocalFs {
    const ID: &str = "local-fs";
    const PROVIDES: &[&str] = seams![dyn FileSystem];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let root = cx.need::<Workspace>()?.root.clone();
        cx.provide::<dyn FileSystem>(Arc::new(Disk { root }));
        Ok(())
    }
}

pub struct Disk {
    /// Where relative paths start. Absolute, with links resolved.
    pub root: PathBuf,
}

#[async_trait]
impl FileSystem for Disk {
    async fn resolve(&self, path: &Path) -> FsResult<PathBuf> {
        path::resolve(&self.root, path).map_err(at(path))
    }

    async fn read(&self, path: &Path, limit: u64) -> FsResult<Option<Vec<u8>>> {
        match with_file(path, move |file, size| read_all(&file, size, limit)).await {
            Err(FsError::NotFound(_)) => Ok(None),
            read => read.map(Some),
        }
    }

    async fn list(&self, folder: &Path) -> FsResult<Vec<String>> {
        path::list(folder).map_err(at(folder))
    }

    async fn read_lines(&self, path: &Path, range: LineRange) -> FsResult<Lines> {
        with_file(path, move |file, size| match size {
            ..=MAX_FILE => text::lines_of(&read_all(&file, size, MAX_FILE)?, range),
            _ => lines_of_large(file, range),
        })
        .await
    }

    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        let (path, expected, bytes) = (path.to_owned(), expected.map(String::from), bytes.to_vec());
        blocking(move || write::write(&path, expected.as_deref(), &bytes)).await?;
        Ok(Written::default())
    }

    async fn remove(&self, path: &Path, expected: &str) -> FsResult<Written> {
        let (path, expected) = (path.to_owned(), expected.to_owned());
        blocking(move || write::remove(&path, &expected)).await?;
        Ok(Written::default())
    }

    async fn remove_empty(&self, folder: &Path) -> FsResult<()> {
        let folder = folder.to_owned();
        blocking(move || write::remove_empty(&folder).map_err(at(&folder))).await
    }

    async fn rename(&self, from: &Path, to: &Path, expected: &str) -> FsResult<Written> {
        let (from, to, expected) = (from.to_owned(), to.to_owned(), expected.to_owned());
        blocking(move || write::rename(&from, &to, &expected)).await?;
        Ok(Written::default())
    }

    async fn mode(&self, path: &Path) -> FsResult<u32> {
        let file = open(path)?.0.metadata().map_err(at(path))?;
        Ok(file.mode() & 0o777)
    }

    async fn set_mode(&self, path: &Path, mode: u32) -> FsResult<()> {
        let permissions = Permissions::from_mode(mode & 0o777);
        open(path)?.0.set_permissions(permissions).map_err(at(path))
    }

    async fn stamps(&self, paths: Vec<PathBuf>) -> FsResult<Vec<Stamp>> {
        let stamp = |path: PathBuf| {
            let file = path.metadata().ok()?;
            Some((file.size(), file.ctime(), file.ctime_nsec()))
        };
        blocking(move || Ok(paths.into_iter().map(stamp).collect())).await
    }

    async fn tidy(&self, path: &Path) {
        let path = path.to_owned();
        _ = blocking(move || write::tidy(&path).map_err(at(&path))).await;
    }

    async fn grep(&self, query: GrepQuery) -> FsResult<Found<Match>> {
        until_dropped(move |stop| search::grep(&query, stop)).await
    }

    async fn glob(&self, query: FileQuery) -> FsResult<Found<PathBuf>> {
        until_dropped(move |stop| search::glob(&query, stop)).await
    }
}

/// Hands `read` a regular file and its size.
async fn with_file<T: Send + 'static>(
    path: &Path,
    read: impl FnOnce(File, u64) -> io::Result<T> + Send + 'static,
) -> FsResult<T> {
    let (file, size) = open(path)?;
    if size <= SMALL {
        return read(file, size).map_err(at(path));
    }
    let path = path.to_owned();
    blocking(move || read(file, size).map_err(at(&path))).await
}

fn lines_of_large(file: File, range: LineRange) -> io::Result<Lines> {
    let mut reader = BufReader::with_capacity(64 << 10, file.take(MAX_SCAN));
    match Encoding::of(reader.fill_buf()?) {
        utf8 @ (Encoding::Plain | Encoding::Utf8Bom) => reader.consume(utf8.bom().len()),
        _ => {
            let error = format!("it is UTF-16, which is read only up to {MAX_FILE} bytes");
            return Err(io::Error::other(error));
        }
    }
    let mut lines = text::stream_lines(&mut reader, range)?;
    lines.more |= reader.get_ref().limit() == 0;
    if lines.more && lines.count == 0 {
        let error = format!("only its first {MAX_SCAN} bytes can be read; use a command");
        return Err(io::Error::other(error));
    }
    Ok(lines)
}
