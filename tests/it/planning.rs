//! The to-do list, questions and plan mode. One script is played in every front.

mod goals;

use serde_json::{Value, json};

use crate::support::lsp::{Lsp, events_in};
use crate::support::terminal::{Terminal, with_editors};
use crate::support::{Model, Reply, World, wait_until};

fn list() -> Reply {
    let item = |text, status| json!({"text": text, "status": status});
    let items = [
        item("Read the code", "done"),
        item("Choose a\nstore", "active"),
        item("Write it", "pending"),
    ];
    Reply::call("todo", json!({"items": items}))
}

fn question() -> Reply {
    Reply::call(
        "ask_user",
        json!({"question": "Which store?", "choices": ["SQLite", "Redis"]}),
    )
}

fn submit(step: &str) -> Reply {
    Reply::call(
        "submit_plan",
        json!({"plan": format!("# Cache\n\n1. Add `cache.txt`.\n2. {step}")}),
    )
}

fn write() -> Reply {
    Reply::call("write", json!({"path": "cache.txt", "content": "cached\n"}))
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

pub fn tour() -> [Reply; 7] {
    [
        list(),
        question(),
        Reply::call("ask_user", json!({"question": "For how long?"})),
        submit("Keep entries for ever."),
        submit("Expire entries."),
        write(),
        Reply::text("All done."),
    ]
}

/// The user chose Redis, typed "A week", rejected a plan with "Let them expire", and accepted the next.
#[track_caller]
pub fn toured(world: &World, model: &Model) {
    let [.., planning, _, last] = &model.requests()[..] else {
        panic!("too few requests")
    };
    assert_eq!(
        last.texts("tool")[1..5],
        [
            "The user answered: Redis",
            "The user answered: A week",
            "TOOL_DENIED: The plan was not accepted: Let them expire",
            "The user accepted the plan. Carry it out now.",
        ]
    );
    assert!(planning.tool_names().contains(&"submit_plan"));
    assert!(!last.tool_names().contains(&"submit_plan"));
    assert!(
        last.texts("user")
            .last()
            .unwrap()
            .contains("Plan mode: off")
    );
    assert_eq!(world.read("cache.txt"), "cached\n");
    wait_until("the turn's end", || world.data("turn/end").len() == 1);
}

fn at_terminal<'a>(world: &'a World, arguments: &str) -> Terminal<'a> {
    let line = format!("belay run {arguments}; echo status $?; read _");
    Terminal::start(world, 100, &["sh", "-c", &line])
}

#[test]
fn the_terminal_shows_the_list_and_takes_answers_and_decisions() {
    let model = Model::script(tour());
    let Some(world) = with_editors(World::new().with_model(&model)) else {
        return;
    };
    let terminal = at_terminal(&world, "--plan 'Add a cache.'");
    let screen = terminal.shows("or another answer:");
    assert!(
        screen.contains("[>] Choose a store") && screen.contains("2. Redis"),
        "{screen}"
    );
    terminal.enter("2");
    terminal.shows("Your answer:");
    terminal.enter("A week");
    assert!(
        terminal
            .shows("[what to change]")
            .contains("2. Keep entries for ever.")
    );
    terminal.enter("no Let them expire");
    wait_until("the second plan", || {
        terminal.screen().matches("[what to change]").count() == 2
    });
    terminal.enter("y");
    terminal.shows("status 0");
    toured(&world, &model);
}

#[test]
fn a_question_is_cancelled_and_outlives_a_crash_with_no_answer_made_up() {
    let model = Model::script([question(), question(), Reply::text("Fine.")]);
    let Some(world) = with_editors(World::new().with_model(&model)) else {
        return;
    };
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    lsp.event(&session, "approval/asked");
    lsp.kill();
    let terminal = at_terminal(&world, "--resume last --approve all Again.");
    terminal.shows("or another answer:");
    terminal.press(&["C-c"]);
    wait_until("the cancel", || world.data("turn/end").len() == 2);
    let codes = Vec::from_iter(world.results().into_iter().filter_map(|it| it.code));
    assert_eq!(codes, ["TOOL_NOT_APPLIED", "TOOL_CANCELLED"]);
}

