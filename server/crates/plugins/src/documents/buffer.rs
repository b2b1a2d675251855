//! One buffer beside its file. LSP has no dirty flag, so a buffer is unsaved when it differs from
//! its base: the text that it had when it last matched the disk. In doubt, it counts as unsaved.

use std::collections::VecDeque;

use belay_seams::{FsResult, Stale, hash};
use ropey::Rope;
use similar::TextMerge;

use super::convert::{conform, decode, encode, spellings};
use crate::text::Encoding;

/// How many keystrokes may come between a save and our first look at it.
const RECENT: usize = 64;

/// A file's content, as last read.
#[derive(Clone)]
pub struct OnDisk {
    /// Nothing if there is no file, and empty if it cannot be read.
    pub hash: Option<String>,
    encoding: Encoding,
    /// The texts that a buffer with this content may hold, the likeliest first. None if the
    /// content is not text.
    texts: Vec<Rope>,
}

impl OnDisk {
    fn hash_of(read: &FsResult<Option<Vec<u8>>>) -> Option<String> {
        (read.as_ref()).map_or(Some(String::new()), |file| file.as_deref().map(hash))
    }

    fn new(read: &FsResult<Option<Vec<u8>>>, like: &Rope) -> Self {
        let file = read.as_ref().ok().and_then(Option::as_deref);
        let texts = file.and_then(decode).map(|text| {
            let conformed = conform(&text, &String::from(like));
            let other = (conformed != text).then(|| Rope::from(conformed));
            other.into_iter().chain(spellings(&text)).collect()
        });
        Self {
            hash: Self::hash_of(read),
            encoding: Encoding::of(file.unwrap_or_default()),
            texts: texts.unwrap_or_default(),
        }
    }

    fn is_opaque(&self) -> bool {
        self.hash.is_some() && self.texts.is_empty()
    }
}

/// An edit that was asked for. It stays until the next one, since it may arrive at any time.
struct Asked {
    texts: Vec<Rope>,
    /// The disk content that it brings into the buffer.
    merges: Option<OnDisk>,
}

/// A buffer at one moment, to work on without a lock.
#[derive(Clone)]
pub struct Snapshot {
    pub text: Rope,
    pub base: Rope,
    /// The hash of the file that `base` matched.
    base_hash: Option<String>,
    pub disk: OnDisk,
    /// Counts the editor's reports of a change.
    pub changes: u64,
}

/// The buffer with the disk's newer change in it.
pub struct Merged {
    /// With conflict markers, unless it is `clean`.
    pub text: String,
    pub clean: bool,
}

impl Snapshot {
    pub fn is_unsaved(&self) -> bool {
        self.text != self.base
    }

    pub fn is_stale(&self) -> bool {
        self.disk.hash != self.base_hash
    }

    /// Nothing if the disk has no newer text.
    pub fn merged(&self) -> Option<Merged> {
        let disk = self.disk.texts.first().filter(|_| self.is_stale())?;
        let [base, ours, theirs] = [&self.base, &self.text, disk].map(String::from);
        let mut merge = TextMerge::from_lines(&*base, &*ours, &*theirs);
        merge.labels("before", "buffer", "disk");
        let (text, clean) = (merge.to_string(), !merge.is_conflicted());
        let text = if clean { text } else { conform(&text, &ours) };
        Some(Merged { text, clean })
    }

    /// The file that the agent sees in place of an unsaved buffer, and whether it has the disk's
    /// newer change. Where the two overlap, it is the user's text alone.
    pub fn file(&self) -> (Vec<u8>, bool) {
        let merged = self.merged().filter(|merged| merged.clean);
        let has_disk = merged.is_some();
        let text = merged.map_or_else(|| String::from(&self.text), |merged| merged.text);
        (encode(&text, self.disk.encoding), has_disk)
    }
}

pub struct Buffer {
    pub now: Snapshot,
    /// Texts since the base, oldest first.
    recent: VecDeque<Rope>,
    /// Where the disk first differs from the base.
    line: usize,
    asked: Option<Asked>,
}

