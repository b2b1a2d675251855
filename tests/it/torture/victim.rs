//! One life of the real binary, behind either front, that ends in `kill -9`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::lsp::{Lsp, events_in};
use crate::support::{DEADLINE, World};

/// Counted in events and then in time, so that kills reach every phase on a machine of any speed.
pub struct Moment {
    events: usize,
    then: Duration,
}

impl Moment {
    pub fn pick(rng: &mut Rng) -> Self {
        // With no event to wait for, the kill lands in start-up or recovery.
        let (events, micros) = match rng.usize(..6) {
            0 => (0, rng.u64(..40_000)),
            _ => (rng.usize(1..40), rng.u64(..3_000)),
        };
        Self {
            events,
            then: Duration::from_micros(micros),
        }
    }
}

/// The events that the client saw, and whether the process was still there to be killed.
pub fn command_line(world: &World, session: Option<&str>, moment: Moment) -> (Vec<Value>, bool) {
    let mut command = world.command(&["run", "Go on.", "--json", "--approve", "all"]);
    command.args(session.into_iter().flat_map(|id| ["--resume", id]));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        stdout
            .split(b'\n')
            .try_for_each(|line| sender.send(line.unwrap()))
    });
    let mut seen =
        Vec::from_iter((0..moment.events).map_while(|_| lines.recv_timeout(DEADLINE).ok()));
    let stalled = seen.len() < moment.events && lines.try_recv() == Err(mpsc::TryRecvError::Empty);
    std::thread::sleep(moment.then);
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(!stalled, "the agent stalled");
    assert!(status.success() || status.signal() == Some(9), "{status}");
    seen.extend(lines);
    // The kill can cut the last line short.
    let events = seen
        .iter()
        .filter_map(|line| serde_json::from_slice(line).ok());
    (events.collect(), !status.success())
}

pub fn editor(world: &World, session: Option<&str>, moment: Moment) -> (Vec<Value>, bool) {
    let mut lsp = Lsp::start(world);
    let session = session.map_or_else(|| lsp.new_session(), String::from);
    lsp.say("followUp", &session, "Go on.");
    let mut after = 0;
    for _ in 0..moment.events {
        let event = lsp.find("event", |message| {
            let mut events = events_in(message, &session).iter();
            events
                .find(|event| event["seq"].as_u64().unwrap() > after)
                .cloned()
        });
        after = event["seq"].as_u64().unwrap();
        match event["type"].as_str().unwrap() {
            "approval/asked" => {
                lsp.ask(
                    "agent/decide",
                    json!({"sessionId": session, "id": after, "decision": "once"}),
                );
            }
            "turn/end" => lsp.say("followUp", &session, "More."),
            _ => {}
        }
    }
    std::thread::sleep(moment.then);
    lsp.kill();
    (lsp.events(&session), true)
}
