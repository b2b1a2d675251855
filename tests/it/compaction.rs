//! Sessions that outgrow the window, against a server that enforces one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use belay_protocol::{Body, InboxKind, UserMessage};
use serde_json::json;

use crate::support::rig::{Rig, field, say, stored};
use crate::support::{Gate, Model, Reply, Request, World, sse, wait_until};

const TOO_LONG: &str = "This model's maximum context length is 8000 tokens";

fn last(request: &Request) -> &str {
    request.messages().last().unwrap()["content"]
        .as_str()
        .unwrap()
}

fn wants_summary(request: &Request) -> bool {
    last(request).contains("Reply with the summary alone")
}

/// Counts four bytes as a token, and refuses more than 8,000.
fn windowed(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Model {
    Model::respond(move |request| match request.body.len() / 4 {
        8001.. => Reply::error(400, TOO_LONG),
        tokens => {
            let usage = json!({"prompt_tokens": tokens, "completion_tokens": 10});
            let finish = json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]);
            let end = sse(&json!({"choices": finish, "usage": usage})) + "data: [DONE]\n\n";
            answer(request).and_bytes(end)
        }
    })
}

/// Reads a file in each of `steps` steps, with `talk` bytes of text beside the call.
fn reader(steps: usize, talk: usize, summary: Reply) -> Model {
    let step = AtomicUsize::new(0);
    windowed(move |request| match wants_summary(request) {
        true => summary.clone(),
        false => match step.fetch_add(1, SeqCst) {
            n if n < steps => Reply::text(&format!("{n:.<talk$}"))
                .and_call("read", json!({"path": "notes", "offset": n % 7 + 1})),
            _ => Reply::text("Done."),
        },
    })
}

fn world(model: &Model, window: Option<u32>) -> World {
    let world = World::new().with_model(model);
    window.inspect(|tokens| world.config(&format!("[model]\ncontext_window = {tokens}")));
    world.write("notes", "a line of the notes, 内容\n".repeat(100));
    world
}

fn summaries(world: &World) -> usize {
    let spans = world.data("surface/replace");
    spans.iter().filter(|it| it["keep"].is_null()).count()
}

async fn command(
    agent: &std::sync::Arc<dyn belay_seams::Agent>,
    text: &str,
) -> Option<belay_protocol::SessionId> {
    let message = UserMessage {
        text: text.into(),
        ..UserMessage::default()
    };
    match belay_seams::submit(agent, InboxKind::FollowUp, message)
        .await
        .unwrap()
    {
        Some(belay_seams::Show::Session(id)) => Some(id),
        _ => None,
    }
}

#[test]
fn old_results_are_pruned_before_anything_is_summarised() {
    let model = reader(15, 1, Reply::text("Notes."));
    let world = world(&model, Some(8000));
    world.run(&["run", "Go."]).ok();
    assert!(model.requests().iter().all(|it| !wants_summary(it)));
    assert!(world.data("request/failed").is_empty());
    let request = model.requests().pop().unwrap();
    let results = request.texts("tool");
    assert!(results[0].contains("removed to make room") && results[14].len() > 2000);
    assert!(world.results().iter().all(|it| it.text.len() > 2000));
}

