//! One running server: the handshake, positions, and diagnostics whether pushed or pulled.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::View;
use belay_seams::lsp_wire::{position::Encoding, uri};
use belay_seams::*;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::Setup;
use super::connection::{Connection, Failure, Heard, diagnostics};
use super::files::Files;

/// A server that has said nothing for this long is taken to have finished.
const QUIET: Duration = Duration::from_millis(150);
/// Some servers do not publish again what has not changed, so a second word is awaited only so long.
const REPUBLISH: Duration = Duration::from_secs(3);

pub struct Server {
    pub setup: Arc<Setup>,
    pub connection: Connection,
    pub capabilities: Value,
    pub encoding: Encoding,
    pub files: Files,
    /// Until when this use waits for work that the server does in the background.
    pub patience: Instant,
}

pub fn uri_of(path: &Path) -> Value {
    uri::from_path(path).map(|uri| uri.0).into()
}

pub fn folders(setup: &Setup) -> Value {
    json!([{"uri": uri_of(&setup.workspace.root), "name": "workspace"}])
}

impl Server {
    pub async fn start(
        setup: Arc<Setup>,
        view: &View,
        isolation: Isolation,
    ) -> Result<Self, Failure> {
        let (config, root) = (&setup.config, &setup.workspace.root);
        let program = Program {
            argv: [&config.command]
                .into_iter()
                .chain(&config.args)
                .cloned()
                .collect(),
            cwd: root.clone(),
            stdin: true,
            ..Program::default()
        };
        let spawned = async {
            let subprocess = view
                .get::<dyn Subprocess>()
                .map_err(std::io::Error::other)?;
            subprocess.spawn_service(view, program, isolation).await
        };
        let process = spawned
            .await
            .map_err(|error| Failure::Broken(format!("did not start ({error})")))?;
        let mut connection = Connection::new(Pipes::new(process), setup.clone());
        // No process id, since a server in a sandbox would not find it and would leave.
        let params = json!({
            "processId": null,
            "clientInfo": {"name": "belay"},
            "rootUri": uri_of(root),
            "workspaceFolders": folders(&setup),
            "initializationOptions": config.initialization_options,
            "capabilities": {
                "general": {"positionEncodings": ["utf-8", "utf-32", "utf-16"]},
                "window": {"workDoneProgress": true},
                "workspace": {
                    "configuration": true,
                    "workspaceFolders": true,
                    "workspaceEdit": {"documentChanges": true},
                    "didChangeWatchedFiles": {"dynamicRegistration": true},
                },
                "textDocument": {
                    "synchronization": {"didSave": true},
                    "definition": {},
                    "references": {},
                    "rename": {},
                    "hover": {"contentFormat": ["plaintext", "markdown"]},
                    "publishDiagnostics": {"versionSupport": true},
                    "diagnostic": {"dynamicRegistration": true},
                },
                "experimental": {"serverStatusNotification": true},
            },
        });
        let capabilities = match connection.request("initialize", params).await {
            Ok(mut answer) => answer
                .get_mut("capabilities")
                .map(Value::take)
                .unwrap_or_default(),
            Err(Failure::Refused(why)) => {
                return Err(Failure::Broken(format!("did not start ({why})")));
            }
            Err(broken) => return Err(broken),
        };
        connection.notify("initialized", json!({}));
        let encoding = capabilities["positionEncoding"]
            .as_str()
            .and_then(Encoding::named);
        let server = Self {
            encoding: encoding.unwrap_or_default(),
            capabilities,
            connection,
            files: Files::default(),
            patience: Instant::now() + QUIET,
            setup,
        };
        server.configure();
        // Gives it a moment to say that it is loading the project.
        server.settle().await?;
        Ok(server)
    }

    fn configure(&self) {
        let params = json!({"settings": self.setup.config.settings});
        self.connection
            .notify("workspace/didChangeConfiguration", params);
    }

