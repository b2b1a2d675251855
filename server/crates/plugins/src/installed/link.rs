//! JSON-RPC with one run of a plugin's program, a message on each line. Whatever breaks the protocol
//! or a quota ends the run, and fails every request that waits.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use belay_protocol::plugin::{CANCEL, Cancel, DELTA, Delta, Error, Quotas, Request};
use belay_seams::{Deltas, LastWords, Process, ProcessEvent};
use belay_session::display::shorten;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

pub enum Failure {
    /// The plugin answered with an error, and runs on.
    Refused(Error),
    /// Why it was stopped.
    Stopped(String),
}

/// Dropping it ends the program.
pub struct Link {
    orders: mpsc::UnboundedSender<Order>,
    next_id: AtomicU64,
    patience: Duration,
    ended: Arc<std::sync::OnceLock<String>>,
}

enum Order {
    Ask(u64, Vec<u8>, mpsc::UnboundedSender<Reply>),
    Cancel(u64),
    Stop(String),
}

enum Reply {
    Delta(Delta),
    Done(Result<Value, Error>),
}

impl Link {
    /// `lock` is held while the program runs. `failed` hears why it ended before any request does.
    pub fn new(
        process: Box<dyn Process>,
        lock: File,
        quotas: Quotas,
        failed: impl FnOnce(&str) + Send + 'static,
    ) -> Self {
        let (orders, mut inbox) = mpsc::unbounded_channel();
        let ended = Arc::new(std::sync::OnceLock::new());
        let mut pump = Pump {
            process,
            waiting: HashMap::new(),
            line: Vec::new(),
            stderr: Vec::new(),
            noise: 0,
            limit: (quotas.output_kb as usize) << 10,
        };
        let verdict = ended.clone();
        tokio::spawn(async move {
            if let Err(why) = pump.run(&mut inbox).await {
                failed(&why);
                verdict.get_or_init(|| why);
            }
            drop((pump, lock));
        });
        Self {
            orders,
            next_id: AtomicU64::new(1),
            patience: Duration::from_millis(quotas.timeout_ms.into()),
            ended,
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended.get().is_none()
    }

    /// Dropping the future tells the plugin that nobody waits any more.
    pub async fn ask<R: Request>(
        &self,
        params: &R,
        mut deltas: Option<Deltas<'_>>,
    ) -> Result<R::Result, Failure> {
        let (id, method) = (self.next_id.fetch_add(1, Relaxed), R::METHOD);
        let line = encode(Some(id), method, params);
        let (sender, mut replies) = mpsc::unbounded_channel();
        (self.orders.send(Order::Ask(id, line, sender))).ok();
        let mut abandon = Abandon(self, Some(id));
        let why = loop {
            let reply = tokio::time::timeout(self.patience, replies.recv()).await;
            match (reply, &mut deltas) {
                (Ok(Some(Reply::Delta(delta))), Some(deltas)) => deltas(delta.kind, &delta.text),
                (Ok(Some(Reply::Delta(_))), None) => break format!("it sent a delta for {method}"),
                (Ok(Some(Reply::Done(done))), _) => {
                    abandon.1 = None;
                    match R::Result::deserialize(done.map_err(Failure::Refused)?) {
                        Ok(result) => return Ok(result),
                        Err(error) => break format!("its answer to {method} is wrong: {error}"),
                    }
                }
                (Ok(None), _) => break "it has ended".into(),
                (Err(_), _) => {
                    let limit = self.patience.as_millis();
                    break format!("it did not answer {method} in {limit} ms");
                }
            }
        };
        Err(self.stop(why).await)
    }

    /// Ends the run. If it has ended already, the earlier reason stands.
    pub async fn stop(&self, why: String) -> Failure {
        self.orders.send(Order::Stop(why.clone())).ok();
        self.orders.closed().await;
        Failure::Stopped(self.ended.get().cloned().unwrap_or(why))
    }
}

struct Abandon<'a>(&'a Link, Option<u64>);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1 {
            self.0.orders.send(Order::Cancel(id)).ok();
        }
    }
}

