//! Subagents: delegation, the background, rights, the links in the log, and private copies.

mod copies;
mod linked;
mod rights;

use std::collections::HashMap;
use std::sync::{Arc, Barrier};

use belay_protocol::{Body, ToolResult};
use serde_json::{Value, json};

use crate::support::lsp::{Lsp, events_in};
use crate::support::*;

/// Who a request is from, by its latest message that begins with `Task`, and how often it has been answered since.
fn place(request: &Request) -> (String, usize) {
    let mut answers = 0;
    for message in request.messages().iter().rev() {
        answers += usize::from(message["role"] == "assistant");
        let lines = message["content"].as_str().unwrap_or_default().lines();
        let task = lines.rev().find(|it| it.starts_with("Task"));
        if let Some(task) = task.filter(|_| message["role"] == "user") {
            return (task.into(), answers);
        }
    }
    panic!("no task in {}", request.body)
}

/// Each task has its own replies. After the last, it answers `TASK done.`
fn cast<const N: usize>(scripts: [(&str, Vec<Reply>); N]) -> Model {
    let scripts: HashMap<String, _> = scripts.map(|(task, it)| (task.into(), it)).into();
    Model::respond(move |request| {
        let (task, answers) = place(request);
        let reply = scripts.get(&task).and_then(|it| it.get(answers)).cloned();
        reply.unwrap_or_else(|| Reply::text(&format!("{task} done.")))
    })
}

/// Waits for the request that a task makes after so many answers.
fn request_of(model: &Model, task: &str, answers: usize) -> Request {
    let wanted = |it: &Request| place(it) == (task.into(), answers);
    wait_for(task, || model.requests().into_iter().find(wanted))
}

