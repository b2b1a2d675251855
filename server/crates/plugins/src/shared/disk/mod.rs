//! This machine's disk, for the file system's provider and for plugins that keep an index or a cache.
//! What a tool reads or writes goes through the `FileSystem` seam instead.

pub mod path;
pub mod walk;

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use belay_seams::{CancellationToken, FsError, FsResult, MAX_FILE};

/// As `FileSystem::read` up to [`MAX_FILE`], on the caller's thread.
pub fn read_now(path: &Path) -> FsResult<Option<Vec<u8>>> {
    let read =
        open(path).and_then(|(file, size)| read_all(&file, size, MAX_FILE).map_err(at(path)));
    match read {
        Err(FsError::NotFound(_)) => Ok(None),
        read => read.map(Some),
    }
}

/// A regular file and its size.
pub fn open(path: &Path) -> FsResult<(File, u64)> {
    // Merely opening a device or a pipe can have an effect, so its kind is looked at first.
    let kind = path.symlink_metadata().map_err(at(path))?;
    path::regular(&kind).map_err(at(path))?;
    path::open(path).map_err(at(path))
}

/// Names the file in an error.
pub fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> FsError {
    move |error| match error.into() {
        error if error.kind() == io::ErrorKind::NotFound => FsError::NotFound(path.into()),
        error => FsError::Failed(format!("{}: {error}", path.display())),
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> FsResult<T> + Send + 'static,
) -> FsResult<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| FsError::Failed(error.to_string()))?
}

/// Blocking work, which is told to stop when the future is dropped.
pub async fn until_dropped<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> FsResult<T> + Send + 'static,
) -> FsResult<T> {
    let stop = CancellationToken::new();
    let _guard = stop.clone().drop_guard();
    blocking(move || work(&stop)).await
}

pub fn read_all(file: &File, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve(size as usize + 1);
        // The size may be out of date, or made up as in /proc.
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        let error = format!("it is larger than the limit of {limit} bytes");
        return Err(io::Error::other(error));
    }
    Ok(bytes)
}

/// Makes a folder and any missing ones above it, for the user alone.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for writing as it is, or makes it for the user alone.
pub fn private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options.open(path)
}
