//! Buffers and disk: the real binary under a fake editor.

mod faults;
mod neovim;

use serde_json::{Value, json};

use crate::support::editor::{Editor, Scene, edit};
use crate::support::lsp::uri;

const TEXT: &str = "one\n\ntwo\n\nthree\n";

fn read(editor: &mut Editor) -> String {
    editor.call("read", json!({"path": "a.txt"}))
}

fn own_client(save: bool) -> Value {
    json!({"capabilities": {"experimental": {"agent": {"saveDocument": save}}}})
}

#[track_caller]
fn has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "no {part:?} in {:?}",
        text.as_ref()
    );
}

#[test]
fn tools_work_on_unsaved_text_in_every_encoding() {
    for encoding in ["utf-8", "utf-16", "utf-32"] {
        let scene = Scene::new();
        scene.world.write("a.txt", "😀内 one\n");
        let mut editor = scene.editor(encoding, own_client(false));
        editor.open(&scene.world.path("a.txt"), "😀内 one\n");
        editor.type_after("内", "🦀typed");
        has(read(&mut editor), "😀内🦀typed one");
        has(
            editor.call("grep", json!({"pattern": "typed"})),
            "🦀typed one",
        );
        has(
            editor.call("edit", edit("one", "é")),
            "until the user saves",
        );
        assert_eq!(editor.text, "😀内🦀typed é\n");
        assert_eq!(scene.world.read("a.txt"), "😀内 one\n");
    }
}

#[test]
fn a_clean_file_is_written_on_disk_and_its_buffer_is_marked() {
    for (client, advice) in [
        (json!({}), Some("code action")),
        (json!({"clientInfo": {"name": "helix"}}), Some(":reload")),
        (own_client(true), None),
    ] {
        let scene = Scene::new();
        let mut editor = scene.with_file(TEXT, client);
        editor.call("edit", edit("two", "2"));
        editor.call("edit", edit("three", "3"));
        let disk = scene.world.read("a.txt");
        assert_eq!((&*disk, &*editor.text), ("one\n\n2\n\n3\n", TEXT));
        match advice {
            Some(advice) => has(editor.stale().unwrap(), advice),
            None => assert_eq!(editor.stale(), None),
        }
        editor.set_text(&disk);
        editor.type_after("2", "!");
        assert_eq!(editor.stale(), None);
        has(read(&mut editor), "2!");
    }
}

#[test]
fn a_newer_disk_wins_over_a_clean_buffer_and_merges_with_an_unsaved_one() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    scene.world.write("a.txt", TEXT.replace("three", "sed"));
    has(read(&mut editor), "sed");
    editor.type_after("one", "!");
    let seen = read(&mut editor);
    has(&seen, "one!");
    has(&seen, "sed");
    has(editor.stale().unwrap(), "unsaved");
    editor.call("edit", edit("sed", "awk"));
    assert_eq!(editor.text, "one!\n\ntwo\n\nawk\n");
    assert_eq!(editor.stale(), None);
}

#[test]
fn keystrokes_in_flight_during_a_disk_write_are_merged_by_the_action() {
    for (at, merged) in [
        (0, "!one\n\n2\n\nthree\n"),
        (
            5,
            "one\n\n<<<<<<< buffer\n!two\n=======\n2\n>>>>>>> disk\n\nthree\n",
        ),
    ] {
        let scene = Scene::new();
        let mut editor = scene.with_file(TEXT, own_client(true));
        editor.splice(at..at, "!");
        editor.call("edit", edit("two", "2"));
        editor.report();
        has(editor.stale().unwrap(), "unsaved");
        editor.merge();
        assert_eq!(editor.text, merged);
        assert_eq!(editor.stale(), None);
    }
}

#[test]
fn a_buffer_that_conflicts_with_the_disk_is_never_saved_over_it() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, own_client(true));
    editor.type_after("one", "!");
    scene.world.write("a.txt", TEXT.replace("one", "1"));
    has(editor.call("edit", edit("three", "3")), "conflicts");
    assert_eq!(editor.text, "one!\n\ntwo\n\n3\n");
    assert_eq!(scene.world.read("a.txt"), "1\n\ntwo\n\nthree\n");
}

#[test]
fn what_an_editor_hides_or_adds_is_no_unsaved_text() {
    for (disk, buffer, edited) in [
        (
            &b"\xef\xbb\xbfa\r\nb\r\n"[..],
            "a\r\nb\r\n",
            "a!\r\nb\r\nc\r\n",
        ),
        (
            b"\xef\xbb\xbfa\nb\n",
            "\u{feff}a\nb\n",
            "\u{feff}a!\nb\nc\n",
        ),
        (b"\xff\xfea\0\n\0b\0\n\0", "a\nb\n", "a!\nb\nc\n"),
        (b"a\nb", "a\nb\n", "a!\nb\nc\n"),
        (b"a\r\nb", "a\r\nb\r\n", "a!\r\nb\r\nc\r\n"),
        (b"a\r\nb\n", "a\r\nb\r\n", "a!\r\nb\r\nc\r\n"),
        (b"a\xe9\nb\n", "a\u{e9}\nb\n", "a!\u{e9}\nb\nc\n"),
    ] {
        for typed in [false, true] {
            let scene = Scene::new();
            scene.world.write("a.txt", disk);
            let mut editor = scene.editor("utf-16", json!({}));
            editor.open(&scene.world.path("a.txt"), buffer);
            if typed {
                editor.type_after("a", "!");
            }
            has(editor.call("edit", edit("b", "b\nc")), "Changed");
            assert_eq!(editor.text, if typed { edited } else { buffer });
            assert_eq!(scene.world.bytes("a.txt") == disk, typed, "{buffer:?}");
        }
    }
}

