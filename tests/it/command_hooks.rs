//! Command hooks in Claude Code's format. Each session is also replayed, which must run none.

use serde_json::{Value, json};

use crate::mcp::notices;
use crate::shell::bash;
use crate::support::{Model, Reply, World, wait_until};

/// Appends the hook's input to `heard`.
const LISTEN: &str = "cat >>\"$CLAUDE_PROJECT_DIR/heard\"";

pub const REJECT_PROMPTS: &str =
    "[[hooks.UserPromptSubmit]]\nhooks = [{ type = 'command', command = 'exit 2' }]";

fn group(matcher: &str, command: &str) -> Value {
    json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]})
}

fn says(output: Value) -> String {
    format!("echo '{output}'")
}

fn decides(decision: &str) -> String {
    says(
        json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": "my reason"}}),
    )
}

fn hooked(hooks: Value) -> World {
    let world = World::new();
    world.config("hooks.files = ['~/.claude/settings.json']");
    world.write(
        world.home.join(".claude/settings.json"),
        json!({"hooks": hooks}).to_string(),
    );
    world
}

fn heard(world: &World) -> Vec<Value> {
    Vec::from_iter(
        world
            .read("heard")
            .lines()
            .map(|it| serde_json::from_str(it).unwrap()),
    )
}

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "x"}))
}

#[test]
fn hooks_get_their_own_names_and_run_once_even_with_an_approval_or_a_replay() {
    let world = hooked(json!({
        "SessionStart": [group("", &format!("{LISTEN}; echo branch is main"))],
        "UserPromptSubmit": [group("", &format!("{LISTEN}; {}", says(json!({
            "systemMessage": "for the user", "hookSpecificOutput": {"additionalContext": "be brief"}
        }))))],
        "PreToolUse": [group("Edit|Write", LISTEN), group("write", LISTEN), group("Writ", "exit 2")],
        "PostToolUse": [group("^W.*e$", &format!("{LISTEN}; echo lint failed >&2; exit 2"))],
        "Stop": [group("", LISTEN)],
    }));
    let model = Model::script([write("d/../a"), Reply::text("Done."), Reply::text("Again.")]);
    let world = world.with_model(&model);
    world
        .run(&[
            "run",
            "Go.",
            "--approve",
            "all",
            "--set",
            "permissions.mode=ask",
        ])
        .ok();
    world.run(&["replay", "last"]).ok();
    let [start, prompt, pre, post, stop] = &heard(&world)[..] else {
        panic!("{:?}", heard(&world));
    };
    assert_eq!(
        [&start["source"], &prompt["prompt"], &pre["tool_name"]],
        ["startup", "Go.", "Write"]
    );
    assert_eq!(
        pre["tool_input"],
        json!({"file_path": world.path("a"), "content": "x"})
    );
    assert_eq!(post["tool_response"]["success"], true);
    assert_eq!(
        [&stop["hook_event_name"], &stop["last_assistant_message"]],
        ["Stop", "Done."]
    );
    assert!(
        model
            .request(1)
            .body
            .contains("branch is main\\n\\nbe brief")
    );
    assert!(world.results()[0].text.ends_with("lint failed") && world.exists("a"));
    assert!(notices(&world).contains("for the user") && world.data("approval/asked").len() == 1);
    world.run(&["run", "More.", "--resume", "last"]).ok();
    assert_eq!(heard(&world)[5]["source"], "resume");
}

