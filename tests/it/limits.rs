//! Retries, deadlines, the fallback model, the request cap and budgets, against the real binary.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::{Gate, Model, Reply, World, delta, wait_until};

fn world(model: &Model, config: &str) -> World {
    let world = World::new().with_model(model);
    world.config(config);
    world
}

fn column(world: &World, kind: &str, field: &str) -> Vec<Value> {
    Vec::from_iter(world.data(kind).iter().map(|data| data[field].clone()))
}

fn glob() -> Reply {
    Reply::call("glob", json!({"pattern": "*"}))
}

/// Sends `bytes` every 20 ms.
fn drip(reply: Reply, bytes: &str, times: usize) -> Reply {
    (0..times).fold(reply, |reply, _| {
        reply.and_bytes(bytes).and_pause(Duration::from_millis(20))
    })
}

#[test]
fn retries_back_off_are_shown_and_come_to_an_end() {
    let model = Model::respond(|_| Reply::error(503, "busy"));
    let world = world(&model, "retry = { times = 3, delay_ms = 100 }");
    let stderr = world.run(&["run", "Go."]).fails(1);
    assert_eq!(model.requests().len(), 4);
    let waits = ["1 of 3 in 0.1 s", "2 of 3 in 0.2 s", "3 of 3 in 0.4 s"];
    for (line, wait) in stderr.lines().zip(waits) {
        assert!(line.contains("busy") && line.contains(wait), "{stderr}");
    }
    assert_eq!(stderr.lines().count(), 4, "{stderr}");
}

#[test]
fn the_wait_for_a_retry_can_be_cancelled() {
    let busy = Reply::error(429, "slow down").header("retry-after", "290");
    let model = Model::script([busy, Reply::text("Done.")]);
    let world = world(&model, "");
    let run = world.spawn(&["run", "Go."]);
    wait_until("the wait", || run.stderr().contains("1 of 5 in 290.0 s"));
    run.interrupt().fails(130);
    assert_eq!(model.requests().len(), 1);
    assert_eq!(world.run(&["run", "--resume", "last"]).ok(), "Done.\n");
}

#[test]
fn a_server_that_has_answered_is_worth_a_retry_when_it_is_gone() {
    let model = Model::script([Reply::text("Here.")]);
    let world = world(&model, "retry = { times = 2, delay_ms = 1 }");
    let url = model.url();
    let address = url.trim_start_matches("http://").trim_end_matches("/v1");
    // While a connection to the port is open, no other test's server is given it.
    let _reserved = std::net::TcpStream::connect(address).unwrap();
    world.run(&["run", "Hello."]).ok();
    drop(model);
    wait_until("the port to close", || {
        std::net::TcpStream::connect(address).is_err()
    });

    world.run(&["run", "--resume", "last", "Again."]).fails(1);
    assert_eq!(column(&world, "request/failed", "kind"), ["unreachable"; 3]);
    let stderr = world.run(&["run", "A new session."]).fails(1);
    assert_eq!(column(&world, "request/failed", "kind"), ["unreachable"]);
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
}

#[test]
fn silence_and_keep_alives_miss_a_deadline() {
    let never = Gate::default();
    let write = || Reply::call("write", json!({"path": "a", "content": ""}));
    let empty = delta(json!({"role": "assistant", "content": "", "reasoning": ""}));
    for (key, stalled) in [
        ("first_token_ms", write().held(&never)),
        ("first_token_ms", drip(Reply::empty(), ": alive\n\n", 4000)),
        ("first_token_ms", drip(Reply::empty(), &empty, 4000)),
        ("idle_ms", write().and_wait(&never)),
        ("idle_ms", drip(Reply::text("So"), ": alive\n\n", 4000)),
    ] {
        let model = Model::respond(move |request| match request.number {
            1 => stalled.clone(),
            _ => Reply::text("Done."),
        });
        let world = world(&model, &format!("deadlines.{key} = 500"));
        assert!(world.run(&["run", "Go."]).ok().ends_with("Done.\n"));
        let failed = column(&world, "request/failed", "message");
        assert!(failed[0].to_string().contains(key), "{failed:?}");
        assert!(!world.exists("a"));
    }
    never.open();
}

