//! When each message was on the surface. That describes every request in space that grows with
//! the log, where a list for each step would grow with its square.

use std::collections::HashMap;
use std::sync::Arc;

use belay_protocol::{Body, Seq};
use belay_session::{Entry, Message, Surface};
use serde::Serialize;

/// `Seen` in the page's `log.ts`.
#[derive(Serialize)]
pub struct Seen {
    at: Seq,
    seq: Seq,
    since: Seq,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Seq>,
    /// What the model read, where that is not the text of event `seq`.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[derive(Default)]
pub struct History {
    pub all: Vec<Seen>,
    /// The surface as it last was, by `at`, with each entry's index in `all`.
    standing: HashMap<Seq, (Entry, usize)>,
    epoch: Seq,
}

impl History {
    /// Takes note of what event `now` did to the surface.
    pub fn follow(&mut self, surface: &Surface, now: Seq) {
        let mut gone = HashMap::new();
        if surface.epoch() != self.epoch {
            self.epoch = surface.epoch();
            gone = std::mem::take(&mut self.standing);
        }
        for entry in &surface.entries()[self.standing.len()..] {
            let index = match gone.get(&entry.at) {
                Some(&(ref old, index)) if Arc::ptr_eq(&old.event, &entry.event) => {
                    gone.remove(&entry.at);
                    index
                }
                _ => {
                    self.all.push(seen(entry, now));
                    self.all.len() - 1
                }
            };
            self.standing.insert(entry.at, (entry.clone(), index));
        }
        for (_, index) in gone.into_values() {
            self.all[index].until = Some(now);
        }
    }
}

fn seen(entry: &Entry, now: Seq) -> Seen {
    let text = match (entry.message(), &entry.event.body) {
        (Message::User(text), Body::UserMessage(own)) if text != own.text => Some(text.into()),
        (Message::Result(shortened), _) if entry.event.seq < now => Some(shortened.text.clone()),
        _ => None,
    };
    Seen {
        at: entry.at,
        seq: entry.event.seq,
        since: now,
        until: None,
        text,
    }
}
