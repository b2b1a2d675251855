//! Keeps a replay in step with its recording, event for event, so that both have the same `seq`s.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use belay_protocol::*;
use belay_seams::*;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::compare::{self, Divergence};
use super::record::{Record, Walls};
use super::score::{Role, Score, is_aside};

pub struct Player {
    pub score: Score,
    pub now: Mutex<Now>,
    /// Changes with `now`.
    moved: watch::Sender<()>,
}

#[derive(Default)]
pub struct Now {
    /// How many events are played.
    pub at: usize,
    /// The turn has broken off or diverged, and whatever it still logs is dropped.
    pub halted: bool,
    pub divergence: Option<Divergence>,
    pub step: u64,
    /// The replay's id and the recorded one, which messages may quote.
    pub ids: (String, String),
    pub route: Option<Route>,
    pub models: Vec<(Route, ModelInfo)>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub rules: Vec<String>,
    pub walls: Walls,
    /// Absent while a turn is being started, when it cannot be cancelled yet.
    agent: Option<Arc<dyn Agent>>,
    cancelled: bool,
    /// How many events have been searched for facts about the machine.
    learned: usize,
    /// Input from here on is not due yet, as the loop did not see it at this point.
    held: Option<usize>,
}

impl Now {
    pub fn learn(&mut self, record: Record) {
        match record {
            Record::Model(route, info) => {
                self.models.retain(|(known, _)| *known != route);
                self.models.push((route, info));
            }
            Record::Links(links) => self.links = links,
            Record::Rules(rules) => self.rules = rules,
            Record::Sandbox(walls) => self.walls = walls,
            _ => {}
        }
    }

    pub fn cancel(&mut self) {
        self.cancelled = true;
        self.agent.iter().for_each(|agent| agent.cancel());
    }

    fn halt(&mut self) {
        (self.halted, self.held) = (true, None);
        self.cancel();
    }
}

impl Player {
    pub fn new(score: Score) -> Self {
        let (now, moved) = (Mutex::default(), watch::Sender::new(()));
        Self { score, now, moved }
    }

    /// Runs the turn that is next in the recording.
    pub async fn turn(&self, agent: &Arc<dyn Agent>) {
        let before = self.now.lock().at;
        agent.wake();
        if self.now.lock().at == before {
            return self.diverge("(no turn starts)\n".into());
        }
        {
            let mut now = self.now.lock();
            now.agent = Some(agent.clone());
            if now.cancelled {
                agent.cancel();
            }
        }
        agent.idle().await;
        let mut now = self.now.lock();
        (now.agent, now.cancelled, now.halted) = (None, false, false);
    }

    /// The next event that the replay must make.
    pub fn expected(&self) -> usize {
        self.score.next(self.now.lock().at)
    }

    /// Takes in the facts that policies read, also those that no call's plan came with.
    pub fn learn_until(&self, until: usize) {
        let mut now = self.now.lock();
        let since = std::mem::replace(&mut now.learned, until);
        let events = self.score.events.get(since..until).into_iter().flatten();
        let records = events.filter_map(|it| Record::of(&it.body));
        for record in records.filter(|it| !matches!(it, Record::Model(..))) {
            now.learn(record);
        }
    }

    /// Ends the replay: it did `instead` in place of the next event.
    pub fn diverge(&self, instead: String) {
        let at = self.expected();
        self.diverge_at(at, self.shown(at), instead);
    }

    pub fn diverge_at(&self, at: usize, recorded: String, replayed: String) {
        let mut now = self.now.lock();
        if !now.halted {
            now.divergence = Some(Divergence::new(
                at as Seq + 1,
                now.step,
                &recorded,
                &replayed,
            ));
            now.halt();
        }
        self.moved.send_replace(());
    }

    fn shown(&self, at: usize) -> String {
        self.score
            .body(at)
            .map_or_else(|| "(the end)\n".into(), compare::show)
    }

