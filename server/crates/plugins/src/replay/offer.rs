//! Gates and sources of tools as the recording has them.

use std::sync::Arc;

use belay_kernel::{Mount, View};
use belay_protocol::ToolSpec;
use belay_seams::*;
use belay_session::OpenCall;
use serde_json::Value;

use super::LiveTools;
use super::calls::RecordedTool;
use super::player::Player;
use super::record::{Offer, Record};

pub fn mount(cx: &mut Mount, outer: &View, player: &Arc<Player>, live: Option<Arc<dyn LiveTools>>) {
    let events = player.score.events.iter().enumerate();
    let offers = events.filter_map(|(at, event)| match Record::of(&event.body) {
        Some(Record::Offer(offer)) => Some((at, offer)),
        _ => None,
    });
    let offers = Arc::new(Offers {
        all: offers.collect(),
        player: player.clone(),
        live,
    });
    for gate in outer.all::<dyn ToolGate>() {
        cx.add::<dyn ToolGate>(gate.name, Arc::new(Gate(offers.clone(), gate.name.into())));
    }
    cx.hide::<dyn ToolSource>(|_| true);
    cx.add::<dyn ToolSource>("replay", offers);
}

struct Offers {
    /// By their place in the recording.
    all: Vec<(usize, Offer)>,
    player: Arc<Player>,
    live: Option<Arc<dyn LiveTools>>,
}

impl Offers {
    /// A step's offer is logged ahead of any event that the loop makes for the step.
    fn now(&self) -> Option<&Offer> {
        let next = self.player.expected();
        let logged = self.all.partition_point(|(at, _)| *at < next);
        Some(&self.all[logged.checked_sub(1)?].1)
    }
}

#[async_trait]
impl ToolSource for Offers {
    async fn tools(&self, _: &StepContext) -> Vec<Arc<dyn Tool>> {
        let Some(offer) = self.now() else {
            return Vec::new();
        };
        let tool = |spec: &ToolSpec| -> Arc<dyn Tool> {
            let returns = offer.returns.get(&spec.name).cloned();
            Arc::new(RecordedTool {
                real: Arc::new(Described(spec.clone(), returns)),
                player: self.player.clone(),
                live: self.live.clone(),
            })
        };
        offer.sourced.iter().map(tool).collect()
    }
}

struct Gate(Arc<Offers>, String);

#[async_trait]
impl ToolGate for Gate {
    async fn is_open(&self, _: &StepContext) -> bool {
        self.0.now().is_some_and(|it| it.open.contains(&self.1))
    }
}

/// A tool of which only the description is left.
pub struct Described(pub ToolSpec, pub Option<Value>);

#[async_trait]
impl Tool for Described {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn returns(&self) -> Option<&Value> {
        self.1.as_ref()
    }

    fn title(&self, _: &Value) -> String {
        String::new()
    }

    /// The recording says when each call ended, so one that was a barrier still acts as one.
    fn shared(&self, _: &Value) -> bool {
        true
    }

    async fn plan(&self, _: CallContext, _: &Value) -> Result<Plan, ToolError> {
        Err(ToolError::failed("a replay runs nothing"))
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}
