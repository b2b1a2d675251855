//! The Chat Completions adapter, against what servers really send.

use serde_json::{Value, json};

use crate::support::{Model, Reply, World, delta, sse};

fn finish(reason: &str) -> String {
    sse(&json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
}

fn fragments(fragments: Value) -> Vec<String> {
    let fragments = fragments.as_array().unwrap().iter();
    fragments
        .map(|fragment| delta(json!({"tool_calls": [fragment]})))
        .collect()
}

/// Runs a turn on `replies` and a closing answer.
fn turn(replies: impl IntoIterator<Item = Reply>) -> (World, Model) {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
    let world = World::new().with_model(&model);
    world.write("a", "apple");
    world.write("b", "berry");
    world.run(&["run", "Go."]).ok();
    (world, model)
}

#[test]
fn call_fragments_join_up_however_a_server_labels_them() {
    let start = |id: &str, index: Value| json!({"index": index, "id": id, "function": {"name": "read", "arguments": "{\"path\": "}});
    let rest = |path: &str, index: Value| json!({"index": index, "function": {"arguments": format!("\"{path}\"}}")}});
    let blanking = |path: &str| json!({"index": 0, "id": "", "function": {"name": null, "arguments": format!("\"{path}\"}}")}});
    let whole = |id: Value, index: u32, path: &str| json!({"index": index, "id": id, "function": {"name": "read", "arguments": format!("{{\"path\": \"{path}\"}}")}});
    let (none, zero, one) = (|| Value::Null, || json!(0), || json!(1));
    for (case, stream) in [
        (
            "interleaved",
            json!([
                start("x", zero()),
                start("y", one()),
                rest("a", zero()),
                rest("b", one())
            ]),
        ),
        (
            "no index",
            json!([
                start("x", none()),
                rest("a", none()),
                start("y", none()),
                rest("b", none())
            ]),
        ),
        (
            "always 0",
            json!([
                start("x", zero()),
                rest("a", zero()),
                start("y", zero()),
                rest("b", zero())
            ]),
        ),
        (
            "blank later fields",
            json!([
                start("x", zero()),
                blanking("a"),
                start("y", zero()),
                blanking("b")
            ]),
        ),
        (
            "no ids",
            json!([whole(none(), 0, "a"), whole(none(), 1, "b")]),
        ),
        (
            "one id twice",
            json!([whole(json!("x"), 0, "a"), whole(json!("x"), 1, "b")]),
        ),
    ] {
        // Calls may end with `stop`, and a later message may use the same ids again.
        let reply = Reply::raw(fragments(stream)).and_bytes(finish("stop"));
        let request = turn([reply.clone(), reply]).1.request(3);
        let results = request.texts("tool");
        assert_eq!(results.len(), 4, "{case}");
        assert!(
            results[2].contains("apple") && results[3].contains("berry"),
            "{case}: {results:?}"
        );
        assert!(
            request.body.contains(r#""{\"path\": \"a\"}""#),
            "{case}: arguments were changed"
        );
    }
}

#[test]
fn a_stream_may_be_split_at_any_byte_and_carry_comments() {
    let usage = json!({"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}});
    let stream = [
        ": keep-alive\n\n".into(),
        delta(json!({"role": "assistant", "content": null})),
        delta(json!({"content": "Grüße, 世界 🧗"})),
        ": keep-alive\n".into(),
        finish("stop"),
        sse(&json!({"usage": usage})),
        "data: [DONE]\n\n".into(),
    ];
    for line_end in ["\n", "\r\n"] {
        let model = Model::script([Reply::raw(
            stream.concat().replace('\n', line_end).as_bytes().chunks(1),
        )]);
        let world = World::new().with_model(&model);
        assert_eq!(world.run(&["run", "Go."]).ok().trim_end(), "Grüße, 世界 🧗");
        let usage = json!({"inputTokens": 30, "cachedTokens": 20, "cacheWriteTokens": 0, "outputTokens": 5});
        assert_eq!(world.data("step/end")[0]["usage"], usage);
    }
}

#[test]
fn a_broken_attempt_is_retried_within_its_step_and_nothing_of_it_runs() {
    let write = json!([{"id": "x", "function": {"name": "write", "arguments": r#"{"path":"c","content":""}"#}}]);
    let begun = || Reply::raw(fragments(write.clone())).and_text("Half");
    let overloaded = json!({"error": {"message": "overloaded", "code": 503}});
    for (case, broken) in [
        ("no finish reason", begun()),
        ("only [DONE]", begun().and_bytes("data: [DONE]\n\n")),
        ("cut", begun().cut()),
        ("error data", begun().and_bytes(sse(&overloaded))),
        (
            "error event",
            begun()
                .and_bytes("event: error\ndata: {\"message\": \"overloaded\"}\n\n")
                .finish("stop"),
        ),
        (
            "out of resources",
            begun().finish("insufficient_system_resource"),
        ),
        (
            "rate limit",
            Reply::error(429, "slow down").header("retry-after", "0"),
        ),
        (
            "gateway",
            Reply::raw(["<html>Bad Gateway</html>"]).status(502),
        ),
    ] {
        let (world, model) = turn([broken]);
        assert_eq!(model.request(1).body, model.request(2).body, "{case}");
        let kinds: Vec<_> = world
            .events()
            .iter()
            .map(|event| event.body.kind())
            .collect();
        let count = |kind| kinds.iter().filter(|it| **it == kind).count();
        let counts = [
            "step/start",
            "request/failed",
            "hook/decision",
            "assistant/message",
            "tool/call",
        ]
        .map(count);
        assert_eq!(counts, [1, 1, 1, 1, 0], "{case}");
        assert!(!world.exists("c"), "{case}");
    }
}

#[test]
fn a_retry_waits_as_long_as_the_server_asks() {
    let (world, _model) = turn([Reply::error(429, "slow down").header("retry-after", "2")]);
    let events = world.events();
    let starts: Vec<_> = events
        .iter()
        .filter(|event| event.body.kind() == "request/start")
        .collect();
    assert!(starts[1].time - starts[0].time >= 2000);
}

#[test]
fn what_a_retry_cannot_mend_is_not_retried() {
    for (status, message, kind) in [
        (402, "Insufficient Balance", "refused"),
        (429, "insufficient_quota", "refused"),
        (422, "bad parameter", "refused"),
        (
            400,
            "This model's maximum context length is 8192 tokens",
            "overflow",
        ),
    ] {
        let model = Model::script([Reply::error(status, message)]);
        let world = World::new().with_model(&model);
        let stderr = world.run(&["run", "Go."]).fails(1);
        assert!(stderr.contains(message), "{stderr}");
        assert_eq!(world.data("request/failed")[0]["kind"], kind, "{message}");
    }
}

#[test]
fn reasoning_is_kept_verbatim_and_sent_back_with_its_calls() {
    for name in ["reasoning_content", "reasoning"] {
        let thought = Reply::empty()
            .and_bytes(delta(json!({name: " Let me\n"})))
            .and_bytes(delta(json!({name: "look. "})));
        let (world, model) = turn([thought.and_call("read", json!({"path": "a"}))]);
        assert_eq!(
            world.data("assistant/message")[0]["reasoning"],
            " Let me\nlook. "
        );
        assert!(model.request(2).body.contains(r#"" Let me\nlook. ""#));
    }
}

#[test]
fn calls_that_the_output_limit_cut_off_never_run() {
    let cut_off = Reply::text("So")
        .and_call("write", json!({"path": "c", "content": ""}))
        .finish("length");
    let model = Model::script([cut_off, Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]);
    assert_eq!(world.data("turn/end")[0]["reason"], "max-tokens");
    world.run(&["run", "--resume", "last", "Go on."]).ok();
    assert!(!world.exists("c"));
}

#[test]
fn a_blank_answer_or_a_nameless_call_does_not_spoil_later_requests() {
    let model = Model::script([
        Reply::call("", json!("")),
        Reply::text(" \n"),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]);
    assert_eq!(
        model.requests().len(),
        2,
        "a blank answer was asked for again"
    );
    assert_eq!(
        world
            .run(&["run", "--resume", "last", "Well?"])
            .ok()
            .trim_end(),
        "Done."
    );
}
