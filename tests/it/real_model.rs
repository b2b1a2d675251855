//! A small real model behind llama.cpp's server. It proves the wire and the loop, not skill.

use crate::support::{Model, Reply, Running, World, repository, tool, wait_for};

/// The port of a server with a window of this many tokens. It needs its folder while it runs.
fn serve(window: u32) -> Option<(u16, (Running, World))> {
    let (llama, weights) = (tool("llama/bin/llama-server")?, tool("smol.gguf")?);
    let world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let options = format!(
        "--host 127.0.0.1 --port {port} --offline --jinja -c {window} -np 1 -t 1 -n 80 --temp 0"
    );
    let mut command = world.program(llama);
    command.args(options.split(' ')).arg("-m").arg(weights);
    command
        .arg("--chat-template-file")
        .arg(repository().join("tests/real-model/tools.jinja"));
    let mut server = Running::start(&mut command);
    wait_for("llama-server", || {
        assert_eq!(
            server.child.try_wait().unwrap(),
            None,
            "llama-server has ended"
        );
        server
            .stderr()
            .contains("server is listening")
            .then_some(())
    });

    Some((port, (server, world)))
}

#[test]
fn a_real_model_calls_read_and_gets_its_result_in_every_dialect() {
    let Some((port, _server)) = serve(8192) else {
        return;
    };
    for api in ["chat", "responses", "messages"] {
        round_trip(port, api);
    }
}

fn world_at(port: u16, api: &str) -> World {
    let world = World::new().with_env("BELAY_MODEL", "llama.cpp/smol");
    world.config(&format!(
        "[model.providers.'llama.cpp']\nbase_url = 'http://127.0.0.1:{port}/v1'\napi = '{api}'\nparams.max_tokens = 80"
    ));
    world
}

fn round_trip(port: u16, api: &str) {
    let world = world_at(port, api);
    world.write("main.py", "purple elephant\n");
    let answer = world
        .run(&["run", "--preset", "minimal", "Read the file main.py"])
        .ok();

    let calls = world.data("tool/call");
    assert!(
        calls.first().is_some_and(|call| call["name"] == "read"),
        "{api}: {calls:?} {answer}"
    );
    assert!(world.results()[0].text.contains("purple elephant"));
    assert!(answer.contains("purple elephant"), "{api}: {answer}");
    assert!(world.data("step/end")[1]["usage"]["cachedTokens"].as_u64() > Some(0));
}

#[test]
fn a_real_overflow_ends_in_a_compaction_and_a_finished_turn() {
    let Some((port, _server)) = serve(2048) else {
        return;
    };
    let world = world_at(port, "chat");
    // Scripted turns fill the session, as the real model would need minutes for that.
    let model = Model::respond(|_| Reply::text(&"The river runs by the old mill. ".repeat(200)));
    for args in [
        &["--preset", "minimal", "Tell a story."][..],
        &["--resume", "last", "Another."],
    ] {
        world
            .spawn_with(&model, &[&["run"], args].concat())
            .wait()
            .ok();
    }
    world.write("main.py", "purple elephant\n");
    world
        .run(&["run", "--resume", "last", "Read the file main.py"])
        .ok();
    assert_eq!(world.data("request/failed")[0]["kind"], "overflow");
    assert!(
        world
            .data("surface/replace")
            .iter()
            .any(|span| span["keep"].is_null())
    );
    assert_eq!(world.data("turn/end")[2]["reason"], "completed");
}
