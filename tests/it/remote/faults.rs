//! Links that cannot be made, drop or go silent.

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::shell::bash;
use crate::support::{Model, wait_until};

impl Far {
    /// A command that leaves a process in the background, says so and stays; and a test for both.
    fn lingering(&self) -> (Reply, impl Fn() -> usize) {
        let command = "echo run >> runs; setsid sleep 600 & sleep 600 & echo > up; wait";
        let root = self.root.clone();
        let alive = move || {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            processes
                .filter(|it| it.path().join("cwd").read_link().is_ok_and(|it| it == root))
                .count()
        };
        (bash(command), alive)
    }
}

/// `command`, after a shell script.
fn after(script: &str, command: &[String]) -> Vec<String> {
    let shell = ["sh", "-c", &format!("{script}; exec \"$@\""), "sh"].map(String::from);
    [&shell, command].concat()
}

#[test]
fn a_dropped_link_is_an_unknown_outcome_without_orphans_and_the_next_call_reconnects() {
    let far = Far::new();
    let Some(sshd) = far.sshd() else { return };
    let world = far.world(
        &after(
            "echo $$ > pid; printf 'Welcome!\\nno line end'",
            &sshd.command(),
        ),
        "",
    );
    let (lingering, alive) = far.lingering();
    let model = Model::script([lingering, read("runs"), Reply::text("Done.")]);
    let run = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the command", || far.root.join("up").exists());
    assert!(alive() >= 2);
    let ssh = Pid::from_raw(world.read("pid").trim().parse().unwrap()).unwrap();
    kill_process(ssh, Signal::KILL).unwrap();
    run.wait().ok();
    let results = world.results();
    assert!(
        results[0].text.starts_with("TOOL_OUTCOME_UNKNOWN"),
        "{results:?}"
    );
    assert_eq!(results[1].text, "run\n");
    wait_until("the end of its processes", || alive() == 0);
}

#[test]
fn a_worker_ends_all_when_the_heartbeats_stop() {
    let far = Far::new();
    let world = far.world(&far.env(), "silence_ms = 2500");
    let (lingering, alive) = far.lingering();
    let model = Model::script([
        bash("sleep 3; echo patient"),
        lingering,
        Reply::text("Done."),
    ]);
    let run = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the command", || far.root.join("up").exists());
    run.signal(Signal::STOP);
    wait_until("the end of its processes", || alive() == 0);
    run.signal(Signal::CONT);
    run.wait().ok();
    let results = world.results();
    assert_eq!(results[0].text, "patient\n");
    assert!(
        results[1].text.starts_with("TOOL_OUTCOME_UNKNOWN"),
        "{results:?}"
    );
}

#[test]
fn a_silent_worker_is_given_up() {
    let far = Far::new();
    let world = far.world(&after("echo $$ > pid", &far.env()), "silence_ms = 2000");
    world.write(far.root.join("a.txt"), "one\n");
    let (pid, stopped) = (world.path("pid"), world.path("stopped"));
    let model = Model::respond(move |request| {
        if request.number == 1 {
            fs::copy(&pid, &stopped).unwrap();
            let worker = fs::read_to_string(&pid).unwrap().trim().parse().unwrap();
            kill_process(Pid::from_raw(worker).unwrap(), Signal::STOP).unwrap();
        }
        if request.number < 3 {
            read("a.txt")
        } else {
            Reply::text("Done.")
        }
    });
    world.spawn_with(&model, &["run", "Go."]).wait().ok();
    let results = world.results();
    assert!(
        results[0].text.starts_with("TOOL_OUTCOME_UNKNOWN") && results[0].text.contains("silent")
    );
    assert_eq!(results[1].text, "one\n");
    let folder = format!("/proc/{}/cwd", world.read("stopped").trim());
    wait_until("the end of the worker", || fs::read_link(&folder).is_err());
}

