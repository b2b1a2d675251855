//! The sessions of a session's subagents, which an export carries and an import links anew.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use belay_protocol::{Body, Event, Seq, SessionId};
use belay_seams::{Store, StoreError, StoreResult};

use super::{Export, events_of};

pub struct Subagent {
    pub id: SessionId,
    /// Its parent's place in the list, unless that is the exported session.
    pub parent: Option<usize>,
    /// Without those that it shares with its parent.
    pub events: Vec<Event>,
}

impl Export {
    /// The events of the session or of one of its subagents, without those that it shares.
    pub(super) fn own(&self, at: Option<usize>) -> &[Event] {
        at.map_or(&self.events, |at| &self.subagents[at].events)
    }

    /// The same, from the first.
    pub fn whole(&self, at: Option<usize>) -> Vec<Event> {
        let (own, mut events) = (self.own(at), Vec::new());
        if let Some(at) = at.filter(|_| shared(own) > 0) {
            events = self.whole(self.subagents[at].parent);
            events.truncate(shared(own) as usize);
        }
        events.extend_from_slice(own);
        events
    }

    /// One that has been deleted is left out.
    pub(super) fn add_subagents(&mut self, store: &dyn Store) -> StoreResult<()> {
        let (mut parent, mut seen) = (None::<usize>, HashSet::new());
        loop {
            let started = self.own(parent).iter().filter_map(|it| match &it.body {
                Body::SubagentStart(start) => start.session.clone(),
                _ => None,
            });
            for id in Vec::from_iter(started.filter(|id| seen.insert(id.clone()))) {
                let mut events = match events_of(store, &id) {
                    Err(StoreError::UnknownSession(_)) => continue,
                    events => events?,
                };
                let is_fork = |it: &Event| matches!(it.body, Body::SessionFork(_));
                let first = events.iter().rposition(is_fork).unwrap_or(0);
                events.drain(..first);
                self.subagents.push(Subagent { id, parent, events });
            }
            let next = parent.map_or(0, |at| at + 1);
            if next == self.subagents.len() {
                return Ok(());
            }
            parent = Some(next);
        }
    }

    /// Stores all under new ids. No link leads to a session that was there before, whatever the file says.
    pub(super) fn store_logs(self, store: &dyn Store) -> StoreResult<SessionId> {
        let (root, writer) = store.create()?;
        // A parent's log names its children, so their ids come first. A fork can be made only once
        // its base has the events to share, so one that was forked gets a copy of them.
        let mut ids = Vec::new();
        for _ in &self.subagents {
            ids.push(store.create()?.0);
        }
        let old = self.subagents.iter().map(|it| it.id.clone());
        let renamed = HashMap::from_iter(old.zip(ids.iter().cloned()));
        let commit = |at: Option<usize>, writer: Arc<dyn belay_seams::Writer>| {
            let parent = at.map(|at| self.subagents[at].parent.map_or(&root, |it| &ids[it]));
            let (mut events, past) = (self.whole(at), shared(self.own(at)));
            for event in &mut events {
                relink(&mut event.body, parent, &renamed);
                // The parent answers for these, and they must not be marked twice.
                if event.seq <= past {
                    super::quarantine::hold_file(&mut event.body);
                }
            }
            writer.commit(&Vec::from_iter(events.into_iter().map(Arc::new)))
        };
        commit(None, writer.clone())?;
        for (at, id) in ids.iter().enumerate() {
            commit(Some(at), store.lock(id)?)?;
        }
        writer.sync()?;
        Ok(root)
    }
}

fn shared(own: &[Event]) -> Seq {
    own.first().map_or(0, |first| first.seq - 1)
}

fn relink(body: &mut Body, parent: Option<&SessionId>, renamed: &HashMap<SessionId, SessionId>) {
    let new = |old: &str| renamed.get(&SessionId(old.into()));
    match body {
        Body::SessionParent(link) => {
            link.session = parent.cloned().unwrap_or(SessionId(String::new()))
        }
        Body::SubagentStart(start) => {
            start.session = start.session.take().and_then(|old| new(&old.0).cloned());
        }
        // A hunk's id begins with its session's.
        Body::ReviewKeep(belay_protocol::ReviewKeep { hunks, .. })
        | Body::ReviewRevert(belay_protocol::ReviewRevert { hunks, .. }) => {
            for hunk in hunks {
                if let Some((old, rest)) = hunk.split_once(':')
                    && let Some(id) = new(old)
                {
                    *hunk = format!("{id}:{rest}");
                }
            }
        }
        _ => {}
    }
}
