//! The scheduler. Calls that may share run in a rolling pool, and any other call is a barrier.
//! Only bodies overlap: policy goes in the caller's order, and so do a model's results.

mod pipeline;
pub(crate) mod policy;
mod presentation;

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::task::Poll;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_protocol::{Call, Seq, ToolSpec};
use belay_seams::*;
use futures::StreamExt;
use futures::stream::BoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio_util::sync::DropGuard;

use pipeline::{Resolved, Running};
pub use presentation::Presentation;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How many calls of one step, or of one script, may run at once.
    parallel: NonZeroU16,
    /// How the model calls tools: `native`, one by one; `code`, only from scripts for `run_code`; or `both`.
    presentation: Presentation,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            parallel: const { NonZeroU16::new(10).unwrap() },
            presentation: Presentation::Native,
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
        let tools = self.presentation.of(step).show(step, offer(step).await);
        tools.values().map(|tool| tool.spec().clone()).collect()
    }

    async fn run(&self, step: &StepContext, parent: Seq, calls: &[Call]) -> AgentResult<()> {
        let mut pool = Pool::new(step, parent, self.parallel, true);
        let presentation = self.presentation.of(step);
        for call in calls {
            let tool = presentation.find(step, &call.name).await;
            pool.start(Resolved::new(call.clone(), tool)).await?;
        }
        pool.settle_all().await
    }

    async fn serve(
        &self,
        step: &StepContext,
        parent: Seq,
        mut calls: BoxStream<'_, SubCall>,
    ) -> AgentResult<()> {
        let mut pool = Pool::new(step, parent, self.parallel, false);
        while let Some(call) = pool.settling(calls.next()).await? {
            pool.start(Resolved::sub_call(call)).await?;
        }
        pool.settle_all().await
    }
}

struct Pool {
    step: StepContext,
    parent: Seq,
    slots: Arc<Semaphore>,
    running: VecDeque<Running>,
    /// A model needs its results in order. A script must not wait for one call behind another.
    in_order: bool,
    /// If the log fails, the bodies that still run are told to stop.
    _stop: DropGuard,
}

impl Pool {
    fn new(step: &StepContext, parent: Seq, size: NonZeroU16, in_order: bool) -> Self {
        let cancel = step.cancel.child_token();
        Self {
            _stop: cancel.clone().drop_guard(),
            step: StepContext {
                cancel,
                ..step.clone()
            },
            parent,
            slots: Arc::new(Semaphore::new(size.get().into())),
            running: VecDeque::new(),
            in_order,
        }
    }

    async fn start(&mut self, call: Resolved) -> AgentResult<()> {
        let barrier = !call.shared();
        if barrier {
            self.settle_all().await?;
        }
        if !self.running.is_empty() {
            // A body that needs no waiting ends first. A replay's order of events rests on it.
            tokio::task::yield_now().await;
        }
        let slot = match call.pooled() {
            true => self
                .settling(self.slots.clone().acquire_owned())
                .await?
                .ok(),
            false => self.settling(std::future::ready(None)).await?,
        };
        let call = call.start(&self.step, self.parent, slot).await?;
        // A replay cannot hold back the result of a call that has no body.
        if call.refused && !self.in_order {
            return call.settle().await;
        }
        self.running.push_back(call);
        if barrier {
            self.settle_all().await?;
        }
        Ok(())
    }

    /// Waits for `wanted`, and meanwhile settles the calls that end.
    async fn settling<T>(&mut self, wanted: impl Future<Output = T>) -> AgentResult<T> {
        let mut wanted = std::pin::pin!(wanted);
        loop {
            tokio::select! {
                biased;
                call = self.next_done() => call.settle().await?,
                value = &mut wanted => return Ok(value),
            }
        }
    }

    async fn settle_all(&mut self) -> AgentResult<()> {
        while !self.running.is_empty() {
            self.next_done().await.settle().await?;
        }
        Ok(())
    }

    /// Can be dropped and called again.
    async fn next_done(&mut self) -> Running {
        let candidates = if self.in_order { 1 } else { usize::MAX };
        std::future::poll_fn(|cx| {
            let mut calls = self.running.iter_mut().take(candidates);
            let at = calls.position(|call| call.poll_done(cx).is_ready());
            at.and_then(|at| self.running.remove(at))
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