#[test]
fn without_a_terminal_nobody_answers_whatever_is_approved() {
    for options in [&[][..], &["--approve", "all"]] {
        let results = World::new().turn(options, [question()]);
        assert!(
            results[0]
                .text
                .starts_with("TOOL_UNANSWERED: Nobody is here to ask"),
            "{results:?}"
        );
    }
}

#[test]
fn bad_arguments_ask_nothing_and_keep_the_list() {
    let world = World::new();
    let many: Vec<Value> = vec![json!({"text": "a", "status": "done"}); 51];
    let bad = [
        Reply::call("todo", json!({"items": many})),
        Reply::call("todo", json!({"items": [{"text": " ", "status": "done"}]})),
        Reply::call("ask_user", json!({"question": " "})),
        Reply::call("submit_plan", json!({"plan": ""})),
    ];
    let results = world.turn(&["--plan"], [list()].into_iter().chain(bad));
    assert!(
        results[1..]
            .iter()
            .all(|it| it.text.starts_with("TOOL_INVALID")),
        "{results:?}"
    );
    let shown = world
        .spawn_with(&Model::script([]), &["run", "--resume", "last", "/todo"])
        .wait();
    assert!(
        shown.stderr.contains("[x] Read the code"),
        "{}",
        shown.stderr
    );
}

#[test]
fn the_list_the_plan_mode_and_the_goal_come_back_after_a_summary() {
    let texts = ["Listed.", "Second.", "A summary.", "Third."];
    let model = Model::script([list()].into_iter().chain(texts.map(Reply::text)));
    let world = World::new().with_model(&model);
    world
        .run(&["run", "--plan", "--goal", "A warm cache"])
        .fails(1);
    world.run(&["run", "--resume", "last", "More."]).fails(1);
    assert!(!model.request(3).body.contains("To-do list:"));
    world.run(&["run", "--resume", "last", "/compact"]).ok();
    world.run(&["run", "--resume", "last", "Go on."]).fails(1);
    let request = model.request(5);
    assert!(request.texts("tool").is_empty());
    for fact in [
        "To-do list: [x] Read the code [>] Choose a store [ ] Write it",
        "Plan mode: on",
        "Goal: A warm cache",
    ] {
        assert!(request.body.contains(fact), "{fact} in {}", request.body);
    }
}

#[test]
fn plan_mode_changes_nothing_whatever_the_mode_and_the_rules_allow() {
    for mode in ["full", "workspace-write", "ask"] {
        let world = World::new();
        world.config(&format!(
            "[permissions]\nmode = \"{mode}\"\nallow = [\"write .\", \"run touch *\"]\n"
        ));
        world.write("seen.txt", "readable");
        let results = world.turn(
            &["--plan", "--approve", "all"],
            [
                write(),
                bash("touch made; cat seen.txt"),
                Reply::call(
                    "bash",
                    json!({"command": "touch made", "escalate": "I must."}),
                ),
            ],
        );
        assert!(
            !world.exists("cache.txt") && !world.exists("made"),
            "{mode}"
        );
        assert!(results[1].text.contains("readable"), "{results:?}");
        for denied in [&results[0], &results[2]] {
            assert!(
                denied.text.starts_with("TOOL_DENIED: Plan mode is on"),
                "{denied:?}"
            );
        }
        assert_eq!(
            world.data("approval/asked").len(),
            usize::from(mode == "ask")
        );
    }
}

#[test]
fn without_a_sandbox_plan_mode_runs_no_command() {
    let world = World::new();
    world.config("sandbox.backend = \"none\"\n");
    let results = world.turn(&["--plan", "--approve", "all"], [bash("touch made")]);
    assert!(
        results[0].text.contains("no sandbox") && !world.exists("made"),
        "{results:?}"
    );
}

