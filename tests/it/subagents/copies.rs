//! Children that work in a private copy of the workspace.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::*;
use crate::support::lsp::uri;

const TEXT: &str = "one\n2\n3\n4\n5\n6\nseven\n";

/// The folder in which a result says that the child's versions are.
pub fn kept(result: &str) -> PathBuf {
    let (_, rest) = result.split_once("Its versions are in ").expect(result);
    rest.trim_end_matches('.').into()
}

fn in_copies<const N: usize>(tasks: [&str; N]) -> Reply {
    Reply::calls(tasks.map(|it| ("subagent", json!({"prompt": it, "copy": true}))))
}

#[test]
fn changes_to_different_parts_land_and_a_conflict_is_kept() {
    let (start, last) = (Gate::default(), Gate::default());
    let script =
        "printf 'echo hi' > run.sh; chmod +x run.sh; rm old.txt; mkdir build; touch build/out";
    let model = cast([
        ("Task P", vec![in_copies(["Task A", "Task B", "Task C"])]),
        (
            "Task A",
            vec![edit("a.txt", "one", "ONE").held(&start), bash(script)],
        ),
        (
            "Task B",
            vec![
                bash("sed -i.log s/seven/SEVEN/ a.txt").held(&start),
                write("new.log", "meant\n"),
            ],
        ),
        (
            "Task C",
            vec![
                edit("a.txt", "one", "uno").held(&last),
                write("c.txt", "c\n"),
            ],
        ),
    ]);
    let world = World::new().with_model(&model);
    for (name, text) in [
        ("a.txt", TEXT),
        ("old.txt", "old\n"),
        (".gitignore", "build\n*.log\n"),
    ] {
        world.write(name, text);
    }
    let run = world.spawn(&["run", "Task P", "--approve", "all"]);
    for task in ["Task A", "Task B", "Task C"] {
        request_of(&model, task, 0);
    }
    start.open();
    wait_until("both merges", || {
        world.read("a.txt") == "ONE\n2\n3\n4\n5\n6\nSEVEN\n"
    });
    last.open();
    run.wait().ok();

    assert_eq!(world.read("a.txt"), "ONE\n2\n3\n4\n5\n6\nSEVEN\n");
    assert_eq!(
        (world.read("new.log"), world.read("c.txt")),
        ("meant\n".into(), "c\n".into())
    );
    assert_ne!(
        world
            .path("run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o100,
        0
    );
    assert!(!world.exists("old.txt") && !world.exists("build") && !world.exists("a.txt.log"));
    let conflict = world.results().remove(2);
    assert!(
        conflict.card.failed && conflict.text.contains("Conflict: a.txt"),
        "{}",
        conflict.text
    );
    let theirs = kept(&conflict.text).join("a.txt");
    assert_eq!(world.read(&theirs), TEXT.replace("one", "uno"));
    for (folder, left) in [("copies", 0), ("workspaces", 1)] {
        assert_eq!(
            world.belay_home.join(folder).read_dir().unwrap().count(),
            left
        );
    }

    world.run(&["revert", "last"]).ok();
    assert_eq!(
        (world.read("a.txt"), world.read("old.txt")),
        (TEXT.into(), "old\n".into())
    );
    assert!(!world.exists("run.sh"));
    assert!(
        world
            .call("read", json!({"path": theirs}))
            .text
            .contains("uno")
    );
}

#[test]
fn the_real_workspace_and_its_secrets_are_closed_to_a_copy() {
    let world = World::new();
    let [file, secret] = ["a.txt", ".env"].map(|it| world.path(it).to_string_lossy().into_owned());
    let tries = vec![
        edit(&file, "one", "two"),
        Reply::call("read", json!({"path": secret})),
        bash(&format!("echo two > {file}; cat .env {secret}")),
        Reply::call("grep", json!({"pattern": "seven"})),
        delegate(json!({"prompt": "Task B", "copy": true})),
    ];
    let model = cast([("Task P", vec![in_copies(["Task A"])]), ("Task A", tries)]);
    let world = world.with_model(&model);
    world.config("permissions.secret = ['.env']");
    for (name, text) in [
        ("a.txt", TEXT),
        (".env", "hush\n"),
        ("AGENTS.md", "Be kind.\n"),
    ] {
        world.write(name, text);
    }
    world.run(&["run", "Task P", "--approve", "all"]).ok();
    let last = request_of(&model, "Task A", 5);
    let results = last.texts("tool");
    assert!(
        results[..2].iter().all(|it| it.starts_with("TOOL_DENIED")),
        "{results:?}"
    );
    assert!(
        results[3].starts_with("a.txt") && results[4].contains("in one already"),
        "{results:?}"
    );
    assert!(!last.body.contains("hush") && last.body.contains("Be kind."));
    assert_eq!(world.read("a.txt"), TEXT);
}

#[test]
fn a_copy_has_unsaved_text_and_a_merge_that_the_user_rejects_is_kept() {
    let model = cast([
        ("Task P", vec![in_copies(["Task A"])]),
        ("Task A", vec![edit("a.txt", "typed", "edited")]),
    ]);
    let world = World::new().with_model(&model);
    world.config("permissions.mode = 'ask'");
    world.write("a.txt", "saved\n");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let file = uri(&world.path("a.txt"));
    let document = json!({"uri": file, "languageId": "", "version": 1, "text": "saved\n"});
    lsp.notify("textDocument/didOpen", json!({"textDocument": document}));
    let change = json!({"textDocument": {"uri": file, "version": 2}, "contentChanges": [{"text": "typed\n"}]});
    lsp.notify("textDocument/didChange", change);
    lsp.say("followUp", &session, "Task P");
    for (text, decision) in [("From subagent 1", "once"), ("merge the changes", "reject")] {
        let id = &heard(&mut lsp, &session, "approval/asked", text)["seq"];
        lsp.request(
            "agent/decide",
            json!({"sessionId": session, "id": id, "decision": decision}),
        );
    }
    lsp.event(&session, "turn/end");
    assert_eq!(world.read("a.txt"), "saved\n");
    assert_eq!(
        world.read(kept(&world.results()[0].text).join("a.txt")),
        "edited\n"
    );
}

#[test]
fn a_workspace_over_the_limit_is_refused() {
    let world = World::new();
    world.config("subagents.max_copy_mb = 1");
    world.write("large.bin", vec![0; 2 << 20]);
    let result = world.call("subagent", json!({"prompt": "Task A", "copy": true}));
    assert!(
        result
            .text
            .contains("more than 1 MB (`subagents.max_copy_mb`)"),
        "{}",
        result.text
    );
}

#[test]
fn an_ignored_file_that_the_copy_lacked_is_not_replaced() {
    let model = cast([
        ("Task P", vec![in_copies(["Task A"])]),
        ("Task A", vec![write(".env", "theirs\n")]),
    ]);
    let world = World::new().with_model(&model);
    world.write(".gitignore", ".env\n");
    world.write(".env", "mine\n");
    world.run(&["run", "Task P"]).ok();
    let result = world.results().remove(0).text;
    assert!(result.contains(".env that the copy lacked"), "{result}");
    assert_eq!(world.read(".env"), "mine\n");
    assert_eq!(world.read(kept(&result).join(".env")), "theirs\n");
}

#[test]
fn work_moved_to_an_ignored_place_is_kept_and_a_file_can_replace_a_folder() {
    let script = "echo work >>a; mkdir old; mv a old/a; touch old/junk; rm -r d; echo file >d
        echo odd >$'caf\\351'";
    let model = cast([
        ("Task P", vec![in_copies(["Task A"])]),
        ("Task A", vec![bash(script)]),
    ]);
    let world = World::new().with_model(&model);
    for (name, text) in [("a", "a\n"), ("d/x", "x\n"), (".gitignore", "old\n")] {
        world.write(name, text);
    }
    world.run(&["run", "Task P", "--approve", "all"]).ok();
    let result = results_of(&world, "last").remove(0).text;
    assert!(
        result.contains("Not merged: caf\u{fffd}, old/a."),
        "{result}"
    );
    assert_eq!(world.read(kept(&result).join("old/a")), "a\nwork\n");
    assert_eq!(world.read("d"), "file\n");
}
