//! A snapshot changes nothing but how much of the log is read. A failure prints its seed.

use std::sync::Arc;

use belay_protocol::*;
use belay_seams::{Session, Writer, request_body};
use belay_session::RequestCache;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::invariants::{random_model, random_session};
use crate::storage::{age, log_file};
use crate::support::rig::{Rig, say, stored};
use crate::support::{Model, Reply};

fn open(rig: &Rig, id: &SessionId) -> (Session, Arc<dyn Writer>) {
    let (store, clock) = (rig.store(), rig.scope.view().get().unwrap());
    let writer = store.lock(id).unwrap();
    let session = Session::load(id.clone(), rig.scope.child(), store, writer.clone(), clock);
    (session.unwrap(), writer)
}

/// All that an opened session knows: its state, its folds and its next request.
fn known(rig: &Rig, id: &SessionId) -> Value {
    let (session, _) = open(rig, id);
    let folds = session
        .snapshot()
        .map(|it| serde_json::from_slice::<Value>(&it.data).unwrap());
    session.state(|state| {
        let body = request_body(&rig.scope.view(), state, &mut RequestCache::default());
        let entries = state.surface.entries().iter().map(|it| (it.at, &*it.event));
        json!({
            "state": state,
            "folds": folds,
            "surface": (Vec::from_iter(entries), state.surface.size(), state.surface.epoch()),
            "calls": format!("{:?}", state.calls),
            "request": body.ok().map(|it| String::from_utf8(it.to_vec()).unwrap()),
        })
    })
}

fn copy(rig: &Rig, log: &[Event]) -> SessionId {
    let (id, writer) = rig.store().create().unwrap();
    writer
        .commit(&Vec::from_iter(log.iter().cloned().map(Arc::new)))
        .unwrap();
    id
}

#[tokio::test]
async fn opening_from_a_snapshot_at_any_event_equals_folding_from_the_start() {
    for seed in [201, 203, 205] {
        println!("seed {seed}");
        let model = random_model(seed);
        // The logs are edited here, and so are not what the loop made.
        let rig = Rig::on_disk(&model, |_| {}).unreplayed();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut log = random_session(&rig, seed).await;
        for event in &mut log {
            match &mut event.body {
                Body::ToolResult(result) => result.text = result.text.repeat(30),
                Body::AssistantChunk(_) if random.bool() => {
                    let (keep, to) = (Some(random.u64(10..200)), event.seq);
                    event.body = SurfaceReplace {
                        keep,
                        from: to / 2,
                        to,
                        text: "…".into(),
                    }
                    .into();
                }
                _ => {}
            }
        }
        let (store, id, mut saved) = (rig.store(), copy(&rig, &[]), 0);
        let plain = copy(&rig, &[]);
        for event in &log {
            for id in [&id, &plain] {
                store
                    .lock(id)
                    .unwrap()
                    .commit(&[event.clone().into()])
                    .unwrap();
            }
            let (session, writer) = open(&rig, &id);
            if let Some(snapshot) = session.snapshot() {
                writer.save(&snapshot).unwrap();
                saved += 1;
            }
            drop((session, writer));
            if random.u8(..4) == 0 {
                assert_eq!(known(&rig, &id), known(&rig, &plain), "event {}", event.seq);
            }
        }
        assert!(saved > log.len() / 4);

        let mut family = vec![(id, log.len())];
        for round in 0..12 {
            let (id, length) = random.choice(&family).unwrap().clone();
            let at = random.usize(length / 2..length) + 1;
            family.push((store.fork(&id, at as Seq, Vec::new()).unwrap(), at));
            match round % 4 {
                1 => age(&rig.world, &id.0, 8),
                3 => store.delete(&family.remove(0).0).unwrap(),
                _ => while store.archive_some().unwrap() {},
            }
        }
        for (id, length) in family {
            let version = env!("CARGO_PKG_VERSION");
            assert!(store.snapshot(&id, version, u64::MAX).unwrap().is_some());
            assert_eq!(known(&rig, &id), known(&rig, &copy(&rig, &log[..length])));
        }
    }
}

#[tokio::test]
async fn a_long_session_is_read_from_its_snapshot_and_a_useless_one_is_rebuilt() {
    let model = Model::respond(|_| Reply::text("A remarkable answer."));
    let rig = Rig::on_disk(&model, |_| {});
    let agent = rig.start().await;
    rig.finish(&agent).await;
    let (id, sql) = (
        agent.session().id().clone(),
        Connection::open(log_file(&rig.world)).unwrap(),
    );
    let number = |query| {
        sql.query_row(query, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    assert_eq!(number("SELECT count(*) FROM snapshots"), 0);
    for _ in 0..4200 {
        let (plugin, text) = ("test".into(), String::new());
        agent.session().stage(Notice { plugin, text });
    }
    for text in ["More.", "And more."] {
        say(&agent, InboxKind::FollowUp, text);
        rig.finish(&agent).await;
    }
    rig.agents().shutdown().await;
    drop(agent);
    assert_eq!(number("SELECT count(*) FROM snapshots"), 1);
    let (whole, version) = (known(&rig, &id), env!("CARGO_PKG_VERSION"));
    let saved = || {
        rig.store()
            .snapshot(&id, version, u64::MAX)
            .unwrap()
            .unwrap()
    };
    assert!(
        !String::from_utf8(saved())
            .unwrap()
            .contains("\"text\":\"A remarkable")
    );

    // Only a reader that starts at a snapshot gets past this row.
    let without_an_early_event = |check: &dyn Fn()| {
        sql.execute("UPDATE events SET seq = -seq WHERE seq = 100", [])
            .unwrap();
        check();
        sql.execute("UPDATE events SET seq = -seq WHERE seq = -100", [])
            .unwrap();
    };
    without_an_early_event(&|| {
        let request = rig.world.run(&["request", &id.0, "--step", "3"]);
        assert_eq!(request.ok().trim_end(), model.request(3).body);
    });
    let harms: [&dyn Fn(); 4] = [
        &|| _ = sql.execute("DELETE FROM snapshots", []).unwrap(),
        &|| {
            _ = sql
                .execute("UPDATE snapshots SET data = substr(data, 1, 99)", [])
                .unwrap()
        },
        &|| {
            _ = sql
                .execute("UPDATE snapshots SET version = '0.0.0-old'", [])
                .unwrap()
        },
        &|| {
            let (session, writer) = open(&rig, &id);
            let mut snapshot = session.snapshot().unwrap();
            let text = String::from_utf8(snapshot.data).unwrap();
            snapshot.data = text.replace("::Told", "::Other").into();
            writer.save(&snapshot).unwrap();
        },
    ];
    for harm in harms {
        harm();
        assert_eq!(known(&rig, &id), whole);
        assert_eq!(number("SELECT count(*) FROM snapshots"), 1);
        without_an_early_event(&|| assert_eq!(known(&rig, &id), whole));
    }
    assert!(stored(&*rig.store(), &id).len() > 4200);
}
