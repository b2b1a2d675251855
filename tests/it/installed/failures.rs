//! Plugins that crash, hang, flood, speak nonsense or are not what was installed.

use super::*;

#[test]
fn a_failure_is_a_tool_error_and_takes_its_tools_and_prompt_out_of_the_turn() {
    let world = world();
    let more = "prompt = 'Be brief.'\nquotas = { output_kb = 64 }";
    install(&world, "1.0.0", more);
    for (code, why) in [
        (
            "os.write(2, b'oops'), os._exit(3)",
            "it ended (exit 3): oops",
        ),
        ("flood(1)", "more than 64 KB in one line"),
        ("flood(2)", "more than 64 KB to standard error"),
        (
            "print('hello', flush=True)",
            "not a JSON-RPC answer: `hello`",
        ),
        ("send(id=99, result=1)", "an answer to no request"),
        (
            "send(id=2, result=1), time.sleep(1000)",
            "its answer to tool/call is wrong",
        ),
    ] {
        let model = Model::script([probe(code), Reply::text("Done.")]);
        world.spawn_with(&model, &["run", "Go."]).wait().ok();
        let (result, notices) = (&world.results()[0], notices(&world));
        assert!(
            result.text.starts_with("TOOL_FAILED") && result.text.contains(why),
            "{result:?}"
        );
        assert!(notices.contains("Plugin probe 1.0.0 was stopped") && notices.contains(why));
        for (request, has) in [(model.request(1), true), (model.request(2), false)] {
            assert_eq!(request.tool_names().contains(&"probe"), has);
            assert_eq!(request.body.contains("Be brief."), has);
        }
    }
}

#[test]
fn one_that_hangs_is_stopped() {
    let world = world();
    install(&world, "1.0.0", "quotas.timeout_ms = 300");
    let results = world.turn(&[], [probe("time.sleep(1000)")]);
    assert!(results[0].text.contains("in 300 ms"), "{results:?}");
}

#[test]
fn a_failed_policy_denies_is_restarted_twice_and_then_denies_until_the_user_acts() {
    let world = world();
    install(&world, "1.0.0", "hooks = ['pre-execute']");
    world.write("note", "mine");
    let paths = ["crash", "note", "wrong", "note", "crash", "note"];
    let (mut replies, gates) = (paths.map(read).to_vec(), [(); 2].map(|()| Gate::default()));
    for gate in &gates {
        replies.extend([probe("1").held(gate), read("note")]);
    }
    replies.extend([read("crash"), Reply::text("Done.")]);
    let model = Model::script(replies);
    let run = world.spawn_with(&model, &["run", "Go."]);
    for (request, action, gate) in [(7, "enable", &gates[0]), (9, "disable", &gates[1])] {
        model.request(request);
        world.run(&["plugin", action, "probe"]).ok();
        gate.open();
    }
    run.wait().ok();
    let (results, denied) = (world.results(), "TOOL_DENIED");
    let codes = codes(&results);
    assert_eq!(codes[..6], [denied, "ok", denied, "ok", denied, denied]);
    assert_eq!(codes[6..10], ["TOOL_NOT_FOUND", "ok", "ok", "ok"]);
    assert_ne!(codes[10], denied);
    assert!(!model.request(10).tool_names().contains(&"probe"));
    let notices = notices(&world);
    assert_eq!(notices.matches("was stopped").count(), 3, "{notices}");
    assert!(notices.contains("plugin enable probe") && notices.contains("plugin disable probe"));
}

#[test]
fn the_other_hooks_fail_closed_too() {
    let world = world();
    install(&world, "1.0.0", "hooks = ['pre-step', 'post-execute']");
    world.write("note", "fatal");
    let results = world.turn(&[], [read("note")]);
    assert!(results[0].text.contains("withheld") && !results[0].text.contains("fatal"));

    let model = Model::script([]);
    let said = world.spawn_with(&model, &["run", "Crash."]).wait().fails(1);
    assert!(said.contains("probe 1.0.0 was stopped"), "{said}");
    assert!(model.requests().is_empty() && world.data("inbox/drop").is_empty());
}

#[test]
fn changed_files_and_another_interface_stop_it_for_good() {
    let world = world().with_env("INTERFACE", "2");
    let more = "hooks = ['pre-execute']\npermissions.env = ['INTERFACE']";
    install(&world, "1.0.0", more);
    let denied = |why: &str| {
        let results = world.turn(&[], [read("probe/mark"), read("probe/mark")]);
        assert_eq!(codes(&results), ["TOOL_DENIED"; 2]);
        assert_eq!(notices(&world).matches(why).count(), 1, "{results:?}");
    };
    denied("needs plugin interface 2");

    install(&world, "2.0.0", "hooks = ['pre-execute']");
    let folder = listed(&world)[0]["folder"].as_str().unwrap().to_owned();
    world.write(format!("{folder}/json.py"), "");
    denied("no longer have the hash");
    assert!(listed(&world)[0]["problem"].is_string());
    world.run(&["plugin", "install", "probe"]).ok();
    assert_eq!(world.turn(&[], [probe("1")])[0].text, "1");

    world.write(world.belay_home.join("plugins/index.json"), "{");
    denied("index.json cannot be read");
}

#[test]
fn a_cancelled_call_leaves_the_program_running_and_tells_it() {
    let replies = [
        probe("time.sleep(1000)"),
        probe("HEARD['cancel']"),
        Reply::text("Done."),
    ];
    let model = Model::script([probe("1")].into_iter().chain(replies));
    let world = world().with_model(&model);
    install(&world, "1.0.0", "");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    model.request(2);
    wait_until("the second call", || world.data("tool/start").len() == 2);
    lsp.notify("agent/cancel", json!({"sessionId": session}));
    lsp.event(&session, "turn/end");
    lsp.say("followUp", &session, "Go on.");
    let request = model.request(4);
    let results = request.texts("tool");
    assert!(results[1].starts_with("TOOL_CANCELLED"));
    assert_eq!(results[2], "{'id': 3}");
}
