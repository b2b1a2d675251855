//! What is done to a parent's session covers its children's.

use super::*;
use crate::support::lsp::uri;

/// The parent, a forked child and a grandchild each change `a.txt`, and two commands run side by side.
fn family() -> Model {
    let calls = [
        json!({"prompt": "Task A", "fork": true}),
        json!({"prompt": "Task C"}),
    ];
    let meet = |own: &str, other: &str| {
        bash(&format!(
            "echo {own} > {own}; until [ -e {other} ]; do sleep 0.01; done"
        ))
    };
    let parent = vec![
        edit("a.txt", "one", "two"),
        Reply::calls(calls.map(|it| ("subagent", it))),
        edit("a.txt", "four", "five"),
    ];
    let child = vec![
        meet("x", "y"),
        edit("a.txt", "two", "three"),
        delegate(json!({"prompt": "Task B"})),
    ];
    cast([
        ("Task P", parent),
        ("Task A", child),
        ("Task B", vec![edit("a.txt", "three", "four")]),
        ("Task C", vec![meet("y", "x")]),
    ])
}

fn worked(model: &Model) -> World {
    let world = World::new().with_model(model);
    world.write("a.txt", "one\nsame\n");
    world.run(&["run", "Task P", "--approve", "all"]).ok();
    assert_eq!(world.read("a.txt"), "five\nsame\n");
    world
}

#[track_caller]
fn assert_reverted(world: &World) {
    assert_eq!(world.read("a.txt"), "one\nsame\n");
    assert!(!world.exists("x") && !world.exists("y"));
}

#[test]
fn a_diff_covers_the_children_and_live_tools_ask_no_model_for_them() {
    let model = family();
    let (world, asked) = (worked(&model), model.requests().len());
    let parent: Value = serde_json::from_str(&world.run(&["sessions", "--json"]).ok()).unwrap();
    let parent = parent["id"].as_str().unwrap();
    let fork = world.run(&["fork", parent, "--at", "1"]).ok();
    let diff = world.run(&["diff", fork.trim(), parent]).ok();
    for wanted in ["changed x", "changed y", "-one", "+five"] {
        assert!(diff.contains(wanted), "{wanted}: {diff}");
    }
    let live = world.run(&["replay", parent, "--live-tools"]);
    assert!(live.code != Some(0) && (live.stdout + &live.stderr).contains("has subagents"));
    assert_eq!(model.requests().len(), asked);
}

#[test]
fn revert_and_delete_cover_the_children_and_a_fork_keeps_them() {
    let model = family();
    let world = worked(&model);
    world.run(&["revert", "last", "--doubtful"]).ok();
    assert_reverted(&world);
    world.run(&["revert", "last", "--undo"]).ok();
    assert_eq!(world.read("y"), "y\n");

    let child = children(&world, "last").remove(0);
    let parent: Value = serde_json::from_str(&world.run(&["sessions", "--json"]).ok()).unwrap();
    let fork = world.run(&["fork", "last"]).ok();
    world.run(&["delete", parent["id"].as_str().unwrap()]).ok();
    assert!(
        world
            .run(&["replay", fork.trim()])
            .ok()
            .contains("3 subagents")
    );
    world.run(&["delete", fork.trim()]).ok();
    assert!(
        world
            .run(&["log", &child])
            .stderr
            .contains("there is no session")
    );
    assert!(world.run(&["doctor"]).stdout.contains("sessions: 0"));
}

