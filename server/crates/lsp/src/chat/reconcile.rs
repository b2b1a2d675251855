//! Brings the chat's buffer to the wanted text, one edit at a time. Only `didChange` counts as proof
//! that an edit was made, since editors say `applied` of edits that they dropped.

use std::path::Path;
use std::time::Duration;

use belay_protocol::Status;
use belay_seams::{Session, status};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::Chat;
use super::block::{Block, literal};
use super::layout::Layout;
use super::strays::Strays;
use crate::documents::Document;
use crate::front::Front;

const INTERVAL: Duration = Duration::from_millis(50);
/// How long after its answer an edit may take to show.
const PATIENCE: Duration = Duration::from_secs(1);
/// After this many edits in vain, the next waits for something to happen.
const RETRIES: u32 = 3;

#[derive(Default)]
pub struct Pace {
    earliest: Option<Instant>,
    timer: bool,
    flight: Option<Flight>,
    edits: u64,
    in_vain: u32,
}

/// An edit that has not been seen in the buffer yet.
struct Flight {
    /// Absent if the editor makes the edit whatever was typed meanwhile.
    version: Option<i32>,
    transcript: String,
    answered: bool,
}

impl Pace {
    fn forget_edit(&mut self) {
        (self.flight, self.in_vain) = (None, 0);
    }
}

impl Flight {
    /// Whether the edit can no longer take effect, so that the next one cannot repeat it.
    fn is_over(&self, version: i32, transcript: &str) -> bool {
        match self.version {
            Some(sent) => sent != version,
            None => self.answered && self.transcript != transcript,
        }
    }
}

impl Chat {
    pub(super) fn lines(&self) -> Vec<&str> {
        self.page.iter().map(|line| line.text.as_str()).collect()
    }

    fn draw(&mut self, layout: Layout, session: &Session) {
        let Some(shown) = &mut self.shown else { return };
        let status = shown.status.get_or_insert_with(|| status(session));
        let transcript = &shown.transcript;
        let (mut near, activity) =
            session.state(|state| (transcript.waiting(state), transcript.activity(state)));
        near.extend(
            status
                .problem
                .as_deref()
                .map(|problem| Block::of("! ", problem)),
        );
        near.push(Block::of("", &status_line(status, activity)));
        self.page = shown.transcript.page(layout, session.id(), &near);
    }
}

fn status_line(status: &Status, activity: Option<String>) -> String {
    let tokens = match (status.context_tokens, status.context_window) {
        (0, _) => None,
        (used, Some(window @ 1..)) => {
            Some(format!("{}% of context", used.saturating_mul(100) / window))
        }
        (used, _) => Some(format!("{} tokens", belay_session::tokens_text(used))),
    };
    let activity = activity.map_or("ready".into(), |it| literal(&it) + "…");
    let parts = [
        status.model.clone(),
        status.mode.clone(),
        tokens,
        Some(activity),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" · ")
}

impl Front {
    /// Its versions may start again, and its text is whatever was saved.
    pub(super) fn buffer_opened(&mut self, file: &Path) {
        let text = self.documents.get(file).map(|it| it.text.to_string());
        let (text, layout, chat) = (text.unwrap_or_default(), self.layout(), self.chat(file));
        chat.pace.forget_edit();
        chat.strays = Strays::opened(&text[layout.split(&text, &chat.lines()).owned]);
    }

    /// Reconciles now, or when the interval is over. With nothing to change, no timer stays behind.
    pub(super) fn redraw(&mut self, file: &Path) {
        let Some(document) = self.documents.get(file).cloned() else {
            return;
        };
        let handle = self.handle.clone();
        let pace = &mut self.chat(file).pace;
        match pace.earliest.filter(|&earliest| earliest > Instant::now()) {
            _ if pace.timer => {}
            None => self.reconcile(&document),
            Some(earliest) => {
                pace.timer = true;
                tokio::spawn(async move {
                    sleep_until(earliest).await;
                    handle.tell(move |front| {
                        front.chat(&document.path).pace.timer = false;
                        front.redraw(&document.path);
                    });
                });
            }
        }
    }

