//! What hooks answered, as the log has it, and the policy that follows from that.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, Seam, seams};
use belay_protocol::{Body, Event, Seq, UserMessage};
use belay_seams::*;
use serde::{Deserialize, Serialize};

use super::{CommandHooks, ID};
use crate::events::record;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    /// For the model, at the start of the next step.
    Started(String),
    Prompt(Prompt),
    /// About the `tool/call` with this `seq`.
    Call(Seq, Ruling),
    /// The turn ends after this step.
    Halt(String),
    /// A Stop hook's message, which keeps the turn going.
    GoOn(String),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prompt {
    #[default]
    Pass,
    Context(String),
    Block(String),
    /// The hooks could not be heard, so the message stays in the inbox.
    Hold(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    Allow,
    Ask(String),
    Deny(String),
}

impl Answer {
    pub fn log(self, session: &Session) {
        let parent = match self {
            Self::Call(call, _) => Some(call),
            _ => None,
        };
        let body = record::<CommandHooks>(self).into();
        session.stage(Draft { body, parent });
    }
}

/// The answers that still count.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pending {
    started: Option<String>,
    pub prompt: Prompt,
    calls: BTreeMap<Seq, Ruling>,
    pub halt: Option<String>,
    go_on: Option<String>,
    /// How often Stop hooks have kept this turn going.
    pub rounds: u32,
    /// The latest summary.
    pub compacted: Seq,
}

impl Pending {
    pub fn of(session: &Session) -> Self {
        session.fold(Self::clone).unwrap_or_else(|error| Self {
            halt: Some(error.to_string()),
            ..Self::default()
        })
    }
}

impl Fold for Pending {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(it) if it.plugin == ID => match Answer::deserialize(&it.value) {
                Ok(Answer::Started(text)) => self.started = Some(text),
                Ok(Answer::Prompt(prompt)) => self.prompt = prompt,
                Ok(Answer::Call(call, ruling)) => _ = self.calls.insert(call, ruling),
                Ok(Answer::Halt(reason)) => self.halt = Some(reason),
                Ok(Answer::GoOn(text)) => (self.go_on, self.rounds) = (Some(text), self.rounds + 1),
                Err(_) => {}
            },
            Body::StepStart(_) => {
                (self.started, self.prompt, self.go_on) = (None, Prompt::Pass, None)
            }
            Body::StepEnd(_) => self.calls.clear(),
            Body::SurfaceReplace(it) if it.keep.is_none() => self.compacted = event.seq,
            Body::TurnEnd(_) => {
                *self = Self {
                    started: self.started.take(),
                    compacted: self.compacted,
                    ..Self::default()
                }
            }
            _ => {}
        }
    }
}

/// `hooks` needs this, so that no hook runs whose denial nothing would act on.
pub struct Heeded;

impl Seam for Heeded {
    const NAME: &'static str = "hook-answers";
}

pub struct HookAnswers;

impl Plugin for HookAnswers {
    const ID: &str = "hook-answers";
    const PROVIDES: &[&str] = seams![Heeded];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let (policy, after) = (Arc::new(Heeded), |order: Order| Order(order.0 + 1));
        cx.add(Self::ID, FoldSpec::of::<Pending>());
        cx.on::<dyn PreStep>(after(Order::EARLY), policy.clone());
        cx.on::<dyn PreExecute>(after(Order::EARLY), policy.clone());
        cx.on::<dyn PostStep>(Order::EARLY, policy.clone());
        cx.on::<dyn TurnStopping>(after(Order::LATE), policy.clone());
        cx.provide(policy);
        Ok(())
    }
}

#[async_trait]
impl PreStep for Heeded {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let pending = Pending::of(&step.session);
        let mut context = Vec::from_iter(pending.started);
        match pending.prompt {
            Prompt::Block(reason) => return Input::Reject(reason),
            Prompt::Hold(reason) => return Input::Stop(reason),
            Prompt::Context(text) => context.push(text),
            Prompt::Pass => {}
        }
        match context.is_empty() {
            true => Input::Keep,
            false => Input::Add(context.join("\n\n")),
        }
    }
}

#[async_trait]
impl PreExecute for Heeded {
    async fn pre_execute(&self, cx: &CallContext, _: &[Access]) -> Permission {
        let pending = Pending::of(&cx.session);
        let ruling = pending.calls.get(&cx.seq).cloned();
        match pending.halt.map(Ruling::Deny).or(ruling) {
            None => Permission::Allow,
            Some(Ruling::Allow) => Permission::Vouch,
            Some(Ruling::Deny(reason)) => Permission::Deny(reason),
            Some(Ruling::Ask(reason)) => Permission::Ask {
                reason,
                rules: Vec::new(),
            },
        }
    }
}

#[async_trait]
impl PostStep for Heeded {
    async fn stop(&self, step: &StepContext) -> Option<Reason> {
        Pending::of(&step.session).halt
    }
}

#[async_trait]
impl TurnStopping for Heeded {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        Pending::of(&step.session).go_on
    }
}
