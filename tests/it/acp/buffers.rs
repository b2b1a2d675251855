//! Files that the editor has open.

use super::*;
use crate::support::{Model, Reply};

fn edit(old: &str, new: &str) -> Reply {
    Reply::call(
        "edit",
        json!({"path": "a.txt", "old_string": old, "new_string": new}),
    )
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

/// One turn, with `a.txt` on disk and perhaps unsaved. Gives the buffer as it ends.
fn turn(
    world: &World,
    [disk, buffer]: [&str; 2],
    mut script: Value,
    replies: impl IntoIterator<Item = Reply>,
) -> Option<Value> {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
    world.config(&format!(
        "model.base_url = '{}'\nmodel.name = 'test'\n{}",
        model.url(),
        if script["files"] == "silent" {
            "documents.confirm_ms = 100"
        } else {
            ""
        },
    ));
    world.write("a.txt", disk);
    let path = world.path("a.txt").display().to_string();
    (script["steps"], script["buffers"]) = (json!([new(), prompt("Go.")]), json!({}));
    if !buffer.is_empty() {
        script["buffers"][&path] = json!(buffer);
    }
    let seen = play(world, script)?;
    assert_eq!(seen.result(1)["stopReason"], "end_turn");
    assert!(!seen.0["reads"].to_string().contains(".bin"));
    Some(seen.0["buffers"][&path].clone())
}

#[test]
fn unsaved_text_is_read_searched_edited_and_kept() {
    let (world, disk) = (World::new(), "\u{feff}one\r\ntwo\r\n");
    world.write("b.bin", b"\0\x01");
    let replies = [
        read("a.txt"),
        Reply::call("grep", json!({"pattern": "typed"})),
        edit("one", "ONE"),
        Reply::call("delete", json!({"path": "a.txt"})),
        read("b.bin"),
    ];
    let Some(buffer) = turn(&world, [disk, "one\ntwo\ntyped\n"], json!({}), replies) else {
        return;
    };
    assert_eq!(buffer, "ONE\ntwo\ntyped\n");
    assert_eq!(world.read("a.txt"), disk);
    let results = world.results();
    for (result, part) in results
        .iter()
        .zip(["typed", "typed", "older file", "unsaved text"])
    {
        has(&result.text, part);
    }
}

#[test]
fn typing_during_an_edit_survives() {
    // The file is then too old for the editor to be asked twice, so each read is one step of the edit.
    let old = |world: &World| {
        let file = std::fs::File::options()
            .write(true)
            .open(world.path("a.txt"));
        file.unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    for reads in 1..=3 {
        let model = Model::script([edit("three", "THREE"), Reply::text("Done.")]);
        let world = World::new().with_model(&model);
        world.write("a.txt", "one\ntwo\nthree\n");
        old(&world);
        let path = world.path("a.txt").display().to_string();
        let script = json!({
            "steps": [new(), prompt("Go.")],
            "buffers": {&path: "one!\ntwo\nthree\n"},
            "typing": [reads, "typed\n"],
        });
        let Some(seen) = play(&world, script) else {
            return;
        };
        assert_eq!(
            seen.0["buffers"][&path], "typed\none!\ntwo\nTHREE\n",
            "{reads}"
        );
    }
}

#[test]
fn a_saved_file_is_edited_on_disk_whatever_the_editor_does() {
    let disk = "\u{feff}one\r\ntwo\r\n";
    for (script, buffer) in [
        (json!({}), ""),
        // This editor never reloads.
        (json!({}), "one\ntwo\n"),
        (json!({"files": "error"}), ""),
        (json!({"files": "silent"}), ""),
    ] {
        let (world, silent) = (World::new(), script["files"] == "silent");
        let replies = [edit("one", "1"), edit("two", "2")];
        let Some(after) = turn(&world, [disk, buffer], script, replies) else {
            return;
        };
        assert_eq!(world.read("a.txt"), "\u{feff}1\r\n2\r\n");
        assert_eq!(after.as_str().unwrap_or_default(), buffer);
        assert_eq!(world.results()[0].text.contains("did not answer"), silent);
    }
}

#[test]
fn symbols_and_a_private_copy_have_the_unsaved_text_that_was_read() {
    let model = Model::script([
        read("a.rs"),
        Reply::call("symbols", json!({"name": "typed"})),
        Reply::call("subagent", json!({"prompt": "Look.", "copy": true})),
        Reply::call(
            "edit",
            json!({"path": "a.rs", "old_string": "typed", "new_string": "renamed"}),
        ),
        Reply::text("Renamed."),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    world.write("a.rs", "fn saved() {}\n");
    let path = world.path("a.rs").display().to_string();
    let script = json!({
        "steps": [new(), prompt("Go.")],
        "buffers": {&path: "fn saved() {}\nfn typed() {}\n"},
    });
    let Some(seen) = play(&world, script) else {
        return;
    };
    has(&world.results()[1].text, "1 definition");
    assert_eq!(seen.0["buffers"][&path], "fn saved() {}\nfn renamed() {}\n");
    assert_eq!(world.read("a.rs"), "fn saved() {}\n");
}
