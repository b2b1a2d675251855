//! The servers' tools for one step, and what the user is told of the servers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use belay_seams::*;
use parking_lot::Mutex;

use super::call::Remote;
use super::search::{self, Found, Search};
use super::server::{Phase, Server};
use super::{Hub, Mcp};
use crate::events::notice;

/// Notes about one server that a notice holds. `/mcp` has them all.
const NOTES_SHOWN: usize = 5;

#[derive(Default)]
struct Offered(Mutex<Vec<Arc<dyn Tool>>>);

/// What a session has been told since it was opened.
#[derive(Default)]
struct Told {
    /// The kind of trouble that each server was last said to have.
    trouble: HashMap<String, std::mem::Discriminant<Phase>>,
    notes: HashSet<(String, String)>,
}

#[async_trait]
impl ToolSource for Hub {
    async fn tools(&self, step: &StepContext) -> Vec<Arc<dyn Tool>> {
        let (session, offered) = (&step.session, step.session.local::<Offered>());
        // A step's calls reach just the tools that its request had, as they do in a replay.
        if session.state(|state| state.step.is_none()) {
            step.cancel.run_until_cancelled(self.start(session)).await;
            self.servers.iter().for_each(|server| tell(session, server));
            *offered.0.lock() = self.choose(step);
        }
        offered.0.lock().clone()
    }
}

impl Hub {
    fn choose(&self, step: &StepContext) -> Vec<Arc<dyn Tool>> {
        let mut all = Vec::new();
        for server in &self.servers {
            let remote = |listed| Remote {
                server: server.clone(),
                listed,
            };
            all.extend(server.state().catalog.tools.iter().cloned().map(remote));
        }
        all.retain(|it| !step.view.hides::<dyn Tool>(&it.spec().name));
        let bytes: usize = all.iter().map(|it| it.listed.bytes).sum();
        let many = all.len() > self.config.search_above || bytes > self.config.search_above_bytes;
        let mut tools = Vec::<Arc<dyn Tool>>::new();
        if many && !step.view.hides::<dyn Tool>(search::NAME) {
            tools.push(Arc::new(Search::new(all.clone())));
            let found = step
                .session
                .fold(|it: &Found| it.0.clone())
                .unwrap_or_default();
            all.retain(|it| found.contains(&it.spec().name));
        }
        tools.extend(all.into_iter().map(|it| Arc::new(it) as Arc<dyn Tool>));
        tools
    }
}

fn tell(session: &Session, server: &Server) {
    let (told, name) = (session.local::<Mutex<Told>>(), &server.name);
    let (mut told, phase) = (told.lock(), server.state().phase);
    let kind = std::mem::discriminant(&phase);
    let changed = match phase {
        Phase::Ready(_) => told.trouble.remove(name).is_some(),
        _ => told.trouble.insert(name.clone(), kind) != Some(kind),
    };
    let mut news = Vec::from_iter(changed.then(|| format!("is {}", server.status())));
    let mut notes = server.notes();
    notes.retain(|note| told.notes.insert((name.clone(), note.clone())));
    if let Some(more @ 1..) = notes.len().checked_sub(NOTES_SHOWN) {
        notes.truncate(NOTES_SHOWN);
        notes.push(format!("/mcp shows {more} more"));
    }
    news.extend((!notes.is_empty()).then(|| format!("works, but {}.", notes.join("; "))));
    for news in news {
        session.stage(notice::<Mcp>(format!("The MCP server `{name}` {news}")));
    }
}
