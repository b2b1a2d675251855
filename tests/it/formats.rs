//! What a released belay stored opens, replays and goes on in this one. The files under
//! `tests/formats` are never recorded again; a new format gets a new folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::forks::{fork, sessions};
use crate::storage::{age, log_file};
use crate::support::lsp::{Lsp, uri};
use crate::support::{Gate, Model, Reply, World, repository, wait_until};

fn file(name: &str) -> PathBuf {
    repository().join("tests/formats/1").join(name)
}

/// Each event as format 1's belay printed it.
fn expected() -> Vec<Value> {
    let text = fs::read_to_string(file("events.jsonl")).unwrap();
    Vec::from_iter(text.lines().map(|line| serde_json::from_str(line).unwrap()))
}

fn replays_and_goes_on(world: &World) {
    world.run(&["replay", "last", "--recorded-prompt"]).ok();
    let model = Model::script([Reply::text("Resumed.")]);
    world
        .spawn_with(&model, &["run", "--resume", "last", "Again."])
        .wait()
        .ok();
    let sent = model.request(1).body;
    assert!(
        sent.contains("A summary.") && sent.contains("In the fork."),
        "{sent}"
    );
}

#[test]
fn a_database_of_format_1_opens_replays_and_resumes() {
    // These sessions have the prompt of their day.
    let world = World::new().unreplayed();
    world.turn(&[], []);
    fs::copy(file("log.db"), log_file(&world)).unwrap();
    assert_eq!(json!(world.events()), json!(expected()));
    assert_eq!(sessions(&world)[1]["archived"], true);
    assert!(
        world
            .run(&["request", "last", "--step", "1"])
            .ok()
            .contains("Change both.")
    );
    replays_and_goes_on(&world);
}

#[test]
fn an_export_of_format_1_imports_replays_and_resumes() {
    let (world, export) = (World::new().unreplayed(), file("export.jsonl"));
    let export = export.to_str().unwrap();
    world.run(&["replay", export, "--recorded-prompt"]).ok();
    world.run(&["import", export]).ok();
    let messages = |events: Value| {
        let all = events.as_array().unwrap().iter();
        Vec::from_iter(
            all.filter(|it| it["type"].as_str().unwrap().ends_with("/message"))
                .cloned(),
        )
    };
    assert_eq!(messages(json!(world.events())), messages(json!(expected())));
    assert!(world.events().len() >= expected().len());
    replays_and_goes_on(&world);
}

#[test]
#[ignore = "records the files of a format, once"]
fn record() {
    assert!(!file("").exists(), "this format has its files");
    let (world, held) = (World::named("belay-format"), Gate::default());
    let write = |path| json!({"path": path, "content": "new\n"});
    let slow = json!({"command": "echo begun; until [ -e go ]; do sleep 0.01; done"});
    let model = Model::script([
        Reply::error(429, "Busy.").header("retry-after", "0"),
        Reply::reasoning("Hm.")
            .and_call("write", write("a"))
            .and_call("write", write("b"))
            .held(&held),
        Reply::call("bash", slow).and_call("write", write("../outside")),
        Reply::call(
            "run_code",
            json!({"code": "return tools.subagent({prompt: 'Look.'})"}),
        ),
        Reply::text("The child's report."),
        Reply::text("Done, ").and_text("内 🧗."),
        Reply::text("Then this."),
        Reply::text("A summary."),
    ]);
    let world = world.with_model(&model);
    world.config("tools.presentation = 'both'");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let logged = |kind, count| wait_until(kind, || world.data(kind).len() >= count);
    lsp.say("followUp", &session, "Change both.");
    model.request(2);
    for (text, edit) in [("Dropped.", Value::Null), ("Draft.", json!("Edited."))] {
        lsp.request(
            "agent/followUp",
            json!({"sessionId": session, "text": text}),
        );
        let queued = lsp.request("agent/status", json!({"sessionId": session}))["queued"].take();
        lsp.request(
            "agent/editQueued",
            json!({"sessionId": session, "id": queued[0]["id"], "text": edit}),
        );
    }
    held.open();
    lsp.event(&session, "tool/output");
    world.write("go", "");
    let id = lsp.event(&session, "approval/asked")["seq"].clone();
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "reject"}),
    );
    logged("turn/end", 2);
    lsp.request("agent/keep", json!({"uri": uri(&world.path("a"))}));
    lsp.request(
        "agent/revert",
        json!({"uri": uri(&world.path("b")), "reason": "Not needed."}),
    );
    lsp.say("followUp", &session, "/mode ask");
    lsp.say("followUp", &session, "/compact");
    logged("turn/end", 3);
    lsp.close_input();
    lsp.wait();
    fork(&world, &[&session]);
    world.turn(&["--resume", "last"], [Reply::text("In the fork.")]);
    age(&world, &session, 8);
    world.run(&["archive"]).ok();

    let child = world.data("subagent/start")[0]["session"].take();
    let events = [world.events(), world.events_of(child.as_str().unwrap())].concat();
    let schema =
        fs::read_to_string(repository().join("protocol-ext/generated/schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let kinds = schema["$defs"]["Event"]["oneOf"].as_array().unwrap().iter();
    let kinds = kinds.map(|it| it["properties"]["type"]["const"].as_str().unwrap());
    assert_eq!(
        BTreeSet::from_iter(events.iter().map(|it| it.body.kind())),
        kinds.collect()
    );
    fs::create_dir_all(file("")).unwrap();
    fs::write(
        file("events.jsonl"),
        world.run(&["log", "last", "--json"]).ok(),
    )
    .unwrap();
    world
        .run(&[
            "export",
            "last",
            "-o",
            file("export.jsonl").to_str().unwrap(),
        ])
        .ok();
    fs::write(file("log.db"), fs::read(log_file(&world)).unwrap()).unwrap();
}
