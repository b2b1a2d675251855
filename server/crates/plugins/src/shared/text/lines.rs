//! A file's lines as the model reads them, in bounded memory.

use std::io::{self, BufRead, Read};

use belay_seams::{LineRange, Lines};

use super::{Encoding, is_binary};

const CUT: &str = " [line cut]\n";
/// The most bytes of a line that a match shows.
const SHOWN: usize = 300;

/// Lines of a file that is in memory.
pub fn lines_of(file: &[u8], range: LineRange) -> io::Result<Lines> {
    let body = Encoding::decode(file);
    let unended = body.last().is_some_and(|&last| last != b'\n');
    Ok(Lines {
        hash: Some(belay_seams::hash(file)),
        total: Some(memchr::memchr_iter(b'\n', &body).count() as u64 + u64::from(unended)),
        ..stream_lines(&*body, range)?
    })
}

/// Lines of UTF-8, read no further than the range needs.
pub fn stream_lines(mut reader: impl BufRead, range: LineRange) -> io::Result<Lines> {
    if is_binary(reader.fill_buf()?) {
        return Err(io::Error::other("it is a binary file, not text"));
    }
    for _ in 1..range.first {
        if reader.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut lines, mut bytes) = (Lines::default(), Vec::new());
    while !reader.fill_buf()?.is_empty() {
        bytes.clear();
        // The slack holds a line ending, or the rest of a character that straddles the limit.
        let most = range.max_line_bytes as u64 + 4;
        reader.by_ref().take(most).read_until(b'\n', &mut bytes)?;
        let decoded = String::from_utf8_lossy(&bytes);
        let (line, mut ending) = match decoded.strip_suffix('\n') {
            Some(line) => (line.strip_suffix('\r').unwrap_or(line), "\n"),
            None => (&*decoded, ""),
        };
        let kept = &line[..line.floor_char_boundary(range.max_line_bytes)];
        let full = lines.count > 0 && lines.text.len() + kept.len() > range.max_bytes;
        if full || lines.count == range.max_lines {
            lines.more = true;
            break;
        }
        if kept.len() < line.len() {
            if ending.is_empty() {
                reader.skip_until(b'\n')?;
            }
            (lines.cut, ending) = (true, CUT);
        }
        lines.text.extend([kept, ending]);
        lines.count += 1;
    }
    Ok(lines)
}

/// A line, or of a long one the part around the byte that `place` finds.
pub fn around(line: &[u8], place: impl FnOnce() -> usize) -> String {
    let line = line.trim_ascii_end();
    if line.len() <= SHOWN {
        return String::from_utf8_lossy(line).into_owned();
    }
    let start = place().min(line.len()).saturating_sub(SHOWN / 3);
    let end = line.len().min(start + SHOWN);
    let text = String::from_utf8_lossy(&line[start..end]);
    let dots = |cut| if cut { "…" } else { "" };
    let whole_characters = text.trim_matches(char::REPLACEMENT_CHARACTER);
    [dots(start > 0), whole_characters, dots(end < line.len())].concat()
}
