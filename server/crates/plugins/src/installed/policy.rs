//! A plugin's hooks. They can only tighten, and one that fails denies. Every objection is logged, and
//! a replay runs these same hooks on the logged answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use belay_kernel::{Mount, Order};
use belay_protocol::plugin::{self as wire, CallVerdict, Hook, ResultVerdict, StepVerdict};
use belay_protocol::{Card, Seq, UserMessage};
use belay_seams::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::link::Failure;
use super::roster::{Logged, Record};
use super::runner::Seat;

/// An objection.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Add(String),
    Reject(Reason),
    Stop(Reason),
    Ask(Reason),
    Deny(Reason),
    Replace { text: String, reason: Reason },
    Withhold(Reason),
}

pub enum Question<'a> {
    Step(&'a StepContext, &'a [UserMessage]),
    Call(&'a CallContext, &'a [Access]),
    Result(&'a CallContext, &'a Result<Output, ToolError>),
}

impl Question<'_> {
    /// The event that its answer is logged under.
    pub fn parent(&self) -> Option<Seq> {
        match self {
            Self::Step(..) => None,
            Self::Call(cx, _) | Self::Result(cx, _) => Some(cx.seq),
        }
    }
}

#[async_trait]
pub trait Judge: Send + Sync {
    async fn answer(&self, question: Question<'_>) -> Option<Answer>;
    /// Hears that a call has passed every policy and the user.
    fn passed(&self, _cx: &CallContext) {}
}

pub(super) fn mount(cx: &mut Mount, wanted: &[Hook], judge: &Arc<dyn Judge>) {
    let hooks = Arc::new(Hooks {
        judge: judge.clone(),
        judged: AtomicU64::default(),
    });
    if wanted.contains(&Hook::PreStep) {
        cx.on::<dyn PreStep>(Order::NORMAL, hooks.clone());
    }
    if wanted.contains(&Hook::PostExecute) {
        cx.on::<dyn PostExecute>(Order::NORMAL, hooks.clone());
    }
    // A call must not run if its result could not be judged.
    if wanted.iter().any(|it| *it != Hook::PreStep) {
        cx.on::<dyn PreExecute>(Order::LATE, hooks.clone());
        cx.on::<dyn Execute>(Order::NORMAL, hooks);
    }
}

struct Hooks {
    judge: Arc<dyn Judge>,
    /// The last call. It is judged again once the user has approved it, and has passed by then.
    judged: AtomicU64,
}

#[async_trait]
impl PreStep for Hooks {
    async fn pre_step(&self, step: &StepContext, input: &[UserMessage]) -> Input {
        match self.judge.answer(Question::Step(step, input)).await {
            Some(Answer::Add(text)) => Input::Add(text),
            Some(Answer::Reject(reason)) => Input::Reject(reason),
            Some(Answer::Stop(reason)) => Input::Stop(reason),
            _ => Input::Keep,
        }
    }
}

#[async_trait]
impl PreExecute for Hooks {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        if self.judged.swap(cx.seq, Relaxed) == cx.seq {
            return Permission::Allow;
        }
        match self.judge.answer(Question::Call(cx, access)).await {
            Some(Answer::Deny(reason)) => Permission::Deny(reason),
            Some(Answer::Ask(reason)) => Permission::Ask {
                reason,
                rules: Vec::new(),
            },
            _ => Permission::Allow,
        }
    }
}

impl Execute for Hooks {
    fn wrap(&self, cx: &CallContext, work: Work) -> Work {
        self.judge.passed(cx);
        work
    }
}

