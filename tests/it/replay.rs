//! `belay replay`, and the recorded cases in `tests/replay`.

use std::path::Path;

use belay_plugins::export::Export;
use serde_json::json;

use crate::support::lsp::Lsp;
use crate::support::{Gate, Model, Reply, World, repository};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "new\n"}))
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

/// The report of a replay that must diverge.
#[track_caller]
fn diverges(world: &World, args: &[&str]) -> String {
    let output = world.run(&[&["replay"], args].concat());
    assert!(
        output.code == Some(1) && output.stdout.contains("DIVERGED"),
        "{output:#?}"
    );
    output.stdout
}

fn permissions(world: World) -> World {
    world.write("a", "old\n");
    world.write(world.home.join(".ssh/id"), "secret\n");
    let both = read("a").and_call("read", json!({"path": "../home/.ssh/id"}));
    world.turn(&[], [both, write("b"), write("../outside")]);
    world
}

fn retry_and_repeat(world: World) -> World {
    world.write("a", "old\n");
    let busy = Reply::error(429, "Busy.").header("retry-after", "0");
    world.turn(&[], [busy, read("a"), read("a"), read("a")]);
    world
}

fn steer_cancel_and_compact(world: World) -> World {
    let (first, never) = (Gate::default(), Gate::default());
    let model = Model::script([
        write("b").held(&first),
        Reply::text("So far").and_wait(&never),
        Reply::text("A summary."),
    ]);
    let world = world.with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    model.request(1);
    lsp.say("steer", &session, "Be brief.");
    lsp.say("followUp", &session, "/mode ask");
    lsp.say("followUp", &session, "/model other");
    crate::support::wait_until("both switches", || world.data("session/set").len() == 2);
    first.open();
    let id = lsp.event(&session, "approval/asked")["seq"].clone();
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "once"}),
    );
    lsp.event(&session, "assistant/chunk");
    lsp.notify("agent/cancel", json!({"sessionId": session}));
    lsp.event(&session, "turn/end");
    lsp.say("followUp", &session, "/compact");
    lsp.event(&session, "surface/replace");
    lsp.request("agent/closeSession", json!({"sessionId": session}));
    world
}

fn crash(world: World) -> World {
    let model = Model::script([Reply::text("So far").and_wait(&Gate::default())]);
    let running = world.spawn_with(&model, &["run", "Go."]);
    crate::support::wait_until("the answer", || running.stdout().contains("So far"));
    running.kill();
    world.turn(
        &["--resume", "last", "--set", "permissions.mode=read-only"],
        [write("b")],
    );
    world
}

