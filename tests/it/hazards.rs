//! What a server on tower-lsp does wrong unless it takes care: order, stalls, bad frames, endings, URIs.

use serde_json::{Value, json};

use crate::support::lsp::{Lsp, frame, uri};
use crate::support::{Gate, Model, Reply, World};

#[test]
fn nothing_overtakes_an_earlier_message() {
    let world = World::new();
    let session = Lsp::start(&world).new_session();
    // Nothing is waited for, and the first message has to open the session.
    let mut lsp = Lsp::spawn(&world);
    lsp.ask("initialize", json!({"capabilities": {}}));
    let texts: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    for text in &texts {
        lsp.say("inject", &session, text);
    }
    let read = lsp.request(
        "agent/readEvents",
        json!({"sessionId": session, "after": 1}),
    );
    let logged = read["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| &event["data"]["text"]);
    assert_eq!(json!(Vec::from_iter(logged)), json!(texts));
}

#[test]
fn many_requests_at_once_are_all_answered_while_turns_wait() {
    let model = Model::respond(|_| Reply::text("Working").and_wait(&Gate::default()));
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    for _ in 0..5 {
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        lsp.event(&session, "assistant/chunk");
    }
    let ask = |_| lsp.ask("workspace/executeCommand", json!({"command": "nope"}));
    for id in Vec::from_iter((0..300).map(ask)) {
        assert_eq!(lsp.response(id)["error"]["code"], -32602);
    }
}

#[test]
fn a_bad_frame_gets_one_error_and_the_server_goes_on() {
    let world = World::new();
    let mut lsp = Lsp::start(&world);
    let with = |text: &[u8]| {
        frame(
            [
                br#"{"jsonrpc":"2.0","id":"x","method":"a","params":[""#,
                text,
                br#""]}"#,
            ]
            .concat(),
        )
    };
    let cases: [(&str, Vec<u8>, i64, Value); 12] = [
        ("invalid JSON", frame("{nope"), -32700, Value::Null),
        ("no body", frame(""), -32700, Value::Null),
        (
            "deep nesting",
            frame("[".repeat(100_000)),
            -32700,
            Value::Null,
        ),
        ("a lone surrogate", with(br"\ud800"), -32700, json!("x")),
        ("invalid UTF-8", with(b"\xff"), -32700, json!("x")),
        ("no message", frame("[1]"), -32600, Value::Null),
        (
            "no version",
            frame(r#"{"id":"x","method":"a"}"#),
            -32600,
            json!("x"),
        ),
        (
            "no length",
            b"Content-Type: a\r\n\r\n{}".into(),
            -32700,
            Value::Null,
        ),
        (
            "a bad length",
            b"Content-Length: two\r\n\r\n{}".into(),
            -32700,
            Value::Null,
        ),
        ("no header", b"{}\n".into(), -32700, Value::Null),
        (
            "over the cap",
            with(&vec![b'a'; 64 << 20]),
            -32700,
            Value::Null,
        ),
        (
            "only claims to be",
            b"Content-Length: 99999999999\r\n\r\n".into(),
            -32700,
            Value::Null,
        ),
    ];
    for (name, bytes, code, id) in cases {
        lsp.heard.clear();
        lsp.write(&bytes);
        lsp.request("agent/listSessions", json!({}));
        assert_eq!(lsp.heard.len(), 2, "{name}: {:?}", lsp.heard);
        assert_eq!(
            (&lsp.heard[0]["error"]["code"], &lsp.heard[0]["id"]),
            (&json!(code), &id),
            "{name}"
        );
    }
}

#[test]
fn a_reply_to_nothing_is_ignored() {
    let world = World::new();
    let mut lsp = Lsp::start(&world);
    lsp.write(&frame(r#"{"jsonrpc":"2.0","id":77,"result":null}"#));
    lsp.notify("$/cancelRequest", json!({"id": 78}));
    lsp.request("agent/listSessions", json!({}));
    assert_eq!(lsp.heard.len(), 2);
}

#[test]
fn every_ending_closes_the_running_turn_and_has_its_status() {
    for (shutdown, exit, status) in [
        (true, true, 0),
        (true, false, 0),
        (false, true, 1),
        (false, false, 1),
    ] {
        let model = Model::script([Reply::text("Working").and_wait(&Gate::default())]);
        let world = World::new().with_model(&model);
        let mut lsp = Lsp::start(&world);
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        lsp.event(&session, "assistant/chunk");
        let last = lsp.ask("agent/readEvents", json!({"sessionId": session}));
        if shutdown {
            lsp.request("shutdown", Value::Null);
            assert_eq!(lsp.refusal("agent/newSession", json!({})).0, -32600);
        }
        match exit {
            true => lsp.notify("exit", Value::Null),
            false => lsp.close_input(),
        }
        assert_eq!(lsp.wait(), Some(status));
        assert!(lsp.response(last)["result"].is_object());
        assert_eq!(
            lsp.event(&session, "turn/end")["data"]["reason"],
            "cancelled"
        );
        assert_eq!(world.data("turn/end")[0]["reason"], "cancelled");
    }
}

#[test]
fn only_a_local_file_uri_names_a_workspace() {
    let world = World::new();
    world.write("[id] é/a", "");
    let (folder, base) = (world.path("[id] é"), uri(&world.workspace));
    for (root, usable) in [
        (format!("{base}/[id]%20%C3%A9"), true),
        (base.replace("file:", "git:"), false),
        (base.replace("file://", "untitled:"), false),
        (base.replace("file://", "file://elsewhere"), false),
    ] {
        let mut lsp = Lsp::spawn(&world);
        let folders = json!([{"uri": root, "name": "a"}]);
        lsp.request(
            "initialize",
            json!({"workspaceFolders": folders, "capabilities": {}}),
        );
        if usable {
            let session = lsp.new_session();
            assert_eq!(
                lsp.event(&session, "session/start")["data"]["workspace"],
                json!(folder)
            );
        } else {
            assert!(
                lsp.refusal("agent/newSession", json!({}))
                    .1
                    .contains("no local folder")
            );
        }
    }
}
