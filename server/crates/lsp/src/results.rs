//! A call's diff or output in full: as texts for a diff view, or as a document.

use std::path::{Path, PathBuf};

use belay_protocol::{CallRef, DiffResult, DocumentResult};
use belay_seams::{AgentResult, Review};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::{ExecuteCommandParams, MessageType};
use tower_lsp_server::jsonrpc::Result;

use crate::actions::Aside;
use crate::agent::parse;
use crate::folders::service;
use crate::front::Front;
use crate::{failed, uri};

pub const SHOW_DIFF: &str = "belay.showDiff";

impl Front {
    /// The private file that holds a call in full. The future does not need the front.
    pub fn call_document(
        &mut self,
        call: CallRef,
    ) -> impl Future<Output = Result<PathBuf>> + use<> {
        self.read_call(call, |review, call| {
            review.document(&call.session_id, call.id)
        })
    }

    pub fn call_uri(
        &mut self,
        call: CallRef,
    ) -> impl Future<Output = Result<DocumentResult>> + use<> {
        let document = self.call_document(call);
        async {
            Ok(DocumentResult {
                uri: named(&document.await?)?,
            })
        }
    }

    pub fn call_diff(&mut self, call: CallRef) -> impl Future<Output = Result<DiffResult>> + use<> {
        self.read_call(call, |review, call| {
            Ok(DiffResult {
                files: review.diff(&call.session_id, call.id)?,
            })
        })
    }

    /// With no argument, shows the oldest pending approval. Only the user's action may lead here, as
    /// Helix gives the document the focus.
    pub fn show_diff(&mut self, params: ExecuteCommandParams) -> Result<Aside> {
        let call = match params.arguments.into_iter().flatten().next() {
            Some(argument) => parse(argument)?,
            None => self.oldest_approval()?,
        };
        let (document, handle) = (self.call_document(call), self.handle.clone());
        Ok(Box::pin(async move {
            let path = document.await?;
            handle.tell(|front| front.show_document(path));
            Ok(())
        }))
    }

    pub fn show_document(&mut self, path: PathBuf) {
        let params = json!({"uri": named(&path).ok(), "takeFocus": true});
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        tokio::spawn(async move {
            let shown = match parse(params) {
                Ok(params) => client.show_document(params).await.unwrap_or(false),
                Err(_) => false,
            };
            if !shown {
                let message = format!("the editor did not open {}", path.display());
                outbox.show(MessageType::Info, &message);
            }
        });
    }

    fn read_call<T: Send + 'static>(
        &mut self,
        call: CallRef,
        read: fn(&dyn Review, CallRef) -> AgentResult<T>,
    ) -> impl Future<Output = Result<T>> + use<T> {
        let review = self
            .folders
            .holding(&call.session_id)
            .and_then(|tree| service::<dyn Review>(&tree));
        let reading = review.map(|review| self.reads.spawn_blocking(move || read(&*review, call)));
        async { reading?.await.map_err(failed)?.map_err(failed) }
    }
}

fn named(path: &Path) -> Result<String> {
    let uri =
        uri::from_path(path).ok_or_else(|| failed(format!("{} has no URI", path.display())))?;
    Ok(uri.0)
}
