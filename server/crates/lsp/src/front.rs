//! The one owner of the server's state. It takes inputs in the client's order, one at a time, and
//! never waits for the client or for a turn.

use std::path::Path;

use belay_protocol::{Body, Event, SessionId};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;
use tower_lsp_server::Client;
use tower_lsp_server::jsonrpc::Request;
use tower_service::Service;

use crate::announced::Announced;
use crate::documents::{DocumentEvent, Documents};
use crate::folders::{Folder, Folders};
use crate::handle::Handle;
use crate::outbox::Outbox;
use crate::publisher::Published;
use crate::sessions::Sessions;
use crate::{Ending, Setup};

type Job = dyn for<'a> FnOnce(&'a mut Front) -> BoxFuture<'a, ()> + Send;

pub enum Input {
    Run(Box<Job>),
    /// Answered through the outbox, which keeps the answer in its place among the events.
    Agent(Request),
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    New,
    Running,
    ShutDown,
}

pub struct Front {
    pub phase: Phase,
    /// For requests to the client. Await them in a task of their own: an answer may never come.
    pub client: Client,
    pub announced: Announced,
    pub handle: Handle,
    pub documents: Documents,
    pub published: Published,
    pub chats: crate::chat::Chats,
    pub marks: crate::review::Marks,
    pub findings: crate::findings::Findings,
    pub attention: crate::approvals::Attention,
    pub folders: Folders,
    pub sessions: Sessions,
    pub outbox: Outbox,
    /// Reads of a log that run aside.
    pub reads: TaskTracker,
}

impl Front {
    pub fn new(setup: Setup, outbox: Outbox, client: Client, handle: Handle) -> Self {
        Self {
            phase: Phase::New,
            client,
            announced: Announced::default(),
            handle: handle.clone(),
            documents: Documents::default(),
            published: Published::default(),
            chats: Default::default(),
            marks: Default::default(),
            findings: Default::default(),
            attention: Default::default(),
            folders: Folders::new(setup),
            sessions: Sessions::new(outbox.clone(), handle),
            outbox,
            reads: TaskTracker::new(),
        }
    }

    pub async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) -> Ending {
        let mut offered = Vec::new();
        let config_changed = self.folders.setup.config_changed.clone();
        loop {
            let input = tokio::select! {
                input = inputs.recv() => input.unwrap_or(Input::End),
                () = self.sessions.forward() => continue,
                () = config_changed.notified() => Input::Run(Box::new(|front| {
                    Box::pin(async { front.check_config() })
                })),
            };
            match input {
                Input::Run(job) => job(&mut self).await,
                Input::Agent(request) => self.agent_method(request).await,
                Input::End => break,
            }
            self.offer_trust(&mut offered);
        }
        self.close_all().await;
        match self.phase {
            Phase::ShutDown => Ending::Orderly,
            _ => Ending::Abrupt,
        }
    }

    /// Runs after the mirror has taken a notification in, so on every keystroke.
    pub fn document_changed(&mut self, path: &Path, event: &DocumentEvent) {
        self.mark_stale(path);
        if let DocumentEvent::Opened = event {
            self.publish_again(path);
        }
        self.review_document(path, event);
        self.move_findings(path, event);
        self.attend(path, event);
        self.chat_document_changed(path, event);
        if self.folders.setup.config.is_config(path) {
            self.check_config();
        }
    }

    /// Runs for each event but streamed text, ahead of whatever the client sends on hearing of it.
    pub fn event_logged(&mut self, session: &SessionId, event: &Event) {
        self.review_event(session, event);
        match event.body {
            Body::TurnStart(_) => _ = self.watch_findings(session),
            Body::ApprovalAsked(_) | Body::ApprovalDecided(_) => self.draw_approvals(),
            _ => {}
        }
    }

    /// A request to the client, which is sent when a task awaits it. True if the answer is no error.
    pub fn request(
        &self,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = bool> + use<> {
        let mut client = self.client.clone();
        let request = Request::build(method)
            .id(client.next_request_id())
            .params(params);
        async move { matches!(client.call(request.finish()).await, Ok(Some(answer)) if answer.is_ok()) }
    }

    pub async fn close_all(&mut self) {
        self.folders.setup.buffers.detach();
        let folders = self.folders.take_all();
        self.close(folders).await;
    }

    /// The client hears how each turn ended. Reads end before their store is unloaded.
    pub async fn close(&mut self, folders: Vec<Folder>) {
        self.sessions.finish_jobs().await;
        futures::future::join_all(folders.iter().map(Folder::stop)).await;
        self.sessions.flush();
        self.reads.close();
        self.reads.wait().await;
        for folder in folders {
            folder.unload().await;
        }
    }
}
