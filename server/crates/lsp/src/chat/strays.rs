//! Text that the user types on the transcript's side of the marker. The edit that restores that side
//! also moves the text to the end of the draft, so that it is never only overwritten.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::layout::{Edit, Parts, changed_lines, written};

/// Its texts have no carriage returns, since an editor may change the line ends at any time.
#[derive(Default)]
pub struct Strays {
    /// The transcript's side before and after the latest edit, which may have been dropped.
    bases: [String; 2],
    /// Every state that belay gave that side. An undo returns to one, and has typed nothing.
    drawn: HashSet<u64>,
    /// The drafts that end in moved text, where the next keystroke belongs on the same line.
    continued: HashSet<u64>,
}

impl Strays {
    /// All that a file has on that side as it opens counts as an earlier transcript.
    pub fn opened(side: &str) -> Self {
        let side = side.replace('\r', "");
        Self {
            drawn: [hash(&side)].into(),
            bases: [side.clone(), side],
            ..Self::default()
        }
    }

    /// The insertion into the draft that goes with redrawing the other side as `wanted`.
    pub fn rescue(&mut self, text: &str, parts: &Parts, wanted: String) -> Option<Edit> {
        let side = text[parts.owned.clone()].replace('\r', "");
        // Without a marker, whatever is not known counts as draft already.
        let (base, mut typed) = match !parts.marked || self.drawn.contains(&hash(&side)) {
            true => (side, String::new()),
            false => {
                let found = self
                    .bases
                    .iter()
                    .map(|base| (base, typed_into(base, &side)));
                let (base, (_, typed)) = found.min_by_key(|(_, (distance, _))| *distance)?;
                (base.clone(), typed)
            }
        };
        self.drawn.insert(hash(&wanted));
        self.bases = [base, wanted];

        let draft = &text[parts.draft.clone()];
        let before = written(draft).replace('\r', "");
        let continues = self.continued.contains(&hash(&before));
        if typed.is_empty() || (typed.trim().is_empty() && !continues) {
            return None;
        }
        if !continues && !before.is_empty() {
            typed.insert(0, '\n');
        }
        self.continued.insert(hash(&(before + &typed)));
        let eol = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let at = parts.draft.start + draft.strip_suffix(eol).unwrap_or(draft).len();
        Some((at..at, typed.replace('\n', eol)))
    }
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// How many bytes differ, and the text that `new` has gained.
fn typed_into(old: &str, new: &str) -> (usize, String) {
    let (mut distance, mut typed) = (0, String::new());
    for (bytes, after) in changed_lines(old, new) {
        let gained = gained(&old[bytes.clone()], &after);
        let kept = after.len() - gained.len();
        distance += gained.len() + bytes.len() - kept;
        typed += gained;
    }
    (distance, typed)
}

/// `new` without the start and the end that it shares with `old`.
fn gained<'a>(old: &str, new: &'a str) -> &'a str {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        let same = a.zip(b).take_while(|(a, b)| a == b);
        same.map(|(c, _)| c.len_utf8()).sum()
    }
    let head = shared(old.chars(), new.chars());
    let tail = shared(old.chars().rev(), new.chars().rev());
    let shorter = old.len().min(new.len());
    if head + tail < shorter {
        return &new[head..new.len() - tail];
    }
    // It could lie at several places: `run ` ahead of `ready` must not be taken for `un r`.
    let begins_word = |at: &usize| {
        old.is_char_boundary(*at)
            && old[..*at]
                .chars()
                .next_back()
                .is_none_or(char::is_whitespace)
    };
    let start = (shorter - tail..=head).find(begins_word).unwrap_or(head);
    &new[start..start + new.len() - shorter]
}

#[test]
fn only_what_was_typed_is_found() {
    let old = "status\n\nready 😀\nend\n";
    for (new, typed) in [
        ("status\n\nrun ready 😀\nend\n", "run "),
        ("status\nI\nready 😀\nend\n", "I"),
        ("status\n\nready 😀😁\nend\n", "😁"),
        ("status\n\nrea\ndy 😀\nend\n", "\n"),
        ("status\n\nready 😀\nsome line\nend\n", "some line\n"),
        ("1status\n\nready 😀\nend2\n", "12"),
        ("status\n\nrXy 😀\nend\n", "X"),
        ("status\nend\n", ""),
    ] {
        assert_eq!(typed_into(old, new).1, typed, "{new:?}");
    }
}
