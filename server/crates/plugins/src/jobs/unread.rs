//! A job's output since the last read, as plain lines and within `bash`'s bounds.

use std::path::PathBuf;

use regex::Regex;

use crate::capture::{Capture, keep_last};

/// A longer line can no longer be redrawn, and a longer match may be missed.
const SPAN: usize = 4096;

pub struct Unread {
    capture: Capture,
    /// The unfinished line, which a carriage return may yet replace.
    line: String,
    returned: bool,
    /// The pattern that is awaited, and the latest text.
    sought: Option<(Regex, String)>,
    pub found: bool,
}

impl Unread {
    pub fn new(spill: PathBuf) -> Self {
        Self {
            capture: Capture::new(spill),
            line: String::new(),
            returned: false,
            sought: None,
            found: false,
        }
    }

    /// `text` is masked and has no escapes. Of a line that is drawn many times, the last stays.
    pub fn push(&mut self, text: &str) {
        let mut done = String::new();
        for piece in text.split_inclusive(['\r', '\n']) {
            let drawn = piece.trim_end_matches(['\r', '\n']);
            if !drawn.is_empty() && std::mem::take(&mut self.returned) {
                self.line.clear();
            }
            self.line += drawn;
            self.returned = piece.ends_with('\r');
            if piece.ends_with('\n') {
                self.line.push('\n');
            }
            if piece.ends_with('\n') || self.line.len() > SPAN {
                done += &self.line;
                self.line.clear();
            }
        }
        self.capture.push(&done);
        if let Some((pattern, latest)) = self.sought.as_mut().filter(|_| !self.found) {
            *latest += text;
            self.found = pattern.is_match(latest);
            keep_last(latest, SPAN);
        }
    }

    /// Looks for `pattern` in what is to come, and with `past` also in what is unread.
    pub fn seek(&mut self, pattern: Option<Regex>, past: bool) {
        let [head, tail] = self.capture.kept();
        let latest = if past {
            [head, tail, &self.line].concat()
        } else {
            String::new()
        };
        self.found = pattern
            .as_ref()
            .is_some_and(|it| !latest.is_empty() && it.is_match(&latest));
        self.sought = pattern.map(|pattern| (pattern, latest));
    }

    pub fn is_empty(&self) -> bool {
        self.line.is_empty() && self.capture.kept()[1].is_empty()
    }

    /// At most the last `size` bytes, and whether there is more.
    pub fn tail(&self, size: usize) -> (String, bool) {
        let mut tail = [self.capture.kept()[1], &self.line].concat();
        let cut = keep_last(&mut tail, size);
        (tail, cut)
    }

    pub fn finish(mut self) -> String {
        self.capture.push(&self.line);
        self.capture.finish()
    }
}

#[test]
fn redraws_and_patterns_do_not_depend_on_how_output_is_split() {
    let output = "one\r\n10%\r55%\r100%\r\r\n\nready\r\n> ";
    let ready = Regex::new("ready").ok();
    for size in 1..output.len() {
        let mut unread = Unread::new(PathBuf::new());
        unread.seek(ready.clone(), true);
        for piece in output.as_bytes().chunks(size) {
            unread.push(str::from_utf8(piece).unwrap());
        }
        assert!(unread.found, "{size}");
        assert_eq!(unread.finish(), "one\n100%\n\nready\n> ", "{size}");
    }
}
