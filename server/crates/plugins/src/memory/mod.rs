//! Sessions that outgrow the model's window: `summaries` provides the memory seam, and `compaction`
//! and `handoff` decide when to use it.

mod compaction;
mod cut;
mod handoff;
mod summaries;

use std::marker::PhantomData;

use belay_kernel::Plugin;
use belay_protocol::{Body, Event, Route, TurnReason};
use belay_seams::*;
use serde::{Deserialize, Serialize};

use crate::events;

pub use compaction::Compaction;
pub use handoff::Handoff;
pub use summaries::Summaries;

/// The room to work with when the window is unknown. An overflow narrows it.
const UNKNOWN_ROOM: u64 = 400_000;

/// The tokens that a request may have, which leaves room for its answer.
fn threshold(model: &dyn Model, route: &Route) -> Option<u64> {
    let info = model.info(route);
    let window = info.context_window?;
    // Some servers count all the output that a request allows against the window.
    let asked = OUTPUT_LIMITS
        .iter()
        .find_map(|name| route.params.get(*name)?.as_u64());
    let usual = info.max_output.unwrap_or(0).min(window / 4).max(window / 5);
    Some(window - usual.max(asked.unwrap_or(0).min(window / 2)))
}

/// The size that the messages may have beside the prompt and tools, if the window is known.
fn room(cx: &StepContext, route: &Route) -> AgentResult<Option<u64>> {
    let Some(threshold) = threshold(&*cx.view.get::<dyn Model>()?, route) else {
        return Ok(None);
    };
    let scale = cx.session.state(|state| state.scale.clone());
    let room = scale.size(threshold).checked_sub(scale.header());
    room.map(Some).ok_or_else(|| {
        AgentError::Setup(format!(
            "the prompt and tools alone take about {} tokens, and a request to {} may have \
             {threshold}, which leaves room for the answer; choose a model with a larger window, \
             correct `model.context_window`, or start a session with the preset `minimal`",
            scale.tokens(scale.header()),
            route.model,
        ))
    })
}

/// The argument of a plugin's slash command, from when it is given until it is taken up.
#[derive(Serialize, Deserialize)]
struct Wish<P>(Option<String>, PhantomData<fn() -> P>);

impl<P> Default for Wish<P> {
    fn default() -> Self {
        Self(None, PhantomData)
    }
}

impl<P: Plugin> Fold for Wish<P> {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(record) if record.plugin == P::ID => {
                self.0 = record.value.as_str().map(Into::into);
            }
            Body::SessionFork(_) => self.0 = None,
            Body::TurnEnd(end)
                if matches!(end.reason, TurnReason::Cancelled | TurnReason::Interrupted) =>
            {
                self.0 = None;
            }
            _ => {}
        }
    }
}

impl<P: Plugin> Wish<P> {
    fn make(agent: &dyn Agent, argument: &str) {
        agent.session().stage(events::record::<P>(argument));
        agent.wake();
    }

    fn waits(session: &Session) -> bool {
        session
            .fold(|wish: &Self| wish.0.is_some())
            .unwrap_or(false)
    }

    fn take(session: &Session) -> Option<String> {
        let argument = session.fold(|wish: &Self| wish.0.clone()).ok()??;
        session.stage(events::record::<P>(serde_json::Value::Null));
        Some(argument)
    }
}