/// The short form of `tests/bench/soak.py`.
#[test]
fn a_long_session_keeps_its_instructions_and_logs_only_what_is_new() {
    let model = reader(300, 600, Reply::text("Notes."));
    let world = world(&model, Some(8000));
    world.run(&["run", "Never touch vendor/."]).ok();
    assert!(summaries(&world) > 5 && world.data("request/failed").is_empty());
    let (requests, mut sides) = (model.requests(), 0);
    for (before, request) in requests.iter().zip(&requests[1..]) {
        for kept in ["Never touch vendor/.", "Date: ", "Permissions: "] {
            assert_eq!(
                request.body.matches(kept).count(),
                1,
                "{kept} in {}",
                request.number
            );
        }
        if wants_summary(request) {
            let (ask, prefix) = request.messages().split_last().unwrap();
            assert!(ask["role"] == "user" && before.messages().starts_with(prefix));
            assert_eq!(before.json["tools"], request.json["tools"]);
            sides += 1;
            if sides < 3 {
                let rebuilt = world.run(&["request", "last", "--side", &sides.to_string()]);
                assert_eq!(rebuilt.ok(), request.body);
            }
        } else {
            assert!(request.texts("tool").last().unwrap().len() > 2000);
        }
    }
    let mut logged = [0; 4];
    let mut state = belay_session::State::default();
    for event in world.events() {
        logged[state.steps as usize / 100] += serde_json::to_string(&event).unwrap().len();
        state.apply(&event.into());
        let entries = state.surface.entries();
        assert_eq!(
            state.surface.size(),
            entries.iter().map(|it| it.size()).sum::<u64>()
        );
        assert!(entries.len() < 80);
    }
    assert!(logged[2] < logged[1] * 21 / 20, "{logged:?}");
}

#[test]
fn with_no_window_known_an_overflow_compacts_whatever_the_summary_is() {
    let call = Reply::call("read", json!({"path": "notes"}));
    for summary in [
        Reply::text("Notes."),
        Reply::text(" "),
        call,
        Reply::error(400, TOO_LONG),
    ] {
        let model = reader(14, 3000, summary);
        let world = world(&model, None);
        assert!(
            world
                .run(&["run", "Never touch vendor/."])
                .ok()
                .ends_with("Done.\n")
        );
        let kinds: Vec<_> = world.events().iter().map(|it| it.body.kind()).collect();
        let first = |kind| kinds.iter().position(|it| *it == kind).unwrap();
        assert!(first("request/failed") < first("surface/replace"));
        assert!(summaries(&world) > 0 && world.results().len() == 14);
        assert!(
            model
                .requests()
                .pop()
                .unwrap()
                .body
                .contains("Never touch vendor/.")
        );
    }
}

#[test]
fn a_result_larger_than_the_window_is_capped_and_does_not_count_as_seen() {
    for window in [Some(8000), None] {
        let model = windowed(|request| match request.texts("tool").len() {
            0 => Reply::call("read", json!({"path": "big"})),
            1 => Reply::call("write", json!({"path": "big", "content": "less"})),
            _ => Reply::text("Done."),
        });
        let (world, big) = (
            world(&model, window),
            "a line that the user wrote by hand\n".repeat(1200),
        );
        world.write("big", &big);
        world.run(&["run", "Go."]).ok();
        assert_eq!(world.data("request/failed").is_empty(), window.is_some());
        assert!(model.requests().pop().unwrap().texts("tool")[0].contains("middle is left out"));
        assert_eq!(world.read("big"), big);
    }
}

#[test]
fn what_can_never_fit_is_an_error_and_the_session_goes_on() {
    let model = reader(0, 0, Reply::text("Notes."));
    let error = world(&model, Some(300)).run(&["run", "Go."]).stderr;
    assert!(error.contains("prompt and tools alone"), "{error}");
    let world = world(&model, Some(8000));
    let error = world.run(&["run", &"many words ".repeat(9000)]).stderr;
    assert!(error.contains("send a shorter one"), "{error}");
    assert!(model.requests().is_empty());
    assert_eq!(
        world.run(&["run", "--resume", "last", "Short."]).ok(),
        "Done.\n"
    );
}

