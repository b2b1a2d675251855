//! `grep` and `glob`.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn check(world: &World, tool: &str, cases: &[(Value, &str)]) {
    let results = world.calls(cases.iter().map(|(arguments, _)| (tool, arguments.clone())));
    for ((arguments, expected), result) in cases.iter().zip(results) {
        assert_eq!(result.text, *expected, "{arguments}");
    }
}

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "build/\n");
    for path in [
        ".hidden",
        "build/out.rs",
        "src/a.rs",
        "src/deep/b.rs",
        "src/.git/config",
    ] {
        world.write(path, "one\nneedle\n");
    }
    world
}

#[test]
fn glob_lists_what_is_not_ignored() {
    let glob = |pattern: &str| json!({"pattern": pattern});
    let world = project();
    check(
        &world,
        "glob",
        &[
            (glob("**"), ".gitignore\n.hidden\nsrc/a.rs\nsrc/deep/b.rs\n"),
            (glob("*.rs"), "src/a.rs\nsrc/deep/b.rs\n"),
            (glob("src/*.rs"), "src/a.rs\n"),
            (glob("./*/*/*.{rs,ts}"), "src/deep/b.rs\n"),
            (glob("src/deep/"), "src/deep/b.rs\n"),
            (glob("build/*"), "build/out.rs\n"),
            (glob(world.path("src/a.*").to_str().unwrap()), "src/a.rs\n"),
            (glob("*.py"), "[0 files]\n"),
        ],
    );
}

#[test]
fn grep_finds_lines_in_text_of_any_form() {
    let world = project();
    world.write("forms/crlf", "\u{feff}Needle\r\n\r\nend\r\n");
    world.write("forms/wide", b"\xff\xfeN\0e\0e\0d\0l\0e\0\n\0");
    world.write("forms/binary", b"\0Needle\n");
    world.write(world.home.join("outside"), "needle\n");
    symlink(&world.home, world.path("folder-link")).unwrap();
    symlink(world.home.join("outside"), world.path("file-link")).unwrap();
    assert!(
        world
            .program("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    check(
        &world,
        "grep",
        &[
            (
                json!({"pattern": "needle"}),
                ".hidden:2:needle\nsrc/a.rs:2:needle\nsrc/deep/b.rs:2:needle\n",
            ),
            (
                json!({"pattern": "ne+dle", "glob": "b.*"}),
                "src/deep/b.rs:2:needle\n",
            ),
            (
                json!({"pattern": "one", "path": "build/out.rs"}),
                "build/out.rs:1:one\n",
            ),
            (
                json!({"pattern": "^needle$", "path": "forms", "ignore_case": true}),
                "forms/crlf:1:Needle\nforms/wide:1:Needle\n",
            ),
            (json!({"pattern": "^$", "path": "forms"}), "forms/crlf:2:\n"),
            (json!({"pattern": "--absent"}), "[0 matches]\n"),
        ],
    );
}

#[test]
fn results_are_the_first_in_order_and_capped() {
    let world = World::new();
    for n in 0..600 {
        world.write(format!("{}/{n:03}", n / 100), "hit\n");
    }
    world.write("long", format!("{0}needle{0}", "内".repeat(100_000)));
    let results = world.calls([
        ("grep", json!({"pattern": "hit"})),
        ("glob", json!({"pattern": "*"})),
        ("grep", json!({"pattern": "needle"})),
    ]);
    let first = |count, tail| {
        (0..count)
            .map(|n| format!("{}/{n:03}{tail}\n", n / 100))
            .collect::<String>()
    };
    assert!(
        results[0]
            .text
            .starts_with(&(first(200, ":1:hit") + "[the first 200 matches"))
    );
    assert!(
        results[1]
            .text
            .starts_with(&(first(500, "") + "[the first 500 files"))
    );
    assert!(results[2].text.contains("内needle内") && results[2].text.len() < 400);
}

#[test]
fn a_bad_search_says_why() {
    let results = project().calls([
        ("grep", json!({"pattern": "a("})),
        ("grep", json!({"pattern": "a", "path": "nowhere"})),
        ("glob", json!({"pattern": "[a"})),
    ]);
    for (result, why) in
        results
            .iter()
            .zip(["unclosed group", "nowhere does not exist", "unclosed"])
    {
        assert!(
            result.code.is_some() && result.text.contains(why),
            "{}",
            result.text
        );
    }
}

#[test]
fn rules_from_outside_the_project_do_not_hide_it() {
    let world = project();
    let all = [(json!({"pattern": "*.rs"}), "src/a.rs\nsrc/deep/b.rs\n")];
    world.write("../.gitignore", "*\n");
    check(&world, "glob", &all);
    world.write("../.gitignore", "*.rs\n");
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    check(&world, "glob", &all);
    // The project's own rules still reach a search that starts further down.
    std::fs::remove_dir_all(world.path("src/.git")).unwrap();
    world.write("src/build/out.rs", "");
    check(
        &world,
        "glob",
        &[(json!({"pattern": "src/**/*.rs"}), all[0].1)],
    );
}
