//! The log under strain: rivals, a full disk, damage and a newer format.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::{Gate, Model, Reply, Running, World};

fn log_file(world: &World) -> PathBuf {
    let config: Value = serde_json::from_str(&world.run(&["config", "--json"]).ok()).unwrap();
    Path::new(config["data"].as_str().unwrap()).join("log.db")
}

#[test]
fn a_second_writer_is_told_and_can_read_and_then_take_over() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("One.").held(&gate), Reply::text("Two.")]);
    let world = World::new().with_model(&model);
    let first = world.spawn(&["run", "First."]);
    model.request(1);
    let before = world.events();

    let told = world.run(&["run", "Rival.", "--resume", "last"]).fails(1);
    assert!(told.contains("open in another belay process"), "{told}");
    let mut editor = Lsp::start(&world);
    let id = editor.request("agent/listSessions", json!({}))["sessions"][0]["id"].clone();
    let (_, told) = editor.refusal("agent/openSession", json!({"sessionId": id}));
    assert!(told.contains("open in another belay process"), "{told}");
    assert_eq!(world.events(), before);

    first.kill();
    gate.open();
    assert_eq!(world.run(&["run", "--resume", "last"]).ok(), "Two.\n");
    assert!(!model.request(2).body.contains("Rival."));
}

#[test]
fn many_processes_create_the_log_at_once() {
    let model = Model::respond(|_| Reply::text("Hello."));
    let world = World::new().with_model(&model);
    for run in Vec::from_iter((0..16).map(|n| world.spawn(&["run", &format!("Number {n}.")]))) {
        assert_eq!(run.wait().ok(), "Hello.\n");
    }
    assert_eq!(world.run(&["sessions", "--json"]).ok().lines().count(), 16);
    assert!(
        world
            .run(&["doctor"])
            .ok()
            .contains("is whole (sessions: 16,")
    );
}

/// `belay ARGS` after a line of shell.
fn after(world: &World, line: &str, args: &[&str]) -> Running {
    let mut shell = world.program("sh");
    let script = format!("{line}; exec \"$0\" \"$@\"");
    Running::start(
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_belay")])
            .args(args),
    )
}

#[test]
fn all_that_is_stored_is_private_whatever_the_umask() {
    let model = Model::script([
        Reply::call("bash", json!({"command": "seq 100000"})),
        Reply::text("Done.").held(&Gate::default()),
    ]);
    let world = World::new().with_model(&model);
    let _running = after(&world, "umask 0", &["run", "Go.", "--approve", "all"]);
    model.request(2);
    let (mut pending, mut names) = (vec![world.belay_home.join("workspaces")], Vec::new());
    while let Some(path) = pending.pop() {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        pending.extend(
            path.read_dir()
                .into_iter()
                .flatten()
                .map(|it| it.unwrap().path()),
        );
        names.push(path.file_name().unwrap().to_str().unwrap().to_owned());
    }
    for name in ["log.db", "log.db-wal", "log.db-shm", "output"] {
        assert!(
            names.iter().any(|it| it == name),
            "{name} is not in {names:?}"
        );
    }
}

/// A small file system over a folder, where this user may mount one.
struct Tmpfs<'a>(&'a Path);

impl<'a> Tmpfs<'a> {
    fn mount(folder: &'a Path, options: &str) -> bool {
        let mut mount = Command::new("mount");
        let output = mount
            .args(["-t", "tmpfs", "-o", options, "tmpfs"])
            .arg(folder)
            .output();
        output.is_ok_and(|it| it.status.success())
    }

    fn new(folder: &'a Path, kilobytes: usize) -> Option<Self> {
        Self::mount(folder, &format!("size={kilobytes}k")).then(|| Self(folder))
    }

    fn grow(&self) {
        assert!(Self::mount(self.0, "remount,size=32m"));
    }
}

impl Drop for Tmpfs<'_> {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("-l").arg(self.0).status();
    }
}

