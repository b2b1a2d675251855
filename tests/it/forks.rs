//! `belay fork`, `diff` and `log --follow`, and the slash commands that go back.

use serde_json::{Value, json};

use crate::support::lsp::Lsp;
use crate::support::{Gate, Model, Reply, World, wait_for};

pub fn say(world: &World, args: &[&str], replies: impl IntoIterator<Item = Reply>) -> Model {
    let model = Model::script(replies);
    let args = [&["run"], args].concat();
    world.spawn_with(&model, &args).wait().ok();
    model
}

pub fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

pub fn fork(world: &World, args: &[&str]) -> String {
    world.run(&[&["fork"], args].concat()).ok().trim().into()
}

pub fn sessions(world: &World) -> Vec<Value> {
    lines(&world.run(&["sessions", "--json"]).ok())
}

fn lines(text: &str) -> Vec<Value> {
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    whole.map(|it| serde_json::from_str(it).unwrap()).collect()
}

/// Two turns, of which each writes a file.
pub fn two_turns(world: &World) -> String {
    say(
        world,
        &["First."],
        [write("a.txt", "one\n"), Reply::text("Zebra.")],
    );
    let again = ["--resume", "last", "Second."];
    say(
        world,
        &again,
        [write("b.txt", "two\n"), Reply::text("Done.")],
    );
    sessions(world)[0]["id"].as_str().unwrap().into()
}

#[test]
fn a_fork_at_any_event_goes_on_from_whole_steps_and_changes_nothing() {
    let world = World::new();
    let id = two_turns(&world);
    let before = world.events_of(&id);
    for at in 1..=before.len() {
        let new = fork(&world, &[&id, "--at", &at.to_string()]);
        let model = say(&world, &["--resume", &new, "Other."], [Reply::text("Yes.")]);
        let ended = before[..at]
            .iter()
            .filter(|it| it.body.kind() == "step/end");
        let (steps, request) = (ended.count(), model.request(1));
        assert_eq!(model.requests().len(), 1, "at {at}");
        assert_eq!(request.texts("tool").len(), steps.div_ceil(2), "at {at}");
        assert_eq!(request.body.contains("First."), steps > 0, "at {at}");
        assert_eq!(request.body.contains("Second."), steps > 2, "at {at}");
        let step = (steps + 1).to_string();
        let rebuilt = world.run(&["request", &new, "--step", &step]).ok();
        assert_eq!(rebuilt, request.body);
        assert_eq!(sessions(&world)[0]["total"]["requests"], 1);
    }
    assert_eq!(world.events_of(&id), before);
    assert_eq!(world.read("b.txt"), "two\n");
    let found = lines(&world.run(&["search", "--json", "zebra"]).ok());
    assert_eq!(Vec::from_iter(found.iter().map(|it| &it["session"])), [&id]);
}

