//! A revert that cannot bring everything back says so, and removes no only copy.

use serde_json::json;

use super::revert;
use super::shell::{bash, sh};
use crate::support::lsp::Lsp;
use crate::support::*;

fn after(setup: &str, command: &str) -> World {
    let world = World::new();
    world.config("[shell-changes]\nsure_ms = 600000\nmax_file_kb = 1");
    sh(&world, setup);
    world.calls([bash(command)]);
    world
}

/// As an editor does it. Gives what was left.
fn revert_turn(world: &World) -> Option<String> {
    let mut lsp = Lsp::start(world);
    let session = lsp.request("agent/listSessions", json!({}))["sessions"][0]["id"].take();
    let id = lsp.ask("agent/revert", json!({"sessionId": session, "turn": 1}));
    Some(lsp.response(id)["error"]["message"].as_str()?.into())
}

#[test]
fn what_may_be_all_that_is_left_of_a_file_stays_until_confirmed() {
    for (setup, command, copy, cause) in [
        ("yes | head -2000 >big", "gzip big", "big.gz", "over 1 KB"),
        (
            "yes | head -1000 >big",
            "split -b 1000 big; rm big",
            "xab",
            "change to big",
        ),
        (
            "mkdir d; echo x >d/x",
            "mv d e; ln -s e d",
            "e/x",
            "all that is left of d/x",
        ),
    ] {
        let world = after(setup, command);
        assert!(revert_turn(&world).is_some_and(|left| left.contains(copy)));
        let left = revert(&world, &[]).fails(1);
        assert!(world.exists(copy) && left.contains(cause), "{left}");
        revert(&world, &["--doubtful"]).fails(1);
        assert!(!world.exists(copy));
    }
}

#[test]
fn a_change_that_was_not_recorded_is_named_and_the_rest_goes_back() {
    for (command, name) in [
        ("seq 2000 >>a", "a"),
        ("ln -s a link", "link"),
        ("echo x >$'caf\\351'", "caf"),
    ] {
        let world = after("echo a >a", &format!("{command}; echo new >new"));
        let left = revert(&world, &[]).fails(1);
        assert!(left.contains(&format!("The change to {name}")), "{left}");
        assert!(!world.exists("new"));
    }
}

#[test]
fn a_file_comes_back_where_only_empty_folders_are_left() {
    let swap = "mv a t; mkdir -p a/b; mv t a/b/main";
    let world = after("echo a >a", swap);
    for _ in 0..2 {
        revert(&world, &[]).ok();
        assert_eq!(world.read("a"), "a\n");
        revert(&world, &["--undo"]).ok();
        assert_eq!(world.read("a/b/main"), "a\n");
    }
    world.write("a/mine", "mine\n");
    assert!(revert(&world, &[]).fails(1).contains("a folder"));
    assert_eq!(world.read("a/mine"), "mine\n");

    let world = after("echo a >a", swap);
    assert_eq!(revert_turn(&world), None);
    assert_eq!(world.read("a"), "a\n");
}