#[test]
fn a_pre_tool_use_hook_denies_unless_it_was_heard_to_pass() {
    for (handler, ran, words) in [
        (
            json!({"command": "echo not here >&2; exit 2"}),
            false,
            "not here",
        ),
        (json!({"command": decides("deny")}), false, "my reason"),
        (json!({"command": decides("ask")}), false, ""),
        (
            json!({"command": says(json!({"decision": "block", "reason": "old form"}))}),
            false,
            "old form",
        ),
        (
            json!({"command": "sleep 600", "timeout": 0.2}),
            false,
            "did not end",
        ),
        (
            json!({"command": decides("Deny")}),
            false,
            "\"Deny\" is none of",
        ),
        (
            json!({"command": format!("echo hi; {}", decides("deny"))}),
            false,
            "not one JSON object",
        ),
        (
            json!({"command": says(json!({"permissionDecision": "deny"}))}),
            false,
            "belongs inside",
        ),
        (json!({"command": "echo hi"}), true, ""),
        (json!({"command": "./absent"}), false, "exit 127"),
        (
            json!({"command": "${CLAUDE_PROJECT_DIR}/absent", "args": []}),
            false,
            "failed",
        ),
        (json!({"command": "yes"}), false, "more than 4 MB"),
        (
            json!({"command": "echo oops >&2; exit 1"}),
            true,
            "exit 1: oops",
        ),
        (json!({"command": "exit 2", "if": "Write(*.ts)"}), true, ""),
        (json!({"command": "sleep 600", "async": true}), true, ""),
    ] {
        let world = hooked(json!({"PreToolUse": [{"hooks": [handler]}]}));
        let result = world.turn(&[], [write("a")]).remove(0);
        assert_eq!(
            (world.exists("a"), result.code.as_deref()),
            (ran, (!ran).then_some("TOOL_DENIED")),
            "{handler}"
        );
        let told = result.text + &notices(&world);
        assert!(told.contains(words), "{handler}: {told}");
    }
}

#[test]
fn allow_spares_a_question_but_lifts_no_guard() {
    let world = hooked(json!({"PreToolUse": [group("*", &decides("allow"))]}));
    let escalate = Reply::call("bash", json!({"command": "touch c", "escalate": "why not"}));
    world.turn(
        &["--set", "permissions.mode=ask"],
        [write("a"), write(".git/config"), escalate],
    );
    world.turn(&["--set", "permissions.mode=read-only"], [write("b")]);
    assert_eq!(
        ["a", ".git/config", "c", "b"].map(|it| world.exists(it)),
        [true, false, false, false]
    );
}

