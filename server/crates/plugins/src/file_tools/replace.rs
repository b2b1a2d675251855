//! Puts the model's text into a file's own form: its encoding, its mark and its line endings.
//!
//! The model sees UTF-8 with LF. Matching happens in that view, and splicing in the file's bytes.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Instant;

use belay_seams::{MAX_FILE, ToolError, codes};
use memchr::memmem;
use similar::{Algorithm, capture_diff_slices_deadline};

use super::indent;
use crate::text::{Encoding, PATIENCE};

const NO_MATCH: &str = "TOOL_NO_MATCH";
const AMBIGUOUS: &str = "TOOL_AMBIGUOUS";

/// The file with `old` replaced by `new`, and what the model should know of how that went.
pub fn replace(
    file: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<(Vec<u8>, Option<String>), ToolError> {
    let body = editable(file, new)?;
    let [old, new] = [old, new].map(|text| unmarked(file, text).replace("\r\n", "\n"));
    let invalid = |why| Err(ToolError::new(codes::INVALID_ARGUMENTS, why));
    if old.is_empty() {
        return invalid("old_string is empty. Give the text to replace, or use write.");
    } else if old == new {
        return invalid("old_string and new_string are the same.");
    }
    let view = LfView::of(&body);
    let mut spans: Vec<_> = match all {
        true => memmem::find_iter(&view.text, &old).collect::<Vec<_>>(),
        false => overlapping(&view.text, old.as_bytes()),
    }
    .into_iter()
    .map(|start| start..start + old.len())
    .collect();
    let exact = !spans.is_empty();
    if !exact {
        spans = indent::find(&view.text, &old);
    }
    let (new, note) = match &spans[..] {
        [] => return Err(no_match(&body, &old)),
        [_] if exact => (new.into_bytes(), None),
        [span] => (
            indent::adapt(&view.text[span.clone()], &old, &new),
            Some("The indentation differed; the file's was kept.".into()),
        ),
        _ if exact && all => (new.into_bytes(), Some(format!("{} places.", spans.len()))),
        _ => return Err(ambiguous(&view, &spans, exact)),
    };
    let (mut after, mut copied) = (Vec::with_capacity(body.len()), 0);
    for span in spans {
        let (start, end) = (view.original(span.start), view.original(span.end));
        after.extend(&body[copied..start]);
        after.extend(with_endings(
            &body[start..end],
            &new,
            view.ending_near(span.end),
        ));
        copied = end;
        if after.len() as u64 > MAX_FILE {
            let message = format!("it would be larger than the limit of {MAX_FILE} bytes.");
            return Err(ToolError::failed(message));
        }
    }
    after.extend(&body[copied..]);
    Ok((Encoding::of(file).encode(&after), note))
}

/// `content` in the form of the file that it replaces. Content that has CRLF keeps its own endings.
pub fn rewrite(file: &[u8], content: &str) -> Result<Vec<u8>, ToolError> {
    let (body, content) = (editable(file, content)?, unmarked(file, content));
    let after = match content.contains("\r\n") {
        true => content.into(),
        false => {
            let last = LfView::of(&body).ending_near(body.len());
            with_endings(&body, content.as_bytes(), last)
        }
    };
    Ok(Encoding::of(file).encode(&after))
}

/// The file's text, if putting `new` into it cannot save a lossy decoding.
fn editable<'a>(file: &'a [u8], new: &str) -> Result<Cow<'a, [u8]>, ToolError> {
    let body = Encoding::decode_exact(file)
        .ok_or_else(|| ToolError::failed("it is not valid UTF-16, so saving would damage it."))?;
    match is_lossy(&body, new) {
        true => Err(ToolError::failed(LOSSY)),
        false => Ok(body),
    }
}

const LOSSY: &str = "it has bytes that are not UTF-8, which you see as \u{fffd}. \
    Use edit on the text around them.";

fn is_lossy(body: &[u8], text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(body).is_err()
}