#[async_trait]
impl PostExecute for Hooks {
    async fn post_execute(
        &self,
        cx: &CallContext,
        outcome: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        match (
            self.judge.answer(Question::Result(cx, outcome)).await?,
            outcome,
        ) {
            (Answer::Replace { text, reason }, Ok(output)) => {
                // Nothing of the old result may reach the model in another form.
                let card = Card {
                    summary: belay_session::display::shorten(&reason, 100),
                    ..output.card.clone()
                };
                *output = Output {
                    value: text.clone().into(),
                    text,
                    card,
                    images: Vec::new(),
                };
                Some(reason)
            }
            (Answer::Replace { text, reason }, Err(error)) => {
                error.message = text;
                Some(reason)
            }
            (Answer::Withhold(reason), outcome) => {
                let message = format!("The call ran, but its result is withheld. {reason}");
                *outcome = Err(ToolError::new(codes::DENIED, message));
                Some(reason)
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Judge for Seat {
    async fn answer(&self, question: Question<'_>) -> Option<Answer> {
        let (session, answer) = match question {
            Question::Step(step, input) => {
                // The messages stay in the inbox, as nobody has judged them.
                let stop = || Some(Answer::Stop("the turn was cancelled".into()));
                let answer = step.cancel.run_until_cancelled(self.step(step, input));
                (&step.session, answer.await.unwrap_or_else(stop))
            }
            // A cancelled call does not start, whatever is answered.
            Question::Call(cx, access) => {
                let answer = cx.cancel.run_until_cancelled(self.call(cx, access));
                (&cx.session, answer.await?)
            }
            Question::Result(cx, outcome) => (&cx.session, self.result(cx, outcome).await),
        };
        let id = super::id(&self.runner.release.manifest.name);
        Record::Answer(id, answer.clone()?).log(session, question.parent());
        answer
    }
}

impl Seat {
    fn failed(&self, failure: &Failure) -> Reason {
        format!("A policy failed. {}", self.explain(failure))
    }

    fn signed(&self, reason: &str) -> Reason {
        format!("Plugin {}: {reason}", self.runner.release.manifest.name)
    }

    async fn step(&self, step: &StepContext, input: &[UserMessage]) -> Option<Answer> {
        let typed = input.iter().filter(|it| it.source.is_none());
        let params = wire::PreStep {
            session: step.session.id().to_string(),
            messages: typed.map(|it| it.text.clone()).collect(),
        };
        match self.ask(&step.session, &params, None).await {
            Ok(StepVerdict::Allow) => None,
            Ok(StepVerdict::Add { text }) => (!text.trim().is_empty()).then_some(Answer::Add(text)),
            Ok(StepVerdict::Deny { reason }) => Some(Answer::Reject(reason)),
            Err(failure) => Some(Answer::Stop(self.failed(&failure))),
        }
    }

    async fn call(&self, cx: &CallContext, access: &[Access]) -> Option<Answer> {
        let verdict = if (self.runner.release.manifest.hooks).contains(&Hook::PreExecute) {
            let params = wire::PreExecute {
                session: cx.session.id().to_string(),
                name: cx.call.name.clone(),
                arguments: arguments(cx),
                access: access.iter().map(described).collect(),
            };
            self.ask(&cx.session, &params, None).await
        } else {
            self.link(&cx.session).await.map(|_| CallVerdict::Allow)
        };
        match verdict {
            Ok(CallVerdict::Allow) => None,
            Ok(CallVerdict::Ask { reason }) => Some(Answer::Ask(self.signed(&reason))),
            Ok(CallVerdict::Deny { reason }) => Some(Answer::Deny(self.signed(&reason))),
            Err(failure) => Some(Answer::Deny(self.failed(&failure))),
        }
    }

    async fn result(
        &self,
        cx: &CallContext,
        outcome: &Result<Output, ToolError>,
    ) -> Option<Answer> {
        let is_this = |open: &belay_session::OpenCall| open.seq == Some(cx.seq) && !open.started;
        if cx.session.state(|state| state.calls.iter().any(is_this)) {
            return None;
        }
        let (text, failed) = match outcome {
            Ok(output) => (output.text.clone(), output.card.failed),
            Err(error) => (error.message.clone(), true),
        };
        let params = wire::PostExecute {
            session: cx.session.id().to_string(),
            name: cx.call.name.clone(),
            arguments: arguments(cx),
            text: cx.masked(text),
            failed,
        };
        match self.ask(&cx.session, &params, None).await {
            Ok(ResultVerdict::Allow) => None,
            Ok(ResultVerdict::Replace { text, reason }) => Some(Answer::Replace { text, reason }),
            Err(failure) => Some(Answer::Withhold(self.failed(&failure))),
        }
    }
}

fn arguments(cx: &CallContext) -> Value {
    Value::Object(serde_json::from_str(&cx.call.arguments).unwrap_or_default())
}

fn described(access: &Access) -> wire::Access {
    let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
    match access {
        Access::Read(path) => wire::Access::Read { path: text(path) },
        Access::Write { path, .. } => wire::Access::Write { path: text(path) },
        Access::Command { command, escalate } => wire::Access::Command {
            command: command.clone(),
            escalate: escalate.is_some(),
        },
        Access::Host(host) => wire::Access::Host { host: host.clone() },
        Access::Opaque | Access::Query => wire::Access::Opaque,
    }
}

/// Stands in for the policy of the plugin with this name, which is no longer installed.
pub(super) struct Missing(pub String);

impl Missing {
    fn is_waived(&self, cx: &CallContext) -> bool {
        let waived = cx.session.fold(|it: &Logged| it.is_waived(&self.0));
        waived.unwrap_or(false)
    }
}

#[async_trait]
impl Judge for Missing {
    async fn answer(&self, question: Question<'_>) -> Option<Answer> {
        let Question::Call(cx, _) = question else {
            return None;
        };
        let name = &self.0;
        let answer = (!self.is_waived(cx)).then(|| {
            Answer::Ask(format!(
                "The policy of plugin {name} is gone. If you allow this, the session goes on without it."
            ))
        })?;
        Record::Answer(super::id(name), answer.clone()).log(&cx.session, Some(cx.seq));
        Some(answer)
    }

    fn passed(&self, cx: &CallContext) {
        if !self.is_waived(cx) {
            Record::Waived(self.0.clone()).log(&cx.session, Some(cx.seq));
        }
    }
}
