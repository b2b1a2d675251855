//! Prices each answer as it arrives, so that the log keeps what it cost whatever prices do later.

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;

use crate::wrapped_model::{Around, wrap};

pub struct Cost;

impl Plugin for Cost {
    const ID: &str = "cost";
    const PROVIDES: &[&str] = seams![dyn Model];
    const NEEDS: &[&str] = seams![dyn Model];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        wrap(cx, Cost)
    }
}

#[async_trait]
impl Around for Cost {
    async fn send(
        &self,
        model: &dyn Model,
        request: Request<'_>,
        deltas: Deltas<'_>,
    ) -> Result<Answer, ModelError> {
        let route = request.route;
        let mut answer = model.send(request, deltas).await?;
        if let (Some(usage), Some(prices)) = (&mut answer.usage, model.info(route).prices) {
            // JSON has no infinity, and an event must read back as it was written.
            usage.cost = Some(prices.cost(usage)).filter(|cost| cost.is_finite());
        }
        Ok(answer)
    }
}
