//! Unified diffs for people, and three-way merges that keep every byte.

use std::time::Duration;

use similar::{DiffTag, TextDiff, TextMerge};

use super::{Encoding, is_binary};

/// After this a diff stops looking for the shortest form. It is still correct.
pub const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Diff {
    pub unified: String,
    /// Where the change begins in the new text, from 1.
    pub line: u32,
    pub added: usize,
    pub removed: usize,
}

/// The start of a diff, as much as a card holds. The store has both whole versions.
pub fn for_card(unified: String) -> String {
    first_lines(unified, 64 << 10, "the rest of the diff is left out")
}

/// At most `limit` bytes, and then `note` if there was more. It keeps whole lines, as a key that is
/// cut in two might not be masked.
pub fn first_lines(mut text: String, limit: usize, note: &str) -> String {
    if text.len() > limit {
        let end = text[..text.floor_char_boundary(limit)].rfind('\n');
        text.truncate(end.unwrap_or(0));
        text.extend(["\n[", note, "]\n"]);
    }
    text
}

/// Compares two versions of the file `name`. An absent one means no file.
pub fn diff(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> Diff {
    let label = |side: Option<&[u8]>, prefix| match side {
        Some(_) => format!("{prefix}/{}", name.trim_start_matches('/')),
        None => "/dev/null".into(),
    };
    let header = format!("--- {}\n+++ {}\n", label(before, "a"), label(after, "b"));
    let [old, new] = [before, after].map(|side| Encoding::decode(side.unwrap_or_default()));
    if is_binary(&old) || is_binary(&new) {
        return Diff {
            unified: header + "Binary content differs\n",
            line: 1,
            ..Diff::default()
        };
    }
    let lines = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&*old, &*new);
    let changed = || lines.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    Diff {
        unified: format!("{header}{}", lines.unified_diff()),
        line: changed().next().map_or(0, |op| op.new_range().start) as u32 + 1,
        added: changed().map(|op| op.new_range().len()).sum(),
        removed: changed().map(|op| op.old_range().len()).sum(),
    }
}

/// Joins two descendants of `base`, line by line. `None` means that they overlap, or are not text.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if theirs == base || theirs == ours {
        return Some(ours.to_vec());
    }
    if ours == base {
        return Some(theirs.to_vec());
    }
    let encoding = Encoding::of(base);
    let text = |file| {
        Encoding::decode_exact(file)
            .filter(|body| Encoding::of(file) == encoding && !is_binary(body))
    };
    let (base, ours, theirs) = (text(base)?, text(ours)?, text(theirs)?);
    let merge = TextMerge::from_lines(&*base, &*ours, &*theirs);
    if merge.is_conflicted() {
        return None;
    }
    let mut merged = Vec::new();
    merge.to_writer(&mut merged).ok()?;
    Some(encoding.encode(&merged))
}
