//! Cuts bytes into the bodies of frames. Whatever is wrong with a frame costs that frame and no other.

use std::io::{BufRead, Read};

const MAX_BODY: u64 = 64 << 20;
/// Of a longer header line, only the end is kept.
pub const MAX_LINE: usize = 4096;
const LENGTH: &[u8] = b"content-length:";

/// Ends with its input, or when that cannot be read.
///
/// After a bad header it looks for the next `Content-Length` that ends a line. JSON cannot hold
/// one, so a refused body is skipped whether or not it is as long as it claimed.
pub struct Bodies<R> {
    input: R,
    /// What the headers so far announce.
    length: Option<u64>,
    in_headers: bool,
    /// An error was reported, and no good header has come since.
    lost: bool,
}

impl<R: BufRead> Bodies<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            length: None,
            in_headers: false,
            lost: false,
        }
    }

    fn line(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            line.drain(..line.len().saturating_sub(MAX_LINE));
            let mut piece = self.input.by_ref().take(MAX_LINE as u64);
            piece
                .read_until(b'\n', &mut line)
                .ok()
                .filter(|&read| read > 0)?;
        }
        line.truncate(line.trim_ascii_end().len());
        Some(line)
    }

    /// Takes in one header line, and says what is wrong with it.
    fn header(&mut self, line: &[u8]) -> Option<String> {
        const MALFORMED: &str = "a frame must begin with `Content-Length: BYTES` and an empty line";
        let mut names = line.windows(LENGTH.len());
        let Some(at) = names.rposition(|name| name.eq_ignore_ascii_case(LENGTH)) else {
            let end = line
                .iter()
                .find(|&&byte| byte != b'-' && !byte.is_ascii_alphanumeric());
            return (end != Some(&b':')).then(|| MALFORMED.into());
        };
        let length = String::from_utf8_lossy(&line[at + LENGTH.len()..])
            .trim()
            .parse()
            .ok();
        self.length = length.filter(|&length| length <= MAX_BODY);
        // What precedes the name is the rest of an earlier frame, so this one is a new start.
        let reported = std::mem::take(&mut self.lost);
        match length {
            Some(length) if length > MAX_BODY => Some(format!(
                "a frame of {length} bytes is over the limit of {} MiB, and was skipped",
                MAX_BODY >> 20
            )),
            Some(_) if at == 0 || reported => None,
            _ => Some(MALFORMED.into()),
        }
    }
}

impl<R: BufRead> Iterator for Bodies<R> {
    /// A body, or what was wrong with its headers.
    type Item = Result<Vec<u8>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let line = self.line()?;
            let had_headers = std::mem::replace(&mut self.in_headers, !line.is_empty());
            let problem = if !line.is_empty() {
                self.header(&line)
            } else if let Some(length) = self.length.take() {
                let mut body = Vec::new();
                self.input
                    .by_ref()
                    .take(length)
                    .read_to_end(&mut body)
                    .ok()?;
                self.lost = false;
                return Some(Ok(body));
            } else {
                had_headers.then(|| "a frame has no `Content-Length` header".into())
            };
            if let Some(problem) = problem
                && !std::mem::replace(&mut self.lost, true)
            {
                return Some(Err(problem));
            }
        }
    }
}