#[test]
fn a_running_session_forks_without_its_queue_and_with_another_model_and_preset() {
    let gate = Gate::default();
    let model = Model::script([write("a.txt", ""), Reply::text("Late.").held(&gate)]);
    let world = World::new().with_model(&model);
    let mut editor = Lsp::start(&world);
    let id = editor.new_session();
    editor.say("followUp", &id, "Go.");
    model.request(2);
    editor.request(
        "agent/followUp",
        json!({"sessionId": id, "text": "Queued."}),
    );
    let new = fork(&world, &[&id, "--model", "other", "--preset", "minimal"]);
    let asked = say(&world, &["--resume", &new], [Reply::text("Mine.")]).requests();
    assert_eq!(asked.len(), 1);
    assert!(asked[0].body.contains(r#""model":"other""#) && !asked[0].body.contains("Queued."));
    assert_eq!(asked[0].tool_names(), ["bash", "edit", "read", "write"]);

    let refused = |args: &[&str], code| world.run(args).fails(code);
    assert!(refused(&["delete", &id], 1).contains("open in another"));
    assert!(refused(&["fork", &id, "--at", "999"], 2).contains("no event 999"));
    assert!(refused(&["fork", &id, "--at", "0"], 2).contains("no event 0"));
    assert!(refused(&["fork", &id, "--preset", "no"], 2).contains("minimal"));
    assert!(refused(&["delete", &new, "nobody"], 2).contains("nobody"));
    assert_eq!(sessions(&world).len(), 2);
}

#[test]
fn diff_shows_the_parting_and_both_versions_of_a_file() {
    let world = World::new();
    let id = two_turns(&world);
    let first_end = world
        .events()
        .into_iter()
        .find(|it| it.body.kind() == "turn/end");
    let at = first_end.unwrap().seq.to_string();
    let new = fork(&world, &[&id, "--at", &at]);
    std::fs::remove_file(world.path("b.txt")).unwrap();
    let replies = [write("b.txt", "three\n"), Reply::text("Done.")];
    say(&world, &["--resume", &new, "Other."], replies);
    let diff = world.run(&["diff", &id, &new]).ok();
    let parting = format!("after event {at}, with 2 steps");
    for wanted in [&parting, "> Second.", "> Other.", "-two", "+three"] {
        assert!(diff.contains(wanted), "{wanted}: {diff}");
    }
    assert!(!diff.contains("a.txt"), "{diff}");
    assert!(world.run(&["diff", &id, &id]).ok().contains("the same"));
}

#[test]
fn following_gives_every_event_once_with_its_turns_trace_id() {
    let world = World::new();
    say(&world, &["One."], [Reply::text("Yes.")]);
    let follower = world.spawn(&["log", "last", "--follow", "--json"]);
    let printed = |count| {
        let enough = || Some(lines(&follower.stdout())).filter(|it| it.len() >= count);
        wait_for("the events", enough)
    };
    let first = printed(world.events().len()).len();
    say(&world, &["--resume", "last", "Two."], [Reply::text("No.")]);
    let all = printed(world.events().len());
    for (at, event) in all.iter().enumerate() {
        assert_eq!(event["seq"], at + 1);
        assert_eq!(event["traceId"].as_str().unwrap().len(), 32);
        assert_eq!(event["traceId"] == all[0]["traceId"], at < first);
    }
}

/// Sends the choice of `command` whose detail begins so.
fn choose(editor: &mut Lsp, id: &str, command: &str, detail: &str) {
    let listed = editor.request("agent/listCommands", json!({"sessionId": id}));
    let mut commands = listed["commands"].as_array().unwrap().iter();
    let choices = &commands.find(|it| it["name"] == command).unwrap()["choices"];
    let mut choices = choices.as_array().unwrap().iter();
    let choice = choices.find(|it| it["detail"].as_str().unwrap().starts_with(detail));
    let text = format!("/{command} {}", choice.unwrap()["value"].as_str().unwrap());
    editor.request("agent/followUp", json!({"sessionId": id, "text": text}));
}

fn sent(editor: &mut Lsp, method: &str, field: &str) -> String {
    editor.find(method, |it| {
        (it["method"] == method).then(|| it["params"][field].as_str().unwrap().into())
    })
}

#[test]
fn the_commands_go_back_in_what_the_user_chose() {
    for (command, detail, forks, reverts) in [
        ("fork", "before your message: Second.", true, false),
        ("fork", "after step 2: Zebra.", true, false),
        ("rewind", "conversation only, before: Second.", true, false),
        ("rewind", "files only, before: Second.", false, true),
        (
            "rewind",
            "conversation and files, before: Second.",
            true,
            true,
        ),
    ] {
        let world = World::new();
        let id = two_turns(&world);
        say(&world, &["--resume", &id, "/mode ask"], []);
        let mut editor = Lsp::start(&world);
        choose(&mut editor, &id, command, detail);
        assert_eq!(world.exists("b.txt"), !reverts, "{detail}");
        assert_eq!(world.read("a.txt"), "one\n");
        assert_eq!(sessions(&world).len(), 1 + usize::from(forks));
        if forks {
            let new = sent(&mut editor, "agent/switchSession", "sessionId");
            let log = world.run(&["log", &new]).ok();
            assert!(log.contains("Zebra.") && !log.contains("b.txt\n+"), "{log}");
            assert!(!log.contains("> Second."), "{log}");
            let status = editor.request("agent/status", json!({"sessionId": new}));
            assert_eq!(
                (&status["mode"], &status["queued"]),
                (&json!("ask"), &json!([]))
            );
        }
    }
}

#[test]
fn a_steps_request_opens_as_a_document() {
    let world = World::new();
    let id = two_turns(&world);
    let mut editor = Lsp::start(&world);
    choose(&mut editor, &id, "request", "write b.txt");
    let uri = sent(&mut editor, "window/showDocument", "uri");
    let parse = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    assert_eq!(
        parse(world.read(uri.strip_prefix("file://").unwrap())),
        parse(world.run(&["request", &id, "--step", "3"]).ok())
    );
}

#[test]
fn an_exported_fork_has_its_whole_past_and_only_its_own_cost() {
    let world = World::new();
    let new = fork(&world, &[&two_turns(&world)]);
    world.run(&["export", &new, "-o", "fork.jsonl"]).ok();
    world.run(&["import", "fork.jsonl"]).ok();
    let all = sessions(&world);
    let copy = all
        .iter()
        .find(|it| it["shared"] == 0 && it["total"]["requests"] == 0);
    let copy = copy.unwrap()["id"].as_str().unwrap();
    assert_eq!(world.events_of(copy), world.events_of(&new));
}
