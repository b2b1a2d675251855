//! Where a session stands after its events so far.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use belay_protocol::*;
use serde::{Deserialize, Serialize};

use crate::{Ledger, Scale, Surface, Title, add_total, add_usage};

/// What the user calls a session without a preset.
pub const NO_PRESET: &str = "default";

/// A message that waits in the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub id: Seq,
    pub kind: InboxKind,
    pub message: UserMessage,
}

/// A call that has no result yet.
#[derive(Clone, Debug)]
pub struct OpenCall {
    pub call: Call,
    /// The `assistant/message` that made it, or else its parent.
    pub message: Seq,
    /// Its `tool/call`, once that is logged.
    pub seq: Option<Seq>,
    pub started: bool,
    pub writes: Vec<FsWrite>,
    /// Only for a call that is not the model's, and whose result stays off the surface.
    pub sub_title: Option<String>,
    /// What became of the calls that it made.
    pub sub_calls: Ledger,
}

impl OpenCall {
    fn new(call: Call, message: Seq) -> Self {
        Self {
            call,
            message,
            seq: None,
            started: false,
            writes: Vec::new(),
            sub_title: None,
            sub_calls: Ledger::default(),
        }
    }
}

/// What serde skips is an [`Outline`](crate::Outline)'s concern.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub last_seq: Seq,
    pub preset: Option<String>,
    /// Set in a subagent.
    pub parent: Option<SessionParent>,
    /// The latest `session/fork`, or 0.
    pub forked: Seq,
    /// What `session/set` has overridden.
    pub settings: BTreeMap<String, String>,
    pub inbox: Vec<Queued>,
    pub turns: u64,
    pub steps: u64,
    /// The last request and its answer, as the provider counted them.
    pub context_tokens: u64,
    pub totals: Totals,
    pub title: String,
    /// The `turn/start` and `step/start` that have no end yet.
    pub turn: Option<Seq>,
    pub step: Option<Seq>,
    /// The latest header, and the `seq` of its event.
    #[serde(skip)]
    pub header: Option<(Seq, Arc<RequestHeader>)>,
    /// In the model's order. A script's calls stand ahead of it.
    #[serde(skip)]
    pub calls: VecDeque<OpenCall>,
    /// The approvals that wait for a decision.
    #[serde(skip)]
    pub approvals: BTreeMap<Seq, Arc<Event>>,
    #[serde(skip)]
    pub surface: Surface,
    pub scale: Scale,
}

impl State {
    pub fn apply(&mut self, event: &Arc<Event>) {
        self.last_seq = event.seq;
        self.count(&event.body);
        if let Some(title) = Title::of(&event.body).filter(|it| it.set || self.title.is_empty()) {
            self.title = title.text;
        }
        self.scale.apply(&event.body, self.surface.size());
        match &event.body {
            Body::SessionStart(start) => self.preset = start.preset.clone(),
            Body::SessionFork(fork) => {
                if let Some(preset) = &fork.preset {
                    self.preset = (preset != NO_PRESET).then(|| preset.clone());
                }
                (self.forked, self.totals) = (event.seq, Totals::default());
                // What a plugin has yet to tell the model starts no turn, and is still true.
                self.inbox
                    .retain(|it| it.kind == InboxKind::Inject && it.message.source.is_some());
            }
            Body::SessionParent(parent) => self.parent = Some(parent.clone()),
            Body::SessionSet(set) => _ = self.settings.insert(set.key.clone(), set.value.clone()),
            Body::InboxAdd(InboxAdd { kind, message }) => {
                self.inbox.push(Queued {
                    id: event.seq,
                    kind: *kind,
                    message: message.clone(),
                });
            }
            Body::InboxEdit(edit) => {
                if let Some(queued) = self.inbox.iter_mut().find(|queued| queued.id == edit.id) {
                    queued.message.text = edit.text.clone();
                }
            }
            Body::InboxDrop(drop) => self.inbox.retain(|queued| queued.id != drop.id),
            Body::TurnStart(start) => (self.turns, self.turn) = (start.turn, Some(event.seq)),
            Body::TurnEnd(_) => self.turn = None,
            Body::StepStart(start) => (self.steps, self.step) = (start.step, Some(event.seq)),
            Body::StepEnd(end) => {
                self.step = None;
                if let Some(usage) = end.usage {
                    self.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
                }
            }
            Body::UserMessage(_) => {
                self.inbox.retain(|queued| Some(queued.id) != event.parent);
                self.surface.push(event);
            }
            Body::RequestHeader(header) => self.header = Some((event.seq, header.clone().into())),
            Body::AssistantMessage(message) => {
                let open = |call: &Call| OpenCall::new(call.clone(), event.seq);
                self.calls.extend(message.calls.iter().map(open));
                self.surface.push(event);
            }
            Body::ToolCall(call) if call.arguments.is_some() => self.open_sub_call(event, call),
            Body::ToolCall(call) => {
                if let Some(open) = self
                    .calls
                    .iter_mut()
                    .find(|open| open.call.id == call.call_id)
                {
                    open.seq = Some(event.seq);
                }
            }
            Body::ToolStart(_) => self
                .call_of(event)
                .into_iter()
                .for_each(|c| c.started = true),
            Body::FsWrite(write) => {
                self.call_of(event)
                    .into_iter()
                    .for_each(|call| call.writes.push(write.clone()));
            }
            Body::ToolResult(result) => {
                let at = self
                    .calls
                    .iter()
                    .position(|open| open.call.id == result.call_id);
                if let Some(closed) = at.and_then(|at| self.calls.remove(at)) {
                    let mut calls = self.calls.iter_mut();
                    let script = calls.find(|open| open.seq == Some(closed.message));
                    match (&closed.sub_title, script) {
                        (None, _) => self.surface.push(event),
                        (Some(title), Some(script)) => {
                            script.sub_calls.add(&closed.call.name, title, result)
                        }
                        (Some(_), None) => {}
                    }
                }
            }
            Body::ApprovalAsked(_) => _ = self.approvals.insert(event.seq, event.clone()),
            Body::ApprovalDecided(decided) => _ = self.approvals.remove(&decided.id),
            Body::SurfaceReplace(span) => {
                self.surface.replace(event, span, !self.calls.is_empty());
                self.context_tokens = self.tokens();
            }
            _ => {}
        }
    }

