//! Pure functions on a file's content, which several plugins share. This is no plugin.

mod diff;
mod encoding;
mod escapes;
mod lines;

pub use diff::{Diff, PATIENCE, diff, first_lines, for_card, merge};
pub use encoding::{Encoding, is_binary, of_config};
pub use escapes::Escapes;
pub use lines::{around, lines_of, stream_lines};

/// A number with its noun, such as `1 match` or `2 matches`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The words of a text, with one space between them.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
