//! One attempt at a request, with its deltas logged as they come.

use std::sync::Arc;
use std::time::Duration;

use belay_protocol::*;
use belay_seams::*;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A delta after a pause is logged at once. Those that follow within this time share one commit.
const GROUP: Duration = Duration::from_millis(1);

pub async fn attempt(
    cx: &StepContext,
    parent: Seq,
    request: Request<'_>,
) -> AgentResult<Result<Answer, ModelError>> {
    let model = cx.view.get::<dyn Model>()?;
    let redactor = cx.view.get::<dyn Redactor>().ok();
    let chunks = Mutex::new(Chunks {
        session: &cx.session,
        parent,
        redactor,
        waiting: Vec::new(),
        text: String::new(),
    });
    let arrived = Notify::new();
    let mut deltas = |kind, text: &str| {
        if !text.is_empty() {
            chunks.lock().push(kind, text);
            arrived.notify_one();
        }
    };
    let logging = async {
        loop {
            arrived.notified().await;
            chunks.lock().stage(false);
            if let Err(error) = cx.session.commit() {
                return error;
            }
            tokio::time::sleep(GROUP).await;
        }
    };
    let answer = tokio::select! {
        biased;
        () = cx.cancel.cancelled() => None,
        answer = model.send(request, &mut deltas) => Some(answer),
        error = logging => return Err(error.into()),
    };
    let mut chunks = chunks.into_inner();
    chunks.stage(matches!(answer, Some(Ok(_))));
    Ok(answer.unwrap_or_else(|| Ok(cancelled(chunks.text))))
}

pub fn cancelled(text: String) -> Answer {
    let message = AssistantMessage {
        text,
        finish: Finish::Cancelled,
        ..AssistantMessage::default()
    };
    Answer {
        message,
        usage: None,
    }
}

struct Chunks<'a> {
    session: &'a Session,
    parent: Seq,
    redactor: Option<Arc<dyn Redactor>>,
    waiting: Vec<AssistantChunk>,
    /// The answer's text, as far as it is logged.
    text: String,
}

impl Chunks<'_> {
    fn push(&mut self, kind: ChunkKind, text: &str) {
        match self.waiting.last_mut() {
            Some(last) if last.kind == kind => last.text.push_str(text),
            _ => self.waiting.push(AssistantChunk {
                kind,
                text: text.into(),
            }),
        }
    }

    /// Unless the stream is `whole`, what may be the start of a key stays behind.
    fn stage(&mut self, whole: bool) {
        let mut ready = std::mem::take(&mut self.waiting);
        if let (Some(last), Some(redactor), false) = (ready.last_mut(), &self.redactor, whole) {
            let held = last
                .text
                .split_off(last.text.len() - redactor.unfinished(&last.text));
            self.waiting.push(AssistantChunk {
                kind: last.kind,
                text: held,
            });
        }
        for chunk in ready.into_iter().filter(|chunk| !chunk.text.is_empty()) {
            if chunk.kind == ChunkKind::Text {
                self.text.push_str(&chunk.text);
            }
            self.session.stage(Draft::under(self.parent, chunk));
        }
    }
}
