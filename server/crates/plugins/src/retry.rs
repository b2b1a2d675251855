//! Tries a request again after a passing failure, waiting twice as long each time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Event, FailureKind, Finish, HookAction};
use belay_seams::*;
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
        cx.add(Self::ID, FoldSpec::of::<Attempts>());
        cx.on::<dyn RequestError>(Order::NORMAL, Arc::new(config));
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Attempts {
    /// Of the latest request.
    provider: String,
    /// The providers whose servers have answered in this session, if only with an error.
    reached: HashSet<String>,
    /// Of the current request. One that another plugin has changed, as for a fallback, starts anew.
    retries: u32,
}

impl Fold for Attempts {
    fn apply(&mut self, event: &Event) {
        let mut reached = false;
        match &event.body {
            Body::RequestHeader(header) => self.provider.clone_from(&header.route.provider),
            Body::AssistantMessage(message) => reached = message.finish != Finish::Cancelled,
            Body::RequestFailed(failed) => reached = failed.kind != FailureKind::Unreachable,
            Body::StepStart(_) => self.retries = 0,
            Body::HookDecision(decision) if decision.action == HookAction::Retry => {
                let own = decision.plugin == Retry::ID;
                self.retries = if own { self.retries + 1 } else { 0 };
            }
            _ => {}
        }
        if reached {
            self.reached.insert(self.provider.clone());
        }
    }
}

#[async_trait]
impl RequestError for Config {
    async fn retry(
        &self,
        step: &StepContext,
        error: &ModelError,
        _: u32,
    ) -> Option<(Duration, Reason)> {
        let read = |it: &Attempts| (it.retries, it.reached.contains(&it.provider));
        let (retries, reached) = step.session.fold(read).ok()?;
        // A server that has never answered is more likely misnamed, or not started, than restarting.
        let passing = match error.kind {
            FailureKind::Transient => true,
            FailureKind::Unreachable => reached,
            FailureKind::Overflow | FailureKind::Refused => false,
        };
        let backoff =
            Duration::from_millis(self.delay_ms).saturating_mul(2u32.saturating_pow(retries));
        let wait = error.retry_after.unwrap_or(backoff.min(LONGEST_WAIT));
        (passing && retries < self.times && wait <= LONGEST_WAIT).then(|| {
            let (number, times, seconds) = (retries + 1, self.times, wait.as_secs_f64());
            (wait, format!("retry {number} of {times} in {seconds:.1} s"))
        })
    }
}
