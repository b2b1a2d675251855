//! `belay acp` under the official TypeScript SDK, and other agents as subagents.

mod buffers;
mod external;
mod turns;
mod wire;

use serde_json::{Value, json};

use crate::support::{Running, World, repository, tool};

const BELAY: &str = env!("CARGO_BIN_EXE_belay");

/// What `tests/acp/client.mjs` saw.
struct Seen(Value);

/// Nothing if the SDK is not installed.
fn play(world: &World, mut script: Value) -> Option<Seen> {
    script["sdk"] = json!(tool(
        "acp/node_modules/@agentclientprotocol/sdk/dist/v1/stable/acp.js"
    )?);
    script["belay"] = json!(BELAY);
    let mut node = world.program("node");
    node.arg(repository().join("tests/acp/client.mjs"))
        .arg(script.to_string());
    let output = Running::start(&mut node).wait();
    // The SDK reports here what does not fit the protocol's schema.
    assert_eq!(output.stderr, "");
    let seen: Value = serde_json::from_str(&output.ok()).unwrap();
    assert_eq!(seen["code"], 0);
    Some(Seen(seen))
}

fn new() -> Value {
    json!(["session/new", {}])
}

fn prompt(text: &str) -> Value {
    json!(["session/prompt", {"prompt": [{"type": "text", "text": text}]}])
}

fn mode(id: &str) -> Value {
    json!(["session/set_mode", {"modeId": id}])
}

impl Seen {
    fn result(&self, step: usize) -> &Value {
        &self.0["results"][step]
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        let all = self.0["updates"].as_array().unwrap().iter();
        all.filter(|it| it["sessionUpdate"] == kind).collect()
    }

    fn text(&self, kind: &str) -> String {
        let chunks = self.updates(kind).into_iter();
        chunks
            .map(|it| it["content"]["text"].as_str().unwrap())
            .collect()
    }

    /// The last update of each call.
    fn ends(&self) -> Vec<&Value> {
        let mut updates = self.updates("tool_call_update");
        updates.retain(|it| it["status"] == "completed" || it["status"] == "failed");
        updates
    }

    fn options(&self, question: usize) -> Vec<&str> {
        let options = self.0["asked"][question]["options"]
            .as_array()
            .unwrap()
            .iter();
        options.map(|it| it["optionId"].as_str().unwrap()).collect()
    }
}

/// Whether a process has this text in its command line.
fn runs(text: &str) -> bool {
    let mut ps = std::process::Command::new("ps");
    let listed = ps.args(["-A", "-ww", "-o", "args"]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).contains(text)
}

#[track_caller]
fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
