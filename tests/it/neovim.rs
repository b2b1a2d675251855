//! A real headless Neovim, with no plugin, as the client.

use serde_json::json;

use crate::support::{Gate, Model, Reply, Running, World, repository, tool, wait_until};

#[test]
fn neovim_drives_a_turn_with_a_steer() {
    let Some(nvim) = tool("editors/bin/nvim") else {
        return;
    };
    let gate = Gate::default();
    let first = Reply::text("Looking.")
        .and_wait(&gate)
        .and_call("read", json!({"path": "a.txt"}));
    let model = Model::script([first, Reply::text("Ça dit bonjour.")]);
    let world = World::new().with_model(&model);
    world.write("a.txt", "hello from the file\n");

    let mut command = world.program(nvim);
    command
        .args(["--headless", "--clean", "-l"])
        .arg(repository().join("tests/it/neovim.lua"));
    let mut editor = Running::start(command.arg(env!("CARGO_BIN_EXE_belay")));
    wait_until("the steer's acknowledgement", || {
        editor.stdout().contains("steered") || editor.child.try_wait().unwrap().is_some()
    });
    gate.open();

    assert_eq!(
        editor.wait().ok(),
        "steered\nLooking.Ça dit bonjour.\ncompleted\nexit 0\n"
    );
    let second = model.request(2);
    assert!(second.texts("tool")[0].contains("hello from the file"));
    assert!(second.texts("user").last().unwrap().contains("In French."));
    assert_eq!(world.data("turn/start").len(), 1);
}
