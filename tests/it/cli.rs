//! `belay run`, `sessions`, `log` and `request`: what they print, and how they end.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use belay_protocol::Event;
use serde_json::{Value, json};

use crate::support::{Gate, Model, Reply, Running, World, wait_for, wait_until};

fn json_lines<T: serde::de::DeserializeOwned>(text: &str) -> Vec<T> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_answer_goes_to_stdout_and_a_line_per_call_to_stderr() {
    let read = |path| ("read", json!({ "path": path }));
    let model = Model::script([Reply::calls([read("a"), read("b")]), Reply::text("Hello.")]);
    let world = World::new().with_model(&model);
    world.write("a", "hello\n");
    let output = world.run(&["run", "Read them."]);
    let lines: Vec<_> = output.stderr.lines().collect();
    assert!(
        matches!(lines[..], [a, b] if a.starts_with("✓ read a") && b.starts_with("✗ read b")),
        "{lines:?}"
    );
    let transcript = format!(
        "> Read them.\n{}Hello.\n· 200 in (0% cached), 20 out\n",
        output.stderr
    );
    assert_eq!(output.ok(), "Hello.\n");
    assert_eq!(world.run(&["log", "last"]).ok(), transcript);
}

#[test]
fn wrong_usage_says_what_to_do_and_leaves_no_session() {
    let world = World::new();
    assert!(
        world
            .run(&["run", "Hi."])
            .fails(2)
            .contains("BELAY_BASE_URL")
    );
    let model = Model::script([]);
    let world = world.with_model(&model);
    for (args, expected) in [
        (&["run"][..], "the prompt is empty"),
        (&["run", " "], "the prompt is empty"),
        (&["run", "Hi.", "--preset", "nope"], "nope"),
        (&["run", "--resume", "nope"], "no session `nope`"),
        (&["log", "nope"], "no session `nope`"),
    ] {
        let error = world.run(args).fails(2);
        assert!(error.contains(expected), "{args:?}: {error}");
    }
    assert_eq!(world.run(&["sessions", "--json"]).ok(), "");
}

#[test]
fn the_prompt_can_come_from_stdin() {
    let model = Model::respond(|_| Reply::text("Yes."));
    let world = World::new().with_model(&model);
    for args in [&["run"][..], &["run", "-"], &["run", "--resume", "last"]] {
        let prompt = args.join("+");
        world.write("prompt", format!("\u{feff}{prompt}"));
        let stdin = File::open(world.path("prompt")).unwrap();
        Running::start(world.command(args).stdin(stdin)).wait().ok();
        assert!(
            model
                .requests()
                .pop()
                .unwrap()
                .texts("user")
                .contains(&&*prompt)
        );
    }
    let sessions: Vec<Value> = json_lines(&world.run(&["sessions", "--json"]).ok());
    assert_eq!(sessions.len(), 2);
    assert!(
        world
            .run(&["sessions"])
            .ok()
            .starts_with(sessions[0]["id"].as_str().unwrap())
    );
}

#[test]
fn json_is_every_event_of_the_run_repairs_included() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("Half").and_wait(&gate), Reply::text("Whole.")]);
    let world = World::new().with_model(&model);
    let first = world.spawn(&["run", "Hi.", "--json"]);
    wait_until("the first chunk", || first.stdout().contains("Half"));
    let mut printed = first.kill().stdout;
    printed += &world.run(&["run", "--resume", "last", "--json"]).ok();
    assert_eq!(json_lines::<Event>(&printed), world.events());
    assert_eq!(world.data("turn/end")[0]["reason"], "interrupted");
    gate.open();
}

#[test]
fn a_refused_key_is_one_line_and_the_session_goes_on() {
    let model = Model::script([Reply::error(401, "bad\nkey"), Reply::text("Hello.")]);
    let world = World::new().with_model(&model);
    let error = world.run(&["run", "Hi."]).fails(1);
    assert!(
        error.contains("bad") && error.lines().count() == 1,
        "{error}"
    );
    assert_eq!(world.run(&["run", "--resume", "last"]).ok(), "Hello.\n");
    let again = world.run(&["run", "--resume", "last"]);
    assert!(again.stderr.contains("nothing left to answer"), "{again:?}");
}

#[test]
fn ctrl_c_cancels_the_turn_and_keeps_the_text() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("So far").and_wait(&gate)]);
    let world = World::new().with_model(&model);
    let run = world.spawn(&["run", "Hi."]);
    wait_until("the answer to stream", || run.stdout() == "So far");
    assert!(run.interrupt().fails(130).contains("--resume"));
    assert_eq!(world.data("turn/end")[0]["reason"], "cancelled");
    assert!(world.run(&["log", "last"]).ok().contains("So far\n"));
    gate.open();
}

#[test]
fn text_of_a_failed_attempt_is_called_void_and_left_out_of_the_transcript() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::text("Wrong").and_wait(&gate).cut(),
        Reply::text("Right."),
    ]);
    let world = World::new().with_model(&model);
    let run = world.spawn(&["run", "Hi."]);
    wait_until("the answer to stream", || run.stdout() == "Wrong");
    gate.open();
    assert!(run.wait().stderr.contains("void"));
    assert!(!world.run(&["log", "last"]).ok().contains("Wrong"));
}

