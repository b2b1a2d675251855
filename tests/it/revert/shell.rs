//! What commands did goes back too, and what the user did meanwhile does not.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{TEXT, revert};
use crate::support::editor::{Scene, edit};
use crate::support::*;

/// For where no witness says whose a change is, however slow the machine.
const PATIENT: &str = "[shell-changes]\nsure_ms = 600000\n";

pub fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

pub fn sh(world: &World, script: &str) {
    assert!(
        world
            .program("sh")
            .args(["-ec", script])
            .status()
            .unwrap()
            .success(),
        "{script}"
    );
}

/// With `more` files beside `a.txt`: few are looked at each time, more are watched.
fn world(more: usize) -> World {
    let world = World::new();
    world.config(PATIENT);
    world.write("a.txt", TEXT);
    (0..more).for_each(|n| world.write(format!("many/{}/{n}", n % 7), format!("{n}\n")));
    world
}

fn files(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let of = |path: PathBuf| match path.is_dir() {
        true => files(&path),
        false => {
            let mode = path.metadata().unwrap().permissions().mode();
            [(path.clone(), (mode, std::fs::read(path).unwrap()))].into()
        }
    };
    folder
        .read_dir()
        .unwrap()
        .flat_map(|it| of(it.unwrap().path()))
        .collect()
}

