//! A workflow's turn: one call through the pipeline, whose body is the script.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::*;
use belay_seams::*;
use belay_session::OpenCall;
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use super::{CALL, RESUME, Run, Runs, Workflows};
use crate::events::notice;

#[async_trait]
impl Chore for Workflows {
    fn due(&self, session: &Session) -> bool {
        session
            .fold(|runs: &Runs| !runs.queued.is_empty())
            .unwrap_or(false)
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        let step = StepContext {
            view: cx.session.renew().await?,
            ..cx.clone()
        };
        let session = &step.session;
        let (Some(run), Some(turn)) = (
            session.fold(|runs: &Runs| runs.queued.front().cloned())?,
            session.state(|state| state.turn),
        ) else {
            return Ok(());
        };
        let call = Call {
            id: format!("{CALL}_{turn}"),
            name: CALL.into(),
            arguments: serde_json::json!(run).to_string(),
        };
        let spec = ToolSpec {
            name: CALL.into(),
            description: String::new(),
            parameters: Value::Null,
        };
        let (id, tool) = (call.id.clone(), Arc::new(Attempt(spec, run.clone())));
        let calls = futures::stream::iter([SubCall { call, tool }]).boxed();
        step.view
            .get::<dyn Tools>()?
            .serve(&step, turn, calls)
            .await?;

        let mut outcome = None;
        step.view
            .get::<dyn Store>()?
            .scan(session.id(), turn, &mut |event| {
                if let Body::ToolResult(result) = event.body
                    && result.call_id == id
                {
                    outcome = Some(result);
                }
                true
            })?;
        match outcome {
            Some(ToolResult {
                code: None, text, ..
            }) => _ = session.append(Draft::under(turn, notice::<Self>(text)))?,
            Some(_) if session.fold(|runs: &Runs| runs.unfinished.is_some())? => {
                _ = session.append(notice::<Self>(format!("To go on with it: {RESUME}")))?
            }
            Some(result) => {
                return Err(AgentError::Invalid(format!(
                    "/{} failed: {}",
                    run.name, result.text
                )));
            }
            None => {}
        }
        Ok(())
    }
}

/// The tool of one run. It is never on offer.
struct Attempt(ToolSpec, Run);

#[async_trait]
impl Tool for Attempt {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn title(&self, _: &Value) -> String {
        self.1.command()
    }

    fn shared(&self, _: &Value) -> bool {
        false
    }

    async fn plan(&self, cx: CallContext, _: &Value) -> Result<Plan, ToolError> {
        let Run {
            args,
            code,
            began,
            resumes,
            ..
        } = self.1.clone();
        let scripts = cx.get::<dyn Scripts>()?;
        let work = async move {
            let earlier = resumes.map(|first| settled(&cx, first)).transpose()?;
            let source = ScriptSource {
                code,
                args: Some(args),
                began: Some(began),
            };
            let tools = offer(&cx.step()).await;
            scripts
                .run(&cx, source, &tools, earlier.unwrap_or_default())
                .await
        };
        Ok(Plan {
            access: Vec::new(),
            work: Ok(work.boxed()),
        })
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}

/// The calls of every attempt since the `tool/call` `first`, in the order of their results. Only
/// the latest workflow can be resumed, so all that follow that one are attempts at it.
fn settled(cx: &CallContext, first: Seq) -> Result<Vec<SettledCall>, ToolError> {
    let (mut attempts, mut open, mut settled) =
        (HashSet::from([first]), HashMap::new(), Vec::new());
    cx.get::<dyn Store>()?
        .scan(cx.session.id(), first, &mut |event| {
            let parent = event.parent.unwrap_or(0);
            match &event.body {
                Body::ToolCall(ToolCall {
                    call_id,
                    name,
                    arguments: Some(arguments),
                    nested,
                    ..
                }) => {
                    if attempts.contains(&parent) {
                        let (id, name, arguments) =
                            (call_id.clone(), name.clone(), arguments.clone());
                        open.insert(
                            event.seq,
                            Call {
                                id,
                                name,
                                arguments,
                            },
                        );
                    } else if !nested && name == CALL {
                        attempts.insert(event.seq);
                    }
                }
                Body::ToolResult(_) => {
                    if let Some(call) = open.remove(&parent) {
                        settled.push(SettledCall {
                            call,
                            result: Arc::new(event),
                        });
                    }
                }
                _ => {}
            }
            true
        })?;
    Ok(settled)
}
