//! An open session: the one way to append to its log and to hear of what was appended.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use belay_kernel::{Scope, View};
use belay_protocol::{Event, Seq, SessionId};
use belay_session::{Draft, State};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{Clock, Redactor, Store, StoreError, StoreResult, Writer};

seam!(FoldSpec => "fold");

/// State that a plugin derives from the log, and so has again after a restart.
pub trait Fold: Any + Send {
    fn apply(&mut self, event: &Event);
}

/// Register one for each [`Fold`], and it is built in the same pass that opens a session.
/// Snapshots keep it as JSON, so it derives `Serialize` and `Deserialize`, and its maps have text or
/// numbers for keys.
pub struct FoldSpec(TypeId, fn() -> Box<dyn Fold>);

impl FoldSpec {
    pub fn of<F: Fold + Default + serde::Serialize + serde::de::DeserializeOwned>() -> Arc<Self> {
        Arc::new(Self(TypeId::of::<F>(), || Box::new(F::default())))
    }
}

/// A recording that a session is held to. It alone says which events enter the log.
pub trait Tape: Send + Sync {
    /// The input that came before the next event.
    fn due(&self) -> Vec<Arc<Event>>;
    /// The place of a draft, and the events to log for it.
    fn play(&self, draft: Draft) -> (Seq, Vec<Arc<Event>>);
}

/// Committed events, in order. It closes when the session does, or when its log fails.
pub type Events = mpsc::UnboundedReceiver<Arc<Event>>;

pub struct Session {
    id: SessionId,
    scope: Scope,
    store: Arc<dyn Store>,
    writer: Arc<dyn Writer>,
    clock: Arc<dyn Clock>,
    loaded: Seq,
    log: Mutex<Log>,
    tape: OnceLock<Arc<dyn Tape>>,
    locals: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Log {
    state: State,
    folds: HashMap<TypeId, Box<dyn Fold>>,
    staged: Vec<Arc<Event>>,
    subscribers: Vec<mpsc::UnboundedSender<Arc<Event>>>,
    /// Once a write has failed nothing more is written, so the log has no gap.
    failure: Option<StoreError>,
}

impl Log {
    fn apply(&mut self, event: &Arc<Event>) {
        self.state.apply(event);
        self.folds.values_mut().for_each(|fold| fold.apply(event));
    }

    fn stage(&mut self, event: Arc<Event>) {
        self.apply(&event);
        self.staged.push(event);
    }