fn delegate(arguments: Value) -> Reply {
    Reply::call("subagent", arguments)
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call(
        "edit",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

fn children(world: &World, session: &str) -> Vec<String> {
    let started = world
        .events_of(session)
        .into_iter()
        .filter_map(|it| match it.body {
            Body::SubagentStart(start) => Some(start.session?.0),
            _ => None,
        });
    started.collect()
}

fn results_of(world: &World, session: &str) -> Vec<ToolResult> {
    let results = world
        .events_of(session)
        .into_iter()
        .filter_map(|it| match it.body {
            Body::ToolResult(result) => Some(result),
            _ => None,
        });
    results.collect()
}

/// Waits for an event of this type whose data contains `text`.
#[track_caller]
fn heard(lsp: &mut Lsp, session: &str, kind: &str, text: &str) -> Value {
    let fits = |it: &&Value| it["type"] == kind && it["data"].to_string().contains(text);
    lsp.find(text, |message| {
        events_in(message, session).iter().find(fits).cloned()
    })
}

#[test]
fn a_child_starts_fresh_or_forked_and_its_report_is_the_result() {
    let calls = [
        json!({"prompt": "Task A"}),
        json!({"prompt": "Task B", "fork": true}),
    ];
    let model = cast([
        (
            "Task P",
            vec![Reply::calls(calls.map(|it| ("subagent", it)))],
        ),
        (
            "Task A",
            vec![Reply::call("read", json!({"path": "a.txt"}))],
        ),
    ]);
    let world = World::new().with_model(&model);
    world.write("a.txt", "only the child reads this\n");
    let run = world.run(&["run", "Task P"]);
    assert!(run.stderr.contains(": read a.txt"), "{}", run.stderr);
    assert_eq!(run.ok(), "Task P done.\n");

    let last = request_of(&model, "Task P", 1);
    assert_eq!(last.texts("tool"), ["Task A done.", "Task B done."]);
    assert!(!last.body.contains("only the child"));
    assert!(
        request_of(&model, "Task A", 1)
            .body
            .contains("only the child")
    );
    assert!(!request_of(&model, "Task A", 0).body.contains("Task P"));
    let (first, fork) = (model.request(1), request_of(&model, "Task B", 0));
    assert!(
        fork.messages().starts_with(first.messages()),
        "{}",
        fork.body
    );
    assert_eq!(fork.json["tools"], first.json["tools"]);
    let tool = first
        .tools()
        .find(|it| it.to_string().contains("\"subagent\""));
    assert!(tool.unwrap().to_string().len() < 900);

    let totals = &world.data("turn/end")[0]["totals"]["turn"];
    assert_eq!(
        (&totals["requests"], &totals["inputTokens"]),
        (&json!(5), &json!(500))
    );
    assert_eq!(world.run(&["sessions", "--json"]).ok().lines().count(), 1);
    assert!(
        world
            .run(&["replay", "last"])
            .ok()
            .contains("2 steps, 2 subagents")
    );
}

#[test]
fn more_children_than_the_pool_holds_are_at_work_at_once() {
    const COUNT: usize = 30;
    let together = Arc::new(Barrier::new(COUNT));
    let model = Model::respond(move |request| match place(request) {
        (task, 0) if task == "Task P" => {
            Reply::calls((0..COUNT).map(|n| ("subagent", json!({"prompt": format!("Task {n}")}))))
        }
        (task, 0) => {
            together.wait();
            Reply::text(&task)
        }
        _ => Reply::text("Done."),
    });
    let world = World::new().with_model(&model);
    world.run(&["run", "Task P"]).ok();
    let reports = Vec::from_iter(world.results().into_iter().map(|it| it.text));
    assert_eq!(
        reports,
        Vec::from_iter((0..COUNT).map(|n| format!("Task {n}")))
    );
}

#[test]
fn bad_calls_and_failed_children_say_why() {
    let bad = [
        (json!({"prompt": " "}), "Give a `prompt`"),
        (
            json!({"prompt": "Task A", "agent": "scot"}),
            "choose from: scout (Only looks)",
        ),
        (json!({"id": 7}), "No subagent 7"),
        (json!({"prompt": "Task Refused"}), "no such thing"),
        (
            json!({"prompt": "Task A", "agent": "", "id": 0, "fork": false}),
            "Task A done.",
        ),
    ];
    let model = cast([
        (
            "Task P",
            vec![Reply::calls(
                bad.iter().map(|it| ("subagent", it.0.clone())),
            )],
        ),
        ("Task Refused", vec![Reply::error(400, "no such thing")]),
    ]);
    let world = World::new().with_model(&model);
    world.config("[presets.scout]\ndescription = 'Only looks'");
    world.run(&["run", "Task P"]).ok();
    assert!(model.request(1).body.contains("scout (Only looks)"));
    for (result, (_, wanted)) in world.results().iter().zip(bad) {
        assert!(result.text.contains(wanted), "{}", result.text);
    }
}

#[test]
fn a_run_waits_for_background_children_which_the_model_steers_and_cancels() {
    let [a, b, c] = [(); 3].map(|()| Gate::default());
    let start = |task: &str| delegate(json!({"prompt": task, "background": true}));
    let parent = vec![
        start("Task A"),
        start("Task B"),
        start("Task C"),
        delegate(json!({"id": 1, "prompt": "Be brief."})),
        delegate(json!({"id": 2, "cancel": true})),
        delegate(json!({"id": 1})),
        Reply::text("I will wait."),
    ];
    let model = cast([
        ("Task P", parent),
        ("Task A", vec![Reply::text("At length.").held(&a)]),
        ("Task B", vec![Reply::text("Never.").held(&b)]),
        ("Task C", vec![Reply::text("Late news.").held(&c)]),
    ]);
    let world = World::new().with_model(&model);
    let run = world.spawn(&["run", "Task P"]);
    request_of(&model, "Task P", 5);
    a.open();
    wait_until("the wait", || {
        run.stderr().contains("Waiting for 1 subagent")
    });
    c.open();
    run.wait().ok();
    b.open();

    assert!(request_of(&model, "Task A", 1).body.contains("Be brief."));
    let results = world.results();
    assert!(
        results[4].text.contains("it was cancelled"),
        "{}",
        results[4].text
    );
    assert_eq!(results[5].text, "Task A done.");
    let told = request_of(&model, "Task P", 7).texts("user").join("\n");
    assert!(
        told.contains("Subagent 3 (Task C) is done.\nLate news."),
        "{told}"
    );
    assert!(!told.contains("Subagent 2"), "{told}");
}

#[test]
fn an_interrupted_run_cancels_all_its_children_and_the_resumed_one_is_told() {
    let gate = Gate::default();
    let calls = [
        json!({"prompt": "Task A", "background": true}),
        json!({"prompt": "Task B"}),
    ];
    let held = || Reply::text("Never.").held(&gate);
    let model = cast([
        (
            "Task P",
            vec![Reply::calls(calls.map(|it| ("subagent", it)))],
        ),
        ("Task A", vec![write("a.txt", "half\n"), held()]),
        ("Task B", vec![held()]),
    ]);
    let world = World::new().with_model(&model);
    let run = world.spawn(&["run", "Task P"]);
    request_of(&model, "Task A", 1);
    request_of(&model, "Task B", 0);
    let said = run.interrupt().fails(130);
    assert!(said.contains("(Task A) with this run"), "{said}");
    gate.open();
    assert_eq!(world.results()[1].code.as_deref(), Some("TOOL_CANCELLED"));
    world.run(&["run", "--resume", "last", "Task Q"]).ok();
    let told = request_of(&model, "Task Q", 0).texts("user").join("\n");
    assert!(
        told.contains("has stopped") && told.contains("It changed: a.txt."),
        "{told}"
    );
}

#[test]
fn a_background_child_outlives_a_cancelled_turn_and_obeys_the_user() {
    let (a, b) = (Gate::default(), Gate::default());
    let start = |task: &str| delegate(json!({"prompt": task, "background": true}));
    let model = cast([
        ("Task P", vec![start("Task A"), start("Task B")]),
        ("Task A", vec![write("a.txt", "a\n").held(&a)]),
        ("Task B", vec![Reply::text("Never.").held(&b)]),
    ]);
    let world = World::new().with_model(&model);
    world.config("permissions.mode = 'ask'");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Task P");
    heard(&mut lsp, &session, "notice", "Waiting for 2");
    a.open();
    let first = lsp.event(&session, "approval/asked")["seq"].clone();
    lsp.notify("agent/cancel", json!({"sessionId": session}));
    let is_new = |it: &&Value| it["type"] == "approval/asked" && it["seq"] != first;
    let again = lsp.find("the question again", |it| {
        events_in(it, &session).iter().find(is_new).cloned()
    });

    lsp.say("followUp", &session, "/subagents");
    heard(
        &mut lsp,
        &session,
        "notice",
        "subagent 1 (Task A) write a.txt",
    );
    lsp.say("followUp", &session, "/subagents steer 1 Mind the gap.");
    lsp.say("followUp", &session, "/subagents cancel 2");
    heard(&mut lsp, &session, "notice", "(Task B) has stopped");
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": again["seq"], "decision": "once"}),
    );
    heard(&mut lsp, &session, "notice", "(Task A) is done");
    b.open();
    assert_eq!(world.read("a.txt"), "a\n");
    assert!(
        request_of(&model, "Task A", 1)
            .body
            .contains("Mind the gap.")
    );
    assert_eq!(world.data("turn/start").len(), 1);
}

#[test]
fn a_script_gets_the_reports_of_more_children_than_the_pool_holds() {
    let together = Arc::new(Barrier::new(12));
    let code = "const all = Array.from({length: 12}, (_, n) => tools.subagent({prompt: `Task ${n}`, fork: n == 3}));
        return (await Promise.all(all)).map(it => it.session && it.report).join()";
    let model = Model::respond(move |request| match place(request) {
        (task, 0) if task == "Task P" => Reply::call("run_code", json!({"code": code})),
        (task, 0) => {
            together.wait();
            Reply::text(&task[5..])
        }
        _ => Reply::text("Done."),
    });
    let world = World::new().with_model(&model);
    world.config("tools.presentation = 'both'");
    world.run(&["run", "Task P"]).ok();
    let last = request_of(&model, "Task P", 1);
    assert!(
        last.texts("tool")[0].contains("0,1,2,3,4,5,6,7,8,9,10,11"),
        "{}",
        last.body
    );
}
