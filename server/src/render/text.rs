//! Keeps text from models, tools and files from acting on a terminal. What would act is spelled out.

use std::borrow::Cow;

/// Running text: it keeps its tabs and line ends.
pub fn prose(text: &str) -> Cow<'_, str> {
    // A CRLF may be split over two chunks, so a carriage return is dropped and not spelled out.
    let acts = |c: char| c.is_control() && c != '\n' && c != '\t';
    replace(text, acts, |c| match c {
        '\r' => String::new(),
        c => c.escape_default().to_string(),
    })
}

/// One line that reads in the order in which it is written, as a command that is up for approval must.
pub fn line(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let acts = |c: char| (c.is_control() && c != '\t') || reorders(c);
    replace(text, acts, |c| c.escape_default().to_string())
}

/// The same JSON value, with escapes for the control characters that JSON lets stand.
pub fn json(text: &str) -> Cow<'_, str> {
    let acts = |c| matches!(c, '\u{7f}'..='\u{9f}');
    replace(text, acts, |c| format!("\\u{:04x}", c as u32))
}

/// The start of the first line, with an ellipsis if there is more.
pub fn shorten(text: &str, limit: usize) -> String {
    let text = text.trim();
    let first = text.lines().next().unwrap_or_default();
    let mut short: String = first.chars().take(limit).collect();
    if short.len() < text.len() {
        short.push('…');
    }
    short
}

fn replace(text: &str, acts: impl Fn(char) -> bool, by: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&acts) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match acts(c) {
            true => safe.push_str(&by(c)),
            false => safe.push(c),
        }
    }
    safe.into()
}
