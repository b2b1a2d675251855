//! Tokens, cost, titles and `/context`, as the command line and clients see them.

use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::terminal::{Terminal, with_editors};
use crate::support::{Model, Reply, World, sse};

const PRICES: &str = "model.prices = { input = 10, cached = 1, output = 100 }";

/// At `PRICES`, 2,000 tokens of which 1,500 are cached and 100 out: $0.0165.
fn counted(text: &str) -> Reply {
    let choice = json!({"delta": {"content": text}, "finish_reason": "stop"});
    let usage =
        json!({"prompt_tokens": 2000, "prompt_cache_hit_tokens": 1500, "completion_tokens": 100});
    Reply::raw([sse(&json!({"choices": [choice], "usage": usage}))])
}

const ONE: &str = "2.0k in (75% cached), 100 out, $0.0165";

fn listed(world: &World) -> Value {
    serde_json::from_str(&world.run(&["sessions", "--json"]).ok()).unwrap()
}

#[test]
fn a_cost_is_logged_once_and_outlives_its_price() {
    let model = Model::respond(|_| counted("Done."));
    let world = World::new().with_model(&model);
    world.config(PRICES);
    let piped = world.run(&["run", "Go."]);
    assert_eq!((&*piped.stdout, &*piped.stderr), ("Done.\n", ""));
    world.config("model.prices = { input = 0, output = 10 }");
    world.run(&["run", "--resume", "last", "More."]).ok();
    assert_eq!(world.data("step/end")[0]["usage"]["cost"], 0.0165);
    let session = "4.0k in (75% cached), 200 out, $0.0175";
    let second = format!("2.0k in (75% cached), 100 out, $0.0010 · session {session}");
    let log = world.run(&["log", "last"]).ok();
    assert!(log.contains(ONE) && log.contains(&second), "{log}");
    assert!(world.run(&["sessions"]).ok().contains(session));

    world.config("");
    world.run(&["run", "--resume", "last", "More."]).ok();
    let usage = "6.0k in (75% cached), 300 out, over $0.0175";
    assert_eq!(listed(&world)["usage"], usage);
}

#[test]
fn a_terminal_is_shown_the_usage() {
    let model = Model::script([counted("Done.")]);
    let Some(world) = with_editors(World::new().with_model(&model)) else {
        return;
    };
    world.config(PRICES);
    let terminal = Terminal::start(&world, 80, &["sh", "-c", "belay run Go.; read line"]);
    terminal.shows(&format!("Done.\n· {ONE}"));
}

#[test]
fn a_client_gets_totals_and_their_text() {
    let model = Model::script([counted("Done.")]);
    let world = World::new().with_model(&model);
    world.config(PRICES);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "Fix it.\r\nPlease.");
    let end = lsp.event(&session, "turn/end")["data"].take();
    let status = lsp.request("agent/status", json!({"sessionId": session}));
    for shown in [&end, &status] {
        assert_eq!(shown["usage"], ONE);
        assert_eq!(shown["totals"]["turn"]["cacheHitRate"], 0.75);
        assert_eq!(shown["totals"]["session"]["cost"], 0.0165);
    }
    assert_eq!(status["title"], "Fix it.");
}

#[test]
fn a_title_that_is_set_stays() {
    let model = Model::respond(|_| counted("Done."));
    let world = World::new().with_model(&model);
    world.run(&["run", "First words."]).ok();
    assert_eq!(listed(&world)["title"], "First words.");
    for text in ["/title The \u{1b}[2Jparser", "More words."] {
        world.run(&["run", "--resume", "last", text]).ok();
    }
    assert_eq!(listed(&world)["title"], "The \u{1b}[2Jparser");
    assert!(!world.run(&["sessions"]).ok().contains('\u{1b}'));
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn the_model_names_a_session_once_and_that_request_counts() {
    let model = Model::script(["Done.", "\n\"Mend the parser\"\nOK?", "Done."].map(counted));
    let world = World::new().with_model(&model);
    world.config(&format!("{PRICES}\ntitles.ask_model = true"));
    assert_eq!(world.run(&["run", "It crashes."]).ok(), "Done.\n");
    assert!(model.request(2).body.contains("It crashes."));
    assert_eq!(world.data("turn/end")[0]["totals"]["turn"]["cost"], 0.033);
    world.run(&["run", "--resume", "last", "More."]).ok();
    let session = listed(&world);
    assert_eq!(session["title"], "Mend the parser");
    assert_eq!(session["total"]["requests"], 3);
}

#[test]
fn a_failed_title_fails_no_turn() {
    let model = Model::script([counted("Done."), Reply::error(500, "down")]);
    let world = World::new().with_model(&model);
    world.config("titles.ask_model = true");
    world.run(&["run", "It crashes."]).ok();
    assert_eq!(listed(&world)["title"], "It crashes.");
}

#[test]
fn context_shows_what_fills_the_window() {
    let read = |path| Reply::call("read", json!({"path": path}));
    let model = Model::script([read("small"), read("large"), Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.config("model.context_window = 100000");
    world.write("small", "one line\n");
    world.write("large", "a line of some length\n".repeat(1000));
    world.run(&["run", "Read both."]).ok();
    let shown = world.run(&["run", "--resume", "last", "/context"]).stderr;
    let lines = Vec::from_iter(shown.lines());
    assert!(lines[0].contains("of 100.0k tokens"), "{shown}");
    assert!(lines[1].ends_with("results of read (2)"), "{shown}");
    for part in ["system prompt", "tools (", "your messages (1)"] {
        assert!(shown.contains(part), "{shown}");
    }
    let mut largest = lines.iter().skip_while(|line| !line.contains("largest"));
    let first = largest.nth(1).unwrap();
    assert!(
        first.ends_with(r#"result of read {"path":"large"}"#),
        "{shown}"
    );
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_summary_outside_a_turn_counts_for_the_session() {
    let model = Model::respond(|request| match request.number {
        ..=3 => counted(&"Many words. ".repeat(300)),
        _ => counted("A summary."),
    });
    let world = World::new().with_model(&model);
    world.config(PRICES);
    world.run(&["run", "Go."]).ok();
    for text in ["More.", "Yet more.", "/compact"] {
        world.run(&["run", "--resume", "last", text]).ok();
    }
    assert_eq!(model.requests().len(), 4);
    let usage = "8.0k in (75% cached), 400 out, $0.0660";
    assert_eq!(listed(&world)["usage"], usage);
}
