//! What a stretch of a session wrote, by itself and through its subagents. Every call here blocks.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use belay_kernel::Plugin;
use belay_protocol::{Body, FsWrite, Seq, SessionId, SubagentStart};
use belay_seams::*;

use super::ledger::Origin;
use super::{ReviewPlugin, invalid};
use crate::events::unrecorded_of;

/// One file's writes, in order.
pub type Writes = Vec<(FsWrite, Arc<Origin>)>;

/// The parts that earlier reverts took back.
#[derive(Clone)]
pub struct Reverted {
    parts: Arc<HashSet<String>>,
    subagents: Arc<HashSet<String>>,
}

impl Reverted {
    pub fn contains(&self, id: &str) -> bool {
        self.parts.contains(lasting(id, &self.subagents))
    }
}

/// A part's id without its session, which differs for the same event in a fork, unless that is a subagent.
fn lasting<'a>(id: &'a str, subagents: &HashSet<String>) -> &'a str {
    let split = id.split_once(':');
    let own = split.filter(|(session, _)| !subagents.contains(*session));
    own.map_or(id, |(_, rest)| rest)
}

struct Logged {
    seq: Seq,
    call: Option<Seq>,
    /// Never less than an earlier event's, whatever the clock did.
    time: u64,
    write: FsWrite,
}

/// A subagent, and the time after which its writes are wanted.
type Helper = (SubagentStart, u64);

pub struct Collected {
    pub files: BTreeMap<String, Writes>,
    pub reverted: Reverted,
    /// The subagents that it started on other machines.
    pub apart: Vec<SessionId>,
    /// The changes that the log lacks, a sentence each.
    pub unrecorded: Vec<String>,
}

/// The writes of a stretch that did not fail, by file.
pub fn collect(store: &dyn Store, session: &SessionId, stretch: Stretch) -> AgentResult<Collected> {
    let (mut writes, mut helpers, mut unrecorded) = (Vec::new(), Vec::new(), Vec::new());
    let (mut last, mut step, mut turn, mut time, mut since) = (0, 0, 0, 0, u64::MAX);
    let (mut reverted, mut last_revert, mut undo) = (Vec::new(), None, None);
    store.scan(session, 0, &mut |event| {
        (last, time) = (event.seq, time.max(event.time));
        if stretch == Stretch::After(event.seq) {
            since = time;
        }
        let agents = event.parent.is_some();
        let wanted = match stretch {
            Stretch::After(seq) => agents && event.seq > seq,
            Stretch::Step(number) => agents && step == number,
            Stretch::Turn(number) => agents && turn == number,
            Stretch::LastRevert => !agents,
        };
        match event.body {
            Body::StepStart(_) => step += 1,
            Body::TurnStart(start) => turn = start.turn,
            Body::PluginRecord(it) if it.plugin == ReviewPlugin::ID && it.value["undo"] == true => {
                undo = Some(event.seq);
                reverted.truncate(last_revert.unwrap_or_default());
            }
            Body::PluginRecord(it) if it.plugin == ReviewPlugin::ID => {
                last_revert = Some(reverted.len());
                writes.retain(|_| stretch != Stretch::LastRevert);
            }
            Body::PluginRecord(it) if wanted => unrecorded.extend(unrecorded_of(&it)),
            Body::ReviewRevert(revert) => reverted.extend(revert.hunks),
            // What is merged from a copy is the parent's own write.
            Body::SubagentStart(it) if !it.copy => helpers.push((it, wanted)),
            // An undo only brings back writes that the log has already.
            Body::FsWrite(write) if wanted && (undo.is_none() || event.parent != undo) => {
                let (seq, call) = (event.seq, event.parent);
                writes.push(Logged {
                    seq,
                    call,
                    time,
                    write,
                });
            }
            _ => {}
        }
        true
    })?;
    let lacking = match stretch {
        Stretch::After(seq) if seq > last => format!("event {seq}; it has {last}"),
        Stretch::Step(number) if !(1..=step).contains(&number) => {
            format!("step {number}; it has {step}")
        }
        Stretch::Turn(number) if !(1..=turn).contains(&number) => {
            format!("turn {number}; it has {turn}")
        }
        Stretch::LastRevert if last_revert.is_none() => "revert to undo".into(),
        _ => String::new(),
    };
    if !lacking.is_empty() {
        return Err(invalid(format!("session {session} has no {lacking}")));
    }

    let (mut all, mut subagents) = (standing(session, &writes), HashSet::new());
    let after = |(id, whole)| (id, if whole { 0 } else { since });
    let mut open = Vec::from_iter(helpers.into_iter().map(after));
    let mut apart = Vec::new();
    while let Some((start, since)) = open.pop() {
        let Some(id) = start.session.filter(|id| subagents.insert(id.to_string())) else {
            continue;
        };
        if start.apart {
            apart.extend((since == 0).then_some(id));
        } else {
            let found = delegated(store, &id, since)?;
            all.extend(standing(&id, &found.writes));
            open.extend(found.helpers);
            reverted.extend(found.reverted);
            unrecorded.extend(found.unrecorded);
        }
    }
    all.sort_by_key(|(time, ..)| *time);
    let mut files = BTreeMap::<_, Writes>::new();
    for ((_, write, origin), order) in all.into_iter().zip(1..) {
        let file = files.entry(write.path.clone()).or_default();
        file.push((write, Origin { order, ..origin }.into()));
    }
    let parts = reverted.iter().map(|id| lasting(id, &subagents).into());
    let (parts, subagents) = (Arc::new(parts.collect()), Arc::new(subagents));
    let reverted = Reverted { parts, subagents };
    let mut said = HashSet::new();
    unrecorded.retain(|it| said.insert(it.clone()));
    Ok(Collected {
        files,
        reverted,
        apart,
        unrecorded,
    })
}

