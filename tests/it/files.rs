//! The file tools on files as people really keep them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use belay_protocol::ToolResult;
use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::*;

type Step = (&'static str, Value);

fn read(path: &str) -> Step {
    ("read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Step {
    ("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Step {
    (
        "edit",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

fn codes(results: &[ToolResult]) -> Vec<&str> {
    results
        .iter()
        .map(|result| result.code.as_deref().unwrap_or("ok"))
        .collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn an_edit_changes_no_other_byte() {
    let (wide, wide_after) = (
        utf16("\u{feff}a\r\n内\r\n"),
        utf16("\u{feff}x\r\ny\r\n内\r\n"),
    );
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\nb\n", "a\nx\n", b"a\r\nx\r\n"),
        (
            b"a\nb\r\nc\n",
            "a\nb\nc",
            "a\nb\nx\nc\ny",
            b"a\nb\r\nx\r\nc\ny\n",
        ),
        (b"\xef\xbb\xbfa\nb\n", "a", "x", b"\xef\xbb\xbfx\nb\n"),
        (b"\xef\xbb\xbfa\n", "a", "\u{feff}x", b"\xef\xbb\xbfx\n"),
        (b"a\n\x99\n", "a", "x", b"x\n\x99\n"),
        (&wide, "a", "x\ny", &wide_after),
        (b"\tfoo\n", "    foo", "    bar\n    baz", b"\tbar\n\tbaz\n"),
        (b"a\nb", "a", "x", b"x\nb"),
        (b"a\nb\n\n", "b", "$0 \\1", b"a\n$0 \\1\n\n"),
    ];
    let world = World::new();
    let results = world.calls(cases.iter().enumerate().map(|(n, (before, old, new, _))| {
        world.write(n.to_string(), before);
        edit(&n.to_string(), old, new)
    }));
    for (n, (_, _, _, after)) in cases.iter().enumerate() {
        assert_eq!(world.bytes(n.to_string()), *after, "{}", results[n].text);
    }
    assert_eq!(fs::read_dir(&world.workspace).unwrap().count(), cases.len());
}

#[test]
fn an_edit_needs_one_match_and_its_card_shows_the_change() {
    let world = World::new();
    world.write("a", "top\nx\nx\n");
    let all = json!({"path": "a", "old_string": "x", "new_string": "y", "replace_all": true});
    let results = world.calls([
        edit("a", "x", "y"),
        edit("a", "z", "y"),
        edit("a", "", "y"),
        edit("b", "x", "y"),
        ("edit", all),
    ]);
    assert_eq!(
        codes(&results),
        [
            "TOOL_AMBIGUOUS",
            "TOOL_NO_MATCH",
            "TOOL_INVALID_ARGUMENTS",
            "TOOL_FAILED",
            "ok"
        ]
    );
    assert!(results[0].text.contains("lines 2, 3"));
    assert_eq!(world.read("a"), "top\ny\ny\n");
    let card = &results[4].card;
    let diff = "--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n top\n-x\n-x\n+y\n+y\n";
    assert_eq!(
        (&*card.summary, card.diff.as_deref()),
        ("+2 -2", Some(diff))
    );
    assert_eq!(card.location.as_ref().unwrap().line, 2);
}

#[test]
fn the_model_sees_plain_text_and_a_write_keeps_the_files_form() {
    let world = World::new();
    world.write("bom", "\u{feff}a\r\nb\r\n");
    world.write("wide", utf16("\u{feff}内\n"));
    world.write("latin", b"caf\xe9\n");
    let results = world.calls([
        read("bom"),
        read("wide"),
        read("latin"),
        write("bom", "a\nc\n"),
        write("wide", "外\n"),
        write("latin", "caf\u{fffd}!\n"),
    ]);
    let texts: Vec<_> = results[..3].iter().map(|result| &result.text).collect();
    assert_eq!(texts, ["a\nb\n", "内\n", "caf\u{fffd}\n"]);
    assert_eq!(world.read("bom"), "\u{feff}a\r\nc\r\n");
    assert_eq!(world.bytes("wide"), utf16("\u{feff}外\n"));
    assert!(results[5].text.contains("not UTF-8"));
    assert_eq!(world.bytes("latin"), b"caf\xe9\n");
}

#[test]
fn mode_owner_and_links_survive() {
    let world = World::new();
    for name in ["script", "first", "target"] {
        world.write(name, "old text\n");
    }
    fs::set_permissions(world.path("script"), Permissions::from_mode(0o751)).unwrap();
    // Only root can give a file away; for anyone else the owner to keep is their own.
    _ = chown(world.path("script"), Some(1234), Some(1234));
    fs::hard_link(world.path("first"), world.path("second")).unwrap();
    symlink("target", world.path("link")).unwrap();
    let attributes = || {
        world
            .path("script")
            .metadata()
            .map(|it| (it.mode(), it.uid(), it.gid()))
    };
    let before = attributes().unwrap();
    world.calls(["script", "first", "link"].map(|name| edit(name, "old text", "new")));
    for name in ["script", "first", "second", "target"] {
        assert_eq!(world.read(name), "new\n", "{name}");
    }
    assert_eq!(attributes().unwrap(), before);
    assert!(world.path("link").is_symlink());
}

#[test]
fn policy_judges_where_a_link_leads() {
    let world = World::new();
    world.write(world.home.join("outside"), "old\n");
    symlink(world.home.join("outside"), world.path("link")).unwrap();
    symlink("../home/new", world.path("dangling")).unwrap();
    let calls = [
        edit("link", "old", "new"),
        write("dangling", "x"),
        write("~/new", "x"),
    ];
    let results = world.turn(&[], [Reply::calls(calls)]);
    assert_eq!(codes(&results), ["TOOL_DENIED"; 3]);
    assert_eq!(world.read("link"), "old\n");
    assert!(!world.home.join("new").exists());
}

#[test]
fn a_write_over_content_that_was_not_seen_is_refused() {
    let world = World::new();
    world.write("a", "one\ntwo\n");
    let resume = |calls: Vec<Step>| world.turn(&["--resume", "last"], [Reply::calls(calls)]);
    assert_eq!(
        codes(&world.calls([write("a", "x"), read("a")])),
        ["TOOL_STALE", "ok"]
    );

    world.write("a", "one\ntwo\nthe user's\n");
    let results = resume(vec![
        write("a", "x"),
        edit("a", "one", "1"),
        write("a", "x"),
    ]);
    assert_eq!(codes(&results[2..]), ["TOOL_STALE", "ok", "TOOL_STALE"]);
    assert_eq!(world.read("a"), "1\ntwo\nthe user's\n");

    let part = |offset| ("read", json!({"path": "a", "offset": offset, "limit": 2}));
    let results = resume(vec![part(3), write("a", "x"), part(1)]);
    assert_eq!(codes(&results[5..]), ["ok", "TOOL_STALE", "ok"]);

    // What was seen outlasts the process, and follows the session's own changes.
    let results = resume(vec![
        edit("a", "two", "2"),
        write("a", "x"),
        write("a", "y"),
    ]);
    assert_eq!(codes(&results[8..]), ["ok"; 3]);
    assert_eq!(world.read("a"), "y");
}

#[test]
fn a_write_that_elides_most_of_a_file_is_refused() {
    let world = World::new();
    let code: String = (0..30).map(|n| format!("fn f{n}() {{}}\n")).collect();
    world.write("a.rs", &code);
    let results = world.calls([
        read("a.rs"),
        write("a.rs", "fn g() {}\n// ... rest unchanged ...\n"),
    ]);
    assert_eq!(codes(&results), ["ok", "TOOL_INCOMPLETE"]);
    assert!(results[1].text.contains("rest unchanged"));
    assert_eq!(world.read("a.rs"), code);
    world.calls([read("a.rs"), write("a.rs", "fn g() {}\n")]);
    assert_eq!(world.read("a.rs"), "fn g() {}\n");
}

#[test]
fn reading_is_bounded_whatever_the_file() {
    let world = World::new();
    assert!(
        world
            .program("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    world.write("huge", "line\n".repeat(3000));
    let huge = fs::OpenOptions::new().write(true).open(world.path("huge"));
    huge.unwrap().set_len(2 << 30).unwrap();
    world.write("long", "内".repeat(50_000_000 / 3) + "\nnext\n");
    world.write("binary", b"\x7fELF\0\0");
    world.write("empty", "");
    symlink("loop", world.path("loop")).unwrap();
    let cases = [
        (read("pipe"), "not a regular file"),
        (write("pipe", "x"), "not a regular file"),
        (read("/dev/zero"), "not a regular file"),
        (read("."), "a folder"),
        (write("new/", "x"), "names a folder"),
        (read("missing"), "does not exist"),
        (read("loop"), "symbolic links"),
        (read("binary"), "binary"),
        (read("empty"), "[empty file]"),
        (
            ("read", json!({"path": "empty", "offset": u64::MAX})),
            "ends before",
        ),
        (
            read("huge"),
            "line\n\n[lines 1-2000; go on with offset 2001]",
        ),
        (
            ("read", json!({"path": "huge", "offset": 4000})),
            "only its first",
        ),
        (edit("huge", "line", "x"), "larger than the limit"),
        (read("long"), "内 [line cut]\nnext\n"),
    ];
    let results = world.calls(cases.iter().map(|(call, _)| call.clone()));
    for ((call, expected), result) in cases.iter().zip(results) {
        assert!(result.text.contains(expected), "{call:?}: {}", result.text);
        assert!(result.text.len() < 50_000 && !result.text.contains('\u{fffd}'));
    }
}

#[test]
fn delete_and_move_destroy_nothing_else() {
    let world = World::new();
    world.write("a", "A");
    world.write("b", "B");
    symlink("b", world.path("link")).unwrap();
    let rename = |from, to| ("move", json!({"from": from, "to": to}));
    let delete = |path| ("delete", json!({"path": path}));
    let results = world.calls([
        rename("a", "b"),
        rename("link", "c"),
        delete("link"),
        delete("."),
        rename("a", "new/folder/a"),
        write("other/c", "C"),
        delete("other/c"),
    ]);
    let failed = "TOOL_FAILED";
    assert_eq!(
        codes(&results),
        ["TOOL_CONFLICT", failed, failed, failed, "ok", "ok", "ok"]
    );
    assert_eq!([world.read("new/folder/a"), world.read("link")], ["A", "B"]);
    assert!(!world.exists("a") && !world.exists("other/c"));
}

#[test]
fn recovery_looks_at_the_file() {
    let cases = [
        ("tool/start", "old\n", "TOOL_NOT_APPLIED"),
        ("fs/write", "old\n", "TOOL_NOT_APPLIED"),
        ("fs/write", "new\n", "TOOL_APPLIED"),
        ("fs/write", "neither\n", "TOOL_OUTCOME_UNKNOWN"),
    ];
    for (last, content, code) in cases {
        let world = World::new();
        world.write("a", "old\n");
        world.calls([edit("a", "old", "new")]);
        // Cutting the log leaves what a crash after that event would have.
        let seq = world
            .events()
            .iter()
            .find(|event| event.body.kind() == last)
            .unwrap()
            .seq;
        let state = fs::read_dir(world.belay_home.join("workspaces"))
            .unwrap()
            .next()
            .unwrap();
        let log = rusqlite::Connection::open(state.unwrap().path().join("log.db")).unwrap();
        log.execute("DELETE FROM events WHERE seq > ?", [seq as i64])
            .unwrap();
        drop(log);
        world.write("a", content);
        assert_eq!(codes(&world.turn(&["--resume", "last"], [])), [code]);
        assert_eq!(world.read("a"), content);
    }
}

#[test]
fn a_save_while_a_change_waits_for_approval_is_never_lost() {
    let cases = [
        (
            "a\nb\nc\nmine\n",
            "A\nb\nc\nmine\n",
            "those changes were kept",
        ),
        ("mine\nb\nc\n", "mine\nb\nc\n", "TOOL_CONFLICT"),
    ];
    for (saved, expected, told) in cases {
        let model = Model::script([Reply::calls([edit("~/a", "a", "A")]), Reply::text("Done.")]);
        let world = World::new().with_model(&model);
        let path = world.home.join("a");
        world.write(&path, "a\nb\nc\n");
        let mut lsp = Lsp::start(&world);
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        let id = lsp.event(&session, "approval/asked")["seq"].take();
        world.write(&path, saved);
        lsp.request(
            "agent/decide",
            json!({"sessionId": session, "id": id, "decision": "once"}),
        );
        lsp.event(&session, "turn/end");
        assert_eq!(world.read(&path), expected);
        assert!(model.request(2).texts("tool")[0].contains(told));
    }
}
