//! A recording read ahead of its replay: who makes each event, and what became of each call.

use std::collections::HashMap;
use std::sync::Arc;

use belay_protocol::*;
use belay_seams::codes;
use belay_session::PLAIN_UNTIL;

use super::faces_world;

/// Each may cost another run of the replay.
const MAX_RACES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The loop or a policy must make it again.
    Made,
    /// Input that the loop saw at once. It is fed as soon as the event before it is there.
    Early,
    /// It is fed only when the loop is about to log a later event.
    Late,
    /// Input that came just after a hook had looked. It is held back until the hooks have run.
    Missed,
    /// A crash or a fork broke the turn off ahead of it, and it helps to close that turn.
    Repair,
}

/// Indexes into the recording.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    pub asked: bool,
    pub started: bool,
    pub denied: bool,
    /// A post-execute hook changed the result.
    pub rewritten: bool,
    pub result: Option<usize>,
    /// The last thing that the scheduler did while the call's body ran.
    pub overlap: usize,
    /// The call is not the model's.
    pub sub: bool,
}

pub struct Score {
    pub events: Vec<Arc<Event>>,
    pub roles: Vec<Role>,
    /// By the `seq` of the `tool/call`.
    pub calls: HashMap<Seq, Fate>,
    /// The calls that are not the model's, by their parent. Each has the place of the event that
    /// was made last before it.
    pub scripts: HashMap<Seq, Vec<(usize, Call)>>,
}

/// Whether the recorded event stands, whatever the replay would log in its place.
pub fn is_aside(body: &Body) -> bool {
    match body {
        Body::SessionSet(set) => set.key != PLAIN_UNTIL,
        Body::PluginRecord(record) => !takes_wish(record),
        Body::Notice(_) => true,
        _ => false,
    }
}

/// Marks a slash command as taken up. Fed ahead of its time, it would withdraw the command.
fn takes_wish(record: &PluginRecord) -> bool {
    record.value.is_null() && ["compaction", "handoff"].contains(&&*record.plugin)
}

fn role(event: &Event) -> Role {
    let of_world = |source: &Option<String>| source.as_deref().is_some_and(faces_world);
    match &event.body {
        Body::PluginRecord(record) if takes_wish(record) => Role::Made,
        // The argument of a slash command.
        Body::PluginRecord(record) if record.value.is_string() => Role::Early,
        Body::PluginRecord(record) if record.plugin == crate::goals::CHECK => Role::Early,
        Body::PluginRecord(record) if record.plugin == crate::command_hooks::ID => Role::Early,
        Body::SessionSet(set) if set.key == belay_session::TITLE_KEY => Role::Late,
        Body::SessionSet(set) if set.key != PLAIN_UNTIL => Role::Early,
        Body::InboxEdit(_) | Body::ApprovalDecided(_) => Role::Early,
        Body::InboxDrop(_) | Body::SubagentUsage(_) => Role::Early,
        Body::SessionFork(_) => Role::Repair,
        Body::InboxAdd(add) if add.message.source.is_none() || of_world(&add.message.source) => {
            Role::Late
        }
        Body::UserMessage(message) if event.parent.is_none() && of_world(&message.source) => {
            Role::Late
        }
        Body::HookDecision(decision) if faces_world(&decision.plugin) => Role::Late,
        Body::SessionSet(_)
        | Body::InboxAdd(_)
        | Body::TurnStart(_)
        | Body::TurnEnd(_)
        | Body::StepStart(_)
        | Body::StepEnd(_)
        | Body::UserMessage(_)
        | Body::RequestHeader(_)
        | Body::RequestStart(_)
        | Body::RequestFailed(_)
        | Body::AssistantMessage(_)
        | Body::ToolCall(_)
        | Body::ApprovalAsked(_)
        | Body::ToolStart(_)
        | Body::ToolResult(_)
        | Body::HookDecision(_)
        | Body::SurfaceReplace(_)
        | Body::SideRequest(_)
        | Body::SideAnswer(_) => Role::Made,
        _ => Role::Late,
    }
}

