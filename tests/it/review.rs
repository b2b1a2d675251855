//! Marks, keep and revert, approvals and findings, as an editor meets them.

use serde_json::{Value, json};

use crate::support::editor::{Editor, Scene, edit};
use crate::support::lsp::{Lsp, uri};
use crate::support::*;

const TEXT: &str = "one\ntwo\nthree\nfour\nfive\n";
const EXECUTE: &str = "workspace/executeCommand";

fn actions(lsp: &mut Lsp, uri: &str, line: u32) -> Vec<Value> {
    let at = json!({"line": line, "character": 0});
    let params = json!({"textDocument": {"uri": uri}, "range": {"start": at, "end": at}, "context": {"diagnostics": []}});
    let actions = lsp.request("textDocument/codeAction", params);
    let commands = actions
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["command"].clone());
    commands.collect()
}

#[track_caller]
fn offered(editor: &mut Editor, line: u32, title: &str) -> Value {
    wait_for(title, || {
        let mut all = actions(&mut editor.lsp, &editor.uri, line).into_iter();
        all.find(|it| it["title"].as_str().unwrap().contains(title))
    })
}

/// Runs a command, makes the edits that it asks for, and gives its error if it has one.
fn execute(editor: &mut Editor, command: Value) -> Option<String> {
    let mut next = editor.lsp.heard.len();
    let id = editor.lsp.ask(EXECUTE, command);
    loop {
        let message = editor.lsp.nth(next);
        next += 1;
        if message["method"] == "workspace/applyEdit" {
            editor.obey(&message);
        } else if message["method"].is_null() && message["id"] == id {
            return message["error"]["message"].as_str().map(String::from);
        }
    }
}

#[track_caller]
fn act(editor: &mut Editor, line: u32, title: &str) -> Option<String> {
    let command = offered(editor, line, title);
    execute(editor, command)
}

/// Waits until the diagnostics that hold `text` start on these lines.
#[track_caller]
fn marked(editor: &mut Editor, text: &str, lines: &[u64]) {
    wait_until(&format!("`{text}` on {lines:?}"), || {
        actions(&mut editor.lsp, &editor.uri, 0);
        let ours = |it: &&Value| {
            it["method"] == "textDocument/publishDiagnostics" && it["params"]["uri"] == editor.uri
        };
        let all = editor
            .lsp
            .heard
            .iter()
            .rfind(ours)
            .and_then(|it| it["params"]["diagnostics"].as_array());
        let found = all
            .into_iter()
            .flatten()
            .filter(|it| it["message"].as_str().unwrap().contains(text));
        found.map(|it| &it["range"]["start"]["line"]).eq(lines)
    });
}

fn shown_text(lsp: &mut Lsp) -> String {
    let uri = lsp.find("showDocument", |it| {
        let uri = it["params"]["uri"]
            .as_str()
            .filter(|_| it["method"] == "window/showDocument");
        uri.map(String::from)
    });
    std::fs::read_to_string(uri.strip_prefix("file://").unwrap()).unwrap()
}

fn change(scene: &Scene, editor: &mut Editor, old: &str, new: &str) {
    editor.call("edit", edit(old, new));
    editor.set_text(&scene.world.read("a.txt"));
}

#[test]
fn marks_follow_typing_and_a_revert_keeps_it() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    change(&scene, &mut editor, "two", "TWO");
    change(&scene, &mut editor, "four", "FOUR");
    marked(&mut editor, "Agent +1 -1: Go.", &[1, 3]);
    editor.type_after("one", "\nmine");
    editor.type_after("FOUR", " too");
    marked(&mut editor, "Agent", &[2, 4]);
    let at = json!({"textDocument": {"uri": editor.uri}, "position": {"line": 2, "character": 0}});
    let hover = editor
        .lsp
        .request("textDocument/hover", at.clone())
        .to_string();
    assert!(hover.contains("-two") && hover.contains("Go."), "{hover}");
    let lenses = editor.lsp.request("textDocument/codeLens", at);
    assert_eq!(lenses.as_array().unwrap().len(), 8);
    assert_eq!(
        actions(&mut editor.lsp, &editor.uri, 2)[0]["command"],
        "belay.showDiff"
    );

    let refusal = act(&mut editor, 4, "Revert this hunk").unwrap();
    assert!(refusal.contains("a.txt:5 has changed"), "{refusal}");
    let revert = json!({"command": "belay.revert", "arguments": ["a.txt", 3, "Too loud."]});
    assert_eq!(execute(&mut editor, revert), None);
    assert_eq!(editor.text, "one\nmine\ntwo\nthree\nFOUR too\nfive\n");
    marked(&mut editor, "Agent", &[4]);
    assert_eq!(act(&mut editor, 4, "Keep this hunk"), None);
    marked(&mut editor, "Agent", &[]);
    editor.call("read", json!({"path": "a.txt"}));
    assert!(
        scene.told().contains("Too loud.\nAt line 3:\n-TWO\n+two"),
        "{}",
        scene.told()
    );
}

