//! Modes, protected places, approvals and rules.

use std::os::unix::fs::symlink;

use belay_protocol::ToolResult;
use serde_json::{Value, json};

use crate::support::{
    Model, Reply, World,
    lsp::{Lsp, events_in},
};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "new\n"}))
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

fn codes(results: &[ToolResult]) -> Vec<&str> {
    results
        .iter()
        .map(|result| result.code.as_deref().unwrap_or("ok"))
        .collect()
}

/// Runs one turn over LSP, answers its approvals with `decisions`, and gives what was asked.
fn decide(world: World, replies: Vec<Reply>, decisions: &[Value]) -> (World, Vec<Value>) {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
    let world = world.with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    let mut last = 0;
    for decision in decisions {
        let mut params = decision.clone();
        last = lsp.find("the next approval", |message| {
            let asked = events_in(message, &session)
                .iter()
                .filter(|event| event["type"] == "approval/asked");
            asked
                .filter_map(|event| event["seq"].as_u64())
                .find(|seq| *seq > last)
        });
        params["id"] = last.into();
        params["sessionId"] = session.clone().into();
        lsp.request("agent/decide", params);
    }
    lsp.event(&session, "turn/end");
    let asked = world.data("approval/asked");
    (world, asked)
}

#[test]
fn each_mode_allows_what_it_says_without_asking() {
    for (mode, inside, outside) in [
        ("read-only", false, false),
        ("ask", false, false),
        ("workspace-write", true, false),
        ("full", true, true),
    ] {
        let world = World::new();
        let replies = [
            write("a"),
            bash("echo > b"),
            write("~/a"),
            bash("echo > ~/b"),
        ];
        world.turn(&["--set", &format!("permissions.mode={mode}")], replies);
        assert_eq!(
            [world.exists("a"), world.exists("b")],
            [inside; 2],
            "{mode}"
        );
        assert_eq!(
            ["a", "b"].map(|name| world.exists(world.home.join(name))),
            [outside; 2],
            "{mode}"
        );
    }
}

#[test]
fn no_approval_overrides_read_only_or_opens_a_secret() {
    let world = World::new();
    world.write(world.home.join(".ssh/id"), "PRIVATE");
    world.write("vault/token", "PRIVATE");
    world.config("permissions.secret = ['vault'] # PRIVATE");
    symlink(world.home.join(".ssh"), world.path("link")).unwrap();
    let read = |path: &str| Reply::call("read", json!({"path": path}));
    let config = world.belay_home.join("config.toml");
    let results = world.turn(
        &["--approve", "all"],
        [
            read("~/.ssh/id"),
            read("link/id"),
            read("vault/token"),
            read(config.to_str().unwrap()),
            read("/proc/self/environ"),
            write("link/authorized_keys"),
            Reply::call(
                "edit",
                json!({"path": "vault/token", "old_string": "x", "new_string": "y"}),
            ),
            Reply::call("grep", json!({"pattern": "PRIV", "path": "vault"})),
            Reply::call("grep", json!({"pattern": "PRIV", "path": ".."})),
            bash("cat link/id vault/token"),
        ],
    );
    assert_eq!(codes(&results)[..8], ["TOOL_DENIED"; 8]);
    assert!(
        results
            .iter()
            .all(|result| !result.text.contains("PRIVATE")),
        "{results:?}"
    );
    assert_eq!(world.data("hook/decision")[0]["hook"], "guard");

    let escalate = Reply::call("bash", json!({"command": "touch a", "escalate": "please"}));
    let results = world.turn(
        &["--approve", "all", "--set", "permissions.mode=read-only"],
        [write("a"), escalate],
    );
    assert_eq!(codes(&results), ["TOOL_DENIED"; 2]);
    assert!(!world.exists("a"));
}

#[test]
fn policy_judges_where_a_path_leads() {
    let world = World::new();
    world.write(".git/HEAD", "");
    world.write(world.home.join("cache/kept"), "");
    world.config("permissions.writable = ['~/cache']");
    symlink(&world.home, world.path("out")).unwrap();
    symlink(world.path(".git"), world.path("in")).unwrap();
    let asks = [
        "out/x",
        "../x",
        "in/x",
        ".GIT/x",
        "sub/.git/hooks/x",
        ".belay/config.toml",
    ];
    let results = world.turn(&[], asks.into_iter().chain(["out/cache/x"]).map(write));
    assert_eq!(codes(&results), [&["TOOL_DENIED"; 6][..], &["ok"]].concat());
    assert_eq!(asks.map(|path| world.exists(path)), [false; 6]);
    world.turn(&[], [bash("echo > ~/cache/y")]);
    assert!(world.exists("out/cache/x") && world.exists("out/cache/y"));
}

#[test]
fn long_output_can_be_read_and_searched_where_it_was_spilled() {
    let model = Model::respond(|request| {
        let spilled = || {
            request.texts("tool")[0]
                .split([' ', ']'])
                .find(|word| word.ends_with(".txt"))
                .unwrap()
        };
        match request.texts("tool").len() {
            0 => bash("seq 100000"),
            1 => Reply::call(
                "read",
                json!({"path": spilled(), "offset": 54321, "limit": 1}),
            )
            .and_call("grep", json!({"path": spilled(), "pattern": "^54321$"})),
            _ => Reply::text("Done."),
        }
    });
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]).ok();
    let results = world.results();
    assert_eq!(codes(&results), ["ok"; 3], "{:?}", &results[1..]);
    assert!(
        results[1..]
            .iter()
            .all(|result| result.text.contains("54321"))
    );
}

