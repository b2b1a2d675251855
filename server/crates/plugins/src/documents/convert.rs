//! Between a file's bytes and a buffer's text. Editors hide a byte order mark, even out line
//! endings, and may add a final newline.

use std::ops::Range;

use ropey::Rope;
use similar::{DiffTag, TextDiff};

use crate::text::{Encoding, PATIENCE};

const BOM: char = '\u{feff}';

/// Nothing for a file that is not Unicode, as only the editor knows how it read that.
pub fn decode(file: &[u8]) -> Option<String> {
    String::from_utf8(Encoding::decode_exact(file)?.into_owned()).ok()
}

pub fn encode(text: &str, encoding: Encoding) -> Vec<u8> {
    encoding.encode(text.strip_prefix(BOM).unwrap_or(text).as_bytes())
}

/// `text` as it would stand in a buffer that holds `like`.
pub fn conform(text: &str, like: &str) -> String {
    let (lines, crlf) = (like.matches('\n').count(), like.matches("\r\n").count());
    let mut text = text.to_owned();
    if like.ends_with('\n') && !text.ends_with('\n') && !text.is_empty() {
        text.push('\n');
    }
    if lines > 0 && (crlf == 0 || crlf == lines) {
        text = text.replace("\r\n", "\n");
        if crlf > 0 {
            text = text.replace('\n', "\r\n");
        }
    }
    if like.starts_with(BOM) && !text.starts_with(BOM) {
        text.insert(0, BOM);
    }
    text
}

/// `text`, and what an editor that always ends the last line makes of it.
pub fn spellings(text: &str) -> Vec<Rope> {
    let mut all = vec![Rope::from(text)];
    if !text.ends_with('\n') {
        let mut ended = all[0].clone();
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        ended.insert(ended.len_chars(), ending);
        all.push(ended);
    }
    all
}

/// Small replacements, so that cursors and marks stay where they are. Ranges count characters.
pub fn edits(before: &str, after: &str) -> Vec<(Range<usize>, String)> {
    // Text inserted after the final newline gets one more from Neovim, so it goes ahead of that.
    let crlf = before.ends_with("\r\n") || after.ends_with("\r\n");
    let last = if crlf { "\r\n" } else { "\n" };
    let bodies = before.strip_suffix(last).zip(after.strip_suffix(last));
    let (before, after) = bodies.unwrap_or((before, after));
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(before, after);
    let (mut edits, mut at) = (Vec::new(), 0);
    for op in diff.ops() {
        let old: String = op.old_range().filter_map(|i| diff.old_slice(i)).collect();
        let end = at + old.chars().count();
        if op.tag() != DiffTag::Equal {
            let new: String = op.new_range().filter_map(|i| diff.new_slice(i)).collect();
            let (old, new) = (Vec::from_iter(old.chars()), Vec::from_iter(new.chars()));
            // No position lies between CR and LF, so the trimming passes neither.
            let same = |(a, b): &(&char, &char)| a == b && !matches!(a, '\r' | '\n');
            let head = old.iter().zip(&new).take_while(same).count();
            let (old, new) = (&old[head..], &new[head..]);
            let ending = [&['\r', '\n'][..], &['\n']]
                .into_iter()
                .find(|ending| old.ends_with(ending) || new.ends_with(ending))
                .filter(|ending| old.ends_with(ending) && new.ends_with(ending))
                .map_or(0, <[char]>::len);
            let backwards = old.iter().rev().zip(new.iter().rev());
            let tail = ending + backwards.skip(ending).take_while(same).count();
            edits.push((
                at + head..end - tail,
                new[..new.len() - tail].iter().collect(),
            ));
        }
        at = end;
    }
    edits
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    })]
    #[test]
    fn edits_give_the_text_and_split_no_line_ending(
        before in "([ab😀\r\n]|\r\n){0,12}",
        after in "([ab😀\r\n]|\r\n){0,12}",
    ) {
        let old = Vec::from_iter(before.chars());
        let mut text = old.clone();
        for (range, new) in edits(&before, &after).into_iter().rev() {
            for at in [range.start, range.end] {
                assert!(!(old[..at].ends_with(&['\r']) && old[at..].starts_with(&['\n'])));
            }
            text.splice(range, new.chars());
        }
        assert_eq!(String::from_iter(text), after);
    }
}
