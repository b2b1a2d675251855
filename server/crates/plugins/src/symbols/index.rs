//! Brings the index up to date: at once for the files that a query needs, and aside for the rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use belay_seams::*;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, sinks};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::store::{Entry, Store};
use super::tree::{Job, Tree};
use super::{Fallible, answer, source, words};
use crate::text::counted;

/// How much work in the background is saved at once, and so the most that an exit loses.
const BATCH: Duration = Duration::from_millis(250);
/// Each thread that parses holds a syntax tree.
const MAX_THREADS: usize = 3;

pub struct Index {
    pub closed: CancellationToken,
    workspace: Arc<Workspace>,
    wait: Duration,
    tree: Mutex<Option<Tree>>,
    working: AtomicBool,
}

impl Index {
    pub fn new(workspace: Arc<Workspace>, wait: Duration) -> Self {
        Self {
            closed: CancellationToken::new(),
            workspace,
            wait,
            tree: Mutex::default(),
            working: AtomicBool::new(false),
        }
    }

    pub fn find(
        self: Arc<Self>,
        mut query: SymbolQuery,
        stop: &CancellationToken,
    ) -> Fallible<Symbols> {
        let root = &self.workspace.root;
        if query.overlays.contains_key(&query.root) {
            return answer::answer(&self.workspace, None, &query);
        }
        query
            .exclude
            .extend(self.workspace.state_dir().canonicalize());
        query.exclude.retain(|it| !root.starts_with(it));
        let (top, exclude) = (&query.root, &query.exclude);
        let comes_to = crate::disk::walk::comes_to;
        (query.overlays).retain(|path, _| path.starts_with(top) && comes_to(root, exclude, path));
        let deadline = Instant::now() + self.wait;
        let over = || stop.is_cancelled() || Instant::now() >= deadline;
        let found = self.look_up(&query, &over).or_else(|error| {
            self.recover(&*error);
            self.look_up(&query, &over)
        })?;
        let waiting = self.with(|tree| Ok(tree.pending(root).next().is_some()))?;
        if waiting && !self.working.swap(true, Ordering::SeqCst) {
            thread::Builder::new().spawn(move || {
                if let Err(error) = self.work() {
                    tracing::warn!("indexing symbols stopped: {error}");
                    self.recover(&*error);
                }
                self.working.store(false, Ordering::SeqCst);
            })?;
        }
        Ok(found)
    }

    fn folder(&self) -> PathBuf {
        self.workspace.state_dir().join("symbols")
    }

