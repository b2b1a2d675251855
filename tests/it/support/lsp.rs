//! An LSP client that drives the real `belay --stdio`, and keeps all that it hears.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::{DEADLINE, World, wait_for};

pub struct Lsp {
    child: Child,
    incoming: mpsc::Receiver<Value>,
    /// Every message read so far, in order.
    pub heard: Vec<Value>,
    next_id: u64,
}

pub fn uri(path: &Path) -> String {
    format!("file://{}", path.display())
}

pub fn frame(body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [
        format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

fn read_message(from: &mut impl BufRead) -> Option<Value> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        from.read_line(&mut head).ok().filter(|&read| read > 0)?;
    }
    let length = head
        .trim()
        .strip_prefix("Content-Length: ")
        .expect("stdout holds only frames");
    let mut body = vec![0; length.parse().unwrap()];
    from.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap())
}

impl Lsp {
    /// A server that is not initialized yet.
    pub fn spawn(world: &World) -> Self {
        let mut command = world.command(&["--stdio"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| read_message(&mut stdout)).try_for_each(|m| sender.send(m).ok())
        });
        Self {
            child,
            incoming,
            heard: Vec::new(),
            next_id: 0,
        }
    }

    /// A server on the world's workspace, for a client that renders events itself.
    pub fn start(world: &World) -> Self {
        let mut lsp = Self::spawn(world);
        let capabilities = json!({"experimental": {"agent": {}}});
        lsp.request(
            "initialize",
            json!({"rootUri": uri(&world.workspace), "capabilities": capabilities}),
        );
        lsp.notify("initialized", json!({}));
        lsp
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&frame(
            json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string(),
        ));
    }

    /// Sends a request without waiting, and gives its id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params});
        self.write(&frame(request.to_string()));
        self.next_id
    }

    /// The first message, old or new, of which `pick` makes something.
    #[track_caller]
    pub fn find<T>(&mut self, what: &str, pick: impl Fn(&Value) -> Option<T>) -> T {
        let mut found = self.heard.iter().find_map(&pick);
        while found.is_none() {
            let Ok(message) = self.incoming.recv_timeout(DEADLINE) else {
                panic!("no {what} came, only {:#}", json!(self.heard));
            };
            found = pick(&message);
            self.heard.push(message);
        }
        found.unwrap()
    }

    /// The message with this place in [`Self::heard`], once it has come.
    #[track_caller]
    pub fn nth(&mut self, index: usize) -> Value {
        while self.heard.len() <= index {
            let message = self.incoming.recv_timeout(DEADLINE);
            self.heard.push(message.expect("another message comes"));
        }
        self.heard[index].clone()
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.find("response", |m| {
            (m["id"] == id && m["method"].is_null()).then(|| m.clone())
        })
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let response = self.response(id);
        response
            .get("result")
            .unwrap_or_else(|| panic!("{method}: {response}"))
            .clone()
    }

    /// The code and message of a request that must fail.
    #[track_caller]
    pub fn refusal(&mut self, method: &str, params: Value) -> (i64, String) {
        let id = self.ask(method, params);
        let response = self.response(id);
        let error = response
            .get("error")
            .unwrap_or_else(|| panic!("{method}: {response}"));
        (
            error["code"].as_i64().unwrap(),
            error["message"].as_str().unwrap().into(),
        )
    }

    #[track_caller]
    pub fn new_session(&mut self) -> String {
        self.request("agent/newSession", json!({}))["sessionId"]
            .as_str()
            .unwrap()
            .into()
    }

    /// `kind` is `followUp`, `steer` or `inject`.
    pub fn say(&mut self, kind: &str, session: &str, text: &str) {
        self.notify(
            &format!("agent/{kind}"),
            json!({"sessionId": session, "text": text}),
        );
    }

    /// Waits for the session's first event of this type.
    #[track_caller]
    pub fn event(&mut self, session: &str, kind: &str) -> Value {
        self.find(kind, |m| {
            events_in(m, session)
                .iter()
                .find(|e| e["type"] == kind)
                .cloned()
        })
    }

    /// The session's events that were heard so far.
    pub fn events(&self, session: &str) -> Vec<Value> {
        self.heard
            .iter()
            .flat_map(|message| events_in(message, session))
            .cloned()
            .collect()
    }

    /// Waits for a message to the user that contains `text`.
    #[track_caller]
    pub fn shown(&mut self, text: &str) {
        self.find(text, |m| {
            let shown = m["params"]["message"].as_str()?.contains(text);
            (shown && m["method"] == "window/showMessage").then_some(())
        });
    }

    /// `kill -9`, and then hears what had been written.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.wait();
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for the server to end, hears the rest, and gives its status.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        let status = wait_for("the server to end", || self.child.try_wait().unwrap());
        self.heard.extend(self.incoming.iter());
        status.code()
    }
}

/// `kill -9`.
impl Drop for Lsp {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn events_in<'a>(message: &'a Value, session: &str) -> &'a [Value] {
    let ours = message["method"] == "agent/events" && message["params"]["sessionId"] == session;
    message["params"]["events"]
        .as_array()
        .filter(|_| ours)
        .map_or(&[], Vec::as_slice)
}
