//! An open session: prompts go in, and each is answered once all that it caused has been sent.

use std::sync::Arc;

use agent_client_protocol::Result;
use belay_protocol::{InboxKind, TurnEnd, TurnReason};
use belay_seams::{Agent, Agents, CancellationToken, Show, list_commands, submit_with};
use belay_session::display;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use crate::feed::{Feed, Flush, Outbox};
use crate::folder::Folder;
use crate::transcript::say;
use crate::{Link, acp, failed, prompt, settings};

pub struct Chat {
    pub id: acp::SessionId,
    pub agent: Arc<dyn Agent>,
    pub folder: Arc<Folder>,
    out: Outbox,
    flushes: mpsc::UnboundedSender<Flush>,
    /// Of the prompts since the last cancel.
    cancel: Mutex<CancellationToken>,
    /// Whatever holds the session, and so its lock.
    tasks: TaskTracker,
}

impl Chat {
    pub async fn open(
        agent: Arc<dyn Agent>,
        folder: Arc<Folder>,
        link: Link,
        notices: bool,
        replay: bool,
    ) -> Result<Arc<Self>> {
        let session = agent.session().clone();
        let id = acp::SessionId::from(session.id().0.clone());
        let out = Outbox {
            link,
            session: id.clone(),
        };
        let (last, events) = session.subscribe();
        let mut feed = Feed::new(session, folder.files.clone(), out.clone(), notices);
        if replay {
            let replay = tokio::task::spawn_blocking(move || feed.replay(last).map(|()| feed));
            feed = replay.await.map_err(failed)??;
        }
        let (flushes, asked) = mpsc::unbounded_channel();
        let tasks = TaskTracker::new();
        tasks.spawn(feed.run(events, asked));
        folder.files.used_by(&id);
        Ok(Arc::new(Self {
            id,
            agent,
            folder,
            out,
            flushes,
            cancel: Mutex::default(),
            tasks,
        }))
    }

    /// A cancel counts from this call on, also if the future has not begun.
    pub fn prompt(
        self: Arc<Self>,
        blocks: Vec<acp::ContentBlock>,
    ) -> impl Future<Output = Result<acp::StopReason>> + Send + 'static {
        let (cancel, tasks) = (self.cancel.lock().clone(), self.tasks.clone());
        tasks.track_future(async move { self.turn(blocks, cancel).await })
    }

    async fn turn(
        &self,
        blocks: Vec<acp::ContentBlock>,
        cancel: CancellationToken,
    ) -> Result<acp::StopReason> {
        let session = self.agent.session();
        self.folder.files.used_by(&self.id);
        let (message, images) = prompt::message(session, blocks)?;
        let before = session.state(|state| state.last_seq);
        let sent = submit_with(&self.agent, InboxKind::FollowUp, message, images);
        let show = cancel.run_until_cancelled(sent).await.transpose();
        let show = show.map_err(failed)?.flatten();
        let after = session.state(|state| state.last_seq);
        if cancel.is_cancelled() {
            self.agent.cancel();
        }
        self.agent.idle().await;
        // The client cannot see the inbox, and would get this message's answer to its next one.
        for queued in session.state(|state| state.inbox.clone()) {
            let own = queued.message.source.is_none() && (before + 1..=after).contains(&queued.id);
            if own && queued.kind == InboxKind::FollowUp {
                _ = self.agent.amend(queued.id, None);
            }
        }
        let end = self.flush().await.filter(|(seq, _)| *seq > before);
        match show {
            Some(Show::Session(other)) => self.out.send(say(&format!(
                "That goes on in session {other}. Open it from the editor's list of sessions."
            ))),
            Some(Show::Document(path)) => self.out.send(say(&format!("See {}", path.display()))),
            None => {}
        }
        if cancel.is_cancelled() {
            return Ok(acp::StopReason::Cancelled);
        }
        if let Some(failure) = session.failure() {
            let why = format!("the session has stopped, as its log cannot be written: {failure}");
            return Err(failed(why));
        }
        end.map_or(Ok(acp::StopReason::EndTurn), |(_, end)| stop_reason(&end))
    }

    /// Waits until all that is committed has been sent, and gives the latest end of a turn.
    async fn flush(&self) -> Option<(belay_protocol::Seq, TurnEnd)> {
        let (flush, done) = oneshot::channel();
        self.flushes.send(flush).ok()?;
        done.await.ok()?
    }

    pub async fn set(&self, option: &str, value: &str) -> Result<()> {
        settings::set(&self.agent, option, value).await?;
        self.flush().await;
        Ok(())
    }

    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancel.lock()).cancel();
        self.agent.cancel();
    }

    /// Commands may have to wait for servers, so a cancel or a close ends the wait.
    pub async fn announce_commands(self: Arc<Self>) {
        let (cancel, tasks) = (self.cancel.lock().clone(), self.tasks.clone());
        let announce = async move {
            let listed = cancel.run_until_cancelled(list_commands(self.agent.session()));
            let commands = listed.await?.into_iter().map(|command| {
                let choices = command.choices.into_iter().take(5).map(|it| it.value);
                let hint = acp::UnstructuredCommandInput::new(Vec::from_iter(choices).join(" | "));
                acp::AvailableCommand::new(command.name, command.description)
                    .input(acp::AvailableCommandInput::Unstructured(hint))
            });
            let update = acp::AvailableCommandsUpdate::new(commands.collect());
            self.out
                .send(acp::SessionUpdate::AvailableCommandsUpdate(update));
            Some(())
        };
        tasks.track_future(announce).await;
    }

    pub async fn close(&self) {
        self.cancel();
        if let Ok(agents) = self.folder.service::<dyn Agents>() {
            agents.close(self.agent.session().id()).await;
        }
        self.folder.files.left_by(&self.id);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// A blocked turn may make no more requests, and the transcript says why. ACP's `refusal` would tell
/// the client to drop the prompt and all after it, which stays in the conversation.
fn stop_reason(end: &TurnEnd) -> Result<acp::StopReason> {
    match end.reason {
        TurnReason::Completed => Ok(acp::StopReason::EndTurn),
        TurnReason::Blocked => Ok(acp::StopReason::MaxTurnRequests),
        TurnReason::Cancelled => Ok(acp::StopReason::Cancelled),
        TurnReason::MaxTokens => Ok(acp::StopReason::MaxTokens),
        TurnReason::Error | TurnReason::Interrupted => {
            Err(failed(display::turn_problem(end).unwrap_or_default()))
        }
    }
}
