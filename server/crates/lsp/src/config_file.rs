//! Help in belay's own config files: errors as you type, completion and hover.

use std::collections::BTreeMap;
use std::path::Path;

use belay_kernel::{ANY_NAME, Key};
use belay_seams::{ConfigProblem, Reload};
use futures::{FutureExt, future::ready};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;

use crate::chat::Pending;
use crate::documents::Document;
use crate::folders::service;
use crate::front::Front;
use crate::uri;

/// What the config files may hold.
pub trait ConfigLanguage: Send + Sync {
    /// `path` is resolved. This is asked on every keystroke.
    fn is_config(&self, path: &Path) -> bool;
    fn check(&self, path: &Path, text: &str) -> Option<ConfigProblem>;
    fn keys(&self) -> &[Key];
}

/// A line of TOML, or the start of one. The file around it is rarely valid while someone types.
struct Place {
    /// The key or table that it names. The last part may be unfinished.
    path: Vec<String>,
    header: bool,
    /// What follows the `=`.
    value: Option<String>,
}

impl Place {
    fn of(document: &Document, index: usize, line: &str) -> Self {
        let header = |line: &str| {
            let name = line
                .trim_start_matches([' ', '\t', '\u{feff}'])
                .strip_prefix('[')?;
            Some(parts(name.trim_start_matches('[').split(']').next()?))
        };
        if let Some(path) = header(line) {
            return Self {
                path,
                header: true,
                value: None,
            };
        }
        let mut above = document.text.lines_at(index).reversed();
        let mut path = above
            .find_map(|it| header(&it.to_string()))
            .unwrap_or_default();
        let (key, value) = line
            .split_once('=')
            .map_or((line, None), |it| (it.0, Some(it.1)));
        path.extend(parts(key));
        Self {
            path,
            header: false,
            value: value.map(|it| it.trim_start().into()),
        }
    }

    fn key<'a>(&self, keys: &'a [Key]) -> Option<&'a Key> {
        let path = Vec::from_iter(self.path.iter().map(String::as_str));
        keys.iter()
            .find(|it| it.path.len() == path.len() && it.is_under(&path))
    }

    /// What is typed of the word at the end, and what it could become.
    fn offers<'a>(&self, keys: &'a [Key]) -> Option<(&str, Vec<(String, &'a Key)>)> {
        if let Some(typed) = &self.value {
            let key = self.key(keys)?;
            return Some((
                typed,
                key.values.iter().map(|it| (it.to_string(), key)).collect(),
            ));
        }
        let (typed, table) = self.path.split_last()?;
        let table = Vec::from_iter(table.iter().map(String::as_str));
        let inside = keys
            .iter()
            .filter(|it| it.path.len() == self.path.len() && it.is_under(&table));
        let names = inside.filter(|it| it.is_table() || !self.header);
        let names = names.map(|it| (it.path[table.len()].clone(), it));
        Some((typed, names.filter(|it| it.0 != ANY_NAME).collect()))
    }
}

/// A dot between quotes is part of a name, as in `catalogue."openai/gpt-4.1"`.
fn parts(dotted: &str) -> Vec<String> {
    let mut quoted = false;
    let parts = dotted.split(move |c| {
        quoted ^= matches!(c, '"' | '\'');
        c == '.' && !quoted
    });
    Vec::from_iter(parts.map(|it| it.trim().trim_matches(['"', '\'']).into()))
}

fn explain(key: &Key) -> Value {
    let default = key.default_text();
    let default = default.map_or_else(String::new, |it| format!(", by default {it}"));
    let mut text = format!(
        "`{}`: {}{default}\n\n{}",
        key.path.join("."),
        key.kind,
        key.description
    );
    if let Some(values) = key.values_text() {
        text += &format!("\n\nOne of {values}.");
    }
    json!({"kind": "markdown", "value": text.trim_end()})
}

impl Front {
    /// Shows what is wrong in the open config files, and why a tree has not followed its files.
    pub fn check_config(&mut self) {
        let language = &self.folders.setup.config;
        let open = self
            .documents
            .iter()
            .filter(|it| language.is_config(&it.path));
        let mut problems =
            Vec::from_iter(open.filter_map(|it| language.check(&it.path, &it.text.to_string())));
        let trees = self.folders.iter().filter_map(|(_, tree)| tree);
        for mut refused in trees.filter_map(|it| service::<dyn Reload>(it).ok()?.problem()) {
            refused.file = uri::resolve(&refused.file);
            problems
                .retain(|it| !refused.message.starts_with(&it.message) || it.file != refused.file);
            refused.message += "\nbelay runs on the last config that worked.";
            if !problems.contains(&refused) {
                problems.push(refused);
            }
        }
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for ConfigProblem {
            file,
            line,
            message,
        } in problems
        {
            let lines = line.saturating_sub(1)..line;
            let diagnostic = self.diagnostic(&file, lines, DiagnosticSeverity::Error, message);
            files.entry(file).or_default().push(diagnostic);
        }
        self.publish_all("config", files);
    }

    /// A step does this anyway. On a save it is done at once, so that what is wrong shows at once.
    pub fn reload_config(&self) {
        let trees = self.folders.iter().filter_map(|(_, tree)| tree);
        for files in trees.filter_map(|it| service::<dyn Reload>(it).ok()) {
            tokio::spawn(async move { files.reload().await });
        }
    }

    /// The document, the cursor in it, and the index of its line.
    fn config_at(&self, at: &TextDocumentPositionParams) -> Option<(&Document, usize, usize)> {
        let document = self.documents.by_uri(&at.text_document.uri)?;
        let cursor = document.char_at(at.position);
        let is_config = self.folders.setup.config.is_config(&document.path);
        is_config.then(|| (document, cursor, document.text.char_to_line(cursor)))
    }

    pub fn complete_config(&self, at: &TextDocumentPositionParams) -> Option<Pending> {
        let (document, cursor, index) = self.config_at(at)?;
        let start = document.text.line_to_char(index);
        let line = document.text.slice(start..cursor).to_string();
        let place = (!line.contains('#')).then(|| Place::of(document, index, &line))?;
        let (typed, offers) = place.offers(self.folders.setup.config.keys())?;
        let range = document.range(cursor - typed.chars().count()..cursor);
        let items = offers.into_iter().map(|(text, key)| {
            json!({
                "label": text,
                "kind": CompletionItemKind::Property,
                "detail": key.kind,
                "documentation": explain(key),
                "textEdit": {"range": range, "newText": text},
            })
        });
        Some(ready(Value::from_iter(items)).boxed())
    }

    pub fn config_hover(&self, at: &TextDocumentPositionParams) -> Option<Hover> {
        let (document, _, index) = self.config_at(at)?;
        let place = Place::of(document, index, &document.text.line(index).to_string());
        let key = place.key(self.folders.setup.config.keys())?;
        serde_json::from_value(json!({"contents": explain(key)})).ok()
    }
}
