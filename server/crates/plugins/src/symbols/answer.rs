//! Reads the files that the index points to, in order, until each part of the answer is full.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use belay_seams::*;

use super::Fallible;
use super::grammar::Kind;
use super::source::{self, Flaw, Source};
use super::store::UNREAD;
use super::tree::Tree;
use super::words::{self, Mention, Role};
use crate::text::around;

const MAX_DEFINITIONS: usize = 25;
const MAX_CALLS: usize = 50;
const MAX_REFERENCES: usize = 20;
const MAX_NOTES: usize = 3;

const CALLS: &[Role] = &[Role::Call, Role::TypedCall];

pub fn answer(
    workspace: &Workspace,
    tree: Option<&Tree>,
    query: &SymbolQuery,
) -> Fallible<Symbols> {
    let overlays = query.overlays.iter().filter_map(|(path, file)| {
        let text = source::decode(file.clone());
        words::places(&text, query.name.as_bytes()).next()?;
        Some((&**path, Source::parse(path, text)))
    });
    let mut search = Search {
        tree,
        query,
        overlays: overlays.collect(),
        flaws: BTreeMap::new(),
    };
    let (mut found, qualifier) = (Symbols::default(), &*query.qualifier);
    let mut definitions = |sites: &mut Sites, qualifier: &str| {
        search.add(sites, MAX_DEFINITIONS, &[Role::Definition], qualifier)?;
        search.add(sites, MAX_DEFINITIONS, &[Role::Lesser], qualifier)
    };
    definitions(&mut found.definitions, qualifier)?;
    let is_owner = !found.definitions.items.is_empty();
    if !qualifier.is_empty() && !is_owner {
        definitions(&mut found.definitions, "")?;
        if !found.definitions.items.is_empty() {
            let name = &query.name;
            let note = format!("no {name} belongs to a type named {qualifier}, so all are listed");
            found.notes.push(note);
        }
    }
    search.add(&mut found.calls, MAX_CALLS, CALLS, qualifier)?;
    if !qualifier.is_empty() {
        // The type of a variable is unknown, so only calls that name another type are ruled out.
        let others = if is_owner { &[Role::Call] } else { CALLS };
        search.add(&mut found.calls, MAX_CALLS, others, "")?;
    }
    search.add(
        &mut found.references,
        MAX_REFERENCES,
        &[Role::Reference],
        "",
    )?;

    // Macros keep much good C from parsing, which is worth a word only if a definition is missing.
    let defined = !found.definitions.items.is_empty();
    search.flaws.retain(|_, it| *it != Flaw::Syntax || !defined);
    let flaws = search.flaws.iter().take(MAX_NOTES);
    (found.notes).extend(flaws.map(|(path, flaw)| note(&workspace.display(path), *flaw)));
    let unread = search.files(&[UNREAD])?.into_iter().take(MAX_NOTES);
    let unread = unread.filter_map(|(path, _)| source::read(path).err());
    let failures = unread.chain(tree.and_then(|it| it.failure.clone()));
    (found.notes).extend(failures.map(|it| format!("not searched: {it}")));
    if tree.is_some_and(|it| it.under(&query.root).next().is_none()) && query.overlays.is_empty() {
        let note = "there is no source file here that is not ignored; use grep";
        found.notes.push(note.into());
    }
    Ok(found)
}

pub fn note(path: &str, flaw: Flaw) -> String {
    let why = Flaw::ALL[flaw as usize].1;
    format!("{path} {why}, so its definitions may be missing or listed as uses")
}

struct Search<'a> {
    tree: Option<&'a Tree>,
    query: &'a SymbolQuery,
    /// Those that have the name.
    overlays: BTreeMap<&'a Path, Source>,
    /// Of the files that the answer shows.
    flaws: BTreeMap<&'a Path, Flaw>,
}

