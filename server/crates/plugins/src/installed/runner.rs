//! One version's program, which a workspace's sessions share. It starts at first use, and again after
//! a failure, until it has failed too often.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_protocol::Notice;
use belay_protocol::plugin::{Initialize, Request};
use belay_seams::{Deltas, Isolation, Session, Subprocess, local_view};
use parking_lot::Mutex;

use super::link::{Failure, Link};
use super::store::{Release, hold};
use super::{cell, manifest};

/// So many failures within `WINDOW` are the last.
const TRIES: usize = 3;
const WINDOW: Duration = Duration::from_secs(600);

pub struct Runner {
    pub release: Arc<Release>,
    folder: PathBuf,
    link: tokio::sync::Mutex<Option<Run>>,
    health: Arc<Mutex<Health>>,
}

struct Run {
    link: Arc<Link>,
    greeting: Initialize,
    secrets: cell::Secrets,
}

#[derive(Default)]
struct Health {
    failures: Vec<Instant>,
    why: String,
    given_up: bool,
}

impl Health {
    fn fail(&mut self, why: &str, for_good: bool) {
        self.failures.push(Instant::now());
        let oldest = self.failures.iter().rev().nth(TRIES - 1);
        self.given_up |= for_good || oldest.is_some_and(|it| it.elapsed() < WINDOW);
        self.why = why.into();
    }
}

impl Runner {
    pub fn new(release: Arc<Release>, folder: PathBuf) -> Self {
        let mut health = Health::default();
        if let Err(why) = manifest::check_interface(release.manifest.interface.into()) {
            health.fail(&why, true);
        }
        Self {
            release,
            folder,
            link: tokio::sync::Mutex::default(),
            health: Arc::new(Mutex::new(health)),
        }
    }

    async fn link(&self, session: &Session) -> Result<Arc<Link>, Failure> {
        // It serves all sessions, so a subagent's private copy must not become its workspace.
        let session = session.ancestors().last().map_or(session, |it| &**it);
        let mut slot = self.link.lock().await;
        // An outdated program ends once the requests that it has are answered.
        slot.take_if(|it| !it.link.is_open() || it.secrets != cell::secrets(&it.greeting, session));
        if let Some(run) = &*slot {
            return Ok(run.link.clone());
        }
        if self.health.lock().given_up {
            return Err(Failure::Stopped(self.health.lock().why.clone()));
        }
        let run = self.start(session).await.map_err(|(why, for_good)| {
            self.health.lock().fail(&why, for_good);
            Failure::Stopped(why)
        })?;
        let why = match run.link.ask(&run.greeting, None).await {
            Ok(answer) => match manifest::check_interface(answer.interface.into()) {
                Ok(()) => return Ok(slot.insert(run).link.clone()),
                Err(why) => {
                    self.health.lock().given_up = true;
                    why
                }
            },
            Err(Failure::Refused(error)) => format!("it refused to start: {}", error.message),
            Err(stopped) => return Err(stopped),
        };
        Err(run.link.stop(why).await)
    }

    /// An error also says whether another try would be in vain.
    async fn start(&self, session: &Session) -> Result<Run, (String, bool)> {
        let (release, folder) = (self.release.clone(), self.folder.clone());
        let unstarted = |why: &dyn std::fmt::Display| (format!("it cannot start: {why}"), false);
        let checking = tokio::task::spawn_blocking(move || {
            let lock = hold(&folder);
            release.check(&folder)?;
            lock.map_err(|error| error.to_string())
        });
        let checked = checking.await.map_err(|it| unstarted(&it))?;
        let lock = checked.map_err(|why| (why, true))?;
        let manifest = &self.release.manifest;
        let launch = cell::prepare(manifest, &self.folder, session).await;
        let launch = launch.map_err(|why| (why, false))?;
        let secrets = cell::secrets(&launch.greeting, session);
        let (view, isolation) = (
            local_view(&session.view()),
            Isolation::Confined(launch.confinement),
        );
        let programs = view.get::<dyn Subprocess>().map_err(|it| unstarted(&it))?;
        let process = programs.spawn_service(&view, launch.program, isolation);
        let process = process.await.map_err(|it| unstarted(&it))?;
        let health = self.health.clone();
        let failed = move |why: &str| health.lock().fail(why, false);
        let link = Link::new(process, lock, manifest.quotas, failed);
        Ok(Run {
            link: Arc::new(link),
            greeting: launch.greeting,
            secrets,
        })
    }
}

/// A runner as one session has it.
pub struct Seat {
    pub runner: Arc<Runner>,
    /// How many failures the session knows of, and in which turn it heard of the last.
    heard: Mutex<(usize, Option<u64>)>,
}

impl Seat {
    pub fn new(runner: Arc<Runner>) -> Self {
        let health = runner.health.lock();
        let past = health.failures.len() * usize::from(!health.given_up);
        drop(health);
        let heard = Mutex::new((past, None));
        Self { runner, heard }
    }

    pub async fn ask<R: Request>(
        &self,
        session: &Session,
        params: &R,
        deltas: Option<Deltas<'_>>,
    ) -> Result<R::Result, Failure> {
        let answer = self.link(session).await?.ask(params, deltas).await;
        answer.inspect_err(|_| _ = self.is_down(session))
    }

    /// Starts the program if it does not run.
    pub async fn link(&self, session: &Session) -> Result<Arc<Link>, Failure> {
        let link = self.runner.link(session).await;
        link.inspect_err(|_| _ = self.is_down(session))
    }

    /// Whether it has failed in this turn, or for good. Tells the user of a new failure.
    pub fn is_down(&self, session: &Session) -> bool {
        let turn = Some(session.state(|state| state.turns));
        let (mut heard, health) = (self.heard.lock(), self.runner.health.lock());
        if heard.0 < health.failures.len() {
            *heard = (health.failures.len(), turn);
            let (release, why) = (&self.runner.release, &health.why);
            let name = &release.manifest.name;
            let until = match health.given_up {
                true => format!(
                    "It is off until you install it again or run `belay plugin enable {name}`."
                ),
                false => "Its tools and prompt are off for the rest of this turn.".into(),
            };
            let policy = match release.manifest.hooks.is_empty() {
                true => String::new(),
                false => format!(
                    " Its policy denies while it does not run; `belay plugin disable {name}` lifts that."
                ),
            };
            session.stage(Notice {
                plugin: super::id(name),
                text: format!("Plugin {release} was stopped: {why}\n{until}{policy}"),
            });
        }
        health.given_up || heard.1 == turn
    }

    pub fn is_given_up(&self) -> bool {
        self.runner.health.lock().given_up
    }

    /// For the model or the user.
    pub fn explain(&self, failure: &Failure) -> String {
        let release = &self.runner.release;
        match failure {
            Failure::Refused(error) => format!("Plugin {release} says: {}", error.message),
            Failure::Stopped(why) => format!("Plugin {release} was stopped: {why}"),
        }
    }
}
