//! Editors that lie, dawdle or send nonsense.

use super::*;

/// An edit to an unsaved buffer is under way, and the editor has done nothing about it.
fn asked(scene: &Scene, limit_ms: u32, client: Value) -> (Editor, Value) {
    scene
        .world
        .config(&format!("[documents]\nconfirm_ms = {limit_ms}"));
    let mut editor = scene.with_file(TEXT, client);
    editor.type_after("one", "!");
    editor.start("edit", edit("two", "2"));
    let request = editor.request();
    (editor, request)
}

#[test]
fn an_edit_that_is_not_reported_fails_and_a_late_one_is_told() {
    for lies in [true, false] {
        let scene = Scene::new();
        let (mut editor, request) = asked(&scene, 100, json!({}));
        if lies {
            editor.answer(&request);
        }
        has(editor.finish(), "did not confirm");
        assert_eq!(scene.world.read("a.txt"), TEXT);
        editor.obey(&request);
        has(read(&mut editor), "one!");
        has(scene.told(), "-two\n+2\n");
    }
}

#[test]
fn typing_that_overtakes_an_edit_is_merged_or_is_a_conflict() {
    for (anchor, result, text) in [
        ("three", "Changed", "one!\n\n2\n\nthree?\n"),
        ("two", "TOOL_CONFLICT", "one!\n\ntwo?\n\nthree\n"),
    ] {
        let scene = Scene::new();
        let (mut editor, request) = asked(&scene, 5000, json!({}));
        editor.type_after(anchor, "?");
        editor.obey(&request);
        has(editor.finish(), result);
        assert_eq!(editor.text, text);
    }
}

#[test]
fn an_edit_counts_when_it_is_reported_as_one_with_later_typing() {
    let scene = Scene::new();
    let (mut editor, request) = asked(&scene, 600_000, json!({}));
    editor.set_text("one!\n\n2\n\nthree?\n");
    editor.answer(&request);
    has(editor.finish(), "Changed a.txt (+1 -1)");
}

#[test]
fn a_buffer_that_closes_fails_the_edit() {
    let scene = Scene::new();
    let (mut editor, _) = asked(&scene, 600_000, json!({}));
    let closed = json!({"textDocument": {"uri": editor.uri}});
    editor.lsp.notify("textDocument/didClose", closed);
    has(editor.finish(), "closed its buffer");
    assert!(!read(&mut editor).contains('!'));
}

#[test]
fn a_save_that_does_not_happen_is_not_claimed() {
    // The edit itself must arrive within the limit, which only silence waits out.
    for (lies, limit_ms) in [(true, 600_000), (false, 5000)] {
        let scene = Scene::new();
        let (mut editor, request) = asked(&scene, limit_ms, own_client(true));
        editor.obey(&request);
        let save = editor.request();
        assert_eq!(save["params"], json!({"uri": editor.uri}));
        if lies {
            editor.answer(&save);
        }
        has(editor.finish(), "until the user saves");
    }
}

#[test]
fn a_silent_editor_holds_up_neither_requests_nor_the_end() {
    let scene = Scene::new();
    let (mut editor, _) = asked(&scene, 600_000, json!({}));
    scene.world.write("a.txt", TEXT.replace("three", "3"));
    // More than tower-lsp would run at once, each waiting for the editor.
    for _ in 0..8 {
        let command = editor.merge_command().unwrap();
        editor.lsp.request("workspace/executeCommand", command);
    }
    editor.lsp.close_input();
    assert_eq!(editor.lsp.wait(), Some(1));
    assert_eq!(scene.world.data("turn/end")[0]["reason"], "cancelled");
}

#[test]
fn nonsense_about_documents_loses_nothing() {
    let scene = Scene::new();
    let mut editor = scene.with_file("😀one\ntwo\n", json!({}));
    let at = |line: u32, character: u32| json!({"line": line, "character": character});
    let ours = editor.uri.clone();
    for (uri, start, end, text) in [
        (&*ours, at(0, 99), at(0, 99), "A"),
        (&ours, at(u32::MAX, 0), at(u32::MAX, u32::MAX), "B"),
        (&ours, at(0, 1), at(0, 1), "C"),
        (&ours, at(1, 1), at(1, 0), "D"),
        (&format!("{ours}.unknown"), at(0, 0), at(9, 0), "E"),
        (&ours.replace("file:", "git:"), at(0, 0), at(9, 0), "F"),
        ("untitled:a", at(0, 0), at(9, 0), "G"),
    ] {
        if !uri.starts_with("file:") {
            let item = json!({"uri": uri, "languageId": "", "version": 1, "text": ""});
            editor
                .lsp
                .notify("textDocument/didOpen", json!({"textDocument": item}));
        }
        let change = json!({"range": {"start": start, "end": end}, "text": text});
        let params =
            json!({"textDocument": {"uri": uri, "version": 2}, "contentChanges": [change]});
        editor.lsp.notify("textDocument/didChange", params);
    }
    let found = editor.call("grep", json!({"pattern": "^(C😀oneA|Dwo|B)$"}));
    ["C😀oneA", "Dwo", "B"]
        .iter()
        .for_each(|line| has(&found, line));
}
