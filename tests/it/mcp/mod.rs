//! The MCP client against a scripted server with faults. `reference` has the official servers.

mod reference;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::{Gate, Model, Reply, Request, World, repository, wait_until};

fn script() -> String {
    repository()
        .join("tests/it/mcp/server.py")
        .display()
        .to_string()
}

/// The table of a scripted server that is named after its mode.
fn table(mode: &str) -> String {
    format!(
        "[mcp.servers.{mode}]\ncommand = 'python3'\nargs = ['{}', '{mode}']\n",
        script()
    )
}

fn world(config: &str) -> World {
    let world = World::new();
    world.config(config);
    world
}

pub fn notices(world: &World) -> String {
    String::from_iter(
        world
            .data("notice")
            .iter()
            .map(|it| format!("{}\n", it["text"].as_str().unwrap())),
    )
}

fn heard(world: &World, mode: &str, start: &str) -> Vec<String> {
    let log = std::fs::read_to_string(world.path(format!("{mode}.log"))).unwrap_or_default();
    Vec::from_iter(
        log.lines()
            .filter_map(|it| Some(it.strip_prefix(start)?.trim().into())),
    )
}

fn call(name: &str) -> Reply {
    Reply::call(name, json!({}))
}

/// Takes idle steps until `tool` is on offer, as a busy machine may start a server late, and then
/// gives the replies.
fn once_offered(tool: &'static str, replies: impl IntoIterator<Item = Reply>) -> Model {
    let replies = std::sync::Mutex::new((false, Vec::from_iter(replies).into_iter()));
    Model::respond(move |request| {
        let mut replies = replies.lock().unwrap();
        replies.0 |= request.tool_names().contains(&tool);
        if replies.0 {
            return replies.1.next().unwrap_or_else(|| Reply::text("Done."));
        }
        idle(request)
    })
}

/// A step that only lets time pass.
fn idle(request: &Request) -> Reply {
    assert!(request.number < 200, "what the test waits for never came");
    let pattern = format!("idle{}", request.number);
    Reply::call("glob", json!({"pattern": pattern})).and_pause(Duration::from_millis(200))
}

/// The results of the calls to servers.
fn turn(world: &World, model: &Model, options: &[&str]) -> Vec<belay_protocol::ToolResult> {
    world
        .spawn_with(model, &[&["run", "Go."], options].concat())
        .wait()
        .ok();
    let calls = world.data("tool/call").into_iter().zip(world.results());
    Vec::from_iter(calls.filter(|it| it.0["name"] != "glob").map(|it| it.1))
}

const APPROVE: &[&str] = &["--approve", "all"];

#[test]
fn odd_names_schemas_and_a_banner_cost_only_a_notice() {
    let world = world(&table("odd"));
    let offer = || {
        let model = once_offered("mcp__odd__bare", []);
        turn(&world, &model, &[]);
        let last = model.requests().pop().unwrap();
        let ours = last
            .tools()
            .filter(|it| it["name"].as_str().unwrap().starts_with("mcp__"));
        Vec::from_iter(ours.cloned())
    };
    let tools = offer();
    assert_eq!((tools.len(), &tools), (6, &offer()));
    let either = tools
        .iter()
        .find(|it| it["name"] == "mcp__odd__either")
        .unwrap();
    let string = json!({"type": "string"});
    assert_eq!(
        either["parameters"],
        json!({"type": "object", "properties": {"id": string, "name": string}})
    );
    let told = notices(&world);
    for words in [
        "Welcome to the odd",
        "`either` is adapted",
        "`scalar` is left out",
    ] {
        assert_eq!(told.matches(words).count(), 1, "{told}");
    }
    let calls = tools.iter().map(|it| call(it["name"].as_str().unwrap()));
    turn(&world, &once_offered("mcp__odd__bare", calls), APPROVE);
    let mut called = heard(&world, "odd", "tools/call");
    called.sort();
    assert_eq!(
        called,
        [
            "a.b",
            "a_b",
            "bare",
            "either",
            &"x".repeat(65),
            &"x".repeat(66)
        ]
    );
}

