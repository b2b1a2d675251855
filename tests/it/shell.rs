//! `bash` as the model meets it, outside the sandbox and in each back end.

use std::fs::File;

use belay_protocol::{Body, ToolResult};
use serde_json::json;

use crate::support::*;

pub fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

/// Runs the commands in one session, a step each.
pub fn run<const N: usize>(world: &World, commands: [&str; N]) -> [ToolResult; N] {
    world
        .turn(&["--approve", "all"], commands.map(bash))
        .try_into()
        .unwrap()
}

/// A world for each back end.
pub fn sandboxed() -> Vec<World> {
    let backends: &[&str] = if cfg!(target_os = "linux") {
        &["bubblewrap", "landlock"]
    } else {
        &[]
    };
    backends
        .iter()
        .map(|backend| with_backend(backend))
        .collect()
}

pub fn with_backend(backend: &str) -> World {
    let world = World::new();
    world.config(&format!("sandbox.backend = '{backend}'"));
    world
}

fn unconfined() -> World {
    let world = World::new();
    world.config("permissions.mode = 'full'");
    world
}

fn everywhere() -> impl Iterator<Item = World> {
    sandboxed().into_iter().chain([unconfined()])
}

/// Starts processes that hide in every way, all holding the lock on the file `lock`. Process ids would
/// mean nothing outside a namespace.
const HIDERS: &str =
    "exec 9>lock; flock 9; sleep 600 & setsid sleep 600 & (setsid nohup sleep 600 &);";

fn is_locked(world: &World) -> bool {
    File::open(world.path("lock")).unwrap().try_lock().is_err()
}

fn start(world: &World, command: &str) -> (Model, Running) {
    let model = Model::script([bash(command)]);
    let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the command to be ready", || world.exists("ready"));
    (model, running)
}

#[test]
fn output_and_status_come_back_in_order() {
    for world in everywhere() {
        let [fine, failed, killed, silent, bytes, folder] = run(
            &world,
            [
                "echo a; echo b >&2; echo c >/dev/stdout",
                "echo no; exit 3",
                "kill -9 $$",
                "cd /",
                r"printf 'a\x99b'",
                "pwd",
            ],
        );
        assert_eq!((&*fine.text, fine.card.failed), ("a\nb\nc\n", false));
        assert_eq!(
            (&*failed.text, failed.card.failed, failed.code),
            ("no\n[exit 3]", true, None)
        );
        assert_eq!(killed.text, "[killed by signal 9]");
        assert_eq!(silent.text, "[no output]");
        assert_eq!(bytes.text, "a\u{fffd}b");
        assert_eq!(folder.text.trim(), world.workspace.to_str().unwrap());
    }
}

#[test]
fn a_command_that_cannot_be_an_argument_is_refused() {
    let world = unconfined();
    let long = format!("touch ran; : {}", "x".repeat(200_000));
    for result in run(&world, ["touch ran\0", &long]) {
        assert_eq!(result.code.as_deref(), Some("TOOL_INVALID_ARGUMENTS"));
    }
    assert!(!world.exists("ran"));
}

#[test]
fn background_processes_outlive_their_call_but_not_the_session() {
    for world in everywhere() {
        let [started, later] = run(
            &world,
            [
                &format!("{HIDERS} echo ok"),
                "flock -n lock true || echo held",
            ],
        );
        assert_eq!((&*started.text, &*later.text), ("ok\n", "held\n"));
        wait_until("them all to end", || !is_locked(&world));
    }
}

#[test]
fn a_background_process_can_go_on_printing() {
    let later = "mkfifo go done; (cat go; head -c 5000000 /dev/zero && echo fine >done) &";
    let [_, result] = run(&unconfined(), [later, "echo >go; cat done"]);
    assert_eq!(result.text, "fine\n");
}

#[test]
fn nothing_outlives_kill_9() {
    for world in everywhere() {
        let (_model, running) = start(&world, &format!("{HIDERS} touch ready; wait"));
        assert!(is_locked(&world));
        running.kill();
        wait_until("them all to end", || !is_locked(&world));
        wait_until("the workspace to be tidy", || {
            !world.exists(".git") && !world.exists(".belay")
        });
    }
}

