//! Turns bytes into messages. Whatever is wrong with a frame costs that frame and no other.

use std::io::BufRead;

use belay_seams::lsp_wire::frame::Bodies;
use serde::Deserialize;
use serde_json::Value;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Id, Request, Response};

#[derive(Debug)]
pub enum Frame {
    /// A request or a notification.
    Request(Request),
    Response(Response),
    /// The id is null unless the frame could still be told to be a request.
    Bad(Id, Error),
}

/// Ends with its input, or when that cannot be read.
pub struct Frames<R>(Bodies<R>);

impl<R: BufRead> Frames<R> {
    pub fn new(input: R) -> Self {
        Self(Bodies::new(input))
    }
}

impl<R: BufRead> Iterator for Frames<R> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        Some(match self.0.next()? {
            Ok(body) => parse(&body),
            Err(problem) => bad(Id::Null, ErrorCode::ParseError, problem),
        })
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
    use belay_seams::lsp_wire::frame::MAX_LINE;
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
