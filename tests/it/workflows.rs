//! Saved scripts as slash commands, and how they go on after an interruption.

use crate::support::{Gate, Model, Reply, World, wait_until};

fn save(world: &World, name: &str, code: &str) {
    world.write(format!(".belay/workflows/{name}"), code);
}

#[test]
fn a_workflow_runs_without_the_model_which_is_told_its_result_once() {
    let model = Model::respond(|_| Reply::text("Seen."));
    let world = World::new().with_model(&model);
    world.write("a.txt", "UNSEEN");
    save(
        &world,
        "size.JS",
        "\u{feff}// Counts characters\r\n\r\nreturn `${args}: ${(await tools.read({path: args})).text.length}`\r\n",
    );
    let output = world.run(&["run", "/size a.txt"]);
    assert!(
        output
            .stderr
            .contains("▸ workflow /size a.txt\n  ✓ read a.txt"),
        "{}",
        output.stderr
    );
    assert_eq!(output.ok(), "a.txt: 6\n");
    assert!(model.requests().is_empty());

    world.run(&["run", "And?", "--resume", "last"]).ok();
    world.run(&["run", "More?", "--resume", "last"]).ok();
    let body = model.requests().pop().unwrap().body;
    assert!(
        body.matches("a.txt: 6").count() == 1 && !body.contains("UNSEEN"),
        "{body}"
    );

    assert!(
        world
            .run(&["run", "/workflow"])
            .stderr
            .contains("/size  Counts characters")
    );
    world.write(world.belay_home.join("workflows/size.js"), "return 'mine'");
    assert_eq!(world.run(&["run", "/size"]).ok(), "mine\n");
}

#[test]
fn a_bad_workflow_says_why_and_has_no_more_rights_than_the_model() {
    let model = Model::script([]);
    let world = World::new().with_model(&model);
    save(&world, "broken.js", "// Broken\nreturn (;");
    save(
        &world,
        "out.js",
        "await tools.write({path: '../out.txt', content: ''})",
    );
    save(&world, "new.js", "");
    world.write(world.home.join("private"), "return 'private'");
    std::os::unix::fs::symlink(
        world.home.join("private"),
        world.path(".belay/workflows/link.js"),
    )
    .unwrap();
    for (prompt, code, words) in [
        ("/broken", 1, "line 2: SyntaxError"),
        ("/out", 1, "line 1: TOOL_DENIED"),
        ("/link", 2, "leads out of the workspace"),
        ("/workflow resume", 2, "no workflow"),
        ("/workflow", 0, "/new is a command of belay's"),
    ] {
        let output = world.run(&["run", prompt]);
        assert!(
            output.code == Some(code) && output.stderr.contains(words),
            "{prompt}: {:?} {}",
            output.code,
            output.stderr
        );
    }
    assert!(!world.exists("../out.txt"));
}

/// Which read ends first, the clock and the dice all reach the arguments of a later call.
const CHANCY: &str = r#"
    const seen = [Date.now(), Math.random()];
    await Promise.all(["big", "small"].map(async (path) => {
        await tools.grep({pattern: "z$", path});
        seen.push(path, new Date().toISOString(), Math.random());
        await tools.bash({command: `echo ${seen.join("_")} >>runs`});
    }));
    const [lost] = await Promise.allSettled([
        tools.bash({command: "echo >>began; sleep 90"}),
        tools.write({path: "last", content: seen.join("_") + "\n"}),
    ]);
    return lost.reason.code"#;

#[test]
fn an_interrupted_workflow_goes_on_from_the_log_and_repeats_nothing() {
    for (crash, resume, lost) in [
        (true, &[][..], "TOOL_OUTCOME_UNKNOWN\n"),
        (false, &["/workflow resume"], "TOOL_CANCELLED\n"),
    ] {
        let model = Model::script([]);
        let world = World::new().with_model(&model);
        world.write("big", "some line\n".repeat(200_000));
        world.write("small", "z");
        save(&world, "chancy.js", CHANCY);
        let running = world.spawn(&["run", "/chancy", "--approve", "all"]);
        wait_until("the command", || {
            world.exists("began") && world.read("began") == "\n"
        });
        match crash {
            true => drop(running.kill()),
            false => drop(running.interrupt().fails(130)),
        }
        let runs = world.read("runs");
        assert!(runs.lines().count() == 2 && !world.exists("last"));
        save(&world, "chancy.js", "return 'the file has changed'");
        let resumed =
            world.run(&[&["run", "--resume", "last", "--approve", "all"], resume].concat());
        assert_eq!(resumed.ok(), lost);
        assert_eq!(
            (world.read("runs"), world.read("began")),
            (runs.clone(), "\n".into())
        );
        assert!(runs.ends_with(&world.read("last")));
        world
            .run(&["run", "/workflow resume", "--resume", "last"])
            .fails(2);
    }
}

#[test]
fn subagents_run_side_by_side_and_a_finished_one_is_not_asked_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Model::respond(move |request| match request.body.contains("Task slow") {
        true => Reply::text("Late.").held(&held),
        false => Reply::text("Quick."),
    });
    let world = World::new().with_model(&model);
    let code = "const ask = (it) => tools.subagent({prompt: `Task ${it}`}).then((it) => it.report, (it) => it.code);
        return (await Promise.all(args.split(' ').map(ask))).join()";
    save(&world, "both.js", code);
    let running = world.spawn(&["run", "/both slow quick"]);
    wait_until("the second subagent", || {
        running.stderr().contains("  ✓ subagent")
    });
    model.request(2);
    running.kill();
    gate.open();
    let resumed = world.run(&["run", "--resume", "last"]).ok();
    assert_eq!(resumed, "TOOL_OUTCOME_UNKNOWN,Quick.\n");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_resumed_workflow_gets_the_report_of_a_subagent_in_the_background() {
    let model = Model::respond(|_| Reply::text("The report."));
    let world = World::new().with_model(&model);
    let code = "const {id} = await tools.subagent({prompt: 'Go.', background: true});
        await tools.subagent({id});
        await tools.bash({command: 'touch began; sleep 600'}).catch(() => {});
        return (await tools.subagent({id})).report";
    save(&world, "later.js", code);
    let running = world.spawn(&["run", "/later", "--approve", "all"]);
    wait_until("the command", || world.exists("began"));
    running.kill();
    let resumed = world.run(&["run", "--resume", "last"]).ok();
    assert_eq!(resumed, "The report.\n");
    assert_eq!(model.requests().len(), 1);
}
