//! Ends a turn that has used up its steps, tokens or money. It looks between steps, so every call
//! has its result and the next turn can go on from there. Tokens and money count those of
//! subagents, which stop too once the turn that they work for has none left.

use std::num::NonZeroU64;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Event, Total, UserMessage};
use belay_seams::*;
use belay_session::dollars_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The most steps in one turn.
    steps: Option<NonZeroU64>,
    /// No step starts once the turn's requests come to this many tokens, in and out.
    tokens: Option<NonZeroU64>,
    /// No step starts once the turn has cost this many US dollars.
    dollars: Option<f64>,
}

pub struct Budget;

impl Plugin for Budget {
    const ID: &str = "budget";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        if let Some(dollars) = config.dollars.filter(|&dollars| dollars <= 0.0) {
            return Err(cx.fail(format!(
                "`budget.dollars` is {dollars}; give an amount above 0, or leave it out"
            )));
        }
        if config.steps.is_some() || config.tokens.is_some() || config.dollars.is_some() {
            cx.add(Self::ID, FoldSpec::of::<Steps>());
            // Ahead of the hooks that hand over what they have for the step only once.
            cx.on::<dyn PreStep>(Order::EARLY, Arc::new(config));
        }
        Ok(())
    }
}

/// The steps of the running turn.
#[derive(Default, Serialize, Deserialize)]
struct Steps {
    taken: u64,
    /// The server has not said how many tokens the last one took.
    uncounted: bool,
    /// Why the turn that this subagent works for can pay for no more.
    spent: Option<Reason>,
}

impl Fold for Steps {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::TurnStart(_) => *self = Self::default(),
            Body::StepEnd(end) => {
                self.taken += 1;
                self.uncounted = end.usage.is_none_or(|usage| usage.input_tokens == 0);
            }
            Body::PluginRecord(it) if it.plugin == Budget::ID => {
                self.spent = it.value.as_str().map(String::from);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl PreStep for Config {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let session = &step.session;
        // It goes through the log, as a replay of this session has no parent to ask.
        if let Some(top) = session.ancestors().last()
            && let Some(why) = self.used_up(0, &top.state(|state| state.totals.turn))
        {
            session.stage(events::record::<Budget>(why));
        }
        let read = |it: &Steps| (it.taken, it.uncounted, it.spent.clone());
        let (steps, uncounted, spent) = match session.fold(read) {
            Ok(counts) => counts,
            Err(error) => return Input::Stop(error.to_string()),
        };
        let turn = session.state(|state| state.totals.turn);
        let why = spent.or_else(|| self.used_up(steps, &turn));
        match why.or_else(|| self.blind(step, uncounted, &turn)) {
            // Its parent reads this, and is the session to go on with.
            Some(why) if session.state(|state| state.parent.is_some()) => Input::Stop(why),
            Some(why) => Input::Stop(format!(
                "{why}; to go on, send a message or run: belay run --resume {}",
                session.id()
            )),
            None => Input::Keep,
        }
    }
}

impl Config {
    fn used_up(&self, steps: u64, turn: &Total) -> Option<Reason> {
        let tokens = turn.input_tokens.saturating_add(turn.output_tokens);
        for (key, used, limit) in [
            ("steps", steps, self.steps),
            ("tokens", tokens, self.tokens),
        ] {
            if let Some(limit) = limit.filter(|limit| used >= limit.get()) {
                return Some(format!(
                    "the turn has used {used} of its {limit} {key} (`budget.{key}`)"
                ));
            }
        }
        let (cost, limit) = (turn.cost?, self.dollars?);
        (cost >= limit).then(|| {
            let (cost, limit) = (dollars_text(cost), dollars_text(limit));
            format!("the turn has used {cost} of its {limit} (`budget.dollars`)")
        })
    }

    /// A budget that cannot be measured stops the turn, since it would not hold otherwise.
    fn blind(&self, step: &StepContext, uncounted: bool, turn: &Total) -> Option<Reason> {
        let key = self.dollars.map(|_| "dollars");
        let key = key.or(self.tokens.map(|_| "tokens"))?;
        if uncounted {
            return Some(format!(
                "`budget.{key}` cannot be kept, as the server reports no tokens (`budget.steps` needs none)"
            ));
        }
        self.dollars?;
        let model = step.view.get::<dyn Model>().ok()?;
        // What has no price in a turn under way is the last request's model, which may be a fallback.
        let route = step.session.state(|state| match &state.header {
            Some((_, last)) if turn.unpriced > 0 => Some(last.route.clone()),
            _ => model.route(state).ok(),
        })?;
        model.info(&route).prices.is_none().then(|| {
            format!(
                "`budget.dollars` cannot be kept, as the prices of {} are not known (set `model.prices`, or for another model `prices` under `model.catalogue`)",
                route.model
            )
        })
    }
}
