//! One call's way from the model to its result: resolve, validate, plan, judge, run, render.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use belay_protocol::*;
use belay_seams::*;
use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::policy;

const TITLE_CHARS: usize = 200;

/// A call with its tool and parsed arguments, or the reason why it has none.
pub struct Resolved {
    call: Call,
    target: Result<(Arc<dyn Tool>, Value), ToolError>,
}

impl Resolved {
    pub async fn new(step: &StepContext, call: &Call) -> Self {
        let tool = find_tool(step, &call.name).await.ok_or_else(|| {
            let known: Vec<_> = Extras::latest(step).with_fixed(step).into_keys().collect();
            let message = format!(
                "There is no tool `{}`. Use one of: {}.",
                call.name,
                known.join(", ")
            );
            ToolError::new(codes::NOT_FOUND, message)
        });
        let target = tool.and_then(|tool| Ok((tool, arguments(&call.arguments)?)));
        Self {
            call: call.clone(),
            target,
        }
    }

    pub fn shared(&self) -> bool {
        self.target
            .as_ref()
            .is_ok_and(|(tool, arguments)| or_default(|| tool.shared(arguments)))
    }

    /// Logs the call and, if policy allows, starts its body, which holds `slot` while it runs.
    pub async fn start(
        self,
        step: &StepContext,
        parent: Seq,
        slot: Option<OwnedSemaphorePermit>,
    ) -> AgentResult<Running> {
        let Self { call, target } = self;
        let title = target
            .as_ref()
            .map(|(tool, arguments)| or_default(|| tool.title(arguments)))
            .unwrap_or_default();
        let title = one_line(&title);
        let logged = ToolCall {
            call_id: call.id.clone(),
            name: call.name.clone(),
            title: title.clone(),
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

        let work: Work = match admit(&cx, target, title).await {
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
}

impl Running {
    /// Can be dropped and called again.
    pub async fn done(&mut self) {
        (&mut self.work).await;
    }

    pub async fn settle(mut self) -> AgentResult<()> {
        self.done().await;
        let Self { cx, mut work } = self;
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
                text, card, images, ..
            }) => ToolResult {
                images,
                call_id: cx.call.id,
                text,
                code: None,
                card,
            },
            Err(error) => error.result(&cx.call.id),
        };
        cx.session.append(Draft::under(cx.seq, result))?;
        Ok(())
    }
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

fn one_line(title: &str) -> String {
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
