//! The far end: `belay worker` mounts the same providers that belay uses at home, and answers with them.
//!
//! It ends when its input closes or goes silent. Each program runs under a worker of the `subprocess`
//! plugin, which ends it then, and also if this process is killed.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Config, Origin, Scope, View};
use belay_seams::*;
use bytes::Bytes;
use serde::Serialize;
use tokio::fs::File;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::protocol::{
    Event, Facts, GREETING, Hello, Operation, Request, Spawn, TAKEN, VERSION, WINDOW, failed,
};
use super::wire::{Inbox, Outbox};
use crate::local_fs::{Disk, LocalFs};
use crate::subprocess::{Local, Workers};

/// How long belay has to say its first word.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a write in progress gets to finish at the end.
const FINISHING: Duration = Duration::from_secs(2);

/// `workspace` adds this machine's folders to a root.
pub fn serve(workspace: fn(PathBuf) -> Result<Workspace, String>) -> io::Result<()> {
    let input = File::from_std(io::stdin().as_fd().try_clone_to_owned()?.into());
    let mut output = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // The login may have left a line unfinished.
    output.write_all(format!("\n{GREETING}{VERSION}\n").as_bytes())?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        let mut inbox = Inbox::new(input, PATIENCE);
        let first = inbox.next().await?;
        let hello: Hello = first.head()?;
        inbox.silence = Duration::from_millis(hello.silence_ms.into());
        let outbox = Outbox::new(File::from_std(output), inbox.silence);
        let scope = Scope::default();
        let facts = mount(&scope, hello, workspace).await;
        outbox.send(first.id, &facts, &[])?;
        answer_all(inbox, outbox, scope.view()).await;
        scope.clear().await;
        Ok(())
    });
    runtime.shutdown_timeout(FINISHING);
    served
}

async fn mount(
    scope: &Scope,
    hello: Hello,
    workspace: fn(PathBuf) -> Result<Workspace, String>,
) -> FsResult<Facts> {
    let home = std::env::home_dir();
    let start = home.as_ref().and_then(|it| it.canonicalize().ok());
    let root = start.unwrap_or("/".into());
    let root = Disk { root }.resolve(&hello.root).await?;
    if !root.is_dir() {
        return Err(failed(format!(
            "there is no folder {} on that machine. Set `remote.root` to the workspace there.",
            root.display()
        )));
    }
    let plugins = vec![
        crate::workspace::LocalWorkspace(workspace(root.clone()).map_err(failed)?).into(),
        LocalFs.into(),
        crate::sandbox::Sandboxes.into(),
        crate::symbols::LocalIndex.into(),
    ];
    let (mut config, layer, place) = (Config::default(), "remote", None);
    config.merge(hello.tables, Origin { layer, place });
    drop(scope.apply(plugins, config).map_err(failed)?);
    let status = scope.view().get::<dyn Sandbox>().map_err(failed)?.status();
    Ok(Facts {
        name: name(),
        os: std::env::consts::OS.into(),
        home,
        root,
        sandbox: status.backend.map(Into::into),
        protects_inside_writable: status.protects_inside_writable,
        sandbox_reason: status.reason,
    })
}

/// Empty where the system does not tell.
fn name() -> String {
    let uname = std::process::Command::new("uname").arg("-n").output();
    let name = uname.map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&name).trim().into()
}

type Orders = mpsc::UnboundedReceiver<(Request, Bytes)>;

async fn answer_all(mut inbox: Inbox<File>, outbox: Outbox, view: View) {
    let mut calls = HashMap::<u32, (AbortHandle, mpsc::UnboundedSender<_>)>::new();
    let (mut sessions, mut tasks) = (HashMap::<u64, Arc<Workers>>::new(), JoinSet::new());
    loop {
        let message = tokio::select! {
            message = inbox.next() => message,
            Some(ended) = tasks.join_next() => {
                if let Ok(id) = ended {
                    calls.remove(&id);
                }
                continue;
            }
        };
        let Ok(message) = message else { break };
        let Ok(request) = message.head() else { break };
        let (id, body) = (message.id, message.body);
        match request {
            Request::Leave(session) => {
                let workers = sessions.remove(&session);
                tokio::task::spawn_blocking(move || drop(workers));
            }
            Request::Cancel => calls.remove(&id).iter().for_each(|call| call.0.abort()),
            Request::Stdin | Request::CloseStdin | Request::Kill | Request::Taken => {
                if let Some(call) = calls.get(&id) {
                    call.1.send((request, body)).ok();
                }
            }
            request => {
                let session = match &request {
                    Request::Spawn(spawn) => spawn.session,
                    _ => None,
                };
                let workers = session.map(|it| sessions.entry(it).or_default().clone());
                let (outbox, view) = (outbox.clone(), view.clone());
                let (call, (sender, orders)) =
                    (Call { id, outbox, view }, mpsc::unbounded_channel());
                let task = tasks.spawn(async move {
                    let done = caught(call.work(request, body, workers, orders)).await;
                    if let Err(error) = done.unwrap_or_else(|panic| Err(failed(panic))) {
                        let error: FsResult<()> = Err(failed_as_text(error));
                        call.outbox.send(id, &error, &[]).ok();
                    }
                    id
                });
                calls.insert(id, (task, sender));
            }
        }
    }
    tasks.shutdown().await;
}

