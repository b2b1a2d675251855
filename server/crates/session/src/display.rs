//! Text for people, as every front words it. What a model, a tool or a file wrote must not act on a
//! terminal, so what would act is spelled out.

use std::borrow::Cow;

use belay_protocol::{Task, TaskStatus, ToolCall, ToolResult, TurnEnd, TurnReason};

/// Running text: it keeps its tabs and line ends.
pub fn prose(text: &str) -> Cow<'_, str> {
    // A CRLF may be split over two chunks, so a carriage return is dropped and not spelled out.
    let acts = |c: char| c.is_control() && c != '\n' && c != '\t';
    replace(text, acts, |c| match c {
        '\r' => String::new(),
        c => c.escape_default().to_string(),
    })
}

/// One line that reads in the order in which it is written, as a command that is up for approval must.
pub fn line(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let acts = |c: char| (c.is_control() && c != '\t') || reorders(c);
    replace(text, acts, |c| c.escape_default().to_string())
}

/// The same JSON value, with escapes for the control characters that JSON lets stand.
pub fn json(text: &str) -> Cow<'_, str> {
    let acts = |c| matches!(c, '\u{7f}'..='\u{9f}');
    replace(text, acts, |c| format!("\\u{:04x}", c as u32))
}

/// The start of the first line, with an ellipsis if there is more.
pub fn shorten(text: &str, limit: usize) -> String {
    let text = text.trim();
    let first = text.lines().next().unwrap_or_default();
    let end = first
        .char_indices()
        .nth(limit)
        .map_or(first.len(), |it| it.0);
    let mut short = first[..end].to_owned();
    if short.len() < text.len() {
        short.push('…');
    }
    short
}

/// What stays of a line of output that carriage returns start again, as in a progress bar.
pub fn last_state(line: &str) -> &str {
    line.rsplit('\r')
        .find(|it| !it.is_empty())
        .unwrap_or_default()
}

/// Why a turn did not complete, if it did not.
pub fn turn_problem(end: &TurnEnd) -> Option<String> {
    let general = match end.reason {
        TurnReason::Completed => return None,
        TurnReason::Cancelled => "The turn was cancelled.",
        TurnReason::Interrupted => "The turn was cut short: belay stopped while it ran.",
        TurnReason::Blocked => "A policy blocked the turn.",
        TurnReason::MaxTokens => "The answer was cut off at the model's output limit.",
        TurnReason::Error => "The turn failed.",
    };
    Some(end.message.clone().unwrap_or_else(|| general.into()))
}

/// That a failed request is sent again, with the reason of the hook that said so.
pub fn retrying(failure: &str, reason: &str) -> String {
    format!("Trying again: {failure} ({reason})")
}

/// What a running turn is busy with, given its first call without a result.
pub fn activity(call: Option<&ToolCall>, reasoning: bool) -> String {
    match call {
        Some(call) => format!("{} {}", call.name, shorten(&call.title, 200)),
        None if reasoning => "thinking".into(),
        None => "waiting for the model".into(),
    }
}

/// How a call ended, in one line.
pub fn outcome(result: &ToolResult) -> String {
    let summary = shorten(&result.card.summary, 200);
    match &result.code {
        Some(code) => format!("{code}: {summary}"),
        None => summary,
    }
}

/// A Markdown fence that nothing in `content` can close.
pub fn fence(content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(longest.max(2) + 1)
}

fn replace(text: &str, acts: impl Fn(char) -> bool, by: impl Fn(char) -> String) -> Cow<'_, str> {
    if text.bytes().all(|it| matches!(it, b' '..=b'~')) || !text.contains(&acts) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match acts(c) {
            true => safe.push_str(&by(c)),
            false => safe.push(c),
        }
    }
    safe.into()
}

/// What a `surface/replace` did.
pub fn replaced(span: &belay_protocol::SurfaceReplace) -> &'static str {
    match span.keep {
        Some(_) => "Long tool results were shortened for the model.",
        None => "Earlier messages were summarised.",
    }
}

/// A line of a checklist.
pub fn task(task: &Task) -> String {
    let mark = match task.status {
        TaskStatus::Pending => ' ',
        TaskStatus::Active => '>',
        TaskStatus::Done => 'x',
    };
    format!("[{mark}] {}", task.text)
}

/// A question's choices, a line each.
pub fn choices(choices: &[String]) -> Vec<String> {
    let numbered = can_number(choices);
    let line = |(at, choice): (usize, &String)| match numbered {
        true => format!("{}. {choice}", at + 1),
        false => format!("- {choice}"),
    };
    choices.iter().enumerate().map(line).collect()
}

/// The choice whose number was typed, or else the text itself.
pub fn chosen(choices: &[String], typed: &str) -> String {
    let typed = typed.trim();
    let number = typed.parse::<usize>().ok().filter(|_| can_number(choices));
    let choice = number.and_then(|number| choices.get(number.checked_sub(1)?));
    choice.map_or(typed, String::as_str).into()
}

/// Among the choices 2, 4 and 8, a typed 2 must not mean 4.
fn can_number(choices: &[String]) -> bool {
    !choices.iter().any(|it| it.parse::<usize>().is_ok())
}
