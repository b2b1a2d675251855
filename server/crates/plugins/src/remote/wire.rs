//! Messages over one pair of byte streams.
//!
//! A message is JSON and then raw bytes. It travels in frames of a length, its call's id, a flag for
//! the last frame, and a piece. The calls take turns frame by frame, so a large file holds up no other
//! call. Frames with id 0 are heartbeats, which an end sends whenever it has nothing else to say.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

const PIECE: usize = 32 << 10;
const MAX_MESSAGE: usize = 256 << 20;
const HEARTBEAT: u32 = 0;
/// Heartbeats in the time that the other end waits for one.
const BEATS: u32 = 6;

pub struct Message {
    pub id: u32,
    head: Bytes,
    pub body: Bytes,
}

impl Message {
    pub fn head<T: DeserializeOwned>(&self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.head)?)
    }
}

/// The stream closes when the last copy is dropped.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<(u32, Bytes)>);

impl Outbox {
    /// `silence` is how long the other end waits for a sign of life.
    pub fn new(output: impl AsyncWrite + Send + Unpin + 'static, silence: Duration) -> Self {
        let (sender, messages) = mpsc::unbounded_channel();
        tokio::spawn(write(output, messages, silence / BEATS));
        Self(sender)
    }

    /// Fails only for a value that has no JSON. That the link is gone shows at the [`Inbox`].
    pub fn send(&self, id: u32, head: &impl Serialize, body: &[u8]) -> io::Result<()> {
        let head = serde_json::to_vec(head)?;
        let message = [&(head.len() as u32).to_be_bytes(), &head[..], body].concat();
        self.0.send((id, message.into())).ok();
        Ok(())
    }
}

async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut messages: mpsc::UnboundedReceiver<(u32, Bytes)>,
    beat: Duration,
) -> io::Result<()> {
    let mut calls: VecDeque<(u32, VecDeque<Bytes>)> = VecDeque::new();
    loop {
        if calls.is_empty() {
            let first = timeout(beat, messages.recv()).await;
            let Some((id, message)) = first.unwrap_or(Some((HEARTBEAT, Bytes::new()))) else {
                return Ok(());
            };
            calls.push_back((id, [message].into()));
        }
        while let Ok((id, message)) = messages.try_recv() {
            match calls.iter_mut().find(|call| call.0 == id) {
                Some(call) => call.1.push_back(message),
                None => calls.push_back((id, [message].into())),
            }
        }
        let mut frames = Vec::new();
        for (id, queue) in &mut calls {
            let piece = PIECE.min(queue[0].len());
            let piece = queue[0].split_to(piece);
            frames.put_u32(5 + piece.len() as u32);
            frames.put_u32(*id);
            frames.put_u8(queue.pop_front_if(|rest| rest.is_empty()).is_some().into());
            frames.put_slice(&piece);
        }
        calls.retain(|call| !call.1.is_empty());
        output.write_all(&frames).await?;
        output.flush().await?;
    }
}

pub struct Inbox<R> {
    input: R,
    /// Longer than this without a byte is an error.
    pub silence: Duration,
    heard: Instant,
    received: BytesMut,
    frames: LengthDelimitedCodec,
    unfinished: HashMap<u32, BytesMut>,
    unfinished_bytes: usize,
}

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(input: R, silence: Duration) -> Self {
        Self {
            input,
            silence,
            heard: Instant::now(),
            received: BytesMut::new(),
            frames: LengthDelimitedCodec::new(),
            unfinished: HashMap::new(),
            unfinished_bytes: 0,
        }
    }

    /// Safe to cancel. The end of the stream is an error too.
    pub async fn next(&mut self) -> io::Result<Message> {
        loop {
            while let Some(frame) = self.frames.decode(&mut self.received)? {
                if let Some(message) = self.add(frame)? {
                    return Ok(message);
                }
            }
            self.received.reserve(2 * PIECE);
            let read = self.input.read_buf(&mut self.received);
            match timeout_at(self.heard + self.silence, read).await {
                Ok(Ok(0)) => return Err(io::Error::other("it closed")),
                Ok(read) => self.heard = read.map(|_| Instant::now())?,
                Err(_) => {
                    let ms = self.silence.as_millis();
                    let why = format!("it was silent for {ms} ms");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, why));
                }
            }
        }
    }

    fn add(&mut self, mut frame: BytesMut) -> io::Result<Option<Message>> {
        let (id, last) = (frame.try_get_u32()?, frame.try_get_u8()? == 1);
        if id == HEARTBEAT {
            return Ok(None);
        }
        self.unfinished_bytes += frame.len();
        if self.unfinished_bytes > MAX_MESSAGE {
            return Err(io::Error::other("it sent more than 256 MB at once"));
        }
        let mut message = self.unfinished.remove(&id).unwrap_or_default();
        message.extend_from_slice(&frame);
        if !last {
            self.unfinished.insert(id, message);
            return Ok(None);
        }
        self.unfinished_bytes -= message.len();
        let mut body = message.freeze();
        let size = body.try_get_u32()? as usize;
        let head = body.split_to(size.min(body.len()));
        Ok(Some(Message { id, head, body }))
    }
}

#[cfg(test)]
#[tokio::test]
async fn a_small_message_passes_a_large_one_and_each_call_keeps_its_order() {
    let ((ours, theirs), long) = (tokio::io::duplex(777), Duration::from_secs(90));
    let (outbox, mut inbox) = (Outbox::new(ours, long), Inbox::new(theirs, long));
    let large = Vec::from_iter((0..10 * PIECE).map(|at| (at % 251) as u8));
    let sent = [
        (1, "large", &large[..]),
        (1, "next", b""),
        (2, "small", b"x"),
    ];
    for (id, head, body) in sent {
        outbox.send(id, &head, body).unwrap();
    }
    drop(outbox);
    for (id, head, body) in [sent[2], sent[0], sent[1]] {
        let message = inbox.next().await.unwrap();
        assert_eq!(message.head::<String>().unwrap(), head);
        assert!(message.id == id && message.body == body);
    }
    assert!(inbox.next().await.is_err());
}