#[test]
fn a_crash_or_a_refusal_during_a_summary_loses_nothing() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::text("First answer."),
        Reply::text("Second answer."),
        Reply::text("Lost.").held(&gate),
        Reply::error(401, "bad key"),
        Reply::error(503, "busy").header("retry-after", "0"),
        Reply::text("Notes."),
        Reply::text("Third answer."),
    ]);
    let world = world(&model, None);
    world.run(&["run", "One."]).ok();
    let resume = |text| world.spawn(&["run", "--resume", "last", text]);
    assert!(
        resume("/compact")
            .wait()
            .stderr
            .contains("nothing to compact")
    );
    resume("Two.").wait().ok();
    let mut victim = resume("/compact");
    model.request(3);
    victim.child.kill().unwrap();
    victim.wait();
    gate.open();
    assert!(resume("/compact").wait().stderr.contains("bad key"));
    assert_eq!(summaries(&world), 0);
    resume("/compact the parser").wait().ok();
    assert!(
        model.request(6).body.contains("First answer.")
            && last(&model.request(6)).ends_with("the parser")
    );
    resume("Three.").wait().ok();
    assert_eq!(model.request(7).texts("assistant"), ["Second answer."]);
    assert!(model.request(7).texts("user")[0].contains("Notes."));
}

#[tokio::test]
async fn compact_waits_for_the_running_step_and_can_be_cancelled() {
    let gate = Gate::default();
    let model = Model::script([
        Reply::text("First answer."),
        Reply::call("probe", json!({"name": "slow", "hold": true})),
        Reply::text("Notes."),
        Reply::text("Second answer."),
        Reply::text("Never.").held(&gate),
    ]);
    let model = std::sync::Arc::new(model);
    let rig = Rig::new(&model);
    let agent = rig.start().await;
    rig.finish(&agent).await;
    say(&agent, InboxKind::FollowUp, "More.");
    rig.probe.wait(1).await;
    command(&agent, "/compact").await;
    rig.probe.release("slow");
    assert_eq!(
        field(&rig.finish(&agent).await, "turn/end", "reason").len(),
        2
    );
    assert_eq!(model.request(4).texts("tool"), ["slow"]);
    assert!(!model.request(4).body.contains("First answer."));

    command(&agent, "/compact").await;
    let server = model.clone();
    let asked = move || wait_until("the summary", || server.requests().len() == 5);
    tokio::task::spawn_blocking(asked).await.unwrap();
    agent.cancel();
    let log = rig.finish(&agent).await;
    gate.open();
    assert_eq!(field(&log, "turn/end", "reason")[2], "cancelled");
    assert_eq!(field(&log, "surface/replace", "to").len(), 1);
}

#[tokio::test]
async fn a_handoff_carries_the_summary_the_mode_and_a_link() {
    let model = Model::script(["First answer.", "Notes.", "Second answer."].map(Reply::text));
    let rig = Rig::new(&model);
    let old = rig.start().await;
    rig.finish(&old).await;
    command(&old, "/mode read-only").await;
    let id = command(&old, "/handoff the tests").await.unwrap();
    let new = rig.agents().open(&id).await.unwrap();
    say(&new, InboxKind::FollowUp, "Next.");
    let link = &field(&rig.finish(&new).await, "plugin/record", "value")[0];
    assert_eq!(link["from"], old.session().id().0);
    let source =
        &stored(&*rig.store(), old.session().id())[link["summary"].as_u64().unwrap() as usize - 1];
    assert!(matches!(&source.body, Body::SideAnswer(answer) if answer.text == "Notes."));
    let body = model.request(3).body;
    for carried in ["<user>Go.</user>", "Notes.", "the tests", "read-only"] {
        assert!(body.contains(carried), "{carried}: {body}");
    }
    assert!(!body.contains("First answer."));
}

#[test]
fn the_output_limit_never_pushes_a_request_over_the_window() {
    let model = reader(12, 1000, Reply::text("Notes."));
    let world = world(&model, None);
    world.config("[model]\ncontext_window = 8000\nparams = { max_tokens = 7000 }");
    world.run(&["run", "Go."]).ok();
    assert!(summaries(&world) > 0);
    for request in model.requests().iter().filter(|it| !wants_summary(it)) {
        assert_eq!(request.json["max_tokens"], 4000);
        assert!(request.body.len() / 4 <= 4400, "{}", request.body.len());
    }
}
