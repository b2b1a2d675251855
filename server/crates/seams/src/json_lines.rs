//! The framing of ACP, for both of its sides: one JSON message on each line.

use std::io;

use futures::{Sink, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const MAX_LINE: u64 = 64 << 20;

/// The lines that are not blank. In place of one that is too long or is not UTF-8 come a few words
/// that say so: they are no JSON, so the peer gets a parse error, and the stream goes on.
pub fn stream(
    input: impl AsyncRead + Send + Unpin + 'static,
) -> impl Stream<Item = io::Result<String>> + Send + 'static {
    futures::stream::try_unfold(BufReader::new(input), |mut input| async move {
        let mut overlong = false;
        loop {
            let mut line = Vec::new();
            let mut limited = (&mut input).take(MAX_LINE);
            let size = limited.read_until(b'\n', &mut line).await?;
            if size == 0 {
                return io::Result::Ok(None);
            } else if size as u64 == MAX_LINE && !line.ends_with(b"\n") {
                overlong = true;
                continue;
            }
            let text = match str::from_utf8(&line) {
                _ if overlong => "a line of more than 64 MB",
                Ok(text) => text.trim_start_matches('\u{feff}').trim(),
                Err(_) => "a line that is not UTF-8",
            };
            if !text.is_empty() {
                return Ok(Some((text.to_owned(), input)));
            }
        }
    })
}

pub fn sink(
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> impl Sink<String, Error = io::Error> + Send + 'static {
    futures::sink::unfold(output, |mut output, mut line: String| async move {
        line.push('\n');
        output.write_all(line.as_bytes()).await?;
        output.flush().await?;
        io::Result::Ok(output)
    })
}
