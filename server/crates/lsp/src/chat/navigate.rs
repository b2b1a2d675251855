//! Completion in the draft, and go to definition anywhere in the chat.

use std::path::{Path, PathBuf};

use belay_protocol::Seq;
use belay_seams::{FileFinder, Review, all_commands, find_command};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;

use crate::documents::Document;
use crate::folders::service;
use crate::front::Front;
use crate::uri;

/// The slow part of an answer, to be awaited away from the front.
pub type Pending = BoxFuture<'static, Value>;

impl Front {
    fn chat_document(&self, at: &TextDocumentPositionParams) -> Option<Document> {
        let document = self.documents.by_uri(&at.text_document.uri)?;
        self.chats
            .all
            .contains_key(&document.path)
            .then(|| document.clone())
    }

    pub fn complete(&mut self, at: &TextDocumentPositionParams) -> Option<Pending> {
        let document = self.chat_document(at)?;
        let (layout, text) = (self.layout(), document.text.to_string());
        let cursor = document.text.char_to_byte(document.char_at(at.position));
        let draft = layout
            .split(&text, &self.chat(&document.path).lines())
            .draft;
        let typed = text
            .get(draft.start..cursor)
            .filter(|_| cursor <= draft.end)?
            .trim_start();
        let word = typed
            .rsplit(char::is_whitespace)
            .next()?
            .trim_start_matches('(')
            .to_owned();
        let range = document
            .range(document.text.byte_to_char(cursor - word.len())..document.char_at(at.position));
        if let Some(query) = word.strip_prefix('@').map(String::from) {
            let finder = service::<dyn FileFinder>(&self.chat_tree(&document.path).ok()?).ok()?;
            let found = async move {
                let files = finder.find(&query).await.unwrap_or_default();
                let files = files.into_iter().map(|file| (file.mention, String::new()));
                completions(&word, range, CompletionItemKind::File, files)
            };
            return Some(found.boxed());
        }
        let command = typed
            .strip_prefix('/')
            .filter(|command| !command.contains('\n'))?;
        let id = self.chat(&document.path).session.clone()?;
        let session = self.sessions.get(&id)?.agent.session().clone();
        let named = match command.split_once(' ') {
            None => None,
            Some((name, argument)) if argument.trim_start() == word => Some(name.to_owned()),
            Some(_) => return None,
        };
        let found = async move {
            let wanted = word.to_lowercase();
            let mut offers = Vec::new();
            if let Some(name) = named {
                let Some((_, command)) = find_command(&session, &name).await else {
                    return Value::Null;
                };
                for choice in command.choices(&session) {
                    let now = if choice.current { " (current)" } else { "" };
                    offers.push((choice.value, choice.detail + now));
                }
                offers.retain(|(value, detail)| {
                    format!("{value} {detail}").to_lowercase().contains(&wanted)
                });
                offers.sort_by_key(|(value, _)| !value.starts_with(&wanted));
            } else {
                for (name, (_, command)) in all_commands(&session).await {
                    offers.push((format!("/{name}"), command.description().to_owned()));
                }
                offers.retain(|(name, _)| name.starts_with(&wanted));
            }
            completions(&word, range, CompletionItemKind::Keyword, offers)
        };
        Some(found.boxed())
    }

    /// The file that the word at the cursor names, or else the whole of the tool call there.
    pub fn definition(&mut self, at: &TextDocumentPositionParams) -> Option<Pending> {
        let document = self.chat_document(at)?;
        let cursor = document.char_at(at.position);
        let index = document.text.char_to_line(cursor);
        let line = document.text.line(index);
        let column = line.char_to_byte(cursor - document.text.line_to_char(index));
        let root = self.chat(&document.path).workspace.root.clone();
        if let Some((path, line)) = place_at(&line.to_string(), column, &root) {
            return Some(ready(location(self.documents.uri(&uri::resolve(&path)), line)).boxed());
        }
        let call = self.call_at(&document, index)?;
        let session = self.chat(&document.path).session.clone()?;
        let review = service::<dyn Review>(&self.chat_tree(&document.path).ok()?).ok()?;
        let written = tokio::task::spawn_blocking(move || review.document(&session, call));
        let found = written.map(|path| match path {
            Ok(Ok(path)) => location(uri::from_path(&path), 1),
            _ => Value::Null,
        });
        Some(found.boxed())
    }

    /// The buffer may be an edit behind the page, so this takes the nearest line that reads the same.
    fn call_at(&mut self, document: &Document, index: usize) -> Option<Seq> {
        let (layout, text) = (self.layout(), document.text.to_string());
        let chat = self.chat(&document.path);
        let top = layout.split(&text, &chat.lines()).owned.start;
        let below_marker = usize::from(layout == super::Layout::DraftAbove);
        let row = index.checked_sub(document.text.byte_to_line(top) + below_marker)?;
        let line = document.text.line(index).to_string();
        let same = chat
            .page
            .iter()
            .enumerate()
            .filter(|(_, it)| it.text == line.trim_end());
        same.min_by_key(|(at, _)| at.abs_diff(row))?.1.call
    }
}

/// Filtered and sorted here, so each item matches what was typed, and each key asks again.
fn completions(
    typed: &str,
    range: Range,
    kind: CompletionItemKind,
    offers: impl IntoIterator<Item = (String, String)>,
) -> Value {
    let items = offers
        .into_iter()
        .enumerate()
        .map(|(rank, (text, detail))| {
            let label = format!("{text}  {}", belay_session::display::shorten(&detail, 70));
            json!({
                "label": belay_session::display::line(label.trim_end()),
                "kind": kind,
                "filterText": typed,
                "sortText": format!("{rank:04}"),
                "textEdit": {"range": range, "newText": text},
            })
        });
    json!({"isIncomplete": true, "items": Vec::from_iter(items)})
}

fn location(uri: Option<Uri>, line: u32) -> Value {
    let start = Position::new(line.saturating_sub(1), 0);
    json!(uri.map(|uri| json!({"uri": uri, "range": Range::new(start, start)})))
}

/// The existing file, and the line from 1, that `path` or `path:line` at a byte of a line names.
fn place_at(line: &str, at: usize, root: &Path) -> Option<(PathBuf, u32)> {
    let around = |ends: &dyn Fn(char) -> bool| {
        let before = line[..at].rsplit(ends).next().unwrap_or_default();
        let after = line[at..].split(ends).next().unwrap_or_default();
        line[at - before.len()..at + after.len()].trim()
    };
    let quote = |c: char| "`\"'·↳<>".contains(c);
    let words = [
        around(&|c| quote(c) || c.is_whitespace() || "()[],;*".contains(c)),
        around(&|c| quote(c) || c.is_whitespace()),
        around(&quote),
    ];
    words.into_iter().find_map(|word| {
        let (name, rest) = word.split_once(':').unwrap_or((word, ""));
        let name = name.trim_end_matches(['.', '!', '?']);
        let names = ["", "@", "a/", "b/"]
            .into_iter()
            .filter_map(|prefix| name.strip_prefix(prefix));
        let path = names
            .map(|name| root.join(name))
            .find(|path| path.is_file())?;
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((path, digits.parse().unwrap_or(1)))
    })
}
