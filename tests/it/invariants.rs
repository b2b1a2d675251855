//! The log's invariants, held against the real loop under random answers, messages, cancels and
//! compactions, and a crash after every event. A failure prints its seed.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use belay_protocol::InboxKind::{FollowUp, Inject, Steer};
use belay_protocol::*;
use belay_seams::{codes, request_body};
use belay_session::{RequestCache, State};
use fastrand::Rng;
use serde_json::json;

use crate::support::rig::{Rig, field, say};
use crate::support::{Model, Reply};

/// Also refuses, as the scripted server always does, any request whose calls and results do not pair.
pub fn random_model(seed: u64) -> Model {
    Model::respond(move |request| {
        if request.texts("user").contains(&"Wrap up.") {
            return Reply::text("Done.");
        }
        let mut rng = Rng::with_seed(seed * 1000 + request.number as u64);
        let mut reply = Reply::reasoning("Hm.").and_text(["", " ", "So."][rng.usize(..3)]);
        for index in 0..rng.usize(..if request.number > 12 { 1 } else { 5 }) {
            let orders = json!({
                "name": format!("{}.{index}", request.number),
                "shared": rng.bool(),
                "effect": rng.bool(),
                "yields": rng.u8(..20),
                "fail": (["", "", "", "error", "plan", "body"][rng.usize(..6)]),
            });
            reply = match rng.u8(..10) {
                0 => reply.and_call("unheard-of", orders),
                1 => reply.and_call("probe", json!("{\"name\": ")),
                _ => reply.and_call("probe", orders),
            };
        }
        match rng.u8(..12) {
            0 => reply.finish("length"),
            1 => Reply::error(400, "refused"),
            2 => Reply::error(503, "busy").header("retry-after", "0"),
            _ => reply,
        }
    })
}

/// Whether the test itself puts summaries into running turns.
fn meddles(seed: u64) -> bool {
    seed % 2 == 1
}

fn rig_for(seed: u64, rig: Rig) -> Rig {
    // In a turn only a plugin changes the surface, and a replay has none that would at those events.
    if meddles(seed) { rig.unreplayed() } else { rig }
}

/// Plays a restless user, who may act on any event. Returns the log.
pub async fn random_session(rig: &Rig, seed: u64) -> Vec<Event> {
    let agent = rig.agents().create(None).await.unwrap();
    let (before, mut events) = agent.session().subscribe();
    let (mut rng, mut shown) = (Rng::with_seed(seed), Vec::new());
    for _ in 0..3 {
        say(&agent, FollowUp, "Go on.");
        loop {
            let event = tokio::select! {
                biased;
                event = events.recv() => event.unwrap(),
                _ = rig.finish(&agent) => break,
            };
            match rng.u8(..if event.seq < 150 { 50 } else { 1 }) {
                1 | 2 => agent.cancel(),
                3 => _ = say(&agent, Steer, "Steer."),
                4 => _ = say(&agent, Inject, "Inject."),
                5 => _ = say(&agent, FollowUp, "Later."),
                6 if meddles(seed) => {
                    let (from, to) = (rng.u64(..event.seq), event.seq);
                    agent
                        .session()
                        .append(SurfaceReplace {
                            keep: None,
                            from,
                            to,
                            text: "Summary.".into(),
                        })
                        .unwrap();
                }
                _ => {}
            }
            shown.push(Arc::unwrap_or_clone(event));
        }
    }
    let log = rig.finish(&agent).await;
    shown.extend(std::iter::from_fn(|| events.try_recv().ok()).map(Arc::unwrap_or_clone));
    assert_eq!(
        log[before as usize..],
        shown,
        "what was shown is not what was stored"
    );
    log
}

/// Invariant 1: each request derives from the events before it alone. Returns the bodies.
fn derive_requests(rig: &Rig, log: &[Event], after: Seq) -> Vec<String> {
    let (mut state, mut bodies) = (State::default(), Vec::new());
    for event in log {
        if let (Body::RequestStart(start), true) = (&event.body, event.seq > after) {
            let body =
                request_body(&rig.scope.view(), &state, &mut RequestCache::default()).unwrap();
            assert_eq!(body.start, *start);
            bodies.push(String::from_utf8(body.to_vec()).unwrap());
        }
        state.apply(&Arc::new(event.clone()));
    }
    bodies
}