pub fn written(world: &World) -> Vec<String> {
    let name = |it: &Value| {
        it["path"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
            .into()
    };
    world.data("fs/write").iter().map(name).collect()
}

#[test]
fn every_kind_of_change_goes_back_and_comes_back() {
    for more in [0, 100] {
        let world = world(more);
        sh(
            &world,
            "mkdir -p d/e old; echo x >d/e/x; echo o >old/o; printf 'a\\0b' >bin; echo r >run; echo k >key; echo p >plain; chmod 755 run; chmod 600 key",
        );
        let before = files(&world.workspace);
        world.calls([
            bash("sed -i.bak s/two/TWO/ a.txt; printf 'c\\0d' >bin; rm run key; chmod +x plain"),
            ("edit", edit("four", "FOUR")),
            bash("mv d moved; rm -r old; mkdir -p n/m; echo 1 >n/m/new; chmod +x n/m/new; touch empty"),
            bash("echo y >>moved/e/x; echo 2 >n/m/new; false"),
        ]);
        let after = files(&world.workspace);
        for _ in 0..2 {
            revert(&world, &[]).ok();
            assert_eq!(files(&world.workspace), before);
            revert(&world, &["--undo"]).ok();
            assert_eq!(files(&world.workspace), after);
        }
    }
}

#[test]
fn what_changes_between_commands_or_runs_is_the_users() {
    for more in [0, 100] {
        let (world, gate) = (world(more), Gate::default());
        let call = |command| Reply::calls([bash(command)]);
        let model = Model::script([
            call("echo six >>a.txt"),
            call("echo seven >>a.txt").held(&gate),
            Reply::text("Done."),
        ]);
        let running = world.spawn_with(&model, &["run", "Go.", "--approve", "all"]);
        model.request(2);
        sh(&world, "sed s/one/ONE/ a.txt >mine; cat mine >a.txt");
        gate.open();
        running.wait().ok();
        sh(&world, "sed s/two/TWO/ a.txt >later; cat later >a.txt");
        world.turn(
            &["--resume", "last", "--approve", "all"],
            [call("echo eight >>a.txt")],
        );
        revert(&world, &[]).ok();
        assert_eq!(world.read("a.txt"), "ONE\nTWO\nthree\nfour\nfive\n");
        assert!(world.exists("mine") && world.exists("later"));
    }
}

#[test]
fn ignored_and_secret_files_are_never_taken_for_the_agents() {
    let world = world(100);
    world.config(&format!(
        "{PATIENT}[permissions]\nmode = 'full'\nsecret = ['private']"
    ));
    sh(
        &world,
        "printf '*.log\\r\\n' >.gitignore; echo mine >old.log; echo mine >only.log; echo s >private",
    );
    world.calls([
        bash("echo x >new.log; echo t >private; sleep 0.1"),
        bash("mv only.log visible"),
        bash("echo build >.gitignore; mkdir build; echo x >build/out"),
    ]);
    assert_eq!(written(&world), ["visible", ".gitignore"]);
    assert!(
        revert(&world, &[])
            .fails(1)
            .contains("visible changed while")
    );
    assert!(world.exists("old.log") && world.exists("visible"));
}

#[test]
fn a_save_during_a_command_is_the_users_and_the_rest_is_marked() {
    let scene = Scene::new();
    let world = &scene.world;
    world.config(&format!("{PATIENT}[permissions]\nmode = 'full'"));
    world.write(".gitignore", "*.flag\n");
    let mut editor = scene.with_file(TEXT, json!({}));
    let (tool, arguments) =
        bash("touch on.flag; until [ -e off.flag ]; do sleep 0.01; done; echo new >b.txt");
    editor.start(tool, arguments);
    wait_until("the command", || world.exists("on.flag"));
    editor.type_after("one", " mine");
    editor.save();
    editor.lsp.request("agent/listSessions", json!({}));
    world.write("off.flag", "");
    editor.finish();
    assert_eq!(written(world), ["b.txt"]);
    editor.open(&world.path("b.txt"), "new\n");
    editor.lsp.find("a mark", |it| {
        let marked = it["params"]["diagnostics"].to_string().contains("Go.");
        (marked && it["params"]["uri"] == lsp::uri(&world.path("b.txt"))).then_some(())
    });
}

#[test]
fn gits_objects_serve_without_its_config_and_nothing_of_git_changes() {
    let world = world(600);
    sh(&world, "git init -q; printf 'a\\r\\nb\\r\\n' >crlf; echo '* text=auto' >.gitattributes; sleep 0.1; git add . 2>/dev/null
        git config core.fsmonitor \"touch $HOME/ran; false\"; echo dirty >>a.txt; echo mine >untracked");
    let before = files(&world.workspace);
    world.calls([bash("true")]);
    let state = files(&world.belay_home)
        .into_keys()
        .find(|it| it.ends_with("files.db"));
    let sql = rusqlite::Connection::open(state.unwrap()).unwrap();
    let copies = sql.query_row("SELECT count(*) FROM copies", [], |row| row.get(0));
    assert_eq!(copies, Ok(3));
    world.calls([bash(
        "rm -r many/3 crlf untracked; echo x >many/1/1; echo y >a.txt",
    )]);
    revert(&world, &[]).ok();
    assert!(files(&world.workspace) == before && !world.home.join("ran").exists());
}

#[test]
fn a_queue_that_overflows_loses_nothing() {
    let world = world(100);
    let most =
        std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap_or_default();
    let most = most.trim().parse().unwrap_or(1).min(100_000);
    world.calls([bash(&format!(
        "for ((i = 0; i < {most}; i++)); do echo >>p; echo >>q; done; rm p q; echo x >many/1/1"
    ))]);
    assert_eq!(written(&world), ["1"]);
}

#[test]
fn past_a_limit_commands_run_and_a_notice_says_what_is_not_recorded() {
    for (limit, notice) in [
        ("max_files = 10", "max_files"),
        ("max_copy_mb = 0", "max_copy_mb"),
        ("max_file_kb = 0", "change to a.txt"),
    ] {
        let world = world(20);
        world.config(&format!("[shell-changes]\n{limit}"));
        world.calls([bash("echo x >a.txt"), bash("true")]);
        assert_eq!(
            (world.read("a.txt"), written(&world)),
            ("x\n".into(), vec![])
        );
        let notices = world.data("notice");
        assert_eq!(
            notices
                .iter()
                .filter(|it| it.to_string().contains(notice))
                .count(),
            1,
            "{notices:?}"
        );
    }
}
