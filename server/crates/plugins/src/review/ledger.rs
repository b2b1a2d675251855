//! One file's hunks, as a pure fold over its versions. Whatever differs between two of the agent's
//! writes is the user's.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use belay_protocol::{Seq, SessionId};

use super::follow::follow;
use super::lines::{Edit, Lines, bare, conform, edits, join, shared_ends, shifted, split};

/// An `fs/write` of the agent's.
#[derive(Debug)]
pub struct Origin {
    /// Grows with time, over all sessions.
    pub order: u64,
    pub session: SessionId,
    pub seq: Seq,
    pub call: Seq,
    /// `session`, or for a subagent the user's session that it worked for.
    pub owner: SessionId,
    /// The owner's.
    pub turn: u64,
    pub reason: String,
    pub doubtful: bool,
}

/// The lines that one write changed in one place.
#[derive(Clone, Debug)]
pub struct Part {
    pub id: String,
    pub origin: Arc<Origin>,
}

#[derive(Clone, Debug)]
pub struct Tracked {
    /// In the ledger's text.
    pub lines: Range<usize>,
    pub old: Arc<[u8]>,
    /// As the agent left it.
    pub new: Arc<[u8]>,
    /// Whether there was a file before, and after.
    pub existed: bool,
    pub exists: bool,
    /// The lines are no longer `new`. Hunks that are not edited never overlap.
    pub edited: bool,
    /// Oldest first, and never empty.
    pub parts: Vec<Part>,
}

impl Tracked {
    pub fn latest(&self) -> &Part {
        self.parts.last().expect("a hunk comes from a write")
    }

    pub fn doubtful(&self) -> bool {
        self.parts.iter().any(|part| part.origin.doubtful)
    }

    fn undone(&self, now: &Lines) -> bool {
        self.existed == self.exists && now[self.lines.clone()].concat() == *self.old
    }
}

#[derive(Clone, Default)]
pub struct Ledger {
    /// Decoded. `None` means no file.
    text: Option<Arc<[u8]>>,
    /// From the top.
    pub hunks: Vec<Tracked>,
}

impl Ledger {
    /// The file has come to hold `text`, and not by the agent's hand.
    pub fn follow(&mut self, text: Option<&[u8]>) {
        if self.text.as_deref() == text {
            return;
        }
        self.hunks.retain(|hunk| hunk.exists == text.is_some());
        let now = text.unwrap_or_default();
        if !self.hunks.is_empty() {
            let lines = bare(now);
            let edits = edits(&bare(self.text.as_deref().unwrap_or_default()), &lines);
            self.hunks.retain_mut(|hunk| follow(hunk, &edits, &lines));
        }
        self.settle(text.map(Arc::from));
    }

    /// As [`Self::follow`]. Gives the hunks that are lost though their old lines are not back.
    pub fn overrun(&mut self, text: Option<&[u8]>) -> Vec<Tracked> {
        if self.text.as_deref() == text {
            return Vec::new();
        }
        let mut hunks = Vec::from_iter(self.hunks.iter().filter(|it| !it.edited).cloned());
        let original = self.without(&hunks);
        self.follow(text);
        let (Some(original), Some(text)) = (&original, text) else {
            hunks.truncate(usize::from(
                original.is_some() != text.is_some() && self.hunks.is_empty(),
            ));
            return hunks;
        };
        let edits = edits(&bare(original), &bare(text));
        let left: HashSet<_> = self.hunks.iter().map(|hunk| &hunk.latest().id).collect();
        let (mut added, mut removed) = (0, 0);
        hunks.retain(|hunk| {
            let (start, length) = (hunk.lines.start + removed - added, split(&hunk.old).len());
            (added, removed) = (added + hunk.lines.len(), removed + length);
            let next = edits.get(edits.partition_point(|edit| edit.old.end <= start));
            !left.contains(&hunk.latest().id)
                && next.is_some_and(|edit| edit.old.start < start + length)
        });
        hunks
    }

    /// Takes in a write. The parts that `counts` refuses are taken never to have happened.
    pub fn write(
        &mut self,
        origin: &Arc<Origin>,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
        counts: impl Fn(&str) -> bool,
    ) {
        let [old, written] = [before, after].map(|side| split(side.unwrap_or_default()));
        let all = match before.is_some() == after.is_some() {
            true => edits(&old, &written),
            false => vec![Edit {
                old: 0..old.len(),
                new: 0..written.len(),
            }],
        };
        let (mut new, mut done, mut kept, mut parts) = (Vec::new(), 0, Vec::new(), Vec::new());
        for edit in all {
            let id = format!("{}:{}:{}", origin.session, origin.seq, edit.new.start + 1);
            if counts(&id) {
                new.extend(&old[done..edit.old.start]);
                done = edit.old.end;
                kept.push(Edit {
                    new: new.len()..new.len() + edit.new.len(),
                    ..edit
                });
                new.extend(&written[edit.new]);
                parts.push(Part {
                    id,
                    origin: origin.clone(),
                });
            }
        }
        if kept.is_empty() {
            return;
        }
        new.extend(&old[done..]);
        let text = join(&new);
        self.follow(before);

        let (mut edited, whole): (Vec<_>, _) = self.hunks.drain(..).partition(|hunk| hunk.edited);
        let lines = bare(&text);
        edited.retain_mut(|hunk| after.is_some() && follow(hunk, &kept, &lines));
        let write = Write {
            old,
            new,
            edits: kept,
            parts,
            existed: before.is_some(),
            exists: after.is_some(),
        };
        self.hunks = write.absorb(whole);
        self.hunks.extend(edited);
        self.settle(after.map(|_| text.into()));
    }