#[test]
fn slow_broken_and_flooding_servers_hold_up_nothing() {
    let tables = ["slow", "broken", "flood", "good"].map(table).concat();
    let world = world(&format!(
        "{tables}[mcp.servers.absent]\ncommand = './absent'"
    ));
    let first = once_offered("mcp__good__look", [call("mcp__good__look")]);
    assert_eq!(turn(&world, &first, APPROVE)[0].text, "ran look");
    assert!(notices(&world).contains("`slow` is still starting"));

    // The model takes idle steps until the test has seen all that it waits for.
    let seen = Arc::new(AtomicBool::new(false));
    let done = seen.clone();
    let model = Model::respond(move |request| {
        match done.load(SeqCst) && request.tool_names().contains(&"mcp__slow__look") {
            true => Reply::text("Done."),
            false => idle(request),
        }
    });
    std::fs::remove_file(world.path("flood.log")).unwrap();
    let run = world.spawn_with(&model, &["run", "Go."]);
    assert!(!model.request(1).tool_names().contains(&"mcp__slow__look"));
    world.write("go", "");
    let expected = [
        "`slow` is connected",
        "exit 1: no database",
        "flooded",
        "`./absent` did not start",
    ];
    wait_until("the notices", || {
        expected.iter().all(|it| run.stderr().contains(it))
    });
    wait_until("a restart", || heard(&world, "flood", "start").len() > 1);
    seen.store(true, SeqCst);
    run.wait().ok();
    let told = notices(&world);
    for words in expected {
        assert_eq!(told.matches(words).count(), 1, "{words}: {told}");
    }
}

#[test]
fn a_call_is_sent_once_whatever_becomes_of_it() {
    let world = world(&table("s"));
    // Only this run has a short limit, which a busy machine would miss in calls that are answered.
    let gate = Gate::default();
    let model = once_offered(
        "mcp__s__hang",
        [call("mcp__s__hang"), Reply::text("Done.").held(&gate)],
    );
    let limit = ["run", "Go.", "--set", "mcp.servers.s.timeout_ms=200"];
    let run = world.spawn_with(&model, &[&limit, APPROVE].concat());
    wait_until("the cancel", || {
        !heard(&world, "s", "notifications/cancelled").is_empty()
    });
    gate.open();
    run.wait().ok();
    assert_eq!(
        world.results().pop().unwrap().code.as_deref(),
        Some("TOOL_TIMEOUT")
    );

    let meet = Reply::calls([("mcp__s__meet", json!({})), ("mcp__s__meet", json!({}))]);
    let replies = ["die", "long"].map(|it| call(&format!("mcp__s__{it}")));
    let results = turn(
        &world,
        &once_offered("mcp__s__die", replies.into_iter().chain([meet])),
        APPROVE,
    );
    let codes = Vec::from_iter(results.iter().map(|it| it.code.as_deref()));
    assert_eq!(
        codes,
        [Some("TOOL_OUTCOME_UNKNOWN"), None, None, None],
        "{results:?}"
    );
    assert!(results[1].text.len() < 31_000 && results[1].text.contains("bytes omitted"));
    assert_eq!(
        heard(&world, "s", "tools/call"),
        ["hang", "die", "long", "meet", "meet"]
    );
    assert_eq!(heard(&world, "s", "notifications/cancelled").len(), 1);
    assert_eq!(heard(&world, "s", "start").len(), 3);
}

