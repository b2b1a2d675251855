//! The models that installed plugins serve in place of an HTTP server.

use std::sync::Arc;

use belay_kernel::{Scope, View};
use belay_protocol::Route;
use belay_seams::*;

/// The sources are looked up at each use, so that this plugin does not need them.
pub struct Adapted(pub Scope);

/// Takes a provider, or a model's whole name.
pub fn is_adapted(name: &str) -> bool {
    name.starts_with(ADAPTER_PREFIX)
}

pub fn name(route: &Route) -> String {
    format!("{}/{}", route.provider, route.model)
}

fn unknown(name: &str) -> AgentError {
    AgentError::Setup(format!(
        "no enabled plugin has the model `{name}`; `belay plugin list` shows what they give"
    ))
}

impl Adapted {
    pub fn all(&self) -> Vec<(Route, ModelInfo)> {
        let view = self.0.view();
        Vec::from_iter(
            view.all::<dyn ModelSource>()
                .flat_map(|it| it.value.models()),
        )
    }

    pub fn find(&self, wanted: &str) -> AgentResult<(Route, ModelInfo)> {
        let found = self.all().into_iter().find(|it| name(&it.0) == wanted);
        found.ok_or_else(|| unknown(wanted))
    }
}

pub fn adapter(view: &View, route: &Route) -> AgentResult<Arc<dyn ModelAdapter>> {
    (view.named(&route.provider)).ok_or_else(|| unknown(&name(route)))
}
