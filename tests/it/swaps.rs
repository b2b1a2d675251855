//! The loop and the store are plugins like any other.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, seams};
use belay_protocol::*;
use belay_seams::{
    AgentResult, CancellationToken, Draft, Loop, Session, Store, StoreError, StoreResult, Writer,
    async_trait,
};
use serde_json::json;

use crate::support::rig::{Rig, field, say, stored};
use crate::support::{Model, Reply};

/// A loop that needs no model.
struct Echo;

impl Plugin for Echo {
    const ID: &str = "echo";
    const PROVIDES: &[&str] = seams![dyn Loop];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        cx.provide::<dyn Loop>(Arc::new(Echo));
        Ok(())
    }
}

#[async_trait]
impl Loop for Echo {
    async fn turn(&self, session: &Arc<Session>, _: &CancellationToken) -> AgentResult<TurnEnd> {
        for queued in session.state(|state| state.claim(true)) {
            let text = queued.message.text.clone();
            session.stage(Draft::under(queued.id, queued.message));
            session.append(AssistantMessage {
                text,
                ..AssistantMessage::default()
            })?;
        }
        Ok(TurnEnd::default())
    }
}

#[tokio::test]
async fn another_loop_takes_over_an_open_session() {
    let model = Model::script([Reply::text("From the model.")]);
    // A replay runs one loop throughout.
    let mut rig = Rig::new(&model).unreplayed();
    let agent = rig.start().await;
    rig.finish(&agent).await;

    rig.swap("loop", Echo);
    say(&agent, InboxKind::FollowUp, "Anyone?");
    let log = rig.finish(&agent).await;
    assert_eq!(
        field(&log, "assistant/message", "text"),
        ["From the model.", "Anyone?"]
    );
    assert_eq!(field(&log, "turn/end", "reason"), ["completed"; 2]);
}

fn one_call() -> Model {
    Model::respond(|request| match request.texts("tool").len() {
        0 => Reply::call("probe", json!({"name": "a", "effect": true})),
        _ => Reply::text("Done."),
    })
}

#[tokio::test]
async fn a_store_in_memory_gives_the_same_log_as_sqlite_and_no_files() {
    let model = one_call();
    let mut logs = Vec::new();
    for (rig, on_disk) in [
        (Rig::on_disk(&model, |_| {}), true),
        (Rig::new(&model), false),
    ] {
        let log = rig.run().await;
        assert_eq!(field(&log, "tool/result", "text"), ["a"]);
        assert_eq!(
            rig.world.belay_home.read_dir().unwrap().next().is_some(),
            on_disk
        );
        logs.push(
            log.iter()
                .map(|event| (event.body.kind(), event.parent))
                .collect::<Vec<_>>(),
        );
    }
    assert_eq!(logs[0], logs[1]);
}

#[tokio::test]
async fn both_stores_keep_the_promises_of_the_seam() {
    let model = one_call();
    for rig in [Rig::on_disk(&model, |_| {}), Rig::new(&model)] {
        let log = rig.run().await;
        let store: Arc<dyn Store> = rig.store();
        assert_eq!(store.list().unwrap()[0].title, "Go.");

        let (id, writer) = store.create().unwrap();
        assert!(matches!(store.lock(&id), Err(StoreError::Locked(_))));
        let events: Vec<_> = log.iter().cloned().map(Arc::new).collect();
        writer.commit(&events[..3]).unwrap();
        assert!(
            writer.commit(&events[2..]).is_err(),
            "an event was written twice"
        );
        drop(writer);
        store.lock(&id).unwrap().commit(&events[3..]).unwrap();
        assert_eq!(stored(&*store, &id), log);

        let mut seen = Vec::new();
        let mut two = |event: Event| {
            seen.push(event.seq);
            seen.len() < 2
        };
        store.scan(&id, 4, &mut two).unwrap();
        assert_eq!(seen, [5, 6]);

        assert_eq!(store.resolve(&id.0).unwrap(), id);
        assert!(matches!(
            store.resolve("%"),
            Err(StoreError::UnknownSession(_))
        ));
        let hash = store.put_blob(b"\0text").unwrap();
        assert_eq!(store.blob(&hash).unwrap().unwrap(), b"\0text");
        assert_eq!(store.blob(&belay_seams::hash(b"other")).unwrap(), None);
    }
}

/// Fails every commit that holds an event of one type.
struct Failing(Arc<dyn Writer>, &'static str);

impl Writer for Failing {
    fn commit(&self, events: &[Arc<Event>]) -> StoreResult<()> {
        match events.iter().any(|event| event.body.kind() == self.1) {
            true => Err(StoreError::Failed("the disk is full".into())),
            false => self.0.commit(events),
        }
    }

    fn sync(&self) -> StoreResult<()> {
        self.0.sync()
    }
}

#[tokio::test]
async fn when_the_log_cannot_be_written_nothing_more_is_sent_run_or_shown() {
    for (kind, requests, runs) in [
        ("request/start", 0, 0),
        ("tool/start", 1, 0),
        ("tool/result", 1, 1),
    ] {
        let model = one_call();
        // The loop runs outside any turn, on a store that fails.
        let rig = Rig::new(&model).unreplayed();
        let (id, writer) = rig.store().create().unwrap();
        let (writer, clock) = (
            Arc::new(Failing(writer, kind)),
            rig.scope.view().get().unwrap(),
        );
        let session =
            Arc::new(Session::load(id, rig.scope.child(), rig.store(), writer, clock).unwrap());
        let (_, mut events) = session.subscribe();
        let message = UserMessage {
            text: "Go.".into(),
            ..UserMessage::default()
        };
        session
            .append(InboxAdd {
                kind: InboxKind::FollowUp,
                message,
            })
            .unwrap();

        let agent_loop = rig.scope.view().get::<dyn Loop>().unwrap();
        let error = agent_loop
            .turn(&session, &CancellationToken::new())
            .await
            .unwrap_err();
        assert_eq!(error.to_string(), "the disk is full");
        assert_eq!(
            (model.requests().len(), rig.probe.started().len()),
            (requests, runs),
            "{kind}"
        );
        let shown = std::iter::from_fn(|| events.try_recv().ok()).map(Arc::unwrap_or_clone);
        assert_eq!(
            shown.collect::<Vec<_>>(),
            stored(&*rig.store(), session.id())
        );
    }
}