#[test]
fn reverting_a_turn_leaves_the_turn_before_and_updates_a_clean_buffer() {
    let scene = Scene::new();
    let text = TEXT.replace('\n', "\r\n");
    let mut editor = scene.with_file(&text, json!({}));
    change(&scene, &mut editor, "two", "second");
    change(&scene, &mut editor, "second", "2nd\nmore");
    marked(&mut editor, "Agent +2 -1", &[1]);
    assert_eq!(act(&mut editor, 1, "Revert the whole turn"), None);
    assert_eq!(editor.text, text.replace("two", "second"));
    marked(&mut editor, "Agent +1 -1", &[1]);
    assert_eq!(act(&mut editor, 1, "Revert all in this file"), None);
    assert_eq!([&editor.text, &scene.world.read("a.txt")], [&text; 2]);
    marked(&mut editor, "", &[]);
}

#[test]
fn undoing_a_kept_change_is_a_change() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    change(&scene, &mut editor, "four", "FOUR");
    change(&scene, &mut editor, "two", "TWO");
    assert_eq!(act(&mut editor, 1, "Keep this hunk"), None);
    marked(&mut editor, "Agent", &[3]);
    change(&scene, &mut editor, "TWO", "two");
    marked(&mut editor, "Agent", &[1, 3]);
}

#[test]
fn changes_by_belay_run_are_reviewed_later_with_keys_masked() {
    const KEY: &str = "sk-0123456789abcdefghij";
    let world = World::new().with_env("BELAY_API_KEY", KEY);
    let secret = format!("\u{feff}key={KEY}\n");
    world.write("old.env", &secret);
    world.write("a.txt", TEXT);
    let made = |name: &str| ("write", json!({"path": name, "content": "made\n"}));
    let calls = [
        made("new.txt"),
        made("mine.txt"),
        ("delete", json!({"path": "old.env"})),
        ("edit", edit("two", "TWO")),
    ];
    world.turn(
        &["--approve", "all"],
        calls.map(|(tool, it)| Reply::text("Tidying.").and_call(tool, it)),
    );
    world.write("mine.txt", "made\nand mine\n");
    let hunk = |lsp: &mut Lsp, name: &str| {
        let uri = uri(&world.path(name));
        lsp.find(name, |it| {
            (it["method"] == "agent/review" && it["params"]["uri"] == uri)
                .then(|| it["params"]["hunks"][0].clone())
        })
    };

    let mut lsp = Lsp::start(&world);
    let deleted = hunk(&mut lsp, "old.env");
    assert_eq!(
        [&deleted["kind"], &deleted["reason"]],
        ["file-deleted", "Tidying."]
    );
    let diff = lsp.request(
        "agent/diff",
        json!({"sessionId": deleted["sessionId"], "id": deleted["seq"]}),
    );
    assert!(
        diff["files"][0]["before"]
            .as_str()
            .unwrap()
            .starts_with("key=[masked")
    );
    // Showing marks has taken no lock.
    world.turn(&["--resume", "last"], []);
    lsp.request("agent/keep", json!({"uri": uri(&world.path("a.txt"))}));
    assert!(!json!(lsp.heard).to_string().contains(KEY));
    drop(lsp);

    let mut lsp = Lsp::start(&world);
    let (_, left) = lsp.refusal(
        "agent/revert",
        json!({"sessionId": deleted["sessionId"], "turn": 1}),
    );
    assert_eq!(
        left,
        "mine.txt has changed since the agent made it, so it was kept."
    );
    assert_eq!(world.read("old.env"), secret);
    assert_eq!(world.read("mine.txt"), "made\nand mine\n");
    assert!(!world.exists("new.txt") && world.read("a.txt").contains("TWO"));
    assert_eq!(world.data("review/revert").len(), 2);
    assert_eq!(lsp.refusal("agent/revert", json!({})).0, -32602);
}