    /// Starts over, and with an empty store unless another process merely held this one too long.
    fn recover(&self, error: &(dyn std::error::Error + 'static)) {
        let code = (error.downcast_ref()).and_then(rusqlite::Error::sqlite_error_code);
        let mut tree = self.tree.lock();
        *tree = None;
        if code != Some(rusqlite::ErrorCode::DatabaseBusy) {
            Store::discard(&self.folder());
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Tree) -> Fallible<T>) -> Fallible<T> {
        let mut tree = self.tree.lock();
        match &mut *tree {
            Some(tree) => work(tree),
            None => {
                let store = Store::open(&self.folder())?;
                work(tree.insert(Tree::new(self.workspace.root.clone(), store)))
            }
        }
    }

    /// A file that lacks the word cannot matter, and looking for it costs far less than parsing.
    /// So an answer is complete long before the index is.
    fn look_up(&self, query: &SymbolQuery, over: &(dyn Fn() -> bool + Sync)) -> Fallible<Symbols> {
        let mut irrelevant = FxHashSet::default();
        self.with(|tree| tree.refresh(&query.exclude))?;
        loop {
            let mut jobs = Vec::new();
            let found = self.with(|tree| {
                // One snapshot of the store serves both the check and the answer.
                tree.store.sql.execute_batch("BEGIN")?;
                tree.follow_store()?;
                let pending = tree.pending(&query.root);
                let unseen = pending.filter(|(_, ticket)| !irrelevant.contains(ticket));
                jobs.extend(unseen.map(|(path, ticket)| (path.clone(), ticket)));
                let found = (jobs.is_empty() || over())
                    .then(|| answer::answer(&self.workspace, Some(tree), query));
                tree.store.sql.execute_batch("COMMIT")?;
                found.transpose()
            })?;
            if let Some(mut found) = found {
                if !jobs.is_empty() {
                    let left = counted(jobs.len(), "file is", "files are");
                    let note =
                        format!("PARTIAL: {left} not indexed yet; ask again, or give a path");
                    found.notes.insert(0, note);
                }
                return Ok(found);
            }
            let mut wanted = Vec::new();
            let word = RegexMatcher::new_line_matcher(&regex::escape(&query.name))?;
            let rank = |(path, _): &Job| least_indent(path, &word, &query.name).unwrap_or(Some(0));
            for (job, rank) in in_parallel(&jobs, over, rank) {
                match rank {
                    Some(rank) => wanted.push((rank, job.clone())),
                    None => _ = irrelevant.insert(job.1),
                }
            }
            wanted.sort();
            for batch in wanted.chunks(64).take_while(|_| !over()) {
                let done = in_parallel(batch, over, |(_, job)| entry(job));
                let done = done.into_iter().map(|((_, job), it)| (job.clone(), it));
                self.with(|tree| tree.save(done.collect()))?;
            }
        }
    }

    /// Indexes all that waits, unless another process is doing so.
    fn work(&self) -> Fallible<()> {
        let alone = std::fs::File::create(self.folder().join("lock"))?;
        if alone.try_lock().is_err() {
            return Ok(());
        }
        while !self.closed.is_cancelled() {
            let jobs = self.with(|tree| {
                tree.follow_store()?;
                let next = tree.pending(&self.workspace.root).take(500);
                Ok(Vec::from_iter(next.map(|(path, it)| (path.clone(), it))))
            })?;
            if jobs.is_empty() {
                break;
            }
            // The thread that yields to all others holds no lock, or a query could wait for it.
            let batch = thread::Builder::new().spawn(|| {
                #[cfg(target_os = "linux")]
                let _ = rustix::process::setpriority_process(None, 19);
                let end = Instant::now() + BATCH;
                let jobs = jobs.into_iter().take_while(|_| Instant::now() < end);
                Vec::from_iter(jobs.map(|job| (job.clone(), entry(&job))))
            })?;
            let done = batch.join().map_err(|_| "the parser panicked")?;
            self.with(|tree| tree.save(done))?;
        }
        Ok(())
    }
}

fn entry((path, _): &Job) -> Entry {
    Entry::new(path, source::read(path))
}

/// Of the lines that have the word. Definitions mostly stand near the margin, so such files come
/// first if time runs out.
fn least_indent(path: &Path, word: &RegexMatcher, name: &str) -> Fallible<Option<usize>> {
    let (file, size) = crate::disk::open(path)?;
    if size > source::MAX_READ {
        return Err("it is too large".into());
    }
    let width = |byte: &u8| match byte {
        b' ' => Some(1),
        b'\t' => Some(8),
        _ => None,
    };
    let mut least = None;
    let sink = sinks::Bytes(|_, line| {
        if words::places(line, name.as_bytes()).next().is_some() {
            let indent: usize = line.iter().map_while(width).sum();
            least = Some(indent.min(least.unwrap_or(indent)));
        }
        Ok(least != Some(0))
    });
    Searcher::new().search_reader(word, file, sink)?;
    Ok(least)
}

/// The results for the items that were begun before time was over, in no order.
fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    over: &(dyn Fn() -> bool + Sync),
    work: impl Fn(&T) -> R + Sync,
) -> Vec<(&'a T, R)> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let serve = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed))
            && !over()
        {
            let result = work(item);
            done.lock().push((item, result));
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS).min(items.len()) {
            scope.spawn(serve);
        }
        serve();
    });
    done.into_inner()
}
