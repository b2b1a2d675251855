//! The five events: when each fires, what its hooks are told, and which answer is logged.

use std::collections::{HashMap, HashSet};

use belay_protocol::{Body, Seq, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::answers::{Answer, Pending, Prompt, Ruling};
use super::format::Seen;
use super::run::Said;
use super::runner::{Runner, tell};

/// How often Stop hooks can keep one turn going.
const MAX_ROUNDS: u32 = 8;

/// What has been done since the session was opened.
#[derive(Default)]
struct Done {
    /// The summary that was the latest when SessionStart last fired.
    started: Option<Seq>,
    remarks: HashSet<String>,
    /// The step's calls that are judged, since policy is asked again after an approval, and what
    /// their hooks have for the model.
    context: HashMap<Seq, Vec<String>>,
    /// The arguments that the model was told to use.
    wanted: Vec<Map<String, Value>>,
}

fn done<R>(session: &Session, work: impl FnOnce(&mut Done) -> R) -> R {
    work(&mut session.local::<Mutex<Done>>().lock())
}

/// Its messages and turns are not the user's, so only its calls are hooked.
fn is_subagent(session: &Session) -> bool {
    session.state(|state| state.parent.is_some())
}

impl Runner {
    /// It fires ahead of a step, so that opening a session to look at it runs nothing.
    async fn session_start(&self, step: &StepContext) -> Result<(), String> {
        let (session, table) = (&step.session, self.table()?);
        let mut remarks = table.remarks(&step.view);
        done(session, |it| {
            remarks.retain(|remark| it.remarks.insert(remark.clone()))
        });
        if !remarks.is_empty() {
            tell(session, format!("Hooks: {}.", remarks.join("; ")));
        }
        let compacted = Pending::of(session).compacted;
        let source = match done(session, |it| it.started) {
            Some(known) if known == compacted => return Ok(()),
            Some(_) => "compact",
            None if session.state(|state| state.steps == 0) => "startup",
            None => "resume",
        };
        let said = self
            .fire(step, "SessionStart", &[source], json!({"source": source}))
            .await?;
        done(session, |it| it.started = Some(compacted));
        said.blocks
            .into_iter()
            .chain(said.halt)
            .for_each(|text| tell(session, text));
        if !said.context.is_empty() {
            Answer::Started(said.context.join("\n\n")).log(session);
        }
        Ok(())
    }

    async fn prompts(&self, step: &StepContext, input: &[UserMessage]) -> Result<Prompt, String> {
        self.session_start(step).await?;
        let mut context = Vec::new();
        for message in input {
            if message.source.is_some() {
                continue;
            }
            let said = self
                .fire(
                    step,
                    "UserPromptSubmit",
                    &[],
                    json!({"prompt": message.text}),
                )
                .await?;
            let reasons = Vec::from_iter(said.halt.into_iter().chain(said.blocks));
            if !reasons.is_empty() {
                return Ok(Prompt::Block(reasons.join("\n")));
            }
            context.extend(said.context);
        }
        Ok(match context.is_empty() {
            true => Prompt::Pass,
            false => Prompt::Context(context.join("\n\n")),
        })
    }

    async fn around_call(
        &self,
        cx: &CallContext,
        seen: &Seen<'_>,
        response: Option<Value>,
    ) -> Result<Said, String> {
        let mut input = json!({"tool_name": seen.names[0], "tool_input": seen.input, "tool_use_id": cx.call.id});
        let event = if response.is_some() {
            "PostToolUse"
        } else {
            "PreToolUse"
        };
        if let Some(response) = response {
            input["tool_response"] = response;
        }
        let mut said = self.fire(&cx.step(), event, &seen.names, input).await?;
        if let Some(reason) = said.halt.take() {
            Answer::Halt(reason).log(&cx.session);
        }
        Ok(said)
    }
}

/// The log must hold what ran, so the model makes the changed call itself. That call is not changed again.
fn redirect(session: &Session, seen: &Seen, updated: Option<Map<String, Value>>) -> Option<String> {
    let mut updated = updated?;
    if seen.names[0] == "Bash" {
        updated.shift_remove("description");
    }
    let changes = seen.changes(&updated);
    done(session, |done| {
        let followed = done
            .wanted
            .iter()
            .position(|it| seen.changes(it).is_empty());
        if followed.map(|at| done.wanted.remove(at)).is_some() || changes.is_empty() {
            return None;
        }
        done.wanted.push(updated);
        let changes = Value::Object(changes);
        Some(format!(
            "A hook changes this call. Make it again with these arguments changed: {changes}"
        ))
    })
}

#[async_trait]
impl PreStep for Runner {
    async fn pre_step(&self, step: &StepContext, input: &[UserMessage]) -> Input {
        done(&step.session, |it| it.context.clear());
        if is_subagent(&step.session) {
            return Input::Keep;
        }
        let prompt = self.prompts(step, input).await.unwrap_or_else(Prompt::Hold);
        if prompt != Pending::of(&step.session).prompt {
            Answer::Prompt(prompt).log(&step.session);
        }
        Input::Keep
    }
}

#[async_trait]
impl PreExecute for Runner {
    async fn pre_execute(&self, cx: &CallContext, _: &[Access]) -> Permission {
        let session = &cx.session;
        let again = done(session, |it| {
            let known = it.context.contains_key(&cx.seq);
            it.context.entry(cx.seq).or_default();
            known
        });
        if again || Pending::of(session).halt.is_some() {
            return Permission::Allow;
        }
        let seen = Seen::new(cx).await;
        let ruling = match self.around_call(cx, &seen, None).await {
            // The pipeline does not start it.
            Err(_) if cx.cancel.is_cancelled() => None,
            Err(why) => Some(Ruling::Deny(why)),
            Ok(said) if !said.blocks.is_empty() => Some(Ruling::Deny(
                [said.blocks, said.context].concat().join("\n"),
            )),
            Ok(said) => {
                done(session, |it| it.context.insert(cx.seq, said.context));
                let ask = (!said.asks.is_empty()).then(|| Ruling::Ask(said.asks.join(" ")));
                let deny = redirect(session, &seen, said.updated_input).map(Ruling::Deny);
                deny.or(ask).or(said.allows.then_some(Ruling::Allow))
            }
        };
        if let Some(ruling) = ruling {
            Answer::Call(cx.seq, ruling).log(session);
        }
        Permission::Allow
    }
}

#[async_trait]
impl PostExecute for Runner {
    async fn post_execute(
        &self,
        cx: &CallContext,
        outcome: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        let mut added = done(&cx.session, |it| it.context.remove(&cx.seq)).unwrap_or_default();
        let output = outcome.as_mut().ok()?;
        if !output.card.failed {
            let seen = Seen::new(cx).await;
            let response = seen.response(output);
            if let Ok(said) = self.around_call(cx, &seen, Some(response)).await {
                said.blocks
                    .iter()
                    .for_each(|text| tell(&cx.session, text.clone()));
                added.extend(said.blocks.into_iter().chain(said.context));
            }
        }
        output
            .text
            .extend(added.iter().map(|text| format!("\n\n{text}")));
        (!added.is_empty()).then(|| "a hook added to the result".into())
    }
}

#[async_trait]
impl TurnStopping for Runner {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        if is_subagent(&step.session) {
            return None;
        }
        let (session, rounds) = (&step.session, Pending::of(&step.session).rounds);
        let last = session.state(|state| match &state.surface.entries().last()?.event.body {
            Body::AssistantMessage(message) => Some(message.text.clone()),
            _ => None,
        });
        let input = json!({"stop_hook_active": rounds > 0, "last_assistant_message": last.unwrap_or_default()});
        let said = self.fire(step, "Stop", &[], input).await.ok()?;
        match said.halt {
            Some(reason) => tell(session, reason),
            None if said.blocks.is_empty() => {}
            None if rounds >= MAX_ROUNDS => {
                tell(
                    session,
                    format!("Stop hooks kept the turn going {MAX_ROUNDS} times, so it ends here."),
                );
            }
            None => {
                tell(session, said.blocks.join("\n"));
                Answer::GoOn([said.blocks, said.context].concat().join("\n")).log(session);
            }
        }
        None
    }
}
