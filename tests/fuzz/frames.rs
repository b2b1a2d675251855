//! The LSP frame reader: no input makes it panic, and a well-framed body costs no other frame.

#![no_main]

use belay_lsp::{Frame, Frames};

fn framed(body: &[u8]) -> Vec<u8> {
    let head = format!("Content-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Frames::new(bytes).for_each(drop);

    let input = [
        framed(bytes),
        framed(br#"{"jsonrpc":"2.0","method":"next"}"#),
    ]
    .concat();
    let frames: Vec<_> = Frames::new(&input[..]).collect();
    assert!(
        matches!(&frames[..], [_, Frame::Request(next)] if next.method() == "next"),
        "{frames:?}"
    );
});
