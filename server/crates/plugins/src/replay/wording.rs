//! Keeps the recorded system prompt and tools, for a replay that asks only about decisions.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::{Body, RequestHeader};
use belay_seams::*;

use super::player::Player;

#[derive(Clone)]
pub struct RecordedWording(pub Arc<Player>);

impl Plugin for RecordedWording {
    const ID: &str = "recorded-wording";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.on::<dyn OnRequest>(Order(i32::MAX), Arc::new(self.clone()));
        Ok(())
    }
}

#[async_trait]
impl OnRequest for RecordedWording {
    async fn request(&self, step: &StepContext, header: &mut RequestHeader) -> Option<Reason> {
        let recorded = match self.0.score.body(self.0.expected()) {
            Some(Body::RequestHeader(next)) => next.clone(),
            _ => (step.session).state(|state| Some((*state.header.as_ref()?.1).clone()))?,
        };
        (header.system, header.tools) = (recorded.system, recorded.tools);
        None
    }
}
