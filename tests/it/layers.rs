//! The tidy test: the layers of crates and plugins, the size of the loop, headers, and the manual's links.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::repository;

const PLUGINS: &str = "server/crates/plugins/src";

/// For all of `agent_loop`, so that it can be read in one go.
const LOOP_LINES: usize = 550;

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

/// The text files at or under a path of the repository, without what is built or downloaded.
fn sources(path: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let path = repository().join(path);
    let skipped = [
        "node_modules",
        "target",
        "dist",
        "out",
        "generated",
        ".vscode-test",
    ];
    match path.read_dir() {
        Ok(_) if skipped.iter().any(|name| path.ends_with(name)) => Vec::new(),
        Ok(entries) => entries
            .flat_map(|entry| sources(entry.unwrap().path()))
            .collect(),
        Err(_) => Vec::from_iter(std::fs::read_to_string(&path).map(|text| (path, text))),
    }
}

#[track_caller]
fn none(rule: &str, offenders: impl IntoIterator<Item = String>) {
    let offenders = Vec::from_iter(BTreeSet::from_iter(offenders));
    assert!(offenders.is_empty(), "{rule}:\n{}", offenders.join("\n"));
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
    let sources = sources("server/crates/session/src");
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
    let built_on: [(&str, &[&str]); 7] = [
        ("export", &["workflows"]),
        ("installed", &["subprocess"]),
        ("jobs", &["bash"]),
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
        ("subagents", &["model", "tools"]),
    ];
    let root = repository().join(PLUGINS);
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

#[test]
fn the_loop_fits_in_one_reading() {
    let files = sources(format!("{PLUGINS}/agent_loop"));
    let lines: usize = files.iter().map(|(_, text)| text.lines().count()).sum();
    assert!(
        (1..=LOOP_LINES).contains(&lines),
        "the loop has {lines} lines"
    );
}

#[test]
fn every_source_file_begins_by_saying_what_it_is_for() {
    let headless = |(path, text): (PathBuf, String)| {
        let script = text.starts_with("#!/");
        let marks: &[&str] = match path.extension().and_then(|it| it.to_str()) {
            Some("rs") => &["//!"],
            Some("ts" | "js" | "mjs" | "cjs") => &["//"],
            Some("css") => &["/*"],
            Some("lua") => &["--"],
            Some("py") => &["\"\"\"", "#"],
            None if script => &["#", "\"\"\""],
            _ => return None,
        };
        let first = text.lines().nth(script.into()).unwrap_or_default();
        (!marks.iter().any(|mark| first.starts_with(mark))).then(|| path.display().to_string())
    };
    let folders = [
        ".ci",
        "editors",
        "packaging",
        "protocol-ext",
        "server",
        "tests",
    ];
    let files = folders.into_iter().flat_map(sources);
    none("these lack a header comment", files.filter_map(headless));
}

/// The lines of a page outside its fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut open = None;
    page.lines().filter(move |line| {
        let ticks = line.trim_start().chars().take_while(|&c| c == '`').count();
        let outside = open.is_none();
        match open {
            None if ticks >= 3 => open = Some(ticks),
            Some(fence) if ticks >= fence => open = None,
            _ => {}
        }
        outside && open.is_none()
    })
}

/// The targets of a page's links and pictures.
fn links(page: &str) -> Vec<String> {
    let mut targets = Vec::new();
    for line in prose(page) {
        let outside_code = String::from_iter(line.split('`').step_by(2));
        for (start, end) in [("](", ')'), ("src=\"", '"'), ("srcset=\"", '"')] {
            let found = outside_code.split(start).skip(1);
            targets.extend(found.filter_map(|rest| Some(rest.split_once(end)?.0.to_owned())));
        }
    }
    targets
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page)
        .filter(|line| line.starts_with('#'))
        .map(anchor)
        .collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let (mut broken, mut checked) = (Vec::new(), 0);
    for (path, page) in ["README.md", "docs"].into_iter().flat_map(sources) {
        let relative =
            |link: &String| path.extension() == Some("md".as_ref()) && !link.contains(':');
        for link in links(&page).into_iter().filter(relative) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_anchor = |page: String| anchors(&page).iter().any(|it| it == anchor);
            let found = match anchor {
                "" => target.exists(),
                _ => std::fs::read_to_string(target).is_ok_and(has_anchor),
            };
            broken.extend((!found).then(|| format!("{}: {link}", path.display())));
            checked += 1;
        }
    }
    assert!(checked > 0);
    none("these links are broken", broken);
}

#[test]
fn the_readme_lists_every_page() {
    let (_, readme) = sources("README.md").remove(0);
    let rows = readme.lines().filter(|line| line.starts_with('|'));
    let listed = Vec::from_iter(rows.flat_map(links).map(|it| repository().join(it)));
    let pages = sources("docs").into_iter().map(|(path, _)| path);
    let missing = pages.filter(|it| it.extension() == Some("md".as_ref()) && !listed.contains(it));
    none(
        "add these to the README's table",
        missing.map(|it| it.display().to_string()),
    );
}
