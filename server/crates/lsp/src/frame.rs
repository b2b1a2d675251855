//! Turns bytes into messages. Whatever is wrong with a frame costs that frame and no other.

use std::io::{BufRead, Read};

use serde::Deserialize;
use serde_json::Value;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Id, Request, Response};

const MAX_BODY: u64 = 64 << 20;
/// Of a longer header line, only the end is kept.
const MAX_LINE: usize = 4096;
const LENGTH: &[u8] = b"content-length:";

#[derive(Debug)]
pub enum Frame {
    /// A request or a notification.
    Request(Request),
    Response(Response),
    /// The id is null unless the frame could still be told to be a request.
    Bad(Id, Error),
}

/// Ends with its input, or when that cannot be read.
///
/// After a bad header it looks for the next `Content-Length` that ends a line. JSON cannot hold
/// one, so a refused body is skipped whether or not it is as long as it claimed.
pub struct Frames<R> {
    input: R,
    /// What the headers so far announce.
    length: Option<u64>,
    in_headers: bool,
    /// An error was reported, and no good header has come since.
    lost: bool,
}

impl<R: BufRead> Frames<R> {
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

impl<R: BufRead> Iterator for Frames<R> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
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
                return Some(parse(&body));
            } else {
                had_headers.then(|| "a frame has no `Content-Length` header".into())
            };
            if let Some(problem) = problem
                && !std::mem::replace(&mut self.lost, true)
            {
                return Some(bad(Id::Null, ErrorCode::ParseError, problem));
            }
        }
    }
}

fn bad(id: Id, code: ErrorCode, message: String) -> Frame {
    Frame::Bad(
        id,
        Error {
            code,
            message: message.into(),
            data: None,
        },
    )
}

fn parse(body: &[u8]) -> Frame {
    let refuse = |code, what, error| bad(request_id(body), code, format!("{what}: {error}"));
    let frame = match serde_json::from_slice::<Value>(body) {
        Err(error) => {
            return refuse(
                ErrorCode::ParseError,
                "the body is not JSON in UTF-8",
                error,
            );
        }
        Ok(value) if value.get("method").is_some() => {
            serde_json::from_value(value).map(Frame::Request)
        }
        Ok(value) => serde_json::from_value(value).map(Frame::Response),
    };
    frame.unwrap_or_else(|error| {
        refuse(
            ErrorCode::InvalidRequest,
            "the body is not a JSON-RPC 2.0 message",
            error,
        )
    })
}

/// Reads past a bad string, so that the request's sender is not left waiting.
fn request_id(body: &[u8]) -> Id {
    #[derive(Deserialize)]
    struct Envelope {
        id: Id,
        #[serde(rename = "method")]
        _method: serde::de::IgnoredAny,
    }
    serde_json::from_str(&String::from_utf8_lossy(body)).map_or(Id::Null, |Envelope { id, .. }| id)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GOOD: &str = r#"{"jsonrpc":"2.0","method":"good","params":"Content-Length: 3\r\n\r\n"}"#;

    fn framed(body: &[u8]) -> Vec<u8> {
        [
            format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(),
            body,
        ]
        .concat()
    }

    fn noise() -> impl Strategy<Value = Vec<u8>> {
        let bytes = || prop::collection::vec(any::<u8>(), 0..200);
        let headed = |head: &'static str| Just([head, "\r\n\r\n", GOOD].concat().into_bytes());
        prop_oneof![
            bytes(),
            bytes().prop_map(|body| framed(&body)),
            (0..3 * MAX_LINE).prop_map(|length| vec![b'x'; length]),
            headed("Content-Length: -1"),
            headed("Content-Length: 99999999999"),
            headed("Content-Type: text"),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn noise_costs_no_good_frame(noises in prop::collection::vec(noise(), 1..8), read in 1..99usize) {
            let good = framed(GOOD.as_bytes());
            let input: Vec<u8> = noises.iter().flat_map(|noise| [&noise[..], &good].concat()).collect();
            let frames = Frames::new(std::io::BufReader::with_capacity(read, &input[..]));
            let requests = frames.filter(|frame| matches!(frame, Frame::Request(_)));
            prop_assert_eq!(requests.count(), noises.len());
        }
    }
}
