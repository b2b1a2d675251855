//! The standard LSP methods. A handler queues its input before its first `await`, and holds no state.

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tower_lsp_server::LanguageServer;
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::approvals::{APPROVE, REJECT};
use crate::front::{Input, Reply};

pub struct Standard(pub mpsc::UnboundedSender<Input>);

impl Standard {
    fn tell(&self, input: Input) {
        _ = self.0.send(input);
    }

    async fn ask<T>(&self, input: impl FnOnce(Reply<T>) -> Input) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(input(reply));
        answer.await.map_err(|_| Error::internal_error())?
    }
}

fn uris(folders: Vec<WorkspaceFolder>) -> Vec<String> {
    folders.into_iter().map(|folder| folder.uri.0).collect()
}

impl LanguageServer for Standard {
    /// Answers without waiting, so that a client may send its next message straight after.
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        #[expect(deprecated, reason = "some clients name their folder only here")]
        let folders = match params.workspace_folders_initialize_params.workspace_folders {
            Some(WorkspaceFolders::WorkspaceFolderList(list)) if !list.is_empty() => uris(list),
            _ => Vec::from_iter(params.root_uri.map(|uri| uri.0)),
        };
        let result = json!({
            "serverInfo": {"name": "belay", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "codeActionProvider": true,
                "executeCommandProvider": {"commands": [APPROVE, REJECT]},
                "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
                "experimental": {"agent": {"version": belay_protocol::PROTOCOL_VERSION}},
            },
        });
        self.tell(Input::Initialize { folders });
        serde_json::from_value(result).map_err(crate::failed)
    }

    async fn shutdown(&self) -> Result<()> {
        self.ask(Input::Shutdown).await
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let (added, removed) = (uris(params.event.added), uris(params.event.removed));
        self.tell(Input::Folders { added, removed });
    }

    async fn code_action(
        &self,
        params: CodeActionParams,
    ) -> Result<Option<Vec<CodeActionResponse>>> {
        self.ask(|reply| Input::CodeActions(params.context, reply))
            .await
            .map(Some)
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        self.ask(|reply| Input::Command(params, reply))
            .await
            .map(|()| None)
    }
}
