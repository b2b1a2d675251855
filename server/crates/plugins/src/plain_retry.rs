//! A server that refuses an image or a signature in the history would refuse every later request too.
//! So the request is tried again without those of the history so far.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::{FailureKind, Feature, SessionSet};
use belay_seams::{ModelError, Reason, RequestError, StepContext, async_trait};
use belay_session::{Message, PLAIN_UNTIL, State, plain_until};

const OF_IMAGES: &[&str] = &["image", "multimodal"];
const OF_REASONING: &[&str] = &["signature", "thinking", "encrypted", "reasoning"];

pub struct PlainRetry;

impl Plugin for PlainRetry {
    const ID: &str = "plain-retry";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.on::<dyn RequestError>(Order::EARLY, Arc::new(PlainRetry));
        Ok(())
    }
}

#[async_trait]
impl RequestError for PlainRetry {
    async fn retry(
        &self,
        step: &StepContext,
        error: &ModelError,
        _: u32,
    ) -> Option<(Duration, Reason)> {
        let until = step
            .session
            .state(|state| may_help(state, error).then_some(state.last_seq))?;
        step.session.stage(SessionSet {
            key: PLAIN_UNTIL.into(),
            value: until.to_string(),
        });
        Some((
            Duration::ZERO,
            "trying again without earlier images and signed reasoning".into(),
        ))
    }
}

fn may_help(state: &State, error: &ModelError) -> bool {
    let (lower, until) = (error.message.to_lowercase(), plain_until(state));
    let names = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let takes_images =
        (state.header.iter()).any(|(_, header)| header.route.features.contains(&Feature::Images));
    // llama.cpp refuses an image with status 500.
    let images = error.kind != FailureKind::Overflow && takes_images && names(OF_IMAGES);
    let reasoning = error.kind == FailureKind::Refused && names(OF_REASONING);
    let mut entries = state
        .surface
        .entries()
        .iter()
        .filter(|entry| entry.event.seq > until);
    (images || reasoning)
        && entries.any(|entry| match entry.message() {
            Message::Assistant(message) => {
                reasoning && message.native.iter().any(|it| !it.parts.is_empty())
            }
            _ => images && !entry.images().is_empty(),
        })
}
