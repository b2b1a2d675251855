//! The parts of a transcript as lines of Markdown. Every line passes through [`Block::push`].

use belay_protocol::*;
use belay_session::display::{self, line, outcome, shorten};

use super::layout::RULE;

const LINE_CHARS: usize = 8000;
const MESSAGE_LINES: usize = 40;
const DIFF_LINES: usize = 40;
const APPROVAL_LINES: usize = 200;
const OUTPUT_LINES: usize = 8;

#[derive(Default)]
pub struct Block {
    pub lines: Vec<String>,
    /// The tool call or approval that go to definition opens.
    pub call: Option<Seq>,
}

impl Block {
    /// Text that a model or a tool wrote can neither act on the terminal nor draw the marker.
    fn push(&mut self, text: &str) {
        let text = text.trim_end();
        let end = text
            .char_indices()
            .nth(LINE_CHARS)
            .map_or(text.len(), |(at, _)| at);
        let more = if end < text.len() {
            " … (line cut)"
        } else {
            ""
        };
        self.lines
            .push(line(&text[..end]).replace(RULE, "─") + more);
    }

    /// Each line under a prefix.
    pub fn of(prefix: &str, text: &str) -> Self {
        let mut block = Self::default();
        block.prefixed(prefix, text, usize::MAX);
        block
    }

    fn prefixed(&mut self, prefix: &str, text: &str, limit: usize) {
        let mut lines = text.lines();
        for text in lines.by_ref().take(limit) {
            self.push(&format!("{prefix}{text}"));
        }
        if let more @ 1.. = lines.count() {
            self.push(&format!("{prefix}… {more} more lines"));
        }
    }

    fn fenced(&mut self, language: &str, text: &str, limit: usize) {
        let fence = display::fence(text);
        self.push(&format!("{fence}{language}"));
        self.prefixed("", text, limit);
        self.push(&fence);
    }

    /// A fence that is still open is closed, so that it does not colour the rest of the chat.
    pub fn answer(text: &str) -> Self {
        let mut block = Self::of("", text.trim_start_matches(['\r', '\n']).trim_end());
        let ticks = |line: &String| line.trim_start().chars().take_while(|&c| c == '`').count();
        let fences = block.lines.iter().map(ticks).filter(|&ticks| ticks >= 3);
        let open = fences.fold(None, |open, ticks| match open {
            None => Some(ticks),
            Some(open) => (ticks < open).then_some(open),
        });
        block.lines.extend(open.map(|ticks| "`".repeat(ticks)));
        block
    }

    pub fn message(heading: &str, message: &UserMessage) -> Self {
        let mut block = Self::of("## ", heading);
        block.prefixed("> ", message.text.trim(), MESSAGE_LINES);
        for attached in &message.attachments {
            let name = match (&attached.path, attached.start_line, attached.end_line) {
                (Some(path), Some(start), Some(end)) if start < end => {
                    format!("{path}:{start}-{end}")
                }
                (Some(path), Some(start), _) => format!("{path}:{start}"),
                (Some(path), ..) => path.clone(),
                (None, ..) => shorten(attached.text.as_deref().unwrap_or_default(), 200),
            };
            block.push(&format!("> ↳ {name}"));
        }
        block
    }

    fn headed(seq: Seq, mark: char, call: &ToolCall, outcome: &str) -> Self {
        let (name, title) = (shorten(&call.name, 80), literal(&shorten(&call.title, 160)));
        let outcome = literal(outcome);
        let gap = if outcome.is_empty() { "" } else { " · " };
        let mut block = Self {
            call: Some(seq),
            ..Self::default()
        };
        let indent = if call.nested { "  " } else { "" };
        block.push(&format!("{indent}{mark} `{name}` {title}{gap}{outcome}"));
        block
    }

    /// Stands above the calls that a script makes.
    pub fn script(seq: Seq, call: &ToolCall) -> Self {
        Self::headed(seq, '▸', call, "")
    }

    fn output(&mut self, text: &str) {
        let mut tail = Vec::from_iter(text.trim_end().lines().rev().take(OUTPUT_LINES));
        tail.reverse();
        let last_state = |line| display::last_state(line).chars().take(300).collect();
        let tail: Vec<String> = tail.into_iter().map(last_state).collect();
        if !tail.is_empty() {
            self.fenced("", &tail.join("\n"), OUTPUT_LINES);
        }
    }

    pub fn running(seq: Seq, call: &ToolCall, output: &str) -> Self {
        let mut block = Self::headed(seq, '◌', call, "");
        block.output(output);
        block
    }

    /// A change shows its diff, and a failure the end of its output.
    pub fn finished(seq: Seq, call: &ToolCall, result: &ToolResult) -> Self {
        let mark = if result.card.failed { '✗' } else { '✓' };
        let mut block = Self::headed(seq, mark, call, &outcome(result));
        for task in result.card.checklist.iter().flatten() {
            block.push(&format!("- {}", display::task(task)));
        }
        match &result.card.diff {
            Some(diff) => block.fenced("diff", diff, DIFF_LINES),
            None if result.card.failed && result.code.is_none() => block.output(&result.text),
            None => {}
        }
        block
    }

    pub fn approval(seq: Seq, asked: &ApprovalAsked) -> Self {
        let mut block = Self {
            call: Some(seq),
            ..Self::default()
        };
        if let Some(choices) = &asked.choices {
            block.push("## Question");
            block.prefixed("", &asked.reason, usize::MAX);
            for choice in display::choices(choices) {
                block.push(&choice);
            }
            block.push("");
            block.push("Send your answer as a message, or choose with a code action.");
            return block;
        }
        if asked.plan.is_some() {
            block.prefixed("## ", &asked.reason, 1);
            block.push("Accept it with a code action, or send a message that says what to change.");
            return block;
        }
        block.push(&format!(
            "## Allow `{}`? {}",
            asked.tool,
            literal(&shorten(&asked.title, 160))
        ));
        block.prefixed("", &asked.reason, MESSAGE_LINES);
        block.push("Approve or reject it with a code action.");
        for (language, text) in [("sh", &asked.command), ("diff", &asked.diff)] {
            if let Some(text) = text {
                block.fenced(language, text, APPROVAL_LINES);
            }
        }
        block
    }
}

/// One line, such as a pattern or a command, as a code span if Markdown could read something into it.
pub fn literal(text: &str) -> String {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    if !text.contains(['*', '`', '~', '[', '<']) && !words.any(|word| word.starts_with('_')) {
        return text.into();
    }
    match text.contains('`') {
        true => format!("{0} {text} {0}", display::fence(text)),
        false => format!("`{text}`"),
    }
}
