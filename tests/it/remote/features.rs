//! What works on the other machine, and what stays on this one.

use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::shell::bash;
use crate::support::Model;
use crate::support::lsp::{Lsp, uri};

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call(
        "edit",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

#[test]
fn a_call_takes_one_round_trip_and_a_change_two() {
    let far = Far::new();
    let Some(sshd) = far.sshd() else { return };
    let log = far.folder.path().join("messages");
    let relay = [
        "python3",
        "-c",
        include_str!("relay.py"),
        log.to_str().unwrap(),
    ];
    let command = [relay.map(String::from).into(), sshd.command()].concat();
    let world = far.world(&command, "[permissions]\nmode = 'full'");
    world.write(far.root.join("a.txt"), "one\n");
    let steps = [
        (read("a.txt"), 1),
        (Reply::call("grep", json!({"pattern": "one"})), 1),
        (Reply::call("glob", json!({"pattern": "*.txt"})), 1),
        (bash("cat a.txt"), 1),
        (edit("a.txt", "one", "two"), 2),
        (
            Reply::call("write", json!({"path": "b.txt", "content": "new"})),
            2,
        ),
        (Reply::call("no_such_tool", json!({})), 0),
    ];
    let expected = steps.clone().map(|it| it.1);
    let counts = Arc::new(Mutex::new(Vec::new()));
    let seen = counts.clone();
    let model = Model::respond(move |request| {
        seen.lock().push(log.metadata().unwrap().len());
        steps
            .get(request.number - 1)
            .map_or(Reply::text("Done."), |it| it.0.clone())
    });
    world.spawn_with(&model, &["run", "Go."]).wait().ok();
    assert!(world.results()[..6].iter().all(|it| it.code.is_none()));
    let counts = counts.lock();
    assert_eq!(
        Vec::from_iter(counts.windows(2).map(|it| it[1] - it[0])),
        expected
    );
    // The hello, policy's places, the instructions and two folders of skills.
    assert_eq!(counts[0], 5);
}

#[test]
fn instructions_checks_servers_and_jobs_are_the_far_ones_and_the_users_files_the_near_ones() {
    let far = Far::new();
    let world = far.world(
        &far.env(),
        "[permissions]\nmode = 'full'\n[checks]\ncommands = ['! grep -H broken a.md']\n\
         [lsp.servers.small]\ncommand = 'python3'\nargs = ['server.py', 'well']\nextensions = ['txt']",
    );
    // The root is found through a link, from the far home folder.
    std::os::unix::fs::symlink(&far.root, far.home.join("work")).unwrap();
    world.write("AGENTS.md", "Local rules.");
    world.write(world.belay_home.join("AGENTS.md"), "My rules.");
    world.write(far.root.join("AGENTS.md"), "Far rules.");
    world.write(
        far.root.join("server.py"),
        include_str!("../language_servers/server.py"),
    );
    world.write(far.root.join("a.txt"), "one\n");
    world.write(far.root.join("a.md"), "sound\n");
    let model = Model::respond(|request| match request.number {
        1 => edit("a.md", "sound", "broken"),
        2 => Reply::call(
            "lsp",
            json!({"action": "hover", "path": "a.txt", "line": 1, "symbol": "one"}),
        ),
        3 => Reply::call(
            "job",
            json!({"command": "test -t 0 && cat a.txt", "tty": true, "until": "exit"}),
        ),
        4 => bash("seq 400000"),
        5 => {
            let output = request.texts("tool")[3];
            let file = output
                .split_whitespace()
                .find(|it| it.contains("/output/"))
                .unwrap();
            let file = &file[..file.find(".txt").unwrap() + 4];
            Reply::call("read", json!({"path": file, "offset": 200000, "limit": 1}))
        }
        _ => Reply::text("Done."),
    });
    world
        .spawn_with(&model, &["run", "Go.", "--set", "remote.root=~/work"])
        .wait()
        .ok();
    let told = model.request(2).texts("user").join("\n");
    for part in [
        "Far rules.",
        "My rules.",
        "a.md:broken",
        far.root.to_str().unwrap(),
    ] {
        assert!(told.contains(part), "{part}: {told}");
    }
    assert!(!told.contains("Local rules."));
    let results = world.results();
    assert!(results.iter().all(|it| it.code.is_none()), "{results:?}");
    assert!(far.root.join("starts").exists() && !world.exists("starts"));
    assert!(results[2].text.contains("one"), "{results:?}");
    assert!(results[4].text.starts_with("200000\n"), "{results:?}");
}

#[test]
fn a_large_file_is_changed_and_reverted_there_and_never_here() {
    let far = Far::new();
    let world = far.world(&far.env(), "");
    let content = format!("{}end\n", format!("{}\n", "x".repeat(4095)).repeat(4095));
    world.write(far.root.join("large"), &content);
    world.turn(&[], [edit("large", "end", "END")]);
    assert!(world.read(far.root.join("large")) == content.replace("end", "END"));

    let elsewhere = format!("remote.root={}", far.home.display());
    let refusal = world.run(&["revert", "last", "--set", &elsewhere]).fails(1);
    assert!(
        refusal.contains("where the session does not work now"),
        "{refusal}"
    );
    world.run(&["revert", "last"]).ok();
    assert!(world.read(far.root.join("large")) == content);
}

#[test]
fn what_a_workflow_and_its_subagent_change_there_is_reverted_there() {
    let far = Far::new();
    let write = Reply::call("write", json!({"path": "b", "content": ""}));
    let model = Model::script([write, Reply::text("Done.")]);
    let world = far.world(&far.env(), "").with_model(&model);
    world.write(
        far.root.join(".belay/workflows/go.js"),
        "await tools.write({path: 'a', content: ''}); await tools.subagent({prompt: 'Go.'})",
    );
    let exist = || ["a", "b"].map(|it| far.root.join(it).exists());
    world.run(&["run", "/go"]).ok();
    assert_eq!(exist(), [true; 2]);
    world.run(&["revert", "last"]).ok();
    assert_eq!(exist(), [false; 2]);
}

#[test]
fn a_hook_runs_there_and_a_preset_still_hides_what_is_mounted_again() {
    let far = Far::new();
    let world = far.world(
        &far.env(),
        "[[hooks.PreToolUse]]\nhooks = [{ type = 'command', command = 'touch hooked' }]\n\
         [lsp.servers.small]\ncommand = 'none'\nextensions = ['txt']",
    );
    let model = Model::script([read("hooked"), Reply::text("Done.")]);
    world
        .spawn_with(&model, &["run", "Go.", "--preset", "minimal"])
        .wait()
        .ok();
    assert!(far.root.join("hooked").exists() && !world.exists("hooked"));
    assert_eq!(
        model.request(1).tool_names(),
        ["bash", "edit", "read", "write"]
    );
}

#[test]
fn sessions_of_one_server_work_on_different_machines_and_no_buffer_covers_a_far_file() {
    let (one, two) = (Far::new(), Far::new());
    let model =
        Model::respond(
            |request| match request.messages().last().unwrap()["role"] == "tool" {
                true => Reply::text("Done."),
                false => {
                    read("a.txt").and_call("write", json!({"path": "new.txt", "content": "new\n"}))
                }
            },
        );
    let world = World::new().with_model(&model);
    // The third has the workspace's own path, as a machine with a checkout of its own would.
    world.config(&format!(
        "{}{}[presets.same.remote]\ncommand = {}",
        one.table("presets.one.remote", &one.env()),
        two.table("presets.two.remote", &two.env()),
        json!(one.env()),
    ));
    for (root, text) in [
        (&one.root, "one"),
        (&two.root, "two"),
        (&world.workspace, "disk"),
    ] {
        world.write(root.join("a.txt"), text);
    }
    let mut lsp = Lsp::start(&world);
    let document = |text: &str| json!({"uri": uri(&world.path("a.txt")), "languageId": "text", "version": 1, "text": text});
    lsp.notify(
        "textDocument/didOpen",
        json!({"textDocument": document("disk")}),
    );
    let change = json!({"textDocument": {"uri": uri(&world.path("a.txt")), "version": 2}, "contentChanges": [{"text": "buffer"}]});
    lsp.notify("textDocument/didChange", change);
    for (preset, expected) in [
        (json!("one"), "one"),
        (json!("two"), "two"),
        (json!("same"), "disk"),
        (json!(null), "buffer"),
    ] {
        let session = lsp.request("agent/newSession", json!({"preset": preset}));
        let session = session["sessionId"].as_str().unwrap();
        lsp.say("followUp", session, "Go.");
        let result = lsp.event(session, "tool/result").to_string();
        assert!(
            result.contains(&format!("\"text\":\"{expected}")),
            "{result}"
        );
        lsp.event(session, "turn/end");
    }
    assert!(one.root.join("new.txt").exists());
    lsp.request(
        "agent/revert",
        json!({"uri": uri(&two.root.join("new.txt"))}),
    );
    assert!(!two.root.join("new.txt").exists());
    lsp.kill();
}
