//! `belay export` and `belay import`: what travels, what stays behind, and what is refused.

use serde_json::json;

use crate::support::{Model, Reply, World};

const KEY: &str = "test-key-0123456789abcdefghij";

fn edit(path: &str) -> Reply {
    Reply::call(
        "edit",
        json!({"path": path, "old_string": "old", "new_string": "new"}),
    )
}

fn exported(world: &World) -> String {
    world.run(&["export", "last", "-o", "out.jsonl"]).ok();
    world.read("out.jsonl")
}

fn import(world: &World, text: &str) {
    world.write("in.jsonl", text);
    world.run(&["import", "in.jsonl"]).ok();
}

#[test]
fn an_import_is_whole_and_can_be_reverted_in_its_new_workspace() {
    let (from, to) = (World::new(), World::new());
    from.write("a", "old\n");
    from.turn(&[], [edit("a")]);
    to.write("a", "new\n");
    let saved_on_windows = format!("\u{feff}{}", exported(&from).replace('\n', "\r\n\r\n"));
    import(&to, &saved_on_windows);
    assert_eq!(to.events().len(), from.events().len());
    let request = |world: &World| world.run(&["request", "last", "--step", "2"]).ok();
    assert_eq!(request(&to), request(&from));
    to.run(&["revert", "last"]).ok();
    assert_eq!((&*to.read("a"), &*from.read("a")), ("old\n", "new\n"));
}

#[test]
fn a_key_stays_behind_and_is_never_reverted_to_a_placeholder() {
    // Masking changes the requests.
    let (from, to) = (World::new(), World::new().unreplayed());
    from.write("env", format!("old\nKEY={KEY}\n"));
    // The key is not known as one until the export.
    let told = Reply::text(&KEY[..12]).and_pause(std::time::Duration::from_millis(20));
    from.turn(
        &[],
        [
            told.and_text(&KEY[12..])
                .and_call("bash", json!({"command": "cat env"})),
            edit("env"),
        ],
    );
    let file = exported(&from.with_env("OPENAI_API_KEY", KEY));
    assert!(
        !file.contains(&KEY[12..]) && file.contains("[masked-key:"),
        "{file}"
    );
    let real = format!("new\nKEY={KEY}\n");
    to.write("env", &real);
    import(&to, &file);
    let left = to.run(&["revert", "last"]).fails(1);
    assert!(left.contains("without its versions"), "{left}");
    assert_eq!(to.read("env"), real);
}

#[test]
fn an_import_brings_no_permissions_and_reaches_nothing_outside() {
    let (from, to) = (World::new(), World::new());
    let outside = from.home.join("outside");
    for path in [
        outside.clone(),
        from.path(".git/config"),
        from.path("linked/a"),
        from.path(".claude/hook"),
    ] {
        from.write(path, "old\n");
    }
    let model = Model::script([
        edit(outside.to_str().unwrap()),
        edit(".git/config"),
        edit("linked/a"),
        edit(".claude/hook"),
        Reply::text("Done."),
    ]);
    let from = from.with_model(&model);
    let mut lsp = crate::support::lsp::Lsp::start(&from);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    let id = lsp.event(&session, "approval/asked")["seq"].clone();
    lsp.say("followUp", &session, "/mode full");
    lsp.event(&session, "session/set");
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "session"}),
    );
    lsp.event(&session, "turn/end");

    to.write(".git/config", "new\n");
    to.write(".claude/hook", "new\n");
    to.write(to.home.join("a"), "new\n");
    std::os::unix::fs::symlink(&to.home, to.path("linked")).unwrap();
    import(&to, &exported(&from));
    to.run(&["revert", "last"]);
    for path in [
        outside.clone(),
        to.path(".git/config"),
        to.path(".claude/hook"),
        to.home.join("a"),
    ] {
        assert_eq!(to.read(path), "new\n");
    }
    to.write(&outside, "old\n");
    let results = to.turn(&["--resume", "last"], [edit(outside.to_str().unwrap())]);
    assert!(results[4].text.starts_with("TOOL_DENIED"), "{results:?}");
    assert_eq!(to.read(&outside), "old\n");
    to.run(&["replay", "last"]).ok();
}

#[test]
fn a_damaged_export_is_refused_by_line_and_nothing_is_imported() {
    let (from, to) = (World::new(), World::new());
    from.turn(&[], []);
    let file = exported(&from);
    let lines: Vec<_> = file.lines().collect();
    let cases = [
        (String::new(), "line 1: the file is empty"),
        ("hello\n".into(), "line 1: this is not the start"),
        (lines[..4].join("\n"), "line 4: the file is cut off"),
        (
            file[..lines[0].len() + 20].into(),
            "line 2: the line is cut off",
        ),
        (file.replace("Go.", "No."), "line 3: its checksum is wrong"),
        (file.replace(lines[3], ""), "line 5: its checksum is wrong"),
        (
            file.replace("\"format\":1", "\"format\":2"),
            "line 1: it has format 2",
        ),
        (file.repeat(2), "more after the export's end"),
    ];
    for (text, cause) in cases {
        to.write("in.jsonl", text);
        let stderr = to.run(&["import", "in.jsonl"]).fails(1);
        assert!(stderr.contains(cause), "{stderr}");
    }
    let huge = std::fs::File::create(to.path("in.jsonl")).unwrap();
    huge.set_len(1 << 30).unwrap();
    assert!(to.run(&["import", "in.jsonl"]).fails(1).contains("256 MiB"));
    assert_eq!(to.run(&["sessions", "--json"]).ok(), "");
}
