//! belay's config, skills, registry and plugins stay the user's when the workspace holds them.

use super::*;
use crate::shell::{bash, sandboxed, with_backend};

#[test]
fn a_workspace_that_is_belays_folder_changes_only_with_approval() {
    let mut world = quick(with_backend("bubblewrap"));
    std::fs::remove_file(world.belay_home.join("config.toml")).unwrap();
    world.belay_home = world.workspace.clone();
    let folder = world.workspace.clone();
    let world = world.with_env("BELAY_HOME", folder);
    install(&world, "1.0.0", "permissions.write = ['$WORKSPACE']");
    let files = ["config.toml", "registry", "skills", "AGENTS.md"];
    let calls = files.into_iter().flat_map(|path| {
        [
            Reply::call("write", json!({"path": path, "content": ""})),
            bash(&format!("touch {path}")),
            probe(&format!("Path({:?}).touch()", world.path(path))),
        ]
    });
    let results = world.turn(&["--set", "permissions.allow=['tool probe']"], calls);
    for results in results.chunks(3) {
        assert_eq!(codes(results)[0], "TOOL_DENIED");
        let is_refused = |it: &ToolResult| it.text.contains("Read-only file system");
        assert!(results[1..].iter().all(is_refused), "{results:#?}");
    }
    assert!(!files.iter().any(|it| world.exists(it)));

    let write = Reply::call("write", json!({"path": "AGENTS.md", "content": "Mine."}));
    world.turn(&["--approve", "all"], [write]);
    assert_eq!(world.read("AGENTS.md"), "Mine.");
}

#[test]
fn a_config_folder_that_does_not_exist_yet_cannot_be_filled() {
    for backend in ["bubblewrap", "landlock"] {
        let world = world();
        let (config, data) = (world.path("config"), world.home.join("data"));
        let world = world.with_env("BELAY_HOME", "");
        let world = world.with_env("XDG_CONFIG_HOME", config);
        let world = world.with_env("XDG_DATA_HOME", data);
        let backend = format!("sandbox.backend={backend}");
        let fill = bash("mkdir -p config/belay && touch config/belay/config.toml");
        let results = world.turn(&["--approve", "all", "--set", &backend], [fill]);
        let text = &results[0].text;
        assert!(
            text.contains("Read-only") || text.contains("cannot hide"),
            "{text}"
        );
        assert!(!world.exists("config/belay/config.toml"));
    }
}

#[test]
fn a_link_in_the_workspace_does_not_turn_a_permission_on_git_or_a_secret() {
    for world in sandboxed() {
        let world = quick(world);
        let more = "permissions = { read = ['$WORKSPACE/docs'], write = ['$WORKSPACE/out/'] }";
        install(&world, "1.0.0", more);
        world.write(".git/hooks/old", "");
        world.write("vault/key", "closed");
        for (link, target) in [("out", ".git/hooks"), ("docs", "vault")] {
            std::os::unix::fs::symlink(target, world.path(link)).unwrap();
        }
        let calls = [
            probe("HEARD['initialize']['read'] + HEARD['initialize']['write']"),
            probe(&format!("Path({:?}).touch()", world.path(".git/hooks/new"))),
            probe(&format!("open({:?}).read()", world.path("vault/key"))),
        ];
        let options = ["--approve", "all", "--set", "permissions.secret=['vault']"];
        let results = world.turn(&options, calls);
        assert_eq!(codes(&results), ["ok", "TOOL_FAILED", "TOOL_FAILED"]);
        assert!(results[0].text == "[]" && !world.exists(".git/hooks/new"));
    }
}
