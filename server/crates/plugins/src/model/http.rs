//! Posts a request body and feeds the server-sent events of the response to a decoder.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use belay_protocol::FailureKind::{Refused, Transient, Unreachable};
use belay_seams::{Answer, Decoder, Deltas, ModelError};
use belay_session::RequestBody;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http_body::{Frame, SizeHint};
use reqwest::{Response, Url, header};
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use crate::http_client::{CONNECT_TIMEOUT, root_cause};
use crate::provider_error;

const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// In pieces, which are mostly one event each.
const READ_AHEAD: usize = 64;

impl Client {
    pub async fn stream(
        &self,
        url: Url,
        headers: Vec<(&'static str, String)>,
        body: RequestBody,
        decoder: Box<dyn Decoder>,
        deltas: Deltas<'_>,
    ) -> Result<Answer, ModelError> {
        let server = url.origin().ascii_serialization();
        let client = self.for_url(&url);
        let client =
            client.map_err(|why| ModelError::new(Refused, format!("cannot set up HTTP: {why}")))?;
        let mut request = client
            .post(url)
            .header(header::CONTENT_TYPE, "application/json");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let pieces = Pieces {
            length: body.start.bytes,
            rest: body.pieces.into_iter(),
        };
        let response = request
            .body(reqwest::Body::wrap(pieces))
            .send()
            .await
            .map_err(|error| {
                let why = root_cause(&error);
                match (error.is_connect(), error.is_builder()) {
                    (true, _) if why.contains("certificate") => ModelError::new(
                        Refused,
                        format!("cannot trust {server}: {why}; if its authority is your own, set `model.ca_file`"),
                    ),
                    (true, _) => ModelError::new(
                        Unreachable,
                        format!(
                            "cannot reach {server}: {why}; check that it runs, and `model.base_url`"
                        ),
                    ),
                    (_, true) => ModelError::new(
                        Refused,
                        format!("{why}; check the API key for stray characters"),
                    ),
                    _ => {
                        ModelError::new(Transient, format!("the request to {server} failed: {why}"))
                    }
                }
            })?;
        let content_type = response
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|v| v.to_str().ok());
        let no_stream =
            content_type.is_some_and(|kind| kind.contains("/json") || kind.contains("/html"));
        if !response.status().is_success() || no_stream {
            return Err(refusal(response).await);
        }
        decode(pieces_of(response), decoder, deltas).await
    }

    /// The status that a GET is answered with.
    pub async fn status_of(
        &self,
        url: Url,
        headers: Vec<(&'static str, String)>,
    ) -> Result<u16, String> {
        let mut request = self.for_url(&url)?.get(url).timeout(CONNECT_TIMEOUT);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let response = request.send().await.map_err(|error| root_cause(&error))?;
        Ok(response.status().as_u16())
    }
}

/// The connection hands over one piece each time that its reader is woken, and waking a turn is
/// costly. So a small task reads ahead, and the turn takes all that has come once that one waits.
fn pieces_of(mut response: Response) -> impl Stream<Item = std::io::Result<Bytes>> {
    let (sender, receiver) = tokio::sync::mpsc::channel(READ_AHEAD);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(piece) = response.chunk().await.transpose() {
            let piece = piece.map_err(|error| std::io::Error::other(root_cause(&error)));
            let failed = piece.is_err();
            if sender.send(piece).await.is_err() || failed {
                break;
            }
        }
    }));
    let batches = stream::unfold((receiver, reader), |(mut receiver, reader)| async {
        tokio::task::yield_now().await;
        let mut batch = Vec::new();
        let count = receiver.recv_many(&mut batch, READ_AHEAD).await;
        (count > 0).then(|| (stream::iter(batch), (receiver, reader)))
    });
    batches.flatten()
}

async fn refusal(mut response: Response) -> ModelError {
    let wait = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok());
    let retry_after = wait.and_then(provider_error::retry_after);
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let error = provider_error::classify(
        Some(response.status().as_u16()),
        &String::from_utf8_lossy(&body),
    );
    ModelError {
        retry_after,
        ..error
    }
}

/// Builds an answer from the bytes of an event stream, however they are split.
pub async fn decode(
    pieces: impl Stream<Item = std::io::Result<Bytes>>,
    mut decoder: Box<dyn Decoder>,
    deltas: Deltas<'_>,
) -> Result<Answer, ModelError> {
    let (received, event_start) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let bytes = pieces.map(|data| {
        let data = data?;
        let total = received.fetch_add(data.len(), Relaxed);
        match total > MAX_STREAM_BYTES || total - event_start.load(Relaxed) > MAX_EVENT_BYTES {
            true => Err(std::io::Error::other(
                "it is over the limit of 16 MB an event or 256 MB in all",
            )),
            false => Ok(data),
        }
    });
    // The parser drops a last event that lacks its blank line.
    let bytes = bytes.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = pin!(sse_stream::SseByteStream::new(bytes));
    while let Some(event) = events.next().await {
        event_start.store(received.load(Relaxed), Relaxed);
        match event {
            Ok(event) if decoder.event(event.data.as_deref().unwrap_or_default(), deltas)? => break,
            Ok(_) => {}
            Err(error) => {
                let broke = format!("the model's stream broke: {}", root_cause(&error));
                return decoder
                    .finish()
                    .map_err(|_| ModelError::new(Transient, broke));
            }
        }
    }
    // The connection is kept for the next request only if its body is read to the end.
    tokio::task::yield_now().await;
    decoder.finish()
}

/// A body of known length that is sent from the cache's own pieces.
struct Pieces {
    length: u64,
    rest: std::vec::IntoIter<Bytes>,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = self.rest.next();
        self.length -= piece.as_ref().map_or(0, |piece| piece.len() as u64);
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length)
    }
}