    /// The text with the old lines in place of these hunks, which are in order and not edited.
    pub fn without(&self, hunks: &[Tracked]) -> Option<Vec<u8>> {
        let lines = split(self.text.as_deref().unwrap_or_default());
        let conformed = |hunk: &Tracked| Tracked {
            old: conform(&hunk.old, &hunk.new, &lines[hunk.lines.clone()])
                .map_or(hunk.old.clone(), Arc::from),
            ..hunk.clone()
        };
        let hunks = Vec::from_iter(hunks.iter().map(conformed));
        let existed = hunks.iter().all(|hunk| hunk.existed);
        existed.then(|| join(&restore(&lines, 0..lines.len(), &hunks)))
    }

    fn settle(&mut self, text: Option<Arc<[u8]>>) {
        self.text = text;
        let now = split(self.text.as_deref().unwrap_or_default());
        self.hunks
            .retain(|hunk| hunk.lines.end <= now.len() && !hunk.undone(&now));
        self.hunks
            .sort_by_key(|hunk| (hunk.lines.start, hunk.lines.end));
        // Two hunks can come to claim one line. The later one holds the text that it replaced.
        let mut above: Option<&mut Tracked> = None;
        for hunk in self.hunks.iter_mut().filter(|hunk| !hunk.edited) {
            if let Some(other) = above.as_mut().filter(|it| hunk.lines.start < it.lines.end) {
                if hunk.latest().origin.order <= other.latest().origin.order {
                    hunk.edited = true;
                    continue;
                }
                other.edited = true;
            }
            above = Some(hunk);
        }
    }
}

/// The lines in `range`, with the old text of the hunks there.
fn restore<'a>(lines: &Lines<'a>, range: Range<usize>, hunks: &'a [Tracked]) -> Vec<&'a [u8]> {
    let (mut restored, mut done) = (Vec::new(), range.start);
    for hunk in hunks {
        restored.extend(&lines[done..hunk.lines.start]);
        restored.extend(split(&hunk.old));
        done = hunk.lines.end;
    }
    restored.extend(&lines[done..range.end]);
    restored
}

struct Write<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    edits: Vec<Edit>,
    /// One for each edit.
    parts: Vec<Part>,
    existed: bool,
    exists: bool,
}

impl Write<'_> {
    /// Makes one hunk of each run of edits and earlier hunks that touch. The others only move.
    fn absorb(&self, earlier: Vec<Tracked>) -> Vec<Tracked> {
        let (mut earlier, mut hunks, mut next) = (earlier.into_iter().peekable(), Vec::new(), 0);
        loop {
            let (first, passed) = (next, &self.edits[..next]);
            let start = self
                .edits
                .get(first)
                .map_or(usize::MAX, |edit| edit.old.start);
            while let Some(mut hunk) = earlier.next_if(|hunk| hunk.lines.end < start) {
                hunk.lines = shifted(hunk.lines.start, passed)..shifted(hunk.lines.end, passed);
                hunks.push(hunk);
            }
            if first == self.edits.len() {
                return hunks;
            }
            let (mut run, mut absorbed) = (start..start, Vec::new());
            loop {
                if let Some(hunk) = earlier.next_if(|hunk| hunk.lines.start <= run.end) {
                    run = run.start.min(hunk.lines.start)..run.end.max(hunk.lines.end);
                    absorbed.push(hunk);
                } else if let Some(edit) = self.edits.get(next).filter(|it| it.old.start <= run.end)
                {
                    (run.end, next) = (run.end.max(edit.old.end), next + 1);
                } else {
                    break;
                }
            }
            hunks.push(self.hunk(run, first..next, &absorbed));
        }
    }

    fn hunk(&self, run: Range<usize>, edits: Range<usize>, absorbed: &[Tracked]) -> Tracked {
        let existed = match absorbed {
            [] => self.existed,
            _ => absorbed.iter().all(|hunk| hunk.existed),
        };
        let old = restore(&self.old, run.clone(), absorbed);
        let lines = shifted(run.start, &self.edits[..edits.start])
            ..shifted(run.end, &self.edits[..edits.end]);
        let (top, bottom) = shared_ends(&old, &self.new[lines.clone()]);
        let lines = lines.start + top..lines.end - bottom;
        let mut parts = Vec::from_iter(absorbed.iter().flat_map(|hunk| hunk.parts.clone()));
        parts.extend_from_slice(&self.parts[edits]);
        parts.sort_by_key(|part| part.origin.order);
        Tracked {
            old: join(&old[top..old.len() - bottom]).into(),
            new: join(&self.new[lines.clone()]).into(),
            lines,
            existed,
            exists: self.exists,
            edited: false,
            parts,
        }
    }
}
