//! One file's text, and what parsing it tells: its definitions, and where words do not count.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use belay_seams::FsError;
use tree_sitter::{Node, Tree};

use super::grammar::{self, Grammar, Kind};
use crate::syntax::{self, Overrun};
use crate::text::{Encoding, is_binary};

/// A larger file is not looked into.
pub const MAX_READ: u64 = 32 << 20;
/// A larger file is not parsed, since a syntax tree takes some fifty times its size.
const MAX_PARSE: usize = 1 << 20;
/// The mean length of a line from which a file counts as minified.
const MINIFIED: usize = 2000;

/// Why a file's definitions may be missing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flaw {
    #[default]
    None,
    Syntax,
    Large,
    Minified,
    Slow,
    Heavy,
}

impl Flaw {
    /// In the order of the variants.
    pub const ALL: [(Self, &str); 6] = [
        (Self::None, ""),
        (Self::Syntax, "has syntax that did not parse"),
        (Self::Large, "was not parsed, as it is over 1 MiB"),
        (Self::Minified, "was not parsed, as it is minified"),
        (Self::Slow, "was not parsed, as that took too long"),
        (Self::Heavy, "was not parsed, as that took too much memory"),
    ];
}

/// Ranges count bytes of the text.
pub struct Definition {
    pub kind: Kind,
    pub name: Range<usize>,
    /// The name of the type or module that it belongs to. May be empty.
    pub owner: Range<usize>,
    pub whole: Range<usize>,
    /// The place in the list of the definition around it.
    pub parent: Option<usize>,
}

#[derive(Default)]
pub struct Parsed {
    pub flaw: Flaw,
    /// Ordered by where they begin.
    pub definitions: Vec<Definition>,
    /// Comments, strings and the names of definitions, in order.
    pub silent: Vec<Range<usize>>,
}

pub struct Source {
    pub text: Vec<u8>,
    pub parsed: Parsed,
}

/// A file's text. One that is binary or gone has none. The error names the file.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let (file, size) = match crate::disk::open(path) {
        Err(FsError::NotFound(_)) => return Ok(Vec::new()),
        opened => opened.map_err(|error| error.to_string())?,
    };
    if size > MAX_READ {
        return Err(format!("{}: it is over 32 MiB", path.display()));
    }
    // glibc keeps freed blocks of up to 32 MiB, for each thread. A larger one goes back to the
    // system, and costs only the pages that are filled.
    let large = size > MAX_PARSE as u64;
    let room = if large { MAX_READ } else { size };
    let mut bytes = Vec::with_capacity(room as usize + 1);
    match file.take(MAX_READ).read_to_end(&mut bytes) {
        Ok(_) => Ok(decode(bytes)),
        Err(error) => Err(format!("{}: {error}", path.display())),
    }
}

pub fn decode(file: Vec<u8>) -> Vec<u8> {
    let text = match Encoding::of(&file) {
        Encoding::Plain => file,
        _ => Encoding::decode(&file).into_owned(),
    };
    if is_binary(&text) { Vec::new() } else { text }
}

impl Source {
    pub fn parse(path: &Path, text: Vec<u8>) -> Self {
        let parsed = Grammar::of(path).map(|grammar| match tree(grammar, &text) {
            Ok(tree) => gather(&tree, grammar.is_c()),
            Err(flaw) => Parsed {
                flaw,
                ..Parsed::default()
            },
        });
        let parsed = parsed.unwrap_or_default();
        Self { text, parsed }
    }

    pub fn bytes(&self, range: &Range<usize>) -> &[u8] {
        self.text.get(range.clone()).unwrap_or_default()
    }

