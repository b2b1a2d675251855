//! Where keys come from, and that none reaches the log, the model or a child.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Gate, Model, Reply, World, wait_until};

const KEY: &str = "sk-test-4f9a1c7e2b8d6053aa17";

#[track_caller]
fn assert_no_leak(world: &World, model: &Model) {
    let log = world.run(&["log", "last", "--json"]).ok();
    let chunks: String = world
        .data("assistant/chunk")
        .iter()
        .map(|chunk| chunk["text"].as_str().unwrap())
        .collect();
    for text in model
        .requests()
        .into_iter()
        .map(|request| request.body)
        .chain([log, chunks])
    {
        assert!(!text.contains(&KEY[8..24]), "{text}");
    }
}

#[test]
fn a_key_comes_from_the_environment_a_private_file_or_a_command() {
    for source in ["environment", "file", "command"] {
        let model = Model::script([Reply::text("Hi.")]);
        let mut world = World::new().with_model(&model);
        let file = world.belay_home.join("credentials.toml");
        match source {
            "environment" => world = world.with_env("BELAY_API_KEY", KEY),
            "file" => {
                world.write(&file, format!("\u{feff}\"127.0.0.1\" = \"{KEY}\"\r\n"));
                fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
                assert!(world.run(&["run", "Hi."]).fails(2).contains("chmod 600"));
                fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
            }
            _ => {
                world.config("[credentials.commands]\n'127.0.0.1' = 'exit 3'");
                assert!(world.run(&["run", "Hi."]).fails(2).contains("key command"));
                world.config(&format!(
                    "[credentials.commands]\n'127.0.0.1' = 'echo {KEY}'"
                ));
            }
        }
        world.run(&["run", &format!("My key is {KEY}.")]).ok();
        assert_eq!(
            model.request(1).headers["authorization"],
            format!("Bearer {KEY}"),
            "{source}"
        );
        assert_no_leak(&world, &model);
        assert_eq!(
            world.run(&["request", "last", "--step", "1"]).ok(),
            model.request(1).body
        );
    }
}

#[test]
fn children_get_no_key_and_an_echoed_one_is_masked() {
    let count = Reply::call("bash", json!({"command": "printenv | grep -c sk-test"}));
    let model = Model::script([count, Reply::error(401, &format!("Bad key {KEY}"))]);
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", KEY)
        .with_env("OPENAI_API_KEY", KEY);
    let error = world
        .run(&["run", "Go.", "--set", "permissions.mode=full"])
        .fails(1);
    assert!(error.contains("Bad key [masked-key:"), "{error}");
    assert!(world.results()[0].text.starts_with('0'));
    assert_no_leak(&world, &model);
}

#[test]
fn a_key_split_across_chunks_is_masked() {
    let gate = Gate::default();
    let reply = Reply::text(&format!("It is {}", &KEY[..14]))
        .and_wait(&gate)
        .and_text(&format!("{}.", &KEY[14..]));
    let model = Model::script([reply]);
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", KEY);
    let run = world.spawn(&["run", "Go."]);
    wait_until("the first chunk", || run.stdout().contains("It is"));
    gate.open();
    assert!(run.wait().ok().starts_with("It is [masked-key:"));
    assert_no_leak(&world, &model);
}

#[test]
fn editing_a_file_keeps_its_key_and_no_other_file_gets_it() {
    let model = Model::respond(|request| {
        let results = request.texts("tool");
        let Some(read) = results.first() else {
            return Reply::call("read", json!({"path": ".env"}));
        };
        let mask = read[read.find('[').unwrap()..]
            .split_inclusive(']')
            .next()
            .unwrap();
        match results.len() {
            1 => Reply::call(
                "write",
                json!({"path": ".env", "content": format!("KEY={mask}\nPORT=2\n")}),
            ),
            2 => Reply::call(
                "edit",
                json!({"path": ".env", "old_string": format!("KEY={mask}"), "new_string": format!("API={mask}")}),
            ),
            3 => Reply::call("write", json!({"path": "public.txt", "content": mask})),
            _ => Reply::text("Done."),
        }
    });
    let world = World::new()
        .with_model(&model)
        .with_env("BELAY_API_KEY", KEY);
    world.write(".env", format!("KEY={KEY}\nPORT=1\n"));
    world.run(&["run", "Go."]).ok();
    assert_eq!(world.read(".env"), format!("API={KEY}\nPORT=2\n"));
    assert!(!world.exists("public.txt"));
    assert_eq!(world.results()[3].code.as_deref(), Some("TOOL_DENIED"));
    assert_no_leak(&world, &model);
}