#[test]
#[cfg(target_os = "linux")]
fn commands_side_by_side_each_own_their_files_and_a_report_names_a_grandchilds() {
    let meet = |own: &str, other: &str| {
        let wait = |name: &str| format!("until [ -e {name} ]; do sleep 0.01; done");
        let (both_run, both_wrote) = (wait(&format!("{other}.flag")), wait(other));
        bash(&format!(
            ": > {own}.flag; {both_run}; echo {own} >> both; echo {own} > {own}; {both_wrote}"
        ))
    };
    let tasks = ["Task A", "Task C"].map(|it| ("subagent", json!({"prompt": it})));
    let below = delegate(json!({"prompt": "Task B"}));
    let model = cast([
        ("Task P", vec![Reply::calls(tasks)]),
        ("Task A", vec![meet("x", "y"), below]),
        ("Task B", vec![write("z", "")]),
        ("Task C", vec![meet("y", "x")]),
    ]);
    let world = World::new().with_model(&model);
    world.write(".gitignore", "*.flag\n");
    world.run(&["run", "Task P", "--approve", "all"]).ok();
    let changed = world.results().into_iter().map(|it| {
        let (_, names) = it.text.split_once("It changed: ").expect(&it.text);
        names.replace("both, ", "")
    });
    assert_eq!(Vec::from_iter(changed), ["x, z.", "y."]);

    let left = world.run(&["revert", "last"]).fails(1);
    assert!(left.contains("both changed while a command ran"), "{left}");
    assert!(world.exists("both") && !["x", "y", "z"].iter().any(|it| world.exists(it)));
}

