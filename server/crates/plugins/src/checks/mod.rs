//! Tells the model what its changes broke, in the very next request.
//!
//! `problems` hears the editor and the language servers, `commands` runs the configured checks, and
//! `novelty` decides what is new. What they remember lasts while the session is open. It need not be
//! logged, since each takes stock again before the next change.

mod commands;
mod novelty;
mod problems;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_protocol::{Body, Event, Seq, UserMessage};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::events;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Shell commands to run after each step that changed files. One fails by its exit status.
    commands: Vec<String>,
    /// For one run of one command.
    timeout_ms: u32,
    /// How long to wait for the editor's word on a changed file that it has reported on before.
    editor_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            commands: Vec::new(),
            timeout_ms: 60_000,
            editor_ms: 1500,
        }
    }
}

pub struct Checks;

impl Plugin for Checks {
    const ID: &str = "checks";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, mut config: Config) -> Result<()> {
        config.commands.retain(|command| !command.trim().is_empty());
        let workspace = cx.need()?;
        let hooks = Arc::new(Hooks(Arc::new(Checker { config, workspace })));
        cx.add(Self::ID, FoldSpec::of::<Written>());
        cx.on::<dyn PreExecute>(Order::NORMAL, hooks.clone());
        // Outside the hook that records what a command changes, so a check's files are not among that.
        cx.on::<dyn Execute>(Order::EARLY, hooks.clone());
        cx.on::<dyn PreStep>(Order::LATE, hooks);
        Ok(())
    }
}

/// Files with their hashes before and after.
type Changed = BTreeMap<PathBuf, [Option<String>; 2]>;

/// The files that the latest step changed.
#[derive(Default, Serialize, Deserialize)]
struct Written {
    in_step: bool,
    files: Changed,
}

impl Fold for Written {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::StepStart(_) => (self.in_step, self.files) = (true, BTreeMap::new()),
            Body::StepEnd(_) => self.in_step = false,
            Body::FsWrite(write) if self.in_step => {
                let file = self.files.entry(write.path.clone().into());
                file.or_insert([write.before.clone(), None])[1] = write.after.clone();
            }
            _ => {}
        }
    }
}

/// The latest call that may change files, and whether it is an edit or a command.
#[derive(Default)]
struct Planned(parking_lot::Mutex<Option<(Seq, bool)>>);

#[derive(Default)]
struct Memory {
    problems: problems::Known,
    commands: commands::Known,
    /// Changes whose check was cancelled.
    owed: Changed,
    /// What was found after a step, by its number. The hooks may run again before the next begins.
    found: (u64, Vec<String>),
    checked: bool,
}

struct Checker {
    config: Config,
    workspace: Arc<Workspace>,
}

struct Hooks(Arc<Checker>);

#[async_trait]
impl PreExecute for Hooks {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        if access.iter().any(|it| !matches!(it, Access::Read(_))) {
            let writes = access
                .iter()
                .any(|it| matches!(it, Access::Write { .. } | Access::Command { .. }));
            *cx.session.local::<Planned>().0.lock() = Some((cx.seq, writes));
        }
        Permission::Allow
    }
}

/// Takes stock before a change, once it is allowed.
impl Execute for Hooks {
    fn wrap(&self, cx: &CallContext, work: Work) -> Work {
        let planned = *cx.session.local::<Planned>().0.lock();
        let Some((_, writes)) = planned.filter(|(seq, _)| *seq == cx.seq) else {
            return work;
        };
        let checker = self.0.clone();
        let step = cx.step();
        Box::pin(async move {
            let memory = step.session.local::<Mutex<Memory>>();
            let mut memory = memory.lock().await;
            memory.problems.take_stock(&step);
            // After a change it is too late.
            let untouched = || {
                memory.owed.is_empty()
                    && step
                        .session
                        .fold(|it: &Written| it.files.is_empty())
                        .unwrap_or(false)
            };
            if writes && !checker.config.commands.is_empty() && untouched() {
                let first = memory.commands.take_stock(&checker, &step);
                if step.cancel.run_until_cancelled(first).await.is_none() {
                    let message = "The user cancelled before the change was made.";
                    return Err(ToolError::new(codes::NOT_STARTED, message));
                }
            }
            drop(memory);
            work.await
        })
    }
}

#[async_trait]
impl PreStep for Hooks {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let memory = step.session.local::<Mutex<Memory>>();
        let memory = &mut *memory.lock().await;
        let steps = step.session.state(|state| state.steps);
        if memory.found.0 != steps {
            (memory.found, memory.checked) = ((steps, Vec::new()), false);
            let written = step.session.fold(|it: &Written| it.files.clone());
            for (path, [before, after]) in written.unwrap_or_default() {
                memory.owed.entry(path).or_insert([before, None])[1] = after;
            }
            let root = &self.0.workspace.root;
            memory
                .owed
                .retain(|path, [before, after]| before != after && path.starts_with(root));
        }
        if !memory.checked {
            let checking = self.0.check(step, memory);
            memory.checked = step.cancel.run_until_cancelled(checking).await.is_some();
        }
        match memory.found.1.is_empty() {
            true => Input::Keep,
            false => Input::Add(memory.found.1.join("\n\n")),
        }
    }
}

impl Checker {
    /// Each finding is kept as it comes, so a cancel loses none.
    async fn check(&self, step: &StepContext, memory: &mut Memory) {
        let Memory {
            problems,
            commands,
            owed,
            found: (_, found),
            ..
        } = memory;
        let editor_by =
            tokio::time::Instant::now() + Duration::from_millis(self.config.editor_ms.into());
        if !owed.is_empty() {
            for command in &self.config.commands {
                found.extend(commands.check(self, step, command).await);
            }
        }
        found.extend(problems.check(&self.workspace, step, owed, editor_by).await);
        owed.clear();
    }
}

/// Shows people what goes on. If the log cannot be written, the loop finds that out for itself.
fn notice(step: &StepContext, text: impl Into<String>) {
    step.session.append(events::notice::<Checks>(text)).ok();
}
