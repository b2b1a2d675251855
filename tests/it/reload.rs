//! Config changes while belay runs, the help in config files, and the user's own presets.

use serde_json::{Value, json};

use crate::support::lsp::{Lsp, uri};
use crate::support::{Gate, Model, Reply, World, repository};

const WORKSPACE_FILE: &str = ".belay/config.toml";

fn turn(lsp: &mut Lsp, session: &str) {
    let ends = |lsp: &Lsp| {
        Vec::from_iter(
            lsp.events(session)
                .into_iter()
                .filter(|it| it["type"] == "turn/end"),
        )
    };
    let last = ends(lsp).last().map_or(0, |it| it["seq"].as_u64().unwrap());
    lsp.say("followUp", session, "Go.");
    lsp.find("the turn's end", |message| {
        let mut events = crate::support::lsp::events_in(message, session).iter();
        events
            .any(|it| it["type"] == "turn/end" && it["seq"].as_u64() > Some(last))
            .then_some(())
    });
}

fn warmth(degrees: f64) -> String {
    format!("[model]\nparams = {{ temperature = {degrees} }}\n")
}

fn temperatures(model: &Model) -> Value {
    Value::from_iter(
        model
            .requests()
            .iter()
            .map(|it| it.json["temperature"].clone()),
    )
}

fn diagnostic(lsp: &mut Lsp, document: &str, words: &str) -> Value {
    lsp.find(words, |message| {
        let params = &message["params"];
        let mut all = params["diagnostics"]
            .as_array()
            .filter(|_| params["uri"] == document)?
            .iter();
        all.find(|it| it["message"].as_str().unwrap().contains(words))
            .cloned()
    })
}