/// Keeps a file that has a byte order mark from getting a second one.
fn unmarked<'a>(file: &[u8], text: &'a str) -> &'a str {
    match Encoding::of(file) {
        Encoding::Plain => text,
        _ => text.trim_start_matches('\u{feff}'),
    }
}

/// Where the first few matches start. `aa` is in `aaa` twice, so it is no anchor there.
pub fn overlapping(text: &[u8], needle: &[u8]) -> Vec<usize> {
    let finder = memmem::Finder::new(needle);
    let next = |&last: &usize| Some(last + 1 + finder.find(text.get(last + 1..)?)?);
    std::iter::successors(finder.find(text), next)
        .take(5)
        .collect()
}

fn no_match(body: &[u8], old: &str) -> ToolError {
    let message = match is_lossy(body, old) {
        true => LOSSY,
        false => "old_string is not in it. Read the file, and copy the text exactly.",
    };
    ToolError::new(NO_MATCH, message)
}

fn ambiguous(view: &LfView, spans: &[Range<usize>], exact: bool) -> ToolError {
    let line = |span: &Range<usize>| (view.line_of(span.start) + 1).to_string();
    let lines = spans.iter().map(line).collect::<Vec<_>>().join(", ");
    let advice = match exact {
        true => "Add text from around it, or set replace_all.",
        false => "Copy the indentation exactly, or add text from around it.",
    };
    let message = format!("old_string matches more than once, as at lines {lines}. {advice}");
    ToolError::new(AMBIGUOUS, message)
}

/// A text with LF for each CRLF, and the way back.
struct LfView {
    text: Vec<u8>,
    /// Where each LF is in `text`.
    breaks: Vec<usize>,
    /// Those of `breaks` that had a CR.
    returns: Vec<usize>,
}

impl LfView {
    fn of(body: &[u8]) -> Self {
        let (mut text, mut breaks, mut returns) = (Vec::with_capacity(body.len()), vec![], vec![]);
        for (line, ending) in lines(body) {
            text.extend(line);
            if ending == b"\r\n" {
                returns.push(text.len());
            }
            if !ending.is_empty() {
                breaks.push(text.len());
                text.push(b'\n');
            }
        }
        Self {
            text,
            breaks,
            returns,
        }
    }

    /// An offset at an LF maps to ahead of its CR, so a span never splits the two.
    fn original(&self, offset: usize) -> usize {
        offset + self.returns.partition_point(|&at| at < offset)
    }

    fn line_of(&self, offset: usize) -> usize {
        self.breaks.partition_point(|&at| at < offset)
    }

    /// The ending of the line at `offset`, or else of the last line that has one.
    fn ending_near(&self, offset: usize) -> &'static [u8] {
        match self.breaks.get(self.line_of(offset)).or(self.breaks.last()) {
            Some(at) if self.returns.binary_search(at).is_ok() => b"\r\n",
            _ => b"\n",
        }
    }
}

/// Each line and its ending.
fn lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| {
        let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
        line.split_at(content.unwrap_or(line).len())
    })
}

/// `new`, where each line ends as the line of `old` that it keeps, replaces or follows does.
fn with_endings(old: &[u8], new: &[u8], otherwise: &[u8]) -> Vec<u8> {
    let (old_lines, endings): (Vec<_>, Vec<_>) = lines(old).unzip();
    let (new_lines, new_endings): (Vec<_>, Vec<_>) = lines(new).unzip();
    let mut chosen = vec![otherwise; new_lines.len()];
    if endings.iter().any(|&it| it != otherwise && !it.is_empty()) {
        let deadline = Some(Instant::now() + PATIENCE);
        for op in capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, deadline) {
            let from = op.old_range();
            for (nth, line) in op.new_range().enumerate() {
                let ending = endings[(from.start + nth).min(from.end.saturating_sub(1))];
                chosen[line] = if ending.is_empty() { otherwise } else { ending };
            }
        }
    }
    let mut text = Vec::with_capacity(new.len());
    for ((line, given), chosen) in new_lines.into_iter().zip(new_endings).zip(chosen) {
        text.extend(line);
        text.extend(if given.is_empty() { given } else { chosen });
    }
    text
}
