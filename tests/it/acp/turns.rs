//! Prompts, cards, permissions, modes, loading and cancelling.

use super::*;
use crate::support::{Gate, Model, Reply};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "x\n"}))
}

#[test]
fn a_turn_with_an_approval_completes_and_loads_again() {
    let edit = json!({"path": "a.txt", "old_string": "one", "new_string": "two"});
    let tasks = json!({"items": [{"text": "Edit", "status": "done"}]});
    let model = Model::script([
        Reply::reasoning("Hm.").and_call("edit", edit),
        Reply::call("todo", tasks),
        Reply::text("Done."),
        Reply::text("Still here."),
    ]);
    let key = "sk-0123456789abcdefghij";
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", key);
    world.config("model.context_window = 50000");
    world.write("a.txt", format!("one\n{key}\n"));
    let script = json!({"steps": [new(), mode("ask"), prompt("Go.")], "answers": ["once"]});
    let Some(seen) = play(&world, script) else {
        return;
    };
    assert_eq!(seen.result(2)["stopReason"], "end_turn");
    assert_eq!(world.read("a.txt"), format!("two\n{key}\n"));
    assert!(!seen.0.to_string().contains(key));
    assert_eq!(seen.text("agent_thought_chunk"), "Hm.");
    assert_eq!(seen.text("agent_message_chunk"), "Done.");
    assert_eq!(
        seen.updates("current_mode_update")[0]["currentModeId"],
        "ask"
    );
    assert_eq!(seen.updates("usage_update")[0]["size"], 50000);
    has(seen.updates("available_commands_update")[0], "\"compact\"");
    let (card, asked) = (
        seen.updates("tool_call")[0],
        &seen.0["asked"][0]["toolCall"],
    );
    assert_eq!(
        (&card["kind"], &card["title"]),
        (&json!("edit"), &json!("edit a.txt"))
    );
    assert_eq!(card["locations"][0]["path"], json!(world.path("a.txt")));
    assert_eq!(asked["toolCallId"], card["toolCallId"]);
    let diff = &seen.ends()[0]["content"][0];
    assert_eq!(&asked["content"][1], diff);
    has(&diff["oldText"], "\"one\\n");
    has(&diff["newText"], "\"two\\n");

    let load = json!(["session/load", {"sessionId": seen.result(0)["sessionId"]}]);
    let steps = json!([["session/list", {}], load, load, prompt("More.")]);
    let again = play(&world, json!({"steps": steps})).unwrap();
    assert_eq!(again.result(0)["sessions"][0]["title"], "Go.");
    assert_eq!(again.result(2)["modes"]["currentModeId"], "ask");
    assert_eq!(again.text("user_message_chunk"), "Go.Go.");
    assert_eq!(again.text("agent_message_chunk"), "Done.Done.Still here.");
    assert_eq!(&again.ends()[0]["content"][0], diff);
    let plan = again.updates("plan")[0];
    assert_eq!(
        (&plan["entries"][0]["status"], &plan["step"]),
        (&json!("completed"), &json!(1))
    );
    assert_eq!(again.0["asked"], json!([]));
    has(&model.request(4).body, "Done.");
}

#[test]
fn only_an_offered_allow_allows() {
    let answers = ["reject", "cancelled", "error", "made-up", "session"];
    let calls = answers.map(write).into_iter().chain([write("cancel")]);
    let model = Model::script(calls);
    let world = World::new().with_model(&model);
    let all = [&answers[..], &["cancel"]].concat();
    let script = json!({"steps": [new(), mode("ask"), prompt("Go.")], "answers": all});
    let Some(seen) = play(&world, script) else {
        return;
    };
    assert_eq!(seen.options(0), ["once", "session", "always", "reject"]);
    for answer in all {
        assert_eq!(world.exists(answer), answer == "session", "{answer}");
    }
    assert_eq!(seen.result(2)["stopReason"], "cancelled");
}

#[test]
fn plan_mode_asks_questions_and_ends_with_an_accepted_plan() {
    let model = Model::script([
        write("early"),
        Reply::call(
            "ask_user",
            json!({"question": "Which?", "choices": ["red", "blue"]}),
        ),
        Reply::call("submit_plan", json!({"plan": "# Paint\nIt all."})),
        write("late"),
        Reply::text("Done."),
    ]);
    let world = World::new().with_model(&model);
    let other = json!(["session/set_config_option", {"configId": "model", "value": "other"}]);
    let steps = json!([
        new(),
        mode("plan"),
        other,
        prompt("Go."),
        mode("fast"),
        prompt("/todo")
    ]);
    let script = json!({"steps": steps, "answers": ["choice-2", "once"]});
    let Some(seen) = play(&world, script) else {
        return;
    };
    assert_eq!((world.exists("early"), world.exists("late")), (false, true));
    assert_eq!(model.request(1).json["model"], "other");
    assert_eq!(seen.options(0), ["choice-1", "choice-2", "reject"]);
    has(&world.results()[1].text, "blue");
    has(&seen.0["asked"][1], "It all.");
    let modes = seen.updates("current_mode_update");
    assert_eq!(modes[0]["currentModeId"], "plan");
    assert_eq!(modes.last().unwrap()["currentModeId"], "workspace-write");
    has(&seen.result(4)["error"], "choose from");
    assert_eq!(seen.result(5)["stopReason"], "end_turn");
    has(seen.text("agent_message_chunk"), "The to-do list is empty.");
}

