//! Tries a request again after a passing failure, waiting twice as long each time.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::FailureKind;
use belay_seams::{ModelError, Reason, RequestError, StepContext, async_trait};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How often one step's request is tried again.
    times: u32,
    /// The first wait, unless the server asks for another with `Retry-After`.
    delay_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            times: 5,
            delay_ms: 500,
        }
    }
}

/// A server that asks for a longer wait ends the turn instead.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Retry;

impl Plugin for Retry {
    const ID: &str = "retry";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.on::<dyn RequestError>(Order::NORMAL, Arc::new(config));
        Ok(())
    }
}

#[async_trait]
impl RequestError for Config {
    async fn retry(
        &self,
        _: &StepContext,
        error: &ModelError,
        attempt: u32,
    ) -> Option<(Duration, Reason)> {
        let backoff =
            Duration::from_millis(self.delay_ms).saturating_mul(2u32.saturating_pow(attempt - 1));
        let wait = error.retry_after.unwrap_or(backoff.min(LONGEST_WAIT));
        let worth_it =
            error.kind == FailureKind::Transient && attempt <= self.times && wait <= LONGEST_WAIT;
        worth_it.then(|| {
            (
                wait,
                format!(
                    "retry {attempt} of {} in {:.1} s",
                    self.times,
                    wait.as_secs_f64()
                ),
            )
        })
    }
}