#[test]
fn a_change_in_mid_request_applies_from_the_next_step() {
    let gate = Gate::default();
    let write = |path| Reply::call("write", json!({"path": path, "content": "x"}));
    let model = Model::script([write("a").held(&gate), write("b"), Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.config(&warmth(0.1));
    let running = world.spawn(&["run", "Go."]);
    model.request(1);
    world.config(&format!(
        "permissions.mode = 'read-only'\nsearch-tools.enabled = false\n{}",
        warmth(0.2)
    ));
    gate.open();
    running.wait().ok();
    assert_eq!(temperatures(&model), json!([0.1, 0.2, 0.2]));
    assert!(world.exists("a") && !world.exists("b"));
    assert!(model.request(1).tool_names().contains(&"grep"));
    assert!(!model.request(2).tool_names().contains(&"grep"));
}

#[test]
fn a_path_that_becomes_secret_in_mid_turn_is_closed_from_the_next_step() {
    let (gate, read) = (Gate::default(), || {
        Reply::call("read", json!({"path": "notes"}))
    });
    let model = Model::script([read(), read().held(&gate), read(), Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.write("notes", "text");
    let running = world.spawn(&["run", "Go."]);
    model.request(2);
    world.config("permissions.secret = ['notes']");
    gate.open();
    running.wait().ok();
    assert_eq!(world.results()[0].code, None);
    assert_eq!(world.results()[2].code.as_deref(), Some("TOOL_DENIED"));
}

#[test]
fn a_broken_change_keeps_the_last_good_tree_and_shows_in_the_file() {
    let model = Model::respond(|_| Reply::text("Hello."));
    let world = World::new().with_model(&model);
    world.config(&warmth(0.1));
    let (mut lsp, document) = (
        Lsp::start(&world),
        uri(&world.belay_home.join("config.toml")),
    );
    let session = lsp.new_session();
    for (broken, line, words) in [
        ("nmae = 'x'", 2, "did you mean `name`"),
        ("\n[retry", 3, "unclosed table"),
        ("[review]\nenabled = false", 3, "restart belay"),
    ] {
        world.config(&(warmth(0.9) + broken));
        turn(&mut lsp, &session);
        assert_eq!(
            diagnostic(&mut lsp, &document, words)["range"]["start"]["line"],
            line
        );
        let mut notices = lsp.events(&session);
        notices.retain(|it| it["type"] == "notice");
        assert!(
            notices.last().unwrap()["data"]["text"]
                .as_str()
                .unwrap()
                .contains(words)
        );
    }
    world.config(&warmth(0.3));
    turn(&mut lsp, &session);
    assert_eq!(temperatures(&model), json!([0.1, 0.1, 0.1, 0.3]));
    lsp.find("a clean file", |it| {
        (it["params"] == json!({"uri": document, "diagnostics": []})).then_some(())
    });
}

#[test]
fn a_changed_workspace_file_waits_for_trust_and_a_revoke_applies_at_once() {
    let model = Model::respond(|_| Reply::text("Hello."));
    let world = World::new().with_model(&model);
    world.write(WORKSPACE_FILE, warmth(0.1));
    world.run(&["trust"]).ok();
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    world.write(WORKSPACE_FILE, warmth(0.2));
    turn(&mut lsp, &session);
    lsp.shown("The change to .belay/config.toml is ignored");
    for command in [&["trust"][..], &["trust", "--revoke"]] {
        world.run(command).ok();
        turn(&mut lsp, &session);
    }
    assert_eq!(temperatures(&model), json!([0.1, 0.2, null]));
}

#[test]
fn a_config_file_is_checked_completed_and_explained_even_if_no_tree_can_mount() {
    let world = World::new();
    let text = "[permissions]\r\nmode = \r\nwri\r\n[presets.mine]\r\n\r\n[ret\r\n[model.catalogue.'a/b-4.1']\r\n";
    world.config(text);
    let (mut lsp, document) = (
        Lsp::start(&world),
        uri(&world.belay_home.join("config.toml")),
    );
    let item = json!({"uri": document, "languageId": "toml", "version": 1, "text": text});
    lsp.notify("textDocument/didOpen", json!({"textDocument": item}));
    assert_eq!(
        diagnostic(&mut lsp, &document, "no value")["range"]["start"]["line"],
        2
    );

    let at = |line, character| json!({"textDocument": {"uri": document}, "position": {"line": line, "character": character}});
    for (line, character, offered, withheld) in [
        (1, 7, "\"read-only\"", "writable"),
        (2, 3, "writable", "times"),
        (4, 0, "prompt", "NAME"),
        (5, 4, "retry", "enabled"),
        (7, 0, "context_window", "prompt"),
    ] {
        let items = lsp.request("textDocument/completion", at(line, character));
        let labels = Vec::from_iter(
            items
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["label"].as_str().unwrap()),
        );
        assert!(
            labels.contains(&offered) && !labels.contains(&withheld),
            "{labels:?}"
        );
    }
    let hover = lsp.request("textDocument/hover", at(1, 2));
    let text = hover["contents"]["value"].as_str().unwrap();
    assert!(
        text.contains("`permissions.mode`") && text.contains("workspace-write"),
        "{text}"
    );
}

#[test]
fn the_config_reference_is_the_generated_one() {
    let page = World::new().run(&["config", "--reference"]).ok();
    assert!(page.contains("| `NAME.tools` | list of string |"), "{page}");
    let file = repository().join("docs/config-reference.md");
    if std::env::var_os("BELAY_GENERATE").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    let fresh = std::fs::read_to_string(file).unwrap() == page;
    assert!(
        fresh,
        "docs/config-reference.md is stale; run BELAY_GENERATE=1 tests/run"
    );
}

#[test]
fn two_sessions_of_one_server_have_their_own_presets() {
    let model = Model::respond(|request| match request.texts("tool").len() {
        0 => Reply::call("bash", json!({"command": "touch made"})),
        _ => Reply::text("Done."),
    });
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let plain = lsp.new_session();
    let preset =
        "[presets.reviewer]\nmodel = 'careful'\nprompt = 'Only review.'\nmode = 'read-only'\n";
    world.config(&format!("{preset}tools = ['read', 'g*', 'bash', 'raed']"));
    let made = lsp.request("agent/newSession", json!({"preset": "reviewer"}));
    let reviewer = made["sessionId"].as_str().unwrap();
    turn(&mut lsp, reviewer);
    let sent = model.request(1);
    assert_eq!(sent.tool_names(), ["bash", "glob", "grep", "read"]);
    assert_eq!(sent.json["model"], "careful");
    assert!(sent.texts("system")[0].ends_with("Only review."));
    assert!(!world.exists("made"));
    assert!(lsp.event(reviewer, "notice").to_string().contains("`raed`"));

    turn(&mut lsp, &plain);
    let sent = model.request(3);
    assert!(sent.tool_names().contains(&"edit") && !sent.body.contains("Only review."));
    assert!(sent.json["model"] == "scripted" && world.exists("made"));

    world.config(&format!("{preset}tools = ['read']"));
    turn(&mut lsp, reviewer);
    assert_eq!(model.request(5).tool_names(), ["read"]);
}

#[test]
fn a_path_that_is_closed_in_mid_turn_is_closed_at_the_next_step() {
    let world = World::new();
    world.write("vault", "private");
    let file = world.belay_home.join("config.toml");
    let model = Model::respond(move |request| match request.texts("tool").len() {
        0 => Reply::call("bash", json!({"command": "true"})),
        1 => {
            std::fs::write(&file, "permissions.secret = ['vault']").unwrap();
            Reply::call("glob", json!({"pattern": "*"}))
        }
        2 => Reply::calls([
            ("read", json!({"path": "vault"})),
            ("bash", json!({"command": "cat vault"})),
        ]),
        _ => Reply::text("Done."),
    });
    let world = world.with_model(&model);
    world.run(&["run", "Go.", "--approve", "all"]).ok();
    let results = world.results();
    assert_eq!(results[2].code.as_deref(), Some("TOOL_DENIED"));
    assert!(!results[3].text.contains("private"), "{}", results[3].text);
}

#[test]
fn a_preset_needs_a_name_that_can_be_typed() {
    let world = World::new();
    for name in ["", "two words"] {
        world.config(&format!("presets.'{name}'.prompt = 'Be brief.'"));
        assert!(
            world
                .run(&["config"])
                .stderr
                .contains("cannot name a preset")
        );
    }
}

#[test]
fn a_presets_tools_may_be_none_and_a_bad_pattern_is_named_with_its_line() {
    let world = World::new();
    world.config("[presets.talk]\ntools = ['read', 'g[']");
    let error = world.run(&["config"]).fails(2);
    assert!(
        error.contains("config.toml:2") && error.contains("'g['"),
        "{error}"
    );

    world.config("[presets.talk]\ntools = []");
    let read = Reply::call("read", json!({"path": "a"}));
    let results = world.turn(&["--preset", "talk"], [read]);
    assert!(
        results[0].text.ends_with("Answer without tools."),
        "{results:?}"
    );
}