#[test]
fn a_machine_that_cannot_be_reached_says_why_and_what_to_do() {
    let far = Far::new();
    let script = |text| after(text, &[]);
    let env = |path: &str| vec!["env".into(), path.to_owned()];
    let cases: [(Vec<String>, &[&str], [&str; 2]); 7] = [
        (
            vec!["no-such-ssh".into()],
            &[],
            ["did not start", "remote.command"],
        ),
        (
            script("echo Permission denied >&2; exit 255"),
            &[],
            ["Permission denied", "by hand"],
        ),
        (
            script("echo Password: >&2; sleep 600"),
            &["--set", "remote.connect_ms=2000"],
            ["Password:", "connect_ms"],
        ),
        (env("PATH=/nowhere"), &[], ["No such file", "Install belay"]),
        (
            script("echo belay-worker 0.0.1; exit"),
            &[],
            ["version 0.0.1", "Install belay"],
        ),
        (
            after("exec </dev/null", &far.env()),
            &[],
            ["the worker started", "`-i`"],
        ),
        (
            far.env(),
            &["--set", "remote.root=/no/such/folder"],
            ["/no/such/folder", "remote.root"],
        ),
    ];
    for (command, options, expected) in cases {
        let world = far.world(&command, "");
        let model = Model::script([]);
        let run = world
            .spawn_with(&model, &[&["run", "Go."], options].concat())
            .wait()
            .fails(1);
        let doctor = world.run(&[&["doctor"], options].concat()).stdout;
        for said in [run, doctor] {
            assert!(
                expected.iter().all(|it| said.contains(it)),
                "{command:?}: {said}"
            );
        }
    }
    for (config, expected) in [
        ("remote.root = '/a'", "remote.command must"),
        (
            "remote = { command = ['env'], program = 'my belay' }",
            "needs no quoting",
        ),
        (
            "presets.far.remote.root = '/a'",
            "presets.far.remote.command must",
        ),
    ] {
        let world = World::new();
        world.config(config);
        assert!(
            world.run(&["run", "Go."]).fails(2).contains(expected),
            "{config}"
        );
    }
    let doctor = far.world(&far.env(), "").run(&["doctor"]).stdout;
    assert!(
        doctor.contains(&format!("{} (", far.root.display())),
        "{doctor}"
    );
}

#[test]
fn ctrl_c_ends_the_wait_for_a_machine_and_a_later_turn_goes_on() {
    let far = Far::new();
    let hangs_once = after("test -e tried || { touch tried; sleep 600; }", &far.env());
    let world = World::new();
    world.config(&(far.table("presets.far.remote", &hangs_once) + "connect_ms = 600000"));
    world.write(far.root.join("a.txt"), "one\n");
    let run = world.spawn_with(&Model::script([]), &["run", "Go.", "--preset", "far"]);
    wait_until("the command", || world.exists("tried"));
    run.interrupt().fails(130);
    let model = Model::respond(|request| match request.number {
        1 => read("a.txt"),
        _ => Reply::text("Done."),
    });
    world
        .spawn_with(&model, &["run", "Again.", "--resume", "last"])
        .wait()
        .ok();
    assert_eq!(world.results()[0].text, "one\n");
}

#[test]
fn a_remote_session_comes_to_this_machine_only_when_asked_twice() {
    let far = Far::new();
    let world = far.world(&far.env(), "");
    world.turn(&[], [read("a.txt")]);
    world.config("");
    let touch = Reply::call("bash", json!({"command": "touch here"}));
    let model = Model::script([touch, Reply::text("Done.")]);
    let resume = |more: &[&str]| {
        let flags = ["run", "--resume", "last", "--approve", "all"];
        world.spawn_with(&model, &[&flags, more].concat()).wait()
    };
    assert!(resume(&["Again."]).fails(1).contains("no longer lead"));
    assert!(model.requests().is_empty());
    assert!(resume(&[]).stderr.contains("has moved from"));
    let told = model.request(1).texts("user").concat();
    assert!(told.contains("Again.") && told.contains("to the local machine"));
    assert!(world.exists("here"));
}