#[test]
fn sessions_share_a_server_that_hears_cancels_and_ends_with_its_table_or_belay() {
    let model = once_offered("mcp__s__hang", [call("mcp__s__hang"), call("mcp__s__hang")]);
    let config = format!("permissions.mode = 'full'\n{}", table("s"));
    let world = world(&config).with_model(&model);
    let mut lsp = Lsp::start(&world);
    for count in [1, 2] {
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        wait_until("the call", || {
            heard(&world, "s", "tools/call").len() == count
        });
        lsp.notify("agent/cancel", json!({"sessionId": session}));
        lsp.event(&session, "turn/end");
        wait_until("the cancel", || {
            heard(&world, "s", "notifications/cancelled").len() == count
        });
    }
    let ends = |count: usize| {
        let started = heard(&world, "s", "start");
        assert_eq!(started.len(), count);
        let pid = rustix::process::Pid::from_raw(started[count - 1].parse().unwrap()).unwrap();
        move || {
            wait_until("its end", || {
                rustix::process::test_kill_process(pid).is_err()
            })
        }
    };
    let first = ends(1);
    world.config(&format!("{config}timeout_ms = 9000"));
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    lsp.event(&session, "turn/end");
    first();
    wait_until("the new server", || heard(&world, "s", "start").len() == 2);
    lsp.kill();
    ends(2)();
}

#[test]
fn tools_ask_unless_a_rule_allows_them_and_only_marked_ones_run_read_only() {
    let world = world(&table("s"));
    for (set, expected) in [
        (&[][..], [false, false]),
        (
            &["permissions.allow=['tool mcp__s__change']"],
            [true, false],
        ),
        (&["permissions.allow=['tool mcp__s__*']"], [true, true]),
        (&["permissions.mode=read-only"], [false, false]),
        (
            &[
                "permissions.mode=read-only",
                "permissions.allow=['tool mcp__s__*']",
            ],
            [false, true],
        ),
    ] {
        let model = once_offered(
            "mcp__s__look",
            [call("mcp__s__change"), call("mcp__s__look")],
        );
        let options = Vec::from_iter(set.iter().flat_map(|it| ["--set", *it]));
        let ran = Vec::from_iter(
            turn(&world, &model, &options)
                .iter()
                .map(|it| it.code.is_none()),
        );
        assert_eq!(ran, expected, "{set:?}");
    }
    assert_eq!(
        heard(&world, "s", "tools/call"),
        ["change", "change", "look", "look"]
    );
    let model = once_offered("mcp__s__look", [call("mcp__s__change")]);
    world
        .spawn_with(&model, &["run", "/mcp allow s"])
        .wait()
        .ok();
    assert_eq!(turn(&world, &model, &[])[0].text, "ran change");
}

#[test]
fn a_server_is_confined_if_its_table_asks() {
    let world = world(&(table("s") + "sandbox = true"));
    let run = |options: &[&str]| {
        let model = once_offered("mcp__s__change", [call("mcp__s__change")]);
        assert_eq!(
            turn(&world, &model, &[APPROVE, options].concat())[0].text,
            "ran change"
        );
        world.home.join("outside").exists()
    };
    if !crate::shell::sandboxed().is_empty() {
        // The sandbox has a /tmp of its own, which may hide the checkout.
        world.write("server.py", std::fs::read(script()).unwrap());
        assert!(!run(&["--set", "mcp.servers.s.args=['server.py', 's']"]));
    }
    assert!(run(&["--set", "mcp.servers.s.sandbox=false"]));
}

#[test]
fn many_tools_are_found_by_search_and_stay_and_changed_lists_are_followed() {
    let world = world(&table("many"));
    let search = Reply::call("mcp_search", json!({"query": "weather forecasts"}));
    let model = once_offered("mcp_search", [search, call("mcp__many__forecast_weather")]);
    assert_eq!(
        turn(&world, &model, APPROVE)[1].text,
        "ran forecast_weather"
    );
    let resumed = once_offered("mcp_search", []);
    turn(&world, &resumed, &["--resume", "last"]);
    let last = resumed.requests().pop().unwrap();
    let ours = Vec::from_iter(
        last.tool_names()
            .into_iter()
            .filter(|it| it.starts_with("mcp")),
    );
    assert_eq!(ours, ["mcp__many__forecast_weather", "mcp_search"]);

    world.config(&table("s"));
    let model = Model::respond(|request| match request.tool_names() {
        names if names.contains(&"mcp__s__grown") => Reply::text("Done."),
        _ => Reply::call("mcp__s__grow", json!({"n": request.number}))
            .and_pause(Duration::from_millis(100)),
    });
    turn(&world, &model, APPROVE);
    assert!(!model.request(1).tool_names().contains(&"mcp__s__grown"));
}