fn repairs(body: &Body) -> bool {
    let verdicts = [
        codes::NOT_STARTED,
        codes::OUTCOME_UNKNOWN,
        codes::APPLIED,
        codes::NOT_APPLIED,
    ];
    match body {
        Body::StepEnd(end) => end.status == TurnReason::Interrupted,
        Body::ToolResult(result) => verdicts.contains(&result.code.as_deref().unwrap_or_default()),
        Body::ToolCall(call) => call.title.is_empty(),
        Body::ApprovalDecided(decided) => decided.decision == Decision::Withdrawn,
        _ => false,
    }
}

impl Score {
    /// The events at `missed` are taken to have come just too late for the hooks that read them.
    pub fn new(events: Vec<Arc<Event>>, missed: &[usize]) -> Self {
        let mut score = Self {
            roles: events.iter().map(|event| role(event)).collect(),
            events,
            calls: HashMap::new(),
            scripts: HashMap::new(),
        };
        missed.iter().for_each(|&at| score.roles[at] = Role::Missed);
        score.mark_turns();
        score.mark_unreached();
        score.follow_calls();
        score
    }

    fn mark_turns(&mut self) {
        // `since` is the last request: a message that came after it and is claimed was seen in time.
        let (mut in_turn, mut since, mut rejecting) = (false, 0, false);
        for (at, event) in self.events.iter().enumerate() {
            match &event.body {
                Body::TurnStart(_) => (in_turn, since) = (true, at),
                _ if !in_turn => self.roles[at] = Role::Late,
                Body::RequestStart(_) => since = at,
                Body::HookDecision(it) => {
                    rejecting = it.hook == "pre-step" && it.action == HookAction::Deny;
                }
                Body::UserMessage(_) | Body::InboxDrop(_) => {
                    if rejecting {
                        self.roles[at] = Role::Made;
                    }
                    if let Some(added) = event.parent.and_then(|seq| (seq as usize).checked_sub(1))
                        && (since..at).contains(&added)
                        && self.roles[added] == Role::Late
                    {
                        self.roles[added] = Role::Early;
                    }
                }
                Body::TurnEnd(end) => {
                    (in_turn, rejecting) = (false, false);
                    if end.reason == TurnReason::Interrupted {
                        let before = self.events[..at].iter().rev();
                        let length = before.take_while(|it| repairs(&it.body)).count();
                        self.roles[at - length..=at].fill(Role::Repair);
                    }
                }
                _ => {}
            }
        }
    }

    /// A turn that ended while it waited for another machine says nothing of the loop from there on.
    fn mark_unreached(&mut self) {
        let (mut unstepped, mut connecting) = (None, false);
        for (at, event) in self.events.iter().enumerate() {
            match &event.body {
                Body::TurnStart(_) => (unstepped, connecting) = (Some(at), false),
                Body::Notice(notice) if notice.plugin == "remote" => connecting = true,
                Body::StepStart(_) | Body::HookDecision(_) => {
                    (unstepped, connecting) = (None, false)
                }
                Body::TurnEnd(_) if connecting => match unstepped {
                    Some(start) => self.roles[start..=at].fill(Role::Late),
                    None => self.roles[at] = Role::Repair,
                },
                _ => {}
            }
        }
    }

