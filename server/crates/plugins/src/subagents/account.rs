//! What a child has done, read from its events, for a parent that gets its report or has to do without.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use belay_protocol::{Body, Event, SessionId, ToolCall, TurnEnd, TurnReason};
use belay_seams::{Store, StoreError, StoreResult, Workspace};
use belay_session::display::{shorten, turn_problem};

use crate::text::counted;

/// Of calls and of files, how many are named.
const NAMED: usize = 20;

#[derive(Default)]
pub struct Account {
    pub said: String,
    pub calls: usize,
    latest: VecDeque<String>,
    pub files: BTreeSet<String>,
    /// Its own subagents. What one did in a copy is among `files` if it was merged.
    below: Vec<SessionId>,
    end: Option<TurnEnd>,
}

pub fn call_line(call: &ToolCall) -> String {
    shorten(format!("{} {}", call.name, call.title).trim_end(), 160)
}

/// The first of them, with commas between.
pub fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > NAMED {
        let more = names.drain(NAMED..).count();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

/// A log that came from elsewhere may name any session as a child.
pub fn check_child(store: &dyn Store, parent: &SessionId, id: &SessionId) -> StoreResult<()> {
    match store.parent(id)? {
        Some((of, _)) if of == *parent => Ok(()),
        _ => Err(StoreError::UnknownSession(id.to_string())),
    }
}

impl Account {
    pub fn read(store: &dyn Store, id: &SessionId) -> StoreResult<Self> {
        let mut account = Self::default();
        store.scan(id, 0, &mut |event| {
            account.apply(&event);
            true
        })?;
        account.add_descendants(store, id);
        Ok(account)
    }

    /// Counts the files that the subagents of session `id` changed as its own.
    pub fn add_descendants(&mut self, store: &dyn Store, id: &SessionId) {
        for child in std::mem::take(&mut self.below) {
            let read = check_child(store, id, &child).and_then(|()| Self::read(store, &child));
            self.files.extend(read.unwrap_or_default().files);
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::SessionParent(_) => *self = Self::default(),
            Body::TurnStart(_) => self.end = None,
            Body::TurnEnd(end) => self.end = Some(end.clone()),
            Body::AssistantMessage(it) if !it.text.trim().is_empty() => {
                self.said = it.text.trim().into();
            }
            Body::ToolCall(call) => {
                self.calls += 1;
                self.latest.push_back(call_line(call));
                if self.latest.len() > NAMED {
                    self.latest.pop_front();
                }
            }
            Body::FsWrite(write) => _ = self.files.insert(write.path.clone()),
            Body::SubagentStart(start) if !start.copy => self.below.extend(start.session.clone()),
            _ => {}
        }
    }

    pub fn completed(&self) -> bool {
        (self.end.as_ref()).is_some_and(|it| it.reason == TurnReason::Completed)
    }

    pub fn problem(&self) -> Option<String> {
        turn_problem(self.end.as_ref()?)
    }

    /// One line, or none.
    pub fn changes(&self, workspace: &Workspace) -> String {
        let names = self.files.iter().map(|it| workspace.display(Path::new(it)));
        match self.files.is_empty() {
            true => String::new(),
            false => format!("It changed: {}.", some_of(names)),
        }
    }

    /// How far it got. `changes` says what became of its files.
    pub fn so_far(&self, session: &SessionId, changes: &str) -> String {
        let calls = counted(self.calls, "call", "calls");
        let mut text = format!("Its session is {session}. It had made {calls}.");
        for call in &self.latest {
            text += &format!("\n- {call}");
        }
        if !self.said.is_empty() {
            text += &format!("\nIt last said: {}", shorten(&self.said, 2000));
        }
        format!("{text}\n{changes}").trim_end().into()
    }
}
