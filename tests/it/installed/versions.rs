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