    fn follow_calls(&mut self) {
        // `made` leaves out what a post-execute hook logs, which is part of the result after it.
        let (mut scheduled, mut made) = (0, 0);
        for (at, event) in self.events.iter().enumerate() {
            if self.roles[at] != Role::Made {
                continue;
            }
            let before = made;
            if !matches!(&event.body, Body::HookDecision(it) if it.hook == "post-execute") {
                made = at;
            }
            if let Body::ToolCall(call) = &event.body {
                let sub = call.arguments.is_some();
                self.calls.insert(
                    event.seq,
                    Fate {
                        sub,
                        ..Fate::default()
                    },
                );
                if let (Some(arguments), Some(parent)) = (call.arguments.clone(), event.parent) {
                    let (id, name) = (call.call_id.clone(), call.name.clone());
                    let call = Call {
                        id,
                        name,
                        arguments,
                    };
                    self.scripts.entry(parent).or_default().push((before, call));
                }
                scheduled = at;
            }
            let Some(fate) = event.parent.and_then(|seq| self.calls.get_mut(&seq)) else {
                continue;
            };
            match &event.body {
                // The tool's body asked this, and no body runs in a replay.
                Body::ApprovalAsked(_) if fate.started => {
                    (self.roles[at], made) = (Role::Late, before)
                }
                Body::HookDecision(it) if fate.started && it.action == HookAction::Deny => {
                    (self.roles[at], made) = (Role::Late, before)
                }
                Body::ApprovalAsked(_) => (fate.asked, scheduled) = (true, at),
                Body::ToolStart(_) => (fate.started, scheduled) = (true, at),
                Body::HookDecision(it) if it.action == HookAction::Deny => {
                    (fate.denied, scheduled) = (true, at);
                }
                Body::HookDecision(it) => fate.rewritten |= it.action == HookAction::Rewrite,
                // A script's calls end in any order, so each waits for its very place.
                Body::ToolResult(_) if fate.sub => (fate.result, fate.overlap) = (Some(at), before),
                Body::ToolResult(_) => (fate.result, fate.overlap) = (Some(at), scheduled),
                _ => {}
            }
        }
    }

    /// The first of the input from `at` on that the hooks missed.
    pub fn missed(&self, at: usize) -> Option<usize> {
        (at..self.next(at)).find(|&at| self.roles[at] == Role::Missed)
    }

    /// The first message from `at` on that the step which is next would have claimed and did not.
    /// So it, and all that follows it, came while the pre-step hooks ran.
    pub fn unclaimed(&self, at: usize, first_step: bool) -> Option<usize> {
        let next = self.next(at);
        let begins = match self.body(next)? {
            Body::HookDecision(it) => it.hook == "pre-step",
            body => matches!(body, Body::StepStart(_)),
        };
        let missed = |&at: &usize| match &self.events[at].body {
            Body::InboxAdd(add) if self.roles[at] == Role::Late => {
                first_step || add.kind != InboxKind::FollowUp
            }
            _ => false,
        };
        let claimed = |&at: &usize| match &self.events[at].body {
            Body::InboxAdd(_) => self.roles[at] == Role::Early,
            body => matches!(body, Body::InboxEdit(_) | Body::InboxDrop(_)),
        };
        let since = (at..next).rfind(claimed).map_or(at, |last| last + 1);
        (since..next).find(missed).filter(|_| begins)
    }

    /// The settings and slash commands that came between the last request and the event `at`, latest
    /// first. The log does not say whether a hook had already looked when each came.
    pub fn racing(&self, at: usize) -> Vec<usize> {
        let before = self.events.iter().enumerate().take(at).rev();
        let recent = before
            .take_while(|it| !matches!(it.1.body, Body::RequestStart(_) | Body::TurnStart(_)));
        let races = |(at, event): &(usize, &Arc<Event>)| match &event.body {
            Body::PluginRecord(record) => record.value.is_string(),
            body => matches!(body, Body::SessionSet(_)) && self.roles[*at] == Role::Early,
        };
        recent
            .filter(races)
            .map(|it| it.0)
            .take(MAX_RACES)
            .collect()
    }

    /// The first event from `at` on that is not fed.
    pub fn next(&self, at: usize) -> usize {
        let fed = |role: &&Role| matches!(role, Role::Early | Role::Late | Role::Missed);
        at + self.roles[at..].iter().take_while(fed).count()
    }

    pub fn body(&self, at: usize) -> Option<&Body> {
        self.events.get(at).map(|event| &event.body)
    }

    /// The events from `at` to the end of their turn.
    pub fn turn(&self, at: usize) -> impl Iterator<Item = &Body> {
        let mut over = false;
        let bodies = self.events[at..].iter().map(|event| &event.body);
        bodies
            .take_while(move |body| !std::mem::replace(&mut over, matches!(body, Body::TurnEnd(_))))
    }
}
