//! The body of a side request, as a function of the log.

use std::borrow::Cow;
use std::fmt::Write;

use belay_protocol::{RequestHeader, Route, SideContext};

use crate::{Encoder, Entry, Message, RequestBody, State};

/// The header to make the request's encoder for.
pub fn side_header(state: &State, route: &Route, context: SideContext) -> RequestHeader {
    let header = match (context, &state.header) {
        (SideContext::Prefix { .. }, Some((_, header))) => (**header).clone(),
        _ => RequestHeader::default(),
    };
    RequestHeader {
        route: route.clone(),
        ..header
    }
}

pub fn side_body(
    state: &State,
    context: SideContext,
    text: &str,
    encoder: Box<dyn Encoder>,
) -> RequestBody {
    let (entries, text): (&[Entry], Cow<'_, str>) = match context {
        SideContext::Nothing => (&[], text.into()),
        SideContext::Prefix { to } => (state.surface.through(to), text.into()),
        SideContext::Transcript { to, bytes } => {
            let transcript = transcript(state.surface.through(to), bytes as usize);
            (
                &[],
                format!("<conversation>\n{transcript}</conversation>\n\n{text}").into(),
            )
        }
    };
    crate::request::encode_once(encoder, state, entries, Message::User(text))
}

/// The messages as plain text of about `bytes` at most. The longest lose their middles first.
pub fn transcript(entries: &[Entry], bytes: usize) -> String {
    const GAP: &str = " […] ";
    let mut parts: Vec<(&str, Cow<'_, str>)> = Vec::new();
    for entry in entries {
        match entry.message() {
            Message::User(text) => parts.push(("User", text)),
            Message::Result(result) => parts.push(("Result", result.text.as_str().into())),
            Message::Assistant(message) => {
                parts.push(("Assistant", message.text.as_str().into()));
                let calls = message.calls.iter();
                parts.extend(
                    calls.map(|it| ("Call", format!("{} {}", it.name, it.arguments).into())),
                );
            }
        }
    }
    parts.retain(|(_, text)| !text.is_empty());
    let total = |each: usize| -> usize {
        parts
            .iter()
            .map(|(role, text)| role.len() + 3 + text.len().min(each + GAP.len()))
            .sum()
    };
    let mut each = bytes;
    while each > 80 && total(each) > bytes {
        each = each * 4 / 5;
    }
    let mut all = String::new();
    for (role, text) in &parts {
        let _ = writeln!(all, "{role}: {}", clip(text, each, GAP));
    }
    clip(&all, bytes, GAP).into_owned()
}

/// `keep` bytes of the text's start and end with `gap` between them, if that is shorter.
pub fn clip<'a>(text: &'a str, keep: usize, gap: &str) -> Cow<'a, str> {
    if text.len() <= keep.saturating_add(gap.len()) {
        return text.into();
    }
    let head = text.floor_char_boundary(keep / 2);
    let tail = text.ceil_char_boundary(text.len() - keep / 2);
    [&text[..head], gap, &text[tail..]].concat().into()
}
