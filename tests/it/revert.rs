//! `belay revert`, judged by the files that it leaves.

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