/// A name, how to record it, and what its log must hold.
type Case = (&'static str, fn(World) -> World, &'static [&'static str]);

const CASES: [Case; 4] = [
    (
        "crash",
        crash,
        &["\"interrupted\"", "TOOL_DENIED: The session is read-only"],
    ),
    (
        "permissions",
        permissions,
        &[
            "may hold credentials",
            "is outside the workspace",
            "fs/write",
        ],
    ),
    (
        "retry-and-repeat",
        retry_and_repeat,
        &["retry 1 of 5 in 0.0 s", "You are repeating"],
    ),
    (
        "steer-cancel-and-compact",
        steer_cancel_and_compact,
        &[
            "Be brief.",
            "\"cancelled\"",
            "\"model\":\"other\"",
            "Every change needs approval",
            "surface/replace",
        ],
    ),
];

#[test]
fn the_recorded_cases_replay() {
    let folder = repository().join("tests/replay");
    for (name, record, facts) in CASES {
        let file = folder.join(format!("{name}.jsonl"));
        if std::env::var_os("BELAY_GENERATE").is_some() {
            // Requests name the workspace, so it needs a path that says nothing of the machine.
            let world = record(World::named("belay-replay-case"));
            world
                .run(&["export", "last", "-o", file.to_str().unwrap()])
                .ok();
        }
        let log = json!(Export::read(&file).unwrap().events).to_string();
        for fact in facts {
            assert!(log.contains(fact), "{name} lacks {fact}");
        }
    }
    let world = World::new();
    let output = world.run(&["replay", folder.to_str().unwrap()]);
    assert!(
        output.code == Some(0) && output.stdout.ends_with("4 of 4 replayed as recorded\n"),
        "{}{}If the change is meant: BELAY_GENERATE=1 cargo test the_recorded_cases_replay",
        output.stdout,
        output.stderr
    );
    let is_empty = |folder: &Path| folder.read_dir().unwrap().next().is_none();
    assert!(is_empty(&world.workspace) && is_empty(&world.belay_home) && is_empty(&world.home));
}

#[test]
fn fresh_recordings_replay() {
    for (_, record, _) in CASES {
        let report = record(World::new()).run(&["replay", "last"]).ok();
        assert!(report.starts_with("ok"), "{report}");
    }
}

#[test]
fn a_changed_policy_is_caught() {
    let (first, second) = (permissions(World::new()), retry_and_repeat(World::new()));
    let cases = [
        (&first, "permissions.writable=[\"..\"]", "+tool/start"),
        (&first, "permissions.secret=[\"a\"]", "+action: deny"),
        (&first, "permissions.mode=ask", "+text: Permissions: ask"),
        (&first, "budget.steps=1", "+plugin: budget"),
        (&second, "retry.times=0", "-plugin: retry"),
        (
            &second,
            "repeat-guard.enabled=false",
            "-source: repeat-guard",
        ),
    ];
    for (world, set, line) in cases {
        let report = diverges(world, &["last", "--set", set]);
        assert!(report.contains(line), "{set}: {report}");
    }
    let report = diverges(&first, &["last", "--preset", "minimal"]);
    assert!(report.contains("-tools.glob.name: glob"), "{report}");
    first
        .run(&["replay", "last", "--set", "retry.times=0"])
        .ok();
}

#[test]
fn a_replay_waits_for_no_retry_and_names_changed_plugins() {
    let world = World::new();
    world.turn(&[], [Reply::error(500, "Down.")]);
    world.run(&["export", "last", "-o", "a.jsonl"]).ok();
    let mut export = Export::read(&world.path("a.jsonl")).unwrap();
    let log = json!(export.events)
        .to_string()
        .replace("in 0.5 s", "in 200.0 s");
    let log = log.replace("\"retry\":\"", "\"retry\":\"older-");
    export.events = serde_json::from_str(&log).unwrap();
    export
        .write(&mut std::fs::File::create(world.path("a.jsonl")).unwrap())
        .unwrap();
    world
        .run(&["replay", "a.jsonl", "--set", "retry.delay_ms=200000"])
        .ok();
    let report = diverges(&world, &["a.jsonl"]);
    assert!(report.contains("plugin retry was older-"), "{report}");
}

#[test]
fn a_replay_runs_no_key_command() {
    let world = permissions(World::new());
    world.config(&format!(
        "[credentials.commands]\nopenai = 'touch {}'",
        world.path("ran").display()
    ));
    std::fs::remove_file(world.path("b")).unwrap();
    world.run(&["replay", "last"]).ok();
    assert!(!world.exists("ran") && !world.exists("b"));
}

#[test]
fn a_live_model_is_held_to_the_recorded_calls() {
    let world = World::new();
    world.turn(&[], [write("b")]);
    let live = |model: &Model| {
        world
            .spawn_with(model, &["replay", "last", "--live-model"])
            .wait()
    };
    let same = Model::script([write("b"), Reply::text("Other words.")]);
    live(&same).ok();
    assert_eq!(same.requests().len(), 2);
    let other = live(&Model::script([write("c")]));
    assert!(
        other.stdout.contains("+calls.write.arguments.path: c"),
        "{other:#?}"
    );
    assert!(other.code == Some(1) && !world.exists("c"));
}

#[test]
fn live_tools_run_in_a_copy_and_write_nowhere_else() {
    let world = World::new();
    world.write("a", "old\n");
    world.turn(&[], [read("a"), write("b")]);
    world.write("b", "mine\n");
    world.run(&["replay", "last", "--live-tools"]).ok();
    assert_eq!(world.read("b"), "mine\n");
    world.write("a", "changed\n");
    assert!(diverges(&world, &["last", "--live-tools"]).contains("changed"));

    let outside = world.home.join("outside");
    world.config("[permissions]\nmode = 'full'");
    world.turn(&[], [write(outside.to_str().unwrap())]);
    std::fs::remove_file(&outside).unwrap();
    assert!(diverges(&world, &["last", "--live-tools"]).contains("TOOL_DENIED"));
    assert!(!outside.exists());
}

#[test]
fn another_preset_brings_its_mode_and_takes_the_recorded_one_away() {
    let world = World::new();
    world.config("[presets.careful]\nmode = 'read-only'\n[presets.plain]\ndescription = 'Plain'");
    world.turn(&[], [write("a")]);
    let report = diverges(&world, &["last", "--preset", "careful"]);
    assert!(report.contains("+text: Permissions: read-only"), "{report}");
    world.turn(&["--preset", "careful"], [write("b")]);
    world.run(&["replay", "last", "--preset", "careful"]).ok();
    let report = diverges(&world, &["last", "--preset", "plain"]);
    assert!(report.contains("-text: Permissions: read-only"), "{report}");
}
