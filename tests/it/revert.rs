//! `belay revert`, judged by the files that it leaves.

mod imported;
mod only_copies;
mod origin;
mod shell;

use serde_json::{Value, json};

use crate::support::editor::edit;
use crate::support::*;

const TEXT: &str = "one\ntwo\nthree\nfour\nfive\n";

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

fn revert(world: &World, options: &[&str]) -> Output {
    world.run(&[&["revert", "last"], options].concat())
}

fn edited(text: &str) -> World {
    let world = World::new();
    world.write("a.txt", text);
    world.calls([("edit", edit("two", "TWO")), ("edit", edit("four", "FOUR"))]);
    world
}

#[test]
fn many_files_go_back_though_files_and_folders_have_changed_places() {
    let world = World::new();
    let names = Vec::from_iter((0..40).map(|n| format!("{n}/inner")));
    names.iter().for_each(|name| world.write(name, name));
    let command = "for n in $(seq 0 39); do rm -r $n; echo file > $n; done";
    world.call("bash", json!({"command": command}));
    revert(&world, &[]).ok();
    assert!(names.iter().all(|name| world.read(name) == *name));
}

#[test]
fn only_the_agents_lines_go_back_and_a_revert_can_be_undone() {
    for text in [
        TEXT.into(),
        format!("\u{feff}{}", TEXT.replace('\n', "\r\n")),
    ] {
        let world = edited(&text);
        let both = world.read("a.txt").replace("three", "mine");
        world.write("a.txt", &both);
        for _ in 0..2 {
            assert_eq!(
                revert(&world, &["--reason", "Too loud."]).ok(),
                "Reverted a.txt\n"
            );
            assert_eq!(world.read("a.txt"), text.replace("three", "mine"));
            assert!(revert(&world, &[]).ok().contains("nothing"));
            revert(&world, &["--undo"]).ok();
            assert_eq!(world.read("a.txt"), both);
        }
        assert_eq!(world.data("review/revert")[0]["reason"], "Too loud.");
        let model = Model::script([Reply::text("Yes.")]);
        world
            .spawn_with(&model, &["run", "--resume", "last", "Well?"])
            .wait()
            .ok();
        let told = model.requests()[0].texts("user").concat();
        assert!(
            told.contains("Too loud.\na.txt") && told.contains("undid"),
            "{told}"
        );
    }
}

#[test]
fn old_lines_come_back_with_the_endings_that_the_file_has_been_given_since() {
    let crlf = TEXT.replace('\n', "\r\n");
    for (was, is, [from, to]) in [
        (TEXT, &*crlf, ["\n", "\r\n"]),
        (&crlf, TEXT, ["\r\n", "\n"]),
    ] {
        let world = edited(was);
        world.write("a.txt", world.read("a.txt").replace(from, to));
        revert(&world, &[]).ok();
        assert_eq!(world.read("a.txt"), is);
    }
}

#[test]
fn an_overlap_is_named_and_the_rest_goes_back() {
    for mine in ["FOUR too", "something else"] {
        let world = edited(TEXT);
        world.write("a.txt", world.read("a.txt").replace("FOUR", mine));
        let error = revert(&world, &[]).fails(1);
        assert!(error.contains("a.txt:4 has changed"), "{error}");
        assert_eq!(world.read("a.txt"), TEXT.replace("four", mine));
    }
}

#[test]
fn a_step_a_turn_or_all_after_an_event_goes_back() {
    let world = edited(TEXT);
    let first = world
        .events()
        .into_iter()
        .find(|it| it.body.kind() == "tool/result");
    world.turn(
        &["--resume", "last"],
        [Reply::call("edit", edit("five", "FIVE"))],
    );
    let seq = first.unwrap().seq.to_string();
    for (options, text) in [
        (["--step", "2"], "one\nTWO\nthree\nfour\nFIVE\n"),
        (["--turn", "1"], "one\ntwo\nthree\nfour\nFIVE\n"),
        (["--to", &seq], TEXT),
    ] {
        revert(&world, &options).ok();
        assert_eq!(world.read("a.txt"), text);
    }
    for option in ["--step", "--turn", "--to"] {
        assert!(revert(&world, &[option, "999"]).fails(2).contains("has no"));
    }
}

#[test]
fn the_users_files_stay_and_so_does_all_outside_or_in_git() {
    let world = World::new();
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    let outside = world.home.join("outside");
    let paths = [
        "gone",
        "changed",
        "rewritten",
        "linked/file",
        ".git/note",
        outside.to_str().unwrap(),
    ];
    world.calls(paths.map(|path| write(path, "agent\n")));
    world.write("changed", "agent\nmine\n");
    world.write("rewritten", "mine\n");
    world.write("untracked", "mine\n");
    std::fs::rename(world.path("linked"), world.home.join("moved")).unwrap();
    std::os::unix::fs::symlink(world.home.join("moved"), world.path("linked")).unwrap();

    let error = revert(&world, &[]).fails(1);
    assert!(!world.exists("gone") && world.exists("untracked"));
    for path in &paths[1..] {
        assert!(
            world.exists(path) && error.contains(path),
            "{path}: {error}"
        );
    }
}

#[test]
fn a_fork_changes_no_file_until_it_is_reverted() {
    let world = edited(TEXT);
    let first = world
        .events()
        .into_iter()
        .find(|it| it.body.kind() == "step/end");
    let fork = world
        .run(&["fork", "last", "--at", &first.unwrap().seq.to_string()])
        .ok();
    assert_eq!(world.read("a.txt"), "one\nTWO\nthree\nFOUR\nfive\n");
    world.run(&["revert", fork.trim()]).ok();
    assert_eq!(world.read("a.txt"), "one\ntwo\nthree\nFOUR\nfive\n");
}
