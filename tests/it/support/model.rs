//! A scripted model server on a loopback port of its own.
//!
//! A request that a strict provider would refuse, or one beyond the script, gets HTTP 400 and
//! fails the test when the server is dropped.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;
use serde_json::json;

use super::reply::{End, Part};
use super::{Reply, Request, delta, sse, wait_for};

pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
}

type Responder = dyn Fn(&Request) -> Option<Reply> + Send + Sync;

struct Shared {
    responder: Box<Responder>,
    requests: Mutex<Vec<Request>>,
    faults: Mutex<Vec<String>>,
    closed: AtomicBool,
}

impl Model {
    /// Answers the Nth request with the Nth reply.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::start(Box::new(move |request| {
            replies.get(request.number - 1).cloned()
        }))
    }

    /// The closure runs on the connection's thread, so it may block or change files.
    pub fn respond(responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(move |request| Some(responder(request))))
    }

    fn start(responder: Box<Responder>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let shared = Arc::new(Shared {
            responder,
            requests: Mutex::default(),
            faults: Mutex::default(),
            closed: AtomicBool::new(false),
        });
        let model = Self {
            address,
            shared: shared.clone(),
        };
        thread::spawn(move || {
            let open = |_: &TcpStream| !shared.closed.load(Ordering::SeqCst);
            for stream in listener.incoming().flatten().take_while(open) {
                let shared = shared.clone();
                // A client may hang up at any time, so an I/O error is no fault.
                thread::spawn(move || shared.serve(&stream).ok());
            }
        });
        model
    }

    /// The value for `BELAY_BASE_URL`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    /// Waits for the Nth request, from 1.
    #[track_caller]
    pub fn request(&self, number: usize) -> Request {
        wait_for(&format!("request {number}"), || {
            self.shared.requests.lock().get(number - 1).cloned()
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts, so that it ends.
        let _ = TcpStream::connect(self.address);
        let faults = self.shared.faults.lock();
        assert!(
            faults.is_empty() || thread::panicking(),
            "bad requests: {faults:#?}"
        );
    }
}

impl Shared {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        while let Some(mut request) = Request::read(&mut reader) {
            if request.dialect().is_none() {
                send(stream, &Reply::error(404, "no such path"), 0)?;
                continue;
            }
            {
                let mut requests = self.requests.lock();
                request.number = requests.len() + 1;
                requests.push(request.clone());
            }
            let reply = request.check().and_then(|()| {
                (self.responder)(&request).ok_or_else(|| "the script has ended".into())
            });
            let reply = reply.unwrap_or_else(|fault| {
                self.faults
                    .lock()
                    .push(format!("request {}: {fault}", request.number));
                Reply::error(400, &fault)
            });
            send(stream, &reply, request.number)?;
        }
        Ok(())
    }
}

/// Calls get the ids `call_PORT_REQUEST_INDEX`, which stay unique when a session meets a second server.
fn send(mut stream: &TcpStream, reply: &Reply, number: usize) -> io::Result<()> {
    let kind = if reply.status == 200 {
        "text/event-stream"
    } else {
        "application/json"
    };
    let mut head = format!(
        "HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n",
        reply.status
    );
    if !reply.headers.iter().any(|(name, _)| name == "content-type") {
        head += &format!("content-type: {kind}\r\n");
    }
    for (name, value) in &reply.headers {
        head += &format!("{name}: {value}\r\n");
    }
    stream.write_all((head + "\r\n").as_bytes())?;

    let port = stream.local_addr()?.port();
    let mut chunk = |bytes: &[u8]| {
        stream.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    };
    let mut calls = 0;
    for part in &reply.parts {
        match part {
            // An empty chunk would end the body.
            Part::Bytes(bytes) if bytes.is_empty() => {}
            Part::Bytes(bytes) => chunk(bytes)?,
            Part::Wait(gate) => gate.wait(),
            Part::Pause(pause) => thread::sleep(*pause),
            Part::Call { name, arguments } => {
                let call = json!({
                    "index": calls,
                    "id": format!("call_{port}_{number}_{calls}"),
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                });
                chunk(delta(json!({"tool_calls": [call]})).as_bytes())?;
                calls += 1;
            }
        }
    }
    match reply.end {
        End::Cut => return Err(io::ErrorKind::ConnectionAborted.into()),
        End::Bare => {}
        End::Finish(reason) => {
            let reason = reason.unwrap_or(if calls > 0 { "tool_calls" } else { "stop" });
            let finish = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]});
            let usage =
                json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}});
            chunk((sse(&finish) + &sse(&usage) + "data: [DONE]\n\n").as_bytes())?;
        }
    }
    chunk(b"")
}
