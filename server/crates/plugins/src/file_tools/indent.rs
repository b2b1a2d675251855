//! Matches text that differs from the file only in indentation, and indents its replacement as the
//! file does. All text here has LF endings.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use super::replace::overlapping;

/// The spaces that a tab is taken for when the match does not tell.
const TAB: usize = 4;

/// Each line's indentation and the rest of it.
fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(|&byte| byte == b'\n')
        .map(|line| line.split_at(line.iter().take_while(|byte| b" \t".contains(byte)).count()))
}

/// The first few places where `old` is, indentation aside. Each starts where a line does.
pub fn find(text: &[u8], old: &str) -> Vec<Range<usize>> {
    if old.trim().is_empty() {
        return Vec::new();
    }
    // A match that starts with a line break starts at the end of the line before.
    if let Some(rest) = old
        .strip_prefix('\n')
        .filter(|rest| !rest.starts_with('\n'))
    {
        let spans = find(text, rest).into_iter();
        return spans
            .filter_map(|span| Some(span.start.checked_sub(1)?..span.end))
            .collect();
    }
    let bare = |text| -> Vec<u8> {
        let rests = lines(text).flat_map(|(_, rest)| [b"\n", rest]);
        rests.flatten().copied().collect()
    };
    let (haystack, needle) = (bare(text), bare(old.as_bytes()));
    let count = old.split('\n').count();
    let (last_indent, last) = lines(old.as_bytes()).last().unwrap_or_default();
    let span = |at: usize| {
        let first = memchr::memchr_iter(b'\n', &haystack[..at]).count();
        let length = |(indent, rest): (&[u8], &[u8])| indent.len() + rest.len() + 1;
        let start_of = |line| lines(text).take(line).map(length).sum::<usize>();
        let indent = match last_indent.is_empty() && last.is_empty() {
            true => 0,
            false => lines(text)
                .nth(first + count - 1)
                .map_or(0, |it| it.0.len()),
        };
        start_of(first)..start_of(first + count - 1) + indent + last.len()
    };
    overlapping(&haystack, &needle)
        .into_iter()
        .map(span)
        .collect()
}

/// `new`, indented as `found` is rather than as `old` is.
pub fn adapt(found: &[u8], old: &str, new: &str) -> Vec<u8> {
    // A line that stays keeps its own indentation, whatever its neighbours have.
    let mut kept: HashMap<_, VecDeque<&[u8]>> = HashMap::new();
    let mut levels = BTreeMap::new();
    let mut sent_with = None;
    for (sent, (actual, _)) in lines(old.as_bytes()).zip(lines(found)) {
        kept.entry(sent).or_default().push_back(actual);
        if !sent.1.is_empty() {
            levels.insert(sent.0.len(), actual);
            sent_with = sent_with.or(sent.0.first());
        }
    }
    // A first line sent without indentation may just be copied from its first word on.
    if levels.len() > 1
        && lines(old.as_bytes())
            .skip(1)
            .all(|it| !it.0.is_empty() || it.1.is_empty())
    {
        levels.remove(&0);
    }
    let file_has = levels.values().find_map(|indent| indent.first());
    let mut first = lines(found)
        .next()
        .map(|it| it.0)
        .filter(|_| !old.starts_with([' ', '\t']));
    let adapted = lines(new.as_bytes()).map(|(indent, rest)| {
        let flush_first = first
            .take()
            .filter(|_| indent.is_empty() && !rest.is_empty());
        let same = kept.get_mut(&(indent, rest)).and_then(VecDeque::pop_front);
        let in_files_style =
            sent_with.is_some() && sent_with != file_has && indent.first() == file_has;
        let indent = match same.or(flush_first) {
            Some(actual) => actual.to_vec(),
            None if rest.is_empty() && indent.is_empty() || in_files_style => indent.to_vec(),
            None => translate(indent, &levels, file_has.or(indent.first())),
        };
        [&indent, rest].concat()
    });
    adapted.collect::<Vec<_>>().join(&b'\n')
}

/// The file's form of `sent`, given its forms of the widths that the model sent in the match.
fn translate(sent: &[u8], levels: &BTreeMap<usize, &[u8]>, fill: Option<&u8>) -> Vec<u8> {
    let below = levels.range(..=sent.len()).next_back();
    let (Some((&width, &base)), Some(&fill)) = (below.or(levels.first_key_value()), fill) else {
        return sent.to_vec();
    };
    let mut ends = levels.iter().map(|(&width, actual)| (width, actual.len()));
    // So many of the model's characters make so many of the file's.
    let (per, count) = match (ends.next(), ends.next_back()) {
        (Some(low), Some(high)) if high.1 > low.1 => (high.0 - low.0, high.1 - low.1),
        _ if sent.first().is_none_or(|&byte| byte == fill) && !sent.is_empty() => (1, 1),
        _ if width > 0 && !base.is_empty() && (fill == b'\t' || !sent.is_empty()) => {
            (width, base.len())
        }
        _ if fill == b'\t' => (TAB, 1),
        _ if sent.is_empty() => (1, 1),
        _ => (1, TAB),
    };
    let steps = sent.len().abs_diff(width) * count;
    if sent.len() < width {
        return base[..base.len().saturating_sub(steps.div_ceil(per))].to_vec();
    }
    // What is left over is alignment, as of the stars in a block comment.
    let aligned = if fill == b'\t' {
        steps % per / count
    } else {
        0
    };
    [base, &vec![fill; steps / per], &vec![b' '; aligned]].concat()
}
