//! The front's side of the `Documents` seam: it feeds buffers in, carries edits out, and marks a
//! buffer whose file has changed on disk.

use std::ops::Range;
use std::path::Path;

use belay_protocol::{SaveDocumentParams, method};
use belay_seams::{Editor, FsError, Stale, async_trait};
use ropey::Rope;
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::{
    CodeActionParams, CodeActionResponse, Diagnostic, DiagnosticSeverity, ExecuteCommandParams,
};
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::actions::action;
use crate::documents::Document;
use crate::front::Front;
use crate::handle::Handle;
use crate::uri;

pub const MERGE: &str = "belay.mergeFromDisk";

impl Handle {
    /// Sends the request that `params` makes for an open file, and waits for any answer.
    async fn request_about(
        &self,
        path: &Path,
        method: &'static str,
        params: impl FnOnce(&Front, &Document) -> Option<Value> + Send + 'static,
    ) {
        let path = path.to_owned();
        let made = self.ask(move |front| {
            let params = params(front, front.documents.get(&path)?)?;
            Some(front.request(method, params))
        });
        if let Ok(Some(answer)) = made.await {
            answer.await;
        }
    }
}

#[async_trait]
impl Editor for Handle {
    async fn apply(&self, path: &Path, before: Rope, edits: Vec<(Range<usize>, String)>) {
        let params = move |front: &Front, document: &Document| {
            let version = front.announced.checked_version(document.version);
            let edit = |(chars, text)| json!({"range": document.range(chars), "newText": text});
            (document.text == before).then(|| {
                let change = json!({
                    "textDocument": {"uri": document.uri, "version": version},
                    "edits": Vec::from_iter(edits.into_iter().map(edit)),
                });
                json!({"label": "belay", "edit": {"documentChanges": [change]}})
            })
        };
        self.request_about(path, "workspace/applyEdit", params)
            .await;
    }

    async fn save(&self, path: &Path) {
        let params = |front: &Front, document: &Document| {
            let offered = front.announced.can("/experimental/agent/saveDocument");
            let uri = document.uri.0.clone();
            offered.then(|| json!(SaveDocumentParams { uri }))
        };
        self.request_about(path, method::SAVE_DOCUMENT, params)
            .await;
    }

    fn disk_changed(&self, path: &Path) {
        let path = path.to_owned();
        self.tell(move |front| _ = front.mark_stale(&path));
    }
}

impl Front {
    /// Reports the buffer that now stands for a file, after one has opened or closed.
    pub fn report_buffer(&self, path: &Path) {
        let buffers = &self.folders.setup.buffers;
        match self.documents.get(path) {
            Some(document) => buffers.changed(path, std::slice::from_ref(&document.text)),
            None => buffers.closed(path),
        }
    }

    /// Brings a file's diagnostic up to date.
    pub fn mark_stale(&mut self, path: &Path) -> Option<Stale> {
        let stale = self.folders.setup.buffers.stale(path);
        // belay's own clients reload a clean buffer.
        let shown = stale.filter(|stale| stale.unsaved || !self.announced.agent);
        let diagnostic = shown
            .zip(self.documents.get(path))
            .map(|(stale, document)| {
                let last = document.text.len_chars().saturating_sub(1);
                let line = stale.line.min(document.text.char_to_line(last));
                let (line, advice) = (line as u32, advice(stale, self.announced.is_helix()));
                // The whole line, since Helix shows a message only while the cursor is in its range.
                Diagnostic {
                    code: Some("stale".into()),
                    ..self.diagnostic(path, line..line, DiagnosticSeverity::Warning, advice)
                }
            });
        self.publish("stale", path, Vec::from_iter(diagnostic));
        stale
    }

    pub fn merge_action(&mut self, params: &CodeActionParams) -> Option<CodeActionResponse> {
        let uri = &params.text_document.uri;
        let path = self.documents.by_uri(uri)?.path.clone();
        self.mark_stale(&path).filter(|stale| stale.mergeable)?;
        Some(action(
            "Merge in the change on disk",
            MERGE,
            vec![json!(uri)],
        ))
    }

    pub async fn merge_from_disk(&mut self, params: ExecuteCommandParams) -> Result<()> {
        let argument = params.arguments.iter().flatten().next();
        let path = argument.and_then(Value::as_str).and_then(uri::to_resolved);
        let path = path.ok_or_else(|| {
            Error::invalid_params(format!(
                "`{MERGE}` takes a file's URI; run it as a code action"
            ))
        })?;
        let (buffers, handle) = (self.folders.setup.buffers.clone(), self.handle.clone());
        tokio::spawn(async move {
            let message = match buffers.merge(&path).await {
                Ok(()) => return,
                Err(FsError::Changed(_)) => "the buffer changed during the merge; try again".into(),
                Err(error) => error.to_string(),
            };
            handle.tell(move |front| front.outbox.show_error(&message));
        });
        Ok(())
    }
}

fn advice(stale: Stale, helix: bool) -> String {
    let advice = match stale {
        Stale { deleted: true, .. } => return "This file was deleted or moved on disk.".into(),
        Stale { unsaved: false, .. } if helix => "Run :reload to see it.",
        Stale {
            unsaved: false,
            mergeable: false,
            ..
        } => "Reload it.",
        Stale { unsaved: false, .. } => "Reload it, or merge the change in by the code action.",
        Stale {
            mergeable: false, ..
        } => "Saving would overwrite that change.",
        _ if helix => "To keep your unsaved text too, merge by the code action, then :write!",
        _ => "To keep your unsaved text too, merge by the code action.",
    };
    format!("This file changed on disk. {advice}")
}
