//! Live reload: a changed config file applies from the next step, and a broken one changes nothing.

mod sources;

use std::collections::HashSet;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, Scope, seams};
use belay_protocol::{Notice, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;

pub use sources::{Sources, locate};

pub struct LiveReload(pub Arc<Sources>);

impl Plugin for LiveReload {
    const ID: &str = "reload";
    const PROVIDES: &[&str] = seams![dyn Reload];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let (scope, sources) = (cx.scope(), self.0.clone());
        let live = Arc::new(Live { scope, sources });
        cx.provide::<dyn Reload>(live.clone());
        cx.on::<dyn PreStep>(Order::EARLY, live);
        Ok(())
    }
}

struct Live {
    scope: Scope,
    sources: Arc<Sources>,
}

#[async_trait]
impl Reload for Live {
    async fn reload(&self) {
        self.sources.reload(&self.scope).await;
    }

    fn problem(&self) -> Option<ConfigProblem> {
        self.sources.problem()
    }
}

#[async_trait]
impl PreStep for Live {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        if let Some(ConfigProblem {
            file,
            line,
            message,
        }) = self.problem()
        {
            let file = file.display();
            let text = format!("The config stays as it was: {file}:{line}: {message}");
            tell_once(&step.session, LiveReload::ID, text);
        }
        Input::Keep
    }
}

#[derive(Default)]
struct Told(Mutex<HashSet<String>>);

/// Gives a notice, unless the session has had it since it was opened.
pub fn tell_once(session: &Session, plugin: &str, text: String) {
    if session.local::<Told>().0.lock().insert(text.clone()) {
        let plugin = plugin.into();
        session.stage(Notice { plugin, text });
    }
}