/// Invariants 2 and 4, and that nothing the user said is lost or said twice.
fn check_log(log: &[Event]) {
    let (mut owed, mut frames, mut claimed) = (VecDeque::new(), Vec::new(), HashSet::new());
    for (event, seq) in log.iter().zip(1..) {
        assert!(event.seq == seq && event.parent < Some(seq), "{event:?}");
        match &event.body {
            Body::TurnStart(_) | Body::StepStart(_) => frames.push(event.body.kind()),
            Body::StepEnd(_) => {
                assert_eq!(frames, ["turn/start", "step/start"], "{event:?}");
                assert!(owed.is_empty(), "{owed:?} lack results at {event:?}");
                frames.pop();
            }
            Body::TurnEnd(_) => {
                assert_eq!(std::mem::take(&mut frames), ["turn/start"], "{event:?}")
            }
            Body::AssistantMessage(message) => {
                owed.extend(message.calls.iter().map(|call| &call.id))
            }
            Body::ToolResult(result) => {
                assert_eq!(owed.pop_front(), Some(&result.call_id), "{event:?}");
                assert_ne!(result.code.as_deref(), Some("TOOL_UNLOGGED"));
            }
            Body::UserMessage(message) if message.source.is_none() => {
                assert!(claimed.insert(event.parent))
            }
            _ => {}
        }
    }
    assert!(
        frames.is_empty() && owed.is_empty(),
        "{frames:?} and {owed:?} are open"
    );
    let mut state = State::default();
    log.iter()
        .for_each(|event| state.apply(&Arc::new(event.clone())));
    assert_eq!(
        field(log, "inbox/add", "text").len(),
        claimed.len() + state.inbox.len()
    );
}

#[tokio::test]
async fn under_random_schedules_requests_derive_from_a_whole_log() {
    let mut endings = HashSet::new();
    for seed in 0..40 {
        println!("seed {seed}");
        let model = random_model(seed);
        let rig = rig_for(seed, Rig::new(&model));
        let log = random_session(&rig, seed).await;
        check_log(&log);
        // A cancel may end a request before it arrives, so the log can hold more than the server saw.
        let derived = derive_requests(&rig, &log, 0);
        for request in model.requests() {
            assert!(
                derived.contains(&request.body),
                "not in the log: {}",
                request.body
            );
        }
        let started = rig.probe.started();
        assert_eq!(started.iter().collect::<HashSet<_>>().len(), started.len());
        endings.extend(field(&log, "turn/end", "reason"));
    }
    let expected = ["completed", "cancelled", "error", "max-tokens"];
    assert_eq!(endings, expected.map(Into::into).into());
}

#[tokio::test]
async fn after_a_crash_at_any_event_the_session_goes_on_and_repeats_nothing() {
    let mut verdicts = HashSet::new();
    for seed in 100..103 {
        let model = random_model(seed);
        let rig = if seed == 100 {
            Rig::on_disk(&model, |_| {})
        } else {
            rig_for(seed, Rig::new(&model))
        };
        let whole = random_session(&rig, seed).await;
        let runs = rig.probe.started();
        for length in 1..=whole.len() {
            println!("seed {seed}, crash after event {length}");
            let before = &whole[..length];
            let (id, writer) = rig.store().create().unwrap();
            writer
                .commit(&before.iter().cloned().map(Arc::new).collect::<Vec<_>>())
                .unwrap();
            drop(writer);

            let agent = rig.agents().open(&id).await.unwrap();
            let repaired = rig.finish(&agent).await;
            check_log(&repaired);
            let started = field(before, "tool/start", "callId");
            for event in &repaired[length..] {
                if let Body::ToolResult(result) = &event.body {
                    let began = started.contains(&result.call_id.as_str().into());
                    let code = if began {
                        codes::OUTCOME_UNKNOWN
                    } else {
                        codes::NOT_STARTED
                    };
                    assert!(result.text.starts_with(code), "{result:?}");
                    verdicts.insert(code);
                }
            }

            say(&agent, Steer, "Wrap up.");
            let log = rig.finish(&agent).await;
            assert_eq!(log[..length], *before);
            assert_eq!(
                field(&log, "turn/end", "reason").last().unwrap(),
                "completed"
            );
            check_log(&log);
            let sent = derive_requests(&rig, &log, length as Seq).pop().unwrap();
            assert!(model.requests().iter().any(|request| request.body == sent));
            assert_eq!(rig.probe.started(), runs);
            rig.agents().shutdown().await;
        }
    }
    assert_eq!(verdicts.len(), 2);
}
