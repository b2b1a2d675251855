//! The crates depend on each other in one direction, and the pure ones stay pure.

use std::path::{Path, PathBuf};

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

#[test]
fn a_plugin_knows_no_other_but_those_that_it_is_built_on() {
    let built_on: [(&str, &[&str]); 11] = [
        ("export", &["workflows"]),
        ("installed", &["subprocess"]),
        ("jobs", &["bash"]),
        ("language_servers", &["local_fs"]),
        ("presets", &["model", "permissions", "remote", "tools"]),
        (
            "remote",
            &["local_fs", "sandbox", "subprocess", "symbols", "workspace"],
        ),
        (
            "replay",
            &[
                "bundle",
                "command_hooks",
                "export",
                "goals",
                "installed",
                "memory_store",
                "subagents",
                "workflows",
            ],
        ),
        ("sandbox", &["local_fs"]),
        ("shell_changes", &["local_fs"]),
        ("subagents", &["model", "tools"]),
        ("symbols", &["local_fs"]),
    ];
    let root = repository().join("server/crates/plugins/src");
    let modules = |folder: &Path| {
        let paths = folder.read_dir().unwrap().map(|it| it.unwrap().path());
        Vec::from_iter(paths.map(|it| (it.file_stem().unwrap().to_str().unwrap().to_owned(), it)))
    };
    let shared = modules(&root.join("shared"));
    for (plugin, place) in modules(&root) {
        let below = built_on
            .iter()
            .find(|it| it.0 == plugin)
            .map_or(&[][..], |it| it.1);
        for (path, text) in sources(place) {
            for rest in text.split("crate::").skip(1) {
                let used = rest
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .unwrap();
                assert!(
                    used == plugin || below.contains(&used) || shared.iter().any(|it| it.0 == used),
                    "{} uses `crate::{used}`; go through a seam, or move it to `shared`",
                    path.display()
                );
            }
        }
    }
}
