//! The C grammar loses a function whose head has macros, as in `static __init void *name(void) {`.
//! So the parser gets a copy in which each head is `T name(parameters)`, with every byte in its place.

use std::ops::Range;

use super::words::is_word;

/// A word with the parentheses that follow it.
struct Part {
    word: Range<usize>,
    end: usize,
}

pub fn simplify(text: &[u8]) -> Vec<u8> {
    let (mut copy, mut at) = (text.to_vec(), 0);
    while at < text.len() {
        if is_word(text[at]) {
            let (length, parts) = head(&text[at..]);
            if let Some(name) = name(&text[at..], &parts).filter(|it| it.word.start >= 2) {
                for blank in [at..at + name.word.start, at + name.end..at + length] {
                    let bytes = copy[blank].iter_mut();
                    bytes.filter(|it| **it != b'\n').for_each(|it| *it = b' ');
                }
                copy[at] = b'T';
            }
            at += length;
        }
        at += memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |it| it + 1);
    }
    copy
}

/// How far the text could be the head of a function, and its parts if it is one.
fn head(text: &[u8]) -> (usize, Vec<Part>) {
    let (mut parts, mut depth) = (Vec::<Part>::new(), 0);
    for (at, byte) in text.iter().enumerate() {
        let before = || text[..at].trim_ascii_end();
        match byte {
            b'(' if depth == 0 => {
                let length = before().iter().rev().take_while(|it| is_word(**it)).count();
                let word = before().len() - length..before().len();
                parts.push(Part { word, end: at });
                depth = 1;
            }
            b'(' => depth += 1,
            b')' if depth > 0 => {
                depth -= 1;
                parts.last_mut().into_iter().for_each(|it| it.end = at + 1);
            }
            b'{' if depth == 0 && before().ends_with(b")") => return (at, parts),
            b'*' | b',' | b'.' | b'[' | b']' => {}
            _ if is_word(*byte) || byte.is_ascii_whitespace() => {}
            _ => return (at, Vec::new()),
        }
    }
    (text.len(), Vec::new())
}

/// The last part with a type before it, which annotations after the parameters lack.
fn name<'a>(text: &[u8], parts: &'a [Part]) -> Option<&'a Part> {
    let before = |part: &Part| text[..part.word.start].trim_ascii_end();
    let is_no_function = |part: &Part| {
        let tags = ["struct", "union", "enum", "else"];
        let keywords = ["", "if", "for", "while", "switch"];
        let previous = before(part).rsplit(|it| !is_word(*it)).next();
        tags.iter().any(|it| previous == Some(it.as_bytes()))
            || keywords
                .map(str::as_bytes)
                .contains(&&text[part.word.clone()])
    };
    if parts.iter().any(is_no_function) {
        return None;
    }
    // Annotations mostly begin with two underscores, but so do some names.
    let plain = |part: &&Part| !text[part.word.clone()].starts_with(b"__");
    let typed = parts.iter().rfind(|it| !before(it).ends_with(b")"));
    let mut next = parts
        .iter()
        .skip_while(|it| typed.is_some_and(|typed| it.end < typed.end));
    next.find(plain).or(typed)
}
