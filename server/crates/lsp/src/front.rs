//! The one owner of the server's state. It takes inputs in the client's order, one at a time, and
//! never waits for the client or for a turn.

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;
use tower_lsp_server::gen_lsp_types::{
    CodeActionContext, CodeActionResponse, ExecuteCommandParams,
};
use tower_lsp_server::jsonrpc::{Request, Result};

use crate::folders::{Folder, Folders};
use crate::outbox::Outbox;
use crate::sessions::Sessions;
use crate::{Ending, Setup, approvals};

pub type Reply<T> = oneshot::Sender<Result<T>>;

pub enum Input {
    Initialize {
        folders: Vec<String>,
    },
    Folders {
        added: Vec<String>,
        removed: Vec<String>,
    },
    /// Answered through the outbox, which keeps the answer in its place among the events.
    Agent(Request),
    CodeActions(CodeActionContext, Reply<Vec<CodeActionResponse>>),
    Command(ExecuteCommandParams, Reply<()>),
    Shutdown(Reply<()>),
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
    pub folders: Folders,
    pub sessions: Sessions,
    pub outbox: Outbox,
    /// Reads of a log that run aside.
    pub reads: TaskTracker,
}

impl Front {
    pub fn new(setup: Setup, outbox: Outbox) -> Self {
        Self {
            phase: Phase::New,
            folders: Folders::new(setup),
            sessions: Sessions::new(outbox.clone()),
            outbox,
            reads: TaskTracker::new(),
        }
    }

    pub async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) -> Ending {
        loop {
            let input = tokio::select! {
                input = inputs.recv() => input.unwrap_or(Input::End),
                () = self.sessions.forward() => continue,
            };
            match input {
                Input::Initialize { folders } => {
                    self.phase = Phase::Running;
                    self.folders.start(&folders);
                }
                Input::Folders { added, removed } => {
                    let removed = self.folders.change(&added, &removed);
                    self.close(removed).await;
                }
                Input::Agent(request) => self.agent_method(request).await,
                Input::CodeActions(context, reply) => {
                    _ = reply.send(Ok(approvals::actions(&mut self.sessions, &context)));
                }
                Input::Command(command, reply) => {
                    let result = async { self.decide(approvals::decision(command)?).await };
                    _ = reply.send(result.await);
                }
                Input::Shutdown(reply) => {
                    self.phase = Phase::ShutDown;
                    self.close_all().await;
                    _ = reply.send(Ok(()));
                }
                Input::End => break,
            }
        }
        self.close_all().await;
        match self.phase {
            Phase::ShutDown => Ending::Orderly,
            _ => Ending::Abrupt,
        }
    }

    async fn close_all(&mut self) {
        let folders = self.folders.take_all();
        self.close(folders).await;
    }

    /// The client hears how each turn ended. Reads end before their store is unloaded.
    async fn close(&mut self, folders: Vec<Folder>) {
        futures::future::join_all(folders.iter().map(Folder::stop)).await;
        self.sessions.flush();
        self.reads.close();
        self.reads.wait().await;
        for folder in folders {
            folder.unload().await;
        }
    }
}