    fn reconcile(&mut self, document: &Document) {
        let (file, layout, text) = (&document.path, self.layout(), document.text.to_string());
        let session = self.chat(file).session.clone();
        let Some(agent) = session.and_then(|id| Some(self.sessions.get(&id)?.agent.clone())) else {
            return;
        };
        let chat = self.chat(file);
        let parts = layout.split(&text, &chat.lines());
        let transcript = &text[parts.owned.clone()];
        if let Some(flight) = &chat.pace.flight {
            if !flight.is_over(document.version, transcript) {
                return;
            }
            chat.pace.forget_edit();
        }
        chat.pace.earliest = Some(Instant::now() + INTERVAL);
        chat.draw(layout, agent.session());
        let mut edits = layout.edits(&text, &parts, &chat.lines());
        let start = parts.draft.start;
        let spent = chat.draft.spent().filter(|_| parts.marked);
        edits.extend(spent.map(|bytes| (start + bytes.start..start + bytes.end, String::new())));
        let wanted = layout.side(&chat.lines(), "\n");
        edits.extend(chat.strays.rescue(&text, &parts, wanted));
        edits.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
        let Some((last, _)) = edits.last() else {
            return;
        };
        // Neovim prompts about a stale edit. Typing below cannot move text above, so that needs no version.
        let safe = layout == Layout::DraftBelow
            && parts.marked
            && last.end < start
            && chat.pace.in_vain == 0;
        let version = (!safe).then_some(document.version);
        chat.pace.flight = Some(Flight {
            version,
            transcript: transcript.into(),
            answered: false,
        });
        chat.pace.edits += 1;
        let (number, file) = (chat.pace.edits, file.clone());
        let char = |byte| document.text.byte_to_char(byte);
        let edits = edits.into_iter().map(|(bytes, text)| {
            json!({"range": document.range(char(bytes.start)..char(bytes.end)), "newText": text})
        });
        let answer = self.edit_chat(document, version, edits.collect());
        let handle = self.handle.clone();
        tokio::spawn(async move {
            answer.await;
            let answered = file.clone();
            handle.tell(move |front| front.edit_answered(&answered, number));
            sleep(PATIENCE).await;
            // A Neovim that was held up may answer one request ahead of the report that it owes, but not two.
            for _ in 0..2 {
                let file = file.clone();
                if let Ok(Some(answer)) = handle.ask(move |front| front.sound(&file, number)).await
                {
                    answer.await;
                }
            }
            handle.tell(move |front| front.edit_overdue(&file, number));
        });
    }

    fn edit_chat(
        &self,
        document: &Document,
        version: Option<i32>,
        edits: Vec<Value>,
    ) -> impl Future<Output = bool> + use<> {
        let change =
            json!({"textDocument": {"uri": document.uri, "version": version}, "edits": edits});
        // A label would be printed by Neovim, on every edit.
        let params = json!({"edit": {"documentChanges": [change]}});
        self.request("workspace/applyEdit", params)
    }

    /// An empty edit, if edit `number` is still not seen. Neovim may only be late with its report,
    /// and would then prompt about a second attempt.
    fn sound(&mut self, file: &Path, number: u64) -> Option<impl Future<Output = bool> + use<>> {
        let pace = &self.chat(file).pace;
        let unseen = pace.edits == number && pace.flight.is_some();
        let document = self.documents.get(file)?;
        (unseen && self.layout() == Layout::DraftBelow)
            .then(|| self.edit_chat(document, None, Vec::new()))
    }

    fn edit_answered(&mut self, file: &Path, number: u64) {
        let pace = &mut self.chat(file).pace;
        if let Some(flight) = pace.flight.as_mut().filter(|_| pace.edits == number) {
            flight.answered = true;
            self.redraw(file);
        }
    }

    fn edit_overdue(&mut self, file: &Path, number: u64) {
        let pace = &mut self.chat(file).pace;
        if pace.edits == number && pace.flight.take().is_some() {
            pace.in_vain += 1;
            if pace.in_vain <= RETRIES {
                self.redraw(file);
            }
        }
    }
}
