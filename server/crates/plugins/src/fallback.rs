//! Finishes a turn on a second model when the first has failed for good. The next turn tries the
//! first one again.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Event, FailureKind, HookAction, RequestHeader, Route};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Named as `/model` takes it.
    model: Option<String>,
}

pub struct Fallback;

impl Plugin for Fallback {
    const ID: &str = "fallback";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        if let Some(name) = config.model.filter(|name| !name.trim().is_empty()) {
            let second = Arc::new(Second(name));
            cx.add(Self::ID, FoldSpec::of::<InUse>());
            // After the hooks that could mend the request, and ahead of those that read its route.
            cx.on::<dyn RequestError>(Order::LATE, second.clone());
            cx.on::<dyn OnRequest>(Order::EARLY, second);
        }
        Ok(())
    }
}

/// Why the running turn is on the second model, if it is.
#[derive(Default, Serialize, Deserialize)]
struct InUse(Option<Reason>);

impl Fold for InUse {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::HookDecision(it)
                if it.plugin == Fallback::ID && it.action == HookAction::Retry =>
            {
                self.0 = Some(it.reason.clone());
            }
            Body::TurnEnd(_) => self.0 = None,
            _ => {}
        }
    }
}

struct Second(String);

impl Second {
    fn route(&self, step: &StepContext) -> AgentResult<Route> {
        step.view.get::<dyn Model>()?.route_to(self.0.trim())
    }
}

#[async_trait]
impl RequestError for Second {
    async fn retry(
        &self,
        step: &StepContext,
        error: &ModelError,
        _: u32,
    ) -> Option<(Duration, Reason)> {
        let how = match error.kind {
            FailureKind::Unreachable => "cannot be reached",
            FailureKind::Transient => "keeps failing",
            FailureKind::Refused => "refused the request",
            // That is the session's fault, and not the model's.
            FailureKind::Overflow => return None,
        };
        if step.session.fold(|it: &InUse| it.0.is_some()).ok()? {
            return None;
        }
        let (_, failed) = step.session.state(|state| state.header.clone())?;
        let route = self.route(step).inspect_err(|why| {
            let text = format!("`fallback.model` cannot be used: {why}");
            step.session.stage(events::notice::<Fallback>(text));
        });
        let (first, second) = (&failed.route.model, &self.0);
        let reason = format!("on {second} for the rest of this turn, as {first} {how}");
        (route.ok()? != failed.route).then_some((Duration::ZERO, reason))
    }
}

#[async_trait]
impl OnRequest for Second {
    async fn request(&self, step: &StepContext, header: &mut RequestHeader) -> Option<Reason> {
        let reason = step.session.fold(|it: &InUse| it.0.clone()).ok()??;
        header.route = self.route(step).ok()?;
        Some(reason)
    }
}
