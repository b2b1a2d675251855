//! The marks on the agent's changes. A keystroke only shifts them; once typing pauses, the review
//! plugin places them anew, aside.

pub mod decide;
mod render;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_protocol::{Body, Event, Hunk, ReviewParams, SessionId, method};
use belay_seams::{AgentResult, CancellationToken, Review};
use ropey::Rope;

use crate::documents::{DocumentEvent, Splice};
use crate::folders::service;
use crate::front::Front;
use crate::handle::Handle;

const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Marks {
    files: HashMap<PathBuf, File>,
    /// An `fs/write` comes ahead of its write, so its file waits here for the result.
    written: HashMap<SessionId, HashSet<PathBuf>>,
    /// Open files that the agent wrote, whose next change is likely the reload that needs marks.
    behind: HashSet<PathBuf>,
    /// The roots whose earlier hunks were looked for.
    searched: HashSet<PathBuf>,
}

#[derive(Default)]
struct File {
    hunks: Vec<Hunk>,
    /// What the client has.
    shown: Vec<Hunk>,
    /// Fires when the latest placing is done or superseded.
    placing: CancellationToken,
    /// Requests wait for that placing, since the marks are not just shifted but out of date.
    awaited: bool,
}

impl Marks {
    fn of(&self, path: &Path) -> &[Hunk] {
        self.files.get(path).map_or(&[], |file| &file.hunks)
    }
}

impl Handle {
    /// Like `ask`, for a job that reads a document's marks.
    pub async fn with_marks<T: Send + 'static>(
        &self,
        uri: tower_lsp_server::gen_lsp_types::Uri,
        job: impl FnOnce(&mut Front) -> T + Send + 'static,
    ) -> tower_lsp_server::jsonrpc::Result<T> {
        let attempt = self.ask(move |front| {
            let file = front
                .documents
                .by_uri(&uri)
                .and_then(|it| front.marks.files.get(&it.path));
            match file.filter(|file| file.awaited) {
                Some(file) => Err((file.placing.clone(), job)),
                None => Ok(job(front)),
            }
        });
        match attempt.await? {
            Ok(answer) => Ok(answer),
            Err((placing, job)) => {
                placing.cancelled().await;
                self.ask(job).await
            }
        }
    }
}

impl Front {
    pub fn review_event(&mut self, session: &SessionId, event: &Event) {
        match &event.body {
            Body::FsWrite(write) if event.parent.is_some() => {
                self.marks
                    .written
                    .entry(session.clone())
                    .or_default()
                    .insert(write.path.clone().into());
            }
            Body::ToolResult(_) => {
                for path in self.marks.written.remove(session).unwrap_or_default() {
                    self.place_marks(&path, Duration::ZERO);
                    if self.documents.get(&path).is_some() {
                        self.marks.behind.insert(path);
                    }
                }
            }
            // A subagent's writes are in its own log, which no client follows.
            Body::SubagentEnd(_) => {
                for path in Vec::from_iter(self.marks.files.keys().cloned()) {
                    self.place_marks(&path, Duration::ZERO);
                }
                self.marks.searched.clear();
                self.find_marks(None);
            }
            _ => {}
        }
    }

    pub fn review_document(&mut self, path: &Path, event: &DocumentEvent) {
        match event {
            DocumentEvent::Changed(splices) => {
                let file = self.marks.files.get_mut(path);
                for hunk in file.into_iter().flat_map(|file| &mut file.hunks) {
                    let lines = splices.iter().fold(lines(hunk), shift);
                    (hunk.start_line, hunk.line_count) = (lines.start + 1, lines.len() as u32);
                }
                let many_lines = |it: &Splice| it.new_end.line > it.old.start.line;
                let reload = self.marks.behind.remove(path) && splices.iter().any(many_lines);
                self.place_marks(path, if reload { Duration::ZERO } else { PAUSE });
            }
            DocumentEvent::Opened => {
                // The client has dropped the marks of the buffer that it closed.
                let file = self.marks.files.get_mut(path);
                file.into_iter()
                    .flat_map(|file| &mut file.shown)
                    .for_each(|hunk| hunk.id.clear());
                self.find_marks(Some(path));
                self.place_marks(path, Duration::ZERO);
            }
            DocumentEvent::Saved | DocumentEvent::Closed => self.place_marks(path, Duration::ZERO),
        }
    }

