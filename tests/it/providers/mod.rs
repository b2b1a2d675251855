//! Every provider's dialect and habits, against a strict server that stands in for all of them.

mod images;
mod keys;
mod network;
mod random;
mod speak;

use serde_json::json;

use crate::support::{Model, Reply, Request, World, sse};
use speak::Said;

const MODELS: [&str; 7] = [
    "deepseek/deepseek-x",
    "anthropic/claude-x",
    "openai/gpt-x",
    "gemini/gemini-x",
    "openrouter/router-x",
    "anthropic/claude-y",
    "openai/gpt-y",
];
/// One for each dialect.
const DIALECTS: [&str; 3] = [MODELS[0], MODELS[1], MODELS[2]];

/// Settings that move every hosted provider to the test's server.
fn moved_to(model: &Model) -> Vec<String> {
    let providers = MODELS[..5]
        .iter()
        .map(|name| name.split_once('/').unwrap().0);
    let moved = providers.map(|name| format!("model.providers.{name}.base_url='{}'", model.url()));
    moved.chain(["retry.delay_ms=0".into()]).collect()
}

fn world_for(model: &Model, name: &str) -> World {
    let world = World::new().with_env("BELAY_MODEL", name);
    world.config(&moved_to(model).join("\n"));
    world.write("a", "apple");
    world.write("b", "berry");
    world
}

/// Reads the files in odd requests, and answers in even ones.
fn reader(paths: &'static [&'static str]) -> impl Fn(&Request) -> Said + Send + Sync {
    move |request| match request.number % 2 {
        1 => Said::reading(paths),
        _ => Said::text("Grüße 🧗"),
    }
}

fn serve(say: impl Fn(&Request) -> Said + Send + Sync + 'static) -> Model {
    Model::respond(move |request| say(request).reply(request))
}

fn resume(world: &World, args: &[&str]) -> String {
    world
        .run(&[&["run", "--resume", "last"], args].concat())
        .ok()
}

#[track_caller]
fn assert_rebuilt(world: &World, step: usize, sent: &Request) {
    let rebuilt = world.run(&["request", "last", "--step", &step.to_string()]);
    assert_eq!(rebuilt.ok().trim_end(), sent.body);
}

