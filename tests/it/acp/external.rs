//! Agents that belay starts as subagents, belay itself among them.

use super::*;
use crate::support::{Gate, Model, Reply, wait_until};

fn task(agent: &str) -> Reply {
    Reply::call("subagent", json!({"prompt": "Write it.", "agent": agent}))
}

fn belay_as_agent(model: &Model) -> String {
    format!(
        "[acp-agents.other]\ncommand = '{BELAY}'\nargs = ['acp', '--set', 'permissions.mode=ask']\n\
        env = {{ BELAY_BASE_URL = '{}' }}\n",
        model.url()
    )
}

/// With those that `belay sessions` leaves out.
fn all_sessions(world: &World) -> Vec<String> {
    let db = rusqlite::Connection::open(crate::storage::log_file(world)).unwrap();
    let mut select = db.prepare("SELECT id FROM sessions ORDER BY key").unwrap();
    let ids = select.query_map([], |row| row.get(0)).unwrap();
    ids.map(Result::unwrap).collect()
}

#[test]
fn belay_runs_belay_whose_questions_reach_the_user() {
    let write =
        |path| Reply::text("Next.").and_call("write", json!({"path": path, "content": "x\n"}));
    let child = Model::script([write("yes"), write("no"), Reply::text("Wrote one.")]);
    let parent = Model::script([task("other"), Reply::text("Done.")]);
    let world = World::new()
        .with_model(&parent)
        .with_env("BELAY_API_KEY", "sk-0123456789abcdefghij");
    world.config(&belay_as_agent(&child));
    let script = json!({"steps": [new(), prompt("Go.")], "answers": ["once", "once", "reject"]});
    let Some(seen) = play(&world, script) else {
        return;
    };
    assert_eq!((world.exists("yes"), world.exists("no")), (true, false));
    has(&seen.0["asked"][1], "+x");
    has(json!(seen.updates("tool_call_update")), "write yes");
    let report = parent.request(2).texts("tool")[0].to_owned();
    assert!(
        report.contains("Wrote one.") && !report.contains("Next."),
        "{report}"
    );
    has(&child.request(1).body, "Write it.");
    assert_eq!(child.request(1).headers.get("authorization"), None);
}

#[test]
fn it_does_not_start_unless_it_is_allowed() {
    for options in [
        &["--approve", "none"][..],
        &["--approve", "all", "--set", "permissions.mode=read-only"],
        &["--approve", "all", "--set", "plan.first=true"],
    ] {
        let world = World::new();
        world.config("[acp-agents.other]\ncommand = 'touch'\nargs = ['started']");
        let results = world.turn(options, [task("other")]);
        assert_eq!(results[0].code.as_deref(), Some("TOOL_DENIED"));
        assert!(!world.exists("started"));
    }
}

#[test]
fn one_that_is_missing_dies_babbles_or_hangs_is_a_tool_error() {
    let sleep = format!("sleep 601.{}", std::process::id());
    let shell = |name, script: &str| {
        format!("[acp-agents.{name}]\ncommand = 'sh'\nargs = ['-c', '{script}']\n")
    };
    let world = World::new();
    let tables = [
        "[acp-agents.missing]\ncommand = 'no-such-agent'\n".into(),
        shell("dies", "echo no login >&2; exit 3"),
        shell("babbles", &format!("echo Welcome; {sleep}")),
        shell("hangs", &sleep) + "start_timeout_ms = 100",
    ];
    world.config(&tables.concat());
    let results = world.turn(
        &["--approve", "all"],
        ["missing", "dies", "babbles", "hangs"].map(task),
    );
    let parts = [
        "no-such-agent",
        "exit 3: no login",
        "it wrote: Welcome",
        "start_timeout_ms",
    ];
    for (at, part) in parts.into_iter().enumerate() {
        assert_eq!(results[at].code.as_deref(), Some("TOOL_FAILED"));
        has(&results[at].text, part);
    }
    wait_until("their end", || !runs(&sleep));
}

#[test]
fn a_cancel_reaches_it() {
    let gate = Gate::default();
    let child = Model::script([Reply::text("Never.").held(&gate)]);
    let parent = Model::script([task("other")]);
    let world = World::new().with_model(&parent);
    world.config(&belay_as_agent(&child));
    let run = world.spawn(&["run", "Go.", "--approve", "all"]);
    wait_until("the agent's request", || !child.requests().is_empty());
    run.interrupt().fails(130);
    let sessions = all_sessions(&world);
    assert_eq!(sessions.len(), 2);
    for session in sessions {
        let events = world.events_of(&session);
        has(json!(events.last()), "\"reason\":\"cancelled\"");
    }
    gate.open();
}

#[test]
fn one_that_its_budget_stops_has_failed() {
    let child = Model::script([Reply::call("glob", json!({"pattern": "*"}))]);
    let parent = Model::script([task("other"), Reply::text("Done.")]);
    let world = World::new().with_model(&parent);
    world.config(&belay_as_agent(&child).replace("permissions.mode=ask", "budget.steps=1"));
    world.run(&["run", "Go.", "--approve", "all"]).ok();
    let result = world.results().remove(0);
    assert_eq!(result.code.as_deref(), Some("TOOL_FAILED"));
    has(result.text, "budget.steps");
}

#[test]
fn a_belay_is_a_child_also_after_a_crash() {
    let gate = Gate::default();
    let child = Model::script([Reply::text("Never.").held(&gate)]);
    let parent = Model::script([task("other"), Reply::text("Resumed.")]);
    let world = World::new().with_model(&parent);
    world.config(&belay_as_agent(&child));
    let run = world.spawn(&["run", "Go.", "--approve", "all"]);
    wait_until("the agent's request", || !child.requests().is_empty());
    run.kill();
    gate.open();
    assert_eq!(world.run(&["sessions", "--json"]).ok().lines().count(), 1);
    world.run(&["run", "--resume", "last"]).ok();
    has(&parent.request(2).body, "belay stopped while the subagent");
}

#[test]
fn the_cap_on_depth_holds_through_other_belays_and_their_own_children() {
    let own = Reply::call("subagent", json!({"prompt": "Write it."}));
    let mut replies = vec![task("other"), own, task("other"), task("other")];
    replies.extend(vec![Reply::text("Done."); 4]);
    let model = Model::script(replies);
    let world = World::new().with_model(&model);
    let agent = belay_as_agent(&model).replace("permissions.mode=ask", "subagents.max_depth=9");
    world.config(&format!(
        "permissions.mode = 'full'\nsubagents.max_depth = 3\n{agent}"
    ));
    world.run(&["run", "Go."]).ok();
    has(model.request(5).texts("tool")[0], "only 3 deep");
    let sessions = all_sessions(&world);
    assert_eq!(sessions.len(), 4);
    world.run(&["replay", &sessions[1]]).ok();
}

#[test]
fn a_belay_ends_its_own_plan_mode_and_reverts_its_own_changes() {
    let child = Model::script([
        Reply::call("submit_plan", json!({"plan": "Write a."})),
        Reply::call("write", json!({"path": "a", "content": "x\n"})),
        Reply::text("Wrote it."),
    ]);
    let parent = Model::script([task("other"), Reply::text("Done.")]);
    let world = World::new().with_model(&parent);
    world.config(&belay_as_agent(&child).replace("permissions.mode=ask", "plan.first=true"));
    let script = json!({"steps": [new(), prompt("Go.")], "answers": ["once", "once"]});
    if play(&world, script).is_some() {
        assert!(world.exists("a"));
        world.run(&["revert", &all_sessions(&world)[1]]).ok();
        assert!(!world.exists("a"));
    }
}
