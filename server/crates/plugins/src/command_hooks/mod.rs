//! The user's command hooks, in Claude Code's format. `hooks` runs them and logs what they answered;
//! `hook-answers` acts on the log alone, so a replay needs only the second.

mod answers;
mod events;
mod format;
mod matching;
mod run;
mod runner;
mod table;

use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;

use answers::Heeded;
pub use answers::HookAnswers;
use runner::Runner;
pub use table::{LOCAL_SETTINGS, SETTINGS};

pub const ID: &str = "hooks";

pub struct CommandHooks;

impl Plugin for CommandHooks {
    const ID: &str = ID;
    const NEEDS: &[&str] = seams![Workspace, Heeded];
    type Config = table::Config;

    fn mount(&self, cx: &mut Mount, config: table::Config) -> Result<()> {
        if let Some(key) = config.misspelt() {
            let events = table::EVENTS.join(", ");
            return Err(cx.fail(format!(
                "`hooks.{key}` is not a key; write files, sandbox or an event: {events}"
            )));
        }
        if config.is_empty() {
            return Ok(());
        }
        let runner = Arc::new(Runner::new(config, &*cx.need::<Workspace>()?));
        cx.add(ID, Arc::new(runner.scripts()));
        cx.on::<dyn PreStep>(Order::EARLY, runner.clone());
        cx.on::<dyn PreExecute>(Order::EARLY, runner.clone());
        cx.on::<dyn PostExecute>(Order::EARLY, runner.clone());
        // Only when nothing else keeps the turn going is it about to stop.
        cx.on::<dyn TurnStopping>(Order::LATE, runner);
        Ok(())
    }
}
