//! Where to cut the surface. Sizes are those of [`Entry::size`].

use belay_protocol::{Body, SurfaceReplace};
use belay_session::Entry;

const PRUNED: &str = "\n[The rest of this old result was removed to make room.]\n";
const CAPPED: &str =
    "\n[Too long for the context, so the middle is left out. Ask for smaller parts.]\n";
/// What is left of an old result: enough to tell what it was, and how it ended.
const STUB: u64 = 200;
/// The least that is left of a new one.
const GLIMPSE: u64 = 400;

pub fn size(entries: &[Entry]) -> u64 {
    entries.iter().map(Entry::size).sum()
}

fn is_answer(entry: &Entry) -> bool {
    matches!(entry.event.body, Body::AssistantMessage(_))
}

/// Whether the user or the model wrote it.
pub fn is_talk(entry: &Entry) -> bool {
    is_answer(entry) || matches!(&entry.event.body, Body::UserMessage(it) if it.source.is_none())
}

/// Where the last message of the user or the model stands. No cut is later.
pub fn last_word(entries: &[Entry]) -> usize {
    entries.iter().rposition(is_talk).unwrap_or(0)
}

/// Where the part that stays begins: the latest exchange, and as many before it as fit in `recent`.
pub fn tail(entries: &[Entry], room: u64, recent: u64) -> usize {
    let answer = entries.iter().rposition(is_answer).unwrap_or(0);
    let is_input = |entry: &&Entry| matches!(entry.event.body, Body::UserMessage(_));
    let question = answer - entries[..answer].iter().rev().take_while(is_input).count();
    let fits = |&at: &usize| size(&entries[at..]) <= room * 2 / 3;
    let mut start = [question, answer]
        .into_iter()
        .find(fits)
        .unwrap_or(last_word(entries));
    let mut kept = size(&entries[start..]);
    for at in (0..start).rev() {
        kept += entries[at].size();
        if kept > recent {
            break;
        }
        if !entries[at].is_result() {
            start = at;
        }
    }
    start
}

/// Shortens the results that the model has not seen yet, if together they take over half the room.
pub fn cap(entries: &[Entry], room: u64) -> Option<SurfaceReplace> {
    let fresh = &entries[entries.iter().rposition(is_answer)?..];
    let mut sizes: Vec<_> = fresh
        .iter()
        .filter(|it| it.is_result())
        .map(Entry::size)
        .collect();
    sizes.sort_unstable();
    // The short ones stay whole, and the long ones share what they leave.
    let mut left = room / 2;
    for (done, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - done) as u64;
        if *size > share {
            return shorten(fresh, share.max(GLIMPSE), CAPPED).map(|(span, _)| span);
        }
        left -= size;
    }
    None
}

/// Cuts old results down to stubs. Also gives the size that this saves.
pub fn prune(old: &[Entry]) -> Option<(SurfaceReplace, u64)> {
    shorten(old, STUB, PRUNED)
}

fn shorten(entries: &[Entry], keep: u64, gap: &str) -> Option<(SurfaceReplace, u64)> {
    let savings = entries
        .iter()
        .map(|entry| (entry.at, entry.saving(keep, gap)));
    let long: Vec<_> = savings.filter(|(_, saving)| *saving > 0).collect();
    let span = SurfaceReplace {
        from: long.first()?.0,
        to: long.last()?.0,
        text: gap.into(),
        keep: Some(keep),
    };
    Some((span, long.iter().map(|(_, saving)| saving).sum()))
}
