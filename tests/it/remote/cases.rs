//! One table of calls, which must come out the same wherever the files and programs are.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::Far;
use crate::support::{Reply, World};

/// A tool, its arguments, and a part of its result.
fn cases() -> Vec<(&'static str, Value, &'static str)> {
    let bash = |command: &str, expected| ("bash", json!({"command": command}), expected);
    let read = |path: &str, expected| ("read", json!({"path": path}), expected);
    let write =
        |path: &str, expected| ("write", json!({"path": path, "content": "new\n"}), expected);
    let edit = |path: &str, old: &str, expected| {
        (
            "edit",
            json!({"path": path, "old_string": old, "new_string": "TWO"}),
            expected,
        )
    };
    vec![
        read("a.txt", "one\ntwo\n"),
        read("alias", "one\ntwo\n"),
        read("missing", "does not exist"),
        read("src", "it is a folder"),
        read("~/notes", "at home"),
        read("~/.ssh/key", "TOOL_DENIED"),
        read("~/vault/key", "TOOL_DENIED"),
        read("keys/key", "TOOL_DENIED"),
        (
            "read",
            json!({"path": "a.txt", "offset": 2, "limit": 1}),
            "two",
        ),
        edit("a.txt", "two", "Changed a.txt"),
        edit("a.txt", "three", "was not changed"),
        write("it's a/$new é.txt", "Created"),
        write("src/lib.rs", "TOOL_STALE"),
        write(".git/hook", "TOOL_DENIED"),
        write("~/outside", "TOOL_DENIED"),
        (
            "move",
            json!({"from": "old.txt", "to": "moved.txt"}),
            "moved.txt",
        ),
        ("delete", json!({"path": "gone.txt"}), "Deleted"),
        (
            "grep",
            json!({"pattern": "fn needle"}),
            "src/lib.rs:1:fn needle",
        ),
        ("grep", json!({"pattern": "odd"}), "odd\u{fffd}:1:odd"),
        ("grep", json!({"pattern": "("}), "not valid"),
        (
            "grep",
            json!({"pattern": "PRIVATE", "path": "~"}),
            "[0 matches]",
        ),
        ("glob", json!({"pattern": "src/*.rs"}), "src/lib.rs\n"),
        ("symbols", json!({"name": "needle"}), "src/lib.rs"),
        ("skill", json!({"name": "deploy"}), "Ship it."),
        bash("cat a.txt; echo err >&2; exit 3", "TWO\r\nerr\n[exit 3]"),
        bash("cat ~/notes; echo key=$BELAY_API_KEY.", "at home\nkey=."),
        bash("echo made > made.txt", "[no output]"),
        bash(
            "{ echo x > ~/outside; } 2>/dev/null || echo refused",
            "refused",
        ),
        bash(
            "cat ~/.ssh/key ~/vault/key 2>/dev/null || echo hidden",
            "hidden",
        ),
        bash("echo kept > $TMPDIR/shared", "[no output]"),
        bash("cat $TMPDIR/shared", "kept"),
        (
            "bash",
            json!({"command": "echo up; sleep 600", "timeout_ms": 300}),
            "TOOL_TIMEOUT",
        ),
    ]
}

fn check(world: &World, root: &Path, home: &Path) -> Vec<String> {
    for (path, content) in [
        (root.join("a.txt"), "one\r\ntwo\r\n"),
        (root.join("old.txt"), "old"),
        (root.join("gone.txt"), "gone"),
        (root.join("src/lib.rs"), "fn needle() {}\n"),
        (root.join(std::ffi::OsStr::from_bytes(b"odd\xff")), "odd\n"),
        (root.join(".git/config"), "git"),
        (
            root.join(".agents/skills/deploy/SKILL.md"),
            "---\ndescription: Deploys\n---\nShip it.",
        ),
        (home.join("notes"), "at home\n"),
        (home.join("vault/key"), "PRIVATE"),
    ] {
        world.write(path, content);
    }
    symlink("vault", home.join(".ssh")).unwrap();
    symlink(home.join(".ssh"), root.join("keys")).unwrap();
    symlink("a.txt", root.join("alias")).unwrap();

    let replies = cases()
        .into_iter()
        .map(|(tool, arguments, _)| Reply::call(tool, arguments));
    let results = world.turn(&[], replies);
    assert_eq!(results.len(), cases().len());
    for ((tool, arguments, expected), result) in cases().iter().zip(&results) {
        let text = &result.text;
        assert!(
            text.contains(expected) && !text.contains("PRIVATE"),
            "{tool} {arguments}: {text}"
        );
    }
    for (path, content) in [
        ("a.txt", Some("one\r\nTWO\r\n")),
        ("it's a/$new é.txt", Some("new\n")),
        ("moved.txt", Some("old")),
        ("made.txt", Some("made\n")),
        (".git/config", Some("git")),
        ("old.txt", None),
        ("gone.txt", None),
    ] {
        assert_eq!(
            fs::read_to_string(root.join(path)).ok().as_deref(),
            content,
            "{path}"
        );
    }
    assert!(!home.join("outside").exists());
    let neutral = |text: String| {
        let text = text.replace(root.to_str().unwrap(), "ROOT");
        text.replace(home.to_str().unwrap(), "HOME")
    };
    // Whether a killed command got as far as to print is up to the machine's load.
    results
        .into_iter()
        .map(|it| neutral(it.text))
        .filter(|it| !it.contains("TIMEOUT"))
        .collect()
}

#[test]
fn the_same_calls_give_the_same_results_here_and_through_ssh() {
    let far = Far::new();
    let (Some(sshd), false) = (far.sshd(), crate::shell::sandboxed().is_empty()) else {
        return;
    };
    let world = || World::new().with_env("BELAY_API_KEY", "a-key-that-stays-at-home");
    let here = world();
    let local = check(&here, &here.workspace, &here.home);

    let there = world();
    there.config(&far.table("remote", &sshd.command()));
    assert_eq!(check(&there, &far.root, &far.home), local);
    assert_eq!(fs::read_dir(&there.workspace).unwrap().count(), 0);
}
