//! Keeps one server connected and its catalog current. Nothing here is awaited by a step.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_kernel::{Scope, View};
use belay_seams::*;
use belay_session::display::shorten;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::catalog::{Catalog, list};
use super::config::Table;
use super::connect::{Connection, Fault, Line};
use crate::text::one_line;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A connection that lasted this long also resets the pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a request waits for a server that is not connected.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 32 << 20;

pub struct Surroundings {
    /// No view is kept, since unloading waits for views.
    pub scope: Scope,
    pub root: PathBuf,
    pub ca_file: Option<PathBuf>,
    pub stop: CancellationToken,
}

pub struct Server {
    pub name: String,
    /// `mcp__NAME__`
    pub prefix: String,
    /// With its variables filled in.
    pub table: Table,
    pub around: Surroundings,
    /// Has the lists read again, which also finds out whether an HTTP server is still there.
    pub stale: Notify,
    secrets: Vec<String>,
    state: watch::Sender<State>,
}

#[derive(Clone, Default)]
pub struct State {
    pub phase: Phase,
    /// It outlasts a lost connection, so that a restart does not change the request's head.
    pub catalog: Arc<Catalog>,
    /// The first line of output that was no message.
    pub banner: Option<String>,
}

#[derive(Clone, Default)]
pub enum Phase {
    #[default]
    Idle,
    Starting,
    Ready(Line),
    /// Until another attempt succeeds.
    Down(String),
    /// Its table cannot work.
    Unusable(String),
}

impl Server {
    pub fn new(name: String, prefix: String, mut table: Table, around: Surroundings) -> Self {
        let (secrets, phase) = match table.resolve() {
            Ok(secrets) => (secrets, Phase::Idle),
            Err(why) => (Vec::new(), Phase::Unusable(why)),
        };
        let state = watch::Sender::new(State {
            phase,
            ..State::default()
        });
        let stale = Notify::new();
        Self {
            name,
            prefix,
            table,
            around,
            stale,
            secrets,
            state,
        }
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn mask(&self, text: String) -> String {
        match self.around.scope.view().get::<dyn Redactor>() {
            Ok(redactor) => redactor.mask(text),
            Err(_) => text,
        }
    }

    pub fn skipped(&self, line: impl FnOnce() -> String) {
        if self.state.borrow().banner.is_none() {
            let line = line();
            self.state.send_modify(|state| state.banner = Some(line));
        }
    }

    /// Starts it, unless that has been done. Only a session knows what a sandbox must hide.
    pub fn start(self: &Arc<Self>, view: &View, session: Option<&Session>) {
        // Each time, since a reload may have replaced the masks.
        if let Ok(credentials) = view.get::<dyn Credentials>() {
            self.secrets.iter().for_each(|it| credentials.protect(it));
        }
        if !matches!(self.state.borrow().phase, Phase::Idle) {
            return;
        }
        let local = local_view(view);
        let places =
            (local.get::<dyn SecretPaths>()).and_then(|it| Ok((it, local.get::<Workspace>()?)));
        let isolation = match (session, places) {
            _ if !self.table.sandbox => Isolation::Unconfined,
            (Some(session), Ok((secret, workspace))) => {
                confined(view, &workspace, secret.in_any_mode(session))
            }
            (Some(_), Err(error)) => return self.enter(Phase::Unusable(error.to_string())),
            (None, _) => return,
        };
        let first = self.state.send_if_modified(|state| {
            let idle = matches!(state.phase, Phase::Idle);
            if idle {
                state.phase = Phase::Starting;
            }
            idle
        });
        if first {
            let (this, stop) = (self.clone(), self.around.stop.clone());
            tokio::spawn(stop.run_until_cancelled_owned(this.supervise(isolation)));
        }
    }

    fn enter(&self, phase: Phase) {
        self.state.send_modify(|state| state.phase = phase);
    }

    /// Ends when the first attempt has.
    pub async fn settled(&self) {
        let mut state = self.state.subscribe();
        _ = state
            .wait_for(|it| !matches!(it.phase, Phase::Starting))
            .await;
    }

    /// The connection, after a short wait if it is being made; or else why there is none.
    pub async fn line(&self) -> Result<Line, String> {
        let mut state = self.state.subscribe();
        let known = state.wait_for(|it| match &it.phase {
            Phase::Ready(line) => line.is_open(),
            phase => matches!(phase, Phase::Unusable(_)),
        });
        _ = tokio::time::timeout(PATIENCE, known).await;
        match self.state().phase {
            Phase::Ready(line) if line.is_open() => Ok(line),
            _ => Err(self.status()),
        }
    }

    /// A request that the user made, and that no turn's cancel ends.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, String> {
        let (line, limit) = (self.line().await?, self.table.start_timeout());
        let answer = line.request(method, params, limit, &self.around.stop).await;
        answer.map_err(|fault| self.mask(fault.to_string()))
    }

