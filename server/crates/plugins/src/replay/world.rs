//! The world of a replay: recorded providers in place of all that reaches outside.

use std::io;
use std::path::Path;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, View};
use belay_protocol::*;
use belay_seams::*;

use super::calls::RecordedTool;
use super::player::Player;
use super::{LiveTools, faces_world};

/// Mounts inside the real bundle's scope, and takes away all there that reaches outside.
pub struct RecordedWorld {
    pub player: Arc<Player>,
    pub outer: View,
    pub reload: Arc<dyn Reload>,
    pub live: Option<Arc<dyn LiveTools>>,
}

impl Plugin for RecordedWorld {
    const ID: &str = "replay";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.hide::<dyn FileSystem>(|_| true);
        cx.hide::<dyn Subprocess>(|_| true);
        cx.hide::<dyn Lifecycle>(|_| true);
        cx.hide::<dyn PreStep>(faces_world);
        cx.hide::<dyn OnRequest>(faces_world);
        cx.hide::<dyn PreExecute>(faces_world);
        cx.hide::<dyn Execute>(faces_world);
        cx.hide::<dyn PostExecute>(faces_world);
        cx.hide::<dyn PostStep>(faces_world);
        cx.hide::<dyn TurnStopping>(faces_world);
        cx.hide::<dyn Chore>(faces_world);
        cx.hide::<dyn SessionPlugins>(faces_world);
        for tool in self.outer.all::<dyn Tool>() {
            let recorded = RecordedTool {
                real: tool.value.clone(),
                player: self.player.clone(),
                live: self.live.clone(),
            };
            cx.add::<dyn Tool>(tool.name, Arc::new(recorded));
        }
        for chore in self
            .outer
            .all::<dyn Chore>()
            .filter(|it| !faces_world(it.name))
        {
            let held = RecordedChore(chore.value.clone(), self.player.clone());
            cx.add::<dyn Chore>(chore.name, Arc::new(held));
        }
        super::installed::mount(cx, &self.outer, &self.player);
        super::offer::mount(cx, &self.outer, &self.player, self.live.clone());
        super::scripts::mount(cx, &self.outer, &self.player, self.live.clone());
        cx.on::<dyn PreStep>(Order(i32::MIN), self.player.clone());
        cx.on::<dyn OnRequest>(Order(i32::MAX), self.player.clone());
        cx.on::<dyn PostExecute>(Order(i32::MAX), self.player.clone());
        cx.provide(self.reload.clone());
        cx.provide::<dyn Rules>(self.player.clone());
        if self.outer.get::<dyn Approver>().is_ok() {
            cx.provide::<dyn Approver>(self.player.clone());
        }
        if self.outer.get::<dyn Sandbox>().is_ok() {
            cx.provide::<dyn Sandbox>(Arc::new(RecordedSandbox(self.player.clone())));
        }
        Ok(())
    }
}

/// A chore that was asked for just after a turn had chosen the loop must not take that turn.
struct RecordedChore(Arc<dyn Chore>, Arc<Player>);

#[async_trait]
impl Chore for RecordedChore {
    fn due(&self, session: &Session) -> bool {
        let next = self.1.score.body(self.1.expected());
        !matches!(next, Some(Body::StepStart(_))) && self.0.due(session)
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        self.0.run(cx).await
    }
}

struct RecordedSandbox(Arc<Player>);

impl Sandbox for RecordedSandbox {
    fn status(&self) -> SandboxStatus {
        let walls = self.0.now.lock().walls.clone();
        SandboxStatus {
            backend: walls.lacking.is_none().then_some("recorded"),
            protects_inside_writable: walls.nested,
            reason: walls.lacking.unwrap_or_default(),
        }
    }

    fn enclose(&self, _: &Confinement, _: &Path) -> io::Result<Enclosure> {
        Err(io::Error::other("a replay runs nothing"))
    }
}

impl Rules for Player {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.now.lock().rules.clone())
    }

    fn update(&self, change: &mut dyn FnMut(&mut Vec<String>)) -> io::Result<()> {
        change(&mut self.now.lock().rules);
        Ok(())
    }
}
