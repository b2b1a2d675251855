//! The `lsp` tool: against pyright, and against a small server that can misbehave.

use serde_json::{Value, json};

use crate::support::editor::Scene;
use crate::support::*;

const LIB: &str = "def area(width: int) -> int:\n    return width * width\n";
const APP: &str = "from lib import area\n\nprint(\"😀\", area(2))\n";

/// Sets up pyright, and a project for it.
pub fn pyright(world: &World) -> Option<()> {
    let server = tool("pyright/node_modules/.bin/pyright-langserver")?;
    world.config(&format!(
        "[lsp.servers.pyright]\ncommand = {server:?}\nargs = ['--stdio']\nextensions = ['py']"
    ));
    world.write("lib.py", LIB);
    world.write("app.py", APP);
    Some(())
}

pub fn small_server(mode: &str, more: &str) -> World {
    let world = World::new();
    add_small_server(&world, mode, more);
    world
}

pub fn add_small_server(world: &World, mode: &str, more: &str) {
    world.write("server.py", include_str!("language_servers/server.py"));
    world.write("a.txt", "内😀 one\n");
    world.config(&format!(
        "{more}\n[lsp.servers.small]\ncommand = 'python3'\nargs = ['server.py', '{mode}']\n\
        extensions = ['.txt']\nsettings.a.b = 7"
    ));
}

fn ask(action: &str, path: &str, line: u32, symbol: &str) -> Value {
    json!({"action": action, "path": path, "line": line, "symbol": symbol, "new_name": "size"})
}

fn lsp(action: &str, path: &str, line: u32, symbol: &str) -> Reply {
    Reply::call("lsp", ask(action, path, line, symbol))
}

#[test]
fn pyright_answers_and_renames_and_sees_what_commands_changed() {
    let world = World::new();
    let Some(()) = pyright(&world) else { return };
    let windows = "\u{feff}import lib\r\nlib.area('x')\r\n";
    world.write("windows.bak", windows);
    let results = world.turn(
        &[],
        [
            lsp("definition", "app.py", 3, "area"),
            lsp("hover", "app.py", 3, "area"),
            lsp("hover", "app.py", 2, "area"),
            crate::shell::bash("cp windows.bak new.py"),
            lsp("references", "lib.py", 1, "area"),
            lsp("diagnostics", "new.py", 0, ""),
            lsp("rename", "new.py", 2, "lib.area"),
        ],
    );
    let text = Vec::from_iter(results.iter().map(|it| it.text.as_str()));
    assert_eq!(text[0], "lib.py:1: def area(width: int) -> int:");
    assert!(text[1].contains("def area(width: int) -> int"), "{text:?}");
    assert!(text[2].contains("The nearest is on line 1"), "{text:?}");
    assert_eq!(text[4].lines().count(), 4, "{text:?}");
    assert!(
        text[5].starts_with("new.py:2: error: Argument of type"),
        "{text:?}"
    );
    for (path, before) in [("lib.py", LIB), ("app.py", APP), ("new.py", windows)] {
        assert_eq!(world.read(path), before.replace("area", "size"), "{text:?}");
    }
    world.run(&["revert", "last"]).ok();
    assert_eq!(world.read("app.py"), APP);
}

#[test]
fn pyright_is_asked_only_once_it_has_listed_the_project() {
    let references = || lsp("references", "lib.py", 1, "area");
    let bash = crate::shell::bash;
    let quiet = "lsp.servers.pyright.settings.python.analysis.logLevel=Error";
    for (flags, first) in [
        (&[][..], lsp("rename", "lib.py", 1, "area")),
        (&["--set", quiet], lsp("rename", "app.py", 3, "area")),
    ] {
        let world = World::new();
        let Some(()) = pyright(&world) else { return };
        let results = world.turn(flags, [first]);
        for (path, before) in [("lib.py", LIB), ("app.py", APP)] {
            let after = before.replace("area", "size");
            assert_eq!(world.read(path), after, "{results:?}");
        }
    }

    let world = World::new();
    let Some(()) = pyright(&world) else { return };
    // Checks would open the new files.
    let results = world.turn(
        &["--set", "checks.enabled=false"],
        [
            references(),
            bash("cp app.py new.py"),
            references(),
            bash("mkdir .excluded; cp app.py .excluded"),
            references(),
        ],
    );
    let places = [0, 2, 4].map(|at| results[at].text.lines().count());
    assert_eq!(places, [3, 5, 5], "{results:?}");
}

#[test]
fn a_server_sees_unsaved_text_in_a_file_that_was_not_asked_about() {
    let scene = Scene::new();
    let Some(()) = pyright(&scene.world) else {
        return;
    };
    let mut editor = scene.editor("utf-16", json!({}));
    editor.open(&scene.world.path("app.py"), APP);
    editor.set_text(&format!("{APP}unsaved = area(3)\n"));
    let found = editor.call("lsp", ask("references", "lib.py", 1, "area"));
    assert!(found.contains("app.py:4: unsaved = area(3)"), "{found}");
}

