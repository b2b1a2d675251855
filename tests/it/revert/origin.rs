//! Whose a change is when another program writes while a command runs, or when belay is killed.

use super::shell::{bash, sh, written};
use super::{TEXT, revert};
use crate::support::*;

const PAUSE: &str = ": >on.flag; until [ -e off.flag ]; do sleep 0.01; done";

fn world(config: &str) -> World {
    let world = World::new();
    world.config(config);
    world.write(".gitignore", "*.flag\n");
    for name in ["a.txt", "users", "early", "late", "saved", "gone", "d/x"] {
        world.write(name, TEXT);
    }
    world
}

/// Runs `command`, and `meanwhile` from outside belay at its [`PAUSE`].
fn beside(world: &World, command: &str, meanwhile: &str) {
    let model = Model::script([Reply::calls([bash(command)]), Reply::text("Done.")]);
    let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the command", || world.exists("on.flag"));
    // The times of files lag behind the clock.
    sh(world, &format!("sleep 0.02; {meanwhile}; : >off.flag"));
    running.wait().ok();
}

#[test]
fn what_another_program_writes_during_a_command_stays() {
    for mode in ["workspace-write", "full"] {
        let world = world(&format!(
            "[permissions]\nmode = '{mode}'\n[shell-changes]\nsure_ms = 0"
        ));
        let command = format!(
            "echo agent | tee -a late >>saved; {PAUSE}; echo agent >>early; cat users; sed -i.bak s/one/1/ a.txt
            (cd d; echo agent >>./y; timeout 60 rm ../gone); mv d e"
        );
        beside(
            &world,
            &command,
            "for f in users early late new; do echo mine >>$f; done; echo mine >t; cat saved t >u; mv u saved",
        );
        let error = revert(&world, &[]).fails(1);
        for name in ["users", "early", "late", "saved", "new"] {
            assert!(world.read(name).contains("mine"), "{mode}: {name}");
        }
        let witnessed = mode != "full" || rustix::process::geteuid().is_root();
        if cfg!(target_os = "linux") && witnessed {
            let doubtful = Vec::from_iter(
                error
                    .lines()
                    .filter_map(|it| it.split_once(" changed while")?.0.rsplit(' ').next()),
            );
            assert_eq!(doubtful, ["early", "late", "saved"], "{mode}: {error}");
            for name in ["a.txt", "gone", "d/x"] {
                assert_eq!(world.read(name), TEXT, "{mode}: {name}");
            }
            assert!(!world.exists("e/x") && !world.exists("e/y") && !world.exists("a.txt.bak"));
            revert(&world, &["--doubtful"]).ok();
            assert!(world.read("users").contains("mine") && world.exists("new"));
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_through_a_link_or_a_descriptor_is_the_agents() {
    let world = world("[shell-changes]\nsure_ms = 0");
    sh(&world, "ln -s d/x link; ln -s d folder");
    world.calls([bash(
        "echo 1 >>link; exec 3>folder/open; mv d/open d/kept; sleep 0.05; echo 2 >&3; exec 3>&-
        python3 -c \"import os; os.fchmod(os.open('a.txt', 0), 0o600); os.truncate('late', 1); os.unlink('../gone', dir_fd=os.open('d', 0))\"",
    )]);
    assert_eq!(written(&world), ["a.txt", "kept", "x", "gone", "late"]);
    revert(&world, &[]).ok();
    assert_eq!(world.read("d/x"), TEXT);
}

#[test]
fn without_a_witness_a_change_goes_back_only_on_confirmation() {
    let world = world("[shell-changes]\nwitness = false");
    beside(
        &world,
        &format!("{PAUSE}; sleep 0.05; echo six >>a.t''xt"),
        "echo mine >>users",
    );
    assert!(revert(&world, &[]).fails(1).contains("--doubtful"));
    assert!(world.read("users").ends_with("mine\n") && world.read("a.txt").ends_with("six\n"));
    revert(&world, &["--doubtful"]).ok();
    assert_eq!(world.read("a.txt"), TEXT);
}

fn killed() -> World {
    let world = world("");
    let command = format!("echo six >>a.txt; rm -r gone d; echo x >new; {PAUSE}");
    let model = Model::script([Reply::calls([bash(&command)])]);
    let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
    wait_until("the command", || world.exists("on.flag"));
    running.kill();
    world
}

#[test]
fn what_a_command_did_before_belay_was_killed_goes_back_on_confirmation() {
    for resume in [false, true] {
        let world = killed();
        if resume {
            world.turn(&["--resume", "last"], []);
        }
        assert!(revert(&world, &[]).fails(1).contains("--doubtful"));
        assert_eq!(written(&world), ["a.txt", "x", "gone", "new"]);
        revert(&world, &["--doubtful"]).ok();
        assert_eq!(["a.txt", "gone", "d/x"].map(|it| world.read(it)), [TEXT; 3]);
        assert!(!world.exists("new"));
    }
}

#[test]
fn a_killed_command_is_not_blamed_for_what_follows_a_later_baseline() {
    let world = killed();
    let listed: serde_json::Value =
        serde_json::from_str(&world.run(&["sessions", "--json"]).ok()).unwrap();
    let id = listed["id"].as_str().unwrap();
    world.calls([bash("true")]);
    world.write("users", "mine\n");
    world.run(&["revert", id, "--doubtful"]).fails(1);
    assert_eq!(world.read("users"), "mine\n");
    assert!(world.run(&["log", id]).ok().contains("cannot be reviewed"));
}
