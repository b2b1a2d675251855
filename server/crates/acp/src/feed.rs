//! A session's events on their way to the client, in order.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::Result;
use belay_protocol::{Body, Event, Seq, TurnEnd};
use belay_seams::{Events, Session, Store, status};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::cards::Cards;
use crate::folder::Files;
use crate::transcript::Transcript;
use crate::{Link, acp, failed, permission, settings};

/// Answered, with the latest end of a turn, when no event waits to be sent.
pub type Flush = oneshot::Sender<Option<(Seq, TurnEnd)>>;

#[derive(Clone)]
pub struct Outbox {
    pub link: Link,
    pub session: acp::SessionId,
}

impl Outbox {
    /// This fails only when the client has gone, which ends the server anyway.
    pub fn send(&self, update: acp::SessionUpdate) {
        let notification = acp::SessionNotification::new(self.session.clone(), update);
        _ = self.link.send_notification(notification);
    }
}

pub struct Feed {
    session: Arc<Session>,
    out: Outbox,
    transcript: Transcript,
    cards: Cards,
    /// Dropping one takes its request back.
    questions: HashMap<Seq, AbortOnDropHandle<()>>,
    end: Option<(Seq, TurnEnd)>,
    /// As the client last heard them.
    title: String,
    options: Vec<acp::SessionConfigOption>,
}

impl Feed {
    pub fn new(session: Arc<Session>, files: Arc<Files>, out: Outbox, notices: bool) -> Self {
        Self {
            transcript: Transcript::new(notices),
            cards: Cards::new(session.clone(), files),
            questions: HashMap::new(),
            end: None,
            title: String::new(),
            options: settings::options(&session),
            session,
            out,
        }
    }

    /// Sends the history through `last`. It blocks.
    pub fn replay(&mut self, last: Seq) -> Result<()> {
        let session = self.session.clone();
        let store = session.view().get::<dyn Store>().map_err(failed)?;
        let mut show = |event: Event| {
            if !matches!(event.body, Body::ToolOutput(_)) {
                self.show(&event, false);
            }
            event.seq < last
        };
        store.scan(session.id(), 0, &mut show).map_err(failed)?;
        self.usage();
        self.title();
        Ok(())
    }

    pub async fn run(mut self, mut events: Events, mut flushes: mpsc::UnboundedReceiver<Flush>) {
        // A session that a command began may be waiting already.
        for asked in self.session.state(|state| state.approvals.clone()).values() {
            self.ask(asked);
        }
        loop {
            tokio::select! {
                biased;
                event = events.recv() => match event {
                    Some(event) => self.live(&event),
                    None => return,
                },
                Some(flush) = flushes.recv() => drop(flush.send(self.end.clone())),
            }
        }
    }

    fn show(&mut self, event: &Event, live: bool) {
        let text = self.transcript.updates(event, live);
        for update in text.into_iter().chain(self.cards.updates(event)) {
            self.out.send(update);
        }
    }

    fn live(&mut self, event: &Event) {
        self.show(event, true);
        match &event.body {
            Body::ApprovalAsked(_) => self.ask(event),
            Body::ApprovalDecided(decided) => _ = self.questions.remove(&decided.id),
            Body::SessionSet(_) => {
                self.settings();
                self.title();
            }
            Body::StepEnd(_) => self.usage(),
            Body::TurnEnd(end) => {
                self.end = Some((event.seq, end.clone()));
                self.settings();
                self.title();
            }
            _ => {}
        }
    }

    fn ask(&mut self, event: &Event) {
        if let Body::ApprovalAsked(asked) = &event.body
            && !self.questions.contains_key(&event.seq)
        {
            let card = self.cards.question(event, asked);
            let (session, out) = (self.session.clone(), self.out.clone());
            let asking = permission::ask(session, out, event.seq, asked.clone(), card);
            let asking = AbortOnDropHandle::new(tokio::spawn(asking));
            self.questions.insert(event.seq, asking);
        }
    }

    fn settings(&mut self) {
        let options = settings::options(&self.session);
        if options == self.options {
            return;
        }
        self.options = options.clone();
        if let Some(modes) = settings::modes(&self.session) {
            let update = acp::CurrentModeUpdate::new(modes.current_mode_id);
            self.out.send(acp::SessionUpdate::CurrentModeUpdate(update));
        }
        let update = acp::ConfigOptionUpdate::new(options);
        self.out
            .send(acp::SessionUpdate::ConfigOptionUpdate(update));
    }

    fn title(&mut self) {
        let title = self.session.state(|state| state.title.clone());
        if title != self.title {
            self.title = title.clone();
            let update = acp::SessionInfoUpdate::new().title(title);
            self.out.send(acp::SessionUpdate::SessionInfoUpdate(update));
        }
    }

    fn usage(&self) {
        let status = status(&self.session);
        if let Some(window) = status.context_window {
            let cost = status.totals.session.cost;
            let update = acp::UsageUpdate::new(status.context_tokens, window)
                .cost(cost.map(|dollars| acp::Cost::new(dollars, "USD")));
            self.out.send(acp::SessionUpdate::UsageUpdate(update));
        }
    }
}
