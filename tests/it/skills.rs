//! Skills: how they are found, listed and loaded.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::instructions::turn;
use crate::support::lsp::Lsp;
use crate::support::{Reply, World};

fn add(world: &World, folder: impl AsRef<Path>, name: &str, body: &str) {
    let text = format!("---\nname: {name}\ndescription: About {name}.\n---\n{body}\n");
    world.write(folder.as_ref().join(name).join("SKILL.md"), text);
}

fn load(name: &str) -> Reply {
    Reply::call("skill", json!({"name": name}))
}

#[test]
fn the_tool_and_the_list_come_and_go_with_the_skills() {
    let world = World::new();
    add(&world, world.home.join(".claude/skills"), "of-home", "");
    let (none, _) = turn(&world, &["Go."], []);
    assert!(!none[0].body.contains("skill"), "BELAY_HOME is set");

    add(&world, ".agents/skills", "lint", "BODY-first");
    add(&world, ".claude/skills", "lint", "BODY-second");
    let saved = "\u{feff}\r\n--- \r\nmetadata:\r\n  name: no\r\ndescription: >\r\n  Two\r\n  lines\r\n---\r\nBODY\r\n";
    world.write(".claude/skills/Notes/skill.md", saved);
    let again = [
        "Go.",
        "--resume",
        "last",
        "--set",
        "skill-folders.home=true",
    ];
    let (requests, _) = turn(&world, &again, [load("lint"), load("two lines")]);
    let list = "- lint: About lint.\\n- notes: Two lines\\n- of-home: About of-home.";
    assert_eq!(requests[2].body.matches(list).count(), 1);
    assert!(requests[0].tool_names().contains(&"skill") && !requests[0].body.contains("BODY"));
    let results = world.results();
    let folder = world.path(".agents/skills/lint");
    assert!(
        results[0]
            .text
            .ends_with(&format!("{}.\n\nBODY-first", folder.display()))
    );
    assert!(
        results[1].text.contains("The nearest are:\n- notes"),
        "{}",
        results[1].text
    );

    let (minimal, _) = turn(&world, &["Go.", "--preset", "minimal"], []);
    assert!(!minimal[0].body.contains("skill"));
}

#[test]
fn a_skill_is_a_slash_command_that_shadows_no_other() {
    let world = World::new();
    let text = "---\ndescription: Ship it\ndisable-model-invocation: true\n---\nShip $ARGUMENTS, not @other.";
    world.write(".claude/skills/ship/SKILL.md", text);
    add(&world, ".claude/skills", "help", "BODY-help");
    world.write("notes", "MENTIONED");
    world.write("other", "UNMENTIONED");
    let (requests, stderr) = turn(&world, &["/ship v2 @notes"], [load("ship")]);
    let body = &requests[0].body;
    assert!(
        body.contains("Ship v2 @notes, not") && body.contains("MENTIONED"),
        "{body}"
    );
    assert!(!body.contains("UNMENTIONED") && !body.contains("Ship it"));
    assert!(world.results()[0].text.starts_with("TOOL_NOT_FOUND"));
    assert!(stderr.contains("/help is a command of belay's"), "{stderr}");
    let (requests, stderr) = turn(&world, &["/help"], []);
    assert!(
        requests.is_empty() && stderr.contains("Ship it"),
        "{stderr}"
    );

    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let listed = lsp.request("agent/listCommands", json!({"sessionId": session}));
    let mut commands = listed["commands"].as_array().unwrap().iter();
    assert_eq!(
        commands.find(|it| it["name"] == "ship").unwrap()["description"],
        "Ship it"
    );
}

