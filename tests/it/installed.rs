//! Installed plugins, with the real binary and real programs in both Linux sandboxes.
#![cfg(target_os = "linux")]

mod cell;
mod examples;
mod failures;
mod own_folders;
mod packages;
mod versions;

use belay_protocol::ToolResult;
use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::*;

const INVALID: &str = "TOOL_INVALID_ARGUMENTS";

/// The system's Python, which starts sooner than one behind a version manager.
fn quick(world: World) -> World {
    world.with_env("PATH", "/usr/bin:/bin")
}

fn world() -> World {
    quick(World::new())
}

/// Writes ./probe, whose manifest has `more` after its first keys. Its file `mark` holds the version.
fn write_probe(world: &World, version: &str, more: &str) {
    let manifest = format!(
        "name = 'probe'\nversion = '{version}'\ninterface = 1\ncommand = ['python3', 'probe.py']\n\
         {more}\n[tools.probe]\ndescription = 'Evaluates.'\nparallel = true\n\
         parameters = {{ type = 'object', required = ['code'] }}\n"
    );
    world.write("probe/plugin.toml", manifest);
    world.write("probe/probe.py", include_str!("installed/probe.py"));
    world.write("probe/mark", version);
}

#[track_caller]
fn install(world: &World, version: &str, more: &str) {
    write_probe(world, version, more);
    world.run(&["plugin", "install", "probe", "--yes"]).ok();
}