#[test]
fn reasoning_and_fragments_of_a_call_are_not_idle() {
    let fragment = |function| delta(json!({"tool_calls": [{"index": 0, "function": function}]}));
    let reply = drip(Reply::empty(), &delta(json!({"reasoning": "hm "})), 120).and_bytes(fragment(
        json!({"name": "write", "arguments": r#"{"path":"a","content":""#}),
    ));
    let reply = drip(reply, &fragment(json!({"arguments": "x"})), 120)
        .and_bytes(fragment(json!({"arguments": r#""}"#})));
    let model = Model::script([reply, Reply::text("Done.")]);
    let world = world(&model, "deadlines.idle_ms = 2000");
    world.run(&["run", "Go."]).ok();
    assert_eq!(world.read("a"), "x".repeat(120));
}

const FALLBACK: &str = "retry = { times = 1, delay_ms = 1 }\nfallback.model = 'spare'";

fn models(model: &Model) -> Vec<Value> {
    Vec::from_iter(model.requests().iter().map(|it| it.json["model"].clone()))
}

#[test]
fn the_fallback_finishes_the_turn_with_retries_of_its_own() {
    let (busy, done) = (|| Reply::error(503, "busy"), || Reply::text("Done."));
    let model = Model::script([busy(), busy(), busy(), glob(), done(), done()]);
    let world = world(&model, FALLBACK);
    let output = world.run(&["run", "Go."]);
    let why = "on spare for the rest of this turn, as scripted keeps failing";
    assert!(output.stderr.contains(why), "{output:?}");
    output.ok();
    assert_eq!(column(&world, "hook/decision", "reason")[1], why);
    let rebuilt = world.run(&["request", "last", "--step", "1"]).ok();
    assert_eq!(rebuilt, model.request(4).body);

    world.run(&["run", "--resume", "last", "More."]).ok();
    let used = [
        "scripted", "scripted", "spare", "spare", "spare", "scripted",
    ];
    assert_eq!(models(&model), used);
}

#[test]
fn a_fallback_that_fails_too_ends_the_turn() {
    let model = Model::respond(|_| Reply::error(402, "spent"));
    let stderr = world(&model, FALLBACK).run(&["run", "Go."]).fails(1);
    assert!(stderr.contains("spent"), "{stderr}");
    assert_eq!(models(&model), ["scripted", "spare"]);
}

#[test]
fn a_request_over_the_cap_waits_and_can_be_cancelled() {
    let gate = Gate::default();
    let model = Model::script([Reply::text("One.").held(&gate), Reply::text("Three.")]);
    let world = world(&model, "request-cap.at_once = 1");
    let mut lsp = Lsp::start(&world);
    let [one, two, three] = [(); 3].map(|()| lsp.new_session());
    lsp.say("followUp", &one, "First.");
    model.request(1);
    for (session, text) in [(&two, "Second."), (&three, "Third.")] {
        lsp.say("followUp", session, text);
        lsp.event(session, "request/start");
    }
    lsp.notify("agent/cancel", json!({"sessionId": two}));
    assert_eq!(lsp.event(&two, "turn/end")["data"]["reason"], "cancelled");
    assert_eq!(model.requests().len(), 1);
    gate.open();
    assert_eq!(lsp.event(&three, "turn/end")["data"]["reason"], "completed");
    assert!(model.request(2).body.contains("Third."));
}

#[test]
fn a_budget_ends_the_turn_between_steps_and_the_next_goes_on() {
    // Each reply counts 100 tokens in and 10 out, which here cost $0.20.
    let prices = "model.prices = { input = 1000, output = 10000 }";
    for (key, limit) in [("steps", "2"), ("tokens", "111"), ("dollars", "0.3")] {
        let model = Model::script([glob(), glob(), glob(), Reply::text("Done.")]);
        let world = world(&model, &format!("{prices}\nbudget.{key} = {limit}"));
        let stderr = world.run(&["run", "Go."]).fails(1);
        let says = stderr.contains(&format!("`budget.{key}`")) && stderr.contains("--resume");
        assert!(says, "{stderr}");
        assert_eq!((model.requests().len(), world.results().len()), (2, 2));
        // An answer in the last step that the budget allows completes the turn.
        assert_eq!(world.run(&["run", "--resume", "last"]).ok(), "Done.\n");
        assert_eq!(
            column(&world, "turn/end", "reason"),
            ["blocked", "completed"]
        );
    }
}

#[test]
fn a_budget_that_cannot_be_measured_says_so_and_loses_nothing() {
    let call =
        json!([{"id": "a", "function": {"name": "glob", "arguments": r#"{"pattern":"*"}"#}}]);
    let uncounted = json!({"choices": [{"delta": {"tool_calls": call}, "finish_reason": "stop"}]});
    let model = Model::script([Reply::raw([crate::support::sse(&uncounted)])]);
    let world = world(&model, "budget.dollars = 1");
    let stderr = world.run(&["run", "The question."]).fails(1);
    assert!(
        stderr.contains("prices of scripted are not known"),
        "{stderr}"
    );
    assert!(model.requests().is_empty());

    world.config("budget.tokens = 1000");
    let stderr = world.run(&["run", "--resume", "last"]).fails(1);
    assert!(stderr.contains("reports no tokens"), "{stderr}");
    assert!(model.request(1).body.contains("The question."));
}

#[test]
fn a_limit_that_makes_no_sense_is_refused() {
    let model = Model::script([]);
    for setting in [
        "budget.steps=0",
        "budget.dollars=-1",
        "budget.tokens=many",
        "deadlines.idle_ms=0",
        "request-cap.at_once=0",
    ] {
        let stderr = world(&model, "")
            .run(&["run", "Go.", "--set", setting])
            .fails(2);
        assert!(
            stderr.contains(setting.split('=').next().unwrap()),
            "{stderr}"
        );
    }
}