/// What a subagent's own log has.
#[derive(Default)]
struct Delegated {
    writes: Vec<Logged>,
    helpers: Vec<Helper>,
    reverted: Vec<String>,
    unrecorded: Vec<String>,
}

fn delegated(store: &dyn Store, id: &SessionId, since: u64) -> StoreResult<Delegated> {
    let (mut found, mut time) = (Delegated::default(), 0);
    let scanned = store.scan(id, 0, &mut |event| {
        time = time.max(event.time);
        let (seq, call) = (event.seq, event.parent);
        match event.body {
            // So far it was the past that a fork shares.
            Body::SessionParent(_) => found = Delegated::default(),
            Body::SubagentStart(it) if !it.copy => found.helpers.push((it, since)),
            Body::ReviewRevert(revert) => found.reverted.extend(revert.hunks),
            Body::PluginRecord(it) if time > since => found.unrecorded.extend(unrecorded_of(&it)),
            Body::FsWrite(write) if call.is_some() && time > since => found.writes.push(Logged {
                seq,
                call,
                time,
                write,
            }),
            _ => {}
        }
        true
    });
    match scanned {
        Ok(_) | Err(StoreError::UnknownSession(_)) => Ok(found),
        Err(error) => Err(error),
    }
}

/// Those that did not fail, each with its time.
fn standing(session: &SessionId, writes: &[Logged]) -> Vec<(u64, FsWrite, Origin)> {
    let mut found = Vec::new();
    for call in writes.chunk_by(|a, b| a.call == b.call) {
        // A revert writes several files at once, so another's may come between a write and its inverse.
        let mut call = Vec::from_iter(call);
        call.sort_by(|a, b| a.write.path.cmp(&b.write.path));
        let standing = standing_writes(call.iter().map(|it| &it.write));
        let mut standing = standing.into_iter().peekable();
        for it in call {
            if standing
                .next_if(|write| std::ptr::eq(*write, &it.write))
                .is_some()
            {
                let origin = Origin {
                    order: 0,
                    session: session.clone(),
                    seq: it.seq,
                    call: it.call.unwrap_or_default(),
                    owner: session.clone(),
                    turn: 0,
                    reason: String::new(),
                    doubtful: it.write.doubtful,
                };
                found.push((it.time, it.write.clone(), origin));
            }
        }
    }
    found
}
