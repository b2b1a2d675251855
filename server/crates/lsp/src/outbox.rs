//! The one ordered way out to the client. Sending never waits for the client to read.

use std::io::{BufWriter, Write};
use std::sync::mpsc;

use belay_session::display::prose;
use serde::Serialize;
use serde_json::json;
use tokio::sync::oneshot;
use tower_lsp_server::gen_lsp_types::MessageType;
use tower_lsp_server::jsonrpc::{Id, Result};

#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Vec<u8>>);

impl Outbox {
    /// The receiver ends when all clones are gone and all is written, or when a write fails.
    pub fn new(output: impl Write + Send + 'static) -> (Self, oneshot::Receiver<()>) {
        let (sender, bodies) = mpsc::channel::<Vec<u8>>();
        let (writing, written) = oneshot::channel();
        std::thread::spawn(move || -> std::io::Result<()> {
            let _writing = writing;
            let mut output = BufWriter::with_capacity(64 << 10, output);
            while let Ok(first) = bodies.recv() {
                for body in [first].into_iter().chain(bodies.try_iter()) {
                    write!(output, "Content-Length: {}\r\n\r\n", body.len())?;
                    output.write_all(&body)?;
                }
                output.flush()?;
            }
            Ok(())
        });
        (Self(sender), written)
    }

    pub fn send(&self, message: &impl Serialize) {
        _ = self
            .0
            .send(serde_json::to_vec(message).expect("wire types serialize"));
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        #[derive(Serialize)]
        struct Notification<'a, P> {
            jsonrpc: &'a str,
            method: &'a str,
            params: P,
        }
        self.send(&Notification {
            jsonrpc: "2.0",
            method,
            params,
        });
    }

    /// Answers a request. A notification has no id, so its failure is shown to the user.
    pub fn answer(&self, id: Option<Id>, result: Result<impl Serialize>) {
        #[derive(Serialize)]
        struct Success<R> {
            jsonrpc: &'static str,
            id: Id,
            result: R,
        }
        match (id, result) {
            (Some(id), Ok(result)) => self.send(&Success {
                jsonrpc: "2.0",
                id,
                result,
            }),
            (Some(id), Err(error)) => {
                self.send(&json!({"jsonrpc": "2.0", "id": id, "error": error}))
            }
            (None, Ok(_)) => {}
            (None, Err(error)) => self.show_error(&error.message),
        }
    }

    pub fn show_error(&self, message: &str) {
        self.show(MessageType::Error, message);
    }

    /// A message may quote a model or a file's name, and some editors print it to their terminal.
    pub fn show(&self, level: MessageType, message: &str) {
        let message = format!("belay: {}", prose(message));
        self.notify(
            "window/showMessage",
            json!({"type": level, "message": message}),
        );
    }
}
