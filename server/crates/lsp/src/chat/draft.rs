//! The draft, and the parts of it that were sent and are still to be deleted.

use std::ops::Range;
use std::path::Path;

use super::layout::written;
use crate::front::Front;

#[derive(Default)]
pub struct Draft {
    /// As the editor last reported it.
    text: String,
    /// From the top of the draft.
    sent: Vec<Sent>,
}

struct Sent {
    text: String,
    /// It is in the log, so the draft can do without it.
    accepted: bool,
}

impl Draft {
    /// A sent text is gone once the draft holds it less often, whoever deleted it.
    fn update(&mut self, text: &str) {
        let count = |draft: &str, sent: &Sent| draft.matches(&sent.text).count();
        self.sent
            .retain(|sent| count(text, sent) >= count(&self.text, sent).max(1));
        self.text = text.into();
    }

    /// What is still to send. Sending twice, faster than the editor clears it, sends once.
    pub fn unsent(&self) -> String {
        let draft = written(&self.text).to_owned();
        self.sent
            .iter()
            .fold(draft, |rest, sent| rest.replacen(&sent.text, "", 1))
    }

    pub fn sending(&mut self, text: String) {
        let accepted = false;
        self.sent.push(Sent { text, accepted });
    }

    /// A text that was refused stays, to be mended.
    pub fn settle(&mut self, text: &str, accepted: bool) {
        if let Some(at) = self
            .sent
            .iter()
            .position(|sent| sent.text == text && !sent.accepted)
        {
            match accepted {
                true => self.sent[at].accepted = true,
                false => drop(self.sent.remove(at)),
            }
        }
    }

    /// The bytes of the draft to delete next.
    pub fn spent(&self) -> Option<Range<usize>> {
        let sent = self.sent.iter().find(|sent| sent.accepted)?;
        let at = self.text.find(&sent.text)?;
        Some(at..at + sent.text.len())
    }
}

impl Front {
    pub(super) fn draft_changed(&mut self, file: &Path) {
        let layout = self.layout();
        let text = self
            .documents
            .get(file)
            .map(|document| document.text.to_string());
        let (text, chat) = (text.unwrap_or_default(), self.chat(file));
        let draft = &text[layout.split(&text, &chat.lines()).draft];
        if draft != chat.draft.text {
            chat.draft.update(draft);
            self.chats.current = Some(file.into());
        }
    }
}

#[test]
fn only_the_sent_text_is_deleted_and_only_once() {
    let mut draft = Draft::default();
    draft.update("go\n");
    draft.sending(draft.unsent());
    assert_eq!((draft.unsent().as_str(), draft.spent()), ("", None));
    draft.settle("go", true);
    draft.update("gogo on\n");
    assert_eq!(
        (draft.unsent().as_str(), draft.spent()),
        ("go on", Some(0..2))
    );
    draft.update("go on\n");
    assert_eq!((draft.unsent().as_str(), draft.spent()), ("go on", None));
}
