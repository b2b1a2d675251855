//! Where the draft and the transcript lie in the chat's buffer, and the edits that set the transcript right.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Only the marker is drawn with this character: the transcript never holds it.
pub const RULE: char = '━';
/// After this long, a diff settles for a larger edit.
const PATIENCE: Duration = Duration::from_millis(10);
/// A diff of this many lines is quick in any case, and must not get coarser on a busy machine.
const FEW_LINES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// The newest entry is right below the draft, for editors that do not scroll by themselves.
    DraftAbove,
    /// For Neovim, which keeps the cursor in view while the text above it grows.
    DraftBelow,
}

/// Bytes of the buffer. Together they are all of it.
pub struct Parts {
    /// The transcript and the marker.
    pub owned: Range<usize>,
    /// With the line ends that part it from the marker.
    pub draft: Range<usize>,
    pub marked: bool,
}

pub type Edit = (Range<usize>, String);

impl Layout {
    pub fn marker(self) -> &'static str {
        match self {
            Self::DraftAbove => "━━━━━━━━ belay: write above ━━━━━━━━",
            Self::DraftBelow => "━━━━━━━━ belay: write below ━━━━━━━━",
        }
    }

    /// A chat with no transcript yet.
    pub fn blank(self, draft: &str) -> String {
        match self {
            Self::DraftAbove => format!("{draft}\n{}\n", self.marker()),
            Self::DraftBelow => format!("{}\n{draft}\n", self.marker()),
        }
    }

    /// In doubt, text counts as draft: a pasted marker, and what a joined line has put beside the
    /// marker. Without a marker, only lines that are known from `page` are taken for transcript.
    pub fn split(self, text: &str, page: &[&str]) -> Parts {
        let marker = self.marker();
        let found = match self {
            Self::DraftAbove => text.rfind(marker),
            Self::DraftBelow => text.find(marker).map(|at| at + marker.len()),
        };
        let border = found.unwrap_or_else(|| {
            let page: HashSet<_> = page.iter().copied().collect();
            let known = |line: &&str| {
                let line = line.trim_end();
                let remnant = line.contains(RULE) && line.chars().all(|c| marker.contains(c));
                line.is_empty() || remnant || page.contains(line)
            };
            let lines = text.split_inclusive('\n');
            match self {
                Self::DraftAbove => {
                    text.len() - lines.rev().take_while(known).map(str::len).sum::<usize>()
                }
                Self::DraftBelow => lines.take_while(known).map(str::len).sum(),
            }
        });
        let (owned, draft) = match self {
            Self::DraftAbove => (border..text.len(), 0..border),
            Self::DraftBelow => (0..border, border..text.len()),
        };
        let marked = found.is_some();
        Parts {
            owned,
            draft,
            marked,
        }
    }

    /// What [`Parts::owned`] holds once `page` is drawn.
    pub fn side(self, page: &[&str], eol: &str) -> String {
        let (marker, page) = (self.marker(), page.join(eol));
        match self {
            Self::DraftAbove => [marker, eol, &page, eol].concat(),
            Self::DraftBelow => [&page, eol, marker].concat(),
        }
    }

    /// The edits, from the top, after which the transcript is `page` and the draft has a line of its own.
    pub fn edits(self, text: &str, parts: &Parts, page: &[&str]) -> Vec<Edit> {
        let (owned, draft) = (&text[parts.owned.clone()], &text[parts.draft.clone()]);
        let eol = if owned.contains("\r\n") { "\r\n" } else { "\n" };
        let side = self.side(page, eol);
        let wanted = match self {
            Self::DraftAbove if draft.ends_with('\n') => side,
            Self::DraftAbove => [eol, &side].concat(),
            Self::DraftBelow => {
                let gaps = match draft {
                    "" => 2,
                    "\n" | "\r\n" => 1,
                    _ => usize::from(!draft.starts_with(['\r', '\n'])),
                };
                side + &eol.repeat(gaps)
            }
        };
        difference(owned, &wanted, parts.owned.start)
    }
}

