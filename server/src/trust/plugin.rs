//! Tells each session and the doctor of ignored workspace config, and lets a front trust it.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Scope, View, seams};
use belay_protocol::UserMessage;
use belay_seams::*;

use super::NAME;
use crate::reload::{Sources, tell_once};

pub struct WorkspaceTrust(pub Arc<Sources>);

impl Plugin for WorkspaceTrust {
    const ID: &str = "trust";
    const PROVIDES: &[&str] = seams![dyn Trust];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> belay_kernel::Result<()> {
        let (scope, sources) = (cx.scope(), self.0.clone());
        let gate = Arc::new(Gate { scope, sources });
        cx.provide::<dyn Trust>(gate.clone());
        cx.on::<dyn PreStep>(Order::EARLY, gate.clone());
        cx.add::<dyn Checkup>(Self::ID, gate);
        Ok(())
    }
}

struct Gate {
    scope: Scope,
    sources: Arc<Sources>,
}

impl Trust for Gate {
    fn untrusted(&self) -> Vec<Untrusted> {
        self.sources.found(|it| it.ignored(&self.sources.workspace))
    }

    fn trust(&self, hash: &str) -> Result<(), String> {
        let trusted = self.sources.trust(&self.scope, hash);
        trusted.map_err(|error| format!("{error:#}"))
    }
}

#[async_trait]
impl PreStep for Gate {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        for ignored in self.untrusted() {
            tell_once(&step.session, WorkspaceTrust::ID, ignored.message);
        }
        Input::Keep
    }
}

#[async_trait]
impl Checkup for Gate {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        let ignored = Vec::from_iter(self.untrusted().into_iter().map(|it| it.message));
        let trusted =
            (self.sources).found(|it| Vec::from_iter(it.trusted.iter().map(|it| it.name)));
        match (&ignored[..], &trusted[..]) {
            ([], []) => Health::Ok.because(format!("this workspace has no {NAME}")),
            ([], _) => Health::Ok.because(format!("{} is trusted", trusted.join(" and "))),
            _ => Health::Warning.because(ignored.join(" ")),
        }
    }
}
