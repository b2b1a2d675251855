//! Runs programs through `belay worker`, which outlives belay just long enough to end them all.
//!
//! A session has at most two workers, each started on first use: one in its sandbox and one outside.
//! A subagent uses its parent's, if that has the same rights. A program that belongs to no session has a worker to itself.

mod client;
mod wire;
pub mod worker;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Result, View, seams};
use belay_seams::{
    Confinement, Isolation, Process, Program, Sandbox, SecretVariable, Session, Subprocess,
    async_trait,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use client::Worker;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The belay binary that serves as the worker, where the running program is another one.
    binary: Option<PathBuf>,
}

pub struct Subprocesses;

impl Plugin for Subprocesses {
    const ID: &str = "subprocess";
    const PROVIDES: &[&str] = seams![dyn Subprocess];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.provide::<dyn Subprocess>(Arc::new(Local(config)));
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Local(Config);

/// One session's.
#[derive(Default)]
pub(crate) struct Workers {
    confined: Mutex<Option<Running>>,
    unconfined: Mutex<Option<Running>>,
}

/// A worker, and what it was built from. When any of that changes, it is replaced.
struct Running {
    worker: Worker,
    isolation: Isolation,
    hidden: Vec<String>,
    guarded: Vec<Option<(u64, u64)>>,
}

#[async_trait]
impl Subprocess for Local {
    async fn spawn(
        &self,
        session: &Session,
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        let (view, workers) = (session.view(), workers(session, &isolation));
        self.spawn_among(&workers, &view, hidden(&view), program, isolation)
            .await
    }

    async fn spawn_service(
        &self,
        view: &View,
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        self.spawn_alone(view, &hidden(view), program, isolation)
            .await
    }
}

impl Local {
    pub async fn spawn_among(
        &self,
        workers: &Workers,
        view: &View,
        hidden: Vec<String>,
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        let (slot, confinement) = match &isolation {
            Isolation::Confined(confinement) => (&workers.confined, Some(confinement)),
            Isolation::Unconfined => (&workers.unconfined, None),
        };
        let mut slot = slot.lock().await;
        let current = slot.take().filter(|it| {
            it.worker.is_alive()
                && (&it.isolation, &it.hidden) == (&isolation, &hidden)
                && it.guarded == guarded(confinement)
        });
        let running = match current {
            Some(running) => running,
            None => Running {
                worker: self.worker(view, &hidden, &isolation).await?,
                guarded: guarded(confinement),
                isolation,
                hidden,
            },
        };
        let process = slot.insert(running).worker.spawn(&program)?;
        drop(slot);
        Ok(Box::new(process.started().await?))
    }

    pub async fn spawn_alone(
        &self,
        view: &View,
        hidden: &[String],
        program: Program,
        isolation: Isolation,
    ) -> io::Result<Box<dyn Process>> {
        let mut worker = self.worker(view, hidden, &isolation).await?;
        let process = worker.spawn(&program)?.started().await?;
        Ok(Box::new(process.owning(worker)))
    }

    async fn worker(
        &self,
        view: &View,
        hidden: &[String],
        isolation: &Isolation,
    ) -> io::Result<Worker> {
        let binary = self.0.binary.as_deref();
        let enclosure = match isolation {
            Isolation::Confined(confinement) => {
                let sandbox = view.get::<dyn Sandbox>().map_err(io::Error::other)?;
                let binary = binary.map_or_else(installed_binary, |it| Ok(it.into()))?;
                Some(sandbox.enclose(confinement, &binary)?)
            }
            Isolation::Unconfined => None,
        };
        Worker::start(binary, enclosure, hidden).await
    }
}

/// Those of the furthest ancestor whose commands run in the same place and under the same limits.
fn workers(session: &Session, isolation: &Isolation) -> Arc<Workers> {
    let runner = |it: &Session| Some(Arc::as_ptr(&it.view().get::<dyn Subprocess>().ok()?).addr());
    let alike = |above: &&Arc<Session>| {
        let confiner = above.view().get::<dyn belay_seams::Confiner>().ok();
        let limits = confiner.and_then(|it| it.confinement(above));
        runner(above) == runner(session)
            && *isolation == limits.map_or(Isolation::Unconfined, Isolation::Confined)
    };
    let owner = session.ancestors().take_while(alike).last();
    owner.map_or(session, |it| &**it).local()
}

/// The environment variables that no child inherits.
pub(crate) fn hidden(view: &View) -> Vec<String> {
    let secrets = view.all::<SecretVariable>().map(|item| item.name);
    secrets.chain(["BELAY_API_KEY"]).map(Into::into).collect()
}

/// Which files the guarded paths name now. A sandbox guards files and not names, so it is out of date
/// once one of them is created, replaced or removed from outside.
pub(crate) fn guarded(confinement: Option<&Confinement>) -> Vec<Option<(u64, u64)>> {
    let paths = confinement
        .iter()
        .flat_map(|it| it.protected.iter().chain(&it.scripts).chain(&it.secret));
    paths
        .map(|path| path.metadata().ok().map(|it| (it.dev(), it.ino())))
        .collect()
}

/// Where this program is installed. Linux marks the path once an upgrade has replaced the file.
fn installed_binary() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.to_str().and_then(|it| it.strip_suffix(" (deleted)"));
    Ok(replaced.map_or(path.clone(), PathBuf::from))
}
