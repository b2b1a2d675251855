//! Where a session has worked. It is logged, since the same path names different files on two machines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use belay_kernel::{Plugin, Scope};
use belay_protocol::{Body, Event, Seq, SessionId, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::files::Files;
use super::link::Link;
use super::protocol::failed;
use super::{Machine, Remote, USUAL};
use crate::events::{notice, record};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// `None` is the local workspace.
    place: Option<String>,
    /// The name of the [`Machine`] that led there.
    machine: String,
}

impl Place {
    fn of(session: &Session) -> Self {
        let machine = session.view().get::<Whereabouts>();
        machine.map_or(Self::default(), |it| Self {
            place: Some(it.link.place()),
            machine: it.machine.clone(),
        })
    }

    fn logged(event: &Event) -> Option<Self> {
        match &event.body {
            Body::PluginRecord(it) if it.plugin == Remote::ID => Self::deserialize(&it.value).ok(),
            _ => None,
        }
    }
}

/// In the view of a session that works elsewhere.
pub struct Whereabouts {
    pub machine: String,
    pub link: Arc<Link>,
}

impl belay_kernel::Seam for Whereabouts {
    const NAME: &str = "whereabouts";
}

#[derive(Default, Serialize, Deserialize)]
pub struct Worked {
    now: Place,
    /// The files whose latest change was made on another machine.
    changed: BTreeMap<String, String>,
    /// Each place where it has taken a step or started a subagent.
    stepped: BTreeSet<Option<String>>,
    /// The name of the latest of them.
    last_stepped: Option<String>,
}

impl Fold for Worked {
    fn apply(&mut self, event: &Event) {
        match (&event.body, &self.now.place) {
            (Body::FsWrite(write), Some(place)) => {
                self.changed.insert(write.path.clone(), place.clone());
            }
            (Body::StepStart(_) | Body::SubagentStart(_), place) => {
                self.stepped.insert(place.clone());
                self.last_stepped = Some(name(place));
            }
            (Body::FsWrite(write), None) => _ = self.changed.remove(&write.path),
            _ => {
                if let Some(place) = Place::logged(event) {
                    self.now = place;
                }
            }
        }
    }
}

pub struct Places {
    pub scope: Scope,
    /// What `files_at` has found in logs, which only grow.
    pub found: Arc<Mutex<HashMap<SessionId, Moves>>>,
}

#[derive(Default)]
pub struct Moves {
    /// How much of the log has been read.
    read: Seq,
    places: BTreeMap<Seq, Place>,
}

impl Moves {
    fn place_at(&mut self, store: &dyn Store, id: &SessionId, seq: Seq) -> StoreResult<Place> {
        if self.read < seq {
            store.scan(id, self.read, &mut |event| {
                self.read = event.seq;
                self.places
                    .extend(Place::logged(&event).map(|it| (event.seq, it)));
                event.seq < seq
            })?;
        }
        let latest = self.places.range(..=seq).next_back();
        Ok(latest.map(|it| it.1.clone()).unwrap_or_default())
    }
}

fn name(place: &Option<String>) -> String {
    place.as_deref().unwrap_or("the local machine").into()
}

/// Ends the first turn that would bring a remote session's work to this machine, as a forgotten
/// `--set` does. The move is logged, so the next turn goes ahead.
pub fn refuse_homecoming(session: &Session) -> AgentResult<()> {
    let was = session.fold(|it: &Worked| it.now.place.clone());
    let in_turn = session.state(|state| state.turn.is_some());
    let Some(was) = (was.ok().flatten()).filter(|_| in_turn && Place::of(session).place.is_none())
    else {
        return Ok(());
    };
    log_place(session);
    let text = format!("This session worked on {was}, and the settings no longer lead there.");
    session.stage(notice::<Remote>(text));
    Err(AgentError::Invalid(
        "set `remote.command` again, or go on once more to work on the local machine".into(),
    ))
}

fn log_place(session: &Session) {
    let now = Place::of(session);
    if session.fold(|it: &Worked| it.now != now).unwrap_or(false) {
        session.stage(record::<Remote>(now));
    }
}

#[async_trait]
impl PreStep for Places {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        log_place(&step.session);
        let places = |it: &Worked| Some((it.last_stepped.clone()?, name(&it.now.place)));
        match step.session.fold(places).ok().flatten() {
            Some((was, is)) if was != is => {
                let text = format!("The session has moved from {was} to {is}.");
                step.session.stage(notice::<Remote>(&text));
                Input::Add(text + " Files and programs may differ here.")
            }
            _ => Input::Keep,
        }
    }
}

/// A workflow makes calls without a step.
impl Execute for Places {
    fn wrap(&self, cx: &CallContext, work: Work) -> Work {
        log_place(&cx.session);
        work
    }
}

impl Places {
    async fn reach(&self, machine: &str) -> FsResult<Option<(Arc<Link>, Arc<Workspace>)>> {
        let view = self.scope.view();
        let Some(machine) = view.named::<Machine>(machine) else {
            return Ok(None);
        };
        let link = machine.link();
        link.connection().await?;
        Ok(Some((link, view.get().map_err(failed)?)))
    }

    async fn place_at(&self, id: &SessionId, seq: Seq) -> FsResult<Place> {
        let store = self.scope.view().get::<dyn Store>().map_err(failed)?;
        let (found, id) = (self.found.clone(), id.clone());
        let scan = tokio::task::spawn_blocking(move || {
            let mut found = found.lock();
            let moves = found.entry(id.clone()).or_default();
            moves.place_at(&*store, &id, seq).map_err(failed)
        });
        scan.await.map_err(failed)?
    }
}

#[async_trait]
impl Machines for Places {
    async fn usual(&self) -> FsResult<Option<(Workspace, Arc<dyn FileSystem>)>> {
        Ok(self.reach(USUAL).await?.map(|(link, local)| {
            (
                link.workspace(&local),
                Arc::new(Files::new(link, &local)) as _,
            )
        }))
    }

    async fn files_at(&self, id: &SessionId, seq: Seq) -> FsResult<Option<Arc<dyn FileSystem>>> {
        // Without any machine in the config, no log is read for this.
        if self.scope.view().all::<Machine>().next().is_none() {
            return Ok(None);
        }
        let Place { place, machine } = self.place_at(id, seq).await?;
        let Some(place) = place else { return Ok(None) };
        match self.reach(&machine).await? {
            Some((link, local)) if link.place() == place => {
                Ok(Some(Arc::new(Files::new(link, &local))))
            }
            _ => Err(failed(format!(
                "it was changed on {place}, where the config no longer leads"
            ))),
        }
    }

    fn left_behind(&self, session: &Session, path: &Path) -> Option<String> {
        let then = session.fold(
            |it: &Worked| match it.changed.get(&*path.to_string_lossy()) {
                Some(place) => Some(place.clone()),
                // The change may be a subagent's, and is then where the session has always been.
                None if it.stepped.len() == 1 => it.stepped.first()?.clone(),
                None => None,
            },
        );
        let then = then.unwrap_or_default();
        (then != Place::of(session).place).then(|| name(&then))
    }
}
