//! The `agent/*` methods and the approval commands, against the real binary.

use serde_json::{Value, json};

use crate::support::lsp::{Lsp, events_in, uri};
use crate::support::{Gate, Model, Reply, World};

const FAILED: i64 = -32803;

fn stored(lsp: &mut Lsp, session: &str) -> Vec<Value> {
    let read = lsp.request("agent/readEvents", json!({"sessionId": session}));
    read["events"].as_array().unwrap().clone()
}

fn ending(lsp: &mut Lsp, session: &str) -> Value {
    lsp.event(session, "turn/end")["data"]["reason"].take()
}

fn actions(lsp: &mut Lsp, context: Value) -> Value {
    let place = json!({"line": 7, "character": 0});
    let range = json!({"start": place, "end": place});
    let params = json!({"textDocument": {"uri": "untitled:a"}, "range": range, "context": context});
    lsp.request("textDocument/codeAction", params)
}

#[test]
fn a_new_session_streams_its_whole_log_after_the_answer() {
    let model = Model::script([Reply::text("Hel").and_text("lo.")]);
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    assert_eq!(
        lsp.heard[0]["result"]["capabilities"]["experimental"]["agent"]["version"],
        1
    );
    let session = lsp.new_session();
    assert!(lsp.events(&session).is_empty());
    let attachments = json!([{"path": "a.rs", "text": "fn attached()"}]);
    lsp.notify(
        "agent/followUp",
        json!({"sessionId": session, "text": "Hi.", "attachments": attachments}),
    );
    assert_eq!(ending(&mut lsp, &session), "completed");
    assert!(model.request(1).body.contains("fn attached()"));

    let log = stored(&mut lsp, &session);
    assert_eq!(lsp.events(&session), log);
    for (after, limit, expected) in [(2, 3, &log[2..5]), (0, 0, &[]), (u64::MAX, 1, &[])] {
        let page = json!({"sessionId": session, "after": after, "limit": limit});
        assert_eq!(
            lsp.request("agent/readEvents", page)["events"],
            json!(expected)
        );
    }
    assert_eq!(
        lsp.request("agent/listSessions", Value::Null)["sessions"][0]["id"],
        session
    );
}

#[test]
fn opening_again_and_again_leaves_no_gap_and_no_duplicate() {
    let world = World::new();
    let session = Lsp::start(&world).new_session();
    let mut lsp = Lsp::start(&world);
    for round in 0..50 {
        lsp.ask("agent/openSession", json!({"sessionId": session}));
        lsp.say("inject", &session, &format!("Note {round}."));
    }
    let last = lsp.request("agent/openSession", json!({"sessionId": session}))["lastSeq"].as_u64();
    assert_eq!(last, Some(stored(&mut lsp, &session).len() as u64));
    let mut seen = None;
    for message in &lsp.heard {
        if let Some(last_seq) = message["result"]["lastSeq"].as_u64() {
            assert_eq!(*seen.get_or_insert(last_seq), last_seq);
        }
        for event in events_in(message, &session) {
            seen = Some(seen.unwrap() + 1);
            assert_eq!(event["seq"].as_u64(), seen);
        }
    }
    assert_eq!(seen, last);
}

#[test]
fn a_locked_session_can_be_read_and_a_message_opens_it_once_it_is_free() {
    let model = Model::script([
        Reply::text("Cut").and_wait(&Gate::default()),
        Reply::text("Back."),
    ]);
    let world = World::new().with_model(&model);
    let (mut first, mut second) = (Lsp::start(&world), Lsp::start(&world));
    let session = first.new_session();
    first.say("followUp", &session, "One.");
    first.event(&session, "assistant/chunk");

    let (code, message) = second.refusal("agent/openSession", json!({"sessionId": session}));
    assert!(
        code == FAILED && message.contains("another belay process"),
        "{message}"
    );
    assert_eq!(stored(&mut second, &session), first.events(&session));

    drop(first);
    second.say("followUp", &session, "Two.");
    assert_eq!(ending(&mut second, &session), "completed");
    assert_eq!(world.data("turn/end")[0]["reason"], "interrupted");
}

