//! Keeps a server's picture of the workspace true. Each use begins by telling it what has changed
//! since the last, whoever changed it: open files by their text, and the rest as changes on disk.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use belay_seams::*;
use ropey::Rope;
use serde_json::{Value, json};

use super::connection::Failure;
use super::disk::{Change, Disk};
use super::server::{Server, uri_of};
use crate::text::{Encoding, is_binary};

/// Files that stay open after a use, and so are diagnosed when another changes.
const KEPT_OPEN: usize = 32;
const MAX_TEXT: u64 = 2 << 20;

#[derive(Default)]
pub struct Files {
    pub open: BTreeMap<PathBuf, Open>,
    /// Whether the server was told of a change since diagnostics were last gathered.
    pub changed: bool,
    /// Likewise, since it was last given time to catch up.
    pub unsettled: bool,
    /// The files whose diagnostics were waited for once. Some servers say nothing of a clean file.
    pub awaited: HashSet<PathBuf>,
    /// Numbers both versions and uses.
    clock: i64,
    disk: Disk,
}

pub struct Open {
    pub text: Rope,
    pub version: i64,
    /// How much news had come from the server when this version was sent.
    pub sent_at: u64,
    used: i64,
}

pub fn decode(file: &[u8]) -> Option<Rope> {
    let body = Encoding::decode(file);
    let fit = !is_binary(&body) && file.len() as u64 <= MAX_TEXT;
    fit.then(|| Rope::from(String::from_utf8_lossy(&body)))
}

/// What the session may not read, a server is not sent and the model is not shown.
pub fn secrets(session: &Session) -> Vec<PathBuf> {
    let secret = session.view().get::<dyn SecretPaths>();
    secret.map(|it| it.paths(session)).unwrap_or_default()
}

/// A file's bytes as the user sees them, and its text.
pub async fn read(cx: &StepContext, path: &Path) -> Result<(Vec<u8>, Rope), Failure> {
    let read = async {
        let refuse = |why| ToolError::failed(format!("{} {why}.", path.display()));
        if forbids(&secrets(&cx.session), path) {
            return Err(refuse("is closed to you"));
        }
        let fs = cx.view.get::<dyn FileSystem>().map_err(ToolError::failed)?;
        let bytes = fs
            .read(path, MAX_TEXT)
            .await?
            .ok_or_else(|| refuse("does not exist"))?;
        let text = decode(&bytes).ok_or_else(|| refuse("is not text"))?;
        Ok((bytes, text))
    };
    read.await.map_err(|error| Failure::Refused(error.message))
}

impl Server {
    /// Has the server hold this text for the file, or the disk's. Says whether that is news to it.
    pub fn show(&mut self, path: &Path, text: Option<Rope>) -> bool {
        let (files, mut document) = (&mut self.files, json!({"uri": uri_of(path)}));
        files.clock += 1;
        let sent_at = self.connection.heard.borrow().news;
        let Some(text) = text else {
            files.awaited.remove(path);
            let was_open = files.open.remove(path).is_some();
            if was_open {
                (files.changed, files.unsettled) = (true, true);
                self.connection
                    .notify("textDocument/didClose", json!({"textDocument": document}));
                self.connection
                    .heard
                    .send_modify(|heard| _ = heard.pushed.remove(path));
            }
            return was_open;
        };
        document["version"] = files.clock.into();
        match files.open.get_mut(path) {
            Some(open) if open.text == text => {
                open.used = files.clock;
                return false;
            }
            Some(_) => {
                let params = json!({"textDocument": document, "contentChanges": [{"text": text.to_string()}]});
                self.connection.notify("textDocument/didChange", params);
            }
            None => {
                document["text"] = text.to_string().into();
                document["languageId"] = self
                    .setup
                    .config
                    .language
                    .clone()
                    .unwrap_or_else(|| language(path))
                    .into();
                self.connection
                    .notify("textDocument/didOpen", json!({"textDocument": document}));
            }
        }
        let (version, used) = (files.clock, files.clock);
        files.open.insert(
            path.into(),
            Open {
                text,
                version,
                sent_at,
                used,
            },
        );
        (files.changed, files.unsettled) = (true, true);
        true
    }

    /// Brings the open files up to date, but for `except`, and opens those with unsaved text.
    pub async fn refresh_open(&mut self, cx: &StepContext, except: &[PathBuf]) {
        let mut paths = Vec::from_iter(self.files.open.keys().cloned());
        paths.sort_by_key(|path| self.files.open[path].used);
        let fs = cx.view.get::<dyn FileSystem>();
        let mut unsaved = fs.map(|it| it.unsaved_files()).unwrap_or_default();
        unsaved
            .retain(|path| path.starts_with(&self.setup.workspace.root) && self.setup.serves(path));
        paths.retain(|path| !unsaved.contains(path) && !except.contains(path));
        for path in Vec::from_iter(paths.drain(..paths.len().saturating_sub(KEPT_OPEN))) {
            self.show(&path, None);
        }
        paths.extend(unsaved.into_iter().filter(|it| !except.contains(it)));
        for path in &paths {
            self.show(path, read(cx, path).await.ok().map(|it| it.1));
        }
    }

    /// Reports the files that were made, changed or removed on disk. All are reported, since a
    /// server also depends on files that it does not serve, such as a project's manifest.
    pub async fn refresh_disk(&mut self, cx: &StepContext) {
        let (root, exclude) = (&self.setup.workspace.root, secrets(&cx.session));
        let changes = self.files.disk.changes(&cx.view, root, exclude).await;
        let changes = changes.unwrap_or_default();
        if !changes.is_empty() {
            (self.files.changed, self.files.unsettled) = (true, true);
            let events = changes
                .iter()
                .map(|(path, kind)| json!({"uri": uri_of(path), "type": *kind as u8}));
            self.connection.notify(
                "workspace/didChangeWatchedFiles",
                json!({"changes": Value::from_iter(events)}),
            );
        }
        let unseen =
            |path: &PathBuf| self.setup.serves(path) && !self.files.open.contains_key(path);
        if (changes.iter()).any(|(path, kind)| *kind == Change::Made && unseen(path)) {
            self.list_again();
        }
        for (path, _) in changes.iter().filter(|(_, kind)| *kind != Change::Removed) {
            self.saved(path);
        }
    }

    /// Some servers run the compiler only when they hear that an open file was saved.
    fn saved(&self, path: &Path) {
        let wanted = &self.capabilities["textDocumentSync"]["save"];
        if let Some(open) = self.files.open.get(path)
            && !matches!(wanted, Value::Null | Value::Bool(false))
        {
            let mut params = json!({"textDocument": {"uri": uri_of(path)}});
            if wanted["includeText"] == true {
                params["text"] = open.text.to_string().into();
            }
            self.connection.notify("textDocument/didSave", params);
        }
    }
}

/// LSP's name for a file's language. For most it is the extension.
fn language(path: &Path) -> String {
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = match extension.as_str() {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "h" => "c",
        "cc" | "cxx" | "hh" | "hpp" => "cpp",
        "cs" => "csharp",
        "rb" => "ruby",
        "kt" => "kotlin",
        "sh" => "shellscript",
        other => other,
    };
    name.into()
}
