//! `$/progress` while a turn runs, which shows also when the chat is closed.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use belay_session::display::line;
use serde_json::json;
use tokio::sync::watch;

use crate::front::Front;

/// The activity of a running turn. Dropping it ends the report.
pub type Progress = Option<watch::Sender<String>>;

impl Front {
    pub(super) fn report_progress(&mut self, file: &Path) {
        if !self.announced.can("/window/workDoneProgress") {
            return;
        }
        let Some(chat) = self.chats.all.get_mut(file) else {
            return;
        };
        let open = chat.session.as_ref().and_then(|id| self.sessions.get(id));
        let Some(shown) = &mut chat.shown else { return };
        let activity = open.and_then(|open| {
            (open.agent.session()).state(|state| shown.transcript.activity(state))
        });
        match (activity, &shown.progress) {
            (None, _) => shown.progress = None,
            (Some(now), Some(progress)) if *progress.borrow() == now => {}
            (Some(now), Some(progress)) => _ = progress.send_replace(now),
            (Some(now), None) => {
                let (sender, receiver) = watch::channel(now);
                shown.progress = Some(sender);
                self.begin_progress(receiver);
            }
        }
    }

    fn begin_progress(&self, mut activity: watch::Receiver<String>) {
        static TOKENS: AtomicU64 = AtomicU64::new(0);
        let token = format!("belay/turn/{}", TOKENS.fetch_add(1, Ordering::Relaxed));
        let created = self.request("window/workDoneProgress/create", json!({"token": token}));
        let handle = self.handle.clone();
        let send = move |value| {
            let params = json!({"token": token, "value": value});
            handle.tell(|front| front.outbox.notify("$/progress", params));
        };
        tokio::spawn(async move {
            if !created.await {
                return;
            }
            send(
                json!({"kind": "begin", "title": "belay", "message": line(&activity.borrow_and_update())}),
            );
            while activity.changed().await.is_ok() {
                send(json!({"kind": "report", "message": line(&activity.borrow_and_update())}));
            }
            send(json!({"kind": "end"}));
        });
    }
}
