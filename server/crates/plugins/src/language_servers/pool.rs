//! Starts a configured server on first use, bounds each use, and replaces a server that broke.

use std::path::Path;
use std::sync::Arc;

use belay_seams::*;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::Setup;
use super::connection::Failure;
use super::files::{self, decode};
use super::server::Server;

/// After this many failures in a row, a server is not started again.
const MAX_FAILURES: u32 = 3;

/// Sessions share a server if they are confined alike, and take turns at it.
pub struct Pool {
    pub setup: Arc<Setup>,
    slots: parking_lot::Mutex<Vec<(Isolation, Arc<Mutex<Slot>>)>>,
}

#[derive(Default)]
struct Slot {
    server: Option<Server>,
    failures: u32,
    last_failure: String,
}

/// One use of a running server.
pub struct Lease {
    slot: OwnedMutexGuard<Slot>,
    setup: Arc<Setup>,
    pub deadline: Instant,
}

impl Pool {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup: setup.into(),
            slots: parking_lot::Mutex::default(),
        }
    }

    pub async fn lease(&self, cx: &StepContext) -> Result<Lease, String> {
        let isolation = Isolation::unasked(&cx.session).map_err(|error| error.to_string())?;
        let slot = {
            let mut slots = self.slots.lock();
            let at = slots
                .iter()
                .position(|(it, _)| *it == isolation)
                .unwrap_or_else(|| {
                    slots.push((isolation.clone(), Arc::default()));
                    slots.len() - 1
                });
            slots[at].1.clone()
        };
        let slot = slot.lock_owned().await;
        let (setup, now) = (self.setup.clone(), Instant::now());
        let mut lease = Lease {
            slot,
            deadline: now + setup.timeout,
            setup,
        };
        if lease.slot.failures >= MAX_FAILURES {
            return Err(lease.slot.last_failure.clone());
        }
        lease
            .slot
            .server
            .take_if(|it| it.connection.heard.borrow().ended);
        if lease.slot.server.is_none() {
            let starting = Server::start(self.setup.clone(), &cx.view, isolation);
            let started = timeout_at(lease.deadline, starting).await;
            lease.slot.server = Some(lease.judge(started.ok())?);
        }
        // The last third is kept for the requests themselves.
        lease.server().patience = now + self.setup.timeout * 2 / 3;
        Ok(lease)
    }
}

impl Lease {
    pub fn server(&mut self) -> &mut Server {
        self.slot
            .server
            .as_mut()
            .expect("a lease is given only with a server")
    }

    /// Ends a use. Its work must have been held to `deadline`.
    pub fn finish<T>(mut self, outcome: Result<Result<T, Failure>, Elapsed>) -> Result<T, String> {
        let result = self.judge(outcome.ok())?;
        self.slot.failures = 0;
        Ok(result)
    }

    /// `None` is work that ran out of time.
    fn judge<T>(&mut self, outcome: Option<Result<T, Failure>>) -> Result<T, String> {
        let (Setup { name, timeout, .. }, slot) = (&*self.setup, &mut *self.slot);
        let what = match outcome {
            Some(Ok(result)) => return Ok(result),
            Some(Err(Failure::Refused(why))) => return Err(why),
            Some(Err(Failure::Broken(what))) => what,
            None => format!(
                "gave no answer in {} ms (`lsp.timeout_ms`), and was stopped",
                timeout.as_millis()
            ),
        };
        (slot.server, slot.failures) = (None, slot.failures + 1);
        let next = match slot.failures {
            MAX_FAILURES.. => format!(
                "After {MAX_FAILURES} failures in a row it is not started again; see `lsp.servers.{name}`."
            ),
            _ => "It starts anew at its next use.".into(),
        };
        slot.last_failure = format!("The language server {name} {what}. {next}");
        Err(slot.last_failure.clone())
    }
}

#[async_trait]
impl Diagnoser for Pool {
    fn covers(&self, path: &Path) -> bool {
        self.setup.serves(path)
    }

    /// Shows the server the files as they were, and then as they are.
    async fn diagnose(&self, cx: &StepContext, changes: &[Change]) -> Result<[ByFile; 2], String> {
        let paths = Vec::from_iter(changes.iter().map(|it| it.path.clone()));
        let mut lease = self.lease(cx).await?;
        let (deadline, server) = (lease.deadline, lease.server());
        let work = async {
            server.refresh_open(cx, &paths).await;
            for change in changes {
                server.show(
                    &change.path,
                    decode(change.before.as_deref().unwrap_or_default()),
                );
            }
            // The second look must not find all patience spent.
            let patience = server.patience;
            server.patience -= patience.saturating_duration_since(Instant::now()) / 3;
            let before = server.diagnostics(&paths).await?;
            server.patience = patience;
            for path in &paths {
                server.show(path, files::read(cx, path).await.ok().map(|it| it.1));
            }
            server.refresh_disk(cx).await;
            Ok([before, server.diagnostics(&paths).await?])
        };
        let outcome = timeout_at(deadline, work).await;
        lease.finish(outcome)
    }
}
