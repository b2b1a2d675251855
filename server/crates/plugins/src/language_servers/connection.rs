//! JSON-RPC with one server. What it sends unasked is answered, or kept in [`Heard`].

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use belay_protocol::EditorDiagnostic;
use belay_seams::lsp_wire::{frame::Bodies, uri};
use belay_seams::{CancellationToken, LastWords, Pipes};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::DropGuard;

use super::Setup;

/// `ContentModified` and `ServerCancelled`, which mean: ask again.
const TRY_AGAIN: [i64; 2] = [-32801, -32802];
/// Among the work that is going on: pyright is listing the project's files.
const LISTING: &str = "listing";

pub enum Failure {
    /// The server is well, and this request led nowhere.
    Refused(String),
    /// The server is of no more use. The text follows its name.
    Broken(String),
}

#[derive(Default)]
pub struct Heard {
    /// Counts the server's publications and changes of state.
    pub news: u64,
    pub pushed: HashMap<PathBuf, Pushed>,
    /// It has registered for being asked for diagnostics.
    pub pulls: bool,
    /// The work that it has begun and not ended.
    pub busy: HashSet<String>,
    /// It is pyright, which lists the project on a timer and until then answers from the open files
    /// alone. It reports no progress for that; only its log says when it is done.
    lists: bool,
    pub ended: bool,
    /// The answer to the latest request. There is one at a time.
    answer: Option<(u64, Value)>,
    asked: u64,
}

pub struct Pushed {
    /// [`Heard::news`] when it came.
    pub at: u64,
    pub version: Option<i64>,
    pub diagnostics: Vec<EditorDiagnostic>,
}

/// Dropping it kills the server.
pub struct Connection {
    outbox: mpsc::UnboundedSender<Value>,
    pub heard: watch::Sender<Heard>,
    last_words: LastWords,
    _reader: DropGuard,
}

