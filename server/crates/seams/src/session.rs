//! An open session: the one way to append to its log and to hear of what was appended.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use belay_kernel::{Scope, View};
use belay_protocol::{Event, Seq, SessionId};
use belay_session::{Draft, State};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::fold::{Fold, FoldSpec, Folds};
use crate::snapshot::{self, SavedFolds, Snapshot};
use crate::{Clock, Redactor, Store, StoreError, StoreResult, Writer};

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
    parent: OnceLock<Arc<Session>>,
    locals: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Log {
    state: State,
    folds: Folds,
    /// The folds that snapshots hold.
    specs: Vec<FoldSpec>,
    /// The last event that a snapshot covers.
    saved: Seq,
    staged: Vec<Arc<Event>>,
    subscribers: Vec<mpsc::UnboundedSender<Arc<Event>>>,
    /// Once a write has failed nothing more is written, so the log has no gap.
    failure: Option<StoreError>,
}

impl Log {
    /// From the latest snapshot if that has all the folds, and else from the start.
    fn begin(store: &dyn Store, id: &SessionId, specs: Vec<FoldSpec>) -> Self {
        let restore = |saved: &SavedFolds| {
            let fold = |it: &FoldSpec| Some((it.id, (it.restore)(saved.get(it.name)?.get())?));
            specs.iter().map(fold).collect::<Option<Folds>>()
        };
        let (state, folds) = snapshot::restore(store, id, u64::MAX, restore).unwrap_or_else(|| {
            let folds = specs.iter().map(|it| (it.id, (it.new)()));
            (State::default(), folds.collect())
        });
        Self {
            saved: state.last_seq,
            state,
            folds,
            specs,
            ..Self::default()
        }
    }

    fn snapshot(&mut self) -> Option<Snapshot> {
        if !self.staged.is_empty() || self.failure.is_some() {
            return None;
        }
        Snapshot::of(&self.state, || {
            self.saved = self.state.last_seq;
            let json =
                |it: &FoldSpec| Some((it.name.into(), (it.save)(&**self.folds.get(&it.id)?)?));
            self.specs.iter().map(json).collect()
        })
    }

    fn due_snapshot(&mut self) -> Option<Snapshot> {
        let due = self.state.last_seq - self.saved >= snapshot::EVERY;
        due.then(|| self.snapshot())?
    }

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

/// The log is whole without it, so a failure stops nothing.
fn save(writer: &dyn Writer, snapshot: Option<Snapshot>) {
    if let Some(Err(error)) = snapshot.map(|it| writer.save(&it)) {
        tracing::warn!("cannot save a snapshot: {error}");
    }
}

impl Session {
    /// Reads the session's events so far, and saves the snapshots that they lack. `scope` is the session's own.
    pub fn load(
        id: SessionId,
        scope: Scope,
        store: Arc<dyn Store>,
        writer: Arc<dyn Writer>,
        clock: Arc<dyn Clock>,
    ) -> StoreResult<Self> {
        let specs = scope
            .view()
            .all::<FoldSpec>()
            .map(|it| **it.value)
            .collect();
        let mut log = Log::begin(&*store, &id, specs);
        store.scan(&id, log.saved, &mut |event| {
            log.apply(&Arc::new(event));
            save(&*writer, log.due_snapshot());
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
            parent: OnceLock::new(),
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

    pub fn work_for(&self, parent: Arc<Session>) {
        self.parent.get_or_init(|| parent);
    }

    /// The session whose call this one is working on. A subagent that was opened again has none.
    pub fn parent(&self) -> Option<&Arc<Session>> {
        self.parent.get()
    }

    /// Its [`parent`](Self::parent), that one's, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = &Arc<Session>> {
        std::iter::successors(self.parent(), |it| it.parent())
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
    /// Snapshots are written here, as a step syncs while it waits for the model.
    pub fn sync(self: &Arc<Self>) -> impl Future<Output = StoreResult<()>> + use<> {
        let (session, writer) = (self.clone(), self.writer.clone());
        let syncing = self.commit().map(|()| {
            let snapshot = self.log.lock().due_snapshot();
            tokio::task::spawn_blocking(move || {
                writer.sync().inspect(|()| save(&*writer, snapshot))
            })
        });
        async move {
            let synced = syncing?
                .await
                .unwrap_or_else(|e| Err(StoreError::Failed(e.to_string())));
            synced.map_err(|error| session.log.lock().fail(error))
        }
    }

    /// The state and the folds as they are, unless a call is open or an event is uncommitted.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.log.lock().snapshot()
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
