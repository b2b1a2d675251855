//! One job: the task that reads it, and who hears of its end.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use belay_protocol::{Body, InboxKind, Seq, TurnReason};
use belay_seams::*;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use super::unread::Unread;
use super::{JobsPlugin, Record};
use crate::capture::{Masker, keep_last};
use crate::events;
use crate::text::Escapes;

/// How much unread output goes with the news of a job's end.
const TAIL: usize = 2000;
const MAX_TITLE: usize = 80;
pub const OUTDATED: &str = "the permissions have changed since it started";

pub struct Start {
    pub title: String,
    pub terminal: bool,
    pub isolation: Isolation,
    /// What policy held commands to at that time, whether or not this one was let off.
    pub policy: Option<Confinement>,
    pub agent: Option<Weak<dyn Agent>>,
    pub wake: bool,
    /// Where the first read's output goes if it is long.
    pub spill: PathBuf,
}

pub struct Job {
    pub id: u64,
    pub start: Start,
    pub state: Mutex<State>,
    /// Fires after each change of `state`. Calls of the tool do not overlap, so at most one waits.
    pub changed: Notify,
    orders: mpsc::UnboundedSender<Order>,
}

pub struct State {
    pub unread: Unread,
    /// The exit, or why there is none.
    pub end: Option<Result<Exit, String>>,
    /// While a call waits: the output that it has yet to show. That call then tells of the end.
    pub watched: Option<String>,
    /// Why something other than the model killed it.
    stopped: Option<&'static str>,
    /// The message in the inbox that tells of the end.
    news: Option<Seq>,
}

enum Order {
    Write(Vec<u8>),
    CloseInput,
    Kill,
}

impl Job {
    pub fn run(
        session: &Arc<Session>,
        id: u64,
        process: Box<dyn Process>,
        start: Start,
    ) -> Arc<Self> {
        let (orders, received) = mpsc::unbounded_channel();
        let state = State {
            unread: Unread::new(start.spill.clone()),
            end: None,
            // The call that starts it waits first.
            watched: Some(String::new()),
            stopped: None,
            news: None,
        };
        let job = Arc::new(Self {
            id,
            start,
            state: Mutex::new(state),
            changed: Notify::new(),
            orders,
        });
        let events = session.subscribe().1;
        tokio::spawn(job.clone().pump(session.clone(), events, process, received));
        job
    }

    /// Safe to print anywhere.
    pub fn name(&self) -> String {
        let title = self.start.title.replace(char::is_control, " ");
        let end = title.floor_char_boundary(MAX_TITLE);
        let more = if end < title.len() { "…" } else { "" };
        format!("job {} ({}{more})", self.id, &title[..end])
    }

    pub fn runs(&self) -> bool {
        self.state.lock().end.is_none()
    }

    pub fn write(&self, input: Vec<u8>) {
        self.orders.send(Order::Write(input)).ok();
    }

    pub fn close_input(&self) {
        self.orders.send(Order::CloseInput).ok();
    }

    pub fn kill(&self, why: Option<&'static str>) {
        let mut state = self.state.lock();
        state.stopped = state.stopped.or(why);
        self.orders.send(Order::Kill).ok();
    }

    /// Whether it may have rights that a command would not get now.
    pub fn is_outdated(&self, session: &Session) -> bool {
        let confiner = session.view().get::<dyn Confiner>();
        let now = confiner.map(|confiner| confiner.confinement(session));
        !now.is_ok_and(|now| now.is_none() || now == self.start.policy)
    }

    /// Takes the news of the end out of the inbox, as the model is about to read it in a result.
    pub fn withdraw_news(&self) {
        if let Some((id, agent)) = self.state.lock().news.take().zip(self.agent()) {
            agent.amend(id, None).ok();
        }
    }

    fn agent(&self) -> Option<Arc<dyn Agent>> {
        self.start.agent.as_ref()?.upgrade()
    }

    async fn pump(
        self: Arc<Self>,
        session: Arc<Session>,
        mut events: Events,
        mut process: Box<dyn Process>,
        mut orders: mpsc::UnboundedReceiver<Order>,
    ) {
        // Escapes go first, as one inside a key would hide it from the mask.
        let (mut escapes, mut masker) =
            (Escapes::default(), Masker::new(session.view().get().ok()));
        // A turn that the user cancelled, or that hit a limit, is not for a job to resume.
        let mut halted = false;
        let end = loop {
            tokio::select! {
                // A session ends its subscriptions before its workers, so nothing is logged after that.
                biased;
                event = events.recv() => match event.as_ref().map(|event| &event.body) {
                    None => return,
                    Some(Body::TurnEnd(end)) => halted = end.reason != TurnReason::Completed,
                    Some(Body::TurnStart(_)) => halted = false,
                    Some(Body::SessionSet(_) | Body::StepStart(_)) if self.is_outdated(&session) => {
                        self.kill(Some(OUTDATED));
                    }
                    _ => {}
                },
                Some(order) = orders.recv() => match order {
                    Order::Write(input) => process.write(&input),
                    Order::CloseInput => process.close_stdin(),
                    Order::Kill => process.kill(),
                },
                event = process.next() => match event {
                    Ok(ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes)) => {
                        self.push(&masker.push(&escapes.strip(&bytes)));
                    }
                    Ok(ProcessEvent::Exited(exit)) => break Ok(exit),
                    Err(_) => break Err("its sandbox was rebuilt, or its worker died".to_owned()),
                },
            }
        };
        self.push(&masker.finish());
        self.end(&session, end, halted);
    }

    fn push(&self, text: &str) {
        if text.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        state.unread.push(text);
        if let Some(unshown) = &mut state.watched {
            *unshown += text;
            keep_last(unshown, 2 * TAIL);
        }
        self.changed.notify_one();
    }

    /// All under one lock, so that either a waiting call or the inbox tells the model, and not both.
    fn end(&self, session: &Session, end: Result<Exit, String>, halted: bool) {
        let mut state = self.state.lock();
        let end = state.stopped.map_or(end, |why| Err(why.into()));
        let how = end.as_ref().map_or_else(String::clone, Exit::to_string);
        state.end = Some(end);
        self.changed.notify_one();
        session.stage(Record::Ended(self.id));
        if state.watched.is_some() {
            return;
        }
        let text = format!("J{} has ended: {how}.", &self.name()[1..]);
        let message = events::message::<JobsPlugin>(match state.unread.tail(TAIL) {
            (tail, _) if tail.is_empty() => text.clone(),
            (tail, false) => format!("{text} Its unread output:\n{tail}"),
            (tail, true) => {
                format!("{text} The end of its unread output (`job` has more):\n{tail}")
            }
        });
        session.append(events::notice::<JobsPlugin>(text)).ok();
        let heard = self.start.wake || session.state(|state| state.turn.is_some());
        let kind = match heard && !halted && state.stopped.is_none() {
            true => InboxKind::Steer,
            false => InboxKind::Inject,
        };
        state.news = self
            .agent()
            .and_then(|agent| agent.send(kind, message).ok());
    }
}