    /// Every page of a list. A server that did not announce it has none.
    pub async fn pages(&self, line: &Line, path: &str, key: &str) -> Result<Vec<Value>, Fault> {
        let (mut all, mut params, mut bytes) = (Vec::new(), json!({}), 0);
        if !line.has(path.split('/').next().unwrap_or(path)) {
            return Ok(all);
        }
        let (method, limit) = (format!("{path}/list"), self.table.start_timeout());
        for _ in 0..MAX_PAGES {
            let page = line
                .request(&method, params, limit, &self.around.stop)
                .await?;
            all.extend_from_slice(list(&page[key]));
            bytes += page.to_string().len();
            match page["nextCursor"].as_str() {
                None | Some("") => return Ok(all),
                Some(_) if bytes > MAX_LIST_BYTES => break,
                Some(cursor) => params = json!({"cursor": cursor}),
            }
        }
        Err(Fault::Refused("the list does not end".into()))
    }

    async fn supervise(self: Arc<Self>, isolation: Isolation) {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let why = self.attend(isolation.clone()).await;
            if began.elapsed() > LONGEST_PAUSE && matches!(self.state().phase, Phase::Ready(_)) {
                pause = FIRST_PAUSE;
            }
            let why = one_line(&self.mask(why));
            self.enter(Phase::Down(shorten(&why, 2100)));
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Lasts as long as one connection, and says what ended it.
    async fn attend(self: &Arc<Self>, isolation: Isolation) -> String {
        let limit = self.table.start_timeout();
        let connection = match tokio::time::timeout(limit, Connection::open(self, isolation)).await
        {
            Ok(Ok(connection)) => connection,
            Ok(Err(why)) => return why,
            Err(_) => return format!("{} (`start_timeout_ms`)", Fault::TimedOut(limit)),
        };
        let line = connection.line();
        let mut lost = std::pin::pin!(connection.lost());
        let fault = tokio::select! {
            why = &mut lost => return why,
            fault = self.follow_lists(&line) => fault,
        };
        // A program that has just ended can tell more than the request that found it gone.
        let told = tokio::time::timeout(FIRST_PAUSE * 3, lost).await;
        told.unwrap_or_else(|_| fault.to_string())
    }

    async fn follow_lists(&self, line: &Line) -> Fault {
        loop {
            match self.read_catalog(line).await {
                Ok(catalog) => self.state.send_modify(|state| {
                    (state.phase, state.catalog) = (Phase::Ready(line.clone()), catalog.into());
                }),
                // It may be busy with a long call, which must not be cut off.
                Err(Fault::TimedOut(_)) if matches!(self.state().phase, Phase::Ready(_)) => {
                    continue;
                }
                Err(fault) => return fault,
            }
            // A server that announces changes without end must not keep belay busy.
            tokio::time::sleep(Duration::from_millis(50)).await;
            self.stale.notified().await;
        }
    }

    async fn read_catalog(&self, line: &Line) -> Result<Catalog, Fault> {
        let (mut lists, mut notes) = (Vec::new(), Vec::new());
        for kind in ["tools", "prompts"] {
            lists.push(match self.pages(line, kind, kind).await {
                Err(Fault::Refused(why)) => {
                    let why = shorten(&self.mask(why), 200);
                    notes.push(format!("its {kind} cannot be listed: {why}"));
                    Vec::new()
                }
                other => other?,
            });
        }
        Ok(Catalog::new(&self.prefix, &lists[0], &lists[1], notes))
    }
}

/// The same in every mode, as sessions in all of them share the server.
fn confined(view: &View, workspace: &Workspace, mut secret: Vec<PathBuf>) -> Isolation {
    // A sandbox hides other processes in its own way.
    secret.retain(|path| path.as_os_str() != "/proc");
    Isolation::Confined(Confinement {
        writable: vec![workspace.root.clone()],
        protected: workspace.protected(|it| it.canonicalize().unwrap_or_else(|_| it.into())),
        scripts: UserScripts::places(view, &workspace.root, std::env::home_dir().as_deref()),
        secret,
        ..Confinement::default()
    })
}
