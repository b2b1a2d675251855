//! Swaps known keys for placeholders, and back.

use std::ops::Range;

use belay_protocol::Body;
use belay_seams::{ToolError, codes};
use serde_json::Value;

/// A shorter key could be ordinary text. A piece of a key is masked from this length too, since
/// tools cut long lines wherever they must.
const MIN_BYTES: usize = 16;
/// Any piece of `MIN_BYTES` holds one whole block.
const BLOCK: usize = MIN_BYTES / 2;
const OPENING: &str = "[masked-key:";

#[derive(Default)]
pub struct Masks(Vec<Mask>);

struct Mask {
    key: String,
    placeholder: String,
}

impl Masks {
    pub fn learn(&mut self, key: &str) {
        let key = key.trim();
        if key.len() >= MIN_BYTES && self.0.iter().all(|mask| mask.key != key) {
            let id = &blake3::hash(key.as_bytes()).to_hex()[..8];
            self.0.push(Mask {
                key: key.into(),
                placeholder: format!("{OPENING}{id}]"),
            });
            // One key may contain another.
            self.0
                .sort_by(|a, b| (b.key.len(), &b.key).cmp(&(a.key.len(), &a.key)));
        }
    }

    pub fn redact(&self, body: &mut Body) {
        if !self.0.is_empty()
            && let Ok(mut value) = serde_json::to_value(&*body)
            && self.walk(&mut value["data"])
            && let Ok(masked) = serde_json::from_value(value)
        {
            *body = masked;
        }
    }

    /// Returns whether anything was masked.
    fn walk(&self, value: &mut Value) -> bool {
        let each = |any: bool, item: &mut Value| self.walk(item) | any;
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().fold(false, each),
            Value::Object(map) => map.values_mut().fold(false, each),
            _ => false,
        }
    }

    pub fn mask(&self, text: &mut String) -> bool {
        if text.len() < MIN_BYTES || self.0.iter().all(|mask| mask.pieces(text).is_empty()) {
            return false;
        }
        // Whole keys go first, because two keys can share a long prefix.
        for mask in &self.0 {
            *text = text.replace(&mask.key, &mask.placeholder);
        }
        for mask in &self.0 {
            let (mut masked, mut done) = (String::new(), 0);
            for piece in mask.pieces(text) {
                if piece.start >= done {
                    masked.extend([&text[done..piece.start], OPENING, "part]"]);
                }
                done = done.max(piece.end);
            }
            *text = masked + &text[done..];
        }
        true
    }

    pub fn unfinished(&self, text: &str) -> usize {
        let begun = |mask: &Mask| {
            let key = mask.key.as_bytes();
            let ends_so = |&length: &usize| text.as_bytes().ends_with(&key[..length]);
            (1..key.len()).rfind(ends_so).unwrap_or(0)
        };
        match self.0.iter().any(|mask| text.ends_with(&mask.key)) {
            true => 0,
            false => self.0.iter().map(begun).max().unwrap_or(0),
        }
    }

    pub fn restore(&self, text: &str, file: &str) -> Result<String, ToolError> {
        let own = self
            .0
            .iter()
            .filter(|mask| text.contains(&mask.placeholder) && file.contains(&mask.key));
        let restored = own.fold(text.to_owned(), |text, mask| {
            text.replace(&mask.placeholder, &mask.key)
        });
        let mut left = restored
            .match_indices(OPENING)
            .filter_map(|(at, _)| restored[at..].split_inclusive(']').next());
        match left.find(|placeholder| !file.contains(placeholder)) {
            None => Ok(restored),
            Some(_) => Err(ToolError::new(
                codes::DENIED,
                "The text holds a placeholder for a secret that is not in this file. A secret can \
                 only stay in the file that has it; leave those lines alone.",
            )),
        }
    }
}

impl Mask {
    /// Where `text` holds at least `MIN_BYTES` of the key, in order.
    fn pieces(&self, text: &str) -> Vec<Range<usize>> {
        let (key, bytes) = (self.key.as_bytes(), text.as_bytes());
        let mut pieces: Vec<Range<usize>> = Vec::new();
        for (number, block) in key.as_chunks::<BLOCK>().0.iter().enumerate() {
            for at in memchr::memmem::find_iter(bytes, block) {
                let (before, after) = key.split_at(number * BLOCK);
                let back = before
                    .iter()
                    .rev()
                    .zip(bytes[..at].iter().rev())
                    .take_while(|(a, b)| a == b)
                    .count();
                let ahead = after
                    .iter()
                    .zip(&bytes[at..])
                    .take_while(|(a, b)| a == b)
                    .count();
                if back + ahead >= MIN_BYTES {
                    pieces.push(
                        text.floor_char_boundary(at - back)..text.ceil_char_boundary(at + ahead),
                    );
                }
            }
        }
        pieces.sort_by_key(|piece| piece.start);
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "sk-0123456789abcdefghijklmnopqrstuv";

    fn masks() -> Masks {
        let mut masks = Masks::default();
        masks.learn(KEY);
        masks
    }

    #[test]
    fn no_long_piece_of_a_key_survives() {
        for start in 0..=KEY.len() - MIN_BYTES {
            for end in start + MIN_BYTES..=KEY.len() {
                let mut text = format!("内{} and {0}.", &KEY[start..end]);
                assert!(masks().mask(&mut text));
                assert!(
                    text.starts_with(&format!("内{OPENING}")) && text.ends_with("]."),
                    "{text}"
                );
                assert_eq!(text.matches(OPENING).count(), 2, "{text}");
            }
        }
    }

    #[test]
    fn a_stream_cut_anywhere_holds_back_the_start_of_a_key() {
        let text = format!("see {KEY}!");
        for cut in 5..4 + KEY.len() {
            assert_eq!(masks().unfinished(&text[..cut]), cut - 4);
        }
        assert_eq!(masks().unfinished(&text), 0);
    }
}
