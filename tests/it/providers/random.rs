//! Seeded sessions with malformed answers, faults, cancels, compactions and switches of model.
//! The strict server fails the test at any request that a provider would refuse.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use belay_protocol::{InboxKind, UserMessage};
use belay_seams::{Agent, submit};
use fastrand::Rng;

use super::*;
use crate::support::Gate;
use crate::support::rig::{Rig, field, soon};

fn pick(rng: &mut Rng, options: &[&str]) -> String {
    options[rng.usize(..options.len())].into()
}

fn said(rng: &mut Rng) -> Said {
    let (long, deep) = ("x".repeat(90), "[".repeat(200) + &"]".repeat(200));
    let (deep, read) = (format!("{{\"a\":{deep}}}"), |path| {
        json!({"path": path}).to_string()
    });
    let arguments = [
        &read("long"),
        &read("shot.png"),
        &read("blank"),
        "",
        "{\"pa",
        "[1]",
        &deep,
    ];
    let calls = (0..rng.usize(..6).saturating_sub(2)).map(|_| {
        [
            pick(
                rng,
                &["", "same", "a.b:0", "a_b_0", "é", &long, &long[..50]],
            ),
            pick(rng, &["read", "read", "read", "", "no such tool", &long]),
            pick(rng, &arguments),
        ]
    });
    Said {
        calls: calls.collect(),
        thought: pick(rng, &["", "Hm \"\\\0"]),
        text: pick(rng, &["", " \n", "Fine. ", "]},\u{2028}", "Noted."]),
        cut_off: rng.u8(..12) == 0,
    }
}

async fn type_in(agent: &Arc<dyn Agent>, kind: InboxKind, text: String) {
    // A command may refuse, as when there is nothing to compact.
    let _ = soon(submit(
        agent,
        kind,
        UserMessage {
            text,
            ..UserMessage::default()
        },
    ))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn random_sessions_never_send_an_invalid_request_and_can_always_go_on() {
    let seeds = std::env::var("BELAY_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let (mut compactions, mut cancels) = (0, 0);
    for seed in 0..seeds {
        let (calm, gate) = (Arc::new(AtomicBool::new(false)), Gate::default());
        let (stall, mut stalled) = tokio::sync::mpsc::unbounded_channel();
        let (is_calm, held) = (calm.clone(), gate.clone());
        let model = Model::respond(move |request| {
            if is_calm.load(SeqCst) {
                return Said::text("Done.").reply(request);
            }
            let rng = &mut Rng::with_seed(seed << 32 | request.number as u64);
            let events = said(rng).events(request);
            let begun = Reply::raw(&events[..rng.usize(..events.len())]);
            match rng.u8(..24) {
                0 => begun.cut(),
                1 => begun.and_bytes(pick(
                    rng,
                    &["data: 7\n\n", "data: {\"error\":[]}\n\n", "data: {"],
                )),
                2 => Reply::error(rng.choice([400, 429, 503]).unwrap(), "no"),
                3 => Reply::error(400, "prompt is too long"),
                4 | 5 => {
                    let _ = stall.send(());
                    begun.and_wait(&held)
                }
                _ => Reply::raw(events),
            }
        });
        let mut rig = Rig::new(&model);
        rig.configure(moved_to(&model));
        rig.world
            .write("long", "a line of some length\n".repeat(300));
        rig.world.write("blank", " \n");
        rig.world.write("shot.png", images::png(3));
        let agent = rig.agents().create(None).await.unwrap();
        let rng = &mut Rng::with_seed(seed);
        for round in 0..40 {
            let text = match rng.u8(..8) {
                choice if choice < 2 || round == 0 => format!("/model {}", pick(rng, &MODELS)),
                2 => "/compact".into(),
                _ => pick(rng, &["Go.", "Go on.", "See @shot.png", " "]),
            };
            let kind = rng.choice([InboxKind::FollowUp, InboxKind::Steer]).unwrap();
            let overlap = rng.u8(..4) == 0 && round < 39;
            let mut work = std::pin::pin!(async {
                type_in(&agent, kind, text).await;
                if !overlap {
                    soon(agent.idle()).await;
                }
            });
            loop {
                tokio::select! {
                    () = &mut work => break,
                    _ = stalled.recv() => agent.cancel(),
                }
            }
        }
        calm.store(true, SeqCst);
        gate.open();
        type_in(&agent, InboxKind::FollowUp, "And now?".into()).await;
        let events = rig.finish(&agent).await;
        let ends = field(&events, "turn/end", "reason");
        assert_eq!(ends.last().unwrap(), "completed", "seed {seed}");
        cancels += ends.iter().filter(|end| *end == "cancelled").count();
        compactions += field(&events, "surface/replace", "from").len();
    }
    assert!(cancels > 0 && compactions > 0, "{cancels} {compactions}");
}
