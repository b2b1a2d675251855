//! Where a hunk stands after someone else's edits, and whether it is still the agent's.

use std::collections::HashSet;

use super::ledger::Tracked;
use super::lines::{Edit, Lines, bare, find, shared_ends, shifted};

/// Moves a hunk through `edits`, which led to the bare lines `now`. False if nothing is left of it.
pub fn follow(hunk: &mut Tracked, edits: &[Edit], now: &Lines) -> bool {
    let (start, end) = (hunk.lines.start, hunk.lines.end);
    let first = edits.partition_point(|edit| edit.old.end <= start);
    let past = edits
        .partition_point(|edit| edit.old.start < end)
        .max(first);
    let touched = &edits[first..past];
    if hunk.new.is_empty() && hunk.existed && (!touched.is_empty() || put_back(hunk, edits, now)) {
        return false;
    }
    hunk.lines = match (touched.first(), touched.last()) {
        (Some(top), Some(bottom)) => {
            top.new.start - top.old.start.saturating_sub(start)
                ..bottom.new.end + end.saturating_sub(bottom.old.end)
        }
        _ => shifted(start, &edits[..first])..shifted(end, &edits[..first]),
    };
    if !hunk.existed {
        // All of a file that the agent made is one hunk, as a revert removes all of it.
        hunk.lines = 0..now.len();
        hunk.edited = now != bare(&hunk.new);
    } else if !touched.is_empty() {
        let new = bare(&hunk.new);
        let whole = find(&now[hunk.lines.clone()], &new).map(|at| hunk.lines.start + at);
        hunk.edited = whole.is_none();
        hunk.lines = whole.map_or(hunk.lines.clone(), |at| at..at + new.len());
    }
    !hunk.edited || still_the_agents(hunk, &now[hunk.lines.clone()])
}

/// Whether lines that the agent only removed are there again. A diff may place them a little off.
fn put_back(hunk: &Tracked, edits: &[Edit], now: &Lines) -> bool {
    let (at, old) = (hunk.lines.start, bare(&hunk.old));
    let near = edits[edits.partition_point(|edit| edit.old.end + old.len() < at)..].iter();
    near.take_while(|edit| edit.old.start <= at + old.len())
        .filter(|edit| edit.new.len() > edit.old.len())
        .any(|Edit { old: place, new }| {
            let around = new.start.saturating_sub(old.len())..now.len().min(new.end + old.len());
            let adjoins = place.start <= at && at <= place.end;
            find(&now[around], &old).is_some() || adjoins && likeness(&now[new.clone()], &old) > 0
        })
}

/// Whether edited lines still hold some of the agent's work, rather than the old text or the user's.
fn still_the_agents(hunk: &Tracked, now: &Lines) -> bool {
    let (old, new) = (bare(&hunk.old), bare(&hunk.new));
    let mut added: HashSet<_> = new.iter().collect();
    old.iter().for_each(|line| _ = added.remove(line));
    let telling = |line: &&[u8]| {
        line.iter()
            .any(|c| c.is_ascii_alphanumeric() || !c.is_ascii())
    };
    now.iter().any(|line| added.contains(line) && telling(line))
        || find(now, &old).is_none() && likeness(now, &new) >= likeness(now, &old).max(1)
}

/// The bytes that two texts share at their ends, or 0 if that is under half of the shorter one.
fn likeness(a: &Lines, b: &Lines) -> usize {
    let (a, b) = (a.concat(), b.concat());
    let (a, b) = (a.trim_ascii(), b.trim_ascii());
    let (start, end) = shared_ends(a, b);
    match start + end {
        shared if shared * 2 >= a.len().min(b.len()) => shared,
        _ => 0,
    }
}