#[test]
fn the_mode_switches_in_mid_session_and_the_model_is_told() {
    let world = World::new();
    world.turn(&[], [write("a")]);
    let idle = Model::script([]);
    let switch = |mode: &str| {
        world
            .spawn_with(
                &idle,
                &["run", "--resume", "last", &format!("/mode {mode}")],
            )
            .wait()
    };
    assert!(switch("nope").fails(2).contains("read-only, ask"));
    switch("read-only").ok();
    assert_eq!(
        world.data("session/set"),
        [json!({"key": "permissions.mode", "value": "read-only"})]
    );
    world.turn(&["--resume", "last"], [write("b")]);
    let told = world.data("user/message");
    assert!(told.iter().any(|message| {
        message["text"]
            .as_str()
            .unwrap()
            .starts_with("Permissions: read-only")
    }));
    assert_eq!(world.data("request/header").len(), 1);
    world.turn(
        &[
            "--resume",
            "last",
            "--set",
            "permissions.mode=workspace-write",
        ],
        [write("c")],
    );
    assert_eq!(
        ["a", "b", "c"].map(|file| world.exists(file)),
        [true, false, true]
    );
}

#[test]
fn an_approval_carries_the_diff_and_a_rejection_its_message() {
    let world = World::new();
    world.config("permissions.mode = 'ask'");
    let decisions = [
        json!({"decision": "once"}),
        json!({"decision": "reject", "message": "Use tabs."}),
    ];
    let (world, asked) = decide(world, vec![write("a"), bash("touch 'b c'")], &decisions);
    assert!(asked[0]["diff"].as_str().unwrap().contains("+new\n"));
    assert_eq!(asked[1]["command"], "touch 'b c'");
    assert_eq!((world.exists("a"), world.exists("b c")), (true, false));
    assert!(world.results()[1].text.contains("Use tabs."));
}

#[test]
fn rules_last_for_the_session_or_until_removed() {
    let world = World::new();
    world.config("permissions.mode = 'ask'");
    let replies = vec![
        bash("echo 1"),
        bash("echo 2"),
        bash("cd ."),
        bash("cd . && echo 3"),
        bash("cd . && touch y"),
    ];
    let decisions = ["session", "always", "reject"].map(|decision| json!({"decision": decision}));
    let (world, asked) = decide(world, replies, &decisions);
    let rules: Vec<_> = asked
        .iter()
        .map(|asked| asked["rules"][0].as_str().unwrap())
        .collect();
    assert_eq!(rules, ["run echo *", "run cd *", "run touch y"]);
    assert!(!world.exists("y"));

    assert_eq!(
        codes(&world.turn(&["--resume", "last"], [bash("echo 4")]))[5],
        "ok"
    );
    assert_eq!(
        codes(&world.turn(&[], [bash("echo 5"), bash("cd /")])),
        ["TOOL_DENIED", "ok"]
    );
    assert_eq!(world.run(&["rules"]).ok().trim(), "1  run cd *");
    world.run(&["rules", "--remove", "2"]).fails(2);
    world.run(&["rules", "--remove", "1"]).ok();
    assert_eq!(codes(&world.turn(&[], [bash("cd /")])), ["TOOL_DENIED"]);
}

#[test]
fn no_rule_lets_a_command_out_of_the_sandbox() {
    let world = World::new();
    world.config("permissions.allow = ['run touch *']");
    let escalate = Reply::call("bash", json!({"command": "touch a", "escalate": "please"}));
    world.turn(&[], [escalate]);
    world.turn(&["--set", "sandbox.backend=none"], [bash("touch a")]);
    assert!(!world.exists("a"));
    assert!(world.data("approval/asked")[0].get("rules").is_none());
}

#[test]
fn under_landlock_commands_ask_until_the_user_accepts_it() {
    let world = World::new();
    world.config("sandbox.backend = 'landlock'");
    let (world, asked) = decide(
        world,
        vec![bash("touch a"), bash("echo > b")],
        &[json!({"decision": "always"})],
    );
    assert_eq!(asked.len(), 1);
    world.turn(&[], [bash("touch c")]);
    assert_eq!(["a", "b", "c"].map(|file| world.exists(file)), [true; 3]);
}

#[test]
fn a_looping_model_is_reminded_and_then_stopped() {
    let model = Model::respond(|_| Reply::call("glob", json!({"pattern": "*"})));
    let world = World::new().with_model(&model);
    assert!(
        world
            .run(&["run", "Go."])
            .fails(1)
            .contains("repeated itself")
    );
    assert_eq!(model.requests().len(), 8);
    let reminded = |number| model.request(number).body.contains("You are repeating");
    assert_eq!((reminded(3), reminded(4)), (false, true));
    assert_eq!(world.data("turn/end")[0]["reason"], "blocked");
}
