//! From the store's records of a file to its ledger. Every call here blocks.

use std::collections::HashSet;
use std::sync::Arc;

use belay_protocol::{Body, Event, FsWrite, Seq, SessionId};
use belay_seams::*;

use super::ledger::{Ledger, Origin};
use crate::text::Encoding;

const MAX_REASON: usize = 600;

/// What is known of one file. Only new records are read, and only they are folded unless one of
/// them takes an earlier one back.
#[derive(Default)]
pub struct History {
    /// In order, each with its `order`.
    records: Vec<(u64, Record)>,
    pub ledger: Ledger,
}

enum Record {
    Write(FsWrite, Arc<Origin>),
    Keep(HashSet<String>),
    Revert(HashSet<String>),
    /// A write that the user asked for, which is one of their edits.
    Other,
}

impl History {
    pub fn update(&mut self, store: &dyn Store, path: &str) -> StoreResult<()> {
        let listed = store.unreviewed(path)?;
        // Records leave when they are settled, and when their session is deleted.
        let last = listed.get(self.records.len().saturating_sub(1));
        if self.records.last().map(|(order, _)| *order) != last.map(|it| it.order) {
            *self = Self::default();
        }
        let known = self.records.len();
        if known >= listed.len() {
            return Ok(());
        }
        let fresh = listed[known..]
            .iter()
            .map(|it| Ok((it.order, read(store, it)?)));
        self.records.extend(fresh.collect::<StoreResult<Vec<_>>>()?);
        let appends = standing(&self.records).len()
            == standing(&self.records[..known]).len() + writes(&self.records[known..]).count()
            && !self.records[known..]
                .iter()
                .any(|(_, it)| matches!(it, Record::Revert(_)));
        let (start, from) = match appends {
            true => (self.ledger.clone(), known),
            false => (Ledger::default(), 0),
        };
        let folded = self.fold(store, start, from, |_| true);
        self.ledger = folded.inspect_err(|_| *self = Self::default())?;
        Ok(())
    }

    /// The ledger in which all writes but the chosen ones count as the user's.
    pub fn only(&self, store: &dyn Store, chosen: impl Fn(&Origin) -> bool) -> StoreResult<Ledger> {
        self.fold(store, Ledger::default(), 0, chosen)
    }

    /// The last record, if it is a decision that left no hunk. A write cannot be the end, as one that
    /// is under way may yet be taken back.
    pub fn settled(&self) -> Option<u64> {
        let (order, last) = self.records.last()?;
        let decided = matches!(last, Record::Keep(_) | Record::Revert(_));
        (decided && self.ledger.hunks.is_empty()).then_some(*order)
    }

    /// The encoding that the file had when the agent last found it, and its mode if that is known.
    pub fn form(&self, store: &dyn Store) -> StoreResult<(Encoding, Option<u32>)> {
        let last = writes(&self.records)
            .filter(|it| it.before.is_some())
            .last();
        let file = version(store, last.and_then(|it| it.before.as_ref()))?;
        let encoding = file.map_or(Encoding::Plain, |file| decode(&file).0);
        Ok((encoding, last.and_then(|it| it.mode_before)))
    }

    fn fold(
        &self,
        store: &dyn Store,
        mut ledger: Ledger,
        from: usize,
        chosen: impl Fn(&Origin) -> bool,
    ) -> StoreResult<Ledger> {
        let standing = standing(&self.records).into_iter();
        let standing: HashSet<_> = standing.map(std::ptr::from_ref).collect();
        let reverted: HashSet<&str> = (self.records.iter())
            .filter_map(|(_, record)| match record {
                Record::Revert(ids) => Some(ids.iter().map(String::as_str)),
                _ => None,
            })
            .flatten()
            .collect();
        let text = |hash: &Option<String>| {
            StoreResult::Ok(version(store, hash.as_ref())?.map(|file| decode(&file).1))
        };
        for (_, record) in &self.records[from..] {
            match record {
                Record::Write(write, origin)
                    if chosen(origin) && standing.contains(&std::ptr::from_ref(write)) =>
                {
                    let (before, after) = (text(&write.before)?, text(&write.after)?);
                    ledger.write(origin, before.as_deref(), after.as_deref(), |id| {
                        !reverted.contains(id)
                    });
                }
                Record::Keep(ids) => ledger.hunks.retain(|hunk| !ids.contains(&hunk.latest().id)),
                _ => {}
            }
        }
        Ok(ledger)
    }
}

