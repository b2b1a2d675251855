//! Texts as lists of lines, cut where LSP cuts them, and the differences between two such lists.

use std::ops::Range;
use std::time::Instant;

use similar::{Algorithm, DiffTag, DiffableStr};

use crate::text::PATIENCE;

pub type Lines<'a> = [&'a [u8]];

/// Each line keeps its ending.
pub fn split(text: &[u8]) -> Vec<&[u8]> {
    text.tokenize_lines()
}

/// Lines without their endings, which editors add and convert of their own accord.
pub fn bare(text: &[u8]) -> Vec<&[u8]> {
    split(text).into_iter().map(without_ending).collect()
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

fn ending(line: &[u8]) -> &[u8] {
    &line[without_ending(line).len()..]
}

/// `old` with the endings of `now`, if somebody has converted the lines `new` to those.
pub fn conform(old: &[u8], new: &[u8], now: &Lines) -> Option<Vec<u8>> {
    let (was, is) = (ending(split(new).first()?), ending(now.first()?));
    let converted = |line| match ending(line) == was {
        true => [without_ending(line), is].concat(),
        false => line.to_vec(),
    };
    (was != is && !was.is_empty() && !is.is_empty())
        .then(|| split(old).into_iter().flat_map(converted).collect())
}

/// Joins lines. One that ended its text, and no longer does, gets an ending.
pub fn join(lines: &Lines) -> Vec<u8> {
    let crlf = lines.iter().any(|line| line.ends_with(b"\r\n"));
    let mut text = Vec::new();
    for line in lines {
        if !matches!(text.last(), None | Some(b'\n' | b'\r')) {
            text.extend(if crlf { &b"\r\n"[..] } else { b"\n" });
        }
        text.extend(*line);
    }
    text
}

/// The lines `old` of one text gave way to the lines `new` of another.
#[derive(Clone, Debug)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// In order, and no two of them adjoin.
pub fn edits(old: &Lines, new: &Lines) -> Vec<Edit> {
    let (start, end) = shared_ends(old, new);
    let ops = similar::capture_diff_deadline(
        Algorithm::Myers,
        old,
        start..old.len() - end,
        new,
        start..new.len() - end,
        Some(Instant::now() + PATIENCE),
    );
    let (mut edits, mut at) = (Vec::<Edit>::new(), (start, start));
    for op in ops {
        let to = (at.0 + op.old_range().len(), at.1 + op.new_range().len());
        match edits.last_mut() {
            _ if op.tag() == DiffTag::Equal => {}
            Some(last) if last.old.end == at.0 => (last.old.end, last.new.end) = to,
            _ => edits.push(Edit {
                old: at.0..to.0,
                new: at.1..to.1,
            }),
        }
        at = to;
    }
    edits
}

/// Where a line that comes after all of `edits` ends up.
pub fn shifted(line: usize, edits: &[Edit]) -> usize {
    edits
        .last()
        .map_or(line, |last| line + last.new.end - last.old.end)
}

/// How many items two lists share at their start, and of the rest at their end.
pub fn shared_ends<T: PartialEq>(a: &[T], b: &[T]) -> (usize, usize) {
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let from_end = a[start..].iter().rev().zip(b[start..].iter().rev());
    (start, from_end.take_while(|(a, b)| a == b).count())
}

/// Where `part`, which is not empty, first stands in `whole`.
pub fn find(whole: &Lines, part: &Lines) -> Option<usize> {
    whole.windows(part.len().max(1)).position(|it| it == part)
}
