//! The scheduler. Calls that may share run in a rolling pool, and any other call is a barrier.
//! Only bodies overlap: policy and results go in the model's order.

mod pipeline;
mod policy;

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::{Call, Seq, ToolSpec};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use pipeline::{Resolved, Running};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How many calls of one step may run at once.
    parallel: NonZeroU16,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            parallel: const { NonZeroU16::new(10).unwrap() },
        }
    }
}

pub struct ToolsPlugin;

impl Plugin for ToolsPlugin {
    const ID: &str = "tools";
    const PROVIDES: &[&str] = seams![dyn Tools];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.provide::<dyn Tools>(Arc::new(config));
        Ok(())
    }
}

#[async_trait]
impl Tools for Config {
    async fn specs(&self, step: &StepContext) -> Vec<ToolSpec> {
        let tools = offer(step).await;
        tools.values().map(|tool| tool.spec().clone()).collect()
    }

    async fn run(&self, step: &StepContext, parent: Seq, calls: &[Call]) -> AgentResult<()> {
        // If the log fails, the bodies that still run are told to stop.
        let step = &StepContext {
            cancel: step.cancel.child_token(),
            ..step.clone()
        };
        let _stop = step.cancel.drop_guard_ref();
        let pool = Arc::new(Semaphore::new(self.parallel.get().into()));
        let mut running = VecDeque::new();
        for call in calls {
            let call = Resolved::new(step, call).await;
            let barrier = !call.shared();
            if barrier {
                settle_all(&mut running).await?;
            }
            if !running.is_empty() {
                // A body that needs no waiting ends first. A replay's order of events rests on it.
                tokio::task::yield_now().await;
            }
            let slot = loop {
                tokio::select! {
                    biased;
                    () = first_done(&mut running) => settle_first(&mut running).await?,
                    slot = pool.clone().acquire_owned() => break slot.ok(),
                }
            };
            running.push_back(call.start(step, parent, slot).await?);
            if barrier {
                settle_all(&mut running).await?;
            }
        }
        settle_all(&mut running).await
    }
}

async fn first_done(running: &mut VecDeque<Running>) {
    match running.front_mut() {
        Some(first) => first.done().await,
        None => std::future::pending().await,
    }
}

async fn settle_first(running: &mut VecDeque<Running>) -> AgentResult<()> {
    match running.pop_front() {
        Some(first) => first.settle().await,
        None => Ok(()),
    }
}

async fn settle_all(running: &mut VecDeque<Running>) -> AgentResult<()> {
    while !running.is_empty() {
        settle_first(running).await?;
    }
    Ok(())
}
