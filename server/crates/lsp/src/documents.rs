//! A mirror of every open local file. Only the client's notifications change it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use ropey::Rope;
use tower_lsp_server::gen_lsp_types::*;

use crate::position::Encoding;
use crate::uri;

/// Cloning is cheap: ropes share their text.
#[derive(Clone)]
pub struct Document {
    /// As the client spells it.
    pub uri: Uri,
    /// With links resolved.
    pub path: PathBuf,
    pub version: i32,
    pub text: Rope,
    pub encoding: Encoding,
}

impl Document {
    pub fn char_at(&self, position: Position) -> usize {
        self.encoding.char_at(&self.text, position)
    }

    pub fn position(&self, char: usize) -> Position {
        self.encoding.position(&self.text, char)
    }

    /// The characters in a range, which may be reversed or out of bounds.
    pub fn chars(&self, range: Range) -> std::ops::Range<usize> {
        let (start, end) = (self.char_at(range.start), self.char_at(range.end));
        start.min(end)..start.max(end)
    }

    pub fn range(&self, chars: std::ops::Range<usize>) -> Range {
        Range::new(self.position(chars.start), self.position(chars.end))
    }

    fn apply(&mut self, change: TextDocumentContentChangeEvent) -> Splice {
        use TextDocumentContentChangeEvent as Change;
        let (chars, text) = match change {
            Change::TextDocumentContentChangePartial(part) => (self.chars(part.range), part.text),
            Change::TextDocumentContentChangeWholeDocument(whole) => {
                (0..self.text.len_chars(), whole.text)
            }
        };
        let old = self.range(chars.clone());
        self.text.remove(chars.clone());
        self.text.insert(chars.start, &text);
        let new_end = self.position(chars.start + text.chars().count());
        Splice { old, new_end }
    }
}

/// One change: what lay in `old` gave way to text that ends at `new_end`.
#[derive(Clone, Copy, Debug)]
pub struct Splice {
    pub old: Range,
    pub new_end: Position,
}

pub enum DocumentEvent {
    Opened,
    /// Each splice counts in the text that the one before it left.
    Changed(Vec<Splice>),
    Saved,
    Closed,
}

#[derive(Default)]
pub struct Documents {
    by_uri: HashMap<String, Document>,
    /// A file can be open under several names. The one that changed last stands for it.
    by_path: BTreeMap<PathBuf, String>,
}

impl Documents {
    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.by_uri.get(self.by_path.get(path)?)
    }

    pub fn by_uri(&self, uri: &Uri) -> Option<&Document> {
        self.by_uri.get(&uri.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Document> {
        self.by_path.values().map(|uri| &self.by_uri[uri])
    }

    /// The name to use for a file with the client, which may have reached it through a link.
    pub fn uri(&self, path: &Path) -> Option<Uri> {
        let open = self.get(path).map(|document| document.uri.clone());
        open.or_else(|| uri::from_path(path))
    }

    /// Like the next two, returns the file's path, or nothing if the notification was ignored.
    pub fn open(&mut self, item: TextDocumentItem, encoding: Encoding) -> Option<PathBuf> {
        self.close(&item.uri);
        let path = uri::to_resolved(&item.uri.0)?;
        let name = item.uri.0.clone();
        self.by_path.entry(path.clone()).or_insert(name.clone());
        let document = Document {
            uri: item.uri,
            path: path.clone(),
            version: item.version,
            text: Rope::from(item.text),
            encoding,
        };
        self.by_uri.insert(name, document);
        Some(path)
    }

    /// Gives each splice, and the text after each.
    pub fn change(
        &mut self,
        params: DidChangeTextDocumentParams,
    ) -> Option<(PathBuf, Vec<Splice>, Vec<Rope>)> {
        let name = params.text_document.text_document_identifier.uri.0;
        let document = self.by_uri.get_mut(&name)?;
        document.version = params.text_document.version;
        let changes = params.content_changes.into_iter();
        let (splices, texts) = changes
            .map(|change| (document.apply(change), document.text.clone()))
            .unzip();
        self.by_path.insert(document.path.clone(), name);
        Some((document.path.clone(), splices, texts))
    }

    pub fn close(&mut self, uri: &Uri) -> Option<PathBuf> {
        let path = self.by_uri.remove(&uri.0)?.path;
        if self.by_path.get(&path) == Some(&uri.0) {
            match self.by_uri.iter().find(|(_, other)| other.path == path) {
                Some((name, _)) => self.by_path.insert(path.clone(), name.clone()),
                None => self.by_path.remove(&path),
            };
        }
        Some(path)
    }
}
