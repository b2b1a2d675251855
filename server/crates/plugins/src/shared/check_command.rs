//! Runs a command of the user's whose exit status is a verdict, and reads its output within bounds.

use std::io;
use std::time::Duration;

use belay_seams::*;
use belay_session::display::last_state;

use crate::text::Escapes;

/// Of longer output, this much of each end is read.
const KEPT: usize = 1 << 20;

/// The exit status, unless `limit` was reached, and the output without escapes or keys. Dropping
/// the future kills the command.
pub async fn run(
    step: &StepContext,
    program: Program,
    isolation: Isolation,
    limit: Duration,
) -> io::Result<(Option<Exit>, String)> {
    let subprocess = step
        .view
        .get::<dyn Subprocess>()
        .map_err(io::Error::other)?;
    let (mut output, mut head) = (Vec::new(), None);
    let read = async {
        let mut process = subprocess.spawn(&step.session, program, isolation).await?;
        loop {
            match process.next().await? {
                ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => output.extend(bytes),
                ProcessEvent::Exited(exit) => return io::Result::Ok(exit),
            }
            if output.len() > 3 * KEPT {
                drop_middle(&mut output, &mut head);
            }
        }
    };
    let exit = tokio::time::timeout(limit, read).await.ok().transpose()?;
    // Once more, so that what is left does not depend on how the output arrived.
    if head.is_some() {
        drop_middle(&mut output, &mut head);
    }
    // Escapes go first, as one inside a key would hide it from the mask.
    let text = Escapes::default().strip(String::from_utf8_lossy(&output).as_bytes());
    let text = String::from_utf8_lossy(&text);
    let lines = Vec::from_iter(text.split('\n').map(last_state));
    Ok((exit, masked(step, lines.join("\n"))))
}

/// `head` remembers where. It cuts at white space, as a key that is cut in two would not be masked.
fn drop_middle(output: &mut Vec<u8>, head: &mut Option<usize>) {
    let space = u8::is_ascii_whitespace;
    let from = *head.get_or_insert_with(|| output[..KEPT].iter().rposition(space).unwrap_or(0));
    let tail = output.len().saturating_sub(KEPT).max(from);
    let to = output[tail..].iter().position(space).unwrap_or(0);
    output.splice(from..tail + to, *b"\n");
}
