//! The official reference servers, over stdio and streamable HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::{APPROVE, notices, once_offered, turn, world};
use crate::support::lsp::Lsp;
use crate::support::{Model, Reply, Running, World, repository, tool, wait_for, wait_until};

fn installed(name: &str) -> Option<PathBuf> {
    tool(&format!(
        "mcp/node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    ))
}

fn over_stdio(name: &str) -> Option<World> {
    let program = installed(name)?;
    Some(world(&format!(
        "[mcp.servers.ref]\ncommand = 'node'\nargs = [{program:?}]"
    )))
}

fn every_kind_of_result(world: &World) {
    let calls = [
        ("get-sum", json!({"a": 2, "b": 3})),
        ("get-tiny-image", json!({})),
        ("get-structured-content", json!({"location": "Chicago"})),
        ("get-resource-links", json!({"count": 2})),
        ("get-sum", json!({"a": "two"})),
    ];
    let replies =
        calls.map(|(name, arguments)| Reply::call(&format!("mcp__ref__{name}"), arguments));
    let results = turn(world, &once_offered("mcp__ref__echo", replies), APPROVE);
    assert!(results[0].text.contains("is 5"), "{results:?}");
    assert_eq!(results[1].images[0].media_type, "image/png");
    assert_eq!(results[1].card.summary, "1 image");
    assert!(results[2].text.contains("\"temperature\""));
    assert!(results[3].text.contains("@ref:demo://resource/"));
    assert_eq!(results[4].code.as_deref(), Some("TOOL_FAILED"));
    assert!(!notices(world).contains("adapted"));
}

#[test]
fn everything_over_stdio_gives_tools_prompts_and_resources() {
    let Some(world) = over_stdio("everything") else {
        return;
    };
    every_kind_of_result(&world);

    let model = Model::respond(|_| Reply::text("Done."));
    let world = world.with_model(&model);
    let mut lsp = Lsp::start(&world);
    let session = lsp.new_session();
    let mut say = |text: &str, awaited: &str| {
        lsp.say("followUp", &session, text);
        lsp.find(awaited, |it| it.to_string().contains(awaited).then_some(()));
    };
    say(
        "Read @ref:demo://resource/dynamic/text/7, please.",
        "turn/end",
    );
    assert!(
        model
            .request(1)
            .body
            .contains("Resource 7: This is a plaintext")
    );
    say(
        "And @ref:demo://nothing",
        "ref:demo://nothing is not attached",
    );
    say("/mcp resources", "@ref:demo://resource/static/document/");
    say("/mcp__ref__args-prompt", "`city` is missing");
    say(
        "/mcp__ref__args-prompt \"St. John's\" state=NL",
        "weather in St. John's, NL?",
    );
    lsp.close_input();
    lsp.wait();
}

#[test]
fn everything_over_http_gives_tools_and_its_death_leaves_a_call_unknown() {
    let Some(program) = installed("everything") else {
        return;
    };
    let world = World::new();
    let mut node = world.program("node");
    node.arg("--require")
        .arg(repository().join("tests/it/mcp/loopback.cjs"));
    let server = Running::start(node.arg(program).arg("streamableHttp"));
    let port = wait_for("the port", || {
        server
            .stdout()
            .lines()
            .find_map(|it| it.strip_prefix("port ").map(String::from))
    });
    world.config(&format!(
        "mcp.servers.ref.url = 'http://127.0.0.1:{port}/mcp'"
    ));
    every_kind_of_result(&world);

    let long = Reply::call(
        "mcp__ref__trigger-long-running-operation",
        json!({"duration": 600}),
    );
    let model = once_offered("mcp__ref__echo", [long]);
    let running = world.spawn_with(&model, &["run", "Go.", "--json", "--approve", "all"]);
    wait_until("the call", || {
        let events = running.stdout();
        events
            .split_once("approval/decided")
            .is_some_and(|it| it.1.contains("tool/start"))
    });
    std::thread::sleep(Duration::from_millis(300));
    server.kill();
    running.wait().ok();
    assert_eq!(
        world.results().pop().unwrap().code.as_deref(),
        Some("TOOL_OUTCOME_UNKNOWN")
    );
}

#[test]
fn an_http_server_gets_its_headers_and_its_refusal_shows_no_secret() {
    let token = "token-of-the-test-0123456789";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let world = world(&format!(
        "[mcp.servers.web]\nurl = 'http://{address}'\nheaders.Authorization = 'Bearer {token}'"
    ));
    // It refuses each attempt with the header that it got.
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head = stream
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty());
            let body = String::from_iter(head.filter(|it| it.starts_with("authorization")));
            let length = body.len();
            let head = format!("HTTP/1.1 403 No\r\nconnection: close\r\ncontent-length: {length}");
            _ = write!(stream.get_mut(), "{head}\r\n\r\n{body}");
            _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    let output = world.run(&[
        "run",
        "/mcp",
        "--set",
        &format!("model.base_url=http://{address}/v1"),
        "--set",
        "model.name=unused",
    ]);
    assert!(
        output.stderr.contains("403") && output.stderr.contains("authorization: ["),
        "{output:?}"
    );
    assert!(!output.stderr.contains(token));
    assert!(!world.run(&["log", "last", "--json"]).ok().contains(token));
    assert!(!world.run(&["config"]).ok().contains(token));
}

#[test]
fn filesystem_takes_the_workspace_as_its_root() {
    let Some(world) = over_stdio("filesystem") else {
        return;
    };
    let write = |path| {
        (
            "mcp__ref__write_file",
            json!({"path": path, "content": "é\n"}),
        )
    };
    let writes = Reply::calls([write(world.path("a")), write(world.home.join("a"))]);
    let root = world.workspace.display().to_string();
    // The server asks for the root some time after it has listed its tools.
    let model = Model::respond(move |request| {
        let results = request.texts("tool");
        match results.iter().position(|it| it.contains(&root)) {
            None => Reply::call(
                "mcp__ref__list_allowed_directories",
                json!({"try": request.number}),
            )
            .and_pause(Duration::from_millis(200)),
            Some(at) if at + 1 == results.len() => writes.clone(),
            Some(_) => Reply::text("Done."),
        }
    });
    let results = turn(&world, &model, APPROVE);
    assert_eq!(world.read("a"), "é\n", "{results:?}");
    assert!(results.last().unwrap().code.is_some() && !world.home.join("a").exists());
}
