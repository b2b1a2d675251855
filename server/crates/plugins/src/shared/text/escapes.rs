//! A program's output without its terminal escapes.

use anstream::adapter::StripBytes;

/// Strips a stream, however it is split. An escape ends with its line at the latest, or one that is
/// never closed would swallow all later output.
#[derive(Default)]
pub struct Escapes(StripBytes);

impl Escapes {
    pub fn strip(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(bytes.len());
        for (at, line) in bytes.split(|it| *it == b'\n').enumerate() {
            if at > 0 {
                *self = Self::default();
                plain.push(b'\n');
            }
            self.0.strip_next(line).for_each(|it| plain.extend(it));
        }
        plain
    }
}

#[test]
fn an_open_escape_ends_with_its_line() {
    for escape in ["]0;t", "_x", "Px", "^x", "Xx", "[1", "", "]0;t\x07"] {
        let output = format!("a\x1b{escape}\n\x1b[31mé\x1b[0m\n");
        for size in 1..=output.len() {
            let mut escapes = Escapes::default();
            let chunks = output.as_bytes().chunks(size);
            let plain = Vec::from_iter(chunks.flat_map(|it| escapes.strip(it)));
            assert_eq!(plain, "a\né\n".as_bytes(), "{escape:?} by {size}");
        }
    }
}