    pub fn word(&self, range: &Range<usize>) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(range))
    }

    /// The definitions around a byte, from the inside out.
    pub fn around(&self, at: usize) -> impl Iterator<Item = &Definition> {
        let all = &self.parsed.definitions;
        let begun = all.partition_point(|it| it.whole.start <= at);
        std::iter::successors(all[..begun].last(), move |it| all.get(it.parent?))
            .filter(move |it| it.whole.contains(&at))
    }

    /// Such as `Type.method`.
    pub fn full_name(&self, definition: &Definition) -> String {
        let (owner, name) = (self.word(&definition.owner), self.word(&definition.name));
        match owner.is_empty() {
            true => name.into(),
            false => format!("{owner}.{name}"),
        }
    }
}

fn tree(grammar: Grammar, text: &[u8]) -> Result<Tree, Flaw> {
    if text.len() > MAX_PARSE {
        return Err(Flaw::Large);
    }
    if text.len() / (memchr::memchr_iter(b'\n', text).count() + 1) > MINIFIED {
        return Err(Flaw::Minified);
    }
    let grammar = grammar.for_text(text);
    let simplified = (grammar == Grammar::C).then(|| super::c_heads::simplify(text));
    let text = simplified.as_deref().unwrap_or(text);
    syntax::parse(&grammar.language(), text).map_err(|overrun| match overrun {
        Overrun::Time => Flaw::Slow,
        Overrun::Memory => Flaw::Heavy,
    })
}

/// Walks without recursion, since code can nest deeper than a stack.
fn gather(tree: &Tree, c: bool) -> Parsed {
    let mut gathered = Gathered {
        c,
        ..Gathered::default()
    };
    let mut cursor = tree.walk();
    'nodes: loop {
        let node = cursor.node();
        if node.is_named() && gathered.visit(node) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                break 'nodes;
            }
        }
    }
    let mut parsed = gathered.parsed;
    parsed.silent.sort_by_key(|it| it.start);
    if tree.root_node().has_error() {
        parsed.flaw = Flaw::Syntax;
    }
    parsed
}

#[derive(Default)]
struct Gathered {
    parsed: Parsed,
    c: bool,
    /// The definitions around the current node.
    open: Vec<usize>,
    /// Where the function around the current node ends.
    local_until: usize,
}

impl Gathered {
    /// Says whether the node's children matter.
    fn visit(&mut self, node: Node) -> bool {
        let kind = node.kind();
        if grammar::is_prose(kind) {
            self.parsed.silent.push(node.byte_range());
            return false;
        }
        let local = node.start_byte() < self.local_until;
        let defined = grammar::defines(node, kind, self.c, local);
        if let Some((kind, field)) = defined {
            self.define(node, kind, field);
        }
        if grammar::is_body(kind) || matches!(defined, Some((Kind::Function, _))) {
            self.local_until = self.local_until.max(node.end_byte());
        }
        true
    }

    fn define(&mut self, node: Node, kind: Kind, field: &str) {
        let (all, whole) = (&mut self.parsed.definitions, node.byte_range());
        while (self.open.pop_if(|it| all[*it].whole.end <= whole.start)).is_some() {}
        let (parent, count) = (self.open.last().copied(), all.len());
        let is_scope = |it: &&Definition| it.kind != Kind::Function;
        let scope = parent.map(|it| &all[it]).filter(is_scope);
        let scope = scope.map_or(0..0, |it| it.name.clone());
        let mut cursor = node.walk();
        let names = node.children_by_field_name(field, &mut cursor);
        for name in names.flat_map(grammar::bound).filter_map(grammar::name_in) {
            let owner = name.owner.or_else(|| node.child_by_field_name("receiver"));
            let owner = owner.and_then(grammar::name_in);
            let kind = match kind {
                Kind::Field | Kind::Variable if name.callable => Kind::Declaration,
                kind => kind,
            };
            if kind != Kind::Impl {
                self.parsed.silent.push(name.word.byte_range());
            }
            all.push(Definition {
                kind,
                name: name.word.byte_range(),
                owner: owner.map_or(scope.clone(), |it| it.word.byte_range()),
                whole: whole.clone(),
                parent,
            });
        }
        // With several names, as in the members of an enum, none of them holds the rest.
        if all.len() == count + 1 {
            self.open.push(count);
        }
    }
}