#[test]
fn sessions_run_at_once_and_a_cancel_ends_only_its_own() {
    let gate = Gate::default();
    let model = Model::script(vec![Reply::text("Working").and_wait(&gate); 8]);
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let sessions: Vec<_> = (0..8).map(|_| lsp.new_session()).collect();
    for session in &sessions {
        lsp.say("followUp", session, "Go.");
        lsp.event(session, "assistant/chunk");
    }
    lsp.notify("agent/cancel", json!({"sessionId": sessions[0]}));
    assert_eq!(ending(&mut lsp, &sessions[0]), "cancelled");
    gate.open();
    for session in &sessions[1..] {
        assert_eq!(ending(&mut lsp, session), "completed");
        assert_eq!(stored(&mut lsp, session), lsp.events(session));
    }
}

#[test]
fn queued_messages_can_be_changed_and_dropped() {
    let model = Model::script([Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("inject", &session, "Draft.");
    lsp.say("inject", &session, "Mistake.");
    let id = lsp.event(&session, "inbox/add")["seq"].as_u64().unwrap();
    lsp.request(
        "agent/editQueued",
        json!({"sessionId": session, "id": id, "text": "Final."}),
    );
    lsp.request(
        "agent/editQueued",
        json!({"sessionId": session, "id": id + 1}),
    );
    lsp.say("followUp", &session, "Go.");
    let sent = model.request(1).texts("user").concat();
    assert!(
        sent.contains("Final.") && !sent.contains("Draft.") && !sent.contains("Mistake."),
        "{sent}"
    );
    let late = lsp.refusal("agent/editQueued", json!({"sessionId": session, "id": id}));
    assert!(late.1.contains("no longer queued"), "{late:?}");
}

#[test]
fn approvals_are_decided_by_code_action_or_by_request() {
    let world = World::new();
    let outside = world.home.join("two\u{202e}ways");
    let write = Reply::call("write", json!({"path": outside, "content": "a"}));
    let model = Model::respond(move |request| match request.texts("tool").len() {
        0 => write.clone(),
        _ => Reply::text("Done."),
    });
    let world = world.with_model(&model);
    let mut lsp = Lsp::start(&world);
    for way in ["agent/decide", "belay.reject", "belay.approve"] {
        assert_eq!(actions(&mut lsp, json!({"diagnostics": []})), json!([]));
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        let id = lsp.event(&session, "approval/asked")["seq"].take();
        assert_eq!(
            actions(
                &mut lsp,
                json!({"diagnostics": [], "only": ["source.fixAll"]})
            ),
            json!([])
        );
        let offered = actions(&mut lsp, json!({"diagnostics": []}));
        let title = offered[0]["title"].as_str().unwrap();
        assert!(
            title.starts_with("belay: Show diff of write: ") && title.ends_with(r"two\u{202e}ways"),
            "{title}"
        );

        let decide =
            json!({"sessionId": session, "id": id, "decision": "reject", "message": "Not so."});
        let mut commands = offered
            .as_array()
            .unwrap()
            .iter()
            .map(|action| &action["command"]);
        match commands.find(|command| command["command"] == way) {
            Some(command) => lsp.request("workspace/executeCommand", command.clone()),
            None => lsp.request(way, decide.clone()),
        };
        assert_eq!(ending(&mut lsp, &session), "completed");
        assert_eq!(outside.exists(), way == "belay.approve");
        assert!(
            lsp.refusal("agent/decide", decide)
                .1
                .contains("not waiting")
        );
    }
    assert!(model.request(2).body.contains("Not so."));
}

#[test]
fn bad_calls_get_errors_and_bad_notifications_are_shown() {
    let world = World::new();
    let mut early = Lsp::spawn(&world);
    assert_eq!(early.refusal("agent/newSession", json!({})).0, -32002);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    for (method, params, code, word) in [
        (
            "agent/openSession",
            json!({"sessionId": "nope"}),
            FAILED,
            "`nope`",
        ),
        (
            "agent/readEvents",
            json!({"sessionId": ""}),
            FAILED,
            "no session",
        ),
        (
            "agent/readEvents",
            json!({"sessionId": session, "after": -1}),
            -32602,
            "after",
        ),
        (
            "agent/newSession",
            json!({"preset": "nope"}),
            FAILED,
            "nope",
        ),
        (
            "agent/newSession",
            json!({"folder": "git:///a"}),
            -32602,
            "git:///a",
        ),
        ("agent/nope", json!({}), -32601, "method"),
        (
            "workspace/executeCommand",
            json!({"command": "belay.revert"}),
            -32602,
            "PATH and LINE",
        ),
    ] {
        let refusal = lsp.refusal(method, params);
        assert!(
            refusal.0 == code && refusal.1.contains(word),
            "{method}: {refusal:?}"
        );
    }
    lsp.say("steer", "gone", "Hi.");
    lsp.shown("no session `gone`");
    lsp.notify("agent/cancel", json!({"sessionId": "lost"}));
    lsp.shown("no session `lost`");
    lsp.say("followUp", &session, " \n");
    lsp.shown("empty");
    lsp.notify("agent/inject", json!({"sessionId": session}));
    lsp.shown("missing field `text`");
}

#[test]
fn a_bad_config_is_reported_and_read_again() {
    let world = World::new();
    world.config("\n[model]\nbase_uri = \"x\"\n");
    let mut lsp = Lsp::start(&world);
    let (_, message) = lsp.refusal("agent/newSession", json!({}));
    assert!(
        message.contains("config.toml:3") && message.contains("base_uri"),
        "{message}"
    );
    world.config("");
    lsp.new_session();
}

#[test]
fn a_log_that_cannot_be_written_is_reported() {
    let world = World::new();
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let entries = |folder| {
        std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let is_database = |path: &std::path::PathBuf| {
        std::path::Path::new(&format!("{}-wal", path.display())).exists()
    };
    let database = entries(world.belay_home.join("workspaces"))
        .flat_map(entries)
        .find(is_database);
    let trigger =
        "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'no room'); END";
    let database = rusqlite::Connection::open(database.unwrap()).unwrap();
    database.execute_batch(trigger).unwrap();
    lsp.say("followUp", &session, "Go.");
    lsp.shown("agent/followUp failed");
    lsp.shown("has stopped");
    database.execute_batch("DROP TRIGGER full").unwrap();
    lsp.say("inject", &session, "Again.");
    assert_eq!(lsp.event(&session, "inbox/add")["data"]["text"], "Again.");
}

#[test]
fn each_folder_has_its_own_sessions() {
    let world = World::new();
    let other = json!([{"uri": uri(&world.home), "name": "other"}]);
    let mut lsp = Lsp::start(&world);
    let change = "workspace/didChangeWorkspaceFolders";
    lsp.notify(change, json!({"event": {"added": other, "removed": []}}));
    let there = lsp.request("agent/newSession", json!({"folder": other[0]["uri"]}));
    let start = &stored(&mut lsp, there["sessionId"].as_str().unwrap())[0];
    assert_eq!(start["data"]["workspace"], json!(world.home));
    assert_eq!(
        lsp.request("agent/listSessions", json!({}))["sessions"],
        json!([])
    );

    lsp.notify(change, json!({"event": {"added": [], "removed": other}}));
    assert_eq!(lsp.refusal("agent/openSession", there.clone()).0, FAILED);
    lsp.notify(change, json!({"event": {"added": other, "removed": []}}));
    lsp.request("agent/openSession", there);
}