    /// Ends once the event `at` is played, or never will be.
    pub async fn past(&self, at: usize) {
        let mut moved = self.moved.subscribe();
        let over = |now: &Now| now.at > at || now.halted;
        while !over(&self.now.lock()) && moved.changed().await.is_ok() {}
    }

    fn advance(&self, now: &mut Now, to: usize, events: &mut Vec<Arc<Event>>) {
        for event in &self.score.events[now.at..to] {
            match &event.body {
                Body::StepStart(start) => now.step = start.step,
                Body::RequestHeader(header) => now.route = Some(header.route.clone()),
                _ => {}
            }
            events.push(event.clone());
        }
        now.at = to;
    }

    /// What happens to the loop between the event that it has just made and its next.
    fn follow(&self, now: &mut Now, made: &Body, events: &mut Vec<Arc<Event>>) {
        let (score, next) = (&self.score, self.score.next(now.at));
        if let Body::TurnEnd(_) = made {
            // The recording says when the next turn starts, and not the inbox.
            return now.cancel();
        }
        if score.roles.get(next) != Some(&Role::Made) {
            self.advance(now, next + score.turn(next).count(), events);
            return now.halt();
        }
        let unclaimed = score.unclaimed(now.at, matches!(made, Body::TurnStart(_)));
        let seen = (now.at..unclaimed.unwrap_or(next)).rfind(|&at| score.roles[at] == Role::Early);
        if let Some(last) = seen {
            self.advance(now, last + 1, events);
        }
        now.held = unclaimed.into_iter().chain(score.missed(now.at)).min();
        // A cancel is not an event, but shows in the first thing that it cut short.
        let cancelled = match &score.events[next].body {
            Body::StepEnd(end) => end.status == TurnReason::Cancelled,
            Body::TurnEnd(end) => end.reason == TurnReason::Cancelled,
            Body::SideAnswer(answer) => answer.finish == Finish::Cancelled,
            Body::AssistantMessage(_) => !matches!(made, Body::RequestStart(_)),
            _ => false,
        };
        if cancelled {
            now.cancel();
        }
    }
}

/// Feeds what had to wait for the step's claim, ahead of the hooks that saw it.
#[async_trait]
impl PreStep for Player {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let missed = self.score.missed(self.now.lock().at);
        self.now.lock().held = missed;
        step.session.stage_with(|_| []);
        Input::Keep
    }
}

/// Feeds the messages that hooks added just ahead of a request, before its body is made.
#[async_trait]
impl OnRequest for Player {
    async fn prepare(&self, step: &StepContext, _: &Route) -> AgentResult<()> {
        self.now.lock().held = None;
        step.session.stage_with(|_| []);
        Ok(())
    }
}

impl Tape for Player {
    fn due(&self) -> Vec<Arc<Event>> {
        let (mut now, mut events) = (self.now.lock(), Vec::new());
        if !now.halted {
            let next = now.held.unwrap_or_else(|| self.score.next(now.at));
            self.advance(&mut now, next, &mut events);
        }
        events
    }

    fn play(&self, draft: Draft) -> (Seq, Vec<Arc<Event>>) {
        let aside = is_aside(&draft.body);
        self.now.lock().held.take_if(|_| !aside);
        let mut events = self.due();
        let mut now = self.now.lock();
        let at = now.at;
        if now.halted || aside {
            return (at as Seq, events);
        }
        let replayed = compare::essence(draft.body, &now.ids);
        let recorded = self
            .score
            .body(at)
            .map(|it| compare::essence(it.clone(), &now.ids));
        if recorded.as_ref() == Some(&replayed) {
            self.advance(&mut now, at + 1, &mut events);
            self.follow(&mut now, &replayed, &mut events);
            self.moved.send_replace(());
        } else {
            drop(now);
            let recorded = recorded.map_or_else(|| self.shown(at), |it| compare::show(&it));
            self.diverge_at(at, recorded, compare::show(&replayed));
        }
        (at as Seq + 1, events)
    }
}