    /// Marks what earlier processes left, once for each folder: those around `path`, or else all.
    pub fn find_marks(&mut self, path: Option<&Path>) {
        for (root, tree) in self.folders.concerned(path) {
            if self.marks.searched.insert(root)
                && let Ok(review) = service::<dyn Review>(&tree)
            {
                let handle = self.handle.clone();
                tokio::spawn(async move {
                    let files = tokio::task::spawn_blocking(move || review.files()).await;
                    for path in files.into_iter().flatten().flatten() {
                        let placing = handle.ask(move |front| {
                            if !front.marks.files.contains_key(&path) {
                                front.place_marks(&path, Duration::ZERO);
                            }
                            front.marks.files[&path].placing.clone()
                        });
                        // One at a time, as there can be thousands.
                        placing.await.ok()?.cancelled().await;
                    }
                    Some(())
                });
            }
        }
    }

    /// The review services that may know a file, and its text if it is open.
    fn reviewers(&mut self, path: &Path) -> (Vec<Arc<dyn Review>>, Option<Rope>) {
        let trees = self.folders.concerned(Some(path));
        let reviews = trees.iter().filter_map(|(_, tree)| service(tree).ok());
        (
            reviews.collect(),
            self.documents.get(path).map(|it| it.text.clone()),
        )
    }

    fn place_marks(&mut self, path: &Path, after: Duration) {
        let file = self.marks.files.entry(path.into()).or_default();
        let placing = CancellationToken::new();
        std::mem::replace(&mut file.placing, placing.clone()).cancel();
        file.awaited |= after.is_zero();
        let after = if file.awaited { Duration::ZERO } else { after };
        let (handle, path, token) = (self.handle.clone(), path.to_owned(), placing.clone());
        let work = async move {
            if !after.is_zero() {
                tokio::time::sleep(after).await;
            }
            let file = path.clone();
            let (reviews, text) = handle.ask(move |front| front.reviewers(&file)).await?;
            let hunks = hunks(&reviews, &path, text).await;
            handle
                .ask(move |front| {
                    if !token.is_cancelled() {
                        front.show_marks(&path, hunks);
                    }
                })
                .await
        };
        tokio::spawn(async move {
            placing.run_until_cancelled(work).await;
            placing.cancel();
        });
    }

    fn show_marks(&mut self, path: &Path, hunks: AgentResult<Vec<Hunk>>) {
        let hunks = hunks.unwrap_or_else(|error| {
            let message = format!(
                "cannot mark the agent's changes in {}: {error}",
                path.display()
            );
            self.outbox.notify(
                "window/logMessage",
                serde_json::json!({"type": 1, "message": message}),
            );
            Vec::new()
        });
        let file = self.marks.files.remove(path).unwrap_or_default();
        if hunks != file.shown {
            if !self.announced.agent {
                self.draw_marks(path, &hunks);
            } else if let Some(uri) = self.documents.uri(path) {
                let version = self.documents.get(path).map(|document| document.version);
                self.outbox.notify(
                    method::REVIEW,
                    ReviewParams {
                        uri: uri.0,
                        version,
                        hunks: hunks.clone(),
                    },
                );
            }
        }
        if !hunks.is_empty() {
            self.marks.files.insert(
                path.into(),
                File {
                    shown: hunks.clone(),
                    hunks,
                    awaited: false,
                    ..file
                },
            );
        }
    }
}

async fn hunks(
    reviews: &[Arc<dyn Review>],
    path: &Path,
    text: Option<Rope>,
) -> AgentResult<Vec<Hunk>> {
    let mut hunks = Vec::new();
    for review in reviews {
        let text = text.clone();
        let text = tokio::task::spawn_blocking(move || text.map(String::from)).await;
        hunks.extend(review.hunks(path, text.ok().flatten()).await?);
    }
    Ok(hunks)
}

/// From 0.
fn lines(hunk: &Hunk) -> Range<u32> {
    hunk.start_line - 1..hunk.start_line - 1 + hunk.line_count
}

/// Whether the hunk is on any of these lines, from 0. A removal counts for the lines on both sides.
fn touches(hunk: &Hunk, first: u32, last: u32) -> bool {
    match lines(hunk) {
        lines if lines.is_empty() => first <= lines.start && lines.start <= last.saturating_add(1),
        lines => first < lines.end && lines.start <= last,
    }
}

/// Where whole lines are after a splice; inside it, a guess.
pub fn shift(lines: Range<u32>, splice: &Splice) -> Range<u32> {
    let Splice { old, new_end } = splice;
    let below = |line: u32| line - old.end.line + new_end.line;
    let whole_lines = old.end.character == 0 && new_end.character == 0;
    let start = match lines.start {
        line if line > old.end.line || line == old.end.line && whole_lines => below(line),
        line => line.min(new_end.line),
    };
    let end = match lines.end {
        _ if lines.is_empty() => start,
        line if line <= old.start.line => line,
        line if line >= old.end.line => below(line),
        line => line.min(new_end.line + 1),
    };
    start..end.max(start)
}
