//! Output for people to watch while a command runs. A quick command logs none, and a long or loud one
//! logs ever more rarely, so what it adds to the log grows only with the logarithm of its time.

use std::time::Duration;

use belay_protocol::ToolOutput;
use tokio::time::{Instant, sleep_until};

use crate::capture::keep_last;

const INTERVAL: Duration = Duration::from_millis(100);
/// The pause between events is at least the time so far divided by this.
const SLOWING: u32 = 30;
const MAX_EVENT: usize = 2048;

pub struct Live {
    started: Instant,
    next: Instant,
    pending: String,
    skipped: bool,
}

impl Live {
    pub fn new() -> Self {
        let started = Instant::now();
        Self {
            started,
            next: started + INTERVAL,
            pending: String::new(),
            skipped: false,
        }
    }

    pub fn push(&mut self, text: &str) {
        self.pending += text;
        self.skipped |= keep_last(&mut self.pending, MAX_EVENT);
    }

    /// The next event, once there is something to show and it is time. Safe to cancel.
    pub async fn due(&mut self) -> ToolOutput {
        if self.pending.is_empty() {
            return std::future::pending().await;
        }
        sleep_until(self.next).await;
        self.next = Instant::now() + INTERVAL.max(self.started.elapsed() / SLOWING);
        let gap = if std::mem::take(&mut self.skipped) {
            "\n…"
        } else {
            ""
        };
        ToolOutput {
            text: gap.to_owned() + &std::mem::take(&mut self.pending),
        }
    }
}