impl<'a> Search<'a> {
    /// The indexed files that have any of the keys, with their rows, in order.
    fn files(&self, keys: &[u64]) -> Fallible<Vec<(&'a Path, Option<i64>)>> {
        let (Some(tree), query) = (self.tree, self.query) else {
            return Ok(Vec::new());
        };
        let rows = tree.store.having(keys)?;
        let files = tree.under(&query.root).filter(|(path, file)| {
            file.row.is_some_and(|it| rows.contains(&it)) && !query.overlays.contains_key(*path)
        });
        let files = files.map(|(path, file)| (&**path, file.row));
        Ok(files.take(rows.len()).collect())
    }

    fn load(&self, path: &Path, row: i64) -> Fallible<Source> {
        let text = source::read(path).unwrap_or_default();
        let parsed = self.tree.map(|it| it.store.parsed(row, &text));
        Ok(match parsed.transpose()?.flatten() {
            Some(parsed) => Source { text, parsed },
            None => Source::parse(path, text),
        })
    }

    /// Adds the mentions in these roles, one for a line. An empty qualifier matches any.
    fn add(
        &mut self,
        sites: &mut Sites,
        limit: usize,
        roles: &[Role],
        qualifier: &str,
    ) -> Fallible<()> {
        if sites.more {
            return Ok(());
        }
        let (name, qualifier) = (self.query.name.as_bytes(), qualifier.as_bytes());
        let keys = Vec::from_iter(roles.iter().map(|it| words::key(*it, qualifier, name)));
        let mut files = self.files(&keys)?;
        for path in self.overlays.keys() {
            files.insert(files.partition_point(|it| it.0 < *path), (*path, None));
        }
        for (path, row) in files {
            let loaded = row.map(|row| self.load(path, row)).transpose()?;
            let source = loaded.as_ref().unwrap_or_else(|| &self.overlays[path]);
            let shown = sites.items.iter().filter(|it| it.path == path);
            let mut shown = BTreeSet::from_iter(shown.map(|it| it.line));
            let mut lines = Lines::default();
            for mention in source.mentions(name).filter(|it| {
                roles.contains(&it.role) && (qualifier.is_empty() || it.qualifier == qualifier)
            }) {
                let line = lines.at(&source.text, mention.name.start);
                if !shown.insert(line) {
                    continue;
                }
                if sites.items.len() == limit {
                    sites.more = true;
                    return Ok(());
                }
                sites.items.push(Site {
                    path: path.into(),
                    line,
                    context: context(source, &mention),
                    text: line_text(&source.text, mention.name.start),
                });
                if source.parsed.flaw != Flaw::None {
                    self.flaws.insert(path, source.parsed.flaw);
                }
            }
        }
        Ok(())
    }
}

fn context(source: &Source, mention: &Mention) -> String {
    let outer = || source.around(mention.name.start).next();
    let (label, definition) = match (mention.definition, outer()) {
        (Some(it), _) => (Kind::ALL[it.kind as usize].1, it),
        (None, Some(it)) => ("in", it),
        (None, None) => return String::new(),
    };
    format!(
        "{label} {}",
        around(source.full_name(definition).as_bytes(), || 0)
    )
}

/// The line around a byte, without its indent.
pub fn line_text(text: &[u8], at: usize) -> String {
    let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |it| at + it);
    let line = text[words::line_start(text, at)..end].trim_ascii_start();
    around(line, || line.len().saturating_sub(end - at))
}

/// Line numbers, counted from the last byte that was asked for.
#[derive(Default)]
pub struct Lines {
    byte: usize,
    breaks: usize,
}

impl Lines {
    pub fn at(&mut self, text: &[u8], byte: usize) -> usize {
        let count = |from, to| memchr::memchr_iter(b'\n', &text[from..to]).count();
        match byte >= self.byte {
            true => self.breaks += count(self.byte, byte),
            false => self.breaks -= count(byte, self.byte),
        }
        self.byte = byte;
        self.breaks + 1
    }
}