/// The writes without those that failed. Only a write's own call logs it as failed: an inverse in a
/// later call is a change like any other.
fn standing(records: &[(u64, Record)]) -> Vec<&FsWrite> {
    let calls = records.chunk_by(|(_, a), (_, b)| match (a, b) {
        (Record::Write(_, a), Record::Write(_, b)) => (&a.session, a.call) == (&b.session, b.call),
        _ => false,
    });
    calls
        .flat_map(|call| standing_writes(writes(call)))
        .collect()
}

fn writes(records: &[(u64, Record)]) -> impl Iterator<Item = &FsWrite> {
    records.iter().filter_map(|(_, record)| match record {
        Record::Write(write, _) => Some(write),
        _ => None,
    })
}

/// A file's text, and the encoding that makes exactly that file of it again.
pub fn decode(file: &[u8]) -> (Encoding, Vec<u8>) {
    match Encoding::decode_exact(file) {
        Some(text) => (Encoding::of(file), text.into_owned()),
        None => (Encoding::Plain, file.to_vec()),
    }
}

pub fn version(store: &dyn Store, hash: Option<&String>) -> StoreResult<Option<Vec<u8>>> {
    let missing = |hash| StoreError::Failed(format!("the log lacks the file version {hash}"));
    hash.map(|hash| store.blob(hash)?.ok_or_else(|| missing(hash)))
        .transpose()
}

fn read(store: &dyn Store, listed: &FileRecord) -> StoreResult<Record> {
    let Some(event) = store.event(&listed.session, listed.seq)? else {
        return Ok(Record::Other);
    };
    Ok(match (event.body, event.parent) {
        (Body::FsWrite(write), Some(call)) => {
            let (mut turn, reason) = cause(store, &listed.session, call)?;
            let (owner, delegated) = owner(store, &listed.session)?;
            if let Some(call) = delegated {
                turn = cause(store, &owner, call)?.0;
            }
            let FileRecord {
                order,
                session,
                seq,
            } = listed.clone();
            let doubtful = write.doubtful;
            Record::Write(
                write,
                Arc::new(Origin {
                    order,
                    call,
                    session,
                    seq,
                    owner,
                    turn,
                    reason,
                    doubtful,
                }),
            )
        }
        (Body::ReviewKeep(keep), _) => Record::Keep(keep.hunks.into_iter().collect()),
        (Body::ReviewRevert(revert), _) => Record::Revert(revert.hunks.into_iter().collect()),
        _ => Record::Other,
    })
}

/// The user's session that `session` is or works for, and in the second case the call there.
/// A subagent on another machine than its parent answers for itself, as only it reaches its files.
/// So does an external one, whose session its parent does not know.
pub fn owner(store: &dyn Store, session: &SessionId) -> StoreResult<(SessionId, Option<Seq>)> {
    let mut found = (session.clone(), None);
    while let Some((parent, call)) = store.parent(&found.0)? {
        let mut apart = false;
        store.scan(&parent, call, &mut |event| match event.body {
            Body::SubagentStart(start) if event.parent == Some(call) => {
                apart = start.apart || start.session.is_none();
                false
            }
            _ => true,
        })?;
        if apart {
            break;
        }
        found = (parent, Some(call));
    }
    Ok(found)
}

/// The turn that a call belongs to, and why it was made.
fn cause(store: &dyn Store, session: &SessionId, call: Seq) -> StoreResult<(u64, String)> {
    let (mut turn, mut reason, mut next) = (0, String::new(), Some(call));
    while let Some(seq) = next
        && let Some(event) = store.event(session, seq)?
    {
        next = event.parent.filter(|&parent| parent < seq);
        match event.body {
            Body::AssistantMessage(message) => reason = message.text.trim().into(),
            Body::TurnStart(start) => {
                turn = start.turn;
                if reason.is_empty() {
                    reason = request(store, session, seq)?;
                }
            }
            _ => {}
        }
    }
    if reason.len() > MAX_REASON {
        reason.truncate(reason.floor_char_boundary(MAX_REASON));
        reason.push('…');
    }
    Ok((turn, reason))
}

/// The user's last message ahead of a turn's first request.
fn request(store: &dyn Store, session: &SessionId, turn: Seq) -> StoreResult<String> {
    let mut text = String::new();
    for seq in turn.. {
        match store.event(session, seq)?.map(|event: Event| event.body) {
            Some(Body::UserMessage(message)) if message.source.is_none() => text = message.text,
            None | Some(Body::RequestStart(_)) => break,
            _ => {}
        }
    }
    Ok(text.trim().into())
}
