//! Whole tasks in a real Helix and a real Neovim without a plugin, set up as the manual says.

mod driver;

use serde_json::json;

use crate::support::{Gate, Model, Reply, World, terminal, wait_until};
use driver::{Editor, Kind};

const ROUTE: &str = "first = 'granny'\n\n\ndef climb():\n    pass\n\n\ndef rest():\n    pass\n\n\nlast = 'granny'\n";
const STEER: &str = "Use a bowline é";

/// A word for each key of the steer, held until that key is pressed.
fn streamed(gates: &[Gate], end: &Gate) -> Reply {
    let words = gates.iter().enumerate();
    let reply = words.fold(Reply::text("Looking:"), |reply, (number, gate)| {
        reply.and_wait(gate).and_text(&format!(" w{number}"))
    });
    reply
        .and_wait(end)
        .and_call("read", json!({"path": "route.py"}))
}

fn whole_task(kind: Kind, columns: u16) {
    let Some(world) = terminal::with_editors(World::new()) else {
        return;
    };
    let keys: Vec<_> = STEER.chars().map(|_| Gate::default()).collect();
    let (steered, never) = (Gate::default(), Gate::default());
    let edit = json!({"path": "route.py", "old_string": "granny", "new_string": "bowline", "replace_all": true});
    let model = Model::script([
        streamed(&keys, &steered),
        Reply::call("edit", edit),
        Reply::text("Both retied."),
        Reply::text("Halfway up").and_wait(&never),
        Reply::text("Back on the rope."),
    ]);
    let world = world.with_model(&model);
    world.config("permissions.mode = 'ask'");
    world.write("route.py", ROUTE);
    let editor = Editor::start(kind, &world, columns, "route.py");
    let screen = &editor.terminal;
    let told = |request| model.request(request).texts("user").join("\n");

    editor.ask("Is this knot safe?");
    assert!(told(1).contains("Is this knot safe?") && told(1).contains("first = 'granny'"));
    screen.shows("Looking:");
    editor.show_only("route.py");
    editor.open_chat();

    editor.begin_draft();
    for (key, gate) in STEER.chars().zip(&keys) {
        gate.open();
        screen.write(&key.to_string());
    }
    screen.shows("w14");
    screen.shows(STEER);
    editor.stop_typing();
    editor.steer_with_draft();
    wait_until("the steer", || world.data("inbox/add").len() == 2);
    steered.open();
    assert!(told(2).contains(STEER), "{}", told(2));

    wait_until("the approval", || !world.data("approval/asked").is_empty());
    screen.shows("+last = 'bowline'");
    assert_eq!(world.read("route.py"), ROUTE);
    editor.choose("Allow edit");
    screen.shows("Both retied.");
    assert_eq!(world.read("route.py"), ROUTE.replace("granny", "bowline"));

    if kind == Kind::Helix && columns > 50 {
        editor.show_only("route.py");
        screen.write("gl");
        screen.shows("Run :reload");
    }
    editor.open_anew("route.py");
    screen.shows("last = 'bowline'");
    editor.go_to_line(12);
    screen.shows("Agent +1 -1");
    editor.choose("Revert this hunk");
    let half = ROUTE.replacen("granny", "bowline", 1);
    // The buffer gets the revert after the disk does, and a reload must not come in between.
    screen.shows("last = 'granny'");
    assert_eq!(world.read("route.py"), half);
    editor.reload();
    screen.hides("changed on disk");

    editor.open_chat();
    editor.send("Climb on");
    screen.shows("Halfway up");
    assert!(told(4).contains("revert"), "{}", told(4));
    editor.kill_and_restart_server();
    editor.send("Go on");
    screen.shows("Back on the rope.");
    assert!(
        told(5).contains(STEER) && told(5).contains("Go on"),
        "{}",
        told(5)
    );
    wait_until("the last turn's end", || world.data("turn/end").len() == 3);
    let ends = world.data("turn/end");
    let reasons: Vec<_> = ends.iter().map(|end| &end["reason"]).collect();
    assert_eq!(reasons, ["completed", "interrupted", "completed"]);

    editor.open_anew("route.py");
    editor.go_to_line(1);
    screen.shows("Agent +1 -1");
    editor.choose("Keep this hunk");
    screen.hides("Agent +1 -1");
    assert_eq!(world.read("route.py"), half);
    assert_eq!(
        world
            .run(&["sessions"])
            .ok()
            .matches("Is this knot")
            .count(),
        1
    );
    never.open();
}

#[test]
fn a_whole_task_in_helix() {
    whole_task(Kind::Helix, 120);
}

#[test]
fn a_whole_task_in_a_narrow_helix() {
    whole_task(Kind::Helix, 50);
}

#[test]
fn a_whole_task_in_neovim() {
    whole_task(Kind::Neovim, 120);
}

#[test]
fn a_whole_task_in_a_narrow_neovim() {
    whole_task(Kind::Neovim, 50);
}

#[test]
fn helix_keys_decide_and_cancel_and_an_edit_joins_unsaved_text() {
    let Some(world) = terminal::with_editors(World::new()) else {
        return;
    };
    let never = Gate::default();
    let edit = |to| {
        Reply::call(
            "edit",
            json!({"path": "a b.txt", "old_string": "last = 'granny'", "new_string": to}),
        )
    };
    let model = Model::script([
        edit("last = 'slip'"),
        edit("last = 'eight'"),
        Reply::empty().held(&never),
    ]);
    let world = world.with_model(&model);
    world.config("permissions.mode = 'ask'");
    world.write("a b.txt", ROUTE);
    let editor = Editor::start(Kind::Helix, &world, 120, "a b.txt");
    let screen = &editor.terminal;
    let asked = |count| {
        wait_until("an approval", || {
            world.data("approval/asked").len() == count
        })
    };

    screen.write("Omine");
    screen.shows("mine");
    editor.stop_typing();
    editor.ask("Retie it.");
    model.request(1);
    asked(1);
    screen.shows("Allow `edit`?");
    editor.show_only("'a b.txt'");
    screen.write(" id");
    screen.shows("+last = 'slip'");
    screen.enter(":buffer-close");
    screen.enter(" inNot a slip knot.");
    assert!(model.request(2).texts("tool")[0].contains("Not a slip knot."));
    asked(2);
    screen.write(" iy");
    model.request(3);
    screen.shows("last = 'eight'");
    screen.write(" ix");
    wait_until("the cancel", || {
        world
            .data("turn/end")
            .iter()
            .any(|end| end["reason"] == "cancelled")
    });

    assert_eq!(world.read("a b.txt"), ROUTE);
    screen.enter(":write");
    let saved = format!(
        "mine\n{}",
        ROUTE.replace("last = 'granny'", "last = 'eight'")
    );
    wait_until("the save", || world.read("a b.txt") == saved);
    never.open();
}
