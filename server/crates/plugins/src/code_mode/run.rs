//! Runs a script beside the scheduler. Its calls go to the pipeline, and their results come back
//! through the log: so it sees what the log holds, with keys masked, and in the log's order.

use std::collections::{HashSet, VecDeque};

use belay_protocol::*;
use belay_seams::*;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde_json::{Value, json};

use crate::text::counted;

const TOO_LARGE: &str = "TOOL_TOO_LARGE";
const CUT: &str = "\n[… cut to fit `code-mode.output_kb`; return less …]\n";

pub async fn run(
    cx: &CallContext,
    limits: ScriptLimits,
    source: ScriptSource,
    tools: &Toolset,
    earlier: Vec<SettledCall>,
) -> Result<Output, ToolError> {
    let names = tools.keys().cloned().collect();
    let script = cx.get::<dyn CodeRuntime>()?.load(source, names, limits);
    let (scheduler, step) = (cx.get::<dyn Tools>()?, cx.step());
    let (queue, queued) = unbounded();
    let abandon = cx.cancel.child_token();
    let queued = queued.take_until(abandon.cancelled()).boxed();
    let mut printed = String::new();
    let driving = async {
        let driver = Driver {
            cx,
            limits,
            tools,
            queue,
            made: Vec::new(),
            earlier: earlier.into_iter().filter(had_its_turn).collect(),
        };
        let driving = cx
            .cancel
            .run_until_cancelled(driver.drive(script, &mut printed));
        let end = driving.await.unwrap_or_else(|| Err(cancelled()));
        // What a script asked for before it threw still runs. What a runaway one asked for does not.
        if end.as_ref().is_err_and(|it| it.code != SCRIPT_ERROR) {
            abandon.cancel();
        }
        end
    };
    let serving = async {
        let served = scheduler.serve(&step, cx.seq, queued).await;
        served.map_err(ToolError::failed)
    };
    let (end, served) = tokio::join!(driving, serving);
    served?;
    let ledger = cx
        .session
        .state(|state| state.open_call(cx.seq).map(|it| it.sub_calls.clone()));
    let ledger = ledger.unwrap_or_default();
    let clip =
        |text: String| belay_session::clip(&cx.masked(text), limits.output_bytes, CUT).into_owned();
    match end {
        Ok(returned) => {
            let text = printed + &clip(returned);
            Ok(Output {
                value: Value::Null,
                text: match text.trim_end() {
                    "" => "[The script printed and returned nothing.]".into(),
                    text => text.into(),
                },
                card: Card {
                    summary: counted(ledger.count(), "call", "calls"),
                    ..Card::default()
                },
                images: Vec::new(),
            })
        }
        Err(ToolError { code, message }) => {
            let mut message = format!("{}{ledger}", clip(message));
            if !printed.is_empty() {
                message += &format!("\nIt printed:\n{}", printed.trim_end());
            }
            Err(ToolError::new(code, message))
        }
    }
}

struct Driver<'a> {
    cx: &'a CallContext,
    limits: ScriptLimits,
    tools: &'a Toolset,
    queue: UnboundedSender<SubCall>,
    /// The script's calls, by number, until they are queued.
    made: Vec<Option<Call>>,
    /// Results that the script gets again, in the order in which it got them.
    earlier: VecDeque<SettledCall>,
}

impl Driver<'_> {
    async fn drive(
        mut self,
        mut script: Box<dyn LoadedScript>,
        printed: &mut String,
    ) -> Result<String, ToolError> {
        let (_, mut events) = self.cx.session.subscribe();
        let (mut reply, mut queued, mut open) = (None, 0, HashSet::new());
        loop {
            let progress = script.advance(reply).await;
            printed.push_str(&progress.printed);
            for (name, arguments) in progress.calls {
                let id = format!("sub_{}_{}", self.cx.seq, self.made.len());
                let arguments = self.cx.masked(arguments);
                self.made.push(Some(Call {
                    id,
                    name,
                    arguments,
                }));
            }
            // Nothing new runs before the script has come to where it was.
            if let Some(settled) = self.earlier.pop_front() {
                if let Some(Err(error)) = progress.end {
                    return Err(error);
                }
                reply = Some(self.again(&settled)?);
                continue;
            }
            for call in self.made[queued..].iter_mut().filter_map(Option::take) {
                let tool = self.tools.get(&call.name).cloned();
                let tool = tool.ok_or_else(|| {
                    ToolError::failed("the runtime named a tool that is not on offer")
                })?;
                open.insert(call.id.clone());
                // It is closed only after a cancel, or if the log has failed.
                _ = self.queue.unbounded_send(SubCall { call, tool });
            }
            queued = self.made.len();
            if let Some(end) = progress.end {
                return end;
            }
            reply = loop {
                let event = events.recv().await;
                let event = event.ok_or_else(|| ToolError::failed("the log is closed"))?;
                if let Body::ToolResult(result) = &event.body
                    && open.remove(&result.call_id)
                {
                    break self.reply(&event);
                }
            };
            // A call that the cancel cut short must not look like one that failed.
            if self.cx.cancel.is_cancelled() {
                return Err(cancelled());
            }
        }
    }

    /// The reply to a call that an earlier run settled, if this run has made the same call.
    fn again(
        &mut self,
        SettledCall { call, result }: &SettledCall,
    ) -> Result<ScriptReply, ToolError> {
        let made = number(&call.id).and_then(|at| self.made.get_mut(at)?.take());
        let same = made.is_some_and(|it| it.name == call.name && it.arguments == call.arguments);
        self.reply(result).filter(|_| same).ok_or_else(|| {
            let message = format!(
                "The script no longer makes the call to `{}` that it made before, so it cannot go \
                 on. The tools on offer may have changed.",
                call.name
            );
            ToolError::new(SCRIPT_ERROR, message)
        })
    }

    fn reply(&self, event: &Event) -> Option<ScriptReply> {
        let Body::ToolResult(ToolResult {
            call_id,
            text,
            code,
            value,
            ..
        }) = &event.body
        else {
            return None;
        };
        let message = |code: &str| text.strip_prefix(&format!("{code}: ")).unwrap_or(text);
        let outcome = match (code.as_deref(), value) {
            (None, Some(value)) => Ok(value.to_string()),
            (None, None) => Ok(json!(text).to_string()),
            // Recovery found that a file tool had done its work.
            (Some(codes::APPLIED), _) => {
                Ok(json!({"message": message(codes::APPLIED), "notes": []}).to_string())
            }
            (Some(code), _) => Err((code.to_owned(), message(code).to_owned())),
        };
        let outcome = outcome.and_then(|json| match json.len() > self.limits.value_bytes {
            true => Err((
                TOO_LARGE.into(),
                "The call ran, but its result is over `code-mode.value_kb`. Ask for less.".into(),
            )),
            false => Ok(json),
        });
        Some(ScriptReply {
            number: number(call_id)?,
            outcome,
            time: event.time,
        })
    }
}

fn number(call_id: &str) -> Option<usize> {
    call_id.rsplit('_').next()?.parse().ok()
}

/// A call that is known to have done nothing is made anew.
fn had_its_turn(settled: &SettledCall) -> bool {
    let undone = [Some(codes::NOT_STARTED), Some(codes::NOT_APPLIED)];
    !matches!(&settled.result.body, Body::ToolResult(it) if undone.contains(&it.code.as_deref()))
}

fn cancelled() -> ToolError {
    ToolError::new(codes::CANCELLED, "The user cancelled the script.")
}
