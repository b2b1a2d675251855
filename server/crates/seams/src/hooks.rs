//! The points at which policies watch and decide, in the order in which a turn reaches them.
//!
//! The caller logs each denial, rewrite and retry with the hook's plugin and reason. A hook that
//! panics denies what it was asked about, and one that only watches is skipped.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use belay_kernel::{Registered, Seam};
use belay_protocol::*;
use belay_session::Draft;
use futures::FutureExt;

use crate::{Access, AgentResult, CallContext, ModelError, Output, StepContext, ToolError};

seam! {
    dyn PreStep => "pre-step",
    dyn OnRequest => "request",
    dyn RequestError => "request-error",
    dyn PreExecute => "pre-execute",
    dyn Approver => "approval",
    dyn Rules => "rules",
    dyn Guard => "guard",
    dyn Execute => "execute",
    dyn Interrupted => "interrupted",
    dyn PostExecute => "post-execute",
    dyn PostStep => "post-step",
    dyn TurnStopping => "turn-stopping",
}

pub type Reason = String;

pub enum Input {
    Keep,
    /// The same number of messages, changed.
    Rewrite(Vec<UserMessage>, Reason),
    /// Context of the plugin's own, which goes ahead of the user's messages.
    Add(String),
    /// Drops the claimed messages, and ends the turn as `blocked`.
    Reject(Reason),
    /// Leaves the messages in the inbox, and ends the turn as `blocked`.
    Stop(Reason),
}

#[async_trait]
pub trait PreStep: Send + Sync {
    async fn pre_step(&self, step: &StepContext, input: &[UserMessage]) -> Input;
}

#[async_trait]
pub trait OnRequest: Send + Sync {
    /// Runs before each attempt, and may append to the log. To change the header it gives a reason.
    async fn request(&self, _step: &StepContext, _header: &mut RequestHeader) -> Option<Reason> {
        None
    }

    /// Runs once the header is logged, and may change the surface. An error ends the turn.
    async fn prepare(&self, _step: &StepContext, _route: &Route) -> AgentResult<()> {
        Ok(())
    }
}

#[async_trait]
pub trait RequestError: Send + Sync {
    /// How long to wait before another attempt. `attempt` is the one that failed, from 1.
    async fn retry(
        &self,
        step: &StepContext,
        error: &ModelError,
        attempt: u32,
    ) -> Option<(Duration, Reason)>;
}

pub enum Permission {
    Allow,
    /// Also answers the other hooks' questions that an allow rule could answer. It lifts no denial.
    Vouch,
    /// `rules` would allow such a call from now on; see [`ApprovalAsked::rules`].
    Ask {
        reason: Reason,
        rules: Vec<String>,
    },
    Deny(Reason),
}

/// Every hook is heard, and the strictest answer holds.
#[async_trait]
pub trait PreExecute: Send + Sync {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission;
}

/// The service that gets the user's decision.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Logs the question and its decision. On cancel the decision is `withdrawn`.
    async fn ask(&self, cx: &CallContext, asked: ApprovalAsked) -> AgentResult<ApprovalDecided>;
}

impl CallContext {
    /// Puts a question or a plan to the user from a tool's body. Gives `Ok` with their message if
    /// they answered or accepted, and `Err` with it if not.
    pub async fn consult(&self, asked: ApprovalAsked) -> Result<Result<String, String>, ToolError> {
        let tool = self.call.name.clone();
        let approver = self.get::<dyn Approver>()?;
        let decided = approver.ask(self, ApprovalAsked { tool, ..asked }).await;
        let ApprovalDecided {
            decision, message, ..
        } = decided.map_err(ToolError::failed)?;
        match decision {
            Decision::Withdrawn => Err(ToolError::new(
                crate::codes::CANCELLED,
                "The user cancelled the turn, and did not reply.",
            )),
            Decision::Reject => Ok(Err(message.unwrap_or_default())),
            _ => Ok(Ok(message.unwrap_or_default())),
        }
    }
}

/// The rules that the user has allowed for always in this workspace.
pub trait Rules: Send + Sync {
    fn list(&self) -> std::io::Result<Vec<String>>;
    /// Changes the list in one step, even with other processes at it.
    fn update(&self, change: &mut dyn FnMut(&mut Vec<String>)) -> std::io::Result<()>;
}

/// Can only deny, and no approval overrides it.
#[async_trait]
pub trait Guard: Send + Sync {
    async fn deny(&self, cx: &CallContext, access: &[Access]) -> Option<Reason>;
}

pub trait Execute: Send + Sync {
    /// Wraps a call's body. The earliest hook is the outermost.
    fn wrap(&self, cx: &CallContext, work: crate::Work) -> crate::Work;
}

#[async_trait]
pub trait Interrupted: Send + Sync {
    /// Hears of a call that had started when belay stopped, and may log under it ahead of its result.
    async fn interrupted(&self, cx: &CallContext);
}

#[async_trait]
pub trait PostExecute: Send + Sync {
    /// To change the outcome it gives a reason.
    async fn post_execute(
        &self,
        cx: &CallContext,
        outcome: &mut Result<Output, ToolError>,
    ) -> Option<Reason>;
}

#[async_trait]
pub trait PostStep: Send + Sync {
    /// A reason ends the turn as `blocked`.
    async fn stop(&self, step: &StepContext) -> Option<Reason>;
}

#[async_trait]
pub trait TurnStopping: Send + Sync {
    /// A message for the model keeps the turn going.
    async fn go_on(&self, step: &StepContext) -> Option<String>;
}

/// The record of what a hook decided about the event `parent`.
pub fn decision<S: Seam + ?Sized>(
    hook: &Registered<'_, S>,
    parent: Option<Seq>,
    action: HookAction,
    reason: &str,
) -> Draft {
    let (hook, plugin) = (S::NAME.into(), hook.plugin.into());
    Draft {
        body: HookDecision {
            hook,
            plugin,
            action,
            reason: reason.into(),
        }
        .into(),
        parent,
    }
}

/// Asks the request-error hooks about the event `failed`, and logs a retry.
pub async fn retry_after(
    cx: &StepContext,
    failed: Seq,
    error: &ModelError,
    attempts: u32,
) -> AgentResult<Option<Duration>> {
    for hook in cx.view.all::<dyn RequestError>() {
        if let Ok(Some((delay, reason))) = caught(hook.value.retry(cx, error, attempts)).await {
            cx.session
                .append(decision(&hook, Some(failed), HookAction::Retry, &reason))?;
            return Ok(Some(cx.view.get::<dyn crate::Clock>()?.lasts(delay)));
        }
    }
    Ok(None)
}

/// Runs a plugin's code, and turns its panic into a reason.
pub async fn caught<T>(work: impl Future<Output = T>) -> Result<T, Reason> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.map_err(|panic| format!("it panicked: {}", panic_text(&*panic).unwrap_or("?")))
}

pub fn panic_text(panic: &(dyn std::any::Any + Send)) -> Option<&str> {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied())
}