#[test]
fn a_turn_of_many_files_goes_back_whole_and_the_model_hears_little_of_it() {
    let world = World::new();
    let names = Vec::from_iter((0..60).map(|n| format!("{n}.txt")));
    names.iter().for_each(|name| world.write(name, TEXT));
    let long = "x".repeat(900);
    let command = format!("for f in *.txt; do echo {long} >> $f; done");
    world.call("bash", json!({"command": command}));
    let mut lsp = Lsp::start(&world);
    let session = lsp.request("agent/listSessions", json!({}))["sessions"][0]["id"].take();
    lsp.request("agent/revert", json!({"sessionId": session, "turn": 1}));
    assert!(names.iter().all(|name| world.read(name) == TEXT));
    assert_eq!(world.data("review/revert").len(), names.len());
    let told = json!(world.data("inbox/add")).to_string();
    let untold = names.len() - told.matches("reverted your change to").count();
    assert!(
        told.len() < 10_000 && told.contains(&format!(" {untold} more files")),
        "{told}"
    );
}

#[test]
fn an_approval_shows_at_its_line_with_its_diff() {
    let scene = Scene::new();
    scene.world.config("[permissions]\nmode = \"ask\"\n");
    let mut editor = scene.with_file(TEXT, json!({}));
    editor.start("edit", edit("three", "THREE"));
    marked(&mut editor, "Waiting for approval of edit: a.txt", &[2]);
    let id = editor.lsp.event(&editor.session, "approval/asked")["seq"].take();
    let diff = editor
        .lsp
        .request("agent/diff", json!({"sessionId": editor.session, "id": id}));
    assert_eq!(diff["files"][0]["after"], TEXT.replace("three", "THREE"));
    assert_eq!(
        execute(&mut editor, json!({"command": "belay.showDiff"})),
        None
    );
    assert!(shown_text(&mut editor.lsp).contains("-three\n+THREE\n"));
    execute(
        &mut editor,
        json!({"command": "belay.reject", "arguments": ["Not so."]}),
    );
    assert!(editor.finish().contains("Not so."));
    marked(&mut editor, "Waiting", &[]);
    assert_eq!(scene.world.read("a.txt"), TEXT);

    editor.start("bash", json!({"command": "touch made"}));
    marked(
        &mut editor,
        "Waiting for approval of bash: touch made",
        &[0],
    );
    assert_eq!(act(&mut editor, 0, "Always allow: "), None);
    editor.finish();
    assert!(scene.world.exists("made") && scene.world.run(&["rules"]).ok().contains("touch"));
    let refusal = execute(&mut editor, json!({"command": "belay.approve"}));
    assert_eq!(refusal.as_deref(), Some("no approval is waiting"));
}

#[test]
fn findings_last_until_the_next_run_or_a_change() {
    let scene = Scene::new();
    scene.world.config("[permissions]\nmode = \"full\"\n");
    let mut editor = scene.with_file(TEXT, json!({}));
    let check = |editor: &mut Editor, report: &str| {
        scene.world.write("report", report);
        editor.call("bash", json!({"command": "cat report; false"}));
    };
    check(
        &mut editor,
        "a.txt:2:2: bad\na.txt:99: bad\nnone.txt:1: bad\n",
    );
    marked(&mut editor, "bad (from `cat report; false`)", &[1]);
    assert!(
        !editor
            .lsp
            .heard
            .iter()
            .any(|it| it["params"]["uri"].to_string().contains("none.txt"))
    );
    assert_eq!(act(&mut editor, 1, "Show the output"), None);
    assert!(shown_text(&mut editor.lsp).contains("none.txt:1: bad"));
    check(&mut editor, "error: bad\n --> a.txt:4:1\n");
    marked(&mut editor, "bad", &[3]);
    editor.type_after("one", "\nmine");
    marked(&mut editor, "bad", &[4]);
    editor.call("edit", edit("four", "4"));
    marked(&mut editor, "bad", &[]);
}

#[test]
fn marks_return_when_a_buffer_that_holds_the_revert_is_discarded() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    change(&scene, &mut editor, "two", "TWO");
    editor.type_after("four", " unsaved");
    assert_eq!(act(&mut editor, 1, "Revert this hunk"), None);
    marked(&mut editor, "Agent", &[]);
    editor.set_text(&scene.world.read("a.txt"));
    marked(&mut editor, "Agent", &[1]);
}