/// What the user wrote, without the line ends that belong to the layout.
pub fn written(draft: &str) -> &str {
    let draft = draft
        .strip_prefix("\r\n")
        .or(draft.strip_prefix('\n'))
        .unwrap_or(draft);
    draft
        .strip_suffix("\r\n")
        .or(draft.strip_suffix('\n'))
        .unwrap_or(draft)
}

/// Whole lines, less a common start, so that a streamed word is an insertion.
fn difference(old: &str, new: &str, start: usize) -> Vec<Edit> {
    let edit = |(bytes, after): Edit| {
        let pairs = old[bytes.clone()].chars().zip(after.chars());
        let same = pairs.take_while(|(a, b)| a == b && *a != '\r');
        let same: usize = same.map(|(c, _)| c.len_utf8()).sum();
        (
            start + bytes.start + same..start + bytes.end,
            after[same..].into(),
        )
    };
    changed_lines(old, new).into_iter().map(edit).collect()
}

/// The edits of whole lines that turn `old` into `new`.
pub fn changed_lines(old: &str, new: &str) -> Vec<Edit> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let deadline = (old.len() + new.len() > FEW_LINES).then(|| Instant::now() + PATIENCE);
    let (mut edits, mut at) = (Vec::new(), 0);
    for op in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let end = at + old[op.old_range()].iter().map(|it| it.len()).sum::<usize>();
        if op.tag() != DiffTag::Equal {
            edits.push((at..end, new[op.new_range()].concat()));
        }
        at = end;
    }
    edits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LAYOUTS: [Layout; 2] = [Layout::DraftAbove, Layout::DraftBelow];

    /// The buffer after one round of edits, which must be the last.
    fn settle(layout: Layout, text: &str, page: &[&str]) -> String {
        let edits = |text: &str| layout.edits(text, &layout.split(text, page), page);
        let mut settled = text.to_owned();
        for (bytes, new) in edits(text).into_iter().rev() {
            settled.replace_range(bytes, &new);
        }
        assert_eq!(edits(&settled), [], "{settled:?}");
        settled
    }

    fn draft(layout: Layout, text: &str) -> &str {
        text[layout.split(text, &[]).draft].trim()
    }

    #[test]
    fn a_damaged_marker_comes_back_and_the_draft_stays() {
        for layout in LAYOUTS {
            let (page, marker) = (["status", "", "an answer"], layout.marker());
            let whole = settle(layout, &layout.blank("my words"), &page);
            for damaged in [
                whole.replace(marker, ""),
                whole.replace("write", "wite"),
                whole.replace("words\n━", "words━").replace("━\nmy", "━my"),
                "my words\n".into(),
            ] {
                assert_eq!(settle(layout, &damaged, &page), whole, "{damaged:?}");
            }
            let pasted = format!("before\n{marker}\nafter");
            let settled = settle(layout, &layout.blank(&pasted), &page);
            assert_eq!(draft(layout, &settled), pasted);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn any_transcript_follows_any_other_around_the_draft(
            words in "[ab😀 \n]{0,12}",
            pages in prop::collection::vec(prop::collection::vec("[ab😀]{0,3}", 1..8), 1..4),
            crlf: bool,
        ) {
            for layout in LAYOUTS {
                let eol = if crlf { "\r\n" } else { "\n" };
                let mut text = layout.blank(&words).replace('\n', eol);
                for page in &pages {
                    let page = Vec::from_iter(page.iter().map(String::as_str));
                    text = settle(layout, &text, &page);
                    let shown = text[layout.split(&text, &[]).owned].lines();
                    prop_assert_eq!(Vec::from_iter(shown.filter(|line| !line.contains(RULE))), page);
                    prop_assert_eq!(draft(layout, &text), words.trim().replace('\n', eol));
                }
            }
        }
    }
}
