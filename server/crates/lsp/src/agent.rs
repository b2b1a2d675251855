//! The `agent/*` methods.

use std::sync::Arc;

use belay_protocol::*;
use belay_seams::{Agent, Agents, FileFinder, Show, Store, list_commands, status};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Id, Request, Result};

use crate::folders::service;
use crate::front::{Front, Phase};
use crate::{failed, typed};

impl Front {
    pub async fn agent_method(&mut self, request: Request) {
        let (name, id, params) = request.into_parts();
        let params = params
            .filter(|params| !params.is_null())
            .unwrap_or(json!({}));
        if let Err(mut error) = self.dispatch(&name, id.clone(), params).await {
            if id.is_none() {
                error.message = format!("{name} failed: {}", error.message).into();
            }
            self.outbox.answer(id, Err::<(), _>(error));
        }
    }

    /// Answers, unless it returns an error.
    async fn dispatch(&mut self, name: &str, id: Option<Id>, params: Value) -> Result<()> {
        let refuse = |code, message: &'static str| {
            Err(Error {
                code,
                message: message.into(),
                data: None,
            })
        };
        match self.phase {
            Phase::New => return refuse(ErrorCode::from(-32002), "send `initialize` first"),
            Phase::ShutDown => return refuse(ErrorCode::InvalidRequest, "the server is shut down"),
            Phase::Running => {}
        }
        match name {
            method::NEW_SESSION => return self.new_session(id, parse(params)?).await,
            method::OPEN_SESSION => return self.open_session(id, parse(params)?).await,
            method::LIST_SESSIONS => return self.list_sessions(id, parse(params)?),
            method::READ_EVENTS => return self.read_events(id, parse(params)?),
            method::CLOSE_SESSION => return self.close_session(id, parse(params)?),
            method::STATUS => return self.status(id, parse(params)?).await,
            method::LIST_COMMANDS => return self.list_commands(id, parse(params)?).await,
            method::FIND_FILES => return self.find_files(id, parse(params)?),
            method::FOLLOW_UP => return self.send(id, InboxKind::FollowUp, parse(params)?).await,
            method::STEER => return self.send(id, InboxKind::Steer, parse(params)?).await,
            method::INJECT => return self.send(id, InboxKind::Inject, parse(params)?).await,
            method::CANCEL => self.cancel(parse(params)?)?,
            method::DIFF | method::DOCUMENT | method::KEEP | method::REVERT => {
                return self.review_method(name, id, params);
            }
            method::DIAGNOSTICS => self.take_diagnostics(parse(params)?),
            method::DECIDE => self.decide(parse(params)?).await?,
            method::EDIT_QUEUED => self.edit_queued(parse(params)?).await?,
            _ => return refuse(ErrorCode::MethodNotFound, "there is no such method"),
        }
        self.outbox.answer(id, Ok(()));
        Ok(())
    }

    /// Opens the session and subscribes to it, if that is still to do.
    pub async fn agent(&mut self, id: &SessionId) -> Result<Arc<dyn Agent>> {
        // What a subscription still owes goes out ahead of any answer, and a failed one is let go.
        self.sessions.settle(id).await;
        if let Some(open) = self.sessions.get(id) {
            return Ok(open.agent.clone());
        }
        let agent = self.open_agent(id).await?;
        Ok(self.sessions.subscribe(agent).agent.clone())
    }

    pub async fn open_agent(&mut self, id: &SessionId) -> Result<Arc<dyn Agent>> {
        self.sessions.settle(id).await;
        let tree = self.folders.holding(id)?;
        let agent = service::<dyn Agents>(&tree)?
            .open(id)
            .await
            .map_err(failed)?;
        // Repair logs what a killed command changed before anyone can subscribe.
        let mut mark = |event: Event| {
            self.review_event(id, &event);
            matches!(event.body, Body::FsWrite(_) | Body::Notice(_))
        };
        service::<dyn Store>(&tree)?
            .scan(id, agent.session().loaded(), &mut mark)
            .map_err(failed)?;
        Ok(agent)
    }

    async fn new_session(&mut self, id: Option<Id>, params: NewSessionParams) -> Result<()> {
        let tree = self.folders.named(params.folder.as_deref())?;
        let (agents, store) = (service::<dyn Agents>(&tree)?, service::<dyn Store>(&tree)?);
        let preset = params.preset.or(self.folders.setup.default_preset.clone());
        let agent = agents.create(preset).await.map_err(failed)?;
        let session_id = agent.session().id().clone();
        self.session_used(&*agent);
        let last_seq = self.sessions.subscribe(agent).last_seq;
        let events = read(&*store, &session_id, 0, last_seq)?;
        let events = events.into_iter().map(Arc::new).collect();
        self.outbox.answer(
            id,
            Ok(SessionRef {
                session_id: session_id.clone(),
            }),
        );
        self.outbox
            .notify(method::EVENTS, EventsParams { session_id, events });
        Ok(())
    }

    async fn open_session(&mut self, id: Option<Id>, params: SessionRef) -> Result<()> {
        let agent = self.agent(&params.session_id).await?;
        self.session_used(&*agent);
        let last_seq = self.sessions.subscribe(agent).last_seq;
        self.outbox.answer(id, Ok(OpenSessionResult { last_seq }));
        Ok(())
    }

    fn list_sessions(&mut self, id: Option<Id>, params: ListSessionsParams) -> Result<()> {
        let store = service::<dyn Store>(&self.folders.named(params.folder.as_deref())?)?;
        let sessions = store.list().map_err(failed)?;
        self.outbox.answer(id, Ok(ListSessionsResult { sessions }));
        Ok(())
    }

    /// A long log is read aside, so that it holds up neither streams nor a cancel.
    fn read_events(&mut self, id: Option<Id>, params: ReadEventsParams) -> Result<()> {
        let store = service::<dyn Store>(&self.folders.holding(&params.session_id)?)?;
        let outbox = self.outbox.clone();
        self.reads.spawn_blocking(move || {
            let (mut after, mut limit) =
                (params.after.unwrap_or(0), params.limit.unwrap_or(u64::MAX));
            if let Some(last) = params.before.map(|before| before.saturating_sub(1)) {
                after = after.max(last.saturating_sub(limit));
                limit = last.saturating_sub(after);
            }
            let events = read(&*store, &params.session_id, after, limit);
            outbox.answer(id, events.map(|events| ReadEventsResult { events }));
        });
        Ok(())
    }

    pub fn close_session(&mut self, id: Option<Id>, params: SessionRef) -> Result<()> {
        let agents = service::<dyn Agents>(&self.folders.holding(&params.session_id)?)?;
        let handle = self.handle.clone();
        self.sessions.close(&params.session_id.clone(), async move {
            agents.close(&params.session_id).await;
            handle.tell(|front| {
                // The lock goes with the subscription.
                front.sessions.flush();
                front.outbox.answer(id, Ok(()));
            });
        });
        Ok(())
    }

    async fn status(&mut self, id: Option<Id>, params: SessionRef) -> Result<()> {
        let agent = self.agent(&params.session_id).await?;
        self.outbox.answer(id, Ok(status(agent.session())));
        Ok(())
    }

    async fn list_commands(&mut self, id: Option<Id>, params: SessionRef) -> Result<()> {
        let (agent, outbox) = (self.agent(&params.session_id).await?, self.outbox.clone());
        tokio::spawn(async move {
            let commands = list_commands(agent.session()).await;
            outbox.answer(id, Ok(ListCommandsResult { commands }));
        });
        Ok(())
    }

    fn find_files(&mut self, id: Option<Id>, params: FindFilesParams) -> Result<()> {
        let tree = match &params.session_id {
            Some(session) => self.folders.holding(session)?,
            None => self.folders.named(None)?,
        };
        let (finder, outbox) = (service::<dyn FileFinder>(&tree)?, self.outbox.clone());
        tokio::spawn(async move {
            let files = finder.find(&params.query).await.map_err(failed);
            outbox.answer(id, files.map(|files| FindFilesResult { files }));
        });
        Ok(())
    }

    async fn send(&mut self, id: Option<Id>, kind: InboxKind, params: MessageParams) -> Result<()> {
        let message = UserMessage {
            text: params.text,
            attachments: params.attachments.unwrap_or_default(),
            source: None,
        };
        let (agent, outbox) = (self.agent(&params.session_id).await?, self.outbox.clone());
        self.session_used(&*agent);
        let handle = self.handle.clone();
        self.sessions.in_order(&params.session_id, async move {
            let sent = typed::deliver(&agent, kind, message).await;
            let sent = sent.map(|show| match show {
                Some(Show::Session(session_id)) => {
                    outbox.notify(method::SWITCH_SESSION, SessionRef { session_id });
                }
                Some(Show::Document(path)) => handle.tell(|front| front.show_document(path)),
                None => {}
            });
            let name = match kind {
                InboxKind::FollowUp => method::FOLLOW_UP,
                InboxKind::Steer => method::STEER,
                InboxKind::Inject => method::INJECT,
            };
            let failure = |error| failed(format!("{name} failed: {error}"));
            outbox.answer(id, sent.map_err(failure));
        });
        Ok(())
    }

    /// A session that is not open has no turn here, and is not locked for the sake of a cancel.
    fn cancel(&mut self, params: SessionRef) -> Result<()> {
        if !self.sessions.cancel(&params.session_id) {
            self.folders.holding(&params.session_id)?;
        }
        Ok(())
    }

    pub async fn decide(&mut self, params: DecideParams) -> Result<()> {
        let DecideParams {
            session_id,
            id,
            decision,
            message,
        } = params;
        if decision == Decision::Withdrawn {
            return Err(Error::invalid_params(
                "decide `once`, `session`, `always` or `reject`",
            ));
        }
        let agent = self.agent(&session_id).await?;
        agent
            .session()
            .decide(ApprovalDecided {
                id,
                decision,
                message,
            })
            .map_err(failed)
    }

    async fn edit_queued(&mut self, params: EditQueuedParams) -> Result<()> {
        let agent = self.agent(&params.session_id).await?;
        agent.amend(params.id, params.text).map_err(failed)
    }
}

pub fn parse<P: DeserializeOwned>(params: Value) -> Result<P> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| Error::invalid_params(format!("invalid parameters: {error}")))
}

fn read(store: &dyn Store, id: &SessionId, after: Seq, limit: u64) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    if limit > 0 {
        let mut keep = |event| {
            events.push(event);
            (events.len() as u64) < limit
        };
        store.scan(id, after, &mut keep).map_err(failed)?;
    }
    Ok(events)
}
