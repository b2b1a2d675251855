//! A workspace's config does nothing until the user trusts that exact content.

use serde_json::{Value, json};

use crate::support::lsp::{Lsp, uri};
use crate::support::{Model, Reply, World};

const FILE: &str = ".belay/config.toml";
const WARM: &str = "[model]\nparams = { temperature = 0.5 }\n";

fn world() -> (Model, World) {
    let model = Model::respond(|_| Reply::text("Hello."));
    let world = World::new().with_model(&model);
    world.write(FILE, WARM);
    (model, world)
}

fn temperature(model: &Model) -> Value {
    model.requests().last().unwrap().json["temperature"].clone()
}

/// Runs a turn, and gives its temperature and how many notices it had.
fn turn(model: &Model, world: &World) -> (Value, usize) {
    world.run(&["run", "Hi."]).ok();
    (temperature(model), world.data("notice").len())
}

#[test]
fn only_the_trusted_content_applies_and_only_in_its_workspace() {
    let (model, world) = world();
    assert_eq!(turn(&model, &world), (Value::Null, 1));
    assert!(world.run(&["trust"]).ok().contains("temperature = 0.5"));
    assert_eq!(turn(&model, &world), (json!(0.5), 0));

    world.write("other/.belay/config.toml", WARM);
    world.run(&["run", "Hi.", "-C", "other"]).ok();
    assert_eq!(temperature(&model), Value::Null);
    world.write(FILE, WARM.replace("0.5", "0.6"));
    assert_eq!(turn(&model, &world), (Value::Null, 1));

    world.run(&["trust"]).ok();
    assert_eq!(turn(&model, &world), (json!(0.6), 0));
    world.run(&["trust", "--revoke"]).ok();
    assert_eq!(turn(&model, &world), (Value::Null, 1));
}

#[test]
fn it_lies_between_the_users_file_and_the_environment() {
    let (model, world) = world();
    world.config("model.params = { temperature = 0.1, top_p = 0.9 }");
    world.write(
        FILE,
        format!("\u{feff}{WARM}name = 'other'\n").replace('\n', "\r\n"),
    );
    world.run(&["trust"]).ok();
    assert_eq!(turn(&model, &world), (json!(0.5), 0));
    let sent = model.request(1).json;
    assert_eq!(
        (&sent["top_p"], &sent["model"]),
        (&json!(0.9), &json!("scripted"))
    );
}

#[test]
fn an_untrusted_file_runs_nothing_and_is_named_once_in_a_turn_of_many_steps() {
    let model = Model::script([
        Reply::call("write", json!({"path": "../out", "content": "x"})),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    world.write(
        FILE,
        "permissions.mode = 'full'\ncredentials.commands.any = 'touch $HOME/ran'",
    );
    let output = world.run(&["run", "Go."]);
    assert_eq!(
        output.stderr.matches("`belay trust`").count(),
        1,
        "{output:?}"
    );
    output.ok();
    assert!(!world.exists("../out") && !world.home.join("ran").exists());
}

#[test]
fn a_broken_or_odd_file_is_ignored_and_cannot_be_trusted() {
    for (make, why) in [
        ("echo '[[[' > config.toml", "config.toml:1"),
        (
            "echo 'modle.name = 1' > config.toml",
            "did you mean `model`",
        ),
        ("printf '\\377\\0' > config.toml", "not UTF-8"),
        ("yes '#' | head -c 300000 > config.toml", "over 256 KiB"),
        ("mkfifo config.toml", "not a regular file"),
        ("ln -s /dev/zero config.toml", "not a regular file"),
        ("mkdir config.toml", "not a regular file"),
    ] {
        let (model, world) = world();
        let script = format!("cd .belay && rm config.toml && {make}");
        assert!(
            world
                .program("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
        let told = world.run(&["trust"]).fails(2);
        assert!(told.contains(why), "{make}: {told}");
        assert_eq!(turn(&model, &world), (Value::Null, 1), "{make}");
    }
}

fn actions(lsp: &mut Lsp, document: &str) -> Value {
    let start = json!({"line": 0, "character": 0});
    let params = json!({"textDocument": {"uri": document}, "range": {"start": start, "end": start}, "context": {"diagnostics": []}});
    lsp.request("textDocument/codeAction", params)
}

#[test]
fn an_editor_trusts_what_was_shown_and_its_session_goes_on() {
    let (model, world) = world();
    let (mut lsp, document) = (Lsp::start(&world), uri(&world.path(FILE)));
    let diagnosed = |lsp: &mut Lsp, count: usize| {
        lsp.find("diagnostic", |message| {
            let params = &message["params"];
            (params["uri"] == document && params["diagnostics"].as_array()?.len() == count)
                .then_some(())
        })
    };
    let session = lsp.new_session();
    lsp.shown("is ignored until you trust");
    diagnosed(&mut lsp, 1);
    lsp.say("followUp", &session, "One.");
    lsp.event(&session, "turn/end");
    assert_eq!(temperature(&model), Value::Null);
    world.write("a.txt", "");
    assert_eq!(actions(&mut lsp, &uri(&world.path("a.txt"))), json!([]));

    let stale = actions(&mut lsp, &document)[0]["command"].take();
    world.write(FILE, WARM.replace("0.5", "0.6"));
    let (_, told) = lsp.refusal("workspace/executeCommand", stale);
    assert!(told.contains("has changed"), "{told}");
    assert!(!world.belay_home.join("trusted").exists());

    let fresh = actions(&mut lsp, &document)[0]["command"].take();
    lsp.request("workspace/executeCommand", fresh);
    diagnosed(&mut lsp, 0);
    lsp.say("followUp", &session, "Two.");
    let request = model.request(2);
    assert_eq!(request.json["temperature"], 0.6);
    assert!(request.body.contains("One."));
    assert_eq!(turn(&model, &world), (json!(0.6), 0));
}
