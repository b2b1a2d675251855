//! Each folder's chat: the session that the user's commands go to and, for a client that does not
//! render events itself, the file that shows it.

mod ask;
mod block;
mod commands;
mod draft;
mod layout;
mod navigate;
mod progress;
mod reconcile;
mod strays;
mod transcript;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::Scope;
use belay_protocol::{Body, Event, SessionId, SessionRef, Status};
use belay_seams::{Agent, Agents, Store, StoreError, Workspace};
use tokio_util::task::AbortOnDropHandle;
use tower_lsp_server::jsonrpc::Result;

pub use ask::ASK;
pub use commands::{CANCEL, OPEN, SEND, STEER};
pub use navigate::Pending;

use crate::documents::DocumentEvent;
use crate::folders::service;
use crate::front::Front;
use crate::{failed, uri};
use layout::Layout;
use transcript::{Line, Transcript};

pub const FILE: &str = "chat.belay";
/// Beside the chat file. It holds the id of the session that the chat returns to.
const BOOKMARK: &str = "chat.session";
/// How many events are read to show a stored session.
const TAIL: u64 = 4000;

/// By the path of their files.
#[derive(Default)]
pub struct Chats {
    all: BTreeMap<PathBuf, Chat>,
    /// The one that was used last, which commands without a place go to.
    current: Option<PathBuf>,
}

struct Chat {
    workspace: Arc<Workspace>,
    session: Option<SessionId>,
    /// Only while a client without a renderer follows the session.
    shown: Option<Shown>,
    /// The transcript as it was last drawn.
    page: Vec<Line>,
    draft: draft::Draft,
    strays: strays::Strays,
    pace: reconcile::Pace,
}

struct Shown {
    transcript: Transcript,
    /// Asked for when it is next drawn, as that may read files.
    status: Option<Status>,
    progress: progress::Progress,
    _following: AbortOnDropHandle<()>,
}

impl Front {
    fn layout(&self) -> Layout {
        match self.announced.name.eq_ignore_ascii_case("neovim") {
            true => Layout::DraftBelow,
            false => Layout::DraftAbove,
        }
    }

    /// Makes a folder's chat the current one, and returns its file.
    fn chat_in(&mut self, tree: &Scope) -> Result<PathBuf> {
        let workspace = service::<Workspace>(tree)?;
        let file = file_of(&workspace);
        self.chats.all.entry(file.clone()).or_insert_with(|| Chat {
            workspace,
            session: None,
            shown: None,
            page: Vec::new(),
            draft: Default::default(),
            strays: Default::default(),
            pace: Default::default(),
        });
        Ok(self.chats.current.insert(file).clone())
    }

    fn current_chat(&mut self) -> Result<PathBuf> {
        let current = self
            .chats
            .current
            .as_ref()
            .and_then(|file| self.chats.all.get(file));
        let tree = match current {
            Some(chat) => self.folders.containing(&chat.workspace.root),
            None => self.folders.named(None),
        };
        self.chat_in(&tree?)
    }

    fn chat(&mut self, file: &Path) -> &mut Chat {
        self.chats
            .all
            .get_mut(file)
            .expect("a chat is never forgotten")
    }

    fn chat_tree(&mut self, file: &Path) -> Result<Scope> {
        let root = self.chat(file).workspace.root.clone();
        self.folders.containing(&root)
    }

    /// A client with a renderer has turned to this session, so asking from code goes there.
    pub fn session_used(&mut self, agent: &dyn Agent) {
        let session = agent.session();
        if self.announced.agent
            && let Ok(file) = self.chat_in(session.scope())
        {
            self.chat(&file).session = Some(session.id().clone());
        }
    }

    /// The chat's session: the one it has, else the one it had last time, else a new one.
    async fn chat_agent(&mut self, file: &Path) -> Result<Arc<dyn Agent>> {
        self.sessions.flush();
        let known = self.chat(file).session.clone();
        if let Some(open) = known.as_ref().and_then(|id| self.sessions.get(id)) {
            return Ok(open.agent.clone());
        }
        let agents = service::<dyn Agents>(&self.chat_tree(file)?)?;
        let bookmark = || std::fs::read_to_string(file.with_file_name(BOOKMARK)).ok();
        let last = known.or_else(|| bookmark().map(|id| SessionId(id.trim().into())));
        let mut trouble = None;
        if let Some(id) = last.filter(|_| !self.announced.agent) {
            match agents.open(&id).await {
                Ok(agent) => return self.show_session(file, agent),
                Err(belay_seams::AgentError::Store(StoreError::UnknownSession(_))) => {}
                Err(error) => trouble = Some(format!("This is a new session, as {error}")),
            }
        }
        let created = agents
            .create(self.folders.setup.default_preset.clone())
            .await;
        let agent = self.show_session(file, created.map_err(failed)?)?;
        trouble.inspect(|trouble| self.chat_trouble(file, trouble));
        Ok(agent)
    }

