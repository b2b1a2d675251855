//! The ledger, on texts with one line for each word.

use std::sync::Arc;

use belay_protocol::SessionId;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::ledger::{Ledger, Origin};

fn write(ledger: &mut Ledger, order: u64, before: Option<&[u8]>, after: Option<&[u8]>) {
    let (session, reason) = (SessionId("s".into()), String::new());
    let origin = Arc::new(Origin {
        doubtful: false,
        order,
        call: order,
        owner: SessionId::clone(&session),
        session,
        seq: order,
        turn: 1,
        reason,
    });
    ledger.write(&origin, before, after, |_| true);
}

/// `-` is no file.
fn text(words: &str) -> Option<Vec<u8>> {
    let lines = words.split_whitespace().map(|word| format!("{word}\n"));
    (words != "-").then(|| String::from_iter(lines).into_bytes())
}

fn reverted(ledger: &Ledger) -> Option<Vec<u8>> {
    let whole = ledger.hunks.iter().filter(|hunk| !hunk.edited);
    ledger.without(&Vec::from_iter(whole.cloned()))
}

/// A version that begins with `!` is the agent's.
#[test]
fn hunks_are_the_agents_lines() {
    for (versions, hunks, rest) in [
        ("a b c |! a B c", "1..2", "a b c"),
        ("a b c |! a B c |! a X Y c", "1..3", "a b c"),
        ("a b c |! a B c |! a b c", "", "a b c"),
        ("a b c |! a B c | u a v B w c", "3..4", "u a v b w c"),
        ("a b c |! a B c | a b c", "", "a b c"),
        ("a b c |! a B c | a Bmine c", "1..2 edited", "a Bmine c"),
        ("a b c |! a B c | a mine c", "", "a mine c"),
        ("a b c |! a B c | a Bmine c |! a X c", "1..2", "a Bmine c"),
        ("a b c |! a c", "1..1", "a b c"),
        ("a b c |! a c | u a c", "2..2", "u a b c"),
        ("a b c |! a c | a b c", "", "a b c"),
        (
            "a b c d e |! A b c d E | A b u c d E |! A b u c X E",
            "0..1, 4..6",
            "a b u c d e",
        ),
        ("- |! a b |! a b c", "0..3", "-"),
        ("- |! a b | a b mine", "0..3 edited", "a b mine"),
        ("- |! ", "0..0", "-"),
        ("- |! | mine", "", "mine"),
        ("a b |! -", "0..0", "a b"),
        ("a b |! - |! a X", "1..2", "a b"),
        ("a b |! - | mine", "", "mine"),
    ] {
        let (mut ledger, mut last) = (Ledger::default(), None);
        for (order, version) in versions.split('|').enumerate() {
            let now = text(version.trim_start_matches('!').trim());
            match version.starts_with('!') {
                true => write(&mut ledger, order as u64, last.as_deref(), now.as_deref()),
                false => ledger.follow(now.as_deref()),
            }
            last = now;
        }
        let found = ledger.hunks.iter().map(|hunk| {
            format!(
                "{:?}{}",
                hunk.lines,
                if hunk.edited { " edited" } else { "" }
            )
        });
        assert_eq!(Vec::from_iter(found).join(", "), hunks, "{versions}");
        assert_eq!(reverted(&ledger), text(rest), "{versions}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn reverting_all_gives_the_original(versions in prop::collection::vec(prop::option::weighted(0.9, "([abc]?(\n|\r\n)){0,8}a?"), 2..6)) {
        let versions = Vec::from_iter(versions.iter().map(|it| it.as_deref().map(str::as_bytes)));
        let mut ledger = Ledger::default();
        for (order, pair) in versions.windows(2).enumerate() {
            write(&mut ledger, order as u64, pair[0], pair[1]);
        }
        let back = if ledger.hunks.is_empty() { versions.last().unwrap().map(Vec::from) } else { reverted(&ledger) };
        prop_assert_eq!(back.as_deref(), versions[0]);
    }

    /// The user's lines are unique, and the agent's are few and alike.
    #[test]
    fn no_revert_loses_a_line_of_the_users(steps in prop::collection::vec((any::<bool>(), 0..12usize, 0..3usize, "[abc]{0,3}"), 1..12)) {
        let mut words = Vec::from_iter("a b c a b c".split(' ').map(String::from));
        let mut ledger = Ledger::default();
        for (order, (agent, at, removed, added)) in steps.into_iter().enumerate() {
            let before = text(&words.join(" "));
            let at = at.min(words.len());
            let word = |(n, c): (usize, char)| if agent { c.into() } else { format!("{c}user{order}.{n}") };
            words.splice(at..words.len().min(at + removed), added.char_indices().map(word));
            let after = text(&words.join(" "));
            match agent {
                true => write(&mut ledger, order as u64, before.as_deref(), after.as_deref()),
                false => ledger.follow(after.as_deref()),
            }
        }
        ledger.follow(text(&words.join(" ")).as_deref());
        let back = String::from_utf8(reverted(&ledger).unwrap()).unwrap();
        for word in words.iter().filter(|word| word.contains("user")) {
            prop_assert!(back.contains(word), "{word} is not in {back:?}");
        }
    }
}
