//! Reminds a model that keeps making the same calls for the same results, and then ends its turn.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Event, InboxAdd, InboxKind};
use belay_seams::*;
use rustc_hash::FxBuildHasher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Identical steps in a row before the reminder.
    remind_after: u32,
    /// Identical steps in a row before the turn ends.
    stop_after: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            remind_after: 3,
            stop_after: 8,
        }
    }
}

const REMINDER: &str = "You are repeating the same calls and getting the same results. \
    Try something else, or tell the user what is in the way.";

pub struct RepeatGuard;

impl Plugin for RepeatGuard {
    const ID: &str = "repeat-guard";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.add(Self::ID, FoldSpec::of::<Repeats>());
        cx.on::<dyn PostStep>(Order::NORMAL, Arc::new(config));
        Ok(())
    }
}

/// A step repeats if its calls and results are those of one of the last two, so that going back
/// and forth counts too. One without calls is known by its text.
#[derive(Default, Serialize, Deserialize)]
struct Repeats {
    step: u64,
    recent: VecDeque<u64>,
    in_a_row: u32,
}

impl Fold for Repeats {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::TurnStart(_) => *self = Self::default(),
            Body::UserMessage(message) if message.source.is_none() => *self = Self::default(),
            Body::AssistantMessage(message) if message.calls.is_empty() => {
                self.step = FxBuildHasher.hash_one((self.step, &message.text))
            }
            Body::AssistantMessage(message) => {
                for call in &message.calls {
                    self.step = FxBuildHasher.hash_one((self.step, &call.name, &call.arguments));
                }
            }
            Body::ToolResult(result) => {
                self.step = FxBuildHasher.hash_one((self.step, &result.text))
            }
            Body::StepEnd(_) => {
                let step = std::mem::take(&mut self.step);
                self.in_a_row = if self.recent.contains(&step) {
                    self.in_a_row + 1
                } else {
                    1
                };
                self.recent.truncate(1);
                self.recent.push_front(step);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl PostStep for Config {
    async fn stop(&self, step: &StepContext) -> Option<Reason> {
        let steps = step
            .session
            .fold(|repeats: &Repeats| repeats.in_a_row)
            .ok()?;
        if steps == self.remind_after {
            step.session.stage(InboxAdd {
                kind: InboxKind::Inject,
                message: events::message::<RepeatGuard>(REMINDER),
            });
        }
        (steps >= self.stop_after).then(|| format!("the model repeated itself for {steps} steps"))
    }
}
