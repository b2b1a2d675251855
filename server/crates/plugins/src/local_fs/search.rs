//! Parallel searches whose answer does not depend on which thread got where first.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use belay_seams::*;
use globset::GlobBuilder;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::WalkState;
use parking_lot::Mutex;

use crate::disk::walk::{comes_to, walker};
use crate::disk::{at, path};
use crate::text::around;

/// A file with a longer line is reported as not searched.
const MAX_LINE: usize = 64 << 20;

pub fn glob(query: &FileQuery, stop: &CancellationToken) -> FsResult<Found<PathBuf>> {
    let first = &First::new(query.limit);
    let failure = walk(query, stop, || {
        |path: &Path, _| {
            first.add([path.to_owned()]);
            Ok(())
        }
    })?;
    Ok(first.found(failure))
}

pub fn grep(query: &GrepQuery, stop: &CancellationToken) -> FsResult<Found<Match>> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(query.ignore_case)
        .multi_line(true)
        .crlf(true)
        .build(&query.pattern)
        .map_err(|error| FsError::Failed(format!("the pattern is not valid: {error}")))?;
    let first = &First::<Match>::new(query.files.limit);
    let failure = walk(&query.files, stop, || {
        let matcher = matcher.clone();
        let mut searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE))
            .build();
        move |path: &Path, regular: bool| {
            if !regular || first.is_full_before(|last| last.path.as_path() < path) {
                return Ok(());
            }
            let mut matches = Vec::new();
            let sink = sinks::Bytes(|line, bytes| {
                let (path, text) = (path.to_owned(), excerpt(&matcher, bytes));
                matches.push(Match { path, line, text });
                Ok(matches.len() <= first.limit && !stop.is_cancelled())
            });
            let searched = match query.overlays.get(path) {
                Some(text) => searcher.search_slice(&matcher, text.as_bytes(), sink),
                None => searcher.search_reader(&matcher, path::open(path)?.0, sink),
            };
            if !matches.is_empty() {
                first.add(matches);
            }
            searched
        }
    })?;
    Ok(first.found(failure))
}

fn excerpt(matcher: &RegexMatcher, line: &[u8]) -> String {
    around(line, || {
        let found = matcher.find(line).ok().flatten();
        found.map_or(0, |found| found.start())
    })
}

/// Visits all but folders, with one visitor for each thread, and follows no link.
/// A visitor hears whether the file is a regular one. Returns the failure that sorts first.
fn walk<V: FnMut(&Path, bool) -> io::Result<()> + Send>(
    query: &FileQuery,
    stop: &CancellationToken,
    visitor: impl Fn() -> V,
) -> FsResult<Option<String>> {
    let root = &query.root;
    let glob = query.glob.as_deref().map(|glob| {
        let built = GlobBuilder::new(glob).literal_separator(true).build();
        built.map_err(|error| FsError::Failed(error.to_string()))
    });
    let glob = glob.transpose()?.map(|glob| glob.compile_matcher());
    let wanted = |path: &Path| {
        glob.as_ref().is_none_or(|glob| {
            path == root || glob.is_match(path.strip_prefix(root).unwrap_or(path))
        })
    };
    let failures = &First::new(1);
    let note = |path: &Path, visited: io::Result<()>| {
        if let Err(error) = visited {
            failures.add([at(path)(error).to_string()]);
        }
    };
    let absent = |path: &&PathBuf| path.symlink_metadata().is_err();
    let mut unborn = Vec::from_iter(query.unsaved.iter().filter(absent));
    unborn.retain(|path| wanted(path) && comes_to(root, &query.exclude, path));
    for path in &unborn {
        note(path, visitor()(path, true));
    }
    let metadata = match root.symlink_metadata() {
        Err(_) if !unborn.is_empty() => return Ok(failures.items.lock().pop_first()),
        metadata => metadata.map_err(at(root))?,
    };
    if !metadata.is_dir() {
        path::regular(&metadata).map_err(at(root))?;
    }
    if path::resolve(Path::new("/"), root).map_err(at(root))? != *root {
        return Err(FsError::Changed(root.clone()));
    }
    let depth = (query.glob.as_deref())
        .filter(|glob| !glob.contains("**"))
        .map(|glob| glob.split('/').count());
    let mut walker = walker(root, &query.exclude, |_| true);
    walker.max_depth(depth).build_parallel().run(|| {
        let (mut visit, wanted, note) = (visitor(), &wanted, &note);
        Box::new(move |entry| {
            match entry.as_ref().map(|it| (it.path(), it.file_type())) {
                Ok((path, Some(kind))) if !kind.is_dir() && wanted(path) => {
                    note(path, visit(path, kind.is_file()));
                }
                Err(error) if error.is_io() => failures.add([error.to_string()]),
                _ => {}
            }
            match stop.is_cancelled() {
                true => WalkState::Quit,
                false => WalkState::Continue,
            }
        })
    });
    Ok(failures.items.lock().pop_first())
}

/// Keeps the smallest items: `limit` of them, and one to tell that there are more.
struct First<T> {
    limit: usize,
    items: Mutex<BTreeSet<T>>,
}

impl<T: Ord> First<T> {
    fn new(limit: usize) -> Self {
        let items = Mutex::default();
        Self { limit, items }
    }

    fn add(&self, new: impl IntoIterator<Item = T>) {
        let mut items = self.items.lock();
        items.extend(new);
        while items.len() > self.limit.saturating_add(1) {
            items.pop_last();
        }
    }

    /// Whether it is full, and its last item passes `test`.
    fn is_full_before(&self, test: impl FnOnce(&T) -> bool) -> bool {
        let items = self.items.lock();
        items.len() > self.limit && items.last().is_some_and(test)
    }

    fn found(&self, failure: Option<String>) -> Found<T> {
        let items = std::mem::take(&mut *self.items.lock());
        Found {
            more: items.len() > self.limit,
            items: items.into_iter().take(self.limit).collect(),
            failure,
        }
    }
}