#[test]
fn a_cancel_stops_a_stream_or_a_command_and_the_session_goes_on() {
    let gate = Gate::default();
    let command = json!({"command": "echo tick$((1+1)); sleep 600"});
    for (reply, at) in [
        (Reply::text("Begun").and_wait(&gate), "Begun"),
        (Reply::call("bash", command), "tick2"),
    ] {
        let model = Model::script([reply, Reply::text("Cut").finish("length")]);
        let world = World::new().with_model(&model);
        let steps = json!([new(), mode("full"), prompt("Go."), prompt("Again.")]);
        let Some(seen) = play(&world, json!({"steps": steps, "cancelAt": at})) else {
            return;
        };
        assert_eq!(seen.result(2)["stopReason"], "cancelled");
        assert_eq!(seen.result(3)["stopReason"], "max_tokens");
    }
    gate.open();
}

#[test]
fn a_prompt_carries_files_selections_and_images() {
    let model = Model::script([Reply::text("Seen.")]);
    let world = World::new().with_model(&model);
    world.write("a b.txt", "linked text\n");
    let uri = |name| {
        url::Url::from_file_path(world.path(name))
            .unwrap()
            .to_string()
    };
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let image = |data| json!({"type": "image", "mimeType": "image/png", "data": data});
    let blocks = json!([
        {"type": "text", "text": "Compare "},
        {"type": "resource_link", "name": "a", "uri": uri("a b.txt")},
        {"type": "resource", "resource": {"uri": uri("c.txt") + "#L3:4", "text": "selected text"}},
        image(png),
    ]);
    let steps = json!([
        new(),
        ["session/prompt", {"prompt": [image("AAAA")]}],
        ["session/prompt", {"prompt": blocks}],
    ]);
    let Some(seen) = play(&world, json!({"steps": steps})) else {
        return;
    };
    has(&seen.result(1)["error"], "no PNG");
    for part in ["Compare `a b.txt` `c.txt`", "linked text", "selected text"] {
        has(&model.request(1).body, part);
    }
    let attached = &world.data("inbox/add")[0]["attachments"];
    assert_eq!(attached[1]["startLine"], 3);
    assert_eq!(attached[2]["image"]["width"], 1);
}

#[test]
fn errors_say_what_to_do() {
    let world = World::new();
    let steps = json!([
        prompt("Early."),
        ["session/new", {"cwd": world.path("missing")}],
        new(),
        prompt("Go."),
        prompt("/nothing"),
        ["session/close", {}],
        prompt("Late."),
        ["session/load", {"sessionId": "unknown"}],
    ]);
    let Some(seen) = play(&world, json!({"steps": steps})) else {
        return;
    };
    for (step, part) in [
        (0, "is not open"),
        (1, "cannot work in"),
        (3, "BELAY_"),
        (4, "choose from"),
        (6, "is not open"),
        (7, "there is no session"),
    ] {
        has(&seen.result(step)["error"], part);
    }
}

#[test]
fn the_editors_mcp_servers_start_with_their_arguments_and_variables() {
    let world = World::new();
    let heard = world.path("heard");
    let started = heard.clone();
    let model = Model::respond(move |_| {
        crate::support::wait_until("the server", || started.exists());
        Reply::text("Done.")
    });
    let (world, note) = (
        world.with_model(&model),
        "a \"b\"\\\n'c' = é a${b}$c $${HOME}",
    );
    let server = json!({
        "name": "my.server",
        "command": "sh",
        "args": ["-c", "printf %s \"${NOTE}\" >part; mv part heard"],
        "env": [{"name": "NOTE", "value": note}],
    });
    let steps = json!([["session/new", {"mcpServers": [server]}], prompt("Go.")]);
    let Some(seen) = play(&world, json!({"steps": steps})) else {
        return;
    };
    assert_eq!(seen.result(1)["stopReason"], "end_turn");
    assert_eq!(world.read(heard), note);
}