impl Connection {
    pub fn new(pipes: Pipes, setup: Arc<Setup>) -> Self {
        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Value>();
        let (heard, stop) = (watch::Sender::<Heard>::default(), CancellationToken::new());
        let mut stdin = pipes.stdin;
        tokio::spawn(async move {
            while let Some(mut message) = outgoing.recv().await {
                message["jsonrpc"] = "2.0".into();
                let body = message.to_string();
                let frame = format!("Content-Length: {}\r\n\r\n{body}", body.len());
                if stdin.write_all(frame.as_bytes()).await.is_err() {
                    break;
                }
            }
        });
        let input = Blocking(pipes.stdout, stop.clone(), Handle::current());
        let (replies, news) = (outbox.clone(), heard.clone());
        std::thread::spawn(move || {
            // What is no frame, such as a banner, is passed over.
            let bodies = Bodies::new(BufReader::new(input)).flatten();
            for message in bodies.filter_map(|body| serde_json::from_slice(&body).ok()) {
                news.send_modify(|heard| {
                    heard.take(message, &setup).map(|reply| replies.send(reply));
                });
            }
            news.send_modify(|heard| heard.ended = true);
        });
        Self {
            outbox,
            heard,
            last_words: pipes.last_words,
            _reader: stop.drop_guard(),
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.outbox
            .send(json!({"method": method, "params": params}))
            .ok();
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        loop {
            self.heard.send_modify(|heard| heard.asked += 1);
            let id = self.heard.borrow().asked;
            self.outbox
                .send(json!({"id": id, "method": method, "params": params}))
                .ok();
            self.until(|heard| heard.answer.as_ref().is_some_and(|it| it.0 == id))
                .await?;
            let mut answer = Value::Null;
            self.heard
                .send_modify(|heard| answer = heard.answer.take().unwrap_or_default().1);
            let Some(error) = answer.get("error").filter(|it| !it.is_null()) else {
                return Ok(answer["result"].take());
            };
            if !TRY_AGAIN.iter().any(|&code| error["code"] == code) {
                let message = error["message"].as_str().unwrap_or("no reason given");
                let message = message.lines().next().unwrap_or_default();
                return Err(Failure::Refused(format!(
                    "The server refused {method}: {message}"
                )));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Fails if the server ends first.
    pub async fn until(&self, done: impl Fn(&Heard) -> bool) -> Result<(), Failure> {
        let mut heard = self.heard.subscribe();
        let over = heard.wait_for(|heard| heard.ended || done(heard));
        match over.await.is_ok_and(|heard| done(&heard)) {
            true => Ok(()),
            false => Err(Failure::Broken(format!(
                "ended ({})",
                self.last_words.text()
            ))),
        }
    }
}

impl Heard {
    /// Gives the reply, if the message is a request.
    fn take(&mut self, message: Value, setup: &Setup) -> Option<Value> {
        let (id, params) = (message.get("id"), &message["params"]);
        let Some(method) = message["method"].as_str() else {
            if id?.as_u64() == Some(self.asked) {
                self.answer = Some((self.asked, message));
            }
            return None;
        };
        let mut result = Value::Null;
        match method {
            "textDocument/publishDiagnostics" => {
                self.news += 1;
                let pushed = Pushed {
                    at: self.news,
                    version: params["version"].as_i64(),
                    diagnostics: diagnostics(&params["diagnostics"]),
                };
                self.pushed
                    .insert(uri::to_path(params["uri"].as_str()?)?, pushed);
            }
            "$/progress" => self.work(
                params["token"].to_string(),
                params["value"]["kind"] != "end",
            ),
            // rust-analyzer says so, since its reports of progress have gaps between them.
            "experimental/serverStatus" => self.work(method.into(), params["quiescent"] == false),
            "window/logMessage" => {
                let text = params["message"].as_str()?.to_lowercase();
                if text.contains("pyright language server") && text.ends_with("starting") {
                    self.lists = true;
                    self.await_listing();
                } else if matches!(
                    Vec::from_iter(text.splitn(4, ' '))[..],
                    ["found", _, "source", "file" | "files"] | ["no", "source", "files", "found."]
                ) {
                    self.work(LISTING.into(), false);
                }
            }
            "client/registerCapability" => {
                let mut methods = list(&params["registrations"])
                    .iter()
                    .map(|it| &it["method"]);
                self.pulls |= methods.any(|method| method == "textDocument/diagnostic");
            }
            "workspace/configuration" => {
                let mut settings = setup.config.settings.clone();
                // A quieter log would not tell of the listing.
                for section in settings.values_mut().filter(|_| self.lists) {
                    if let Some(Value::Object(analysis)) = section.get_mut("analysis") {
                        analysis.remove("logLevel");
                    }
                }
                let settings = Value::Object(settings);
                let section = |item: &Value| {
                    let keys = item["section"]
                        .as_str()
                        .unwrap_or_default()
                        .split_terminator('.');
                    keys.fold(&settings, |value, key| &value[key]).clone()
                };
                result = list(&params["items"]).iter().map(section).collect();
            }
            "workspace/workspaceFolders" => result = super::server::folders(setup),
            "workspace/applyEdit" => result = json!({"applied": false}),
            "client/unregisterCapability"
            | "window/workDoneProgress/create"
            | "window/showMessageRequest"
            | "workspace/diagnostic/refresh" => {}
            _ => {
                let error = json!({"code": -32601, "message": "belay does not offer this method"});
                return Some(json!({"id": id?, "error": error}));
            }
        }
        Some(json!({"id": id?, "result": result}))
    }

    /// Counts a server that tells of its listings as busy until the next. Says whether it is one.
    pub fn await_listing(&mut self) -> bool {
        self.work(LISTING.into(), self.lists);
        self.lists
    }

    fn work(&mut self, token: String, going_on: bool) {
        self.news += u64::from(match going_on {
            true => self.busy.insert(token),
            false => self.busy.remove(&token),
        });
    }
}

/// The items of an array, or a lone item, as LSP often allows either.
pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        item => std::slice::from_ref(item),
    }
}

pub fn diagnostics(items: &Value) -> Vec<EditorDiagnostic> {
    let parse = |item| serde::Deserialize::deserialize(item).ok();
    list(items).iter().filter_map(parse).collect()
}

/// A server's output for the thread that parses it. It ends when the token is cancelled.
struct Blocking(
    Pin<Box<dyn AsyncRead + Send + Sync>>,
    CancellationToken,
    Handle,
);

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.1.run_until_cancelled(self.0.read(buffer));
        self.2.block_on(read).unwrap_or(Ok(0))
    }
}
