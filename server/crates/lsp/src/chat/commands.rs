//! Opening the chat, sending, steering and cancelling: the commands, and their code actions.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use belay_protocol::{InboxKind, SessionRef, UserMessage, method};
use belay_seams::Show;
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use super::layout::{Layout, written};
use crate::actions::action;
use crate::front::Front;
use crate::{failed, typed};

pub const OPEN: &str = "belay.openChat";
pub const SEND: &str = "belay.send";
pub const STEER: &str = "belay.steer";
pub const CANCEL: &str = "belay.cancel";

impl Front {
    /// Within a group the harmless action comes first.
    pub fn chat_actions(&mut self, params: &CodeActionParams) -> Vec<CodeActionResponse> {
        let Some(document) = self.documents.by_uri(&params.text_document.uri) else {
            return Vec::new();
        };
        let in_chat = self.chats.all.contains_key(&document.path);
        let mut actions = Vec::new();
        if in_chat {
            self.chats.current = Some(document.path.clone());
            actions.push(action("Send the draft", SEND, Vec::new()));
        } else {
            if !self.announced.agent {
                actions.push(action("Open the chat", OPEN, Vec::new()));
            }
            actions.extend(self.ask_actions(document, params));
        }
        let chat = self
            .chats
            .current
            .as_ref()
            .and_then(|file| self.chats.all.get(file));
        let open = chat.and_then(|chat| self.sessions.get(chat.session.as_ref()?));
        let running =
            open.is_some_and(|open| open.agent.session().state(|state| state.turn.is_some()));
        if running && in_chat {
            actions.push(action(
                "Steer the running turn with the draft",
                STEER,
                Vec::new(),
            ));
        }
        if running && !self.announced.agent {
            actions.push(action("Cancel the turn", CANCEL, Vec::new()));
        }
        actions
    }

    pub async fn open_chat(&mut self) -> Result<()> {
        let file = self.current_chat()?;
        self.chat_agent(&file).await?;
        self.reveal_chat(&file, true)
    }

    /// Only in answer to something that the user did, since Helix leaves insert mode for it.
    pub(super) fn reveal_chat(&mut self, file: &Path, focus: bool) -> Result<()> {
        if self.announced.agent {
            if let Some(session_id) = self.chat(file).session.clone() {
                self.outbox
                    .notify(method::SWITCH_SESSION, SessionRef { session_id });
            }
            return Ok(());
        }
        let (layout, helix) = (self.layout(), self.announced.is_helix());
        let open = self
            .documents
            .get(file)
            .map(|document| document.text.to_string());
        // Helix makes a new split each time that it is not to take focus.
        let take_focus = if helix { open.is_some() } else { focus };
        if helix && open.is_some() && !focus {
            return Ok(());
        }
        let text = match open {
            Some(text) => text,
            None => start_file(file, layout)
                .map_err(|error| failed(format!("cannot write {}: {error}", file.display())))?,
        };
        let draft_end = layout.split(&text, &[]).draft.end;
        let text = ropey::Rope::from(text);
        let cursor = (self.announced.encoding)
            .position(&text, text.byte_to_char(draft_end).saturating_sub(1));
        let params = json!({
            "uri": self.documents.uri(file),
            "takeFocus": take_focus,
            "selection": Range::new(cursor, cursor),
        });
        // Helix does this without announcing it, so every editor is asked.
        let shown = self.request("window/showDocument", params);
        let hint = format!("open {} to chat", file.display());
        let handle = self.handle.clone();
        tokio::spawn(async move {
            if !shown.await {
                handle.tell(move |front| front.outbox.show(MessageType::Info, &hint));
            }
        });
        Ok(())
    }

    /// Sends the argument, or without one the draft.
    pub async fn send_command(
        &mut self,
        kind: InboxKind,
        params: ExecuteCommandParams,
    ) -> Result<()> {
        let given = match params.arguments.as_deref().unwrap_or_default() {
            [] | [Value::Null] => "",
            [Value::String(text)] => text.trim(),
            _ => {
                return Err(Error::invalid_params(format!(
                    "`{}` takes one text, in quotes",
                    params.command
                )));
            }
        };
        let file = self.current_chat()?;
        let draft = given.is_empty().then(|| self.chat(&file).draft.unsent());
        let text = draft
            .as_deref()
            .unwrap_or(given)
            .trim()
            .replace("\r\n", "\n");
        if text.is_empty() {
            return Err(failed(
                "there is nothing to send; write in the chat's draft first",
            ));
        }
        let message = UserMessage {
            text,
            ..UserMessage::default()
        };
        self.say(&file, kind, message, draft).await
    }

    /// `draft` is deleted from the buffer once the message is in the log.
    pub(super) async fn say(
        &mut self,
        file: &Path,
        kind: InboxKind,
        message: UserMessage,
        draft: Option<String>,
    ) -> Result<()> {
        let agent = self.chat_agent(file).await?;
        match &draft {
            Some(draft) => self.chat(file).draft.sending(draft.clone()),
            None if kind != InboxKind::Steer => self.reveal_chat(file, false)?,
            None => {}
        }
        let (handle, file) = (self.handle.clone(), file.to_owned());
        self.sessions
            .in_order(&agent.session().id().clone(), async move {
                let sent = typed::deliver(&agent, kind, message).await;
                handle.start(move |front| {
                    Box::pin(async move {
                        if let Some(draft) = &draft {
                            front.chat(&file).draft.settle(draft, sent.is_ok());
                        }
                        let switched = async {
                            match sent.map_err(failed)? {
                                Some(Show::Session(id)) => {
                                    let agent = front.open_agent(&id).await?;
                                    front.show_session(&file, agent)?;
                                    front.reveal_chat(&file, false)?;
                                }
                                Some(Show::Document(path)) => front.show_document(path),
                                None => {}
                            }
                            Ok::<_, Error>(())
                        };
                        match switched.await {
                            Ok(()) => front.redraw(&file),
                            Err(error) => front.chat_trouble(&file, &error.message),
                        }
                    })
                });
            });
        Ok(())
    }

    pub async fn cancel_command(&mut self) -> Result<()> {
        let file = self.current_chat()?;
        if let Some(id) = self.chat(&file).session.clone() {
            self.sessions.cancel(&id);
        }
        Ok(())
    }
}

/// Writes a chat that is not open: only a draft that was saved, in whichever editor, stays.
fn start_file(file: &Path, layout: Layout) -> std::io::Result<String> {
    let saved = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        saved => saved?,
    };
    let layouts = [layout, Layout::DraftAbove, Layout::DraftBelow];
    let parts = layouts
        .iter()
        .map(|layout| layout.split(&saved, &[]))
        .find(|parts| parts.marked);
    let text = layout.blank(written(parts.map_or(&saved, |parts| &saved[parts.draft])));
    if text != saved {
        let mut options = std::fs::File::options();
        let mut file = options
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(file)?;
        file.write_all(text.as_bytes())?;
    }
    Ok(text)
}