#[test]
fn a_broken_skill_gets_one_notice_and_the_rest_work() {
    let world = World::new();
    let broken = [
        ("bare", "# Title", "it must begin with a header"),
        ("open", "---\nname: open", "its header has no closing"),
        (
            "colon",
            "---\nname: a\ndescription: Use when: x\n---",
            "line 3 is not valid YAML",
        ),
        (
            "list",
            "---\ndescription: [a]\n---",
            "its header needs a `description`",
        ),
        (
            "name",
            "---\nname: a/b\ndescription: x\n---",
            "its name must be",
        ),
        (
            "deep",
            &format!("---\nx:\n{}a\n---", "- ".repeat(20_000)),
            "its header needs a `description`",
        ),
        ("link", "", "it leads out of the workspace"),
    ];
    for (name, text, _) in &broken[..6] {
        world.write(format!(".agents/skills/{name}/SKILL.md"), text);
    }
    add(&world, &world.home, "link", "BODY");
    symlink(world.home.join("link"), world.path(".agents/skills/link")).unwrap();
    add(&world, ".agents/skills", "sound", "BODY-sound");
    let (_, stderr) = turn(&world, &["Go."], [load("sound")]);
    for (name, _, cause) in broken {
        let notice = format!(".agents/skills/{name}/SKILL.md is left out: {cause}");
        assert_eq!(stderr.matches(&notice).count(), 1, "{notice}\n{stderr}");
    }
    assert!(world.results()[0].text.ends_with("BODY-sound"));
    assert!(
        !turn(&world, &["Go.", "--resume", "last"], [])
            .1
            .contains("left out")
    );
}

#[test]
fn hundreds_of_skills_take_bounded_room_and_can_all_be_found() {
    let world = World::new();
    let (before, _) = turn(&world, &["Go."], []);
    for n in 0..600 {
        add(&world, ".agents/skills", &format!("one-of-many-{n:03}"), "");
    }
    let (requests, _) = turn(&world, &["Go."], [load("599")]);
    assert!(requests[0].body.len() - before[0].body.len() < 7 << 10);
    assert!(world.results()[0].text.contains("are:\n- one-of-many-599"));
}

#[test]
fn the_files_of_the_users_skills_are_open_and_the_rest_of_belays_folder_is_not() {
    for world in crate::shell::sandboxed() {
        let skills = world.belay_home.join("skills");
        add(&world, &skills, "mine", "BODY");
        world.write(skills.join("mine/run.sh"), "echo RAN");
        world.write(world.belay_home.join("closed"), "LEAK");
        symlink("../../closed", skills.join("mine/link")).unwrap();
        let command = format!(
            "cd {}/mine; sh run.sh; cat link ../../closed; touch new",
            skills.display()
        );
        let results = world.calls([
            ("skill", json!({"name": "mine"})),
            ("read", json!({"path": skills.join("mine/run.sh")})),
            ("read", json!({"path": skills.join("mine/link")})),
            (
                "write",
                json!({"path": skills.join("mine/new"), "content": ""}),
            ),
            ("bash", json!({"command": command})),
        ]);
        let codes = Vec::from_iter(results.iter().map(|it| it.code.as_deref()));
        assert_eq!(
            codes[..4],
            [None, None, Some("TOOL_DENIED"), Some("TOOL_DENIED")]
        );
        let output = &results[4].text;
        assert!(
            output.contains("RAN") && !output.contains("LEAK"),
            "{output}"
        );
        assert!(!skills.join("mine/new").exists());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_users_skills_stay_theirs_when_the_home_folder_is_the_workspace() {
    let world = World::new();
    let home = world.workspace.clone();
    let world = world.with_env("HOME", home);
    world.config("sandbox.backend = 'bubblewrap'\nskill-folders.home = true");
    add(&world, ".agents/skills", "mine", "BODY");
    let write = json!({"path": ".agents/skills/a", "content": ""});
    let touch = crate::shell::bash("touch other .agents/skills/b");
    world.turn(&[], [Reply::call("write", write), touch]);
    let made = ["other", ".agents/skills/a", ".agents/skills/b"].map(|it| world.exists(it));
    assert_eq!(made, [true, false, false]);
}

#[test]
fn headers_and_arguments_work_as_people_write_them() {
    let world = World::new();
    for (name, field) in [
        ("Up", "disable-model-invocation: yes"),
        ("b", "Disable-Model-Invocation: true"),
        ("c", "disable_model_invocation: 1"),
        ("open", "disable-model-invocation: No"),
    ] {
        let text = format!(
            "---\nargument-hint: [a] [b]\nDescription: ABOUT-{name}\n{field}\n---\n<$ARGUMENTS[1]|$ARGUMENTS[0]|$ARGUMENTS[2]>"
        );
        world.write(format!(".claude/skills/{name}/SKILL.md"), text);
    }
    let (requests, _) = turn(&world, &["/Up #12 'a b'"], []);
    let body = &requests[0].body;
    assert!(
        body.contains("<a b|#12|>") && body.contains("ABOUT-open"),
        "{body}"
    );
    assert_eq!(body.matches("ABOUT-").count(), 1);
}
