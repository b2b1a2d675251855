//! The other machine's files and symbols, at one request for each operation.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use belay_seams::*;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::link::{Call, Link};
use super::protocol::{Operation, Request};
use crate::local_fs::Disk;

pub struct Files {
    link: Arc<Link>,
    /// belay's own folders that the model is pointed to: long output, and the user's skills.
    own: Arc<[PathBuf]>,
    /// An operation that is under way already, as JSON, and its call.
    ahead: Mutex<Option<(String, Call)>>,
}

impl Files {
    pub fn new(link: Arc<Link>, local: &Workspace) -> Self {
        let own = [local.spill_dir(), local.config_dir.join("skills")];
        let real = own.clone().map(|it| lsp_wire::uri::resolve(&it));
        let own = own.into_iter().chain(real);
        Self {
            own: own.filter(|it| !local.root.starts_with(it)).collect(),
            link,
            ahead: Mutex::default(),
        }
    }

    /// The local disk, for a path in belay's own folders. `..` could lead out of them.
    fn own(&self, path: &Path) -> Option<Disk> {
        let inside = self.own.iter().any(|it| path.starts_with(it))
            && path.components().all(|it| it != Component::ParentDir);
        inside.then(|| Disk { root: "/".into() })
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        operation: Operation,
        body: &[u8],
    ) -> FsResult<(T, Bytes)> {
        let ahead = self.ahead.lock().take();
        let call = match ahead {
            Some((sent, call)) if sent == json(&operation) => call,
            _ => self.link.call(&Request::File(operation), body).await?,
        };
        call.last().await
    }

    async fn ask<T: DeserializeOwned>(&self, operation: Operation) -> FsResult<T> {
        Ok(self.exchange(operation, &[]).await?.0)
    }
}

fn json(operation: &Operation) -> String {
    serde_json::to_string(operation).unwrap_or_default()
}

#[async_trait]
impl FileSystem for Files {
    async fn resolve(&self, path: &Path) -> FsResult<PathBuf> {
        if let Some(disk) = self.own(path) {
            return disk.resolve(path).await;
        }
        let request = Request::Resolve {
            path: path.into(),
            next: None,
            closed: Vec::new(),
        };
        Ok(self.link.call(&request, &[]).await?.last().await?.0)
    }

    /// The path comes back at once, so policy and other calls do not wait for a long search.
    async fn resolve_ahead(
        &self,
        session: &Session,
        path: &Path,
        next: Next,
    ) -> FsResult<(PathBuf, Option<Arc<dyn FileSystem>>)> {
        if self.own(path).is_some() {
            return Ok((self.resolve(path).await?, None));
        }
        // The secret places are known only once the machine is.
        let connection = self.link.connection().await?;
        let secret = session.view().get::<dyn SecretPaths>();
        let closed = secret.map(|it| it.paths(session)).unwrap_or_default();
        let request = Request::Resolve {
            path: path.into(),
            next: Some(next.clone()),
            closed: closed.clone(),
        };
        let mut call = connection.call(&request, &[])?;
        let (path, _): (PathBuf, _) = call.answer().await?;
        if forbids(&closed, &path) {
            call.done = true;
            return Ok((path, None));
        }
        let files = Self {
            link: self.link.clone(),
            own: self.own.clone(),
            ahead: Mutex::new(Some((json(&Operation::of(next, &path)), call))),
        };
        Ok((path, Some(Arc::new(files))))
    }

    async fn read(&self, path: &Path, limit: u64) -> FsResult<Option<Vec<u8>>> {
        if let Some(disk) = self.own(path) {
            return disk.read(path, limit).await;
        }
        let read = Operation::Read(path.into(), limit);
        let (exists, content): (bool, _) = self.exchange(read, &[]).await?;
        Ok(exists.then(|| content.into()))
    }

    async fn list(&self, folder: &Path) -> FsResult<Vec<String>> {
        match self.own(folder) {
            Some(disk) => disk.list(folder).await,
            None => self.ask(Operation::List(folder.into())).await,
        }
    }

    async fn read_lines(&self, path: &Path, range: LineRange) -> FsResult<Lines> {
        match self.own(path) {
            Some(disk) => disk.read_lines(path, range).await,
            None => self.ask(Operation::Lines(path.into(), range)).await,
        }
    }

    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        let write = Operation::Write(path.into(), expected.map(Into::into));
        Ok(self.exchange(write, bytes).await?.0)
    }

    async fn remove(&self, path: &Path, expected: &str) -> FsResult<Written> {
        self.ask(Operation::Remove(path.into(), expected.into()))
            .await
    }

    async fn remove_empty(&self, folder: &Path) -> FsResult<()> {
        self.ask(Operation::RemoveEmpty(folder.into())).await
    }

    async fn rename(&self, from: &Path, to: &Path, expected: &str) -> FsResult<Written> {
        self.ask(Operation::Rename(from.into(), to.into(), expected.into()))
            .await
    }

    async fn mode(&self, path: &Path) -> FsResult<u32> {
        self.ask(Operation::Mode(path.into())).await
    }

    async fn set_mode(&self, path: &Path, mode: u32) -> FsResult<()> {
        self.ask(Operation::SetMode(path.into(), mode)).await
    }

    async fn stamps(&self, paths: Vec<PathBuf>) -> FsResult<Vec<Stamp>> {
        self.ask(Operation::Stamps(paths)).await
    }

    async fn tidy(&self, path: &Path) {
        self.ask::<()>(Operation::Tidy(path.into())).await.ok();
    }

    async fn grep(&self, query: GrepQuery) -> FsResult<Found<Match>> {
        match self.own(&query.files.root) {
            Some(disk) => disk.grep(query).await,
            None => self.ask(Operation::Grep(query)).await,
        }
    }

    async fn glob(&self, query: FileQuery) -> FsResult<Found<PathBuf>> {
        match self.own(&query.root) {
            Some(disk) => disk.glob(query).await,
            None => self.ask(Operation::Glob(query)).await,
        }
    }
}

#[async_trait]
impl SymbolIndex for Link {
    async fn find(&self, query: SymbolQuery) -> FsResult<Symbols> {
        Ok(self
            .call(&Request::Symbols(query), &[])
            .await?
            .last()
            .await?
            .0)
    }
}
