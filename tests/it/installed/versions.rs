//! Versions side by side, and changes while sessions are open.

use super::*;

const MARK: &str = "Path('mark').read_text()";

#[test]
fn a_session_keeps_its_version_through_an_upgrade_in_mid_call_a_resume_and_a_fork() {
    let world = world();
    let (more, flag) = ("permissions.read = ['$WORKSPACE']", world.path("flag"));
    install(&world, "1.0.0", more);
    let model = Model::script([
        probe(&format!("wait_for({flag:?})")),
        probe(MARK),
        Reply::text("Done."),
    ]);
    let run = world.spawn_with(&model, &["run", "Go."]);
    model.request(1);
    wait_until("the call", || world.data("tool/start").len() == 1);
    install(&world, "1.10.0", more);
    install(&world, "1.9.0", more);
    world.write(&flag, "");
    run.wait().ok();
    let last = |options: &[&str]| world.turn(options, [probe(MARK)]).pop().unwrap().text;
    assert!(world.results().iter().all(|it| it.text == "1.0.0"));
    assert_eq!(last(&["--resume", "last"]), "1.0.0");
    let fork = world.run(&["fork", "last"]).ok();
    let fork = ["--resume", fork.trim()];
    assert_eq!(last(&fork), "1.0.0");
    assert_eq!(last(&[]), "1.10.0");

    world.run(&["plugin", "remove", "probe@1.0.0"]).ok();
    assert_eq!(last(&fork), "1.10.0");
    assert!(notices(&world).contains("probe 1.0.0 is gone. It has probe 1.10.0"));
}

#[test]
fn a_removal_in_mid_call_loses_nothing_and_a_lost_policy_asks() {
    let world = world();
    let more = "hooks = ['pre-execute']\npermissions.read = ['$WORKSPACE']";
    install(&world, "1.0.0", more);
    let (flag, installed) = (world.path("flag"), listed(&world));
    let waits = probe(&format!("wait_for({flag:?})"));
    let model = Model::script([waits, read("flag"), Reply::text("Done.")]);
    let run = world.spawn_with(&model, &["run", "Go."]);
    model.request(1);
    wait_until("the call", || world.data("tool/start").len() == 1);
    world.run(&["plugin", "remove", "probe"]).ok();
    world.write(&flag, "");
    run.wait().ok();
    let results = world.results();
    assert_eq!(results[0].text, "1.0.0");
    assert_eq!(codes(&results), ["ok", "TOOL_DENIED"]);
    assert!(notices(&world).contains("probe 1.0.0 is gone. So is its policy."));
    assert!(!model.request(2).tool_names().contains(&"probe"));

    world.turn(&["--resume", "last", "--approve", "all"], [read("flag")]);
    let results = world.turn(&["--resume", "last"], [read("flag")]);
    assert_eq!(codes(&results)[2..], ["ok", "ok"]);
    assert_eq!(world.data("approval/asked").len(), 2);

    install(&world, "2.0.0", "");
    assert!(!world.exists(installed[0]["folder"].as_str().unwrap()));
}

#[test]
fn open_sessions_get_a_new_plugin_and_share_its_process() {
    let model = Model::respond(|request| {
        let is_asked = request.messages().last().unwrap()["role"] == "user";
        match is_asked && request.tool_names().contains(&"probe") {
            true => probe("HEARD.setdefault('first', HEARD['tool/call']['session'])"),
            false => Reply::text("Done."),
        }
    });
    let world = world().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let sessions = [lsp.new_session(), lsp.new_session()];
    install(&world, "1.0.0", "");
    for session in &sessions {
        lsp.say("followUp", session, "Go.");
        assert_eq!(
            lsp.event(session, "tool/result")["data"]["text"],
            sessions[0]
        );
        lsp.event(session, "turn/end");
    }
}

#[test]
fn an_editors_session_follows_each_change_from_its_next_step() {
    let world = world();
    for version in ["1.0.0", "2.0.0"] {
        write_probe(&world, version, "hooks = ['pre-execute']");
        std::fs::rename(world.path("probe"), world.path(version)).unwrap();
    }
    world.write("deny", "readable");
    // What the user does while the model thinks; whether that step has the tool; its call's result.
    let steps = [
        ("install 1.0.0", false, read("deny"), "readable"),
        ("install 2.0.0", true, read("deny"), "Plugin probe"),
        ("disable probe", true, probe(MARK), "1.0.0"),
        ("enable probe", false, read("deny"), "readable"),
        ("list", true, probe(MARK), "1.0.0"),
        ("remove probe@1.0.0", true, read("deny"), "Plugin probe"),
        ("list", true, probe(MARK), "2.0.0"),
        ("disable probe", true, read("deny"), "Plugin probe"),
        ("remove probe", false, read("deny"), "readable"),
        ("list", false, Reply::text("Done."), ""),
    ];
    let (mut script, mut expected) = (Vec::new(), Vec::new());
    for (action, offered, reply, result) in steps {
        let mut command = world.command(&["plugin"]);
        command.args(action.split(' '));
        script.push((command, reply));
        expected.push((offered, result));
    }
    let script = std::sync::Mutex::new(script.into_iter());
    let model = Model::respond(move |_| {
        let (mut command, reply) = script.lock().unwrap().next().unwrap();
        assert!(command.output().unwrap().status.success(), "{command:?}");
        reply
    });
    let world = world.with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    assert_eq!(
        lsp.event(&session, "turn/end")["data"]["reason"],
        "completed"
    );
    let results = world.results();
    assert_eq!(results.len(), 9);
    for (step, (offered, result)) in expected.into_iter().enumerate() {
        let has_tool = model.request(step + 1).tool_names().contains(&"probe");
        let text = results.get(step).map_or("", |it| it.text.as_str());
        assert!(
            has_tool == offered && text.contains(result),
            "step {step}: {text}"
        );
    }
    // A program keeps its folder for as long as it runs.
    wait_until("the programs' end", || {
        world.run(&["plugin", "install", "1.0.0"]).ok();
        world.belay_home.join("plugins").read_dir().unwrap().count() == 2
    });
}
