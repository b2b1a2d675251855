//! The end of a session's log as blocks of text. Its size is bounded, so drawing it costs the same
//! however long the session is.

use std::collections::{BTreeMap, VecDeque};

use belay_protocol::*;
use belay_session::State;
use belay_session::display::{activity, retrying, turn_problem};

use super::block::Block;
use super::layout::Layout;

/// Past this size the oldest blocks go, a third at once, so that the text seldom shifts.
const MAX_BYTES: usize = 96 << 10;
/// What a line counts beside its text.
const LINE_BYTES: usize = 64;
const ANSWER_BYTES: usize = 128 << 10;
const OUTPUT_BYTES: usize = 4 << 10;

const WELCOME: &str = "Write a message and send it with a code action, or your key for belay.send.\n\
    @path attaches a file, and /help lists the commands.\n\
    Go to definition opens a path, or the whole result of a tool call.";

pub struct Transcript {
    pub last_seq: Seq,
    /// Whether earlier events are left out.
    cut: bool,
    blocks: VecDeque<Block>,
    bytes: usize,
    /// The text of the answer that is streaming.
    answer: String,
    reasoning: bool,
    /// The calls without a result, and the end of their output.
    calls: BTreeMap<Seq, (ToolCall, String)>,
    /// The script whose calls are being listed under it.
    script: Option<Seq>,
    /// Shown only if a retry follows; otherwise the turn's end says the same.
    failure: Option<String>,
    running: bool,
}

pub struct Line {
    pub text: String,
    pub call: Option<Seq>,
}

