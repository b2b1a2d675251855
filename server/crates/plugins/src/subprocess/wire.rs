//! What belay and its worker say to each other: frames of a length, a process's id, a kind and a body.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

/// The size of one read of output.
pub const CHUNK: usize = 64 << 10;
/// Output that a process may have sent and belay not yet taken. Past that it is not read, so one
/// neglected process neither fills memory nor holds up the others.
pub const WINDOW: usize = 4 * CHUNK;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// To the worker: a `Program`, as JSON.
    Spawn,
    Stdin,
    CloseStdin,
    Kill,
    /// Another `CHUNK` of output was taken.
    Taken,
    /// From the worker: the process runs. Id 0 is the worker itself.
    Started,
    /// Why it does not.
    Failed,
    Stdout,
    Stderr,
    /// An `Exit` and an optional `Touched`, as a JSON array.
    Exited,
}

const KINDS: [Kind; 10] = {
    use Kind::*;
    [
        Spawn, Stdin, CloseStdin, Kill, Taken, Started, Failed, Stdout, Stderr, Exited,
    ]
};
const HEADER: usize = 5;

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub id: u32,
    pub kind: Kind,
    pub body: Bytes,
}

impl Frame {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).trim().into()
    }
}

pub fn encode(id: u32, kind: Kind, body: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(4 + HEADER + body.len());
    frame.put_u32((HEADER + body.len()) as u32);
    frame.put_u32(id);
    frame.put_u8(kind as u8);
    frame.put_slice(body);
    frame
}

/// Refuses a frame of more than 8 MB.
#[derive(Default)]
pub struct Frames(LengthDelimitedCodec);

impl Decoder for Frames {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Frame>> {
        let Some(mut body) = self.0.decode(input)?.map(BytesMut::freeze) else {
            return Ok(None);
        };
        let id = body.try_get_u32()?;
        let kind = *KINDS
            .get(usize::from(body.try_get_u8()?))
            .ok_or_else(|| io::Error::other("unknown kind of frame"))?;
        Ok(Some(Frame { id, kind, body }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_survives_any_split() {
        let stream = KINDS.map(|kind| encode(7, kind, b"body")).concat();
        for size in 1..20 {
            let (mut frames, mut input, mut seen) = (Frames::default(), BytesMut::new(), vec![]);
            for piece in stream.chunks(size) {
                input.put_slice(piece);
                seen.extend(std::iter::from_fn(|| frames.decode(&mut input).unwrap()));
            }
            let body = || Bytes::from("body");
            assert_eq!(
                seen,
                KINDS.map(|kind| Frame {
                    id: 7,
                    kind,
                    body: body()
                })
            );
        }
    }

    #[test]
    fn bad_frames_are_errors() {
        for bad in [&b"\0\0\0\x01x"[..], b"\0\0\0\x05\0\0\0\x01\xff", b"text"] {
            assert!(Frames::default().decode(&mut bad.into()).is_err());
        }
    }
}