#[test]
fn a_childs_hunks_belong_to_the_parents_turn_and_the_parent_hears_of_a_revert() {
    let model = cast([
        ("Task P", vec![delegate(json!({"prompt": "Task A"}))]),
        ("Task A", vec![write("a.txt", "a\n")]),
    ]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Task O"]).ok();
    world.run(&["run", "--resume", "last", "Task P"]).ok();
    let mut lsp = Lsp::start(&world);
    let session = lsp.request("agent/listSessions", json!({}))["sessions"][0]["id"].clone();
    let file = uri(&world.path("a.txt"));
    let document = json!({"uri": file, "languageId": "", "version": 1, "text": "a\n"});
    lsp.notify("textDocument/didOpen", json!({"textDocument": document}));
    let hunk = lsp.find("a mark", |it| it["params"]["hunks"].get(0).cloned());
    assert_eq!(hunk["turn"], 2);
    lsp.request("agent/revert", json!({"sessionId": session, "turn": 2}));
    assert!(!world.exists("a.txt"));
    let told = world.data("inbox/add").pop().unwrap();
    assert!(
        told["text"]
            .as_str()
            .unwrap()
            .contains("reverted your change to a.txt")
    );
}

#[test]
fn an_export_carries_the_children() {
    let model = family();
    let (world, other) = (worked(&model), World::new());
    let file = world.home.join("all.jsonl").to_string_lossy().into_owned();
    world.run(&["export", "last", "-o", &file]).ok();
    assert!(other.run(&["replay", &file]).ok().contains("3 subagents"));
    other.run(&["import", &file]).ok();
    assert_eq!(other.run(&["sessions", "--json"]).ok().lines().count(), 1);
    for name in ["a.txt", "x", "y"] {
        other.write(name, world.read(name));
    }
    other.run(&["revert", "last", "--doubtful"]).ok();
    assert_reverted(&other);
}

#[test]
fn a_replay_names_the_child_that_diverges() {
    let model = cast([
        (
            "Task P",
            vec![delegate(json!({"prompt": "Task A", "agent": "scout"}))],
        ),
        ("Task A", vec![write("a.txt", "a\n")]),
    ]);
    let world = World::new().with_model(&model);
    world.config("presets.scout.prompt = 'Look.'");
    world.run(&["run", "Task P"]).ok();
    let replay = world.run(&["replay", "last", "--set", "presets.scout.prompt=Leap."]);
    let wanted = format!("of subagent {}", children(&world, "last")[0]);
    assert!(
        replay.code == Some(1) && replay.stdout.contains(&wanted),
        "{}",
        replay.stdout
    );
}

#[test]
fn after_a_kill_each_call_has_one_result_and_nothing_runs_again() {
    let gate = Gate::default();
    let calls = [
        json!({"prompt": "Task Back", "background": true}),
        json!({"prompt": "Task Slow"}),
        json!({"prompt": "Task Quick"}),
        json!({"prompt": "Task Copy", "copy": true}),
    ];
    let held = || Reply::text("Never.").held(&gate);
    let model = cast([
        (
            "Task P",
            vec![Reply::calls(calls.map(|it| ("subagent", it)))],
        ),
        ("Task Back", vec![held()]),
        ("Task Slow", vec![bash("echo ran >> count; sleep 600")]),
        ("Task Copy", vec![write("draft.txt", "draft\n"), held()]),
    ]);
    let world = World::new().with_model(&model);
    let run = world.spawn(&["run", "Task P", "--approve", "all", "--json"]);
    request_of(&model, "Task Back", 0);
    request_of(&model, "Task Copy", 1);
    wait_until("the command", || {
        std::fs::read(world.path("count")).is_ok_and(|it| !it.is_empty())
    });
    wait_until("the quick one", || run.stdout().contains("subagent/end"));
    run.kill();
    gate.open();
    let before = model.requests().len();
    world.run(&["run", "--resume", "last"]).ok();
    assert_eq!(
        (model.requests().len(), world.read("count")),
        (before + 1, "ran\n".into())
    );

    let results = world.results();
    let [_, slow, quick, copy] = &results[..] else {
        panic!("{results:?}")
    };
    assert!(
        slow.text.starts_with("TOOL_OUTCOME_UNKNOWN"),
        "{}",
        slow.text
    );
    assert!(
        slow.text.contains("- bash echo ran") && slow.text.contains("It changed: count."),
        "{}",
        slow.text
    );
    assert!(
        children(&world, "last")
            .iter()
            .any(|id| slow.text.contains(id))
    );
    assert!(quick.text.starts_with("TOOL_APPLIED") && quick.text.ends_with("Task Quick done."));
    assert_eq!(
        world.read(copies::kept(&copy.text).join("draft.txt")),
        "draft\n"
    );
    assert!(!world.exists("draft.txt"));
    assert!(
        model
            .request(before + 1)
            .texts("user")
            .join("")
            .contains("belay stopped while the subagent")
    );
    for child in children(&world, "last") {
        assert_eq!(
            world.events_of(&child).pop().unwrap().body.kind(),
            "turn/end"
        );
    }
    world.run(&["revert", "last", "--doubtful"]).ok();
    assert!(!world.exists("count"));
}

#[test]
fn children_on_another_machine_change_and_revert_the_files_there() {
    let model = cast([
        (
            "Task P",
            vec![
                delegate(json!({"prompt": "Task A", "agent": "far"})),
                delegate(json!({"prompt": "Task C", "agent": "far", "copy": true})),
            ],
        ),
        (
            "Task A",
            vec![
                edit("a.txt", "one", "two"),
                delegate(json!({"prompt": "Task B"})),
            ],
        ),
        ("Task B", vec![edit("a.txt", "two", "three")]),
    ]);
    let world = World::new().with_model(&model);
    let (far, program) = (world.home.join("far"), env!("CARGO_BIN_EXE_belay"));
    world.config(&format!(
        "[presets.far.remote]\ncommand = ['env']\nprogram = '{program}'\nroot = {far:?}"
    ));
    world.write(far.join("a.txt"), "one\n");
    world.write("a.txt", "one\n");
    world.run(&["run", "Task P"]).ok();
    assert_eq!(
        [world.read(far.join("a.txt")), world.read("a.txt")],
        ["three\n", "one\n"]
    );
    assert!(world.results()[1].text.contains("Leave `copy` out"));
    world.run(&["revert", "last"]).ok();
    assert_eq!(world.read(far.join("a.txt")), "one\n");
}

#[test]
fn an_editor_is_shown_a_childs_change_to_a_file_that_is_not_open() {
    let model = Model::script([
        Reply::call("subagent", json!({"prompt": "Write."})),
        Reply::call("write", json!({"path": "child.txt", "content": "new\n"})),
        Reply::text("Written."),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    lsp.find("the child's mark", |message| {
        let (file, hunks) = (&message["params"]["uri"], &message["params"]["hunks"]);
        (file.as_str()?.ends_with("/child.txt") && hunks[0]["kind"] == "file-created").then_some(())
    });
    lsp.event(&session, "turn/end");
}
