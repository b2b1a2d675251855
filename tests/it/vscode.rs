//! The packaged extension in code-server, driven in Chromium by `editors/vscode/test/flow.ts`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::{Gate, Model, Reply, World, repository, tool};

pub const MARKUP: &str = "**Looking** <img src=x onerror=\"alert(1)\"> <script>alert(2)</script> \
    ![a picture](https://example.invalid/a.png) [run](command:workbench.action.quit) \
    [script](javascript:alert(3)) [outside](../home/private.txt)";

/// With no deadline of its own: each wait in the script has one, and the script ends what it started.
#[track_caller]
pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}:\n{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

/// The extension's folder, if its packages and Chromium are installed.
pub fn extension() -> Option<PathBuf> {
    let extension = repository().join("editors/vscode");
    tool(extension.join("node_modules").to_str()?)?;
    let mut folders = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    folders.retain(|folder| folder.join("chromium").exists());
    tool(
        folders
            .first()
            .map_or("chromium", |found| found.to_str().unwrap()),
    )?;
    Some(extension)
}

/// The tools' folder, and the extension's with a fresh package in it.
fn packaged() -> Option<(PathBuf, PathBuf)> {
    let extension = extension()?;
    let tools = tool("editors")?.parent()?.to_owned();
    run(Command::new("npm")
        .args(["run", "package"])
        .current_dir(&extension));
    Some((tools, extension))
}

#[test]
fn a_user_asks_steers_approves_reverts_and_outlives_a_crash() {
    let Some((tools, extension)) = packaged() else {
        return;
    };
    let edit = |path: &str, old: &str, new: &str| json!({"path": path, "old_string": old, "new_string": new});
    let never = Gate::default();
    let replies = [
        Reply::reasoning("Let me think.")
            .and_text(MARKUP)
            .and_call("read", json!({"path": "notes.txt"})),
        Reply::call("edit", edit("notes.txt", "three", "trois")),
        Reply::text("C'est fait."),
        Reply::call(
            "edit",
            edit(
                "other.txt",
                "first\n\nmiddle\n\nlast",
                "FIRST\n\nmiddle\n\nLAST",
            ),
        ),
        Reply::text("Both are done."),
        Reply::call(
            "bash",
            json!({"command": "echo ran >>runs; echo started; sleep 600"}),
        ),
        Reply::text("Going on").and_wait(&never),
    ];
    let model = Model::script(replies.into_iter().chain(crate::planning::tour()));
    let world = World::new()
        .with_env("BELAY_TEST_TOOLS", tools)
        .with_env("BELAY_BINARY", env!("CARGO_BIN_EXE_belay"));
    world.write("notes.txt", "one\ntwo\nthree\n");
    world.write("other.txt", "first\n\nmiddle\n\nlast\n");
    world.write("broken.json", "{\"a\": }\n");
    world.write(world.home.join("private.txt"), "");

    run(world
        .program("node")
        .arg(extension.join("test/flow.ts"))
        .arg(model.url()));

    let said = |number: usize| model.request(number).texts("user").join("\n");
    assert_eq!(
        model.request(1).headers["authorization"],
        "Bearer key-from-secret-storage"
    );
    for attached in [
        "unsaved one",
        "middle",
        "broken.json:1: error: Value expected",
    ] {
        assert!(said(1).contains(attached), "{attached} in {}", said(1));
    }
    assert!(model.request(2).texts("tool")[0].contains("unsaved one"));
    assert!(said(3).contains("In French.") && !said(3).contains("Then the"));
    assert!(said(4).contains("Then the other file."));
    assert!(!said(7).contains("Never mind.") && !said(7).contains("Then the rest."));
    assert!(model.request(7).texts("tool")[3].starts_with("TOOL_OUTCOME_UNKNOWN"));
    assert_eq!(world.read("notes.txt"), "unsaved one\ntwo\ntrois\n");
    assert_eq!(world.read("other.txt"), "first\n\nmiddle\n\nlast\n");
    assert_eq!(world.read("runs"), "ran\n");
    crate::planning::toured(&world, &model);
}