    fn fail(&mut self, error: StoreError) -> StoreError {
        self.subscribers.clear();
        self.failure.get_or_insert(error).clone()
    }
}

impl Session {
    /// Reads the session's events so far. `scope` is the session's own.
    pub fn load(
        id: SessionId,
        scope: Scope,
        store: Arc<dyn Store>,
        writer: Arc<dyn Writer>,
        clock: Arc<dyn Clock>,
    ) -> StoreResult<Self> {
        let folds = scope
            .view()
            .all::<FoldSpec>()
            .map(|f| (f.value.0, f.value.1()))
            .collect();
        let mut log = Log {
            folds,
            ..Log::default()
        };
        store.scan(&id, 0, &mut |event| {
            log.apply(&Arc::new(event));
            true
        })?;
        Ok(Self {
            id,
            scope,
            store,
            writer,
            clock,
            loaded: log.state.last_seq,
            log: Mutex::new(log),
            tape: OnceLock::new(),
            locals: Mutex::default(),
        })
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The last `seq` that the log had when it was opened, before any repair.
    pub fn loaded(&self) -> Seq {
        self.loaded
    }

    /// Holds the session to a recording from here on.
    pub fn play(&self, tape: Arc<dyn Tape>) {
        self.tape.get_or_init(|| tape);
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn view(&self) -> View {
        self.scope.view()
    }

    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// Reads the state, staged events included. `read` must not call back into the session.
    pub fn state<R>(&self, read: impl FnOnce(&State) -> R) -> R {
        read(&self.log.lock().state)
    }

    /// Reads a plugin's fold. One that was not registered when the session opened is built now.
    pub fn fold<F: Fold + Default, R>(&self, read: impl FnOnce(&F) -> R) -> StoreResult<R> {
        let mut log = self.log.lock();
        let known = log.folds.get(&TypeId::of::<F>());
        if let Some(fold) = known.and_then(|fold| (&**fold as &dyn Any).downcast_ref()) {
            return Ok(read(fold));
        }
        let mut fold = F::default();
        self.store.scan(&self.id, 0, &mut |event| {
            fold.apply(&event);
            true
        })?;
        log.staged.iter().for_each(|event| fold.apply(event));
        let result = read(&fold);
        log.folds.insert(TypeId::of::<F>(), Box::new(fold));
        Ok(result)
    }

    /// A plugin's value that lives as long as the session is open, such as a cache or a process.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut locals = self.locals.lock();
        let local = locals
            .entry(TypeId::of::<T>())
            .or_insert_with(|| Arc::new(T::default()));
        local
            .clone()
            .downcast()
            .expect("a local is kept under its own type")
    }

    /// Logs an event and shows it.
    pub fn append(&self, draft: impl Into<Draft>) -> StoreResult<Seq> {
        let seq = self.stage(draft);
        self.commit().map(|()| seq)
    }

    /// Gives an event its place, to be written with the next commit. Nobody is shown it until then.
    pub fn stage(&self, draft: impl Into<Draft>) -> Seq {
        let draft = draft.into();
        self.stage_with(|_| [draft])
    }

    /// Stages what `decide` makes of the state, with nothing in between. Returns the last `seq`.
    pub fn stage_with<I: IntoIterator<Item = Draft>>(
        &self,
        decide: impl FnOnce(&State) -> I,
    ) -> Seq {
        let redactor = self.view().get::<dyn Redactor>().ok();
        let mut log = self.log.lock();
        if let Some(tape) = self.tape.get() {
            tape.due().into_iter().for_each(|event| log.stage(event));
            let mut last = log.state.last_seq;
            for draft in decide(&log.state) {
                let (seq, events) = tape.play(draft);
                events.into_iter().for_each(|event| log.stage(event));
                last = seq;
            }
            return last;
        }
        for Draft { mut body, parent } in decide(&log.state) {
            if let Some(redactor) = &redactor {
                redactor.redact(&mut body);
            }
            let event = Arc::new(Event {
                seq: log.state.last_seq + 1,
                time: self.now(),
                body,
                parent,
            });
            log.stage(event);
        }
        log.state.last_seq
    }

    /// Writes the staged events in one transaction, and then shows them.
    pub fn commit(&self) -> StoreResult<()> {
        let mut log = self.log.lock();
        let events = std::mem::take(&mut log.staged);
        if let Some(failure) = &log.failure {
            return Err(failure.clone());
        }
        if !events.is_empty() {
            self.writer
                .commit(&events)
                .map_err(|error| log.fail(error))?;
            log.subscribers
                .retain(|to| events.iter().all(|event| to.send(event.clone()).is_ok()));
        }
        Ok(())
    }

    /// Commits, and starts a sync at once; the future ends when the disk has everything so far.
    pub fn sync(self: &Arc<Self>) -> impl Future<Output = StoreResult<()>> + use<> {
        let (session, writer) = (self.clone(), self.writer.clone());
        let syncing = self
            .commit()
            .map(|()| tokio::task::spawn_blocking(move || writer.sync()));
        async move {
            let synced = syncing?
                .await
                .unwrap_or_else(|e| Err(StoreError::Failed(e.to_string())));
            synced.map_err(|error| session.log.lock().fail(error))
        }
    }

    /// Why the log can no longer be written.
    pub fn failure(&self) -> Option<StoreError> {
        self.log.lock().failure.clone()
    }

    /// The last committed `seq`, and every event after it.
    pub fn subscribe(&self) -> (Seq, Events) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut log = self.log.lock();
        if log.failure.is_none() {
            log.subscribers.push(sender);
        }
        (log.state.last_seq - log.staged.len() as Seq, receiver)
    }

    /// Ends every subscription, and drops the plugins' locals.
    pub fn close(&self) {
        self.log.lock().subscribers.clear();
        let locals = std::mem::take(&mut *self.locals.lock());
        drop(locals);
    }
}