#[test]
fn the_model_is_told_what_a_formatter_made_of_its_edit() {
    for asked_to_save in [true, false] {
        let scene = Scene::new();
        let mut editor = scene.with_file(TEXT, own_client(asked_to_save));
        editor.type_after("one", "!");
        editor.start("edit", edit("two", "x=2"));
        let request = editor.request();
        editor.obey(&request);
        let formatted = editor.text.replace("x=2", "x = 2");
        if asked_to_save {
            let request = editor.request();
            editor.set_text(&formatted);
            editor.obey(&request);
            assert_eq!(editor.finish(), "Changed a.txt (+1 -1).");
        } else {
            editor.finish();
            editor.set_text(&formatted);
            editor.save();
        }
        read(&mut editor);
        assert_eq!(scene.told().matches("-x=2\n+x = 2\n").count(), 1);
        assert_eq!(scene.world.read("a.txt"), formatted);
    }
}

#[test]
fn typing_straight_after_a_save_stays_unsaved() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    editor.type_after("one", "!");
    scene.world.write("a.txt", &editor.text);
    editor.type_after("one!", "?");
    let saved = json!({"textDocument": {"uri": editor.uri}});
    editor.lsp.notify("textDocument/didSave", saved);
    assert_eq!(editor.stale(), None);
    editor.call("edit", edit("two", "2"));
    assert_eq!(editor.text, "one!?\n\n2\n\nthree\n");
}

#[test]
fn a_file_with_unsaved_text_is_not_deleted_or_moved() {
    let scene = Scene::new();
    let mut editor = scene.with_file(TEXT, json!({}));
    editor.type_after("one", "!");
    read(&mut editor);
    let (delete, rename) = (
        json!({"path": "a.txt"}),
        json!({"from": "a.txt", "to": "b.txt"}),
    );
    has(editor.call("delete", delete), "unsaved text");
    has(editor.call("move", rename.clone()), "unsaved text");
    assert_eq!(scene.world.read("a.txt"), TEXT);
    editor.save();
    editor.call("move", rename);
    assert_eq!(scene.world.read("b.txt"), editor.text);
    has(editor.stale().unwrap(), "deleted or moved");
}

#[test]
fn a_buffer_may_have_no_file_yet() {
    let scene = Scene::new();
    let mut editor = scene.editor("utf-16", json!({}));
    editor.open(&scene.world.path("new/b.txt"), "\n");
    editor.call("write", json!({"path": "new/b.txt", "content": "b\n"}));
    assert_eq!(scene.world.read("new/b.txt"), "b\n");

    editor.open(&scene.world.path("a.txt"), "");
    editor.set_text("typed\n");
    has(
        editor.call("write", json!({"path": "a.txt", "content": "b\n"})),
        "TOOL_",
    );
    editor.call("edit", edit("typed", "typed on"));
    assert_eq!(editor.text, "typed on\n");
    assert!(!scene.world.exists("a.txt"));
}

#[test]
fn a_restarted_server_tells_a_stale_buffer_from_an_unsaved_one() {
    let scene = Scene::new();
    scene
        .with_file(TEXT, json!({}))
        .call("edit", edit("two", "2"));
    let mut editor = scene.editor("utf-16", json!({}));
    editor.open(&scene.world.path("a.txt"), TEXT);
    has(editor.stale().unwrap(), "Reload");
    editor.type_after("one", "!");
    editor.merge();
    assert_eq!(editor.stale(), None);
    let text = editor.text.clone();
    assert_eq!(text, "one!\n\n2\n\nthree\n");
    drop(editor);

    let mut editor = scene.editor("utf-16", json!({}));
    editor.open(&scene.world.path("a.txt"), &text);
    assert_eq!(editor.stale(), None);
    has(read(&mut editor), "one!");
}

#[test]
fn buffers_reach_every_folder_through_links_too() {
    let scene = Scene::new();
    let [second, link] = ["second", "link"].map(|name| scene.world.home.join(name));
    scene.world.write(second.join("a.txt"), TEXT);
    scene.world.write("a.txt", "first\n");
    std::os::unix::fs::symlink(&second, &link).unwrap();
    let folders = [&scene.world.workspace, &link].map(|root| json!({"uri": uri(root), "name": ""}));
    let mut editor = scene.editor("utf-16", json!({"workspaceFolders": folders}));
    editor.open(&link.join("a.txt"), TEXT);
    editor.type_after("one", "!");
    has(read(&mut editor), "first");

    let folder = json!({"folder": uri(&link)});
    let session = editor.lsp.request("agent/newSession", folder.clone());
    editor.session = session["sessionId"].as_str().unwrap().into();
    editor.call("edit", edit("two", "2"));
    assert_eq!(editor.text, "one!\n\n2\n\nthree\n");
    let listed = editor.lsp.request("agent/listSessions", folder);
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 1);
}
