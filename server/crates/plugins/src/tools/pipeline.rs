//! One call's way from the model to its result: resolve, validate, plan, judge, run, render.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll};

use belay_protocol::*;
use belay_seams::*;
use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::policy;

const TITLE_CHARS: usize = 200;
/// How much text is logged beside a structured value, for people to read.
const TEXT_BESIDE_VALUE: usize = 4000;

/// A call with its tool and parsed arguments, or the reason why it has none.
pub struct Resolved {
    call: Call,
    target: Result<(Arc<dyn Tool>, Value), ToolError>,
    /// The call is not the model's.
    sub: bool,
}

impl Resolved {
    pub fn new(call: Call, tool: Result<Arc<dyn Tool>, ToolError>) -> Self {
        let target = tool.and_then(|tool| Ok((tool, arguments(&call.arguments)?)));
        Self {
            call,
            target,
            sub: false,
        }
    }

    pub fn sub_call(SubCall { call, tool }: SubCall) -> Self {
        Self {
            sub: true,
            ..Self::new(call, Ok(tool))
        }
    }

    pub fn shared(&self) -> bool {
        self.target
            .as_ref()
            .is_ok_and(|(tool, arguments)| or_default(|| tool.shared(arguments)))
    }

    pub fn pooled(&self) -> bool {
        (self.target.as_ref()).map_or(true, |(tool, _)| tool.pooled())
    }

    /// Logs the call and, if policy allows, starts its body, which holds `slot` while it runs.
    pub async fn start(
        self,
        step: &StepContext,
        parent: Seq,
        slot: Option<OwnedSemaphorePermit>,
    ) -> AgentResult<Running> {
        let Self { call, target, sub } = self;
        let title = target
            .as_ref()
            .map(|(tool, arguments)| or_default(|| tool.title(arguments)))
            .unwrap_or_default();
        let title = first_line(&title);
        let logged = ToolCall {
            call_id: call.id.clone(),
            name: call.name.clone(),
            title: title.clone(),
            arguments: sub.then(|| call.arguments.clone()),
            nested: step
                .session
                .state(|state| state.open_call(parent).is_some()),
        };
        let seq = step.session.stage(Draft::under(parent, logged));
        let StepContext {
            session,
            view,
            cancel,
        } = step.clone();
        let cx = CallContext {
            session,
            view,
            cancel,
            seq,
            call,
        };

        let admitted = admit(&cx, target, title).await;
        let refused = admitted.is_err();
        let work: Work = match admitted {
            Ok(work) => {
                let body = tokio::spawn(async move {
                    let _slot = slot;
                    caught(work)
                        .await
                        .unwrap_or_else(|panic| Err(crashed(panic)))
                });
                body.map(|joined| joined.unwrap_or_else(|error| Err(ToolError::failed(error))))
                    .boxed()
            }
            Err(error) => std::future::ready(Err(error)).boxed(),
        };
        cx.session.failure().map_or(Ok(()), Err)?;
        Ok(Running {
            cx,
            work: maybe_done(work),
            sub,
            refused,
        })
    }
}

/// Everything up to `tool/start`. A failure of the log comes back as an error too.
async fn admit(
    cx: &CallContext,
    target: Result<(Arc<dyn Tool>, Value), ToolError>,
    title: String,
) -> Result<Work, ToolError> {
    let (tool, arguments) = target?;
    let planning = cx
        .cancel
        .run_until_cancelled(caught(tool.plan(cx.clone(), &arguments)));
    let plan = planning
        .await
        .ok_or_else(policy::not_started)?
        .map_err(crashed)??;
    let has_effects = plan.has_effects();
    let question = policy::judge(cx, &plan.access).await?;
    let work = plan.work?;
    if let Some(question) = question {
        policy::ask(cx, &plan.access, ApprovalAsked { title, ..question }).await?;
    }
    if cx.cancel.is_cancelled() {
        return Err(policy::not_started());
    }
    cx.session.append(Draft::under(
        cx.seq,
        ToolStart {
            call_id: cx.call.id.clone(),
        },
    ))?;
    if has_effects {
        cx.session.sync().await?;
    }
    let wrappers: Vec<_> = cx
        .view
        .all::<dyn Execute>()
        .map(|hook| hook.value.clone())
        .collect();
    let cx = cx.clone();
    Ok(async move {
        wrappers
            .iter()
            .rev()
            .fold(work, |work, hook| hook.wrap(&cx, work))
            .await
    }
    .boxed())
}

pub struct Running {
    cx: CallContext,
    work: MaybeDone<Work>,
    sub: bool,
    /// Its body never ran.
    pub refused: bool,
}

impl Running {
    pub fn poll_done(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.work.poll_unpin(cx)
    }

    pub async fn settle(self) -> AgentResult<()> {
        let Self {
            cx, mut work, sub, ..
        } = self;
        (&mut work).await;
        let mut outcome = std::pin::Pin::new(&mut work)
            .take_output()
            .expect("the work is done");
        for hook in cx.view.all::<dyn PostExecute>() {
            if let Ok(Some(reason)) = caught(hook.value.post_execute(&cx, &mut outcome)).await {
                cx.session
                    .stage(decision(&hook, Some(cx.seq), HookAction::Rewrite, &reason));
            }
        }
        let result = match outcome {
            Ok(Output {
                value,
                text,
                card,
                images,
            }) => {
                let value = (sub && !value.is_null()).then_some(value);
                ToolResult {
                    text: if value.is_some() {
                        abridged(&cx, text)
                    } else {
                        text
                    },
                    images,
                    call_id: cx.call.id,
                    code: None,
                    card,
                    value,
                }
            }
            Err(error) => error.result(&cx.call.id),
        };
        cx.session.append(Draft::under(cx.seq, result))?;
        Ok(())
    }
}

/// Keys are masked first, so that the cut leaves no half of one.
fn abridged(cx: &CallContext, text: String) -> String {
    belay_session::clip(&cx.masked(text), TEXT_BESIDE_VALUE, "\n[…]\n").into_owned()
}

fn arguments(text: &str) -> Result<Value, ToolError> {
    let text = if text.trim().is_empty() { "{}" } else { text };
    serde_json::from_str(text)
        .map(Value::Object)
        .map_err(|error| {
            ToolError::new(
                codes::INVALID_ARGUMENTS,
                format!("The arguments are not a JSON object: {error}."),
            )
        })
}

/// A tool that panics when asked about a call leaves it exclusive and untitled.
fn or_default<T: Default>(ask: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(ask)).unwrap_or_default()
}

fn crashed(panic: Reason) -> ToolError {
    ToolError::failed(format!(
        "The tool failed: {panic}. It may have had part of its effect."
    ))
}

fn first_line(title: &str) -> String {
    let title = title.trim();
    let line: String = title
        .chars()
        .take_while(|&c| c != '\n')
        .take(TITLE_CHARS)
        .collect();
    if line.len() < title.len() {
        line + " …"
    } else {
        line
    }
}
