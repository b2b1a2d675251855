//! The conversation's text as updates: messages, reasoning and what belay itself has to say.

use acp::SessionUpdate;
use belay_protocol::{Body, ChunkKind, Event, HookAction, TurnReason, UserMessage};
use belay_session::display;

use crate::acp;

pub struct Transcript {
    /// The client can show a notice apart from the conversation.
    notices: bool,
    /// Why the last request failed.
    failure: String,
}

fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}

/// Words of belay's own, set off from the model's as a quotation.
pub fn say(text: &str) -> SessionUpdate {
    let quoted = display::prose(text.trim_end()).replace('\n', "  \n> ");
    SessionUpdate::AgentMessageChunk(chunk(&format!("\n\n> {quoted}\n\n")))
}

impl Transcript {
    pub fn new(notices: bool) -> Self {
        let failure = String::new();
        Self { notices, failure }
    }

    /// While `live`, the client shows the prompt and the turn's end itself, and text is streamed.
    pub fn updates(&mut self, event: &Event, live: bool) -> Vec<SessionUpdate> {
        let update = match &event.body {
            Body::UserMessage(message) if !live && message.source.is_none() => {
                SessionUpdate::UserMessageChunk(chunk(&typed(message)))
            }
            Body::AssistantChunk(streamed) if live => spoken(streamed.kind, &streamed.text),
            Body::AssistantMessage(message) if !live => {
                let parts = [
                    (ChunkKind::Reasoning, &message.reasoning),
                    (ChunkKind::Text, &message.text),
                ];
                let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
                return parts.map(|(kind, text)| spoken(kind, text)).collect();
            }
            Body::RequestFailed(failed) => {
                self.failure = failed.message.clone();
                return Vec::new();
            }
            Body::HookDecision(hook) if live && hook.action == HookAction::Retry => {
                self.warn(display::retrying(&self.failure, &hook.reason))
            }
            Body::Notice(notice) => say(&notice.text),
            Body::SurfaceReplace(span) => say(display::replaced(span)),
            Body::TurnEnd(end) if !live || end.reason == TurnReason::Blocked => {
                return Vec::from_iter(display::turn_problem(end).map(|why| say(&why)));
            }
            _ => return Vec::new(),
        };
        vec![update]
    }

    fn warn(&self, text: String) -> SessionUpdate {
        match self.notices {
            true => SessionUpdate::Notice(acp::Notice::new(acp::NoticeSeverity::Warning, text)),
            false => say(&text),
        }
    }
}

fn spoken(kind: ChunkKind, text: &str) -> SessionUpdate {
    match kind {
        ChunkKind::Text => SessionUpdate::AgentMessageChunk(chunk(text)),
        ChunkKind::Reasoning => SessionUpdate::AgentThoughtChunk(chunk(text)),
    }
}

/// The message, and the names of those attachments that it does not mention.
fn typed(message: &UserMessage) -> String {
    let names = message.attachments.iter().filter_map(|it| it.path.as_ref());
    let unnamed = names.filter(|name| !message.text.contains(*name));
    unnamed.fold(message.text.clone(), |text, name| {
        format!("{text}\n[{name}]")
    })
}