    /// Has pyright list the project again, which new settings always make it do. News of a new file
    /// does not if it excludes the file, so after that alone there might be nothing to wait for.
    pub fn list_again(&self) {
        if self.connection.heard.send_if_modified(Heard::await_listing) {
            self.configure();
        }
    }

    pub fn offers(&self, provider: &str) -> bool {
        !matches!(
            self.capabilities[provider],
            Value::Null | Value::Bool(false)
        )
    }

    fn is_busy(&self) -> bool {
        !self.connection.heard.borrow().busy.is_empty()
    }

    /// Whether its work has outlasted all waiting. Being busy is not enough: a server may report
    /// on a request only after its answer.
    pub fn is_behind(&self) -> bool {
        self.is_busy() && Instant::now() >= self.patience
    }

    /// Waits, while patience lasts, until the server is idle and has been quiet for a moment.
    pub async fn settle(&self) -> Result<(), Failure> {
        let settling = async {
            loop {
                self.connection.until(|heard| heard.busy.is_empty()).await?;
                let news = self.connection.heard.borrow().news;
                match timeout(QUIET, self.connection.until(|heard| heard.news != news)).await {
                    Ok(more) => more?,
                    Err(_) if self.is_busy() => {}
                    Err(_) => return Ok(()),
                }
            }
        };
        timeout_at(self.patience, settling).await.unwrap_or(Ok(()))
    }

    /// Lets the server take in what it was just told. Asked at once, it might answer from half a project.
    pub async fn catch_up(&mut self) -> Result<(), Failure> {
        if !std::mem::take(&mut self.files.unsettled) && !self.is_busy() {
            return Ok(());
        }
        self.settle().await
    }

    /// What is wrong in the open files, and in any other that the server has spoken of. It waits for
    /// word on `awaited`; a file of which none comes is left out.
    pub async fn diagnostics(&mut self, awaited: &[PathBuf]) -> Result<ByFile, Failure> {
        let offered = self.offers("diagnosticProvider");
        let pulls = |heard: &Heard| offered || heard.pulls;
        let changed = std::mem::take(&mut self.files.changed);
        let known = awaited.iter().all(|it| self.files.awaited.contains(it));
        self.files.awaited.extend(awaited.iter().cloned());
        let published = |heard: &Heard| {
            let open = awaited
                .iter()
                .filter_map(|path| Some((path, self.files.open.get(path)?)));
            open.into_iter().all(|(path, file)| {
                heard.pushed.get(path).is_some_and(|pushed| {
                    pushed.at > file.sent_at && pushed.version.is_none_or(|it| it >= file.version)
                })
            })
        };
        let deadline = match (known, changed) {
            (true, true) => self.patience.min(Instant::now() + REPUBLISH),
            (true, false) => Instant::now(),
            (false, _) => self.patience,
        };
        let word = self
            .connection
            .until(|heard| pulls(heard) || published(heard));
        timeout_at(deadline, word).await.unwrap_or(Ok(()))?;
        if changed || self.is_busy() {
            self.settle().await?;
        }
        let mut all = ByFile::new();
        if pulls(&self.connection.heard.borrow()) {
            if self.is_behind() {
                return Err(still_busy());
            }
            for path in Vec::from_iter(self.files.open.keys().cloned()) {
                let params = json!({"textDocument": {"uri": uri_of(&path)}});
                let report = self
                    .connection
                    .request("textDocument/diagnostic", params)
                    .await?;
                all.insert(path, diagnostics(&report["items"]));
            }
        }
        for (path, pushed) in &self.connection.heard.borrow().pushed {
            let pulled = all.entry(path.clone()).or_default();
            let same =
                |it: &belay_protocol::EditorDiagnostic| (it.range.start.line, it.message.clone());
            let seen = std::collections::HashSet::<_>::from_iter(pulled.iter().map(same));
            pulled.extend(
                pushed
                    .diagnostics
                    .iter()
                    .filter(|it| !seen.contains(&same(it)))
                    .cloned(),
            );
        }
        Ok(all)
    }
}

pub fn still_busy() -> Failure {
    Failure::Refused("The server is still reading the project. Try again later.".into())
}