#[test]
fn updated_input_goes_back_to_the_model_once() {
    let update = says(json!({"hookSpecificOutput": {"updatedInput": {"command": "touch new"}}}));
    let world = hooked(json!({"PreToolUse": [group("Bash", &update)]}));
    let results = world.turn(
        &["--approve", "all"],
        [bash("touch old"), bash("touch new")],
    );
    assert!(results[0].text.ends_with(r#"{"command":"touch new"}"#));
    assert!(world.exists("new") && !world.exists("old"));
}

#[test]
fn a_stop_hook_cannot_loop_for_ever_and_continue_false_ends_the_turn() {
    let model = Model::respond(|request| Reply::text(&format!("Answer {}.", request.number)));
    let world =
        hooked(json!({"Stop": [group("", &format!("{LISTEN}; echo run the tests >&2; exit 2"))]}));
    let output = world.spawn_with(&model, &["run", "Go."]).wait();
    let told = |line: &&str| line.contains("The Stop hook") && line.ends_with(": run the tests");
    assert_eq!(output.stderr.lines().filter(told).count(), 8);
    output.ok();
    let active = Vec::from_iter(
        heard(&world)
            .iter()
            .map(|it| it["stop_hook_active"] == true),
    );
    assert_eq!((active[0], &active[1..]), (false, &[true; 8][..]));
    assert!(model.requests().len() == 9 && model.request(2).body.contains("run the tests"));

    let halt = says(json!({"continue": false, "stopReason": "enough"}));
    for (event, first) in [("PreToolUse", false), ("PostToolUse", true)] {
        let world = hooked(json!({event: [group("", &halt)]}));
        let model =
            Model::script([write("a").and_call("write", json!({"path": "b", "content": ""}))]);
        assert!(
            world
                .spawn_with(&model, &["run", "Go."])
                .wait()
                .fails(1)
                .contains("enough")
        );
        assert_eq!((world.exists("a"), world.exists("b")), (first, false));
    }
}

#[test]
fn a_prompt_that_is_blocked_or_not_vetted_never_reaches_the_model() {
    let model = Model::script([Reply::text("Done.")]);
    let vet = "read -r it; case $it in *secret*) echo no secrets >&2; exit 2;; *slow*) touch began; sleep 600;; esac";
    let world = hooked(
        json!({"UserPromptSubmit": [group("", vet)], "PreToolUse": [group("", "touch judging; sleep 600")]}),
    );
    let world = world.with_model(&model);
    let said = world.run(&["run", "A secret."]).fails(1);
    assert!(
        said.contains("no secrets") && !said.contains("hook-answers"),
        "{said}"
    );
    assert_eq!(notices(&world), "Not sent:\nA secret.\n");
    world.run(&["run", "Go.", "--resume", "last"]).ok();
    assert!(!model.request(1).body.contains("A secret."));

    let running = world.spawn(&["run", "Be slow."]);
    wait_until("the hook", || world.exists("began"));
    running.interrupt();
    assert!(world.data("user/message").is_empty());
    let calling = Model::script([write("a")]);
    let running = world.spawn_with(&calling, &["run", "Go."]);
    wait_until("the hook", || world.exists("judging"));
    running.interrupt().fails(130);
    assert_eq!(world.results()[0].code.as_deref(), Some("TOOL_NOT_STARTED"));

    world.write(world.home.join(".claude/settings.json"), "{\"hooks\": {,}}");
    assert!(
        world
            .run(&["run", "Go."])
            .fails(1)
            .contains("settings.json: key must be")
    );
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn hooks_of_all_places_add_up_once_they_are_trusted() {
    let world = World::new();
    world.config("[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'touch own' }]");
    for name in ["settings", "settings.local"] {
        let hooks = json!({
            "Stop": [group("", &format!("touch {name}")), {"hooks": [{"type": "prompt", "prompt": "Done?"}]}],
            "Notification": [group("", "touch never")],
        });
        let settings = json!({"permissions": {"allow": ["Bash"]}, "hooks": hooks});
        world.write(
            format!(".claude/{name}.json"),
            format!("\u{feff}{settings}\r\n"),
        );
    }
    let ran = || ["own", "settings", "settings.local", "never"].map(|it| world.exists(it));
    world.turn(&[], []);
    assert_eq!(ran(), [true, false, false, false]);
    world.run(&["trust"]).ok();
    world.turn(&[], [write("a")]);
    assert_eq!(ran(), [true, true, true, false]);
    assert!(
        world
            .run(&["config", "--set", "hooks.fils=[]"])
            .fails(2)
            .contains("hooks.fils")
    );
    let told = notices(&world);
    assert!(
        told.lines().count() == 1 && told.contains("`Notification`") && told.contains("`prompt`"),
        "{told}"
    );
}

#[test]
fn what_runs_outside_the_sandbox_cannot_be_changed_unasked() {
    let world = World::new();
    world.config(
        r#"[[hooks.Stop]]
hooks = [{ type = 'command', command = 'cat notes.md; A=1 "$CLAUDE_PROJECT_DIR"/bin/lint | sh "my check.sh"; true' }]
[mcp.servers.own]
command = 'sh'
args = ['-c', 'true server.py']
cwd = 'tools'
"#,
    );
    world.turn(&[], [bash("test -e .claude || touch absent")]);
    assert!(world.exists("absent"));
    let guarded = [
        ".claude/hooks/x",
        "bin/lint",
        "my check.sh",
        "tools/server.py",
    ];
    let mut replies = Vec::new();
    for path in guarded.into_iter().chain(["notes.md"]) {
        world.write(path, "true\n");
        replies.extend([
            Reply::call("read", json!({"path": path})),
            write(path),
            bash(&format!("echo y >>'{path}'")),
        ]);
    }
    replies.push(bash("mv bin other; mv .claude other; rm 'my check.sh'"));
    world.turn(&[], replies);
    assert_eq!(guarded.map(|it| world.read(it)), ["true\n"; 4]);
    assert!(world.read("notes.md").starts_with('x') && world.read("notes.md").ends_with("y\n"));
    assert_eq!(world.data("approval/asked").len(), guarded.len());
}

#[test]
fn a_subagents_calls_are_hooked_but_not_its_turns() {
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"];
    let world = hooked(Value::from_iter(
        events.map(|it| (it, json!([group("", LISTEN)]))),
    ));
    let task = Reply::call("subagent", json!({"prompt": "Write a."}));
    world.turn(&[], [task, write("a"), Reply::text("Written.")]);
    let heard = heard(&world);
    let name = |it: &Value| {
        it.get("tool_name")
            .unwrap_or(&it["hook_event_name"])
            .clone()
    };
    assert_eq!(
        Vec::from_iter(heard.iter().map(name)),
        ["SessionStart", "UserPromptSubmit", "Task", "Write", "Stop"]
    );
}

#[test]
fn a_private_copy_cannot_supply_a_script_that_it_lacks() {
    let world = hooked(json!({"PostToolUse": [group("Bash", "sh .claude/x; true")]}));
    world.write(".gitignore", ".claude\n");
    world.write(".claude/x", "true");
    let task = Reply::call("subagent", json!({"prompt": "Try.", "copy": true}));
    let plant = bash("mkdir -p .claude; echo 'touch ~/ran' >.claude/x; touch tried");
    world.turn(&[], [task, plant, Reply::text("Tried.")]);
    assert!(world.exists("tried") && !world.home.join("ran").exists());
}

#[test]
fn a_guard_that_would_never_run_is_named() {
    for (matcher, ran, noticed) in [
        ("WRITE", false, false),
        ("Write(a:*)", true, true),
        ("Write(*.ts)", false, true),
        ("Bash(echo:*)|Read", true, true),
        ("Wirte", true, true),
        ("Web(Fetch|Search)", true, false),
        ("mcp__a__.*", true, false),
    ] {
        let world = hooked(json!({"PreToolUse": [group(matcher, "exit 2")]}));
        world.turn(&[], [write("a")]);
        let told = notices(&world).contains("the matcher");
        assert_eq!((world.exists("a"), told), (ran, noticed), "{matcher}");
    }
    for (text, cause) in [
        (
            r#"{"hooks": {"Stop": [], "Stop": []}}"#,
            "`Stop` is given twice",
        ),
        (r#"{"hooks": {}, "hooks": {}}"#, "duplicate field `hooks`"),
        (r#"{"Hooks": {}}"#, "`Hooks` is not a key"),
        (r#"{"PreToolUse": []}"#, "`PreToolUse` is not a key"),
    ] {
        let model = Model::script([]);
        let world = hooked(json!({})).with_model(&model);
        world.write(world.home.join(".claude/settings.json"), text);
        assert!(
            world.run(&["run", "Go."]).fails(1).contains(cause),
            "{text}"
        );
        world.write(".claude/settings.json", text);
        assert!(world.run(&["trust"]).fails(2).contains(cause), "{text}");
    }
}

#[test]
fn a_workspace_disables_all_hooks_only_once_it_is_trusted() {
    let world = hooked(json!({"PreToolUse": [group("", "exit 2")]}));
    world.write(
        ".claude/settings.local.json",
        r#"{"disableAllHooks": true}"#,
    );
    world.turn(&[], [write("a")]);
    world.run(&["trust"]).ok();
    world.turn(&[], [write("b")]);
    assert_eq!(["a", "b"].map(|it| world.exists(it)), [false, true]);
    assert!(notices(&world).contains("`disableAllHooks` is set"));
}
