//! For plugins that wrap the sending of every request, and leave the rest of the model as it is.

use std::sync::Arc;

use belay_kernel::{Mount, Result};
use belay_protocol::Route;
use belay_seams::*;
use belay_session::State;

#[async_trait]
pub trait Around: Send + Sync + 'static {
    async fn send(
        &self,
        model: &dyn Model,
        request: Request<'_>,
        deltas: Deltas<'_>,
    ) -> Result<Answer, ModelError>;
}

/// The plugin must both provide and need `dyn Model`.
pub fn wrap(cx: &mut Mount, around: impl Around) -> Result<()> {
    let model = cx.need()?;
    cx.provide::<dyn Model>(Arc::new(Wrapped { model, around }));
    Ok(())
}

struct Wrapped<A> {
    model: Arc<dyn Model>,
    around: A,
}

#[warn(
    clippy::missing_trait_methods,
    reason = "a default would hide the model's own"
)]
#[async_trait]
impl<A: Around> Model for Wrapped<A> {
    fn route(&self, state: &State) -> AgentResult<Route> {
        self.model.route(state)
    }

    fn route_to(&self, name: &str) -> AgentResult<Route> {
        self.model.route_to(name)
    }

    fn info(&self, route: &Route) -> ModelInfo {
        self.model.info(route)
    }

    fn catalogue(&self) -> Vec<belay_seams::Listed> {
        self.model.catalogue()
    }

    fn context_window(&self, state: &State) -> Option<u64> {
        self.model.context_window(state)
    }

    fn problem(&self, state: &State) -> Option<String> {
        self.model.problem(state)
    }

    async fn send(&self, request: Request<'_>, deltas: Deltas<'_>) -> Result<Answer, ModelError> {
        self.around.send(&*self.model, request, deltas).await
    }
}
