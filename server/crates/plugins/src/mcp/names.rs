//! Names that every provider takes, that are the same in every run, and that never collide.

use std::collections::HashMap;

const MAX_NAME: usize = 64;
const MAX_SERVER: usize = 32;

/// `mcp__SERVER__` for each server. None begins another, so a rule for one server covers no other.
pub fn prefixes<'a>(servers: impl Iterator<Item = &'a String>) -> Vec<String> {
    let tidy = |name: &str| {
        let plain = plain(name);
        Vec::from_iter(plain.split('_').filter(|it| !it.is_empty())).join("_")
    };
    let names = distinct(
        &Vec::from_iter(servers.map(String::as_str)),
        MAX_SERVER,
        tidy,
    );
    Vec::from_iter(names.iter().map(|name| format!("mcp__{name}__")))
}

/// The full names of a server's tools or prompts.
pub fn qualified(prefix: &str, given: &[&str]) -> Vec<String> {
    let names = distinct(given, MAX_NAME - prefix.len(), plain);
    Vec::from_iter(names.iter().map(|name| format!("{prefix}{name}")))
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A name that is too long, or that cleaning makes like another, ends in a hash of the given one.
fn distinct(given: &[&str], limit: usize, clean: impl Fn(&str) -> String) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    for name in given {
        *uses.entry(clean(name)).or_default() += 1;
    }
    let one = |name: &&str| {
        let cleaned = clean(name);
        if (1..=limit).contains(&cleaned.len()) && (cleaned == *name || uses[&cleaned] == 1) {
            return cleaned;
        }
        let hash = blake3::hash(name.as_bytes()).to_hex();
        format!(
            "{}-{}",
            &cleaned[..cleaned.len().min(limit - 9)],
            &hash[..8]
        )
    };
    given.iter().map(one).collect()
}

#[test]
fn names_are_plain_short_and_distinct_whatever_is_given() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..200 {
        let long = "x".repeat(30);
        let pieces = ["a", "_", "__", ".", " ", "é", &long];
        let mut name = || {
            let length = random.usize(..5);
            String::from_iter((0..length).map(|_| pieces[random.usize(..pieces.len())]))
        };
        let given = std::collections::BTreeSet::from_iter((0..6).map(|_| name()));
        let prefixes = prefixes(given.iter());
        let tools = Vec::from_iter(given.iter().map(String::as_str));
        let mut all = std::collections::HashSet::new();
        for name in prefixes.iter().flat_map(|it| qualified(it, &tools)) {
            assert!(name.len() <= MAX_NAME && plain(&name) == name, "{name}");
            assert_eq!(
                prefixes.iter().filter(|it| name.starts_with(*it)).count(),
                1
            );
            assert!(all.insert(name), "{given:?}");
        }
    }
}