    /// What the next step takes from the inbox: all steers and injects, and then, if the step is
    /// the first of its turn, one follow-up.
    pub fn claim(&self, first_step: bool) -> Vec<Queued> {
        let is_follow_up = |queued: &&Queued| queued.kind == InboxKind::FollowUp;
        let follow_up = self.inbox.iter().find(is_follow_up).filter(|_| first_step);
        self.inbox
            .iter()
            .filter(|queued| !is_follow_up(queued))
            .chain(follow_up)
            .cloned()
            .collect()
    }

    /// Gives the calls of a new message the unique ids and plain names that every provider demands.
    pub fn name_calls(&self, calls: &mut [Call]) {
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let mut used = std::collections::HashSet::new();
        for (n, call) in calls.iter_mut().enumerate() {
            let mut tries = 0;
            while call.id.is_empty()
                || self.surface.has_call(&call.id)
                || !used.insert(call.id.clone())
            {
                call.id = format!("call_{}_{n}_{tries}", self.last_seq);
                tries += 1;
            }
            call.name = call
                .name
                .chars()
                .map(|c| if plain(c) { c } else { '_' })
                .take(64)
                .collect();
            if call.name.is_empty() {
                call.name = "unnamed".into();
            }
        }
    }

    /// An estimate of the next request's tokens under the latest header, in constant time.
    pub fn tokens(&self) -> u64 {
        self.scale.tokens(self.scale.header() + self.surface.size())
    }

    pub fn has_queued(&self, kind: InboxKind) -> bool {
        self.inbox.iter().any(|queued| queued.kind == kind)
    }

    /// Whether the inbox holds a message that starts a turn.
    pub fn wants_turn(&self) -> bool {
        self.has_queued(InboxKind::FollowUp) || self.has_queued(InboxKind::Steer)
    }

    fn count(&mut self, body: &Body) {
        let usage = match body {
            Body::TurnStart(_) => return self.totals.turn = Total::default(),
            Body::StepEnd(end) if end.usage.is_some() || end.status == TurnReason::Completed => {
                end.usage
            }
            Body::SideAnswer(side) if side.usage.is_some() => side.usage,
            // One that outlives its turn still counts against that turn's budget.
            Body::SubagentUsage(SubagentUsage { total }) => {
                self.totals.turn = add_total(self.totals.turn, *total);
                return self.totals.session = add_total(self.totals.session, *total);
            }
            _ => return,
        };
        self.totals.session = add_usage(self.totals.session, usage);
        if self.turn.is_some() {
            self.totals.turn = add_usage(self.totals.turn, usage);
        }
    }

    /// The open call whose `tool/call` is `seq`.
    pub fn open_call(&self, seq: Seq) -> Option<&OpenCall> {
        self.calls.iter().find(|open| open.seq == Some(seq))
    }

    fn open_sub_call(&mut self, event: &Event, call: &ToolCall) {
        let parent = event.parent.unwrap_or(0);
        let script = self.calls.iter().position(|open| open.seq == Some(parent));
        let made = Call {
            id: call.call_id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone().unwrap_or_default(),
        };
        let open = OpenCall {
            seq: Some(event.seq),
            sub_title: Some(call.title.clone()),
            ..OpenCall::new(made, parent)
        };
        self.calls.insert(script.unwrap_or(0), open);
    }

    fn call_of(&mut self, event: &Event) -> Option<&mut OpenCall> {
        self.calls
            .iter_mut()
            .find(|open| open.seq.is_some() && open.seq == event.parent)
    }
}
