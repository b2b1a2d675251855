//! The client's requests. Each is answered from a task of its own, so that none holds up a cancel.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::{Error, ErrorCode, Result};
use belay_protocol::{SessionId, SessionParent};
use belay_seams::{Agent, Agents, PARENT_META, Store};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::chat::Chat;
use crate::folder::{self, Folder, Servers, Setup};
use crate::{GRACE, Link, acp, failed, invalid, settings};

pub struct Front {
    setup: Setup,
    client: OnceLock<acp::ClientCapabilities>,
    /// A failure is not kept, so mending the configuration is enough.
    folders: Mutex<Vec<Arc<Folder>>>,
    chats: Mutex<HashMap<acp::SessionId, Arc<Chat>>>,
    /// Sessions and folders open and close one at a time.
    opening: tokio::sync::Mutex<()>,
}

fn json(response: impl Serialize) -> Result<Value> {
    serde_json::to_value(response).map_err(failed)
}

impl Front {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            client: OnceLock::new(),
            folders: Mutex::default(),
            chats: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
        }
    }

    /// Runs in the order of the client's messages, so a cancel finds the prompt ahead of it.
    pub fn request(self: &Arc<Self>, request: acp::ClientRequest, to: Responder, link: Link) {
        match request {
            acp::ClientRequest::InitializeRequest(request) => {
                _ = self.client.set(request.client_capabilities);
                _ = to.respond_with_result(json(capabilities()));
            }
            acp::ClientRequest::PromptRequest(request) => {
                let chat = self.chat(&request.session_id);
                let turn = chat.map(|chat| chat.prompt(request.prompt));
                tokio::spawn(async move {
                    let stop = async { json(acp::PromptResponse::new(turn?.await?)) };
                    _ = to.respond_with_result(stop.await);
                });
            }
            request => {
                let front = self.clone();
                tokio::spawn(async move {
                    let mut opened = None;
                    _ = to.respond_with_result(front.answer(request, &link, &mut opened).await);
                    // A client knows of a session only from the answer.
                    if let Some(chat) = opened {
                        chat.announce_commands().await;
                    }
                });
            }
        }
    }

    async fn answer(
        &self,
        request: acp::ClientRequest,
        link: &Link,
        opened: &mut Option<Arc<Chat>>,
    ) -> Result<Value> {
        use acp::ClientRequest::*;
        let mut parent = None;
        let (cwd, servers, known, replay) = match request {
            NewSessionRequest(it) => {
                parent = parent_in(it.meta)?;
                (it.cwd, it.mcp_servers, None, false)
            }
            LoadSessionRequest(it) => (it.cwd, it.mcp_servers, Some(it.session_id), true),
            ResumeSessionRequest(it) => (it.cwd, it.mcp_servers, Some(it.session_id), false),
            ListSessionsRequest(it) => {
                let _opening = self.opening.lock().await;
                return self.list(link, it.cwd.as_deref());
            }
            CloseSessionRequest(it) => {
                let _opening = self.opening.lock().await;
                self.chat(&it.session_id)?;
                self.close(&it.session_id).await;
                self.stop_unused().await;
                return json(acp::CloseSessionResponse::new());
            }
            SetSessionModeRequest(it) => {
                let chat = self.chat(&it.session_id)?;
                chat.set(settings::MODE, &it.mode_id.0).await?;
                return json(acp::SetSessionModeResponse::new());
            }
            SetSessionConfigOptionRequest(it) => {
                let chat = self.chat(&it.session_id)?;
                let acp::SessionConfigOptionValue::ValueId { value } = it.value else {
                    return Err(invalid("give one of the option's values"));
                };
                chat.set(&it.config_id.0, &value.0).await?;
                let options = settings::options(chat.agent.session());
                return json(acp::SetSessionConfigOptionResponse::new(options));
            }
            _ => return Err(Error::method_not_found()),
        };
        let _opening = self.opening.lock().await;
        let chat = async {
            let folder = self.folder(link, &cwd, Some(folder::servers(servers)))?;
            let agent = self.agent(&folder, known.as_ref(), parent).await?;
            let client = self.client.get().and_then(|it| it.session.as_ref());
            let notices = client.is_some_and(|it| it.notices.is_some());
            let chat = Chat::open(agent, folder, link.clone(), notices, replay).await?;
            self.chats.lock().insert(chat.id.clone(), chat.clone());
            Ok::<_, Error>(chat)
        };
        let chat = chat.await;
        // Its own folder if it failed, and the one that it has left if it moved.
        self.stop_unused().await;
        let chat = chat?;
        let session = opened.insert(chat.clone()).agent.session();
        let (modes, options) = (settings::modes(session), settings::options(session));
        match known {
            None => {
                let new = acp::NewSessionResponse::new(chat.id.clone());
                json(new.modes(modes).config_options(options))
            }
            // The answer to a resume has the same fields.
            Some(_) => json(
                acp::LoadSessionResponse::new()
                    .modes(modes)
                    .config_options(options),
            ),
        }
    }

    async fn agent(
        &self,
        folder: &Folder,
        id: Option<&acp::SessionId>,
        parent: Option<SessionParent>,
    ) -> Result<Arc<dyn Agent>> {
        let agents = folder.service::<dyn Agents>()?;
        let Some(id) = id else {
            return agents
                .create_for(parent, self.setup.preset.clone())
                .await
                .map_err(failed);
        };
        let found: SessionId = (folder.service::<dyn Store>()?.resolve(&id.0))
            .map_err(|why| Error::new(ErrorCode::RESOURCE_NOT_FOUND, why.to_string()))?;
        if found.0 != *id.0 {
            return Err(invalid(format!("give the session's whole id, `{found}`")));
        }
        // It may be open under other servers, and its lock has one holder.
        self.close(id).await;
        agents.open(&found).await.map_err(failed)
    }

    async fn close(&self, id: &acp::SessionId) {
        let chat = self.chats.lock().remove(id);
        if let Some(chat) = chat {
            chat.close().await;
        }
    }

    /// Sessions share a tree if they have the same folder and servers. `None` takes any servers.
    fn folder(&self, link: &Link, cwd: &Path, servers: Option<Servers>) -> Result<Arc<Folder>> {
        let early = || Error::new(ErrorCode::INVALID_REQUEST, "send `initialize` first");
        let offered = self.client.get().ok_or_else(early)?.fs.clone();
        let mut folders = self.folders.lock();
        let fits = |it: &&Arc<Folder>| {
            it.files.cwd == cwd && servers.as_ref().is_none_or(|given| *given == it.servers)
        };
        if let Some(folder) = folders.iter().find(fits) {
            return Ok(folder.clone());
        }
        let servers = servers.unwrap_or_default();
        let folder = Arc::new(Folder::build(&self.setup, link, offered, cwd, servers)?);
        folders.push(folder.clone());
        Ok(folder)
    }

    fn list(&self, link: &Link, cwd: Option<&Path>) -> Result<Value> {
        let cwd = cwd.unwrap_or(&self.setup.default_root);
        let store = self.folder(link, cwd, None)?.service::<dyn Store>()?;
        let sessions = store.list().map_err(failed)?.into_iter();
        // An editor begins a session whenever its panel opens, and most of those stay empty.
        let sessions = sessions.filter(|it| !it.title.is_empty()).map(|it| {
            let updated = jiff::Timestamp::from_millisecond(it.updated as i64).ok();
            acp::SessionInfo::new(it.id.0, cwd)
                .title(it.title)
                .updated_at(updated.map(|time| time.to_string()))
        });
        json(acp::ListSessionsResponse::new(sessions.collect()))
    }

    fn chat(&self, id: &acp::SessionId) -> Result<Arc<Chat>> {
        self.chats.lock().get(id).cloned().ok_or_else(|| {
            let why = format!("session `{}` is not open; send `session/load` first", id.0);
            Error::new(ErrorCode::RESOURCE_NOT_FOUND, why)
        })
    }

    pub fn cancel(&self, id: &acp::SessionId) {
        if let Ok(chat) = self.chat(id) {
            chat.cancel();
        }
    }

    pub async fn shutdown(&self) {
        let _opening = self.opening.lock().await;
        let chats = std::mem::take(&mut *self.chats.lock());
        chats.into_values().for_each(|chat| chat.cancel());
        self.stop_unused().await;
    }

    /// Takes down the trees in which no session is open, and with them their servers.
    async fn stop_unused(&self) {
        let used = Vec::from_iter(self.chats.lock().values().map(|it| it.folder.clone()));
        let is_unused = |folder: &mut Arc<Folder>| !used.iter().any(|it| Arc::ptr_eq(it, folder));
        let unused = Vec::from_iter(self.folders.lock().extract_if(.., is_unused));
        let stops = futures::future::join_all(unused.iter().map(|it| it.stop()));
        _ = tokio::time::timeout(GRACE, stops).await;
    }
}

/// A client that is a belay says which of its calls the session is to work for.
fn parent_in(meta: Option<acp::Meta>) -> Result<Option<SessionParent>> {
    let parent = meta.and_then(|mut it| it.remove(PARENT_META));
    let parent = parent.map(serde_json::from_value).transpose();
    parent.map_err(|why| invalid(format!("`_meta` has a bad `{PARENT_META}`: {why}")))
}

fn capabilities() -> acp::InitializeResponse {
    let prompts = acp::PromptCapabilities::new()
        .image(true)
        .embedded_context(true);
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new());
    let all = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(prompts)
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(all)
        .agent_info(acp::Implementation::new("belay", env!("CARGO_PKG_VERSION")))
}