#[test]
fn the_tool_is_offered_only_with_a_server_which_starts_on_first_use() {
    for (world, offered) in [(World::new(), false), (small_server("well", ""), true)] {
        let model = Model::script([Reply::text("Done.")]);
        world.spawn_with(&model, &["run", "Go."]).wait().ok();
        assert_eq!(model.request(1).tool_names().contains(&"lsp"), offered);
        assert!(!world.exists("starts"));
    }
    let world = World::new().with_model(&Model::script([]));
    world.config("lsp.servers.x.command = 'x'");
    assert!(
        world
            .run(&["run", "Go."])
            .fails(2)
            .contains("lsp.servers.x needs `extensions`")
    );
}

#[test]
fn a_server_gets_its_settings_and_columns_in_its_own_encoding() {
    let world = small_server("well", "");
    let results = world.turn(
        &[],
        [
            lsp("hover", "a.txt", 1, "one"),
            lsp("references", "a.txt", 1, "one"),
        ],
    );
    assert_eq!(results[0].text, "one [7]");
    assert!(results[1].text.contains("does not offer references"));
    assert_eq!(world.read("starts"), "+");
}

#[test]
fn a_rename_changes_all_files_or_none() {
    let rename = || [lsp("rename", "a.txt", 1, "one")];
    let world = small_server("well", "");
    world.write("z/.git/b.txt", "one\n");
    let denied = world.turn(&[], rename());
    assert_eq!(denied[0].code.as_deref(), Some("TOOL_DENIED"), "{denied:?}");
    assert_eq!(world.read("a.txt"), "内😀 one\n");

    // The second file changes while the user is asked.
    let model = Model::script(rename().into_iter().chain([Reply::text("Done.")]));
    let world = world.with_model(&model);
    let mut client = lsp::Lsp::start(&world);
    let session = client.new_session();
    client.say("followUp", &session, "Go.");
    let asked = client.event(&session, "approval/asked");
    assert!(
        asked["data"]["diff"]
            .as_str()
            .unwrap()
            .contains("+内😀 size")
    );
    world.write("z/.git/b.txt", "two\n");
    client.request(
        "agent/decide",
        json!({"sessionId": session, "id": asked["seq"], "decision": "once"}),
    );
    let result = client.event(&session, "tool/result");
    client.event(&session, "turn/end");
    assert_eq!(result["data"]["code"], "TOOL_CONFLICT");
    assert_eq!(world.read("a.txt"), "内😀 one\n");
}

#[test]
fn a_rename_is_refused_for_work_that_never_ends_and_not_for_a_late_report() {
    let calls = || ["hover", "rename"].map(|action| lsp(action, "a.txt", 1, "one"));
    let world = small_server("late", "");
    world.write("b.txt", "one\n");
    assert_eq!(world.turn(&[], calls())[0].text, "one [7]");
    assert_eq!(world.read("b.txt"), "size\n");

    let world = small_server("endless", "lsp.timeout_ms = 4500");
    let [_, rename] = calls();
    let refused = world.turn(&[], [rename]);
    assert!(refused[0].text.contains("still reading"), "{refused:?}");
    assert_eq!(world.read("a.txt"), "内😀 one\n");
}

#[test]
fn a_server_that_hangs_dies_or_is_missing_costs_only_the_call() {
    let hover = || lsp("hover", "a.txt", 1, "one");
    let hung = small_server("hang", "lsp.timeout_ms = 1000").turn(&[], [hover()]);
    assert!(
        hung[0].text.contains("gave no answer in 1000 ms"),
        "{hung:?}"
    );

    let world = small_server("die", "");
    let write = Reply::call("write", json!({"path": "b.txt", "content": "b"}));
    let died = world.turn(&[], [hover(), write, hover(), hover()]);
    assert!(died[0].text.contains("exit 1: out of cheese"), "{died:?}");
    assert!(died[3].text.contains("not started again"), "{died:?}");
    assert!(
        world.data("notice")[0]["text"]
            .as_str()
            .unwrap()
            .contains("out of cheese")
    );
    assert_eq!(world.read("starts"), "+++");

    let missing = world.turn(
        &["--set", "lsp.servers.small.command=no-such-server"],
        [hover()],
    );
    assert!(
        missing[0].text.contains("did not start") && missing[0].text.contains("no-such-server"),
        "{missing:?}"
    );
}

#[test]
fn a_server_hears_of_each_change_on_disk_once() {
    let world = small_server("files", "");
    world.write(".gitignore", "*.log\n");
    world.write("deep/old", "");
    std::fs::create_dir(world.path("empty")).unwrap();
    let cases = [
        ("true", "[]"),
        ("touch empty/new x.log; echo >> deep/old", "[new=1 old=2]"),
        ("mv empty/new deep/moved", "[moved=1 new=3]"),
        ("true", "[]"),
        (
            "mkdir -p b/c; touch b/c/d; rm -r deep",
            "[d=1 moved=3 old=3]",
        ),
        ("echo >> b/c/d", "[d=2]"),
        (": > .gitignore", "[.gitignore=2 x.log=1]"),
    ];
    let calls = |command| [crate::shell::bash(command), lsp("hover", "a.txt", 1, "one")];
    let results = world.turn(&[], cases.iter().flat_map(|case| calls(case.0)));
    let told = Vec::from_iter(results.chunks(2).map(|it| it[1].text.as_str()));
    assert_eq!(told, cases.map(|case| case.1));
}
