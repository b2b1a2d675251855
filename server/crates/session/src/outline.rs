//! A state without its text: what a snapshot keeps. The header and the surface's entries are named
//! by `seq`, and fetched from the log when the state is made again.

use std::collections::HashMap;
use std::sync::Arc;

use belay_protocol::{Body, Event, Seq};
use serde::{Deserialize, Serialize};

use crate::State;
use crate::surface::SurfaceOutline;

#[derive(Serialize, Deserialize)]
pub struct Outline {
    rest: State,
    header: Option<Seq>,
    surface: SurfaceOutline,
}

impl State {
    /// There is none while a call or an approval is open.
    pub fn outline(&self) -> Option<Outline> {
        (self.calls.is_empty() && self.approvals.is_empty()).then(|| Outline {
            rest: self.clone(),
            header: self.header.as_ref().map(|(seq, _)| *seq),
            surface: self.surface.outline(),
        })
    }
}

impl Outline {
    /// The events that it rests on, in order. The last shows that the log reaches that far.
    pub fn needs(&self) -> Vec<Seq> {
        let own = self.header.into_iter().chain([self.rest.last_seq]);
        let mut seqs = Vec::from_iter(self.surface.needs().chain(own));
        seqs.sort_unstable();
        seqs.dedup();
        seqs
    }

    /// The state, unless `events` are not those that it [needs](Self::needs).
    pub fn fill(self, events: Vec<Event>) -> Option<State> {
        let events = HashMap::from_iter(events.into_iter().map(|it| (it.seq, Arc::new(it))));
        let mut state = self.rest;
        state.surface = self.surface.fill(&events)?;
        if let Some(seq) = self.header {
            let Body::RequestHeader(header) = &events.get(&seq)?.body else {
                return None;
            };
            state.header = Some((seq, header.clone().into()));
        }
        events.contains_key(&state.last_seq).then_some(state)
    }
}
