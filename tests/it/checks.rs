//! Self-correction: what a change broke is in the very next request, and nothing else is.

use serde_json::json;

use crate::language_servers::{pyright, small_server};
use crate::shell::bash;
use crate::support::editor::Scene;
use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call(
        "edit",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

/// What the request after each reply adds in the user's role, and what the terminal showed.
fn told<const N: usize>(world: &World, replies: [Reply; N]) -> ([String; N], String) {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
    let output = world.spawn_with(&model, &["run", "Go."]).wait();
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    let added = |at| {
        let before = model.request(at + 1).texts("user").len();
        model.request(at + 2).texts("user")[before..].join("\n")
    };
    (std::array::from_fn(added), output.stderr)
}

#[test]
fn an_edit_that_breaks_a_rust_build_brings_the_compilers_error() {
    let rustup = std::env::var_os("RUSTUP_HOME").map(Into::into);
    let rustup = rustup.unwrap_or_else(|| dirs::home_dir().unwrap().join(".rustup"));
    let world = World::new().with_env("RUSTUP_HOME", rustup);
    world.config("checks.commands = ['cargo check --offline']");
    world.write("Cargo.toml", "[package]\nname = 'tiny'\nedition = '2021'\n");
    world.write(".gitignore", "target\n");
    world.write(
        "src/lib.rs",
        "fn idle() {}\npub fn one() -> u32 {\n    1\n}\n",
    );
    let ([broken, moved, mended, fine], shown) = told(
        &world,
        [
            edit("src/lib.rs", "    1", "    \"one\""),
            edit(
                "src/lib.rs",
                "pub fn",
                &format!("{}pub fn", "\n".repeat(12)),
            ),
            bash("sed -i.bak 's/\"one\"/1/' src/lib.rs"),
            edit("src/lib.rs", "    1", "    2"),
        ],
    );
    assert!(
        broken.contains("error[E0308]: mismatched types") && broken.contains("src/lib.rs:3:5"),
        "{broken}\n{shown}"
    );
    assert!(!broken.contains("idle"), "{broken}");
    assert_eq!([moved, fine], ["", ""]);
    assert_eq!(mended, "The check `cargo check --offline` passes again.");
    assert!(
        shown.contains("Checking: cargo check") && shown.contains("mismatched types"),
        "{shown}"
    );
}

#[test]
fn an_edit_that_breaks_a_python_project_brings_the_test_runners_error() {
    let world = World::new();
    world.config("checks.commands = ['python3 -B -m unittest']");
    world.write("lib.py", "def two():\n    return 2\n");
    world.write(
        "test_lib.py",
        "import unittest, lib\nclass T(unittest.TestCase):\n    def test_old(self): self.fail('ancient')\n\
        \x20   def test_two(self): self.assertEqual(lib.two(), 2)\n",
    );
    let ([same, broken], _) = told(
        &world,
        [edit("lib.py", "2", "1 + 1"), edit("lib.py", "1 + 1", "tw")],
    );
    assert!(
        same.contains("with nothing new.") && same.contains("AssertionError: ancient"),
        "{same}"
    );
    assert!(
        broken.contains("NameError: name 'tw' is not defined") && !broken.contains("ancient"),
        "{broken}"
    );
}

#[test]
fn pyright_tells_of_new_errors_also_in_a_file_that_depends_on_the_changed_one() {
    let world = World::new();
    let Some(()) = pyright(&world) else { return };
    world.write("app.py", "from lib import area\nancient()\narea(2)\n");
    let ([broken, moved, distant], _) = told(
        &world,
        [
            edit("app.py", "area(2)", "area(2)\nmissing()"),
            edit("app.py", "ancient", "\n\nancient"),
            edit("lib.py", "width: int", "width: int, height: int"),
        ],
    );
    assert_eq!(
        broken,
        "New diagnostics after this change:\napp.py:4: error: \"missing\" is not defined"
    );
    assert_eq!(moved, "");
    assert!(
        distant.contains("app.py:5: error: Argument missing for parameter \"height\""),
        "{distant}"
    );
}

#[test]
fn pushed_diagnostics_are_told_once_and_within_a_bound() {
    let world = small_server("well", "");
    world.write("a.txt", "BAD old\n");
    let ([first, moved, flood], _) = told(
        &world,
        [
            edit("a.txt", "BAD old", "BAD new\nBAD old"),
            edit("a.txt", "BAD new", "\nBAD new"),
            bash("seq -f 'BAD %g' 3000 > b.txt"),
        ],
    );
    assert!(first.ends_with(":\na.txt:1: error: BAD new"), "{first}");
    assert_eq!(moved, "");
    assert!(
        flood.contains("b.txt:1: error: BAD 1\n") && flood.len() < 3200,
        "{flood}"
    );
}

#[test]
fn a_check_is_confined_masked_and_bounded_and_runs_only_for_a_change() {
    const KEY: &str = "sk-check-0123456789abcdef";
    let world = World::new().with_env("BELAY_API_KEY", KEY);
    world.write("key", KEY);
    world.config(
        "checks.commands = ['echo >> runs; touch ~/outside; cat key; echo; seq 899999; printf \"10%%\\r900000\\r\\n\"; exit 3']",
    );
    let ([idle, changed], shown) = told(&world, [bash("ls"), bash("echo a > a")]);
    assert_eq!((idle.as_str(), world.read("runs").as_str()), ("", "\n\n"));
    assert!(
        changed.contains("(exit 3)") && changed.ends_with("\n900000") && changed.len() < 4300,
        "{changed}"
    );
    assert!(!changed.contains(KEY) && !shown.contains(KEY) && !world.home.join("outside").exists());
}

#[test]
fn a_check_that_hangs_is_stopped_by_its_limit_or_by_the_user() {
    let world = World::new();
    world.config("checks.commands = ['sleep 600']\nchecks.timeout_ms = 50");
    let (heard, shown) = told(&world, [1, 2, 3, 4].map(|n| bash(&format!("echo {n} > a"))));
    assert_eq!(
        heard.map(|it| it.contains("was stopped after 50 ms")),
        [true, true, false, false]
    );
    assert_eq!(
        shown.matches("was stopped after 50 ms").count(),
        3,
        "{shown}"
    );

    // Before a change, and after one.
    for (reply, when) in [(edit("a", "4", "5"), 4), (bash("echo 6 > a"), 6)] {
        let _ = std::fs::remove_file(world.path("ready"));
        world.config(&format!(
            "checks.commands = ['grep {when} a && touch ready && sleep 600']"
        ));
        let model = Model::script([reply]);
        let running = world.spawn_with(&model, &["run", "Go."]);
        wait_until("the check to run", || world.exists("ready"));
        running.interrupt().fails(130);
        assert_ne!(world.read("a"), "5\n");
    }
}

#[test]
fn the_editors_new_diagnostics_are_awaited_and_its_old_ones_left_out() {
    let scene = Scene::new();
    scene.world.config("checks.editor_ms = 90000");
    let mut editor = scene.with_file("one\n", json!({}));
    let uri = lsp::uri(&scene.world.path("a.txt"));
    let report = |items: &[(u32, u8, &str)]| {
        let item = |&(line, severity, message): &(u32, u8, &str)| {
            let at = json!({"line": line, "character": 0});
            json!({"range": {"start": at, "end": at}, "severity": severity, "message": message})
        };
        json!({"uri": uri, "diagnostics": Vec::from_iter(items.iter().map(item))})
    };
    editor
        .lsp
        .notify("agent/diagnostics", report(&[(0, 1, "ancient")]));
    editor.start("edit", editor::edit("one", "two\none"));
    editor.lsp.event(&editor.session.clone(), "tool/result");
    editor.lsp.notify(
        "agent/diagnostics",
        report(&[(0, 1, "two is wrong"), (1, 1, "ancient"), (1, 4, "a hint")]),
    );
    editor.finish();
    let told = scene.told();
    assert!(
        told.ends_with("after this change:\na.txt:1: error: two is wrong"),
        "{told}"
    );
}

#[test]
fn old_failures_are_told_apart_and_each_failure_is_shown_once() {
    let world = World::new();
    world.config("checks.commands = ['! grep error a']");
    world.write("a", "error: old\nerror: got Some(1)\n");
    let ([added, other, moved], _) = told(
        &world,
        [
            bash("echo 'error: new' >> a"),
            edit("a", "Some(1)", "Some(2)"),
            edit("a", "error: old", "\nerror: old"),
        ],
    );
    let expected =
        "New in its output:\nerror: new\nAlready in its last run:\nerror: old\nerror: got Some(1)";
    assert!(added.ends_with(expected), "{added}");
    assert!(
        other.ends_with("New in its output:\nerror: got Some(2)"),
        "{other}"
    );
    assert_eq!(moved, "");
}

#[test]
fn a_failure_that_the_user_mended_between_turns_is_told_when_it_is_back() {
    let breaks = || [edit("a", "fine", "error"), Reply::text("Done.")];
    let model = Model::script(breaks().into_iter().chain(breaks()));
    let world = World::new().with_model(&model);
    world.config("checks.commands = ['! grep -n error a']");
    let mut lsp = lsp::Lsp::start(&world);
    let session = lsp.new_session();
    for turn in 1..=2 {
        world.write("a", "fine\n");
        lsp.say("followUp", &session, "Go.");
        wait_until("the turn's last request", || {
            model.requests().len() == 2 * turn
        });
        let request = model.request(2 * turn);
        let told = request.texts("user").pop().unwrap();
        assert!(told.ends_with(":\n1:error"), "{told}");
    }
}
