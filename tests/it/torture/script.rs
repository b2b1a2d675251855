//! A model that never runs out of work. Each call has files of its own, so the disk says what it did.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::Reply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bash,
    Create,
    Edit,
    Move,
    Delete,
    Read,
}

pub struct Script {
    pub workspace: PathBuf,
    pub seed: u64,
    /// By `REQUEST_INDEX`, which also ends the call's id.
    pub calls: Mutex<BTreeMap<String, Kind>>,
    pub finish: AtomicBool,
}

fn content(key: &str) -> String {
    format!("{key}\n").repeat(200)
}

impl Script {
    pub fn reply(&self, request: usize) -> Reply {
        let mut calls = self.calls.lock();
        let mut rng = Rng::with_seed(self.seed << 20 | request as u64);
        let mut reply = Reply::text("So");
        for _ in 0..rng.usize(..20) {
            reply = reply.and_text(" on");
        }
        if self.finish.load(SeqCst) || rng.usize(..10) == 0 {
            return reply;
        }
        let reads = rng.usize(..6) == 0;
        for index in 0..rng.usize(1..5) {
            use Kind::*;
            let kind = rng
                .choice([Bash, Bash, Create, Edit, Move, Delete, Read])
                .unwrap();
            let (key, kind) = (
                format!("{request}_{index}"),
                if reads { Read } else { kind },
            );
            let (name, arguments) = self.prepare(kind, &key, &mut rng);
            reply = reply.and_call(name, arguments);
            calls.insert(key, kind);
        }
        reply
    }

    fn prepare(&self, kind: Kind, key: &str, rng: &mut Rng) -> (&'static str, Value) {
        let (old, new) = (format!("old-{key}"), format!("new-{key}"));
        if !matches!(kind, Kind::Bash | Kind::Create) {
            fs::write(self.workspace.join(&old), "start\n").unwrap();
        }
        match kind {
            Kind::Bash => {
                let around = rng.choice([
                    ("", ""),
                    ("sleep 0.01;", ""),
                    ("", "; sleep 0.01"),
                    ("sleep 600 &", ""),
                ]);
                let (before, after) = around.unwrap();
                let mut call = json!({"command": format!("{before} echo ran >> {new}{after}")});
                if rng.usize(..4) == 0 {
                    call["escalate"] = "to be asked for".into();
                }
                ("bash", call)
            }
            Kind::Create => ("write", json!({"path": new, "content": content(key)})),
            // The anchor survives, so a repeat would show.
            Kind::Edit => (
                "edit",
                json!({"path": old, "old_string": "start", "new_string": "start+"}),
            ),
            Kind::Move => ("move", json!({"from": old, "to": new})),
            Kind::Delete => ("delete", json!({"path": old})),
            Kind::Read => ("read", json!({"path": old})),
        }
    }

    /// Whether a call took effect. Half an effect, or two, fails the test.
    pub fn took_effect(&self, kind: Kind, key: &str) -> bool {
        let read = |side| fs::read_to_string(self.workspace.join(format!("{side}-{key}"))).ok();
        let (old, new) = (read("old"), read("new"));
        match (kind, old.as_deref(), new.as_deref()) {
            // A shell can die between opening a file and writing to it.
            (Kind::Bash, None, Some("" | "ran\n")) => true,
            (Kind::Create, None, Some(new)) if new == content(key) => true,
            (Kind::Edit, Some("start+\n"), None)
            | (Kind::Move, None, Some("start\n"))
            | (Kind::Delete, None, None) => true,
            (Kind::Bash | Kind::Create, None, None) | (_, Some("start\n"), None) => false,
            state => panic!("call {key} left {state:?}"),
        }
    }
}
