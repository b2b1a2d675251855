//! What an SDK would never send, and the end of input.

use std::io::Write;
use std::process::Stdio;

use super::*;
use crate::support::{Model, Reply, wait_for, wait_until};

fn answer(server: &Running, id: u32) -> Value {
    wait_for("an answer", || {
        let stdout = server.stdout();
        let lines = stdout.split_inclusive('\n').filter(|it| it.ends_with('\n'));
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        messages.find(|it| it["id"] == id && it.get("method").is_none())
    })
}

#[test]
fn bad_frames_are_answered_and_the_end_of_input_ends_everything() {
    let sleep = format!("sleep 600.{}", std::process::id());
    let command = json!({"command": format!("touch begun; {sleep}")});
    let model = Model::script([Reply::call("bash", command)]);
    let world = World::new().with_model(&model);
    world.config("permissions.mode = 'full'");
    let mut server = Running::start(world.command(&["acp"]).stdin(Stdio::piped()));
    let mut input = server.child.stdin.take().unwrap();
    input
        .write_all(b"{broken\n\xff\xfe\n\r\n[]\n\"\\ud800\"\n")
        .unwrap();
    let mut send = |id: u32, method: &str, params: Value| {
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        write!(input, "{message}\r\n").unwrap();
    };
    let folder = json!({"cwd": world.workspace, "mcpServers": []});
    send(1, "session/new", folder.clone());
    has(answer(&server, 1), "send `initialize` first");
    assert_eq!(server.stdout().matches("\"id\":null").count(), 4);
    send(2, "initialize", json!({"protocolVersion": 99}));
    assert_eq!(answer(&server, 2)["result"]["protocolVersion"], 1);
    send(3, "no/such", json!({"sessionId": "x"}));
    assert_eq!(answer(&server, 3)["error"]["code"], -32601);
    send(4, "session/new", json!({"cwd": 7}));
    assert_eq!(answer(&server, 4)["error"]["code"], -32602);
    send(5, "session/new", folder);
    let mut go = prompt("Go.")[1].clone();
    go["sessionId"] = answer(&server, 5)["result"]["sessionId"].clone();
    send(6, "session/prompt", go);
    wait_until("the command", || world.exists("begun"));
    drop(input);
    server.wait().ok();
    wait_until("the command's end", || !runs(&sleep));
    assert_eq!(world.data("turn/end")[0]["reason"], "cancelled");
}

#[test]
fn a_clients_servers_stop_with_the_last_session_that_has_them() {
    let world = World::new().with_model(&Model::script([]));
    let mut server = Running::start(world.command(&["acp"]).stdin(Stdio::piped()));
    let (mut input, mut id) = (server.child.stdin.take().unwrap(), 0);
    let mut ask = |method: &str, params: Value| {
        id += 1;
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{message}").unwrap();
        answer(&server, id)["result"]["sessionId"].clone()
    };
    let [first, second] = [602, 603].map(|it| format!("{it}.{}", std::process::id()));
    let with = |time: &str, session: &Value| {
        let sleep = json!({"name": "s", "command": "sleep", "args": [time], "env": []});
        json!({"cwd": world.workspace, "mcpServers": [sleep], "sessionId": session})
    };
    let sleeps = |time: &str| runs(&format!("sleep {time}"));
    ask("initialize", json!({"protocolVersion": 1}));
    let [a, b] = [(); 2].map(|()| ask("session/new", with(&first, &Value::Null)));
    wait_until("the first server", || sleeps(&first));
    ask("session/close", json!({"sessionId": a}));
    assert!(sleeps(&first));
    ask("session/resume", with(&second, &b));
    wait_until("the change", || sleeps(&second) && !sleeps(&first));
    ask("session/close", json!({"sessionId": b}));
    wait_until("the second server's end", || !sleeps(&second));
    drop(input);
    server.wait().ok();
}
