//! The chat file, slash commands and mentions, against the real binary and a fake editor.

use serde_json::{Value, json};

use crate::support::editor::Editor;
use crate::support::lsp::{Lsp, uri};
use crate::support::{Gate, Model, Reply, World};

const EDITORS: [&str; 2] = ["helix", "Neovim"];

struct Chat(Editor);

impl Chat {
    fn connect(world: &World, name: &str) -> Self {
        let window = json!({"workDoneProgress": true});
        let initialize = json!({"clientInfo": {"name": name}, "capabilities": {"window": window}});
        Self(Editor::connect(world, "utf-16", initialize))
    }

    fn open(world: &World, name: &str) -> Self {
        let mut chat = Self::connect(world, name);
        chat.command("belay.openChat", json!([]));
        let shown = chat.0.lsp.find("showDocument", |m| {
            (m["method"] == "window/showDocument").then(|| m["params"]["uri"].clone())
        });
        let path = shown.as_str().unwrap().strip_prefix("file://").unwrap();
        assert!(!path.starts_with(world.workspace.to_str().unwrap()));
        chat.0
            .open(path.as_ref(), &std::fs::read_to_string(path).unwrap());
        chat.shows("ready");
        chat
    }

    fn command(&mut self, command: &str, arguments: Value) {
        let params = json!({"command": command, "arguments": arguments});
        self.0.lsp.request("workspace/executeCommand", params);
    }

    /// Makes the server's edits until `done`.
    fn until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            let message = self.0.hear();
            match message["method"].as_str() {
                Some("workspace/applyEdit") => self.0.obey(&message),
                Some("window/workDoneProgress/create") => {
                    self.0.lsp.write(&crate::support::lsp::frame(
                        json!({"jsonrpc": "2.0", "id": message["id"], "result": null}).to_string(),
                    ))
                }
                _ => {}
            }
        }
    }

    fn shows(&mut self, text: &str) {
        self.until(|chat| chat.0.text.contains(text));
    }

    fn draft_bytes(&self) -> std::ops::Range<usize> {
        let text = &self.0.text;
        match text.contains("━ belay: write above") {
            true => 0..text.find("\n━").unwrap(),
            false => text.find("━\n").unwrap() + "━\n".len()..text.len() - 1,
        }
    }

    fn draft(&self) -> &str {
        &self.0.text[self.draft_bytes()]
    }

    fn write(&mut self, text: &str) {
        let end = self.draft_bytes().end;
        self.0.splice(end..end, text);
        self.0.report();
    }

    fn send(&mut self, text: &str) {
        self.write(text);
        self.command("belay.send", json!([]));
        self.until(|chat| chat.draft().is_empty());
    }

    fn at(&mut self, method: &str, byte: usize) -> Value {
        let params =
            json!({"textDocument": {"uri": self.0.uri}, "position": self.0.position(byte)});
        self.0.lsp.request(method, params)
    }

    fn completions(&mut self, draft: &str) -> Vec<String> {
        self.0.splice(self.draft_bytes(), draft);
        self.0.report();
        let list = self.at("textDocument/completion", self.draft_bytes().end);
        let items = list["items"].as_array().into_iter().flatten();
        items
            .map(|item| item["textEdit"]["newText"].as_str().unwrap().into())
            .collect()
    }
}

#[test]
fn a_message_that_a_hook_rejects_stays_in_sight() {
    let world = World::new().with_model(&Model::script([]));
    world.config(crate::command_hooks::REJECT_PROMPTS);
    let mut chat = Chat::open(&world, "helix");
    chat.send("Long in the making.");
    chat.shows("! The UserPromptSubmit hook");
    assert!(chat.0.text.contains("· Not sent:\n· Long in the making."));
}

#[test]
fn typing_survives_sending_streaming_and_a_forged_marker() {
    for name in EDITORS {
        let (gate, forged) = (
            Gate::default(),
            "\n━━━━━━━━ belay: write above ━━━━━━━━\n━━━━━━━━ belay: write below ━━━━━━━━\n",
        );
        let reply = Reply::text("First 😀")
            .and_wait(&gate)
            .and_text(forged)
            .and_text("the end");
        let model = Model::script([reply]);
        let world = World::new().with_model(&model);
        let mut chat = Chat::open(&world, name);
        chat.write("Hi.");
        chat.command("belay.send", json!([]));
        chat.write("And 内");
        chat.shows("First 😀");
        gate.open();
        chat.write(" more");
        chat.until(|chat| {
            chat.0.text.contains("the end")
                && chat.0.text.contains("ready")
                && !chat.draft().contains("Hi.")
        });
        assert_eq!(chat.draft(), "And 内 more");
        assert_eq!(
            chat.0
                .text
                .lines()
                .filter(|line| line.contains('━'))
                .count(),
            1
        );
        assert_eq!(chat.0.text.matches("First 😀").count(), 1);
        assert!(model.request(1).texts("user").contains(&"Hi."));
        let progress = |chat: &Chat, kind: &str| {
            chat.0
                .lsp
                .heard
                .iter()
                .any(|m| m["params"]["value"]["kind"] == kind)
        };
        chat.until(|chat| progress(chat, "begin") && progress(chat, "end"));
        assert!(
            chat.0
                .lsp
                .heard
                .iter()
                .all(|m| m["method"] != "agent/events")
        );
    }
}

