//! An export may have been edited, sums and all. It still moves nothing outside and allows nothing.

use std::os::unix::fs::symlink;

use serde_json::{Map, Value, json};

use super::shell::bash;
use super::{revert, write};
use crate::support::lsp::Lsp;
use crate::support::*;

/// Imports the last session of `from`, with each line put through `edit`.
fn import(from: &World, to: &World, edit: impl Fn(&str) -> String) {
    from.run(&["export", "last", "-o", "out.jsonl"]).ok();
    let (mut summed, mut file) = (String::new(), String::new());
    for line in from.read("out.jsonl").lines() {
        let mut fields: Map<_, _> = serde_json::from_str(&edit(line)).unwrap();
        fields.shift_remove("sum");
        summed += &json!(fields).to_string();
        fields.insert(
            "sum".into(),
            belay_seams::hash(summed.as_bytes())[..16].into(),
        );
        file += &format!("{}\n", Value::from(fields));
    }
    to.write("in.jsonl", file);
    to.run(&["import", "in.jsonl"]).ok();
}

#[test]
fn no_path_in_an_import_leads_a_revert_outside() {
    let (from, to) = (World::new(), World::new());
    let names = ["inside", "up", "absolute", "folder", "link", "later", "git"];
    from.calls(names.map(|name| write(name, "agent\n")));
    let root = from.workspace.display();
    let paths = [
        ("up", format!("{root}/../home/up")),
        ("absolute", format!("{}/absolute", to.home.display())),
        ("folder", format!("{root}/linked/folder")),
        ("later", format!("{root}/linked-later/later")),
        ("git", format!("{root}/.git/git")),
    ];
    let mut outside = Vec::from_iter(names[1..6].iter().map(|name| to.home.join(name)));
    outside.push(to.path(".git/git"));
    outside.iter().for_each(|path| to.write(path, "agent\n"));
    to.write("inside", "agent\n");
    symlink(&to.home, to.path("linked")).unwrap();
    symlink(to.home.join("link"), to.path("link")).unwrap();
    import(&from, &to, |line| {
        let field = |path: &str| format!("\"path\":\"{path}\"");
        let writes = paths.iter().filter(|_| line.contains("\"fs/write\""));
        writes.fold(line.into(), |line, (name, path)| {
            line.replace(&field(&format!("{root}/{name}")), &field(path))
        })
    });
    let log = to.run(&["log", "last", "--json"]).ok();
    assert!(
        log.contains("/../home/up") && log.contains("linked-later"),
        "{log}"
    );
    symlink(&to.home, to.path("linked-later")).unwrap();

    for (options, inside) in [(&["--doubtful"], false), (&["--undo"], true)] {
        revert(&to, options);
        assert_eq!(to.exists("inside"), inside);
        for path in &outside {
            assert_eq!(to.read(path), "agent\n");
        }
    }
}

#[test]
fn a_rule_that_was_allowed_before_an_import_allows_nothing_after_it() {
    for decision in ["session", "always"] {
        let touch = || Reply::calls([bash("touch made")]);
        let model = Model::script([touch(), Reply::text("Done.")]);
        let (from, to) = (World::new().with_model(&model), World::new());
        for world in [&from, &to] {
            world.config("[permissions]\nmode = 'ask'");
        }
        let mut lsp = Lsp::start(&from);
        let session = lsp.new_session();
        lsp.say("followUp", &session, "Go.");
        let id = lsp.event(&session, "approval/asked")["seq"].clone();
        lsp.request(
            "agent/decide",
            json!({"sessionId": session, "id": id, "decision": decision}),
        );
        lsp.event(&session, "turn/end");
        lsp.kill();
        import(&from, &to, str::to_owned);

        let again = |world: &World| world.turn(&["--resume", "last"], [touch()]).remove(1).code;
        assert_eq!(again(&from), None);
        assert_eq!(again(&to).as_deref(), Some("TOOL_DENIED"));
        to.run(&["fork", "last"]).ok();
        let results = to.turn(&["--resume", "last"], [touch()]);
        assert_eq!(results[2].code.as_deref(), Some("TOOL_DENIED"));
        assert!(!to.exists("made"));
    }
}

#[test]
fn an_interrupted_workflow_does_not_go_on_where_it_is_imported() {
    let model = Model::respond(|_| Reply::text("Seen."));
    let [from, to] = [(); 2].map(|()| World::new().with_model(&model));
    let code = "await tools.bash({command: 'touch began; sleep 90'}).catch(() => {});
        await tools.delete({path: 'mine'})";
    from.write(".belay/workflows/slow.js", code);
    let running = from.spawn(&["run", "/slow", "--approve", "all"]);
    wait_until("the command", || from.exists("began"));
    running.interrupt().fails(130);
    to.write("mine", "mine\n");
    import(&from, &to, str::to_owned);
    to.run(&["run", "--resume", "last"]);
    let refusal = to.run(&["run", "/workflow resume", "--resume", "last"]);
    assert!(refusal.fails(2).contains("no workflow"));
    assert!(to.exists("mine") && !to.exists("began"));
}