#[test]
fn each_provider_gets_its_reasoning_back_with_the_results_of_parallel_calls() {
    let marks: [&[&str]; 5] = [
        &[r#""reasoning_content":"Hm, 世界\n ""#],
        &[
            r#""thinking":"Hm, 世界\n ""#,
            r#""Looking."},{"type":"redacted_thinking""#,
        ],
        &["encrypted_content", r#""phase":"commentary""#],
        &["thought_signature"],
        &[r#""text":"Hm, 世界\n ""#],
    ];
    for (name, marks) in MODELS.iter().zip(marks) {
        let model = serve(reader(&["a", "b"]));
        let world = world_for(&model, name);
        assert!(world.run(&["run", "Go."]).ok().ends_with("Grüße 🧗\n"));
        let body = model.request(2).body;
        for mark in marks.iter().chain(&["apple", "berry"]) {
            assert!(body.contains(mark), "{name} lacks {mark}: {body}");
        }
        assert!(!body.contains("skip_thought"));
        let usage = json!({"inputTokens": 100, "cachedTokens": 60, "cacheWriteTokens": 30, "outputTokens": 10});
        assert_eq!(world.data("step/end")[0]["usage"], usage, "{name}");
        let native = &world.data("assistant/message")[0]["native"];
        assert_eq!(
            [&native["provider"], &native["model"]]
                .map(|it| it.as_str().unwrap())
                .join("/"),
            *name
        );
        assert_rebuilt(&world, 2, &model.request(2));

        let first = model.request(1).body;
        let kept = first.trim_end_matches([']', '}']);
        let kept = kept.trim_end_matches(r#","cache_control":{"type":"ephemeral""#);
        assert!(body.starts_with(kept), "{name}: the prefix changed");
        let marks = if name.contains("claude") { 2 } else { 0 };
        assert_eq!(body.matches("cache_control").count(), marks);
    }
}

#[test]
fn a_stream_gives_the_same_message_however_it_is_split() {
    for name in DIALECTS {
        let messages =
            [(usize::MAX, "\n"), (1, "\n"), (1, "\r\n"), (7, "\r\n")].map(|(size, end)| {
                let model = Model::respond(move |request| {
                    let events = reader(&["a", "b"])(request).events(request);
                    let stream = events.join(": keep-alive\n\n").replace('\n', end);
                    Reply::raw(stream.as_bytes().chunks(size))
                });
                let world = world_for(&model, name);
                world.run(&["run", "Go."]).ok();
                // Signatures differ with the workspace's path, and the server checks them.
                let mut messages = world.data("assistant/message");
                messages
                    .iter_mut()
                    .for_each(|message| _ = message["native"].take());
                messages
            });
        assert_eq!(messages[0][0]["reasoning"], "Hm, 世界\n ");
        assert!(messages.iter().all(|it| *it == messages[0]), "{name}");
    }
}

#[test]
fn nothing_runs_from_a_stream_that_ends_early_or_in_an_error() {
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Overloaded"}}});
    for (name, error) in DIALECTS
        .into_iter()
        .zip([&overloaded, &overloaded, &failed])
    {
        let endings = [String::new(), sse(error), "data: {\n\n".into()];
        let model = Model::respond(move |request| match endings.get(request.number - 1) {
            Some(ending) => {
                let mut events = Said::reading(&["a", "b"]).events(request);
                events.truncate(events.len() - 2);
                Reply::raw(events).and_bytes(ending)
            }
            None => Said::text("Done.").reply(request),
        });
        let world = world_for(&model, name);
        world.run(&["run", "Go."]).ok();
        assert_eq!(model.request(1).body, model.request(4).body);
        assert!(world.results().is_empty(), "{name}");
        let failure = &world.data("request/failed")[1]["message"];
        assert!(
            failure.as_str().unwrap().contains("Overloaded"),
            "{name}: {failure}"
        );
    }
}

#[test]
fn a_session_moves_through_every_provider_with_its_history() {
    let model = serve(reader(&["a", "b"]));
    let world = world_for(&model, MODELS[0]);
    world.run(&["run", "Go."]).ok();
    for (turn, name) in (1..).zip(MODELS.iter().cycle().skip(1).take(9)) {
        resume(&world, &[&format!("/model {name}")]);
        resume(&world, &["Again."]);
        let request = model.request(2 * turn + 1);
        assert_eq!(request.json["model"], name.split_once('/').unwrap().1);
        assert_eq!(request.body.matches("berry").count(), turn, "{name}");
        assert_rebuilt(&world, 2 * turn + 1, &request);
    }
    let refusal = world.run(&["run", "--resume", "last", "/model nobody/x"]);
    assert!(refusal.stderr.contains("llama.cpp"), "{}", refusal.stderr);
    resume(&world, &["Still there?"]);
}

#[test]
fn thinking_is_dropped_once_what_preceded_it_has_changed() {
    let model = serve(reader(&["a"]));
    let world = world_for(&model, MODELS[1]);
    world.run(&["run", "Go."]).ok();
    resume(&world, &["--set", "bash.enabled=false", "Again."]);
    let signed = |number| model.request(number).body.matches("\"signature\"").count();
    assert_eq!([2, 3, 4].map(signed), [1, 0, 1]);
}

#[test]
fn a_refused_signature_is_left_out_from_then_on() {
    for name in &MODELS[1..5] {
        let model = Model::respond(|request| match request.number {
            1 => Said::reading(&["a"]).reply(request),
            2 => Reply::error(400, "Invalid `signature` in block"),
            _ => Said::text("Done.").reply(request),
        });
        let world = world_for(&model, name);
        world.run(&["run", "Go."]).ok();
        let (refused, plain) = (model.request(2).body, model.request(3).body);
        assert!(
            plain.len() < refused.len() && plain.contains("apple"),
            "{name}"
        );
    }
}

#[test]
fn the_output_limit_goes_by_the_name_that_the_server_knows() {
    for (api, field) in [
        ("chat", "max_completion_tokens"),
        ("responses", "max_output_tokens"),
    ] {
        let model = serve(|_| Said::text("Done."));
        let api = format!("model.providers.openai.api={api}");
        let args = [
            "run",
            "--set",
            &api,
            "--set",
            "model.params.max_tokens=77",
            "Go.",
        ];
        world_for(&model, MODELS[2]).run(&args).ok();
        assert_eq!(model.request(1).json[field], 77);
    }
}

#[test]
fn the_limit_that_messages_demands_fits_the_model() {
    for (known, limit) in [
        ("", 8192),
        ("context_window = 100000", 8192),
        ("context_window = 12000", 6000),
        ("max_output = 4096", 4096),
    ] {
        let model = serve(|_| Said::text("Done."));
        let world = World::new().with_env("BELAY_MODEL", "own/small");
        world.config(&format!(
            "[model.providers.own]\nbase_url = '{}'\napi = 'messages'\n[model.catalogue.'own/small']\n{known}",
            model.url()
        ));
        world.run(&["run", "Go."]).ok();
        assert_eq!(model.request(1).json["max_tokens"], limit, "{known}");
    }
}

#[test]
fn the_user_hears_once_that_ollama_read_too_little() {
    let model = serve(reader(&["a"]));
    let world = world_for(&model, "ollama/small");
    let moved = format!("model.providers.ollama.base_url={}", model.url());
    let output = world.run(&["run", "--set", &moved, "Go."]);
    assert_eq!(
        output.stderr.matches("cut the prompt").count(),
        1,
        "{}",
        output.stderr
    );
}
