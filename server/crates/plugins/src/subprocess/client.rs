//! belay's end of the connection to one worker.

use std::collections::HashMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use belay_seams::{Enclosure, Exit, Process, ProcessEvent, Program, Touched, async_trait};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::codec::FramedRead;

use super::wire::{CHUNK, Frame, Frames, Kind, encode};
use super::worker::{self, Role};

/// The system's own limit on arguments is lower.
const MAX_PROGRAM: usize = 4 << 20;
/// How long closing waits for a worker to take its placeholders out of the workspace.
const TIDYING: Duration = Duration::from_millis(500);

/// Where each process's frames go. `None` once the worker is gone.
type Routes = Mutex<Option<HashMap<u32, mpsc::UnboundedSender<Frame>>>>;

/// Dropping it ends the worker and all that it started.
pub struct Worker {
    child: Option<Child>,
    socket: UnixStream,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    routes: Arc<Routes>,
    next_id: u32,
    has_placeholders: bool,
}

impl Worker {
    pub async fn start(
        binary: Option<&Path>,
        enclosure: Option<Enclosure>,
        hidden: &[String],
    ) -> io::Result<Self> {
        let has_placeholders = enclosure.iter().any(|it| !it.placeholders.is_empty());
        let role = enclosure.map_or(Role::Guard, Role::Supervise);
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let (input, mut output) =
            tokio::net::UnixStream::from_std(socket.try_clone()?)?.into_split();
        let child = launch(binary, &role, theirs, hidden)
            .map_err(|error| io::Error::other(format!("cannot start `belay worker`: {error}")))?;

        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
        let routes = Arc::new(Mutex::new(Some(HashMap::new())));
        let mut worker = Self {
            child: Some(child),
            socket,
            outbox,
            routes: routes.clone(),
            next_id: 0,
            has_placeholders,
        };
        let itself = worker.route();
        tokio::spawn(async move {
            while let Some(frame) = outgoing.recv().await
                && output.write_all(&frame).await.is_ok()
            {}
        });
        tokio::spawn(async move {
            let mut frames = FramedRead::new(input, Frames::default());
            while let Some(Ok(frame)) = frames.next().await {
                if let Some(to) = routes.lock().as_ref().and_then(|it| it.get(&frame.id)) {
                    to.send(frame).ok();
                }
            }
            routes.lock().take();
        });
        itself.started().await?;
        Ok(worker)
    }

    pub fn is_alive(&self) -> bool {
        self.routes.lock().is_some()
    }

    pub fn spawn(&mut self, program: &Program) -> io::Result<Remote> {
        let program = serde_json::to_vec(program)?;
        if program.len() > MAX_PROGRAM {
            return Err(io::ErrorKind::ArgumentListTooLong.into());
        }
        let process = self.route();
        process.send(Kind::Spawn, &program);
        Ok(process)
    }

    fn route(&mut self) -> Remote {
        let (id, (sender, inbox)) = (self.next_id, mpsc::unbounded_channel());
        self.next_id += 1;
        if let Some(routes) = &mut *self.routes.lock() {
            routes.insert(id, sender);
        }
        Remote {
            id,
            inbox,
            outbox: self.outbox.clone(),
            routes: self.routes.clone(),
            taken: 0,
            exit: None,
            touched: None,
            worker: None,
        }
    }
}

/// The worker gets a terminal session of its own: Ctrl-C does not reach it, and no command can
/// prompt on the user's terminal.
#[expect(unsafe_code)]
fn launch(
    binary: Option<&Path>,
    role: &Role,
    socket: UnixStream,
    hidden: &[String],
) -> io::Result<Child> {
    let mut command = worker::command(
        binary.map(|it| vec![it.as_os_str()]).unwrap_or_default(),
        role,
    )?;
    for name in hidden {
        command.env_remove(name);
    }
    let socket = OwnedFd::from(socket);
    command.stdin(socket.try_clone()?).stdout(socket);
    // SAFETY: `setsid` is one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
        let (child, (done, reaped)) = (self.child.take(), std::sync::mpsc::channel());
        std::thread::spawn(move || done.send(child.map(|mut child| child.wait())));
        if self.has_placeholders {
            reaped.recv_timeout(TIDYING).ok();
        }
    }
}

/// A process in a worker.
pub struct Remote {
    id: u32,
    inbox: mpsc::UnboundedReceiver<Frame>,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    routes: Arc<Routes>,
    /// Output taken that the worker has not been told of.
    taken: usize,
    exit: Option<Exit>,
    touched: Option<Touched>,
    worker: Option<Worker>,
}

impl Remote {
    /// Makes its worker end with it.
    pub fn owning(mut self, worker: Worker) -> Self {
        self.worker = Some(worker);
        self
    }

    pub async fn started(mut self) -> io::Result<Self> {
        self.receive().await.map(|_| self)
    }

    fn send(&self, kind: Kind, body: &[u8]) {
        self.outbox.send(encode(self.id, kind, body)).ok();
    }

    async fn receive(&mut self) -> io::Result<Frame> {
        match self.inbox.recv().await {
            Some(frame) if frame.kind == Kind::Failed => Err(io::Error::other(frame.text())),
            Some(frame) => Ok(frame),
            None => Err(io::Error::other("the worker process ended unexpectedly")),
        }
    }
}

#[async_trait]
impl Process for Remote {
    async fn next(&mut self) -> io::Result<ProcessEvent> {
        if let Some(exit) = self.exit {
            return Ok(ProcessEvent::Exited(exit));
        }
        let Frame { kind, body, .. } = self.receive().await?;
        if kind == Kind::Exited {
            let exit;
            (exit, self.touched) = serde_json::from_slice(&body)?;
            return Ok(ProcessEvent::Exited(*self.exit.insert(exit)));
        }
        self.taken += body.len();
        while self.taken >= CHUNK {
            self.taken -= CHUNK;
            self.send(Kind::Taken, &[]);
        }
        Ok(match kind {
            Kind::Stderr => ProcessEvent::Stderr(body),
            _ => ProcessEvent::Stdout(body),
        })
    }

    fn write(&self, input: &[u8]) {
        for chunk in input.chunks(CHUNK) {
            self.send(Kind::Stdin, chunk);
        }
    }

    fn close_stdin(&self) {
        self.send(Kind::CloseStdin, &[]);
    }

    fn touched(&mut self) -> Option<Touched> {
        self.touched.take()
    }

    fn kill(&self) {
        self.send(Kind::Kill, &[]);
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if self.exit.is_none() {
            self.kill();
        }
        if let Some(routes) = &mut *self.routes.lock() {
            routes.remove(&self.id);
        }
    }
}
