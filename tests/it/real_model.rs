//! A small real model behind llama.cpp's server. It proves the wire and the loop, not skill.

use crate::support::{Running, World, repository, tool, wait_for};

#[test]
fn a_real_model_calls_read_and_gets_its_result_in_every_dialect() {
    let (Some(llama), Some(weights)) = (tool("llama/bin/llama-server"), tool("smol.gguf")) else {
        return;
    };
    let world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let options = format!(
        "--host 127.0.0.1 --port {port} --offline --jinja -c 8192 -np 1 -t 1 -n 80 --temp 0"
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
