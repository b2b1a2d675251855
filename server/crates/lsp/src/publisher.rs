//! Diagnostics. LSP has one list for a file, so this joins the lists of several sources.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::json;
use tower_lsp_server::gen_lsp_types::{Diagnostic, DiagnosticSeverity, Position, Range, Uri};

use crate::front::Front;

#[derive(Default)]
pub struct Published(HashMap<PathBuf, File>);

#[derive(Default)]
struct File {
    sources: BTreeMap<&'static str, Vec<Diagnostic>>,
    /// The name that the client has them under.
    uri: Option<Uri>,
}

impl Front {
    /// A diagnostic on whole lines, from 0; on one line if the range is empty.
    pub fn diagnostic(
        &self,
        path: &Path,
        lines: std::ops::Range<u32>,
        severity: DiagnosticSeverity,
        message: String,
    ) -> Diagnostic {
        let last = lines.end.saturating_sub(1).max(lines.start);
        // LSP takes a column past a line's end for that end.
        let mut range = Range::new(
            Position::new(lines.start, 0),
            Position::new(last, i32::MAX as u32),
        );
        if let Some(document) = self.documents.get(path) {
            range = document.range(document.chars(range));
        }
        Diagnostic {
            range,
            severity: Some(severity),
            source: Some("belay".into()),
            message: message.into(),
            ..Diagnostic::default()
        }
    }

    /// Replaces what one source says about a file, open or not. Only a difference is sent.
    pub fn publish(&mut self, source: &'static str, path: &Path, diagnostics: Vec<Diagnostic>) {
        let known = self.published.0.get(path);
        let known = known.and_then(|file| file.sources.get(source));
        if known.map_or(&[][..], Vec::as_slice) != diagnostics {
            let file = self.published.0.entry(path.into()).or_default();
            file.sources.insert(source, diagnostics);
            self.publish_again(path);
        }
    }

    /// Replaces all that one source says: files that are not named lose its diagnostics.
    pub fn publish_all(
        &mut self,
        source: &'static str,
        mut files: BTreeMap<PathBuf, Vec<Diagnostic>>,
    ) {
        for path in self.published.0.keys() {
            files.entry(path.clone()).or_default();
        }
        for (path, diagnostics) in files {
            self.publish(source, &path, diagnostics);
        }
    }

    /// An editor may forget a file's diagnostics when it closes the file, or open it by another name.
    pub(crate) fn publish_again(&mut self, path: &Path) {
        let Some(file) = self.published.0.get_mut(path) else {
            return;
        };
        let send = |uri: &Uri, diagnostics: &[&Diagnostic]| {
            let params = json!({"uri": uri, "diagnostics": diagnostics});
            self.outbox
                .notify("textDocument/publishDiagnostics", params);
        };
        let old = std::mem::replace(&mut file.uri, self.documents.uri(path));
        if let Some(old) = old.filter(|old| Some(old) != file.uri.as_ref()) {
            send(&old, &[]);
        }
        let all = Vec::from_iter(file.sources.values().flatten());
        file.uri.iter().for_each(|uri| send(uri, &all));
        if all.is_empty() {
            self.published.0.remove(path);
        }
    }
}
