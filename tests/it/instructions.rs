//! `AGENTS.md` and `CLAUDE.md`, as the model gets them.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Model, Reply, Request, World};

/// Runs a turn on these replies and a closing answer. Gives its requests and its stderr.
pub fn turn(
    world: &World,
    args: &[&str],
    replies: impl IntoIterator<Item = Reply>,
) -> (Vec<Request>, String) {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done.")]));
    let output = world.spawn_with(&model, &[&["run"], args].concat()).wait();
    let stderr = output.stderr.clone();
    output.ok();
    (model.requests(), stderr)
}

/// The words that begin with `RULE-`, in the request's order.
fn rules(request: &Request) -> Vec<String> {
    let text = request.texts("user").join("\n");
    let words = text
        .split_whitespace()
        .filter_map(|it| it.strip_prefix("RULE-"));
    words.map(String::from).collect()
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

#[test]
fn each_file_is_told_once_when_it_applies_and_again_when_it_changes() {
    let world = World::new();
    world.write(world.belay_home.join("AGENTS.md"), "RULE-user");
    for (folder, rule) in [
        (".", "root"),
        ("a", "a"),
        ("a/b", "b"),
        ("c", "c"),
        ("d", "d"),
        ("e", "e"),
    ] {
        world.write(format!("{folder}/AGENTS.md"), format!("RULE-{rule}"));
    }
    world.write("a/b/file", "x");
    let replies = [
        read("a/b/file"),
        Reply::call("write", json!({"path": "c/new/file", "content": "x"})),
        Reply::call("bash", json!({"command": "echo x > d/file"})),
        read("a/b/file"),
    ];
    let (first, _) = turn(&world, &["Go.", "--approve", "all"], replies);
    assert_eq!(rules(&first[0]), ["user", "root"]);
    assert_eq!(rules(&first[1]), ["user", "root", "a", "b"]);
    assert_eq!(rules(&first[4]), ["user", "root", "a", "b", "c", "d"]);

    world.write("a/AGENTS.md", "RULE-new");
    std::fs::remove_file(world.path("c/AGENTS.md")).unwrap();
    let (second, _) = turn(&world, &["More.", "--resume", "last"], [read("a/b/file")]);
    assert_eq!(
        rules(&second[1]),
        ["user", "root", "a", "b", "c", "d", "new"]
    );
    assert_eq!(
        second[1]
            .body
            .matches("c/AGENTS.md no longer apply")
            .count(),
        1
    );
    assert!(second[1].messages().starts_with(first[4].messages()));
    // The replay at the end must not need the files.
    std::fs::remove_dir_all(world.path("a")).unwrap();
    world.write("AGENTS.md", "RULE-later");
}

#[test]
fn files_work_as_people_save_and_link_them() {
    let world = World::new();
    let utf16 = "\u{feff}RULE-é\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    world.write("agents.md", "\u{feff}RULE-root\r\nmore\r\n");
    world.write("Claude.MD", "RULE-root\nmore");
    world.write("a/AGENTS.md", Vec::from_iter(utf16));
    world.write("a/CLAUDE.md", "@AGENTS.md\n");
    world.write("b/AGENTS.md", "RULE-b");
    symlink("AGENTS.md", world.path("b/CLAUDE.md")).unwrap();
    world.write("c/AGENTS.md", " \n");
    world.write("c/CLAUDE.md", "@./AGENTS.md\nRULE-c");
    world.write(
        "d/AGENTS.md",
        format!("RULE-d\n{}RULE-end", "filler\n".repeat(500_000)),
    );
    world.write("e/AGENTS.md", b"RULE-e\0");
    world.write(world.home.join("dotfiles/rules.md"), "RULE-user");
    symlink(
        world.home.join("dotfiles/rules.md"),
        world.belay_home.join("CLAUDE.md"),
    )
    .unwrap();
    let calls =
        ["a", "b", "c", "d", "e"].map(|it| ("grep", json!({"pattern": "nothing", "path": it})));
    let (requests, stderr) = turn(&world, &["Go."], [Reply::calls(calls), read("d/none")]);
    let last = &requests[2];
    assert_eq!(rules(last), ["user", "root", "é", "b", "c", "d"]);
    assert!(
        last.body.len() < 64 << 10 && !last.body.contains("@AGENTS") && !last.body.contains("\\r")
    );
    assert_eq!(
        stderr.matches("d/AGENTS.md is over 32 KiB").count(),
        1,
        "{stderr}"
    );
    assert!(
        stderr.contains("e/AGENTS.md is left out: it is a binary file"),
        "{stderr}"
    );
}

#[test]
fn a_link_brings_in_no_secret_and_nothing_from_outside() {
    let world = World::new();
    world.config("[permissions]\nmode = 'full'\nsecret = ['private']");
    for (target, link) in [
        (world.home.join("notes.md"), world.path("AGENTS.md")),
        (world.path("private/key"), world.path("CLAUDE.md")),
        (world.path(".git/description"), world.path("agents.md")),
        (
            world.home.join(".ssh/key"),
            world.belay_home.join("AGENTS.md"),
        ),
    ] {
        world.write(&target, "RULE-leak");
        symlink(target, link).unwrap();
    }
    let (requests, stderr) = turn(&world, &["Go."], []);
    assert!(!requests[0].body.contains("RULE-leak"));
    assert_eq!(stderr.matches("is left out").count(), 4, "{stderr}");
}

#[test]
fn instructions_and_skills_come_back_after_a_compaction() {
    let world = World::new();
    world.config("[model]\ncontext_window = 8000");
    world.write("AGENTS.md", "RULE-root");
    world.write("a/AGENTS.md", "RULE-a");
    world.write("a/file", "x");
    world.write(
        ".agents/skills/s/SKILL.md",
        "---\ndescription: RULE-skill\n---\n",
    );
    let sums_up = |request: &Request| request.body.contains("Reply with the summary alone");
    let model = Model::respond(move |request| {
        let usage = json!({"prompt_tokens": request.body.len() / 4, "completion_tokens": 10});
        let finish = json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]);
        let end = crate::support::sse(&json!({"choices": finish, "usage": usage}));
        let reply = match request.number {
            _ if sums_up(request) => Reply::text("A summary."),
            1 => read("a/file"),
            n @ ..12 => {
                Reply::text(&"talk ".repeat(800)).and_call("read", json!({"path": format!("{n}")}))
            }
            _ => Reply::text("Done."),
        };
        reply.and_bytes(end + "data: [DONE]\n\n")
    });
    world.spawn_with(&model, &["run", "Go."]).wait().ok();
    let requests = model.requests();
    assert!(requests.iter().any(sums_up));
    for request in requests[1..].iter().filter(|it| !sums_up(it)) {
        let mut rules = rules(request);
        rules.sort();
        assert_eq!(rules, ["a", "root", "skill"], "request {}", request.number);
    }
}