#[test]
fn control_characters_are_spelled_out_everywhere() {
    let nasty = "a\x1b[2J\u{9b}2J\x07\r\x08z";
    let model = Model::respond(move |request| match request.texts("tool").is_empty() {
        true => Reply::call(
            "write",
            json!({"path": format!("{nasty}{}", request.number), "content": nasty}),
        ),
        false => Reply::text(nasty),
    });
    let world = World::new().with_model(&model);
    for args in [
        &["run", nasty][..],
        &["run", nasty, "--json"],
        &["log", "last"],
        &["log", "last", "--json"],
        &["sessions"],
        &["log", nasty],
    ] {
        let output = world.run(args);
        let shown = output.stdout + &output.stderr;
        assert!(shown.contains("[2J"), "{args:?}: {shown}");
        assert!(
            !shown.contains(|c: char| c.is_control() && c != '\n'),
            "{args:?}: {shown:?}"
        );
    }
    assert_eq!(world.data("assistant/message")[1]["text"], nasty);
}

#[test]
fn without_a_terminal_only_approve_all_approves() {
    for (approve, written) in [
        (&[][..], false),
        (&["--approve", "none"], false),
        (&["--approve", "all"], true),
    ] {
        let world = World::new();
        world.turn(
            approve,
            [Reply::call(
                "write",
                json!({"path": "../outside", "content": "a"}),
            )],
        );
        assert_eq!(world.exists("../outside"), written, "{approve:?}");
    }
}

#[test]
fn a_closed_stdout_ends_the_run_quietly() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("More").and_wait(&gate)]);
    let world = World::new().with_model(&model);
    for (args, code) in [
        (&["run", "Hi."][..], 130),
        (&["log", "last"], 0),
        (&["request", "last", "--step", "1"], 0),
    ] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        drop(reader);
        // A process that another test is starting has a copy of the reader for a moment.
        wait_until("the pipe to close", || writer.write(b" ").is_err());
        let mut child = world
            .command(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_for("belay to end", || child.try_wait().unwrap());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(code), vec![]),
            "{args:?}"
        );
    }
    gate.open();
}

#[test]
fn request_prints_the_bytes_that_were_sent() {
    let model = Model::script([
        Reply::call("glob", json!({"pattern": "*"})),
        Reply::text("Ünï."),
        Reply::text("Two."),
    ]);
    let world = World::new().with_model(&model);
    world.run(&["run", "One."]).ok();
    world
        .run(&[
            "run",
            "Two.",
            "--resume",
            "last",
            "--set",
            "model.name=other",
        ])
        .ok();
    for step in 1..=3 {
        let rebuilt = world
            .run(&["request", "last", "--step", &step.to_string()])
            .ok();
        assert_eq!(rebuilt, model.request(step).body);
    }
    for step in ["0", "4"] {
        assert!(
            world
                .run(&["request", "last", "--step", step])
                .fails(2)
                .contains("steps 1 to 3")
        );
    }
}

/// util-linux's `script` gives belay a terminal, and passes its own stdin on as the keyboard.
#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_asked_and_a_rejection_reaches_the_model() {
    let paths = ["../a", "../b", "../c"];
    let write = |path| Reply::call("write", json!({"path": path, "content": "new\n"}));
    let model = Model::script(paths.map(write));
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY", env!("CARGO_BIN_EXE_belay"));
    let mut script = world.program("script");
    script.args(["-qec", "exec \"$BELAY\" run Go.", "/dev/null"]);
    let mut run = Running::start(script.stdin(Stdio::piped()));
    let mut keyboard = run.child.stdin.take().unwrap();
    for (asked, keys) in (1..).zip(["what?\n", "y\n", "n not that one\n", "\x03"]) {
        wait_until("a question", || {
            run.stdout().matches("[y]es").count() == asked
        });
        keyboard.write_all(keys.as_bytes()).unwrap();
    }
    let output = run.wait();
    let diffs = output.stdout.matches("\x1b[32m+new").count();
    assert_eq!(diffs, paths.len(), "{output:?}");
    output.fails(130);
    assert_eq!(paths.map(|path| world.exists(path)), [true, false, false]);
    assert!(model.request(3).texts("tool")[1].contains("not that one"));
}

#[test]
fn ctrl_c_ends_a_slash_command_that_waits_for_the_model() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("Hi."), Reply::text("Notes.").held(&gate)]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]).ok();
    let running = world.spawn(&["run", "--resume", "last", "/handoff"]);
    model.request(2);
    assert!(running.interrupt().fails(130).contains("Cancelled"));
    gate.open();
    assert_eq!(world.run(&["sessions"]).ok().lines().count(), 1);
}

#[test]
fn a_command_that_makes_a_document_names_it() {
    let model = Model::script([Reply::text("Hi.")]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Knot it."]).ok();
    let output = world.run(&["run", "--resume", "last", "/request 1"]);
    let path = output.stderr.split_once("Written to ").expect("a path").1;
    assert!(world.read(path.trim()).contains("Knot it."));
}

#[test]
fn a_model_that_only_the_preset_names_is_enough_to_start_and_to_resume() {
    let model = Model::script([Reply::text("One."), Reply::text("Two.")]);
    let world = World::new().with_env("BELAY_BASE_URL", model.url());
    world.config("[presets.own]\nmodel = 'scripted'");
    world.run(&["run", "Go."]).fails(2);
    assert_eq!(world.run(&["run", "--preset", "own", "Go."]).ok(), "One.\n");
    assert_eq!(
        world.run(&["run", "--resume", "last", "On."]).ok(),
        "Two.\n"
    );
}
