//! The standard LSP methods. A handler queues its input before its first `await`, and holds no state.

use serde_json::{Value, json};
use tower_lsp_server::LanguageServer;
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::Result;

use crate::actions::{COMMANDS, COMMANDS_ASIDE};
use crate::announced::Announced;
use crate::chat::Pending;
use crate::documents::DocumentEvent;
use crate::front::Phase;
use crate::handle::Handle;

pub struct Standard(pub Handle);

fn uris(folders: Vec<WorkspaceFolder>) -> Vec<String> {
    folders.into_iter().map(|folder| folder.uri.0).collect()
}

async fn finish<T: serde::de::DeserializeOwned>(pending: Option<Pending>) -> Result<Option<T>> {
    match pending {
        Some(pending) => serde_json::from_value(pending.await).map_err(crate::failed),
        None => Ok(None),
    }
}

impl LanguageServer for Standard {
    /// Answers without waiting, so that a client may send its next message straight after.
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let announced = Announced::new(&params);
        #[expect(deprecated, reason = "some clients name their folder only here")]
        let folders = match params.workspace_folders_initialize_params.workspace_folders {
            Some(WorkspaceFolders::WorkspaceFolderList(list)) if !list.is_empty() => uris(list),
            _ => Vec::from_iter(params.root_uri.map(|uri| uri.0)),
        };
        let mut result = json!({
            "serverInfo": {"name": "belay", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "positionEncoding": announced.encoding.name(),
                "textDocumentSync": {"openClose": true, "change": 2, "save": true},
                "codeActionProvider": true,
                "hoverProvider": true,
                "completionProvider": {},
                "codeLensProvider": {},
                "executeCommandProvider": {"commands": Vec::from_iter(COMMANDS.iter().map(|it| it.0).chain(COMMANDS_ASIDE.iter().map(|it| it.0)))},
                "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
                "experimental": {"agent": {"version": belay_protocol::PROTOCOL_VERSION}},
            },
        });
        // These serve the chat file alone.
        if !announced.agent {
            let capabilities = &mut result["capabilities"];
            capabilities["completionProvider"] = json!({"triggerCharacters": ["@", "/", " "]});
            capabilities["definitionProvider"] = json!(true);
        }
        self.0.tell(move |front| {
            front.phase = Phase::Running;
            front.announced = announced;
            front.folders.start(&folders);
        });
        serde_json::from_value(result).map_err(crate::failed)
    }

    async fn initialized(&self, _: InitializedParams) {
        self.0.tell(|front| {
            if front.announced.agent {
                front.find_marks(None);
            }
        });
    }

    async fn shutdown(&self) -> Result<()> {
        self.0.tell(|front| front.phase = Phase::ShutDown);
        self.0.run(|front| Box::pin(front.close_all())).await
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let (added, removed) = (uris(params.event.added), uris(params.event.removed));
        let change = self.0.run(move |front| {
            let removed = front.folders.change(&added, &removed);
            Box::pin(front.close(removed))
        });
        _ = change.await;
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        self.0.tell(|front| {
            let encoding = front.announced.encoding;
            if let Some(path) = front.documents.open(params.text_document, encoding) {
                front.report_buffer(&path);
                front.document_changed(&path, &DocumentEvent::Opened);
            }
        });
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        self.0.tell(|front| {
            if let Some((path, splices, texts)) = front.documents.change(params) {
                front.folders.setup.buffers.changed(&path, &texts);
                front.document_changed(&path, &DocumentEvent::Changed(splices));
            }
        });
    }

    async fn did_change_watched_files(&self, _: DidChangeWatchedFilesParams) {
        self.0.tell(|front| front.reload_config());
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        self.0.tell(move |front| {
            front.reload_config();
            if let Some(document) = front.documents.by_uri(&params.text_document.uri) {
                front.folders.setup.buffers.saved(&document.path);
                front.document_changed(&document.path.clone(), &DocumentEvent::Saved);
            }
        });
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.0.tell(move |front| {
            if let Some(path) = front.documents.close(&params.text_document.uri) {
                front.report_buffer(&path);
                front.document_changed(&path, &DocumentEvent::Closed);
            }
        });
    }

    async fn code_action(
        &self,
        params: CodeActionParams,
    ) -> Result<Option<Vec<CodeActionResponse>>> {
        let uri = params.text_document.uri.clone();
        self.0
            .with_marks(uri, move |front| Some(front.code_actions(&params)))
            .await
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let at = params.text_document_position_params;
        let uri = at.text_document.uri.clone();
        self.0
            .with_marks(uri, move |front| {
                front.config_hover(&at).or_else(|| front.review_hover(&at))
            })
            .await
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let uri = params.text_document.uri;
        self.0
            .with_marks(uri.clone(), move |front| Some(front.review_lenses(&uri)))
            .await
    }

    async fn completion(&self, params: CompletionParams) -> Result<Option<CompletionResponse>> {
        let at = params.text_document_position_params;
        finish(
            self.0
                .ask(move |front| front.complete_config(&at).or_else(|| front.complete(&at)))
                .await?,
        )
        .await
    }

    async fn goto_definition(
        &self,
        params: DefinitionParams,
    ) -> Result<Option<DefinitionResponse>> {
        let at = params.text_document_position_params;
        finish(self.0.ask(move |front| front.definition(&at)).await?).await
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let result = self.0.run(|front| Box::pin(front.execute(params)));
        // A request that the client cancels is dropped, and a write must not stop half-way.
        let rest = tokio::spawn(result.await??);
        rest.await.map_err(crate::failed)?.map(|()| None)
    }
}
