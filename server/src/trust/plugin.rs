//! Tells each session and the doctor of an ignored workspace config, and lets a front trust it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use belay_kernel::{Mount, NoConfig, Order, Plugin, Scope, View, seams};
use belay_protocol::{Notice, UserMessage};
use belay_seams::*;

use super::file::{self, Found, NAME};
use crate::args::Options;
use crate::profile;

pub struct WorkspaceTrust {
    pub options: Options,
    /// What the tree's config was built from.
    pub found: Arc<Mutex<Found>>,
}

impl Plugin for WorkspaceTrust {
    const ID: &str = "trust";
    const PROVIDES: &[&str] = seams![dyn Trust];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        let gate = Arc::new(Gate {
            scope: cx.scope(),
            workspace: cx.need()?,
            options: self.options.clone(),
            found: self.found.clone(),
        });
        cx.provide::<dyn Trust>(gate.clone());
        cx.on::<dyn PreStep>(Order::EARLY, gate.clone());
        cx.add::<dyn Checkup>(Self::ID, gate);
        Ok(())
    }
}

struct Gate {
    scope: Scope,
    workspace: Arc<Workspace>,
    options: Options,
    found: Arc<Mutex<Found>>,
}

impl Gate {
    fn found(&self) -> std::sync::MutexGuard<'_, Found> {
        self.found
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn adopt(&self, shown: &str) -> Result<()> {
        let content = match Found::read(&self.workspace) {
            Found::Trusted(content) | Found::Untrusted(content) if content.hash == shown => content,
            other => {
                // Only a tree that runs without the file can offer it again.
                if self.untrusted().is_some() {
                    *self.found() = match other {
                        Found::Trusted(content) => Found::Untrusted(content),
                        other => other,
                    };
                }
                bail!("{NAME} has changed since it was shown, and was not trusted; read it again");
            }
        };
        // What does not apply is not recorded, or it would stop every later start.
        let config = profile::layers(&self.workspace, Some(&content), &self.options)?;
        tokio::spawn(self.scope.reconfigure(config)?);
        let recorded = file::remember(&self.workspace, &content);
        *self.found() = Found::Trusted(content);
        recorded
    }
}

impl Trust for Gate {
    fn untrusted(&self) -> Option<Untrusted> {
        self.found().untrusted()
    }

    fn trust(&self, hash: &str) -> Result<(), String> {
        self.adopt(hash).map_err(|error| format!("{error:#}"))
    }
}

#[derive(Default)]
struct Told(AtomicBool);

#[async_trait]
impl PreStep for Gate {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        if let Some(Untrusted { message, .. }) = self.untrusted()
            && !step.session.local::<Told>().0.swap(true, Relaxed)
        {
            step.session.stage(Notice {
                plugin: WorkspaceTrust::ID.into(),
                text: message,
            });
        }
        Input::Keep
    }
}

#[async_trait]
impl Checkup for Gate {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        let found = self.found();
        match (found.untrusted(), found.trusted()) {
            (Some(untrusted), _) => Health::Warning.because(untrusted.message),
            (_, Some(_)) => Health::Ok.because(format!("{NAME} is trusted")),
            _ => Health::Ok.because(format!("this workspace has no {NAME}")),
        }
    }
}