#[test]
fn mcp_json_needs_trust_and_its_secrets_stay_out_of_sight() {
    let (token, key) = ("token-of-the-test-0123456789", "provider-key-0123456789");
    let world = World::new()
        .with_env("GIVEN", token)
        .with_env("OPENAI_API_KEY", key);
    let servers = json!({
        "s": {
            "type": "stdio",
            "command": "${PYTHON:-python3}",
            "args": [script(), "s", "DB_TOKEN", "OPENAI_API_KEY", "PORT"],
            "env": {"DB_TOKEN": "${GIVEN}", "PORT": 5432, "API_KEY": "written-in-the-file"},
        },
        "needy": {"command": "${NOT_SET}"},
        "off": {"command": "python3", "args": [script(), "off"], "disabled": true},
    });
    let text = serde_json::to_string_pretty(&json!({"mcpServers": servers})).unwrap();
    world.write(
        ".mcp.json",
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    world.turn(&[], []);
    assert!(notices(&world).contains(".mcp.json") && !world.exists("s.log"));

    world.run(&["trust"]).ok();
    let results = turn(
        &world,
        &once_offered("mcp__s__env", [call("mcp__s__env")]),
        APPROVE,
    );
    assert!(results[0].text.ends_with("] unset 5432"), "{results:?}");
    assert!(notices(&world).contains("NOT_SET is not set") && !world.exists("off.log"));
    for args in [
        &["log", "last", "--json"][..],
        &["config"],
        &["config", "--json"],
    ] {
        let shown = world.run(args).ok();
        assert!(
            !shown.contains(token) && !shown.contains("written-in"),
            "{args:?}"
        );
    }
    let doctor = |options: &[&str]| {
        let model = Model::respond(|_| Reply::text("Hi."));
        let report = world
            .spawn_with(&model, &[&["doctor", "--json"], options].concat())
            .wait();
        let report: Value = serde_json::from_str(&report.stdout).unwrap();
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|it| it["name"] == "mcp s").unwrap()["text"].to_string()
    };
    assert!(doctor(&[]).contains("configured") && heard(&world, "s", "start").len() == 1);
    assert!(doctor(&["--online"]).contains("connected, with 8 tools"));
}

#[test]
fn a_script_gets_the_type_and_the_structured_content_of_a_result() {
    let world = world(&table("typed"));
    let code = json!({"code": "return (await tools.mcp__typed__count()).total"});
    let model = once_offered("mcp__typed__count", [Reply::call("run_code", code)]);
    turn(
        &world,
        &model,
        &["--set", "tools.presentation=both", "--approve", "all"],
    );
    let last = model.requests().pop().unwrap();
    assert_eq!(last.texts("tool").pop(), Some("3"));
    assert!(
        last.body.contains("Promise<{total: string}>"),
        "{}",
        last.body
    );
}

#[test]
fn secrets_in_arguments_and_addresses_are_hidden_and_masked() {
    let secrets = ["a", "b", "c", "d", "e", "f"].map(|it| it.repeat(20));
    let [a, b, c, d, e, f] = &secrets;
    let world = world(&format!(
        "[mcp.servers.one]\ncommand = 'true'\nargs = ['--api-key', '{a}', '--token={b}', \
         'db://me:{c}@db/x', '--header', 'Authorization: Bearer {d}', '--name', 'plain']\n\
         [mcp.servers.two]\nenabled = false\nurl = 'http://me:{e}@db.invalid/'\n\
         [mcp.servers.three]\ncommand = 'true'\nargs = ['db://db/x?key={f}']"
    ));
    let shown = world.run(&["config"]).ok();
    assert!(shown.contains("plain"), "{shown}");
    world.write("notes", [a, b, c, d, f].map(String::as_str).join(" "));
    let read = world.call("read", json!({"path": "notes"})).text;
    assert_eq!(read.matches("[masked-key:").count(), 5, "{read}");
    assert!(secrets.iter().all(|it| !shown.contains(it)), "{shown}");
}
