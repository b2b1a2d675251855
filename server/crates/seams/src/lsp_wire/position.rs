//! LSP positions in the agreed encoding, and their places in a rope. Each step takes O(log n).

use gen_lsp_types::Position;
use ropey::{Rope, RopeSlice};

/// What a position's `character` counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Encoding {
    Utf8,
    #[default]
    Utf16,
    Utf32,
}

impl Encoding {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Utf8, Self::Utf16, Self::Utf32]
            .into_iter()
            .find(|encoding| encoding.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "utf-8",
            Self::Utf16 => "utf-16",
            Self::Utf32 => "utf-32",
        }
    }

    /// The index of the character at a position. One past its line's end means that end, one past
    /// the last line means the text's end, and one inside a character means its start.
    pub fn char_at(self, text: &Rope, position: Position) -> usize {
        let index = position.line as usize;
        let Some(line) = text.get_line(index).map(without_ending) else {
            return text.len_chars();
        };
        let units = (position.character as usize).min(self.len(line));
        text.line_to_char(index)
            + match self {
                Self::Utf8 => line.byte_to_char(units),
                Self::Utf16 => line.utf16_cu_to_char(units),
                Self::Utf32 => units,
            }
    }

    /// The position of a character. No position lies inside a line ending or past the text.
    pub fn position(self, text: &Rope, char: usize) -> Position {
        let char = char.min(text.len_chars());
        let index = text.char_to_line(char);
        let line = without_ending(text.line(index));
        let column = (char - text.line_to_char(index)).min(line.len_chars());
        Position::new(index as u32, self.len(line.slice(..column)) as u32)
    }

    fn len(self, text: RopeSlice) -> usize {
        match self {
            Self::Utf8 => text.len_bytes(),
            Self::Utf16 => text.len_utf16_cu(),
            Self::Utf32 => text.len_chars(),
        }
    }
}

fn without_ending(line: RopeSlice) -> RopeSlice {
    let backwards = line.chars_at(line.len_chars()).reversed();
    let ending = backwards.take_while(|c| matches!(c, '\r' | '\n')).count();
    line.slice(..line.len_chars() - ending)
}

#[cfg(test)]
#[test]
fn positions_count_units_and_stay_inside_the_text() {
    let text = Rope::from("a😀内b\r\nc\u{2028}d\re");
    for (encoding, column) in [
        (Encoding::Utf8, 8),
        (Encoding::Utf16, 4),
        (Encoding::Utf32, 3),
    ] {
        let at = |line, character| encoding.char_at(&text, Position::new(line, character));
        assert_eq!(encoding.position(&text, 3), Position::new(0, column));
        assert_eq!(
            [at(0, column), at(0, 99), at(2, 0), at(9, 0)],
            [3, 4, 10, 11]
        );
        assert_eq!(encoding.position(&text, 5), Position::new(0, column + 1));
        assert_eq!(encoding.position(&text, 99), Position::new(2, 1));
    }
    assert_eq!(Encoding::Utf16.char_at(&text, Position::new(0, 2)), 1);
}