#[test]
fn imports_come_along_once_and_under_the_rules_for_links() {
    let world = World::new();
    world.config("permissions.secret = ['private']");
    world.write(world.belay_home.join("CLAUDE.md"), "@~/mine.md");
    world.write(world.home.join("mine.md"), "RULE-mine");
    world.write(
        "CLAUDE.md",
        "RULE-root Ask @someone, and see @docs/a.md.\r\n`@code.md`\n```\n@code.md\n```\n\
         @private/key @~/other.md @gone.md @docs (@Makefile)",
    );
    world.write("docs/a.md", "\u{feff}RULE-a\r\n@b.md @../CLAUDE.md");
    world.write("docs/b.md", "RULE-b @a.md");
    world.write("Makefile", "RULE-make");
    for file in [
        world.path("code.md"),
        world.path("private/key"),
        world.home.join("other.md"),
    ] {
        world.write(file, "RULE-leak");
    }
    let (requests, stderr) = turn(&world, &["Go."], []);
    assert_eq!(rules(&requests[0]), ["mine", "root", "a", "make", "b"]);
    assert_eq!(
        stderr.matches("in CLAUDE.md is left out").count(),
        3,
        "{stderr}"
    );

    world.write("docs/b.md", "RULE-changed");
    let (requests, _) = turn(&world, &["More.", "--resume", "last"], []);
    assert_eq!(rules(&requests[0]).last().unwrap(), "changed");
}

#[test]
fn a_mention_sends_no_env_file_and_no_ignored_one() {
    let world = World::new();
    world.write(".gitignore", "local/\n");
    world.write(
        "AGENTS.md",
        "Never print @.env, @prod.env or @local/a.json. See @local/a.md @b/[c].json",
    );
    for file in [".env", "prod.env", "local/a.json", ".env.local"] {
        world.write(file, "RULE-leak");
    }
    symlink(".env.local", world.path("CLAUDE.md")).unwrap();
    world.write("local/a.md", "RULE-a");
    world.write("b/[c].json", "RULE-c");
    let (requests, stderr) = turn(&world, &["Go."], []);
    assert_eq!(rules(&requests[0]), ["a", "c"]);
    assert_eq!(stderr.matches("is left out").count(), 4, "{stderr}");
}

#[test]
fn claude_codes_other_files_count_and_another_encoding_is_named() {
    let world = World::new();
    world.write("AGENTS.md", b"RULE-root caf\xe9");
    world.write(".claude/CLAUDE.md", "RULE-inner @../AGENTS.md");
    world.write("CLAUDE.local.md", "RULE-local");
    let (requests, stderr) = turn(&world, &["Go."], [read(".claude/none")]);
    assert_eq!(rules(&requests[1]), ["root", "inner", "local"]);
    assert!(
        stderr.contains("AGENTS.md has characters that are not UTF-8"),
        "{stderr}"
    );
    assert!(!requests[1].body.contains("no longer"));
    std::fs::remove_file(world.path(".claude/CLAUDE.md")).unwrap();
    let (requests, _) = turn(&world, &["More.", "--resume", "last"], []);
    assert!(
        requests[0]
            .body
            .contains(".claude/CLAUDE.md no longer apply")
    );
}