struct Pump {
    process: Box<dyn Process>,
    /// With the size of its deltas so far. A cancelled request stays, as it may still be answered.
    waiting: HashMap<u64, (mpsc::UnboundedSender<Reply>, usize)>,
    line: Vec<u8>,
    stderr: Vec<u8>,
    /// Bytes of standard error since the last request.
    noise: usize,
    limit: usize,
}

impl Pump {
    async fn run(&mut self, orders: &mut mpsc::UnboundedReceiver<Order>) -> Result<(), String> {
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    None => return Ok(()),
                    Some(Order::Stop(why)) => return Err(why),
                    Some(Order::Ask(id, line, replies)) => {
                        self.noise = 0;
                        self.waiting.insert(id, (replies, 0));
                        self.process.write(&line);
                    }
                    Some(Order::Cancel(id)) => self.process.write(&encode(None, CANCEL, &Cancel { id })),
                },
                event = self.process.next() => self.hear(event.map_err(|it| it.to_string())?)?,
            }
        }
    }

    fn hear(&mut self, event: ProcessEvent) -> Result<(), String> {
        match event {
            ProcessEvent::Stdout(bytes) => {
                for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                    self.line.extend(piece);
                    within(self.line.len(), self.limit, "in one line")?;
                    if piece.ends_with(b"\n") {
                        let line = std::mem::take(&mut self.line);
                        self.take(&line)?;
                    }
                }
                Ok(())
            }
            ProcessEvent::Stderr(bytes) => {
                tracing::debug!("a plugin says: {:?}", String::from_utf8_lossy(&bytes));
                LastWords::keep_tail(&mut self.stderr, &bytes);
                self.noise += bytes.len();
                within(self.noise, self.limit, "to standard error")
            }
            ProcessEvent::Exited(exit) => Err(match String::from_utf8_lossy(&self.stderr).trim() {
                "" => format!("it ended ({exit})"),
                words => format!("it ended ({exit}): {words}"),
            }),
        }
    }

    fn take(&mut self, line: &[u8]) -> Result<(), String> {
        let nonsense = |what: &str| {
            // Whole words only, since the start of a key could not be masked.
            let start = shorten(String::from_utf8_lossy(line).trim(), 200);
            let words = start.strip_suffix('…').map(|it| it.rsplit_once(' '));
            let start = words.map_or(start.as_str(), |it| it.unwrap_or_default().0);
            format!("it wrote {what}: `{start}`")
        };
        let (id, reply) =
            parse(line).ok_or_else(|| nonsense("a line that is not a JSON-RPC answer"))?;
        let (replies, size) =
            (self.waiting.get_mut(&id)).ok_or_else(|| nonsense("an answer to no request"))?;
        if let Reply::Delta(delta) = &reply {
            *size += delta.text.len().max(1);
            within(*size, self.limit, "in one answer")?;
        }
        let is_last = matches!(reply, Reply::Done(_));
        replies.send(reply).ok();
        if is_last {
            self.waiting.remove(&id);
        }
        Ok(())
    }
}

fn within(size: usize, limit: usize, place: &str) -> Result<(), String> {
    match size <= limit {
        true => Ok(()),
        false => Err(format!("it wrote more than {} KB {place}", limit >> 10)),
    }
}

fn encode(id: Option<u64>, method: &str, params: &impl Serialize) -> Vec<u8> {
    let id = id.map_or_else(String::new, |id| format!(r#""id":{id},"#));
    let mut line = format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":"#).into_bytes();
    serde_json::to_writer(&mut line, params).expect("the params are plain data");
    line.extend(b"}\n");
    line
}

fn parse(line: &[u8]) -> Option<(u64, Reply)> {
    let mut message: serde_json::Map<_, _> = serde_json::from_slice(line).ok()?;
    if message.get("method").is_some_and(|it| *it == DELTA) {
        let delta = Delta::deserialize(message.get("params")?).ok()?;
        return Some((delta.id, Reply::Delta(delta)));
    }
    let done = match message.remove("error").filter(|it| !it.is_null()) {
        Some(error) => Err(Error::deserialize(error).ok()?),
        None => Ok(message.remove("result")?),
    };
    Some((message.get("id")?.as_u64()?, Reply::Done(done)))
}
