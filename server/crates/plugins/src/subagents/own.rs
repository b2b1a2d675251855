//! A subagent that is a session of this belay. Its scope lies in its parent's, so whatever hides a tool
//! or judges a call there does so here too.

use std::collections::HashMap;
use std::sync::Arc;

use belay_protocol::*;
use belay_seams::*;
use belay_session::TITLE_KEY;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::account::{Account, call_line};
use super::copy::PrivateCopy;
use super::family::{Ending, Logged, Report};
use super::relay::ToUser;
use super::{Shared, link, merge, set, ties};
use crate::model::MODEL_KEY;
use crate::text::counted;

/// Each child holds a lock and a connection, and macOS allows a process 256 such files by default.
const OPEN_FILES: u64 = 4096;

pub struct Wanted {
    pub preset: Option<String>,
    pub fork: bool,
    pub copy: bool,
}

pub struct Own {
    agents: Arc<dyn Agents>,
    pub agent: Arc<dyn Agent>,
    copy: Option<PrivateCopy>,
    pub apart: bool,
}

impl Own {
    pub async fn create(
        shared: &Shared,
        cx: &CallContext,
        wanted: Wanted,
    ) -> Result<Self, ToolError> {
        let mut files = getrlimit(Resource::Nofile);
        if files.current.is_some_and(|it| it < OPEN_FILES) {
            files.current = Some(files.maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES));
            _ = setrlimit(Resource::Nofile, files);
        }
        let (agents, mut copy) = (cx.get::<dyn Agents>()?, None);
        if wanted.copy {
            copy = Some(PrivateCopy::make(shared, cx).await?);
        }
        let refusal = match session(&*agents, cx, wanted, copy.as_ref()).await {
            Ok(agent) => {
                // Its preset may have named a machine.
                let machine =
                    |it: &Session| Some(Arc::as_ptr(&it.view().get::<Elsewhere>().ok()?).addr());
                let apart = machine(agent.session()) != machine(&cx.session);
                if !apart || copy.is_none() {
                    return Ok(Self {
                        agents,
                        agent,
                        copy,
                        apart,
                    });
                }
                agents.close(agent.session().id()).await;
                ToolError::failed("That agent works on another machine. Leave `copy` out.")
            }
            Err(error) => ToolError::failed(error),
        };
        if let Some(copy) = copy {
            copy.remove().await;
        }
        Err(refusal)
    }

    pub async fn run(
        self,
        prompt: String,
        steers: mpsc::UnboundedReceiver<String>,
        user: ToUser,
    ) -> Ending {
        let (session, cx) = (self.agent.session(), &user.cx);
        let id = session.id().clone();
        set(session, TITLE_KEY, user.child.name.clone());
        let mut account = supervise(&*self.agent, prompt, steers, &user).await;
        ties::charge(session);
        let failure = session.failure().map(|it| it.to_string());
        self.agents.close(&id).await;
        account.add_descendants(&*cx.get::<dyn Store>()?, &id);

        let mut card = Card::default();
        let note = match self.copy {
            None => account.changes(&*cx.get::<Workspace>()?),
            Some(copy) if account.completed() => merge::merge(copy, &user, &mut card).await,
            Some(copy) => copy.abandon().await,
        };
        if !account.completed() {
            let (code, why) = match cx.cancel.is_cancelled() {
                true => (codes::CANCELLED, "it was cancelled".into()),
                false => (
                    codes::FAILED,
                    failure.or(account.problem()).unwrap_or_default(),
                ),
            };
            let (why, so_far) = (why.trim_end_matches('.'), account.so_far(&id, &note));
            let message = format!("The subagent did not finish: {why}.\n{so_far}");
            return Err(ToolError::new(code, message));
        }
        let calls = counted(account.calls, "call", "calls");
        card.summary = format!("{calls}{}, session {id}", card.summary);
        let silent = || "The subagent ended without a report.".into();
        Ok(Report {
            report: Some(account.said)
                .filter(|it| !it.is_empty())
                .unwrap_or_else(silent),
            session: Some(id),
            id: user.child.start.id,
            note,
            card,
        })
    }
}

