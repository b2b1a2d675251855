//! Server-sent events through each dialect's decoder: no input makes them panic, and an answer does not
//! depend on where the network splits the bytes.

#![no_main]

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use belay_plugins::{Chat, Messages, Responses, decode_stream};
use belay_seams::{Answer, Dialect};
use bytes::Bytes;

fn decode(bytes: &[u8], piece: usize) -> Option<Answer> {
    let dialect = [&Chat as &dyn Dialect, &Responses, &Messages][bytes.len() % 3];
    let pieces = bytes.chunks(piece).map(Bytes::copy_from_slice).map(Ok);
    let mut deltas = |_, _: &str| {};
    let mut answer = pin!(decode_stream(
        futures::stream::iter(pieces),
        dialect.decoder(),
        &mut deltas
    ));
    loop {
        if let Poll::Ready(answer) = answer
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            return answer.ok();
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (whole, split) = (
        decode(bytes, usize::MAX),
        decode(bytes, 1 + bytes.len() % 7),
    );
    // A broken line may take the events of its own piece with it, and a call may get a random id.
    if let (Some(whole), Some(split)) = (whole, split) {
        assert_eq!(whole.message.text, split.message.text);
    }
});
