//! The crates depend on each other in one direction, and the pure ones stay pure.

use std::path::PathBuf;

use crate::support::repository;

fn dependencies(folder: &str) -> Vec<String> {
    let manifest = std::fs::read_to_string(repository().join(folder).join("Cargo.toml")).unwrap();
    let manifest: toml::Table = manifest.parse().unwrap();
    manifest["dependencies"]
        .as_table()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

fn sources(path: PathBuf) -> Vec<(PathBuf, String)> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| sources(entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(std::fs::read_to_string(&path).map(|text| (path, text))),
    }
}

#[test]
fn each_crate_depends_only_on_those_below_it() {
    let below_fronts = ["kernel", "protocol", "seams", "session"];
    for (folder, allowed) in [
        ("protocol-ext", &[][..]),
        ("server/crates/kernel", &[]),
        ("server/crates/session", &["protocol"]),
        ("server/crates/seams", &["kernel", "protocol", "session"]),
        ("server/crates/plugins", &below_fronts),
        ("server/crates/lsp", &below_fronts),
        ("server/crates/acp", &below_fronts),
    ] {
        for name in dependencies(folder) {
            let own = name.strip_prefix("belay-");
            assert!(
                own.is_none_or(|own| allowed.contains(&own)),
                "{folder} must not use {name}"
            );
            assert!(
                !name.starts_with("tower-lsp") || folder.ends_with("/lsp"),
                "{folder} must not serve LSP"
            );
        }
    }
}

#[test]
fn the_session_folds_reach_nothing_outside_their_events() {
    let sources = sources(repository().join("server/crates/session/src"));
    assert!(!sources.is_empty());
    for (path, text) in sources {
        for banned in [
            "std::fs",
            "std::net",
            "std::env",
            "std::process",
            "std::time",
            "tokio",
        ] {
            assert!(!text.contains(banned), "{} uses {banned}", path.display());
        }
    }
}
