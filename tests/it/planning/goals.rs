//! Goals, with a command and with a model as the check.

use super::{bash, write};
use crate::support::lsp::Lsp;
use crate::support::{Model, Reply, World, wait_until};

fn claims(times: usize) -> impl Iterator<Item = Reply> {
    std::iter::repeat_with(|| Reply::text("It is surely done.")).take(times)
}

#[test]
fn a_failing_command_sends_the_model_back_with_its_output() {
    let model = Model::script(claims(1).chain([write()]).chain(claims(1)));
    let world = World::new().with_model(&model);
    let output = world.run(&[
        "run",
        "/goal --check 'cat cache.txt' A cache, with cargo fmt --check clean",
    ]);
    assert!(
        output.stderr.contains("The goal is met"),
        "{}",
        output.stderr
    );
    output.ok();
    assert!(
        model
            .request(1)
            .texts("user")
            .contains(&"A cache, with cargo fmt --check clean")
    );
    assert!(
        model
            .request(2)
            .texts("user")
            .last()
            .unwrap()
            .contains("cache.txt: No such file")
    );
    assert_eq!(
        (model.requests().len(), world.data("turn/end").len()),
        (3, 1)
    );
}

#[test]
fn a_goal_that_is_not_met_ends_with_its_reason_and_status_1() {
    for (check, setting, requests, reason) in [
        ("false", "goals.rounds=2", 2, "not met after 2 rounds"),
        ("false", "budget.steps=2", 2, "`budget.steps`"),
        ("no-such-program", "goals.rounds=3", 2, "check is broken"),
        ("true", "sandbox.backend=none", 1, "did not run"),
        ("sleep 600", "goals.timeout_ms=50", 3, "killed after 50 ms"),
        (
            "touch made",
            "permissions.mode=read-only",
            3,
            "not met after 3 rounds",
        ),
    ] {
        let model = Model::script(claims(requests));
        let world = World::new().with_model(&model);
        world.config("goals.rounds = 3\n");
        let said = world
            .run(&["run", "--goal", "Win", "--check", check, "--set", setting])
            .fails(1);
        assert!(said.contains(reason), "{said}");
        assert_eq!(model.requests().len(), requests, "{check}");
    }
}

#[test]
fn the_judge_reads_results_and_not_claims() {
    let model = Model::script([
        Reply::text("It is surely done."),
        Reply::text("NOT MET: nothing shows a sum."),
        bash("echo $((40 + 2))"),
        Reply::text("It is surely done."),
        Reply::error(503, "busy").header("retry-after", "0"),
        Reply::text("**MET:** the sum is printed."),
    ]);
    let world = World::new().with_model(&model);
    world.run(&["run", "--goal", "Print the sum"]).ok();
    assert!(model.request(3).body.contains("nothing shows a sum"));
    let judged = model.request(6);
    assert!(judged.tool_names().is_empty() && !judged.body.contains("surely"));
    assert!(
        judged.texts("user")[0].contains("\"result\":\"42"),
        "{}",
        judged.body
    );
}

#[test]
fn only_a_verdict_counts() {
    for answer in [
        "Metrics look good",
        "Met or not, who knows",
        "I would say MET",
        "",
    ] {
        let model = Model::script(claims(1).chain([Reply::text(answer)]));
        let said = World::new()
            .with_model(&model)
            .run(&["run", "--goal", "Win"])
            .fails(1);
        assert!(said.contains("check is broken"), "{answer}: {said}");
    }
}

#[test]
fn a_cancel_stops_the_check_and_the_goal_stays_until_it_is_cleared() {
    let model = Model::script(claims(2));
    let world = World::new().with_model(&model);
    let running = world.spawn(&["run", "--goal", "Win", "--check", "touch began; sleep 600"]);
    wait_until("the check", || world.exists("began"));
    running.interrupt().fails(130);
    let say = |text| world.run(&["run", "--resume", "last", text]);
    assert!(say("/goal").stderr.contains("Round 1 of 10"));
    say("/goal --check make all").fails(2);
    say("/goal clear").ok();
    say("Something else.").ok();
    assert!(model.request(2).body.contains("Goal: none"));
}

#[test]
fn a_goal_that_is_replaced_during_its_check_gets_a_check_of_its_own() {
    let model = Model::script(claims(2));
    let world = World::new().with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let slow = "/goal --check 'touch began; until test -e go; do sleep 0.01; done' Old";
    lsp.say("followUp", &session, slow);
    wait_until("the check", || world.exists("began"));
    lsp.say("followUp", &session, "/goal --check 'touch second' New");
    wait_until("the new goal", || world.data("inbox/add").len() == 2);
    world.write("go", "");
    lsp.event(&session, "turn/end");
    assert!(world.exists("second") && model.request(2).body.contains("Goal: New"));
}

#[test]
fn a_key_with_colour_in_it_is_masked_in_a_checks_output() {
    let model = Model::script(claims(2));
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", "sk-goal-0123456789abcdef");
    world.config("goals.rounds = 2");
    world.write("out", "\x1b[31msk-goal\x1b[0m-0123456789abcdef is wrong");
    world
        .run(&["run", "--goal", "Green", "--check", "cat out; false"])
        .fails(1);
    let body = model.request(2).body;
    assert!(
        body.contains("] is wrong") && !body.contains("0123456789abcdef"),
        "{body}"
    );
}

#[test]
fn the_check_may_be_a_script_that_the_model_has_yet_to_write() {
    let steps = ["echo true > check", "chmod +x check"];
    let steps = steps.into_iter().flat_map(|it| claims(1).chain([bash(it)]));
    let model = Model::script(steps.chain(claims(1)));
    let world = World::new().with_model(&model);
    world
        .run(&["run", "--goal", "Win", "--check", "./check"])
        .ok();
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn answers_that_differ_are_no_repeats() {
    let model = Model::respond(|request| Reply::text(&format!("Answer {}.", request.number)));
    let world = World::new().with_model(&model);
    let output = world.run(&["run", "--goal", "Win", "--check", "false"]);
    assert!(output.fails(1).contains("not met after 10 rounds"));
    assert!(!model.request(10).body.contains("You are repeating"));
}
