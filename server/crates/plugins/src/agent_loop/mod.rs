//! The loop: a turn is steps, and a step is one request and its tool calls.

mod ask;
mod claim;
mod stream;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::*;
use belay_seams::*;

pub struct AgentLoop;

impl Plugin for AgentLoop {
    const ID: &str = "loop";
    const PROVIDES: &[&str] = seams![dyn Loop];
    const NEEDS: &[&str] = seams![dyn Model, dyn Tools];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Loop>(Arc::new(AgentLoop));
        Ok(())
    }
}

const CUT_OFF: &str = "Your answer reached the output limit, so this call did not run. \
    Make it again in smaller parts.";

#[async_trait]
impl Loop for AgentLoop {
    async fn turn(
        &self,
        session: &Arc<Session>,
        cancel: &CancellationToken,
    ) -> AgentResult<TurnEnd> {
        let mut first_step = true;
        while !cancel.is_cancelled() {
            let Some(view) = cancel.run_until_cancelled(session.renew()).await else {
                break;
            };
            let cx = StepContext {
                session: session.clone(),
                view: view?,
                cancel: cancel.clone(),
            };
            let header = assemble(&cx).await?;
            let start = match claim::begin_step(&cx, std::mem::take(&mut first_step)).await {
                ControlFlow::Continue(start) => start,
                ControlFlow::Break(end) => return Ok(end),
            };
            let (outcome, called_tools) = step(&cx, start, header).await?;
            if outcome.reason != TurnReason::Completed {
                return Ok(outcome);
            }
            for hook in cx.view.all::<dyn PostStep>() {
                if let Ok(Some(reason)) = caught(hook.value.stop(&cx)).await {
                    session.stage(decision(&hook, Some(start), HookAction::Stop, &reason));
                    return Ok(end(TurnReason::Blocked, Some(reason)));
                }
            }
            let steered = || session.state(|state| state.has_queued(InboxKind::Steer));
            if !called_tools && !steered() && !kept_going(&cx, start).await && !steered() {
                // A turn-stopping hook can take long, and a cancel may have cut it short.
                if cancel.is_cancelled() {
                    break;
                }
                return Ok(outcome);
            }
        }
        Ok(end(TurnReason::Cancelled, None))
    }
}

/// Also says whether the model made calls. The surface cannot: a blank answer never reaches it.
async fn step(cx: &StepContext, start: Seq, header: RequestHeader) -> AgentResult<(TurnEnd, bool)> {
    let began = Instant::now();
    let answer = ask::ask(cx, start, header).await?;
    let latency_ms = began.elapsed().as_millis() as u64;
    let called_tools = answer.as_ref().is_ok_and(|it| !it.message.calls.is_empty());
    let (outcome, usage) = match answer {
        Ok(Answer { message, usage }) => (act(cx, start, message).await?, usage),
        Err(error) => (end(TurnReason::Error, Some(error.message)), None),
    };
    cx.session.stage(Draft::under(
        start,
        StepEnd {
            status: outcome.reason,
            usage,
            latency_ms,
        },
    ));
    Ok((outcome, called_tools))
}

/// Logs the model's message and settles its calls.
async fn act(cx: &StepContext, start: Seq, mut message: AssistantMessage) -> AgentResult<TurnEnd> {
    cx.session
        .state(|state| state.name_calls(&mut message.calls));
    let finish = message.finish;
    let seq = cx.session.stage(Draft::under(start, message));
    if finish == Finish::MaxTokens {
        cx.session
            .stage_with(|state| belay_session::close_calls(state, CUT_OFF, |_| None));
        return Ok(end(
            TurnReason::MaxTokens,
            Some("the answer reached the model's output limit".into()),
        ));
    }
    // The calls come from the log, which may have masked a key in them.
    let calls: Vec<_> = cx
        .session
        .state(|state| state.calls.iter().map(|open| open.call.clone()).collect());
    cx.view.get::<dyn Tools>()?.run(cx, seq, &calls).await?;
    let cancelled = finish == Finish::Cancelled || (cx.cancel.is_cancelled() && !calls.is_empty());
    Ok(end(
        if cancelled {
            TurnReason::Cancelled
        } else {
            TurnReason::Completed
        },
        None,
    ))
}

async fn assemble(cx: &StepContext) -> AgentResult<RequestHeader> {
    let model = cx.view.get::<dyn Model>()?;
    let route = cx.session.state(|state| model.route(state))?;
    dialect(&cx.view, &route.api)?;
    let tools = cx.view.get::<dyn Tools>()?.specs(cx).await;
    Ok(RequestHeader {
        route,
        system: system_prompt(&cx.view),
        tools,
    })
}

/// Whether a turn-stopping hook has more for the model.
async fn kept_going(cx: &StepContext, step: Seq) -> bool {
    for hook in cx.view.all::<dyn TurnStopping>() {
        if let Ok(Some(text)) = caught(hook.value.go_on(cx)).await {
            cx.session
                .stage(decision(&hook, Some(step), HookAction::Continue, &text));
            let message = UserMessage {
                text,
                attachments: Vec::new(),
                source: Some(hook.plugin.into()),
            };
            cx.session.stage(InboxAdd {
                kind: InboxKind::Inject,
                message,
            });
            return true;
        }
    }
    false
}

fn end(reason: TurnReason, message: Option<String>) -> TurnEnd {
    TurnEnd {
        reason,
        message,
        ..TurnEnd::default()
    }
}
