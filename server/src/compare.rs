//! `belay diff`: where two sessions part, and what each said, spent and changed from there on.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use belay_kernel::View;
use belay_plugins::text::{counted, diff};
use belay_protocol::{Body, Event, FsWrite, Seq, SessionId};
use belay_seams::{Store, Workspace, mask_keys};
use belay_session::{State, total_text};

use crate::render::{Screen, style, text};

/// How many of a side's messages and calls are listed.
const LINES: usize = 8;

/// A session from the parting on.
#[derive(Default)]
struct Side {
    state: State,
    steps: usize,
    lines: Vec<String>,
    /// For each file, the version before its first write and the one after its last.
    files: BTreeMap<String, FsWrite>,
}

/// One log's writes, each with its time, and the subagents that worked on the same files.
#[derive(Default)]
struct Changes {
    writes: Vec<(u64, FsWrite)>,
    subagents: Vec<SessionId>,
    /// Never less than an earlier event's, whatever the clock did.
    time: u64,
}

impl Changes {
    fn apply(&mut self, event: &Event) {
        self.time = self.time.max(event.time);
        match &event.body {
            // So far it was the past that a fork shares.
            Body::SessionParent(_) => *self = Self::default(),
            Body::FsWrite(write) => self.writes.push((self.time, write.clone())),
            Body::SubagentStart(it) if !it.copy => self.subagents.extend(it.session.clone()),
            _ => {}
        }
    }

    fn with_subagents(mut self, store: &dyn Store, id: &SessionId) -> Result<Vec<FsWrite>> {
        let mut seen = HashSet::from([id.clone()]);
        while let Some(child) = self.subagents.pop() {
            if seen.insert(child.clone()) && store.resolve(&child.0).is_ok() {
                let mut own = Self::default();
                store.scan(&child, 0, &mut |event| {
                    own.apply(&event);
                    true
                })?;
                self.writes.extend(own.writes);
                self.subagents.extend(own.subagents);
            }
        }
        self.writes.sort_by_key(|(time, _)| *time);
        Ok(self.writes.into_iter().map(|(_, write)| write).collect())
    }
}

impl Side {
    fn read(store: &dyn Store, id: &SessionId, after: Seq) -> Result<Self> {
        let (mut side, mut changes) = (Self::default(), Changes::default());
        store.scan(id, after, &mut |event| {
            changes.apply(&event);
            side.apply(event);
            true
        })?;
        for write in changes.with_subagents(store, id)? {
            let (file, after) = (side.files.entry(write.path.clone()), write.after.clone());
            file.or_insert(write).after = after;
        }
        side.files.retain(|_, write| write.before != write.after);
        Ok(side)
    }

    fn apply(&mut self, event: Event) {
        let mut say = |line: String| self.lines.push(text::shorten(&line, 100));
        match &event.body {
            // It would start the count of tokens anew.
            Body::SessionFork(_) => return,
            Body::StepStart(_) => self.steps += 1,
            Body::UserMessage(it) if it.source.is_none() => say(format!("> {}", it.text)),
            Body::AssistantMessage(it) if !it.text.trim().is_empty() => say(it.text.clone()),
            Body::ToolCall(call) => say(format!("· {} {}", call.name, call.title)),
            _ => {}
        }
        self.state.apply(&Arc::new(event));
    }

    fn show(&self, name: &str, id: &SessionId, workspace: &Workspace, screen: &mut Screen) {
        let mut facts = vec![counted(self.steps, "step", "steps")];
        facts.extend((self.state.header.iter()).map(|(_, it)| it.route.model.clone()));
        facts.extend(total_text(&self.state.totals.session));
        screen.line(&[]);
        screen.line(&[
            (style::ACCENT, &format!("{name} {id}  ")),
            (style::PLAIN, &facts.join(" · ")),
        ]);
        for line in self.lines.iter().take(LINES) {
            screen.line(&[(style::PLAIN, "  "), (style::PLAIN, line)]);
        }
        if let Some(more @ 1..) = self.lines.len().checked_sub(LINES) {
            screen.line(&[(style::DIM, &format!("  … {more} more"))]);
        }
        for path in self.files.keys() {
            let path = workspace.display(path.as_ref());
            screen.line(&[(style::DIM, "  changed "), (style::PLAIN, &path)]);
        }
    }
}

/// How many events the two logs begin with in common, and the steps among them.
fn common(store: &dyn Store, a: &SessionId, b: &SessionId) -> Result<(Seq, u64)> {
    const RUN: usize = 1024;
    let (mut last, mut steps) = (0, 0);
    loop {
        let (start, mut run) = (last, Vec::new());
        store.scan(a, start, &mut |event| {
            run.push(event);
            run.len() < RUN
        })?;
        let mut run = run.into_iter();
        store.scan(b, start, &mut |event| {
            let same = run.next().as_ref() == Some(&event);
            last += Seq::from(same);
            steps += u64::from(same && matches!(event.body, Body::StepEnd(_)));
            same
        })?;
        if last - start < RUN as Seq {
            return Ok((last, steps));
        }
    }
}

pub fn compare(view: &View, a: &str, b: &str) -> Result<ExitCode> {
    let (store, workspace) = (view.get::<dyn Store>()?, view.get::<Workspace>()?);
    let ids = [store.resolve(a)?, store.resolve(b)?];
    let (at, steps) = common(&*store, &ids[0], &ids[1])?;
    let (a, b) = (
        Side::read(&*store, &ids[0], at)?,
        Side::read(&*store, &ids[1], at)?,
    );
    let mut screen = Screen::stdout();
    let parting = match at {
        0 => "The sessions have no past in common.".into(),
        _ if a.state.last_seq + b.state.last_seq == 0 => "The sessions are the same.".into(),
        _ => format!(
            "The sessions part after event {at}, with {} in common.",
            counted(steps as usize, "step", "steps")
        ),
    };
    screen.line(&[(style::BOLD, &parting)]);
    a.show("a", &ids[0], &workspace, &mut screen);
    b.show("b", &ids[1], &workspace, &mut screen);

    // A side that left a file alone has it as the other side found it.
    let mut versions = BTreeMap::new();
    for (path, write) in &a.files {
        versions.insert(path, [&write.after, &write.before]);
    }
    for (path, write) in &b.files {
        versions.entry(path).or_insert([&write.before; 2])[1] = &write.after;
    }
    for (path, [old, new]) in versions.into_iter().filter(|(_, [old, new])| old != new) {
        let content = |hash: &Option<String>| {
            let lost = || format!("the log has lost a version of {path}");
            let blob = |hash| store.blob(hash)?.with_context(lost);
            hash.as_deref().map(blob).transpose()
        };
        let name = workspace.display(path.as_ref());
        let unified = diff(&name, content(old)?.as_deref(), content(new)?.as_deref()).unified;
        screen.line(&[]);
        // Stored versions are exact, so they may hold keys.
        screen.diff(&mask_keys(view, unified), usize::MAX);
    }
    screen.finish()
}
