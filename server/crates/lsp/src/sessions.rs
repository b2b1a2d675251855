//! The sessions that the client is subscribed to, and the way of their events to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

use belay_protocol::{Body, Event, EventsParams, Seq, SessionId, method};
use belay_seams::{Agent, Events};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::mpsc::error::TryRecvError;

use crate::handle::Handle;
use crate::outbox::Outbox;

pub struct Subscription {
    pub agent: Arc<dyn Agent>,
    /// The last event that was sent, or that came before the subscription.
    pub last_seq: Seq,
    /// The chat file shows the session, so the client has no use for its events.
    quiet: bool,
    /// A job that closes the session has been queued.
    closing: bool,
    events: Events,
    batch: Vec<Arc<Event>>,
}

pub struct Sessions {
    open: BTreeMap<SessionId, Subscription>,
    /// For each session, the last of the jobs that could not be finished at once.
    lanes: BTreeMap<SessionId, Shared<BoxFuture<'static, ()>>>,
    outbox: Outbox,
    handle: Handle,
}

impl Sessions {
    pub fn new(outbox: Outbox, handle: Handle) -> Self {
        Self {
            open: BTreeMap::new(),
            lanes: BTreeMap::new(),
            outbox,
            handle,
        }
    }

    pub fn get(&self, id: &SessionId) -> Option<&Subscription> {
        self.open.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SessionId, &Subscription)> {
        self.open.iter()
    }

    /// A second subscription to a session is the first one.
    pub fn subscribe(&mut self, agent: Arc<dyn Agent>) -> &Subscription {
        let open = self.subscribe_quietly(agent);
        open.quiet = false;
        open
    }

    pub fn subscribe_quietly(&mut self, agent: Arc<dyn Agent>) -> &mut Subscription {
        self.open
            .entry(agent.session().id().clone())
            .or_insert_with(|| {
                let (last_seq, events) = agent.session().subscribe();
                Subscription {
                    agent,
                    last_seq,
                    quiet: true,
                    closing: false,
                    events,
                    batch: Vec::new(),
                }
            })
    }

    /// Runs `job` after the session's earlier jobs: at once as far as it need not wait, and else
    /// aside, so that a slow command holds up only the later messages of its own session.
    pub fn in_order(&mut self, id: &SessionId, job: impl Future<Output = ()> + Send + 'static) {
        let earlier = self.lanes.remove(id);
        let lane = async move {
            if let Some(earlier) = earlier {
                earlier.await;
            }
            job.await;
        };
        let lane = lane.boxed().shared();
        if lane.clone().now_or_never().is_none() {
            tokio::spawn(lane.clone());
            self.lanes.insert(id.clone(), lane);
        }
    }

    /// Like `in_order`, for the job that closes the session.
    pub fn close(&mut self, id: &SessionId, job: impl Future<Output = ()> + Send + 'static) {
        self.open
            .get_mut(id)
            .into_iter()
            .for_each(|open| open.closing = true);
        self.in_order(id, job);
    }

    /// Flushes, and lets a session that is closing finish, so that the caller can open it anew.
    pub async fn settle(&mut self, id: &SessionId) {
        if self.get(id).is_some_and(|open| open.closing)
            && let Some(lane) = self.lanes.remove(id)
        {
            lane.await;
        }
        self.flush();
    }

    /// Gives messages that are on their way a moment to reach the log before it closes.
    pub async fn finish_jobs(&mut self) {
        let lanes = futures::future::join_all(self.lanes.values().cloned());
        _ = tokio::time::timeout(std::time::Duration::from_secs(2), lanes).await;
    }

    /// Ends the running turn, and one that a message still on its way starts. False if not open.
    pub fn cancel(&mut self, id: &SessionId) -> bool {
        let Some(agent) = self.get(id).map(|open| open.agent.clone()) else {
            return false;
        };
        agent.cancel();
        self.in_order(id, async move { agent.cancel() });
        true
    }

    /// Waits for any session's next event, then flushes. Dropping the future loses nothing.
    pub async fn forward(&mut self) {
        std::future::poll_fn(|cx| {
            for open in self.open.values_mut() {
                if let Poll::Ready(event) = open.events.poll_recv(cx) {
                    open.batch.extend(event);
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await;
        self.flush();
    }

    /// Sends all that is committed by now, a batch for each session, and forgets closed sessions.
    pub fn flush(&mut self) {
        self.open.retain(|id, open| {
            let closed = loop {
                match open.events.try_recv() {
                    Ok(event) => open.batch.push(event),
                    Err(end) => break end == TryRecvError::Disconnected,
                }
            };
            if let Some(last) = open.batch.last() {
                open.last_seq = last.seq;
                let (session_id, events) = (id.clone(), std::mem::take(&mut open.batch));
                for event in &events {
                    if !matches!(event.body, Body::AssistantChunk(_) | Body::ToolOutput(_)) {
                        let (id, event) = (id.clone(), event.clone());
                        self.handle
                            .tell(move |front| front.event_logged(&id, &event));
                    }
                }
                if !open.quiet {
                    self.outbox
                        .notify(method::EVENTS, EventsParams { session_id, events });
                }
            }
            if closed && let Some(failure) = open.agent.session().failure() {
                let message =
                    format!("session {id} has stopped, as its log cannot be written: {failure}");
                self.outbox.show_error(&message);
            }
            !closed
        });
    }
}
