//! Edits and merges as pure functions: a table of cases, and seeded properties.

use super::replace::{replace, rewrite};
use crate::text::{Encoding, merge};

#[test]
fn a_match_but_for_indentation_takes_the_files() {
    #[rustfmt::skip]
    let cases = [
        ("\tfoo\n", "    foo", "    bar\n        baz", "\tbar\n\t\tbaz\n"),
        ("\t\tfoo\n", "    foo\n", "    foo\n  }\n", "\t\tfoo\n\t}\n"),
        ("\tfoo\n", "    foo", "\tbar", "\tbar\n"),
        ("\tfoo\n", "    foo", "    /*\n     */\n\n    foo", "\t/*\n\t */\n\n\tfoo\n"),
        ("    foo\n", "\tfoo", "\tfoo\n\t\tbar", "    foo\n        bar\n"),
        ("a {\n\tb\n}\n", "a {\n  b\n}", "a {\n  b {\n    c\n  }\n}", "a {\n\tb {\n\t\tc\n\t}\n}\n"),
        ("\tif x:\n\t\ty\n", "if x:\n        y", "if w:\n        y\n    z", "\tif w:\n\t\ty\n\tz\n"),
        ("    a\n    b\n", "a\nb", "a\nif c:\n    b", "    a\n    if c:\n        b\n"),
        ("x\n\ta\n\tb\n", "\n    a", "\n    c", "x\n\tc\n\tb\n"),
        ("\ta\r\n\tb\r\n", "  a\n", "", "\tb\r\n"),
    ];
    for (file, old, new, expected) in cases {
        let (after, note) = replace(file.as_bytes(), old, new, false).unwrap();
        assert_eq!(String::from_utf8(after).unwrap(), expected, "{file:?}");
        assert!(note.is_some(), "{file:?}");
    }
}

#[test]
fn an_anchor_that_could_mean_two_places_is_refused() {
    for (file, old) in [
        ("aaa", "aa"),
        ("\tx\n\t\tx\n", "  x"),
        ("a\r\nb a\nb", "a\nb"),
    ] {
        let error = replace(file.as_bytes(), old, "new", false).unwrap_err();
        assert_eq!(error.code, "TOOL_AMBIGUOUS", "{file:?}");
    }
}

/// Lines that all differ, with mixed endings, in some encoding.
struct Sample {
    encoding: Encoding,
    lines: Vec<(String, &'static str)>,
}

impl Sample {
    fn new(rng: &mut fastrand::Rng) -> Self {
        use Encoding::*;
        let encoding = rng.choice([Plain, Utf8Bom, Utf16Le, Utf16Be]).unwrap();
        let line = |n| {
            let lead = rng.choice(["", "\t", "  ", "内", "😀"]).unwrap();
            (format!("{lead}<{n}>"), rng.choice(["\n", "\r\n"]).unwrap())
        };
        let mut lines: Vec<_> = (0..12).map(line).collect();
        if rng.bool() {
            lines[11].1 = "";
        }
        Self { encoding, lines }
    }

    /// The file, with `tag` added to the given lines.
    fn with(&self, changes: &[(usize, &str)]) -> Vec<u8> {
        let mut text = String::new();
        for (n, (line, ending)) in self.lines.iter().enumerate() {
            let tag = changes.iter().find(|it| it.0 == n).map_or("", |it| it.1);
            text.extend([line, tag, ending]);
        }
        self.encoding.encode(text.as_bytes())
    }
}

#[test]
fn an_edit_or_a_rewrite_changes_no_other_byte() {
    for seed in 0..2000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let sample = Sample::new(rng);
        let line = rng.usize(..12);
        let (before, expected) = (sample.with(&[]), sample.with(&[(line, "!")]));
        let seen = |file| String::from_utf8_lossy(&Encoding::decode(file)).replace("\r\n", "\n");
        let (old, new) = (seen(&before), seen(&expected));
        assert_eq!(rewrite(&before, &new).unwrap(), expected, "seed {seed}");

        let anchor = format!("<{line}>");
        let at = old.find(&anchor).unwrap();
        let start = old.floor_char_boundary(rng.usize(..=at));
        let end = old.ceil_char_boundary(rng.usize(at + anchor.len()..=old.len()));
        let (after, _) = replace(&before, &old[start..end], &new[start..=end], false).unwrap();
        assert_eq!(after, expected, "seed {seed}");
    }
}

#[test]
fn no_anchor_panics_or_touches_what_lies_around_it() {
    for seed in 0..5000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut text = |most| -> String {
            let pieces = ["a", "内", " ", "\t", "\n", "\r\n", "\r"];
            (0..rng.usize(..most))
                .map(|_| rng.choice(pieces).unwrap())
                .collect()
        };
        let (middle, old, new) = (text(12), text(5), text(6));
        let file = [b"\x99<", middle.as_bytes(), b">\xff"].concat();
        if let Ok((after, _)) = replace(&file, &old, &new, rng.bool()) {
            assert!(
                after.starts_with(b"\x99<") && after.ends_with(b">\xff"),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_merge_keeps_both_sides_or_refuses() {
    for seed in 0..2000 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let sample = Sample::new(rng);
        let (ours, theirs) = ((rng.usize(..12), "ours"), (rng.usize(..12), "theirs"));
        let merged = merge(
            &sample.with(&[]),
            &sample.with(&[ours]),
            &sample.with(&[theirs]),
        );
        let both = Some(sample.with(&[ours, theirs]));
        match ours.0.abs_diff(theirs.0) {
            0 => assert_eq!(merged, None, "seed {seed}"),
            1 => assert!(merged.is_none() || merged == both, "seed {seed}"),
            _ => assert_eq!(merged, both, "seed {seed}"),
        }
    }
}
