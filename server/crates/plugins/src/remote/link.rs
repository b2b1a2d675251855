//! belay's end of the link to one machine. It connects on first use, and again after a loss.
//!
//! A call belongs to the connection that it was sent on, so nothing is ever sent twice.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use belay_kernel::Scope;
use belay_seams::{FsError, FsResult};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio::sync::mpsc;

use super::Config;
use super::prefix::Prefix;
use super::protocol::{Facts, Hello, Request, failed};
use super::wire::{Inbox, Message, Outbox};

pub struct Link {
    pub config: Config,
    /// As configured, and so perhaps not resolved.
    pub root: PathBuf,
    pub tables: Value,
    pub local: Scope,
    /// Known from the first connection on.
    pub facts: OnceLock<Facts>,
    /// The paths that policy has asked about, with their links followed.
    pub real: Mutex<HashMap<PathBuf, PathBuf>>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

/// Where each call's answers go, or why the connection is gone.
type Routes = Mutex<Result<HashMap<u32, mpsc::UnboundedSender<Message>>, String>>;

/// Dropping it ends the worker and all that it started.
pub struct Connection {
    outbox: Outbox,
    routes: Arc<Routes>,
    next_id: AtomicU32,
}

impl Link {
    pub fn new(config: Config, root: PathBuf, tables: Value, local: Scope) -> Self {
        Self {
            config,
            root,
            tables,
            local,
            facts: OnceLock::new(),
            real: Mutex::default(),
            connection: Default::default(),
        }
    }

    pub fn is_up(&self) -> bool {
        let connection = self.connection.try_lock();
        connection.is_ok_and(|it| it.as_ref().is_some_and(|it| it.routes.lock().is_ok()))
    }

    pub async fn connection(&self) -> FsResult<Arc<Connection>> {
        let mut slot = self.connection.lock().await;
        slot.take_if(|it| it.routes.lock().is_err());
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let connection = self.connect().await.map_err(|why| {
            failed(format!(
                "cannot work through `{}`: {why}",
                self.config.shown()
            ))
        })?;
        Ok(slot.insert(Arc::new(connection)).clone())
    }

    pub async fn call(&self, request: &Request, body: &[u8]) -> FsResult<Call> {
        self.connection().await?.call(request, body)
    }

    async fn connect(&self) -> Result<Connection, String> {
        let hidden = crate::subprocess::hidden(&self.local.view());
        let (mut prefix, input, mut output) = Prefix::start(&self.config, &hidden)?;
        let (silence_ms, connect_ms) = (self.config.silence_ms, self.config.connect_ms);
        let silence = Duration::from_millis(silence_ms.into());
        let handshake = async {
            prefix.greeting(&mut output, &self.config).await?;
            let (outbox, mut inbox) = (Outbox::new(input, silence), Inbox::new(output, silence));
            let hello = Hello {
                root: self.root.clone(),
                tables: self.tables.clone(),
                silence_ms,
            };
            outbox.send(1, &hello, &[]).map_err(|it| it.to_string())?;
            let facts = inbox
                .next()
                .await
                .and_then(|it| it.head::<FsResult<Facts>>());
            let facts = facts.map_err(|error| {
                format!(
                    "the worker started, but then {error}{}. The command must pass standard input \
                     on, without a terminal: `-i` for docker and kubectl, and no `-t` or `-n`.",
                    prefix.words()
                )
            })?;
            Ok::<_, String>((outbox, inbox, facts.map_err(|it| it.to_string())?))
        };
        let patience = Duration::from_millis(connect_ms.into());
        let Ok(shaken) = tokio::time::timeout(patience, handshake).await else {
            return Err(format!(
                "no worker answered in {connect_ms} ms{}. The command must work without a prompt. \
                 If it is only slow, raise `remote.connect_ms`.",
                prefix.words()
            ));
        };
        let (outbox, inbox, facts) = shaken?;
        self.facts.get_or_init(|| facts);
        prefix.answered();
        let routes = Arc::new(Mutex::new(Ok(HashMap::new())));
        tokio::spawn(deliver(inbox, routes.clone(), prefix));
        Ok(Connection {
            outbox,
            routes,
            next_id: AtomicU32::new(2),
        })
    }
}

async fn deliver(
    mut inbox: Inbox<impl AsyncRead + Unpin>,
    routes: Arc<Routes>,
    mut prefix: Prefix,
) {
    let error = loop {
        match inbox.next().await {
            Ok(message) => {
                if let Some(to) = routes
                    .lock()
                    .as_ref()
                    .ok()
                    .and_then(|it| it.get(&message.id))
                {
                    to.send(message).ok();
                }
            }
            Err(error) => break error,
        }
    };
    let words = prefix.words();
    *routes.lock() = Err(format!(
        "the link to the other machine was lost ({error}{words})"
    ));
    drop(inbox);
    // One that hangs would outlive a belay that exits while it waits here.
    prefix.has_worker &= error.kind() != std::io::ErrorKind::TimedOut;
    prefix.end().await;
}

impl Connection {
    pub fn call(self: Arc<Self>, request: &Request, body: &[u8]) -> FsResult<Call> {
        let (sender, answers) = mpsc::unbounded_channel();
        let id = self.next_id.fetch_add(1, Relaxed);
        match &mut *self.routes.lock() {
            Ok(routes) => routes.insert(id, sender),
            Err(why) => return Err(failed(format!("{why}, and nothing was sent"))),
        };
        let call = Call {
            connection: self,
            id,
            answers,
            done: false,
        };
        let sent = call.connection.outbox.send(id, request, body);
        sent.map(|()| call).map_err(failed)
    }

    /// For a request without an answer.
    pub fn tell(&self, request: &Request) {
        let id = self.next_id.fetch_add(1, Relaxed);
        self.outbox.send(id, request, &[]).ok();
    }
}

/// A request in flight. Dropping it before it is `done` ends the work over there.
pub struct Call {
    connection: Arc<Connection>,
    id: u32,
    answers: mpsc::UnboundedReceiver<Message>,
    pub done: bool,
}

impl Call {
    /// Safe to cancel. No answer follows an error.
    pub async fn answer<T: DeserializeOwned>(&mut self) -> FsResult<(T, Bytes)> {
        let Some(message) = self.answers.recv().await else {
            let why = self.connection.routes.lock().as_ref().err().cloned();
            return Err(FsError::Lost(why.unwrap_or_default()));
        };
        let answer = message.head::<FsResult<T>>().map_err(failed)?;
        self.done |= answer.is_err();
        Ok((answer?, message.body))
    }

    pub async fn last<T: DeserializeOwned>(mut self) -> FsResult<(T, Bytes)> {
        let answer = self.answer().await;
        self.done = true;
        answer
    }

    pub fn tell(&self, request: &Request, body: &[u8]) {
        self.connection.outbox.send(self.id, request, body).ok();
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.done {
            self.tell(&Request::Cancel, &[]);
        }
        if let Ok(routes) = &mut *self.connection.routes.lock() {
            routes.remove(&self.id);
        }
    }
}