/// An error about a path that is not UTF-8 has no JSON.
fn failed_as_text(error: FsError) -> FsError {
    match serde_json::to_vec(&error) {
        Ok(_) => error,
        Err(_) => failed(error),
    }
}

/// Nor has such a path in a listing, where it is only shown.
fn lossy(path: &mut PathBuf) {
    *path = path.to_string_lossy().into_owned().into();
}

struct Call {
    id: u32,
    outbox: Outbox,
    view: View,
}

impl Call {
    fn answer(&self, value: impl Serialize) -> FsResult<()> {
        self.answer_with(value, &[])
    }

    fn answer_with(&self, value: impl Serialize, body: &[u8]) -> FsResult<()> {
        let sent = self.outbox.send(self.id, &FsResult::Ok(value), body);
        sent.map_err(failed)
    }

    async fn work(
        &self,
        request: Request,
        body: Bytes,
        workers: Option<Arc<Workers>>,
        orders: Orders,
    ) -> FsResult<()> {
        let fs = self.view.get::<dyn FileSystem>().map_err(failed)?;
        match request {
            Request::Real(mut paths) => {
                for path in &mut paths {
                    *path = lsp_wire::uri::resolve(Path::new(path));
                    lossy(path);
                }
                self.answer(paths)
            }
            Request::Resolve { path, next, closed } => {
                let path = fs.resolve(&path).await?;
                self.answer(&path)?;
                match next.filter(|_| !forbids(&closed, &path)) {
                    Some(next) => self.file(&*fs, Operation::of(next, &path), body).await,
                    None => Ok(()),
                }
            }
            Request::File(operation) => self.file(&*fs, operation, body).await,
            Request::Symbols(query) => {
                let index = self.view.get::<dyn SymbolIndex>().map_err(failed)?;
                self.answer(index.find(query).await?)
            }
            Request::Spawn(spawn) => self.run(spawn, workers, orders).await,
            _ => Ok(()),
        }
    }

    async fn file(&self, fs: &dyn FileSystem, operation: Operation, body: Bytes) -> FsResult<()> {
        use Operation::*;
        match operation {
            Read(path, limit) => {
                let content = fs.read(&path, limit).await?;
                self.answer_with(content.is_some(), &content.unwrap_or_default())
            }
            List(folder) => self.answer(fs.list(&folder).await?),
            Lines(path, range) => self.answer(fs.read_lines(&path, range).await?),
            Write(path, old) => self.answer(fs.write(&path, old.as_deref(), &body).await?),
            Remove(path, old) => self.answer(fs.remove(&path, &old).await?),
            RemoveEmpty(folder) => (fs.remove_empty(&folder).await).and_then(|()| self.answer(())),
            Rename(from, to, old) => self.answer(fs.rename(&from, &to, &old).await?),
            Mode(path) => self.answer(fs.mode(&path).await?),
            SetMode(path, mode) => fs
                .set_mode(&path, mode)
                .await
                .and_then(|()| self.answer(())),
            Stamps(paths) => self.answer(fs.stamps(paths).await?),
            Tidy(path) => {
                fs.tidy(&path).await;
                self.answer(())
            }
            Grep(query) => {
                let mut found = fs.grep(query).await?;
                found.items.iter_mut().for_each(|it| lossy(&mut it.path));
                self.answer(found)
            }
            Glob(query) => {
                let mut found = fs.glob(query).await?;
                found.items.iter_mut().for_each(lossy);
                self.answer(found)
            }
        }
    }

    async fn run(
        &self,
        it: Spawn,
        workers: Option<Arc<Workers>>,
        mut orders: Orders,
    ) -> FsResult<()> {
        let (local, view) = (Local::default(), &self.view);
        let process = match &workers {
            Some(workers) => {
                local
                    .spawn_among(workers, view, it.hidden, it.program, it.isolation)
                    .await
            }
            None => {
                local
                    .spawn_alone(view, &it.hidden, it.program, it.isolation)
                    .await
            }
        };
        let (mut process, alone) = (process.map_err(failed)?, workers.is_none());
        // Only the session keeps its workers alive.
        drop(workers);
        self.answer(())?;
        let mut untaken = 0;
        let exit = loop {
            tokio::select! {
                Some((order, input)) = orders.recv() => match order {
                    Request::Stdin => process.write(&input),
                    Request::CloseStdin => process.close_stdin(),
                    Request::Kill => process.kill(),
                    _ => untaken -= TAKEN.min(untaken),
                },
                event = process.next(), if untaken < WINDOW => {
                    let (event, output) = match event.map_err(failed)? {
                        ProcessEvent::Stdout(output) => (Event::Stdout, output),
                        ProcessEvent::Stderr(output) => (Event::Stderr, output),
                        ProcessEvent::Exited(exit) => break exit,
                    };
                    untaken += output.len();
                    self.answer_with(event, &output)?;
                }
                else => return Ok(()),
            }
        };
        self.answer(Event::Exited(exit, process.touched()))?;
        while alone && orders.recv().await.is_some() {}
        Ok(())
    }
}