async fn session(
    agents: &dyn Agents,
    cx: &CallContext,
    wanted: Wanted,
    copy: Option<&PrivateCopy>,
) -> AgentResult<Arc<dyn Agent>> {
    let parent = &cx.session;
    let (above, preset, model) = parent.state(|state| {
        let model = state.settings.get(MODEL_KEY).cloned();
        (state.parent.clone(), state.preset.clone(), model)
    });
    let (mut presets, original) = above
        .map(|it| (it.presets, it.original))
        .unwrap_or_default();
    presets.extend(preset);
    let copied = copy.map(|it| it.of.root.to_string_lossy().into());
    let link = SessionParent {
        presets,
        original: copied.or(original),
        ..link(cx)
    };
    // A fork has all that the parent's last request had, and not the answer with this call in it.
    let fork_at = match (wanted.fork, parent.fold(|it: &Logged| it.request)?) {
        (false, _) => None,
        (true, Some(request)) => Some(request - 1),
        (true, None) => Some(Cut::find(&*cx.view.get::<dyn Store>()?, parent.id(), None)?.at),
    };
    let named = |name: &String| Preset::named(&cx.view, name);
    let settings = wanted.preset.as_ref().map(named).transpose()?;
    let settings = settings.map(|it| it.settings.clone()).unwrap_or_default();
    let outer = copy.and_then(|it| it.scope.as_ref());
    let child = NewChild {
        parent: parent.clone(),
        link,
        outer: outer.unwrap_or(parent.scope()).clone(),
        preset: wanted.preset,
        fork_at,
    };
    let agent = agents.create_child(child).await?;
    if let Some(model) = model.filter(|_| !settings.contains_key(MODEL_KEY)) {
        set(agent.session(), MODEL_KEY, model);
    }
    ties::begin(agent.session(), settings);
    Ok(agent)
}

/// Runs the child until it is idle, and stands between it and the user.
async fn supervise(
    agent: &dyn Agent,
    prompt: String,
    mut steers: mpsc::UnboundedReceiver<String>,
    user: &ToUser,
) -> Account {
    let (child, cancel) = (agent.session(), &user.cx.cancel);
    let say = |kind, text| {
        let message = UserMessage {
            text,
            ..UserMessage::default()
        };
        // It fails only with the log, which the caller reports.
        _ = agent.send(kind, message);
    };
    _ = child.commit();
    let ((_, mut events), (_, mut above)) = (child.subscribe(), user.cx.session.subscribe());
    let mut cancelled = cancel.is_cancelled();
    if !cancelled {
        say(InboxKind::FollowUp, prompt);
    }
    let (mut account, mut asking) = (Account::default(), JoinSet::new());
    let mut questions = HashMap::new();
    loop {
        tokio::select! {
            biased;
            () = cancel.cancelled(), if !cancelled => {
                cancelled = true;
                agent.cancel();
            }
            Some(text) = steers.recv(), if !cancelled => say(InboxKind::Steer, text),
            Some(event) = events.recv() => {
                account.apply(&event);
                match &event.body {
                    Body::ToolCall(call) => user.progress(&call_line(call)),
                    Body::Notice(notice) => user.progress(&notice.text),
                    Body::ApprovalAsked(asked) => {
                        let mut user = user.clone();
                        user.cx.cancel = cancel.child_token();
                        questions.insert(event.seq, user.cx.cancel.clone().drop_guard());
                        asking.spawn(pass_on(user, child.clone(), event.seq, asked.clone()));
                    }
                    Body::ApprovalDecided(decided) => drop(questions.remove(&decided.id)),
                    _ => {}
                }
            }
            // Its jobs must not run on under rights that the parent has just lost.
            event = above.recv(), if !cancelled => match event.as_ref().map(|it| &it.body) {
                Some(Body::SessionSet(_)) => {
                    ties::inherit(child);
                    _ = child.commit();
                }
                Some(_) => {}
                // The parent's log has failed.
                None => cancel.cancel(),
            },
            () = agent.idle() => break,
        }
    }
    drop((steers, questions));
    asking.join_all().await;
    account
}

async fn pass_on(user: ToUser, child: Arc<Session>, id: Seq, asked: ApprovalAsked) {
    let (decision, message) = match user.ask(asked).await {
        Ok(decided) => (decided.decision, decided.message),
        Err(error) => (Decision::Reject, Some(error.message)),
    };
    // The child withdraws its own question when it is cancelled, and may have done so.
    if decision != Decision::Withdrawn {
        _ = child.decide(ApprovalDecided {
            id,
            decision,
            message,
        });
    }
}
