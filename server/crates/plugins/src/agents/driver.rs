//! Starts a session's turns, one at a time, and sees to it that each is closed, whatever the loop does.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use belay_protocol::{Body, TurnEnd, TurnReason, TurnStart};
use belay_seams::*;
use parking_lot::Mutex;
use tokio::sync::watch;

pub struct Driver {
    this: Weak<Self>,
    session: Arc<Session>,
    control: Mutex<Control>,
    running: watch::Sender<bool>,
}

#[derive(Default)]
struct Control {
    /// The running turn's.
    cancel: Option<CancellationToken>,
    /// A wake came during the running turn, and no cancel after it.
    woken: bool,
    closed: bool,
}

impl Driver {
    pub fn new(session: Arc<Session>) -> Arc<Self> {
        let (control, running) = (Mutex::default(), watch::Sender::new(false));
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            session,
            control,
            running,
        })
    }

    pub async fn close(&self) {
        self.control.lock().closed = true;
        self.cancel();
        self.idle().await;
        for hook in self.session.view().all::<dyn Lifecycle>() {
            caught(hook.value.closing(&self.session)).await.ok();
        }
        self.session.close();
        self.session.scope().clear().await;
    }

    /// `turn/start` is logged here and not in the task, so that a cancel right after a wake finds its turn.
    fn start(&self, control: &mut Control) {
        let Some(this) = self.this.upgrade() else {
            return;
        };
        let cancel = control.cancel.insert(CancellationToken::new()).clone();
        control.woken = false;
        self.running.send_replace(true);
        self.session.stage_with(|state| {
            [TurnStart {
                turn: state.turns + 1,
            }
            .into()]
        });
        tokio::spawn(async move {
            let reason = this.turn(&cancel).await;
            let mut control = this.control.lock();
            let completed = reason == Some(TurnReason::Completed) && !cancel.is_cancelled();
            let go_on = reason.is_some() && !control.closed && (completed || control.woken);
            let wanted = this.session.state(|state| state.wants_turn()) || this.chore().is_some();
            if go_on && wanted {
                return this.start(&mut control);
            }
            control.cancel = None;
            this.running.send_replace(false);
        });
    }

    fn chore(&self) -> Option<Arc<dyn Chore>> {
        let view = self.session.view();
        let due = view
            .all::<dyn Chore>()
            .find(|chore| chore.value.due(&self.session))?;
        view.named(due.name)
    }

    /// How the turn ended, or `None` if the log could not be written.
    async fn turn(&self, cancel: &CancellationToken) -> Option<TurnReason> {
        let ended = caught(async {
            if let Some(chore) = self.chore() {
                let (session, cancel) = (self.session.clone(), cancel.clone());
                let cx = StepContext {
                    view: session.view(),
                    session,
                    cancel,
                };
                chore.run(&cx).await?;
                let reason = match cx.cancel.is_cancelled() {
                    true => TurnReason::Cancelled,
                    false => TurnReason::Completed,
                };
                return Ok(TurnEnd {
                    reason,
                    ..TurnEnd::default()
                });
            }
            let agent_loop = self.session.view().get::<dyn Loop>()?;
            agent_loop.turn(&self.session, cancel).await
        });
        let error = |message| TurnEnd {
            reason: TurnReason::Error,
            message: Some(message),
            ..TurnEnd::default()
        };
        let end = match ended.await {
            Ok(end) => end.unwrap_or_else(|failure| error(failure.to_string())),
            Err(panic) => error(format!("the loop failed: {panic}")),
        };
        let reason = end.reason;
        recover(&self.session, Some(end)).await.ok()?;
        self.session.sync().await.ok().map(|()| reason)
    }
}

#[async_trait]
impl Agent for Driver {
    fn session(&self) -> &Arc<Session> {
        &self.session
    }

    fn wake(&self) {
        let mut control = self.control.lock();
        control.woken = true;
        let owed = self
            .session
            .state(|state| state.wants_turn() || state.surface.awaits_answer());
        if (owed || self.chore().is_some()) && control.cancel.is_none() && !control.closed {
            self.start(&mut control);
        }
    }

    fn cancel(&self) {
        let mut control = self.control.lock();
        control.woken = false;
        control.cancel.iter().for_each(CancellationToken::cancel);
    }

    async fn idle(&self) {
        let _ = self.running.subscribe().wait_for(|running| !running).await;
    }
}

/// Closes whatever is open. The turn gets `end`, or without one counts as interrupted.
pub async fn recover(session: &Arc<Session>, end: Option<TurnEnd>) -> StoreResult<()> {
    let view = session.view();
    let (mut verdicts, mut known) = (HashMap::new(), HashMap::new());
    if end.is_none() {
        for hook in view.all::<dyn Lifecycle>() {
            let found = caught(hook.value.reopened(session)).await;
            known.extend(found.unwrap_or_default());
        }
    }
    for open in session
        .state(|state| state.calls.clone())
        .iter()
        .filter(|open| open.started)
    {
        if let Some(tool) = view.named::<dyn Tool>(&open.call.name)
            && let Ok(Some(verdict)) = caught(tool.recover(&view, open)).await
        {
            verdicts.insert(open.call.id.clone(), verdict);
        }
        let Some(seq) = open.seq else { continue };
        verdicts.extend(known.remove(&seq).map(|it| (open.call.id.clone(), it)));
        let cx = CallContext {
            session: session.clone(),
            view: view.clone(),
            cancel: CancellationToken::new(),
            seq,
            call: open.call.clone(),
        };
        for hook in view.all::<dyn Interrupted>() {
            caught(hook.value.interrupted(&cx)).await.ok();
        }
    }
    session.stage_with(|state| {
        let mut drafts = belay_session::repair(state, |open| verdicts.get(&open.call.id).cloned());
        if let (
            Some(Draft {
                body: Body::TurnEnd(logged),
                ..
            }),
            Some(end),
        ) = (drafts.last_mut(), end)
        {
            (logged.reason, logged.message) = (end.reason, end.message);
        }
        drafts
    });
    session.commit()
}
