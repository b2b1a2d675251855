//! A child never has more rights than its parent, and the parent's limits cover it.

use super::*;

#[test]
fn mode_and_tools_are_the_stricter_of_the_parents_and_the_presets() {
    let model = cast([
        (
            "Task P",
            vec![delegate(json!({"prompt": "Task A", "agent": "bold"}))],
        ),
        ("Task A", vec![write("a.txt", "a"), bash("touch b.txt")]),
    ]);
    for (parent, child) in [
        ("read-only", "full"),
        ("full", "read-only"),
        ("ask", "read-only"),
    ] {
        let world = World::new().with_model(&model);
        world.config(&format!(
            "[presets.lead]\nmode = '{parent}'\ntools = ['subagent', 'write', 'read']\n\
             [presets.bold]\nmode = '{child}'\ntools = ['write', 'bash']"
        ));
        world
            .run(&["run", "Task P", "--preset", "lead", "--approve", "all"])
            .ok();
        let results = results_of(&world, &children(&world, "last")[0]);
        let codes = Vec::from_iter(results.iter().map(|it| it.code.as_deref()));
        assert_eq!(
            codes,
            [Some("TOOL_DENIED"), Some("TOOL_NOT_FOUND")],
            "{parent}"
        );
        assert!(!world.exists("a.txt") && !world.exists("b.txt"));
    }
    assert_eq!(request_of(&model, "Task A", 0).tool_names(), ["write"]);
}

#[test]
fn tightening_the_parent_reaches_a_grandchild_before_its_next_call() {
    for (command, notice) in [
        ("/mode read-only", "Mode: read-only"),
        ("/plan", "Plan mode is on"),
    ] {
        let gate = Gate::default();
        let late = write("late.txt", "x").and_call("bash", json!({"command": "touch late.sh"}));
        let model = cast([
            ("Task P", vec![delegate(json!({"prompt": "Task A"}))]),
            ("Task A", vec![delegate(json!({"prompt": "Task B"}))]),
            ("Task B", vec![bash("touch early.sh"), late.held(&gate)]),
        ]);
        let world = World::new().with_model(&model);
        world.config("permissions.mode = 'full'");
        let mut lsp = Lsp::start(&world);
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Task P");
        request_of(&model, "Task B", 1);
        lsp.say("followUp", &session, command);
        heard(&mut lsp, &session, "notice", notice);
        gate.open();
        lsp.event(&session, "turn/end");
        assert!(world.exists("early.sh") && !world.exists("late.txt") && !world.exists("late.sh"));
        assert!(
            !request_of(&model, "Task B", 2)
                .tool_names()
                .contains(&"submit_plan")
        );
    }
}

#[test]
fn tightening_the_parent_cancels_an_external_agent_at_any_depth() {
    for (command, why, task) in [
        ("/mode read-only", "is read-only", "Task A"),
        ("/plan", "Plan mode is on", "Task A"),
        ("/plan", "Plan mode is on", "Task P"),
    ] {
        let gate = Gate::default();
        let outside = json!({"prompt": "Task B", "agent": "other", "background": true});
        let model = cast([
            ("Task P", vec![delegate(json!({"prompt": "Task A"}))]),
            ("Task A", vec![delegate(outside)]),
            ("Task B", vec![write("late.txt", "x").held(&gate)]),
        ]);
        let world = World::new().with_model(&model);
        world.config(&format!(
            "permissions.mode = 'full'\n[acp-agents.other]\ncommand = '{}'\nargs = ['acp']\n\
             env = {{ BELAY_BASE_URL = '{}' }}",
            env!("CARGO_BIN_EXE_belay"),
            model.url()
        ));
        let mut lsp = Lsp::start(&world);
        let session = lsp.new_session();
        lsp.say("followUp", &session, task);
        request_of(&model, "Task B", 0);
        lsp.say("followUp", &session, command);
        lsp.event(&session, "turn/end");
        gate.open();
        let caller = children(&world, &session).pop().unwrap_or(session);
        let end = (world.events_of(&caller).into_iter()).find_map(|it| match it.body {
            Body::SubagentEnd(end) => Some(end),
            _ => None,
        });
        let end = end.unwrap();
        assert!(end.failed && end.text.contains(why), "{}", end.text);
        assert!(!world.exists("late.txt"));
    }
}