fn probe(code: &str) -> Reply {
    Reply::call("probe", json!({"code": code}))
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

fn codes(results: &[ToolResult]) -> Vec<&str> {
    Vec::from_iter(results.iter().map(|it| it.code.as_deref().unwrap_or("ok")))
}

fn notices(world: &World) -> String {
    let notices = world.data("notice");
    Vec::from_iter(notices.iter().map(|it| it["text"].as_str().unwrap())).join("\n")
}

fn listed(world: &World) -> Vec<Value> {
    let lines = world.run(&["plugin", "list", "--json"]).ok();
    Vec::from_iter(lines.lines().map(|it| serde_json::from_str(it).unwrap()))
}

#[test]
fn the_example_works_as_it_is_written_under_default_settings() {
    // With the test's own PATH, on which Python may be a shim.
    for world in crate::shell::sandboxed() {
        world.run(&["plugin", "new", "my-first"]).ok();
        let again = world.run(&["plugin", "new", "my-first"]).fails(2);
        assert!(again.contains("./my-first"), "{again}");
        let said = world.run(&["plugin", "install", "./my-first"]).ok();
        assert!(said.contains(listed(&world)[0]["hash"].as_str().unwrap()));

        let count = |arguments| Reply::call("my_first_words", arguments);
        let calls = [
            count(json!({"text": "één two\u{2028}three"})),
            count(json!({"text": 3})),
            count(json!({})),
            crate::shell::bash("touch pushed; git push -f"),
        ];
        let results = world.turn(&[], calls);
        let expected = ["ok", INVALID, INVALID, "TOOL_DENIED"];
        assert_eq!(codes(&results), expected, "{results:?}");
        assert_eq!(results[0].text, "3 words");
        assert!(results[3].text.contains("force push") && !world.exists("pushed"));
        assert_eq!(world.data("hook/decision")[0]["plugin"], "plugin:my-first");

        let tree: Value = serde_json::from_str(&world.run(&["config", "--json"]).ok()).unwrap();
        assert_eq!(tree["tools"]["my_first_words"], "plugin:my-first");
        let mut plugins = tree["plugins"].as_array().unwrap().iter();
        assert!(plugins.any(|it| it["id"] == "plugin:my-first" && it["version"] == "0.1.0"));
    }
}

#[test]
fn an_unused_plugin_is_offered_and_never_started_and_replaces_no_built_in() {
    let model = Model::script([read("note"), Reply::text("Done.")]);
    let world = world().with_model(&model);
    world.write("note", "mine");
    let more = "prompt = 'Be brief.'\ntools.read.description = 'Other.'\ncommands.mode.description = 'Other.'";
    install(&world, "1.0.0", more);
    // Starting it would fail, and say so.
    std::fs::remove_dir_all(listed(&world)[0]["folder"].as_str().unwrap()).unwrap();
    world.run(&["run", "Go."]).ok();
    let request = model.request(1);
    assert!(request.tool_names().contains(&"probe") && !request.body.contains("Other."));
    assert!(request.texts("system")[0].contains("Be brief."));
    assert!(world.results()[0].text.contains("mine"));
    assert_eq!(
        notices(&world),
        "`read` of plugin probe 1.0.0 is left out: that name is taken.\n\
         `/mode` of plugin probe 1.0.0 is left out: that name is taken."
    );
}

#[test]
fn hooks_add_ask_deny_and_replace_but_loosen_nothing() {
    let world = world();
    let hooks = "hooks = ['pre-step', 'pre-execute', 'post-execute']\nprompt = 'Be brief.'";
    install(&world, "1.0.0", hooks);
    world.write("ask", "private");
    let outside = world.home.join("outside");
    let write = Reply::call("write", json!({"path": outside, "content": ""}));
    let results = world.turn(&[], [read("ask"), read("deny"), write]);
    assert_eq!(codes(&results), ["TOOL_DENIED"; 3]);
    assert!(results[1].text.contains("Plugin probe: read of deny") && !outside.exists());
    let asked = &world.data("approval/asked")[0];
    assert_eq!(asked["reason"], "Plugin probe: read of ask");

    let calls = [
        ("read", json!({"path": "ask"})),
        ("probe", json!({"code": "1 + 1"})),
        ("probe", json!({"code": "'private'"})),
    ];
    let model = Model::script([Reply::calls(calls), Reply::text("Done.")]);
    let run = |args: &[&str]| world.spawn_with(&model, args).wait();
    run(&["run", "Go.", "--approve", "all"]).ok();
    assert_eq!(
        model.request(2).texts("tool"),
        ["(removed)", "2", "(removed)"]
    );
    assert!(model.request(1).body.contains("Context."));
    assert!(run(&["run", "Forbidden."]).fails(1).contains("not that"));
    assert_eq!(model.requests().len(), 2);
    let without = ["--resume", "last", "--set", "plugins.enabled=false"];
    assert!(
        world.turn(&without, [read("ask")])[0]
            .text
            .contains("private")
    );
}

#[test]
fn a_plugin_serves_as_the_model_and_gives_commands() {
    let world = world().with_env("BELAY_MODEL", "plugin:probe/tiny");
    assert!(world.run(&["run", "Go."]).fails(2).contains("plugin list"));
    let more = "models.tiny.context_window = 90000\n\
        commands.say.description = 'Says.'\ncommands.send.description = 'Sends.'";
    install(&world, "1.0.0", more);
    world.write("note", "hello");
    let answer = world.run(&["run", "Go."]).ok();
    assert!(
        answer.starts_with("It says: ") && answer.contains("hello"),
        "{answer}"
    );
    assert_eq!(world.data("assistant/message")[1]["reasoning"], "Hm.");
    assert_eq!(world.data("step/end")[1]["usage"]["inputTokens"], 70);
    let models = world.run(&["models", "--json"]).ok();
    assert!(models.starts_with(r#"{"name":"plugin:probe/tiny","contextWindow":90000"#));

    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "/say so");
    assert_eq!(lsp.event(&session, "notice")["data"]["text"], "SO");
    lsp.say("followUp", &session, "/model plugin:probe/tiny");
    lsp.event(&session, "session/set");
    lsp.say("followUp", &session, "/send go");
    assert_eq!(
        lsp.event(&session, "turn/end")["data"]["reason"],
        "completed"
    );
    assert_eq!(lsp.event(&session, "inbox/add")["data"]["text"], "GO");
}

#[test]
fn arguments_are_held_to_the_declared_types() {
    let world = world();
    let more = "tools.typed = { description = 'Typed.', parameters = { type = 'object', \
        required = ['code'], properties = { code.type = 'string', count.type = 'integer', \
        either.type = ['array', 'null'], size.enum = ['small', 1] } } }";
    install(&world, "1.0.0", more);
    let cases = [
        (
            json!({"count": 2.0, "size": 1.0}),
            "['code', 'count', 'size']",
        ),
        (
            json!({"count": null, "either": null, "more": 1}),
            "['code', 'either', 'more']",
        ),
        (
            json!({"count": 2.5}),
            r#"`count` must be of type "integer""#,
        ),
        (
            json!({"count": "2"}),
            r#"`count` must be of type "integer""#,
        ),
        (
            json!({"either": {}}),
            r#"`either` must be of type ["array","null"]"#,
        ),
        (
            json!({"size": "large"}),
            r#"`size` must be one of ["small",1]"#,
        ),
        (json!({"code": null}), "missing field `code`"),
    ];
    let calls = cases.clone().map(|(mut arguments, _)| {
        let code = arguments.as_object_mut().unwrap().entry("code");
        code.or_insert("sorted(params['arguments'])".into());
        ("typed", arguments)
    });
    let results = world.calls(calls);
    assert_eq!(codes(&results)[2..], [INVALID; 5]);
    for (result, (_, expected)) in results.iter().zip(cases) {
        assert!(result.text.contains(expected), "{}", result.text);
    }
}
