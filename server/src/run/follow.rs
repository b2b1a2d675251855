//! Watches a running agent: shows its events, answers its approvals and passes on Ctrl-C.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use belay_protocol::*;
use belay_seams::{Agent, Events, Show, Store};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::approval::Approver;
use crate::args::Run;
use crate::exit;
use crate::render::{Screen, Transcript, style, turn_problem};

const FRAME: Duration = Duration::from_millis(100);

pub struct Follower<'a> {
    agent: &'a dyn Agent,
    events: Events,
    signals: [Signal; 3],
    json: bool,
    screen: Screen,
    transcript: Transcript,
    approver: Approver,
    /// How the last turn of this run ended.
    end: Option<TurnEnd>,
    cancelled: bool,
    /// A slash command is a prompt that starts no turn.
    prompted: bool,
}

impl<'a> Follower<'a> {
    /// Shows what opening the session has logged, such as repairs, and subscribes to the rest.
    pub fn new(agent: &'a dyn Agent, args: &Run) -> Result<Self> {
        let session = agent.session();
        let (last, events) = session.subscribe();
        let mut follower = Self {
            agent,
            events,
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ],
            json: args.json,
            screen: Screen::split(),
            transcript: Transcript::live(),
            approver: Approver::new(args),
            end: None,
            cancelled: false,
            prompted: args.prompt.is_some() || args.plan,
        };
        if last > session.loaded() && (args.json || args.resume.is_some()) {
            follower.catch_up(last)?;
        }
        Ok(follower)
    }

    fn catch_up(&mut self, last: Seq) -> Result<()> {
        let session = self.agent.session();
        let store = session.view().get::<dyn Store>()?;
        let mut missed = Vec::new();
        store.scan(session.id(), session.loaded(), &mut |event| {
            missed.extend((event.seq <= last).then_some(event));
            true
        })?;
        for event in missed {
            // A repaired call was made before the crash.
            if let (Body::ToolResult(_), Some(parent)) = (&event.body, event.parent)
                && let Some(made) = store.event(session.id(), parent)?
                && let Body::ToolCall(call) = &made.body
            {
                self.transcript.know(parent, call);
            }
            self.show(&event);
        }
        Ok(())
    }

    /// `start` gives the agent its work. It is watched too, since a slash command can take a whole turn.
    pub async fn follow(
        mut self,
        start: impl Future<Output = Result<Option<Show>>>,
    ) -> Result<ExitCode> {
        let started = self.watch(start).await;
        let next = match started {
            Ok(Some(Show::Session(id))) => Some(format!("Go on with: belay run --resume {id}")),
            Ok(Some(Show::Document(path))) => Some(format!("Written to {}", path.display())),
            Ok(None) => None,
            Err(error) => return self.screen.finish().and(Err(error)),
        };
        if self.cancelled {
            // The turn may have begun after the signal.
            self.agent.cancel();
        }
        let idle = self.agent.idle();
        self.watch(idle).await;
        if let Some(next) = next {
            self.screen.line(&[(style::PLAIN, &next)]);
        }
        self.conclude()
    }

    /// A signal cancels the turn but does not drop `work`, which may be half-way through a revert.
    async fn watch<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let mut frames = interval_at(Instant::now() + FRAME, FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let done = loop {
            self.screen.flush();
            if self.screen.is_closed() && !self.cancelled {
                self.cancel();
            }
            let spins = self.screen.is_terminal() && !self.json && !self.approver.is_asking();
            tokio::select! {
                biased;
                () = any(&mut self.signals) => {
                    // The second one does not wait for a tool that is slow to stop.
                    if self.cancelled {
                        let _ = self.screen.finish();
                        std::process::exit(exit::CANCELLED.into());
                    }
                    self.approver.withdraw(&mut self.screen);
                    self.cancel();
                }
                Some(event) = self.events.recv() => {
                    self.take(&event);
                    while let Ok(event) = self.events.try_recv() {
                        self.take(&event);
                    }
                }
                reply = self.approver.reply() => {
                    self.approver.take_reply(reply, self.agent.session(), &mut self.screen);
                }
                done = &mut work => break done,
                _ = frames.tick(), if spins => self.screen.spin(&self.transcript.status()),
            }
        };
        while let Ok(event) = self.events.try_recv() {
            self.take(&event);
        }
        done
    }

    fn cancel(&mut self) {
        self.cancelled = true;
        self.agent.cancel();
    }

    fn take(&mut self, event: &Event) {
        self.show(event);
        match &event.body {
            Body::ApprovalAsked(asked) if !self.cancelled => {
                let session = self.agent.session();
                self.approver
                    .ask(event.seq, asked, session, &mut self.screen);
                if self.approver.is_asking() {
                    self.transcript.asked_diff = asked.diff.clone();
                }
            }
            Body::TurnEnd(end) => self.end = Some(end.clone()),
            _ => {}
        }
    }

    fn show(&mut self, event: &Event) {
        match self.json {
            true => self.screen.json(event),
            false => self.transcript.show(event, &mut self.screen),
        }
    }

    fn conclude(mut self) -> Result<ExitCode> {
        let session = self.agent.session();
        let id = session.id();
        let reason = self.end.as_ref().map(|end| end.reason);
        let cancelled = reason.map_or(self.cancelled, |it| it == TurnReason::Cancelled);
        let unfinished = session.state(|state| state.turn.is_some() || state.wants_turn());
        if cancelled && !self.screen.is_closed() {
            let hint = format!("Cancelled. To go on: belay run --resume {id}");
            self.screen.line(&[(style::WARN, &hint)]);
        } else if reason.is_none() && !unfinished && !self.prompted {
            let hint = format!("Session {id} has nothing left to answer; give a prompt to go on.");
            self.screen.line(&[(style::DIM, &hint)]);
        }
        _ = self.screen.finish()?;
        if let Some(failure) = session.failure() {
            return Err(failure.into());
        }
        match self.end.as_ref().and_then(turn_problem) {
            _ if cancelled => Ok(exit::CANCELLED.into()),
            Some(problem) => bail!(problem),
            None if unfinished => bail!("the agent stopped early; try: belay run --resume {id}"),
            None if belay_plugins::goals::missed(session) => bail!("the goal is not met"),
            None => Ok(ExitCode::SUCCESS),
        }
    }
}

async fn any([interrupt, terminate, hangup]: &mut [Signal; 3]) {
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
}