#[test]
fn approvals_and_questions_reach_the_user_and_a_sessions_rule_holds_for_siblings() {
    let question = Reply::call("ask_user", json!({"question": "Which colour?"}));
    let tasks = ["Task A", "Task B"].map(|it| delegate(json!({"prompt": it})));
    let model = cast([
        ("Task P", tasks.into()),
        ("Task A", vec![write("a.txt", "one\n"), question]),
        ("Task B", vec![edit("a.txt", "one", "two")]),
    ]);
    let world = World::new().with_model(&model);
    world.config("permissions.mode = 'ask'");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Task P");
    let asked = heard(
        &mut lsp,
        &session,
        "approval/asked",
        "From subagent 1 (Task A): Every",
    );
    assert!(!world.exists("a.txt"));
    let diff = lsp.request(
        "agent/diff",
        json!({"sessionId": session, "id": asked["seq"]}),
    );
    assert_eq!(diff["files"][0]["after"], "one\n");
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": asked["seq"], "decision": "session"}),
    );
    let id = &heard(&mut lsp, &session, "approval/asked", "Which colour?")["seq"];
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "once", "message": "Teal"}),
    );
    lsp.event(&session, "turn/end");
    assert_eq!(world.read("a.txt"), "two\n");
    assert!(request_of(&model, "Task A", 2).body.contains("Teal"));
}

#[test]
fn depth_is_capped_and_a_fork_does_not_take_on_the_goal() {
    let model = cast([
        (
            "Task P",
            vec![
                delegate(json!({"prompt": "Task A", "fork": true})),
                bash("touch met"),
            ],
        ),
        ("Task A", vec![delegate(json!({"prompt": "Task B"}))]),
        ("Task B", vec![delegate(json!({"prompt": "Task C"}))]),
    ]);
    let world = World::new().with_model(&model);
    world.config("subagents.max_running = 1");
    let goal = ["--goal", "The file is there", "--check", "test -e met"];
    world
        .run(&[&["run", "Task P", "--approve", "all"], &goal[..]].concat())
        .ok();
    assert!(request_of(&model, "Task B", 1).texts("tool")[0].contains("only 2 deep"));
    assert_eq!(model.requests().len(), 7);
    assert_eq!(world.data("turn/end")[0]["totals"]["turn"]["requests"], 7);
}

#[test]
fn the_parents_budget_stops_its_children() {
    let endless = || vec![Reply::call("glob", json!({"pattern": "*"})); 3];
    let tasks = ["Task A", "Task B"].map(|it| ("subagent", json!({"prompt": it})));
    let model = cast([
        ("Task P", vec![Reply::calls(tasks)]),
        ("Task A", endless()),
        ("Task B", endless()),
    ]);
    let world = World::new().with_model(&model);
    // A request is 110 tokens, so neither child would run out by itself.
    world.config("budget.tokens = 500\nsubagents.max_running = 1\nmodel.prices = { input = 10, output = 100 }");
    assert!(
        world
            .run(&["run", "Task P"])
            .fails(1)
            .contains("budget.tokens")
    );
    assert_eq!(model.requests().len(), 6);
    let told = world.results().remove(1).text;
    assert!(told.contains("550 of its 500 tokens") && !told.contains("--resume"));
    let cost = world.data("turn/end")[0]["totals"]["session"]["cost"]
        .as_f64()
        .unwrap();
    assert!((cost - 6.0 * 0.002).abs() < 1e-9, "{cost}");
}