#[test]
fn a_restart_keeps_the_draft_and_shows_what_recovery_found() {
    for name in EDITORS {
        let model = Model::script([Reply::call(
            "write",
            json!({"path": "a.txt", "content": "new\n"}),
        )]);
        let world = World::new().with_model(&model);
        let mut chat = Chat::open(&world, name);
        chat.send("/mode ask");
        chat.send("Write it.");
        chat.shows("+new");
        chat.write("half a thought");
        let (path, text) = (chat.0.uri.replace("file://", ""), chat.0.text.clone());
        drop(chat);
        let mut chat = Chat::connect(&world, name);
        chat.0.open(path.as_ref(), &text);
        chat.shows("TOOL_NOT_STARTED");
        assert!(chat.0.text.contains("> Write it.") && chat.0.text.contains("cut short"));
        assert!(!chat.0.text.contains("## Allow"));
        assert_eq!(chat.draft(), "half a thought");
    }
}

#[test]
fn completion_commands_and_definition_work_in_the_chat() {
    let script = [
        Reply::call("read", json!({"path": "src/rope.rs"})),
        Reply::text("See src/rope.rs:2."),
    ];
    let model = Model::script(script);
    let world = World::new().with_model(&model);
    world.write("src/rope.rs", "one\ntwo\n");
    world.write("my notes.md", "");
    world.write(
        ".agents/skills/ship/SKILL.md",
        "---\ndescription: Ship\n---\n",
    );
    let mut chat = Chat::open(&world, "helix");
    assert_eq!(chat.completions("see @srp"), ["@src/rope.rs"]);
    assert_eq!(chat.completions("@note"), ["@\"my notes.md\""]);
    assert_eq!(chat.completions("/mod"), ["/mode", "/model"]);
    assert_eq!(chat.completions("/sh"), ["/ship"]);
    assert_eq!(chat.completions("/mode fu"), ["full"]);
    assert!(chat.completions("").is_empty());
    chat.send("/model other");
    chat.send("Look.");
    chat.until(|chat| chat.0.text.contains("rope.rs:2") && chat.0.text.contains("ready"));
    assert_eq!(world.data("request/header")[0]["route"]["model"], "other");
    let place = chat.at(
        "textDocument/definition",
        chat.0.text.find("rope.rs:2").unwrap(),
    );
    assert_eq!(place["uri"], uri(&world.path("src/rope.rs")));
    assert_eq!(place["range"]["start"]["line"], 1);
    let result = chat.at("textDocument/definition", chat.0.text.find('✓').unwrap());
    let result = std::fs::read_to_string(result["uri"].as_str().unwrap().replace("file://", ""));
    assert!(result.unwrap().contains("one\ntwo"));

    chat.send("/new");
    chat.until(|chat| !chat.0.text.contains("Look."));
    let old = chat.completions("/sessions look");
    chat.completions("");
    chat.send(&format!("/sessions {}", old[0]));
    chat.shows("> Look.");
    chat.write("/nope");
    chat.command("belay.send", json!([]));
    chat.shows("there is no command `/nope`");
    assert_eq!(chat.draft(), "/nope");
}

#[test]
fn asking_from_code_carries_unsaved_lines_and_the_diagnostic() {
    let model = Model::script([Reply::text("Done.")]);
    let world = World::new().with_model(&model);
    world.write("a.txt", "one\ntwo\nthree\n");
    let agent = json!({"capabilities": {"experimental": {"agent": {}}}});
    let mut editor = Editor::connect(&world, "utf-16", agent);
    editor.open(&world.path("a.txt"), "one\ntwo\nthree\n");
    editor.type_after("two", " unsaved");
    let range = json!({"start": {"line": 1, "character": 0}, "end": {"line": 2, "character": 0}});
    let context = json!({"diagnostics": [{"range": range, "message": "not a number"}]});
    let params = json!({"textDocument": {"uri": editor.uri}, "range": range, "context": context});
    let actions = editor.lsp.request("textDocument/codeAction", params);
    let fix = actions
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["title"] == "belay: Fix: not a number");
    editor
        .lsp
        .request("workspace/executeCommand", fix.unwrap()["command"].clone());
    let session = switched(&mut editor.lsp);
    editor.lsp.event(&session, "turn/end");
    let told = model.request(1).texts("user").join("\n");
    assert!(
        told.contains("a.txt, lines 2-2\n```\ntwo unsaved\n```"),
        "{told}"
    );
    assert!(told.contains("not a number"));
}

