//! Programs on the other machine.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use belay_kernel::View;
use belay_seams::*;
use parking_lot::Mutex;

use super::link::{Call, Connection, Link};
use super::protocol::{Event, Request, Spawn, TAKEN};
use crate::subprocess::hidden;

/// A session's number, and the connections on which it has started programs.
struct Guest(u64, Mutex<Vec<Weak<Connection>>>);

impl Default for Guest {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed), Mutex::default())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        for connection in self.1.get_mut().iter().filter_map(Weak::upgrade) {
            connection.tell(&Request::Leave(self.0));
        }
    }
}

#[async_trait]
impl Subprocess for Link {
    async fn spawn(
        &self,
        session: &Session,
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        let connection = self.connection().await.map_err(as_io)?;
        let (guest, used) = (session.local::<Guest>(), Arc::downgrade(&connection));
        {
            let mut known = guest.1.lock();
            known.retain(|it| it.strong_count() > 0 && !it.ptr_eq(&used));
            known.push(used);
        }
        let spawn = Spawn {
            session: Some(guest.0),
            program,
            isolation,
            hidden: hidden(&session.view()),
        };
        start(connection, spawn).await.map_err(as_io)
    }

    async fn spawn_service(
        &self,
        view: &View,
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        let spawn = Spawn {
            session: None,
            program,
            isolation,
            hidden: hidden(view),
        };
        let connection = self.connection().await.map_err(as_io)?;
        start(connection, spawn).await.map_err(as_io)
    }
}

async fn start(connection: Arc<Connection>, spawn: Spawn) -> FsResult<Box<dyn Process>> {
    let alone = spawn.session.is_none();
    let mut call = connection.call(&Request::Spawn(spawn), &[])?;
    call.answer::<()>().await?;
    Ok(Box::new(Running {
        call,
        alone,
        taken: 0,
        exit: None,
        touched: None,
    }))
}

fn as_io(error: FsError) -> io::Error {
    match error {
        FsError::Lost(why) => io::Error::new(io::ErrorKind::ConnectionAborted, why),
        error => io::Error::other(error),
    }
}

struct Running {
    call: Call,
    /// It belongs to no session, so what it leaves behind ends when this is dropped.
    alone: bool,
    /// Output taken that the worker has not been told of.
    taken: usize,
    exit: Option<Exit>,
    touched: Option<Touched>,
}

#[async_trait]
impl Process for Running {
    async fn next(&mut self) -> io::Result<ProcessEvent> {
        if let Some(exit) = self.exit {
            return Ok(ProcessEvent::Exited(exit));
        }
        if self.call.done {
            return Err(io::Error::other("the program was lost"));
        }
        let (event, output) = self.call.answer::<Event>().await.map_err(as_io)?;
        self.taken += output.len();
        while self.taken >= TAKEN {
            self.taken -= TAKEN;
            self.call.tell(&Request::Taken, &[]);
        }
        Ok(match event {
            Event::Stdout => ProcessEvent::Stdout(output),
            Event::Stderr => ProcessEvent::Stderr(output),
            Event::Exited(exit, touched) => {
                (self.exit, self.touched, self.call.done) = (Some(exit), touched, !self.alone);
                ProcessEvent::Exited(exit)
            }
        })
    }

    fn write(&self, input: &[u8]) {
        self.call.tell(&Request::Stdin, input);
    }

    fn close_stdin(&self) {
        self.call.tell(&Request::CloseStdin, &[]);
    }

    fn kill(&self) {
        self.call.tell(&Request::Kill, &[]);
    }

    fn touched(&mut self) -> Option<Touched> {
        self.touched.take()
    }
}
