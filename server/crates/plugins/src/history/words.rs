//! The text of events and queries, as the index takes it.

use std::borrow::Cow;

use belay_protocol::Body;
use belay_seams::TypedTool;

use super::HistoryPlugin;

const BEFORE: usize = 60;
const EXCERPT: usize = 200;

/// Who speaks in an event, and what they say. A search is left out, or it would find itself.
pub fn of(body: &Body) -> Option<(&'static str, Cow<'_, str>)> {
    Some(match body {
        Body::UserMessage(it) if it.source.is_none() => ("user", belay_session::user_text(it)),
        Body::AssistantMessage(message) => {
            let mut text = message.text.clone();
            for call in message
                .calls
                .iter()
                .filter(|it| it.name != HistoryPlugin::NAME)
            {
                text += &format!("\n{}", call.name);
                // Decoded, since an escape such as `\n` would stick to the word after it.
                let arguments = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments);
                for value in arguments.unwrap_or_default().values() {
                    text += " ";
                    text += &value.as_str().map_or_else(|| value.to_string(), Into::into);
                }
            }
            ("assistant", text.into())
        }
        Body::ToolResult(result) => ("result", result.text.as_str().into()),
        Body::SideAnswer(answer) => ("summary", answer.text.as_str().into()),
        _ => return None,
    })
}

/// Makes a word of each character of the scripts that are written without spaces.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => {
                spaced.extend([' ', c, ' '])
            }
            '\0' => spaced.push(' '),
            _ => spaced.push(c),
        }
    }
    spaced
}

/// Each word as a quoted string, so that none is FTS syntax.
pub fn query(words: &str) -> String {
    let words = words
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric));
    let quoted = words.map(|word| format!("\"{}\"", spaced(word).replace('"', "\"\"")));
    Vec::from_iter(quoted).join(" ")
}

/// One line from around the longest word that the text has as it was typed, or else from its start.
pub fn excerpt(text: &str, words: &str) -> String {
    let (lower, words) = (text.to_ascii_lowercase(), words.to_ascii_lowercase());
    let mut words: Vec<_> = words.split_whitespace().collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let at = words.iter().find_map(|word| lower.find(word)).unwrap_or(0);
    let start = text.floor_char_boundary(at.saturating_sub(BEFORE));
    let end = text.floor_char_boundary(start + EXCERPT);
    let line = crate::text::one_line(&text[start..end]);
    let more = |cut| if cut { "…" } else { "" };
    [more(start > 0), &line, more(end < text.len())].concat()
}