#[test]
fn a_lost_worker_is_reported_and_replaced() {
    let [lost, next] = run(&unconfined(), ["kill $PPID; sleep 600", "echo again"]);
    assert_eq!(lost.code.as_deref(), Some("TOOL_OUTCOME_UNKNOWN"));
    assert_eq!(next.text, "again\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_worker_leaves_no_process_behind() {
    let world = unconfined();
    let killer = format!("{HIDERS} kill -9 $PPID; sleep 600");
    let [lost, next] = run(&world, [&killer, "flock -n lock echo free"]);
    assert_eq!(lost.code.as_deref(), Some("TOOL_OUTCOME_UNKNOWN"));
    assert_eq!(next.text, "free\n");
}

#[test]
fn nothing_waits_for_a_person() {
    let world = unconfined()
        .with_env("GIT_EDITOR", "sleep 600 #")
        .with_env("GIT_PAGER", "sleep 600 #");
    let git = "git -c user.name=a -c user.email=a@example.invalid";
    let [_, commit, log, cat, terminal] = run(
        &world,
        [
            &format!("git init -q; {git} commit -q --allow-empty -m first"),
            &format!("{git} commit --allow-empty"),
            "git --paginate log",
            "cat",
            "read line </dev/tty",
        ],
    );
    assert!(
        commit.card.failed && commit.text.contains("-m"),
        "{commit:?}"
    );
    assert!(log.text.contains("first"), "{log:?}");
    assert_eq!(cat.text, "[no output]");
    assert!(
        terminal.card.failed && terminal.code.is_none(),
        "{terminal:?}"
    );
}

#[test]
fn a_timeout_kills_that_command_and_no_other() {
    for world in everywhere() {
        let slow = "exec 9>lock; flock 9; trap '' TERM; setsid sleep 600 & echo begun; sleep 600";
        let calls = |timeout_ms: u32| {
            world.calls([
                (
                    "bash",
                    json!({"command": "exec 9>other; flock 9; sleep 600 &"}),
                ),
                ("bash", json!({"command": slow, "timeout_ms": timeout_ms})),
                (
                    "bash",
                    json!({"command": "flock lock echo free; flock -n other true || echo held"}),
                ),
            ])
        };
        // On a busy machine the limit may come before the command has set itself up.
        let begun = |results: &Vec<ToolResult>| results[1].text.contains("begun");
        let results = [500, 5000, 50_000]
            .into_iter()
            .map(calls)
            .find(begun)
            .unwrap();
        let text = &results[1].text;
        assert!(
            text.starts_with("TOOL_TIMEOUT") && text.ends_with("begun\n"),
            "{text}"
        );
        assert_eq!(results[2].text, "free\nheld\n");
    }
}

#[test]
fn output_is_shown_live_and_kept_on_cancel() {
    for world in everywhere() {
        let (_model, running) = start(
            &world,
            "exec 9>lock; flock 9; echo so far; touch ready; sleep 600",
        );
        wait_until("live output", || {
            world.data("tool/output") == [json!({"text": "so far\n"})]
        });
        running.interrupt().fails(130);
        let text = &world.results()[0].text;
        assert!(
            text.starts_with("TOOL_CANCELLED") && text.ends_with("so far\n"),
            "{text}"
        );
        wait_until("it to end", || !is_locked(&world));
    }
}

#[test]
fn a_flood_is_capped_in_the_result_the_log_and_memory() {
    let world = unconfined();
    let flood = "printf HEAD; head -c 150000000 /dev/zero | tr '\\0' x; printf TAIL";
    let gate = Gate::default();
    let model = Model::script([bash(flood), Reply::text("Done.").held(&gate)]);
    let running = world.spawn_with(&model, &["run", "Go."]);
    let request = model.request(2);
    running.assert_peak_below(100_000);
    gate.open();
    running.wait().ok();

    let text = request.texts("tool")[0];
    assert!(text.len() < 31_000 && text.starts_with("HEADx") && text.ends_with("xTAIL"));
    let spill = text
        .split_once(" MB are in ")
        .unwrap()
        .1
        .split_once(']')
        .unwrap()
        .0;
    assert_eq!(world.bytes(spill).len(), 16 << 20);
    let live = world
        .events()
        .into_iter()
        .filter_map(|event| match event.body {
            Body::ToolOutput(output) => Some(output.text.len()),
            _ => None,
        });
    assert!(live.sum::<usize>() < 500_000);
}

#[test]
fn the_model_can_read_what_was_omitted_without_asking() {
    let model = Model::respond(|request| match request.number {
        1 => bash("seq 100000"),
        2 => {
            let text = request.texts("tool")[0];
            let path = text
                .split_once("output is in ")
                .unwrap()
                .1
                .split_once(']')
                .unwrap()
                .0;
            Reply::call("read", json!({"path": path, "offset": 50_000, "limit": 1}))
        }
        _ => Reply::text("Done."),
    });
    let world = World::new().with_model(&model);
    world.run(&["run", "Go.", "--approve", "all"]).ok();
    let read = &world.results()[1];
    assert!(
        read.code.is_none() && read.text.contains("50000"),
        "{read:?}"
    );
    assert!(
        world
            .data("approval/asked")
            .iter()
            .all(|asked| asked["tool"] == "bash")
    );
}

#[test]
fn neither_commands_nor_the_worker_inherit_the_key() {
    for world in everywhere() {
        let world = world
            .with_env("BELAY_API_KEY", "sk-test-0123456789abcdef")
            .with_env("KEPT", "yes");
        run(&world, ["{ printenv; cat /proc/$PPID/environ; } >seen"]);
        let seen = world.read("seen");
        assert!(
            seen.contains("KEPT=yes") && !seen.contains("sk-test"),
            "{seen}"
        );
    }
}
