//! How the calls of one message overlap, and how messages reach a running turn.

use belay_protocol::InboxKind::{FollowUp, Inject, Steer};
use serde_json::{Value, json};

use crate::support::rig::{Rig, field, say};
use crate::support::{Model, Reply};

fn held(name: &str, shared: bool) -> (&'static str, Value) {
    (
        "probe",
        json!({"name": name, "shared": shared, "hold": true}),
    )
}

/// A model that calls a held `a`, and then only talks.
fn holding() -> Model {
    Model::respond(|request| match request.number {
        1 => Reply::calls([held("a", false)]),
        _ => Reply::text("Done."),
    })
}

/// What the user said in each request, without the context that plugins add.
fn heard(model: &Model) -> Vec<String> {
    let requests = model.requests();
    let said = requests.iter().map(|request| request.texts("user"));
    said.map(|texts| {
        texts
            .into_iter()
            .filter(|text| !text.contains(' '))
            .collect::<Vec<_>>()
            .join(" ")
    })
    .collect()
}

#[tokio::test]
async fn ten_shared_calls_run_at_once_in_a_rolling_pool_and_results_keep_their_order() {
    let names: Vec<_> = (0..13).map(|n| n.to_string()).collect();
    let model = Model::script([
        Reply::calls(names.iter().map(|name| held(name, true))),
        Reply::text("Done."),
    ]);
    let rig = Rig::new(&model);
    let agent = rig.start().await;
    assert_eq!(rig.probe.wait(10).await, names[..10]);
    rig.probe.release("7");
    assert_eq!(rig.probe.wait(11).await, names[..11]);
    names.iter().rev().for_each(|name| rig.probe.release(name));

    assert_eq!(
        field(&rig.finish(&agent).await, "tool/result", "text"),
        names
    );
    assert_eq!(model.request(2).texts("tool"), names);
}

#[tokio::test]
async fn an_exclusive_call_waits_for_those_before_it_and_holds_up_those_after() {
    let calls = [
        held("a", true),
        held("b", true),
        held("x", false),
        held("c", true),
    ];
    let model = Model::script([Reply::calls(calls), Reply::text("Done.")]);
    let rig = Rig::new(&model);
    let agent = rig.start().await;
    assert_eq!(rig.probe.wait(2).await, ["a", "b"]);
    for (release, started) in [("b", "ab"), ("a", "abx"), ("x", "abxc")] {
        rig.probe.release(release);
        assert_eq!(rig.probe.wait(started.len()).await.concat(), started);
    }
    rig.probe.release("c");
    assert_eq!(
        field(&rig.finish(&agent).await, "tool/result", "text"),
        ["a", "b", "x", "c"]
    );
}

#[tokio::test]
async fn cancel_settles_running_calls_starts_no_more_and_keeps_the_queue() {
    let calls = [held("a", true), held("x", false), held("c", true)];
    let model = Model::script([Reply::calls(calls), Reply::text("Done.")]);
    let rig = Rig::new(&model);
    let agent = rig.start().await;
    rig.probe.wait(1).await;
    say(&agent, FollowUp, "queued");
    agent.cancel();

    let log = rig.finish(&agent).await;
    let not_started = json!("TOOL_NOT_STARTED");
    assert_eq!(
        field(&log, "tool/result", "code"),
        [Value::Null, not_started.clone(), not_started]
    );
    assert_eq!(field(&log, "turn/end", "reason"), ["cancelled"]);
    assert_eq!(rig.probe.started(), ["a"]);

    agent.wake();
    rig.finish(&agent).await;
    assert_eq!(heard(&model), ["Go.", "Go. queued"]);
}

#[tokio::test]
async fn steers_and_injects_join_the_next_step_and_each_follow_up_gets_a_turn() {
    let model = holding();
    let rig = Rig::new(&model);
    let agent = rig.start().await;
    rig.probe.wait(1).await;
    say(&agent, FollowUp, "first");
    say(&agent, Steer, "steer");
    let dropped = say(&agent, FollowUp, "dropped");
    let edited = say(&agent, FollowUp, "draft");
    say(&agent, Inject, "inject");
    agent.amend(dropped, None).unwrap();
    agent.amend(edited, Some("second".into())).unwrap();
    rig.probe.release("a");

    assert_eq!(
        field(&rig.finish(&agent).await, "turn/end", "reason"),
        ["completed"; 3]
    );
    let expected = [
        "Go.",
        "Go. steer inject",
        "Go. steer inject first",
        "Go. steer inject first second",
    ];
    assert_eq!(heard(&model), expected);
    assert!(agent.amend(edited, None).is_err());
}

#[tokio::test]
async fn an_idle_agent_wakes_for_a_steer_but_not_for_an_inject() {
    let model = Model::respond(|_| Reply::text("Done."));
    let rig = Rig::new(&model);
    let agent = rig.agents().create(None).await.unwrap();
    say(&agent, Inject, "inject");
    assert!(field(&rig.finish(&agent).await, "turn/start", "turn").is_empty());
    say(&agent, Steer, "steer");
    rig.finish(&agent).await;
    assert_eq!(heard(&model), ["inject steer"]);
}

#[tokio::test]
async fn a_busy_session_does_not_hold_up_another() {
    let model = holding();
    let rig = Rig::new(&model);
    let busy = rig.start().await;
    rig.probe.wait(1).await;
    assert_eq!(field(&rig.run().await, "turn/end", "reason"), ["completed"]);
    rig.probe.release("a");
    assert_eq!(
        field(&rig.finish(&busy).await, "tool/result", "text"),
        ["a"]
    );
}
