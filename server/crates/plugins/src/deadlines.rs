//! Fails an attempt whose answer does not begin, or stops growing. Only the answer counts: text,
//! reasoning and calls, and not what a server sends to keep its connection open.

use std::num::NonZeroU32;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::FailureKind;
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::wrapped_model::{Around, wrap};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The longest wait for the start of an answer.
    first_token_ms: NonZeroU32,
    /// The longest pause within an answer.
    idle_ms: NonZeroU32,
}

impl Default for Config {
    /// A local model may take minutes to read a prompt, and some servers hold a call back until it is whole.
    fn default() -> Self {
        Self {
            first_token_ms: const { NonZeroU32::new(600_000).unwrap() },
            idle_ms: const { NonZeroU32::new(300_000).unwrap() },
        }
    }
}

pub struct Deadlines;

impl Plugin for Deadlines {
    const ID: &str = "deadlines";
    const PROVIDES: &[&str] = seams![dyn Model];
    const NEEDS: &[&str] = seams![dyn Model];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        wrap(cx, config)
    }
}

#[async_trait]
impl Around for Config {
    async fn send(
        &self,
        model: &dyn Model,
        request: Request<'_>,
        deltas: Deltas<'_>,
    ) -> Result<Answer, ModelError> {
        let last = Mutex::new(None);
        let mut noted = |kind, text: &str| {
            *last.lock() = Some(Instant::now());
            deltas(kind, text);
        };
        tokio::select! {
            biased;
            answer = model.send(request, &mut noted) => answer,
            missed = self.watch(&last) => Err(missed),
        }
    }
}

impl Config {
    /// Ends when a deadline has passed. A delta only notes its time, and never touches the timer.
    async fn watch(&self, last: &Mutex<Option<Instant>>) -> ModelError {
        let duration = |ms: NonZeroU32| Duration::from_millis(ms.get().into());
        let (first, idle) = (duration(self.first_token_ms), duration(self.idle_ms));
        let began = Instant::now();
        loop {
            let (since, limit, what, key) = match *last.lock() {
                None => (began, first, "did not begin in", "first_token_ms"),
                Some(last) => (last, idle, "stalled for", "idle_ms"),
            };
            let left = limit.saturating_sub(since.elapsed());
            if left.is_zero() {
                let seconds = limit.as_secs_f64();
                let message = format!(
                    "the model's answer {what} {seconds} s; for a slow model, raise `deadlines.{key}`"
                );
                return ModelError::new(FailureKind::Transient, message);
            }
            // The first delta may bring the deadline forward.
            sleep(left.min(idle)).await;
        }
    }
}