    /// Turns a chat to a session.
    fn show_session(&mut self, file: &Path, agent: Arc<dyn Agent>) -> Result<Arc<dyn Agent>> {
        let id = agent.session().id().clone();
        let left = self.chat(file).session.replace(id.clone());
        if self.announced.agent {
            self.sessions.subscribe(agent.clone());
            return Ok(agent);
        }
        self.sessions.subscribe_quietly(agent.clone());
        let (last_seq, mut events) = agent.session().subscribe();
        let mut transcript = Transcript::after(last_seq.saturating_sub(TAIL));
        let store = service::<dyn Store>(agent.session().scope())?;
        let scanned = store.scan(&id, transcript.last_seq, &mut |event| {
            transcript.apply(&event);
            event.seq < last_seq
        });
        if let Err(error) = scanned {
            transcript.warn(&error.to_string());
        }
        let (handle, chat, session) = (self.handle.clone(), file.to_owned(), id.clone());
        let following = tokio::spawn(async move {
            let mut batch = Vec::new();
            while events.recv_many(&mut batch, usize::MAX).await > 0 {
                let (chat, session, batch) =
                    (chat.clone(), session.clone(), std::mem::take(&mut batch));
                handle.tell(move |front| front.chat_events(&chat, &session, &batch));
            }
        });
        self.chat(file).shown = Some(Shown {
            transcript,
            status: None,
            progress: Default::default(),
            _following: AbortOnDropHandle::new(following),
        });
        // Without the bookmark, the next start merely begins a new session.
        _ = std::fs::write(file.with_file_name(BOOKMARK), &id.0);
        if let Some(left) = left.filter(|left| *left != id) {
            self.close_when_idle(file, left);
        }
        self.chat_events(file, &id, &[]);
        Ok(agent)
    }

    /// Frees a session that the chat has left for other processes, unless the chat comes back.
    fn close_when_idle(&mut self, file: &Path, id: SessionId) {
        let Some(agent) = self.sessions.get(&id).map(|open| open.agent.clone()) else {
            return;
        };
        let (handle, file) = (self.handle.clone(), file.to_owned());
        tokio::spawn(async move {
            agent.idle().await;
            drop(agent);
            handle.tell(move |front| {
                if front.chat(&file).session.as_ref() != Some(&id) {
                    _ = front.close_session(None, SessionRef { session_id: id });
                }
            });
        });
    }

    fn chat_events(&mut self, file: &Path, session: &SessionId, events: &[Arc<Event>]) {
        let chat = self.chat(file);
        let Some(shown) = chat
            .shown
            .as_mut()
            .filter(|_| chat.session.as_ref() == Some(session))
        else {
            return;
        };
        for event in events {
            if event.seq > shown.transcript.last_seq {
                shown.transcript.apply(event);
            }
            if matches!(event.body, Body::StepEnd(_) | Body::SessionSet(_)) {
                shown.status = None;
            }
        }
        self.report_progress(file);
        self.redraw(file);
    }

    /// In the chat if it is open, and else as a message.
    fn chat_trouble(&mut self, file: &Path, text: &str) {
        let open = self.documents.get(file).is_some();
        match self.chat(file).shown.as_mut().filter(|_| open) {
            Some(shown) => shown.transcript.warn(text),
            None => self.outbox.show_error(text),
        }
        self.redraw(file);
    }

    pub fn chat_document_changed(&mut self, path: &Path, event: &DocumentEvent) {
        if self.announced.agent || !path.ends_with(FILE) {
            return;
        }
        if let DocumentEvent::Opened = event {
            match self.adopt(path) {
                Ok(()) => {
                    let file = path.to_owned();
                    self.buffer_opened(path);
                    self.handle.start(move |front| {
                        Box::pin(async move {
                            match front.chat_agent(&file).await {
                                Ok(_) => front.redraw(&file),
                                Err(error) => front.outbox.show_error(&error.message),
                            }
                        })
                    });
                }
                Err(error) => return self.outbox.show_error(&error.message),
            }
        }
        if self.chats.all.contains_key(path) {
            self.draft_changed(path);
            self.redraw(path);
        }
    }

    /// Finds the folder of a chat file that the editor has opened, as it does again after a restart.
    fn adopt(&mut self, path: &Path) -> Result<()> {
        let roots = Vec::from_iter(self.folders.iter().map(|(root, _)| root.to_owned()));
        let mut trouble = failed("this chat belongs to a folder that is not open here");
        for root in roots {
            match self.folders.containing(&root) {
                Ok(tree) if file_of(&*service::<Workspace>(&tree)?) == path => {
                    return self.chat_in(&tree).map(drop);
                }
                Ok(_) => {}
                Err(error) => trouble = error,
            }
        }
        Err(trouble)
    }
}

fn file_of(workspace: &Workspace) -> PathBuf {
    uri::resolve(&workspace.state_dir().join(FILE))
}
