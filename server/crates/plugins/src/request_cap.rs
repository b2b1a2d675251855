//! Keeps the requests in flight, over all sessions of a workspace, under a cap.

use std::num::NonZeroU16;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::wrapped_model::{Around, wrap};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The most requests in flight. The others wait, in the order in which they came.
    at_once: Option<NonZeroU16>,
}

pub struct RequestCap;

impl Plugin for RequestCap {
    const ID: &str = "request-cap";
    const PROVIDES: &[&str] = seams![dyn Model];
    const NEEDS: &[&str] = seams![dyn Model];
    /// Outside the deadlines, so that the wait for a place does not count against them.
    const WRAPS: Order = Order::EARLY;
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let places = config.at_once.map(|places| places.get().into());
        wrap(cx, Semaphore::new(places.unwrap_or(Semaphore::MAX_PERMITS)))
    }
}

#[async_trait]
impl Around for Semaphore {
    async fn send(
        &self,
        model: &dyn Model,
        request: Request<'_>,
        deltas: Deltas<'_>,
    ) -> Result<Answer, ModelError> {
        let _place = self.acquire().await;
        model.send(request, deltas).await
    }
}
