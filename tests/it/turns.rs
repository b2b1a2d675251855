//! Whole turns through the real binary: bad calls, bad servers, and a kill in the middle.

use std::net::TcpListener;

use serde_json::json;

use crate::support::{Gate, Model, Reply, World, wait_until};

#[test]
fn a_bad_call_becomes_a_result_that_says_what_to_do() {
    let cases = [
        ("raed", json!({"path": "a"}), "TOOL_NOT_FOUND", "read"),
        ("read", json!({}), "TOOL_INVALID_ARGUMENTS", "path"),
        ("read", json!({"path": 7}), "TOOL_INVALID_ARGUMENTS", "path"),
        (
            "read",
            json!("{\"path\": "),
            "TOOL_INVALID_ARGUMENTS",
            "JSON",
        ),
    ];
    let calls = Reply::calls(cases.iter().map(|case| (case.0, case.1.clone())));
    let results = World::new().turn(&[], [calls]);
    assert_eq!(results.len(), cases.len());
    for (result, (_, _, code, hint)) in results.iter().zip(cases) {
        assert!(
            result.text.starts_with(code) && result.text.contains(hint),
            "{result:?}"
        );
    }
}

#[test]
fn no_arguments_at_all_count_as_an_empty_object() {
    let result = World::new().call("read", json!(""));
    assert!(result.text.contains("missing field `path`"), "{result:?}");
}

/// The run fails with one line that holds `words`, and a working server can then finish it.
fn fails_and_resumes(world: &World, words: &str) {
    let stderr = world.run(&["run", "The question."]).fails(1);
    assert!(
        stderr.lines().count() == 1 && stderr.contains(words),
        "{stderr}"
    );
    assert_eq!(world.data("turn/end")[0]["reason"], "error");

    let model = Model::script([Reply::text("The answer.")]);
    let answer = world
        .spawn_with(&model, &["run", "--resume", "last"])
        .wait()
        .ok();
    assert_eq!(answer.trim_end(), "The answer.");
    assert_eq!(model.request(1).body.matches("The question.").count(), 1);
}

#[test]
fn a_refused_key_is_one_line() {
    let key = "test-key-0123456789abcdef";
    let model = Model::script([Reply::error(401, &format!("Incorrect API key: {key}"))]);
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", key);
    fails_and_resumes(&world, "BELAY_API_KEY");
    assert!(!world.run(&["log", "last", "--json"]).ok().contains(key));
    assert_eq!(
        model.request(1).headers["authorization"],
        format!("Bearer {key}")
    );
}

#[test]
fn a_dead_server_is_one_line() {
    // A port that stays ours, so that no other test's server can turn up on it, but does not listen.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = client.local_addr().unwrap().to_string();
    let world = World::new().with_env("BELAY_BASE_URL", format!("http://{address}/v1"));
    fails_and_resumes(&world.with_env("BELAY_MODEL", "scripted"), &address);
}

#[test]
fn each_request_is_rebuilt_byte_for_byte_and_only_grows() {
    let read = || Reply::reasoning("Hm.").and_call("read", json!({"path": "a"}));
    let model = Model::script([read(), Reply::text("One."), read(), Reply::text("Two.")]);
    let world = World::new().with_model(&model);
    world.write("a", "\"quoted\" \\ \t \u{2028} 世界\r\n".repeat(500));
    world.run(&["run", "First."]).ok();
    world.run(&["run", "--resume", "last", "Second."]).ok();

    // Neither today's files nor today's settings have a say.
    world.write("a", "changed");
    let requests = model.requests();
    assert_eq!(requests.len(), 4);
    for request in &requests {
        let step = request.number.to_string();
        let rebuilt = world
            .run(&[
                "request",
                "last",
                "--step",
                &step,
                "--set",
                "model.name=other",
            ])
            .ok();
        assert!(rebuilt == request.body, "step {step}");
    }
    assert!(requests.is_sorted_by(|a, b| b.messages().starts_with(a.messages())));
    assert_eq!(world.data("request/header").len(), 1);
}

#[test]
fn the_minimal_preset_has_four_tools_and_a_first_request_under_4_kb() {
    let model = Model::script([Reply::text("Hello.")]);
    World::new()
        .with_model(&model)
        .run(&["run", "--preset", "minimal", "Hello."])
        .ok();
    let request = model.request(1);
    assert_eq!(request.tool_names(), ["bash", "edit", "read", "write"]);
    assert!(request.body.len() < 4000, "{} bytes", request.body.len());
}

#[test]
fn a_kill_in_mid_stream_loses_nothing_that_was_shown_and_frees_the_session() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::text("So far\n").and_wait(&gate),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    let running = world.spawn(&["run", "Go."]);
    wait_until("the first words", || running.stdout().contains("So far"));
    let second = world.run(&["run", "--resume", "last", "Me too."]);
    assert!(
        second.code != Some(0) && second.stderr.contains("another belay process"),
        "{second:?}"
    );
    running.kill();
    gate.open();

    let before = world.events();
    assert_eq!(world.data("assistant/chunk")[0]["text"], "So far\n");
    world.run(&["run", "--resume", "last"]).ok();
    assert!(world.events().starts_with(&before));
    let endings: Vec<_> = world
        .data("turn/end")
        .iter()
        .map(|end| end["reason"].clone())
        .collect();
    assert_eq!(endings, ["interrupted", "completed"]);
}

#[test]
fn a_kill_during_a_command_repeats_nothing() {
    let command = "echo ran >> count; while [ -e count ] && [ ! -e stop ]; do sleep 0.1; done";
    let calls = Reply::call("bash", json!({"command": command}))
        .and_call("write", json!({"path": "b", "content": ""}));
    let model = Model::script([calls, Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    let running = world.spawn(&["run", "Go.", "--approve", "all"]);
    wait_until("the command", || {
        world.exists("count") && !world.read("count").is_empty()
    });
    running.kill();
    world.write("stop", "");

    world
        .run(&["run", "--resume", "last", "--approve", "all"])
        .ok();
    let request = model.request(2);
    let codes: Vec<_> = request
        .texts("tool")
        .iter()
        .map(|text| text.split(':').next().unwrap())
        .collect();
    assert_eq!(codes, ["TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED"]);
    assert_eq!(world.read("count"), "ran\n");
    assert!(!world.exists("b"));
}
