//! A session's events as people read them, while they happen or afterwards.

use std::collections::BTreeMap;

use belay_plugins::workflows;
use belay_protocol::*;

use super::{Screen, style, text};

/// How much of a diff is shown while the turn runs.
const LIVE_DIFF_LINES: usize = 60;

#[derive(Default)]
pub struct Transcript {
    /// A live transcript streams the answer, and does not repeat the prompt that was just typed.
    live: bool,
    /// Whether the current attempt has had chunks of text.
    streamed: bool,
    /// A recorded transcript holds those chunks back until it knows that they count.
    held: String,
    reasoning: bool,
    /// The calls without a result, by the `seq` of their `tool/call`.
    calls: BTreeMap<Seq, ToolCall>,
    /// The script whose calls are being listed under it.
    script: Option<Seq>,
    /// The numbers of the subagents at work, by the `seq` of their call.
    subagents: BTreeMap<Seq, u64>,
    /// Shown only if a retry follows; otherwise the turn's end says the same.
    failure: Option<String>,
    /// The diff that a question has just shown. The result shows its own only if it differs.
    pub asked_diff: Option<String>,
}

impl Transcript {
    pub fn live() -> Self {
        Self {
            live: true,
            ..Self::default()
        }
    }

    pub fn recorded() -> Self {
        Self::default()
    }

    /// What the agent is busy with.
    pub fn status(&self) -> String {
        text::activity(self.calls.values().next(), self.reasoning)
    }

    pub fn show(&mut self, event: &Event, screen: &mut Screen) {
        match &event.body {
            Body::UserMessage(message) if !self.live && message.source.is_none() => {
                for line in belay_session::user_text(message).lines() {
                    screen.line(&[(style::ACCENT, "> "), (style::BOLD, line)]);
                }
            }
            Body::TurnStart(start) if !self.live && start.turn > 1 => screen.line(&[]),
            Body::AssistantChunk(chunk) => {
                self.reasoning = chunk.kind == ChunkKind::Reasoning;
                if !self.reasoning {
                    self.answer(&chunk.text, screen);
                }
            }
            Body::AssistantMessage(message) => {
                if !self.streamed {
                    self.answer(&message.text, screen);
                }
                self.end_answer(screen);
            }
            Body::RequestFailed(failed) => {
                if self.live && self.streamed {
                    warn(screen, "The answer broke off; the text above is void.");
                }
                self.held.clear();
                self.end_answer(screen);
                self.failure = Some(failed.message.clone());
            }
            Body::HookDecision(decision) if decision.action == HookAction::Retry => {
                if let Some(failure) = self.failure.take() {
                    warn(screen, &text::retrying(&failure, &decision.reason));
                }
            }
            Body::StepEnd(_) => {
                self.failure = None;
                self.end_answer(screen);
            }
            Body::ToolCall(call) => {
                if call.nested {
                    self.head_script(event.parent, screen);
                }
                self.know(event.seq, call);
            }
            Body::ApprovalAsked(ApprovalAsked {
                plan: Some(plan), ..
            }) => {
                self.answer(plan, screen);
                self.end_answer(screen);
            }
            Body::ToolResult(result) => self.result(event, result, screen),
            Body::SubagentStart(start) => self.subagents.extend(event.parent.zip(Some(start.id))),
            Body::SubagentEnd(end) => self.subagents.retain(|_, id| *id != end.id),
            Body::ToolOutput(output) => {
                if let Some(id) = event.parent.and_then(|call| self.subagents.get(&call)) {
                    for line in output.text.lines() {
                        screen.line(&[(style::DIM, &format!("  subagent {id}: {line}"))]);
                    }
                }
            }
            Body::SurfaceReplace(span) => note(screen, belay_session::display::replaced(span)),
            // What a workflow gives is the answer of its turn.
            Body::Notice(notice) if notice.plugin == workflows::ID && event.parent.is_some() => {
                self.answer(&notice.text, screen);
                self.end_answer(screen);
            }
            Body::Notice(notice) => notice.text.lines().for_each(|line| note(screen, line)),
            Body::TurnEnd(end) => self.turn_end(end, screen),
            _ => {}
        }
    }

    /// Learns of a call whose `tool/call` event may not be among those shown.
    pub fn know(&mut self, seq: Seq, call: &ToolCall) {
        self.calls.insert(seq, call.clone());
    }

    pub fn end_answer(&mut self, screen: &mut Screen) {
        screen.answer(&std::mem::take(&mut self.held));
        screen.end_line();
        (self.streamed, self.reasoning) = (false, false);
    }

    fn answer(&mut self, text: &str, screen: &mut Screen) {
        self.streamed |= !text.is_empty();
        match self.live {
            true => screen.answer(text),
            false => self.held.push_str(text),
        }
    }

    /// How a live turn fails is the command's last word, and so not said here.
    fn turn_end(&self, end: &TurnEnd, screen: &mut Screen) {
        let problem = text::turn_problem(end);
        if let Some(problem) = &problem
            && (!self.live || end.reason == TurnReason::Interrupted)
        {
            warn(screen, problem);
        }
        if let Some(usage) = &end.usage
            && (!self.live || (problem.is_none() && screen.is_terminal()))
        {
            note(screen, usage);
        }
    }

    /// A call has its line when it ends, but a script's calls need one above them.
    fn head_script(&mut self, script: Option<Seq>, screen: &mut Screen) {
        if std::mem::replace(&mut self.script, script) != script
            && let Some(call) = script.and_then(|seq| self.calls.get(&seq))
        {
            screen.line(&[
                (style::DIM, "▸ "),
                (style::BOLD, &text::shorten(&call.name, 80)),
                (
                    style::PLAIN,
                    &format!(" {}", text::shorten(&call.title, 120)),
                ),
            ]);
        }
    }

    fn result(&mut self, event: &Event, result: &ToolResult, screen: &mut Screen) {
        let call = event.parent.and_then(|seq| self.calls.remove(&seq));
        let ToolCall {
            name,
            mut title,
            nested,
            ..
        } = call.unwrap_or_default();
        if self.script.is_some() && self.script == event.parent {
            title.clear();
        }
        let (colour, mark) = match result.card.failed {
            true => (style::BAD, "✗ "),
            false => (style::GOOD, "✓ "),
        };
        let spaced = |gap: &str, text: String| match text.is_empty() {
            true => text,
            false => format!("{gap}{text}"),
        };
        screen.line(&[
            (style::PLAIN, if nested { "  " } else { "" }),
            (colour, mark),
            (style::BOLD, &text::shorten(&name, 80)),
            (style::PLAIN, &spaced(" ", text::shorten(&title, 120))),
            (style::DIM, &spaced(" · ", text::outcome(result))),
        ]);
        for task in result.card.checklist.iter().flatten() {
            let look = match task.status {
                TaskStatus::Pending => style::PLAIN,
                TaskStatus::Active => style::BOLD,
                TaskStatus::Done => style::DIM,
            };
            screen.line(&[
                (style::PLAIN, "    "),
                (look, &belay_session::display::task(task)),
            ]);
        }
        if let Some(diff) = &result.card.diff
            && self.asked_diff.take().as_ref() != Some(diff)
        {
            screen.diff(
                diff,
                if self.live {
                    LIVE_DIFF_LINES
                } else {
                    usize::MAX
                },
            );
        }
    }
}

fn warn(screen: &mut Screen, text: &str) {
    screen.line(&[(style::WARN, "! "), (style::WARN, text)]);
}

fn note(screen: &mut Screen, text: &str) {
    screen.line(&[(style::DIM, "· "), (style::DIM, text)]);
}
