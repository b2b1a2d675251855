//! A [`Process`] as byte streams, for a protocol that runs over standard input and output.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, DuplexStream};
use tokio::sync::{mpsc, watch};
use tokio_util::io::StreamReader;

use crate::{Process, ProcessEvent};

const CHUNK: usize = 64 << 10;
const STDERR_TAIL: usize = 2000;

pub struct Pipes {
    /// Dropping it closes the program's input.
    pub stdin: DuplexStream,
    /// Ends when the program does. Dropping it kills the program.
    pub stdout: Pin<Box<dyn AsyncRead + Send + Sync>>,
    pub last_words: LastWords,
}

/// How a program ended, and the end of its standard error.
#[derive(Clone)]
pub struct LastWords(watch::Receiver<Heard>);

#[derive(Default)]
struct Heard {
    stderr: Vec<u8>,
    end: Option<String>,
}

impl Pipes {
    /// The program must have been started with `stdin`, and without `merge_stderr`.
    pub fn new(process: Box<dyn Process>) -> Self {
        let (stdin, input) = tokio::io::duplex(CHUNK);
        let (output, mut chunks) = mpsc::channel(1);
        let (heard, last_words) = watch::channel(Heard::default());
        tokio::spawn(pump(process, input, output, heard));
        let chunks = futures::stream::poll_fn(move |cx| chunks.poll_recv(cx));
        Self {
            stdin,
            stdout: Box::pin(StreamReader::new(chunks)),
            last_words: LastWords(last_words),
        }
    }
}

impl LastWords {
    /// Keeps the end of standard error. It cuts between words, since the rest of a key could no longer be masked.
    pub fn keep_tail(tail: &mut Vec<u8>, more: &[u8]) {
        tail.extend(more);
        if let Some(excess @ 1..) = tail.len().checked_sub(STDERR_TAIL) {
            let word = tail[excess..].iter().position(u8::is_ascii_whitespace);
            tail.drain(..word.map_or(tail.len(), |rest| excess + rest));
        }
    }

    /// For an error message: `exit 1: no such option`, say. It is complete once `stdout` has ended,
    /// and empty while the program runs and has said nothing. Keys in it are not masked.
    pub fn text(&self) -> String {
        let heard = self.0.borrow();
        let stderr = String::from_utf8_lossy(&heard.stderr);
        let parts = [heard.end.as_deref().unwrap_or_default(), stderr.trim()];
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ")
    }

    /// The text, after waiting at most `patience` for the program to end.
    pub async fn at_end(mut self, patience: Duration) -> String {
        let ended = self.0.wait_for(|heard| heard.end.is_some());
        drop(tokio::time::timeout(patience, ended).await);
        self.text()
    }
}

async fn pump(
    mut process: Box<dyn Process>,
    mut input: DuplexStream,
    output: mpsc::Sender<io::Result<Bytes>>,
    heard: watch::Sender<Heard>,
) {
    let (mut buffer, mut open, mut unread) = (vec![0; CHUNK], true, None);
    let end = loop {
        tokio::select! {
            () = output.closed() => return,
            read = input.read(&mut buffer), if open => match read {
                Ok(size @ 1..) => process.write(&buffer[..size]),
                _ => {
                    open = false;
                    process.close_stdin();
                }
            },
            Ok(room) = output.reserve(), if unread.is_some() => {
                room.send(Ok(unread.take().unwrap_or_default()));
            }
            event = process.next(), if unread.is_none() => match event {
                Ok(ProcessEvent::Stdout(bytes)) => unread = Some(bytes),
                Ok(ProcessEvent::Stderr(bytes)) => heard.send_modify(|it| LastWords::keep_tail(&mut it.stderr, &bytes)),
                Ok(ProcessEvent::Exited(exit)) => break exit.to_string(),
                Err(error) => break error.to_string(),
            },
        }
    };
    heard.send_modify(|heard| heard.end = Some(end));
}