#[test]
fn a_full_disk_stops_the_agent_before_any_unlogged_tool_and_the_session_resumes() {
    // The sizes differ by less than a step's worth, so that different commits are the one to fail.
    for (round, kilobytes) in (300..400).step_by(12).enumerate() {
        let model = Model::respond(|request| {
            match (request.texts("user").contains(&"Finish."), request.number) {
                (true, _) | (_, 200..) => Reply::text("Done."),
                (_, n) => Reply::calls([
                    ("bash", json!({"command": format!("echo {n} >> ran")})),
                    (
                        "write",
                        json!({"path": format!("{n}.txt"), "content": n.to_string()}),
                    ),
                ]),
            }
        });
        let world = World::new().with_model(&model);
        let disk = (round % 3 > 0)
            .then(|| Tmpfs::new(&world.belay_home, kilobytes))
            .flatten();
        let (limit, advice) = match disk {
            Some(_) => ("true".into(), "is full; free some space"),
            None => (
                format!("trap '' XFSZ; ulimit -f {}", kilobytes * 2),
                "free space",
            ),
        };
        let told = after(&world, &limit, &["run", "Go.", "--approve", "all"])
            .wait()
            .fails(1);
        assert!(told.contains("log.db") && told.contains(advice), "{told}");
        disk.iter().for_each(Tmpfs::grow);

        let (ran, before) = (world.read("ran"), world.events());
        let starts = world.data("tool/start");
        let started = |n: &str, index| {
            starts.iter().any(|it| {
                it["callId"]
                    .as_str()
                    .unwrap()
                    .ends_with(&format!("_{n}_{index}"))
            })
        };
        assert!(ran.lines().all(|n| started(n, 0)), "{ran} {starts:?}");
        let written = (1..200)
            .filter(|n| world.exists(format!("{n}.txt")))
            .count();
        assert!(written <= world.data("fs/write").len());

        assert_eq!(
            world.run(&["run", "Finish.", "--resume", "last"]).ok(),
            "Done.\n"
        );
        assert!(world.events().starts_with(&before));
        assert_eq!(world.data("tool/call").len(), world.results().len());
        assert_eq!(world.read("ran"), ran);
        world.run(&["doctor"]).ok();
    }
}

/// Leaves the change in the write-ahead log, as a newer belay that was killed would.
fn make_newer(file: &Path) {
    let sql = rusqlite::Connection::open(file).unwrap();
    sql.set_db_config(
        rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
        true,
    )
    .unwrap();
    sql.pragma_update(None, "user_version", 99).unwrap();
}

fn change(file: &Path, how: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    how(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Fills the first page of the events' table with noise.
fn damage_events(file: &Path) {
    let sql = rusqlite::Connection::open(file).unwrap();
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'events'";
    let page: u32 = sql.query_row(root, [], |row| row.get(0)).unwrap();
    drop(sql);
    let mut bytes = fs::read(file).unwrap();
    bytes[(page as usize - 1) * 4096..][..4096].fill(0xa5);
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_damaged_or_newer_log_is_a_clear_error_and_stays_as_it_was() {
    type Harm = fn(&Path);
    let cases: [(Harm, &str); 5] = [
        (make_newer, "has format 99"),
        (
            |file| change(file, |bytes| bytes[..16].fill(b'x')),
            "is damaged",
        ),
        (
            |file| change(file, |bytes| bytes.truncate(6000)),
            "is damaged",
        ),
        (
            |file| change(file, |bytes| *bytes = b"some notes\n".into()),
            "is damaged",
        ),
        (damage_events, "is damaged"),
    ];
    for (case, (harm, expected)) in cases.into_iter().enumerate() {
        let model = Model::script([Reply::text("Hello.")]);
        // No log is left to read.
        let world = World::new().with_model(&model).unreplayed();
        world.run(&["run", "Hi."]).ok();
        let file = log_file(&world);
        harm(&file);
        let before = fs::read(&file).unwrap();
        for args in [
            &["log", "last"][..],
            &["run", "More.", "--resume", "last"],
            &["run", "New."],
            &["doctor"],
        ] {
            let output = world.run(args);
            let told = output.stdout.clone() + &output.fails(1);
            assert!(
                told.contains(expected) && told.contains("log.db"),
                "{case} {args:?}: {told}"
            );
            assert!(
                fs::read(&file).unwrap() == before,
                "{case} {args:?} changed it"
            );
        }
    }
}