#[test]
fn an_unattended_plan_is_printed_and_holds_over_a_restart_and_a_fork() {
    let model = Model::script([submit("Expire entries."), write(), Reply::text("Waiting.")]);
    let world = World::new().with_model(&model);
    let printed = world
        .run(&["run", "--set", "plan.first=true", "Add a cache."])
        .ok();
    assert!(
        printed.starts_with("# Cache\n\n1. Add `cache.txt`.\n2. Expire entries.\n"),
        "{printed}"
    );
    let fork = world.run(&["fork", "last"]).ok();
    world.turn(&["--resume", fork.trim(), "--approve", "all"], [write()]);
    assert!(!world.exists("cache.txt"));
    world.turn(
        &["--resume", fork.trim(), "--approve", "all"],
        [submit("Go."), bash("touch made")],
    );
    assert!(world.exists("made"));
}

#[test]
fn outside_plan_mode_the_model_hears_nothing_of_it() {
    let model = Model::script([submit("Go."), Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]).ok();
    let first = model.request(1);
    assert!(
        !["submit_plan", "Plan mode", "Goal:"]
            .iter()
            .any(|it| first.body.contains(it))
    );
    assert!(world.results()[0].code.is_some() && world.data("approval/asked").is_empty());
    let ours = first.tools().filter(|it| {
        ["todo", "ask_user"]
            .iter()
            .any(|name| it.to_string().contains(&format!("\"{name}\"")))
    });
    let size: usize = ours.map(|it| it.to_string().len()).sum();
    assert!((1..1200).contains(&size), "{size}");
}

#[test]
fn plan_mode_overrides_an_approval_that_was_already_waiting() {
    let model = Model::script([write(), Reply::text("Denied.")]);
    let world = World::new().with_model(&model);
    world.config("permissions.mode = \"ask\"\n");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Go.");
    let id = lsp.event(&session, "approval/asked")["seq"].take();
    lsp.say("followUp", &session, "/plan");
    lsp.event(&session, "notice");
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "once"}),
    );
    lsp.event(&session, "turn/end");
    assert!(!world.exists("cache.txt"));
}

#[test]
fn a_handoff_carries_the_list() {
    let texts = ["Listed.", "A summary.", "Going on."];
    let model = Model::script([list()].into_iter().chain(texts.map(Reply::text)));
    let world = World::new().with_model(&model);
    world.run(&["run", "Go."]).ok();
    let output = world.run(&["run", "--resume", "last", "/handoff"]);
    let id = output
        .stderr
        .split_once("--resume ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    world.run(&["run", "--resume", id, "Go on."]).ok();
    let request = model.request(4);
    let fact = "To-do list: [x] Read the code [>] Choose a store [ ] Write it";
    assert!(
        request.texts("tool").is_empty() && request.body.contains(fact),
        "{}",
        request.body
    );
}

#[test]
fn a_follow_up_replies_to_a_waiting_question_or_plan_and_a_command_does_not() {
    let model = Model::script(tour());
    let world = World::new().with_model(&model);
    world.write(
        ".agents/skills/ship/SKILL.md",
        "---\ndescription: Ship\n---\nShip it.",
    );
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "/plan Add a cache.");
    let asked = |lsp: &mut Lsp, text: &str| {
        lsp.find(text, |message| {
            let mut events = events_in(message, &session).iter();
            let asks =
                |it: &&Value| it["type"] == "approval/asked" && it.to_string().contains(text);
            events.find(asks).map(|it| it["seq"].clone())
        })
    };
    asked(&mut lsp, "Which store?");
    lsp.request(
        "agent/followUp",
        json!({"sessionId": session, "text": "/ship"}),
    );
    let queued = lsp.request("agent/status", json!({"sessionId": session}))["queued"][0].take();
    lsp.request(
        "agent/editQueued",
        json!({"sessionId": session, "id": queued["id"]}),
    );
    for (text, reply) in [
        ("Which store?", "2"),
        ("For how long?", "A week"),
        ("Keep entries for ever.", "Let them expire"),
    ] {
        asked(&mut lsp, text);
        lsp.say("followUp", &session, reply);
    }
    let id = asked(&mut lsp, "Expire entries.");
    lsp.request(
        "agent/decide",
        json!({"sessionId": session, "id": id, "decision": "once"}),
    );
    lsp.event(&session, "turn/end");
    toured(&world, &model);
}