impl Buffer {
    /// `kept` gives the base that an earlier server knew, for a buffer that differs from its file.
    pub fn new(
        text: Rope,
        read: &FsResult<Option<Vec<u8>>>,
        kept: impl FnOnce() -> Option<Rope>,
    ) -> Self {
        let disk = OnDisk::new(read, &text);
        let blank = disk.hash.is_none() && spellings("").contains(&text);
        let (base, base_hash) = if blank || disk.is_opaque() || disk.texts.contains(&text) {
            (text.clone(), disk.hash.clone())
        } else if let Some(base) = kept() {
            (base, Some("kept".into()))
        } else {
            (
                disk.texts.first().cloned().unwrap_or_default(),
                disk.hash.clone(),
            )
        };
        let now = Snapshot {
            text,
            base,
            base_hash,
            disk,
            changes: 0,
        };
        Self {
            line: first_difference(&now),
            now,
            recent: VecDeque::new(),
            asked: None,
        }
    }

    /// Takes in the file's content, and says whether that is new.
    pub fn read(&mut self, read: &FsResult<Option<Vec<u8>>>) -> bool {
        if OnDisk::hash_of(read) == self.now.disk.hash {
            return false;
        }
        self.now.disk = OnDisk::new(read, &self.now.base);
        self.line = first_difference(&self.now);
        let texts = &self.now.disk.texts;
        if texts.contains(&self.now.text) {
            self.matched();
        } else if let Some(saved) = self.recent.iter().rposition(|text| texts.contains(text)) {
            self.now.base = self.recent[saved].clone();
            self.now.base_hash = self.now.disk.hash.clone();
            self.recent.drain(..=saved);
        }
        true
    }

    /// Takes in the buffer's next text, and says whether that is the edit that was asked for.
    pub fn change(&mut self, text: &Rope) -> bool {
        self.now.text = text.clone();
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(text.clone());
        let landed = (self.asked.as_ref()).is_some_and(|asked| asked.texts.contains(text));
        if landed {
            self.landed();
        }
        if self.now.is_stale() && self.now.disk.texts.contains(text) {
            self.matched();
        }
        landed
    }

    /// The report alone proves nothing, as `:w other` sends one too. It counts only for a file that
    /// has changed and cannot be compared.
    pub fn saved(&mut self) {
        if self.now.disk.is_opaque()
            && (self.now.is_stale() || self.now.disk.hash.as_deref() == Some(""))
        {
            self.matched();
        }
    }

    pub fn ask(&mut self, text: &str, merges: Option<OnDisk>) {
        let texts = spellings(text);
        self.asked = Some(Asked { texts, merges });
    }

    pub fn awaits_edit(&self) -> bool {
        self.asked.is_some()
    }

    /// The edit that was asked for is in the buffer.
    pub fn landed(&mut self) {
        let merged = self.asked.take().and_then(|asked| asked.merges);
        // A save may have given the buffer a newer base meanwhile.
        if let Some(disk) = merged.filter(|_| self.now.is_stale()) {
            self.now.base = disk.texts[0].clone();
            self.now.base_hash = disk.hash;
            self.recent.drain(..self.recent.len().saturating_sub(1));
        }
    }

    fn matched(&mut self) {
        self.now.base = self.now.text.clone();
        self.now.base_hash = self.now.disk.hash.clone();
        self.recent.clear();
    }

    pub fn stale(&self) -> Option<Stale> {
        self.now.is_stale().then(|| Stale {
            line: self.line,
            unsaved: self.now.is_unsaved(),
            deleted: self.now.disk.hash.is_none(),
            mergeable: !self.now.disk.texts.is_empty(),
        })
    }
}

fn first_difference(now: &Snapshot) -> usize {
    let disk = now.disk.texts.first().filter(|_| now.is_stale());
    let pairs = disk
        .into_iter()
        .flat_map(|disk| disk.lines().zip(now.base.lines()));
    pairs.take_while(|(new, old)| new == old).count()
}
