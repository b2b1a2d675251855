//! Going back in a session's log: forks, and the requests of earlier steps. Both only read the
//! session, so they need no lock on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::*;
use belay_session::{NO_PRESET, RequestBody, RequestCache};

use crate::{AgentError, AgentResult, Preset, Store, request_body};

/// How a fork is to differ from its parent.
#[derive(Default)]
pub struct Fork {
    /// By default, the parent's last event.
    pub at: Option<Seq>,
    pub preset: Option<String>,
    /// As in `session/set`.
    pub settings: BTreeMap<String, String>,
}

/// Where a fork begins.
pub struct Cut {
    /// The last event that it shares.
    pub at: Seq,
    /// What the user had said in the step that was cut off.
    pub unsent: Vec<String>,
}

impl Cut {
    /// The last place at or before `wanted` that lies in no step. It reads no further back than that.
    pub fn find(store: &dyn Store, id: &SessionId, wanted: Option<Seq>) -> AgentResult<Self> {
        let last = store.last_seq(id)?;
        let mut at = wanted.unwrap_or(last);
        if !(1..=last).contains(&at) {
            return Err(AgentError::Invalid(format!(
                "session {id} has events 1 to {last}, and no event {at}; `belay log {id} --json` numbers them"
            )));
        }
        let body = |seq| AgentResult::Ok(store.event(id, seq)?.map(|event| event.body));
        let (mut unsent, mut said, mut unread) = (Vec::new(), Vec::new(), at);
        'back: while unread > 0 {
            let (after, mut events) = (unread.saturating_sub(64), Vec::new());
            store.scan(id, after, &mut |event| {
                events.push(event);
                after + (events.len() as Seq) < unread
            })?;
            unread = after;
            for event in events.into_iter().rev() {
                match event.body {
                    Body::UserMessage(it) if it.source.is_none() => said.insert(0, it.text),
                    Body::StepStart(_) => (at, unsent) = (event.seq - 1, said.clone()),
                    // A turn without a whole step goes as well.
                    Body::TurnStart(_) => {
                        at = event.seq - 1;
                        break 'back;
                    }
                    Body::StepEnd(_) | Body::TurnEnd(_) | Body::SessionFork(_) => break 'back,
                    _ => {}
                }
            }
        }
        while let Some(Body::InboxAdd(add)) = body(at)?
            && add.message.source.is_none()
        {
            at -= 1;
        }
        // A turn's last step takes the turn's end with it.
        if let (Some(Body::StepEnd(_)), Some(Body::TurnEnd(_))) = (body(at)?, body(at + 1)?) {
            at += 1;
        }
        Ok(Self { at, unsent })
    }
}

impl Fork {
    /// Makes the new session, and opens neither it nor `from`.
    pub fn of(mut self, view: &View, from: &SessionId) -> AgentResult<(SessionId, Cut)> {
        if let Some(name) = self.preset.as_deref().filter(|name| *name != NO_PRESET) {
            for (key, value) in Preset::named(view, name)?.settings.clone() {
                self.settings.entry(key).or_insert(value);
            }
        }
        let store = view.get::<dyn Store>()?;
        let cut = Cut::find(&*store, from, self.at)?;
        let (at, preset) = (cut.at, self.preset);
        let mut text = format!("Forked from session {from} after event {at}.");
        for message in &cut.unsent {
            text += &format!("\nThere you went on with: {message}");
        }
        let start = SessionFork {
            from: from.clone(),
            at,
            preset,
        };
        let mut first: Vec<Body> = vec![start.into()];
        let settings = self.settings.into_iter();
        first.extend(settings.map(|(key, value)| SessionSet { key, value }.into()));
        let plugin = "forks".into();
        first.push(Notice { plugin, text }.into());
        if let Ok(redactor) = view.get::<dyn crate::Redactor>() {
            first.iter_mut().for_each(|body| redactor.redact(body));
        }
        Ok((store.fork(from, at, first)?, cut))
    }
}

/// The body that a step sent, rebuilt from the log.
pub fn step_request(view: &View, id: &SessionId, step: u64) -> AgentResult<RequestBody> {
    let store = view.get::<dyn Store>()?;
    let earlier = crate::snapshot::restore(&*store, id, step.saturating_sub(1), |_| Some(()));
    let (mut state, ()) = earlier.unwrap_or_default();
    // A retry may follow a compaction, so each attempt has a state of its own. The last one counts.
    let mut attempt = None;
    store.scan(id, state.last_seq, &mut |event| {
        if let Body::RequestStart(start) = &event.body
            && state.steps == step
        {
            attempt = Some((state.clone(), start.clone()));
        }
        state.apply(&Arc::new(event));
        step == 0 || state.steps <= step
    })?;
    let Some((state, logged)) = attempt else {
        return Err(AgentError::Invalid(match state.steps {
            0 => format!("session {id} has no steps yet"),
            steps if (1..=steps).contains(&step) => format!("step {step} sent no request"),
            steps => format!("session {id} has steps 1 to {steps}, and no step {step}"),
        }));
    };
    let body = request_body(view, &state, &mut RequestCache::default())?;
    as_logged(&format!("step {step}'s request"), body, &logged)
}

/// `body`, if it is the one that was sent.
pub fn as_logged(name: &str, body: RequestBody, logged: &RequestStart) -> AgentResult<RequestBody> {
    if body.start.hash == logged.hash {
        return Ok(body);
    }
    Err(AgentError::Store(crate::StoreError::Failed(format!(
        "{name} cannot be rebuilt: encoder {} sent {} bytes with hash {}, and \
         encoder {} now gives {}; use the version of belay that ran the session",
        logged.encoder, logged.bytes, logged.hash, body.start.encoder, body.start.hash,
    ))))
}
