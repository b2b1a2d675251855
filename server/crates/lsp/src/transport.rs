//! Runs a connection from its first byte to its end.
//!
//! This takes the place of tower-lsp's own `Server`, which stops at a bad frame, lets messages
//! overtake each other, stalls behind slow handlers and outlives its input.

use std::io::{BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use futures::future::FusedFuture;
use futures::{FutureExt, SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tower_lsp_server::LspService;
use tower_service::Service;

use crate::Setup;
use crate::frame::{Frame, Frames};
use crate::front::{Front, Input};
use crate::handle::Handle;
use crate::outbox::Outbox;
use crate::standard::Standard;

/// How long turns, plugins and unread output may hold up the end.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client asked for `shutdown` first: LSP's exit status 0.
    Orderly,
    /// It did not: status 1.
    Abrupt,
}

/// Serves until `exit`, the end of `input`, or a failure of `output`; then closes every session.
pub async fn serve(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    setup: Setup,
) -> Ending {
    let mut frames = read_on_a_thread(input);
    let (outbox, written) = Outbox::new(output);
    let mut written = written.fuse();
    let (inputs, queue) = mpsc::unbounded_channel();
    let handle = Handle(inputs.clone());
    setup.buffers.attach(Arc::new(handle.clone()));
    let mut client = None;
    let (mut service, socket) = LspService::new(|given| {
        client = Some(given);
        Standard(handle.clone())
    });
    let client = client.expect("the service is built at once");
    let front = tokio::spawn(Front::new(setup, outbox.clone(), client, handle).run(queue));
    let (mut to_client, mut from_client) = socket.split();

    loop {
        let frame = tokio::select! {
            frame = frames.recv() => frame,
            Some(request) = to_client.next() => {
                outbox.send(&request);
                continue;
            }
            _ = &mut written => None,
            () = inputs.closed() => None,
        };
        match frame {
            None => break,
            Some(Frame::Request(request)) if request.method() == "exit" => break,
            Some(Frame::Request(request)) if request.method().starts_with("agent/") => {
                _ = inputs.send(Input::Agent(request));
            }
            Some(Frame::Request(request)) => {
                let outbox = outbox.clone();
                let mut handler = Box::pin(service.call(request).map(move |response| {
                    if let Ok(Some(response)) = response {
                        outbox.send(&response);
                    }
                }));
                // The first poll queues the handler's input, so it comes before the next frame.
                if (&mut handler).now_or_never().is_none() {
                    tokio::spawn(handler);
                }
            }
            Some(Frame::Response(response)) => _ = from_client.send(response).await,
            Some(Frame::Bad(id, error)) => outbox.answer(Some(id), Err::<(), _>(error)),
        }
    }

    _ = inputs.send(Input::End);
    drop(outbox);
    let deadline = Instant::now() + GRACE;
    let ending = timeout_at(deadline, front).await;
    if !written.is_terminated() {
        _ = timeout_at(deadline, written).await;
    }
    ending.ok().and_then(Result::ok).unwrap_or(Ending::Abrupt)
}

/// A blocked read cannot be cancelled, so it stays off the runtime, which would wait for it.
fn read_on_a_thread(input: impl Read + Send + 'static) -> mpsc::Receiver<Frame> {
    let (sender, frames) = mpsc::channel(16);
    std::thread::spawn(move || {
        Frames::new(BufReader::new(input)).try_for_each(|frame| sender.blocking_send(frame).ok())
    });
    frames
}
