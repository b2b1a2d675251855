//! A server that is a program: its start, the messages among its output, and why it ended.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use belay_seams::*;
use belay_session::display::shorten;
use bytes::Bytes;
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use super::server::Server;

const MAX_MESSAGE: usize = 15 << 20;
/// More lines than this within [`WINDOW`], or [`MAX_MESSAGE`] bytes that are no message, are a flood.
const MAX_LINES: usize = 20_000;
const WINDOW: Duration = Duration::from_secs(10);
/// How long a program has to say why it failed.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Its messages, a line each, and its input.
pub async fn start(
    server: &Arc<Server>,
    isolation: Isolation,
) -> Result<
    (
        impl AsyncRead + Send + Unpin + use<>,
        impl AsyncWrite + Send + Unpin + use<>,
        Witness,
    ),
    String,
> {
    let pipes = Pipes::new(spawn(server, isolation).await?);
    let witness = Witness {
        program: Some(pipes.last_words),
        flooded: Arc::default(),
    };
    let mut sieve = Sieve {
        server: server.clone(),
        flooded: witness.flooded.clone(),
        since: Instant::now(),
        lines: 0,
        junk: 0,
    };
    let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], MAX_MESSAGE);
    let messages = FramedRead::new(pipes.stdout, codec)
        .filter_map(move |line| std::future::ready(sieve.pass(line.ok()).transpose()));
    Ok((StreamReader::new(messages), pipes.stdin, witness))
}

async fn spawn(server: &Server, isolation: Isolation) -> Result<Box<dyn Process>, String> {
    let (table, around) = (&server.table, &server.around);
    let program = Program {
        argv: table.argv(),
        cwd: (table.cwd.iter()).fold(around.root.clone(), |root, cwd| root.join(cwd)),
        env: table.env.clone().into_iter().collect(),
        stdin: true,
        ..Program::default()
    };
    let (view, command) = (around.scope.view(), program.argv[0].clone());
    let subprocess = view.get::<dyn Subprocess>().map_err(|it| it.to_string())?;
    let spawned = subprocess.spawn_service(&view, program, isolation).await;
    spawned.map_err(|error| format!("`{command}` did not start: {error}"))
}

/// What is known of a program's end, beyond that its output closed.
#[derive(Default)]
pub struct Witness {
    program: Option<LastWords>,
    flooded: Arc<AtomicBool>,
}

impl Witness {
    pub async fn explain(self, fallback: String) -> String {
        if self.flooded.load(Relaxed) {
            return "it flooded its output, and was stopped".into();
        }
        let words = match self.program {
            Some(program) => program.at_end(LAST_WORDS).await,
            None => String::new(),
        };
        if words.is_empty() { fallback } else { words }
    }
}

/// Keeps banners and logs from the protocol, and ends the stream at a flood.
struct Sieve {
    server: Arc<Server>,
    flooded: Arc<AtomicBool>,
    since: Instant,
    lines: usize,
    junk: usize,
}

impl Sieve {
    /// `line` is `None` if it was too long.
    fn pass(&mut self, line: Option<Bytes>) -> io::Result<Option<Bytes>> {
        if self.since.elapsed() > WINDOW {
            (self.since, self.lines, self.junk) = (Instant::now(), 0, 0);
        }
        self.lines += 1;
        let Some(line) = line.filter(|_| self.lines <= MAX_LINES && self.junk <= MAX_MESSAGE)
        else {
            self.flooded.store(true, Relaxed);
            return Err(io::Error::other("the server flooded its output"));
        };
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with('{') && text.contains("\"jsonrpc\"") {
            return Ok(Some(format!("{text}\n").into()));
        }
        self.junk += line.len();
        if !text.is_empty() {
            self.server
                .skipped(|| shorten(&self.server.mask(text.into()), 100));
        }
        Ok(None)
    }
}
