//! Layers of config, the choice of workspace, and `belay config`.

use serde_json::{Value, json};

use crate::support::{Running, World};

fn report(world: &World, args: &[&str]) -> Value {
    serde_json::from_str(&world.run(&[&["config", "--json"], args].concat()).ok()).unwrap()
}

/// A key's value and layer.
fn setting(report: &Value, key: &str) -> Value {
    let plugins = report["plugins"].as_array().unwrap().iter();
    let mut settings = plugins.flat_map(|plugin| plugin["config"].as_array().unwrap());
    let setting = settings.find(|setting| setting["key"] == key).unwrap();
    json!([setting["value"], setting["layer"]])
}

#[test]
fn each_key_comes_from_the_last_layer_that_sets_it() {
    let world = World::new()
        .with_env("BELAY_MODEL", "4")
        .with_env("BELAY_BASE_URL", "")
        .with_env("BELAY_API", "responses");
    world.config("[model]\nbase_url = 'http://127.0.0.1:1/v1'\nname = 'file'\napi = 'messages'");
    let report = report(&world, &["--set", "model.api=chat"]);
    for (key, expected) in [
        ("permissions.mode", json!(["workspace-write", "base"])),
        ("model.base_url", json!(["http://127.0.0.1:1/v1", "user"])),
        ("model.name", json!(["4", "environment"])),
        ("model.api", json!(["chat", "--set"])),
    ] {
        assert_eq!(setting(&report, key), expected, "{key}");
    }
    assert_eq!(report["services"]["store"], json!(["store"]));
    assert!(world.run(&["config"]).ok().contains("config.toml:2"));
}

#[test]
fn every_set_counts_on_either_side_of_the_subcommand() {
    let (first, second) = ("model.name=first", "permissions.mode=full");
    let shown = World::new().run(&["--set", first, "config", "--json", "--set", second]);
    let report = serde_json::from_str(&shown.ok()).unwrap();
    assert_eq!(setting(&report, "model.name")[0], "first");
    assert_eq!(setting(&report, "permissions.mode")[0], "full");
}

#[test]
fn secrets_are_not_printed() {
    let world = World::new().with_env("BELAY_API_KEY", "hunter2").with_env(
        "BELAY_BASE_URL",
        "http://me:hunter2@127.0.0.1:1/v1?key=hunter2",
    );
    world.config(
        "[mcp.servers.a]\ncommand = 'true'\nenv = { PAT = 'hunter2' }\n\
         args = ['--api-key', 'hunter2', '--token=hunter2', 'postgres://me:hunter2@db/x', \
         'Authorization: Bearer hunter2', 'env MY_TOKEN=hunter2 serve', '--plain']\n\
         [mcp.servers.b]\nurl = 'http://127.0.0.1:1/'\nheaders = { X-Auth = 'hunter2' }",
    );
    for args in [&["config"][..], &["config", "--json"]] {
        let shown = world.run(args).ok();
        assert!(
            shown.contains("model.api_key")
                && shown.contains("--plain")
                && !shown.contains("hunter2"),
            "{shown}"
        );
    }
    world.config("[model]\napi_key: hunter2==");
    assert!(!world.run(&["config"]).fails(2).contains("hunter2"));
}

#[test]
fn a_secret_under_the_wrong_key_is_not_quoted() {
    let world = World::new();
    for (text, expected) in [
        ("model.context_window = 'hunter2'", "expected u64"),
        ("model.catalogue.mine = 'a, expected hunter2'", "expected"),
        ("permissions.allow = 'hunter2'", "expected a sequence"),
        ("permissions.mode = 'hunter2'", "`read-only`"),
        ("permissions.allow = ['hunter2']", "run WORDS"),
    ] {
        world.config(text);
        let error = world.run(&["config"]).fails(2);
        assert!(
            error.contains(expected) && error.contains("config.toml:1"),
            "{error}"
        );
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_bad_config_names_file_line_and_key() {
    let world = World::new();
    for (text, expected) in [
        (
            "[model]\nbase_ur = 'x'",
            ["config.toml:2", "did you mean `base_url`"],
        ),
        (
            "\n\n[modle]\nname = 'x'",
            ["config.toml:4", "did you mean `model`"],
        ),
        (
            "[model]\n\ncontext_window = 'big'",
            ["config.toml:3", "model.context_window"],
        ),
        ("budget.dollars = nan", ["config.toml:1", "finite"]),
        ("model.name\u{a0}= 'x'", ["config.toml:1", "U+00A0"]),
        ("[model]\nname = bare", ["config.toml:2", "`name`"]),
        (
            "permissions.mode = 'yolo'",
            ["config.toml:1", "workspace-write"],
        ),
    ] {
        world.config(text);
        let error = world.run(&["config"]).fails(2);
        assert!(expected.iter().all(|part| error.contains(part)), "{error}");
        assert_eq!(error.lines().count(), 1, "{error}");
    }
    world.config("");
    assert!(
        world
            .run(&["config", "--set", "model"])
            .fails(2)
            .contains("KEY=VALUE")
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let world = World::new();
    let file = world.belay_home.join("config.toml");
    let text = "\u{feff}[model]\r\n\r\nname = 'café'\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        world.write(&file, bytes);
        assert_eq!(setting(&report(&world, &[]), "model.name")[0], "café");
    }
    world.write(&file, b"model.name = 'caf\xe9'");
    assert!(world.run(&["config"]).fails(2).contains("UTF-8"));
}

#[test]
fn the_workspace_is_the_nearest_project_but_never_the_home_folder() {
    let world = World::new();
    for file in [".git/HEAD", "notes/a", "code/.git", "code/src/a"] {
        world.write(world.home.join(file), "");
    }
    for (from, args, expected) in [
        ("code/src", &[][..], "code"),
        ("notes", &[], "notes"),
        ("notes", &["-C", "../code/src"], "code/src"),
    ] {
        let mut command = world.command(&[&["config", "--json"], args].concat());
        let shown = Running::start(command.current_dir(world.home.join(from)))
            .wait()
            .ok();
        let report: Value = serde_json::from_str(&shown).unwrap();
        assert_eq!(report["workspace"], json!(world.home.join(expected)));
    }
    assert!(
        world
            .run(&["config", "-C", "nowhere"])
            .fails(2)
            .contains("nowhere")
    );
}