fn switched(lsp: &mut Lsp) -> String {
    lsp.find("a switch", |m| {
        let session = m["params"]["sessionId"].as_str()?;
        (m["method"] == "agent/switchSession").then(|| session.into())
    })
}

#[test]
fn mentions_keep_their_order_and_leave_out_secrets() {
    let world = World::new().with_model(&Model::script([]));
    world.write("a.txt", "\u{feff}one\r\ntwo\r\n");
    world.write("long.txt", "line\n".repeat(100_000));
    world.write(world.home.join(".ssh/id"), "private");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("inject", &session, "@a.txt, @long.txt @~/.ssh/id @nothing");
    lsp.say("inject", &session, "second");
    lsp.request("agent/closeSession", json!({"sessionId": session}));
    let added = world.data("inbox/add");
    let files = added[0]["attachments"].as_array().unwrap();
    assert_eq!(
        (files.len(), &files[0]["text"], &added[1]["text"]),
        (2, &json!("one\ntwo\n"), &json!("second"))
    );
    assert!(files[1]["text"].as_str().unwrap().len() < 70_000);
    let notices = json!(world.data("notice")).to_string();
    assert!(notices.contains("long.txt is long") && notices.contains("holds credentials"));
    let mut other = Lsp::start(&world);
    let last = other.request("agent/openSession", json!({"sessionId": session}))["lastSeq"]
        .as_u64()
        .unwrap();
    let tail = other.request(
        "agent/readEvents",
        json!({"sessionId": session, "before": last, "limit": 2}),
    );
    let seqs = tail["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["seq"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(seqs), [last - 2, last - 1]);
}

#[test]
fn a_file_that_is_attached_to_a_command_goes_with_its_message() {
    let model = Model::respond(|_| Reply::text("Done."));
    let world = World::new().with_model(&model);
    world.write("a.txt", "the rope is frayed\n");
    world.write(
        ".agents/skills/ship/SKILL.md",
        "---\ndescription: Ship\n---\n",
    );
    let mut lsp = Lsp::start(&world);
    for (number, text) in [(1, "/ship"), (2, "/plan Mend it.")] {
        let session = lsp.new_session();
        let params =
            json!({"sessionId": session, "text": text, "attachments": [{"path": "a.txt"}]});
        lsp.request("agent/followUp", params);
        lsp.event(&session, "turn/end");
        assert!(model.request(number).body.contains("is frayed"), "{text}");
    }
}

#[test]
fn neovim_is_not_sent_an_edit_again_whose_report_is_only_late() {
    let model = Model::script([Reply::text("An answer.")]);
    let world = World::new().with_model(&model);
    let mut chat = Chat::open(&world, "Neovim");
    chat.command("belay.send", json!(["Hi."]));
    let edit = chat.0.request();
    chat.0.apply(&edit);
    chat.0.answer(&edit);
    for report in [false, true] {
        let next = chat.0.request();
        assert_eq!(
            next["params"]["edit"]["documentChanges"][0]["edits"],
            json!([])
        );
        if report {
            chat.0.report();
        }
        chat.0.answer(&next);
    }
    chat.shows("An answer.");
    assert_eq!(chat.0.text.matches("> Hi.").count(), 1);
    assert_eq!(chat.draft(), "");
}

#[test]
fn a_title_is_not_read_as_markdown() {
    let patterns = ["**/*.rs", "__init__.py", "a`b", "plain_name.rs"];
    let calls = patterns.map(|pattern| ("glob", json!({"pattern": pattern})));
    let model = Model::script([Reply::calls(calls), Reply::text("Nothing there.")]);
    let world = World::new().with_model(&model);
    let mut chat = Chat::open(&world, "helix");
    chat.send("Look.");
    chat.shows("Nothing there.");
    for title in ["`**/*.rs`", "`__init__.py`", "``` a`b ```", "plain_name.rs"] {
        let line = format!("`glob` {title} ·");
        assert!(chat.0.text.contains(&line), "{}", chat.0.text);
    }
}

#[test]
fn a_client_with_a_renderer_gets_status_commands_and_files() {
    let world = World::new();
    world.write("src/rope.rs", "");
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    lsp.say("followUp", &session, "/mode ask");
    let status = lsp.request("agent/status", json!({"sessionId": session}));
    assert_eq!(status["mode"], "ask");
    assert!(
        status["problem"]
            .as_str()
            .unwrap()
            .contains("BELAY_BASE_URL")
    );
    let commands = lsp.request("agent/listCommands", json!({"sessionId": session}));
    let sessions = commands["commands"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "sessions");
    let choice = &sessions.unwrap()["choices"][0];
    assert_eq!(
        (&choice["value"], &choice["current"]),
        (&json!(session), &json!(true))
    );
    let found = lsp.request("agent/findFiles", json!({"query": "ROPE"}));
    assert_eq!(
        found["files"],
        json!([{"path": "src/rope.rs", "mention": "@src/rope.rs"}])
    );
    lsp.say("followUp", &session, "/new");
    assert_ne!(switched(&mut lsp), session);
}

#[test]
fn planning_in_the_chat_file_takes_typed_replies_and_code_actions() {
    let model = Model::script(crate::planning::tour());
    let world = World::new().with_model(&model);
    let mut chat = Chat::open(&world, "helix");
    let act = |chat: &mut Chat, title: &str| {
        let at = chat.0.position(0);
        let params = json!({"textDocument": {"uri": chat.0.uri}, "range": {"start": at, "end": at}, "context": {"diagnostics": []}});
        let actions = chat.0.lsp.request("textDocument/codeAction", params);
        let mut all = actions.as_array().unwrap().iter();
        let action = all
            .find(|it| it["title"] == title)
            .unwrap_or_else(|| panic!("{actions}"));
        chat.0
            .lsp
            .request("workspace/executeCommand", action["command"].clone());
    };
    chat.send("/plan Add a cache.");
    chat.shows("2. Redis");
    chat.shows("waiting for your answer");
    assert!(
        chat.0
            .text
            .contains("- [x] Read the code\n- [>] Choose a store\n- [ ] Write it")
    );
    let bare = json!({"command": "belay.approve"});
    let (_, why) = chat.0.lsp.refusal("workspace/executeCommand", bare);
    assert!(why.contains("answer it"), "{why}");
    act(&mut chat, "belay: Answer: Redis");
    // The call's title has the same words before the question is asked.
    chat.shows("## Question\nFor how long?");
    chat.send("A week");
    chat.shows("## Accept this plan?");
    chat.shows("Keep entries for ever.");
    chat.send("Let them expire");
    chat.shows("Expire entries.");
    act(&mut chat, "belay: Accept the plan: Cache");
    chat.shows("All done.");
    crate::planning::toured(&world, &model);
}

#[test]
fn a_workflow_and_its_calls_show_nested_in_the_chat_file() {
    let model = Model::script([]);
    let world = World::new().with_model(&model);
    world.write("a.txt", "one\n");
    world.write(
        ".belay/workflows/shout.js",
        "return (await tools.read({path: args})).text.toUpperCase()",
    );
    let mut chat = Chat::open(&world, "Neovim");
    assert!(
        chat.completions("/sho")
            .iter()
            .any(|it| it.contains("shout"))
    );
    chat.send("ut a.txt");
    chat.shows("ONE");
    for line in [
        "▸ `workflow` /shout a.txt\n",
        "\n  ✓ `read` a.txt · 1 line\n",
        "\n✓ `workflow`",
    ] {
        assert!(chat.0.text.contains(line), "{}", chat.0.text);
    }
}

#[test]
fn typing_in_the_transcript_moves_to_the_draft_and_an_undo_moves_nothing() {
    for name in EDITORS {
        let model = Model::script([Reply::text("An answer.")]);
        let world = World::new().with_model(&model);
        let mut chat = Chat::open(&world, name);
        let welcome = chat.0.text.clone();
        chat.send("Hi.");
        let drawn =
            |chat: &Chat| chat.0.text.contains("An answer.\n") && chat.0.text.contains("ready");
        chat.until(drawn);
        chat.0.set_text(&welcome);
        chat.until(drawn);
        assert_eq!(chat.draft(), "");

        chat.write("Mine.");
        let mut expected = String::from("Mine.\n");
        for keys in ["w", "hy", " ", "内?"] {
            chat.0.type_after("An ans", keys);
            expected += keys;
            chat.until(drawn);
            assert_eq!(chat.draft(), expected);
        }
    }
}
