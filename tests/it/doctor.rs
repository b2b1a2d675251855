//! `belay doctor`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::support::World;

const KEY: &str = "sk-0123456789abcdefghij";

/// One check as `STATUS: TEXT`, after making sure that the exit status fits the report.
fn check(world: &World, name: &str, options: &[&str]) -> String {
    let output = world.run(&[&["doctor", "--json"], options].concat());
    assert!(!output.stdout.contains(KEY));
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let broken = checks.iter().any(|it| it["status"] == "broken");
    assert_eq!(
        (output.code, &report["ok"]),
        (Some(broken.into()), &Value::from(!broken))
    );
    let check = checks.iter().find(|it| it["name"] == name).unwrap();
    ["status", "text"]
        .map(|key| check[key].as_str().unwrap())
        .join(": ")
}

#[track_caller]
fn says(check: String, status: &str, text: &str) {
    assert!(check.starts_with(status) && check.contains(text), "{check}");
}

#[test]
fn it_names_each_fault_and_creates_nothing() {
    let world = World::new();
    says(check(&world, "model", &[]), "broken", "BELAY_BASE_URL");
    says(check(&world, "store", &[]), "ok", "will create");
    says(
        check(&world, "sandbox", &["--set", "sandbox.backend=none"]),
        "warning",
        "approval",
    );
    assert_eq!(world.belay_home.read_dir().unwrap().count(), 0);

    world.write(".belay/config.toml", "");
    world.config("\n[retry]\ntiems = 1");
    says(check(&world, "config", &[]), "broken", "config.toml:3");
    says(check(&world, "trust", &[]), "warning", "belay trust");

    let script = format!("ulimit -n 64; '{}' doctor", env!("CARGO_BIN_EXE_belay"));
    let limited = world.program("sh").args(["-c", &script]).output().unwrap();
    assert!(String::from_utf8_lossy(&limited.stdout).contains("the limit is only 64"));
    says(
        check(&world.with_env("PATH", ""), "programs", &[]),
        "broken",
        "bash",
    );
}

#[test]
fn it_contacts_the_server_only_when_asked() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::new()
        .with_env(
            "BELAY_BASE_URL",
            format!("http://{}/v1", server.local_addr().unwrap()),
        )
        .with_env("BELAY_MODEL", "m")
        .with_env("BELAY_API_KEY", KEY);
    says(check(&world, "model", &[]), "ok", "a key is found");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
    server.set_nonblocking(false).unwrap();

    let serving = std::thread::spawn(move || {
        [200, 401].map(|status| {
            let (mut stream, _) = server.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
            head
        })
    });
    says(check(&world, "model", &["--online"]), "ok", "it answers");
    says(
        check(&world, "model", &["--online"]),
        "broken",
        "check the key",
    );
    for head in serving.join().unwrap() {
        assert!(
            head.starts_with("GET /v1/models ") && head.contains(KEY),
            "{head}"
        );
    }
}