impl Transcript {
    /// For the events after `last_seq`.
    pub fn after(last_seq: Seq) -> Self {
        Self {
            script: None,
            last_seq,
            cut: last_seq > 0,
            blocks: VecDeque::new(),
            bytes: 0,
            answer: String::new(),
            reasoning: false,
            calls: BTreeMap::new(),
            failure: None,
            running: false,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        self.last_seq = event.seq;
        match &event.body {
            Body::TurnStart(_) | Body::StepStart(_) => self.running = true,
            Body::UserMessage(message) if message.source.is_none() => {
                self.add(Block::message("You", message));
            }
            Body::AssistantChunk(chunk) => {
                self.reasoning = chunk.kind == ChunkKind::Reasoning;
                if !self.reasoning {
                    push_tail(&mut self.answer, &chunk.text, ANSWER_BYTES);
                }
            }
            Body::AssistantMessage(message) => {
                self.answer.clear();
                push_tail(&mut self.answer, &message.text, ANSWER_BYTES);
                self.end_answer();
            }
            Body::RequestFailed(failed) => {
                self.answer.clear();
                self.failure = Some(failed.message.clone());
            }
            Body::HookDecision(decision) if decision.action == HookAction::Retry => {
                if let Some(failure) = self.failure.take() {
                    self.warn(&retrying(&failure, &decision.reason));
                }
            }
            Body::StepEnd(_) => {
                self.failure = None;
                self.end_answer();
            }
            Body::ToolCall(call) => {
                if call.nested
                    && std::mem::replace(&mut self.script, event.parent) != event.parent
                    && let Some((&seq, (script, _))) =
                        event.parent.and_then(|seq| self.calls.get_key_value(&seq))
                {
                    self.add(Block::script(seq, script));
                }
                self.calls.insert(event.seq, (call.clone(), String::new()));
            }
            Body::ApprovalAsked(ApprovalAsked {
                plan: Some(plan), ..
            }) => self.add(Block::answer(plan)),
            Body::ToolOutput(output) => {
                if let Some((_, tail)) = event.parent.and_then(|seq| self.calls.get_mut(&seq)) {
                    push_tail(tail, &output.text, OUTPUT_BYTES);
                }
            }
            Body::ToolResult(result) => {
                let seq = event.parent.unwrap_or(event.seq);
                // The call itself may lie before the first event that was read.
                let unknown = || ToolCall {
                    call_id: result.call_id.clone(),
                    name: "call".into(),
                    ..ToolCall::default()
                };
                let call = self
                    .calls
                    .remove(&seq)
                    .map_or_else(unknown, |(call, _)| call);
                self.add(Block::finished(seq, &call, result));
            }
            Body::ReviewRevert(revert) => {
                self.add(Block::of("· ", &format!("Reverted in {}", revert.path)))
            }
            Body::SurfaceReplace(span) => {
                self.add(Block::of("· ", belay_session::display::replaced(span)))
            }
            Body::Notice(notice) => self.add(Block::of("· ", &notice.text)),
            Body::TurnEnd(end) => {
                self.running = false;
                turn_problem(end).inspect(|problem| self.warn(problem));
                self.add(Block::of("· ", end.usage.as_deref().unwrap_or_default()));
            }
            _ => {}
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.add(Block::of("! ", text));
    }

    fn end_answer(&mut self) {
        let answer = std::mem::take(&mut self.answer);
        self.add(Block::answer(&answer));
        self.reasoning = false;
    }

    fn add(&mut self, block: Block) {
        let size = |block: &Block| {
            block
                .lines
                .iter()
                .map(|line| line.len() + LINE_BYTES)
                .sum::<usize>()
        };
        if block.lines.is_empty() {
            return;
        }
        // The newest block does not count, so that a long answer does not push out its question.
        if self.bytes > MAX_BYTES {
            while self.bytes > MAX_BYTES * 2 / 3 && self.blocks.len() > 1 {
                self.bytes -= self.blocks.pop_front().as_ref().map_or(0, size);
                self.cut = true;
            }
        }
        self.bytes += size(&block);
        self.blocks.push_back(block);
    }

    /// The state can be ahead of the events that have come, and of the log, so what is newer waits.
    fn approvals<'a>(&self, state: &'a State) -> impl Iterator<Item = (Seq, &'a ApprovalAsked)> {
        let heard = state.approvals.range(..=self.last_seq);
        heard.filter_map(|(&seq, event)| match &event.body {
            Body::ApprovalAsked(asked) => Some((seq, asked)),
            _ => None,
        })
    }

    /// What the agent is busy with, while a turn runs.
    pub fn activity(&self, state: &State) -> Option<String> {
        let call = self.calls.values().next().map(|(call, _)| call);
        let asks = self.approvals(state).any(|(_, it)| it.choices.is_some());
        self.running.then(|| match call {
            _ if asks => "waiting for your answer".into(),
            _ if self.approvals(state).next().is_some() => "waiting for your approval".into(),
            None if !self.answer.is_empty() => "answering".into(),
            call => activity(call, self.reasoning),
        })
    }

    /// What still waits, from a session's state: these blocks stand nearest to the draft.
    pub fn waiting(&self, state: &State) -> Vec<Block> {
        let queued = state
            .inbox
            .iter()
            .filter(|queued| queued.id <= self.last_seq && queued.message.source.is_none());
        let queued = queued.map(|queued| {
            let heading = match queued.kind {
                InboxKind::FollowUp => "Queued for the next turn",
                InboxKind::Steer => "Queued for the next step",
                InboxKind::Inject => "Goes with the next message",
            };
            Block::message(heading, &queued.message)
        });
        let approvals = self
            .approvals(state)
            .map(|(seq, asked)| Block::approval(seq, asked));
        queued.chain(approvals).collect()
    }

    /// All that stands beside the marker, from the top. `near` follows the newest block.
    pub fn page(&self, layout: Layout, session: &SessionId, near: &[Block]) -> Vec<Line> {
        let first = match (self.cut, self.blocks.is_empty()) {
            (true, _) => Block::of(
                "· ",
                &format!("For what came earlier, run: belay log {session}"),
            ),
            (false, true) => Block::of("", WELCOME),
            (false, false) => Block::default(),
        };
        let calls = self
            .calls
            .iter()
            .filter(|(seq, _)| self.script != Some(**seq))
            .map(|(&seq, (call, output))| Block::running(seq, call, output));
        let live = Vec::from_iter([Block::answer(&self.answer)].into_iter().chain(calls));
        let blocks = [&first]
            .into_iter()
            .chain(&self.blocks)
            .chain(&live)
            .chain(near);
        let mut blocks = Vec::from_iter(blocks.filter(|block| !block.lines.is_empty()));
        if layout == Layout::DraftAbove {
            blocks.reverse();
        }
        let brief = |block: &Block| block.call.is_some() && block.lines.len() == 1;
        let mut page = Vec::new();
        for (at, block) in blocks.iter().enumerate() {
            if at > 0 && !(brief(block) && brief(blocks[at - 1])) {
                page.push(Line {
                    text: String::new(),
                    call: None,
                });
            }
            let call = block.call;
            page.extend(block.lines.iter().cloned().map(|text| Line { text, call }));
        }
        page
    }
}

/// Past `limit`, the first half gives way to an ellipsis.
fn push_tail(text: &mut String, more: &str, limit: usize) {
    text.push_str(more);
    if text.len() > limit {
        text.replace_range(..text.ceil_char_boundary(text.len() - limit / 2), "…");
    }
}

#[test]
fn the_page_does_not_grow_with_the_session() {
    let mut transcript = Transcript::after(0);
    for seq in 1..=20_000 {
        let text = format!("answer {seq}");
        let body = AssistantMessage {
            text,
            ..AssistantMessage::default()
        }
        .into();
        transcript.apply(&Event {
            seq,
            time: 0,
            body,
            parent: None,
        });
    }
    let page = transcript.page(Layout::DraftAbove, &SessionId("id".into()), &[]);
    assert!(page.len() < 3000, "{}", page.len());
    assert_eq!(page[0].text, "answer 20000");
    assert!(page.last().unwrap().text.ends_with("belay log id"));
}
