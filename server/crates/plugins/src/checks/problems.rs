//! New errors and warnings from the editor and from language servers.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use belay_protocol::EditorDiagnostic;
use belay_seams::*;
use tokio::time::{Instant, timeout, timeout_at};

use super::novelty::{bounded, fresh};
use super::{Changed, notice};

const MAX_TOLD: usize = 3000;
/// The most changed files that are loaded for one server.
const MAX_CHANGED: usize = 20;
/// An editor's servers report one after another, and some clear a file first.
const QUIET: Duration = Duration::from_millis(200);

type Found = Vec<(PathBuf, EditorDiagnostic)>;

/// What was there before, or has been told. It holds for one turn, as the user works between turns.
#[derive(Default)]
pub struct Known {
    turn: u64,
    /// Absent until the turn is about to change something.
    editor: Option<Reports>,
    servers: HashMap<String, ByFile>,
    changed: BTreeSet<PathBuf>,
    /// The latest failure of each server, which the user need not hear twice.
    failures: HashMap<String, String>,
}

impl Known {
    fn follow_turn(&mut self, step: &StepContext) {
        let turn = step.session.state(|state| state.turns);
        if self.turn != turn {
            let failures = std::mem::take(&mut self.failures);
            *self = Self {
                turn,
                failures,
                ..Self::default()
            };
        }
    }

    pub fn take_stock(&mut self, step: &StepContext) {
        self.follow_turn(step);
        if let Ok(diagnostics) = step.view.get::<dyn Diagnostics>() {
            let reports = diagnostics.reported();
            let reports = reports.borrow();
            let known = self.editor.get_or_insert_with(|| reports.clone());
            known.counts.clone_from(&reports.counts);
        }
    }

    pub async fn check(
        &mut self,
        workspace: &Workspace,
        step: &StepContext,
        changed: &Changed,
        editor_by: Instant,
    ) -> Option<String> {
        self.follow_turn(step);
        self.changed.extend(changed.keys().cloned());
        if self.changed.is_empty() {
            return None;
        }
        let secret = step
            .view
            .get::<dyn SecretPaths>()
            .map(|it| it.paths(&step.session))
            .unwrap_or_default();
        let (diagnoses, ()) = tokio::join!(
            diagnose(step, changed, &secret),
            self.await_editor(step, changed, editor_by)
        );
        let mut found = Found::new();
        for (name, diagnosis) in diagnoses {
            match diagnosis {
                Ok([before, after]) => {
                    self.failures.remove(&name);
                    let known = self.servers.entry(name).or_default();
                    for (path, list) in before {
                        known.entry(path).or_insert(list);
                    }
                    known.retain(|path, _| after.contains_key(path));
                    found.extend(after.iter().flat_map(|(path, now)| learn(known, path, now)));
                }
                Err(why) if self.failures.insert(name, why.clone()).as_ref() == Some(&why) => {}
                Err(why) => notice(step, format!("No diagnostics for this change. {why}")),
            }
        }
        found.extend(self.hear_editor(step, !changed.is_empty()));
        found.retain(|(path, _)| path.starts_with(&workspace.root) && !forbids(&secret, path));
        found.sort_by_key(|(path, it)| {
            (
                severity(it),
                !changed.contains_key(path),
                path.clone(),
                it.range.start.line,
            )
        });
        let mut lines = Vec::from_iter(
            found
                .iter()
                .map(|(path, it)| diagnostic_line(&workspace.display(path), it)),
        );
        lines.dedup();
        let lines = masked(step, lines.join("\n"));
        let text = format!(
            "New diagnostics after this change:\n{}",
            bounded(&lines, MAX_TOLD, "mend these first")
        );
        (!found.is_empty())
            .then_some(text)
            .inspect(|text| notice(step, text))
    }

    /// An editor may have nothing new to say, so it is awaited only for files that it is known to watch.
    async fn await_editor(&self, step: &StepContext, changed: &Changed, deadline: Instant) {
        let (Some(known), Ok(diagnostics)) = (&self.editor, step.view.get::<dyn Diagnostics>())
        else {
            return;
        };
        let awaited = Vec::from_iter(changed.keys().filter(|it| known.counts.contains_key(*it)));
        if awaited.is_empty() {
            return;
        }
        let mut reports = diagnostics.reported();
        let waiting = async {
            let heard = |now: &Reports| {
                awaited
                    .iter()
                    .all(|&it| now.counts.get(it) > known.counts.get(it))
            };
            drop(reports.wait_for(heard).await);
            while let Ok(Ok(())) = timeout(QUIET, reports.changed()).await {}
        };
        timeout_at(deadline, waiting).await.ok();
    }

    /// Other than right after a change, only the turn's own files count: the user may be typing in the rest.
    fn hear_editor(&mut self, step: &StepContext, just_changed: bool) -> Found {
        let (Some(known), Ok(diagnostics)) = (&mut self.editor, step.view.get::<dyn Diagnostics>())
        else {
            return Found::new();
        };
        let mut found = Found::new();
        for (path, now) in &diagnostics.reported().borrow().files {
            let new = learn(&mut known.files, path, now);
            if just_changed || self.changed.contains(path) {
                found.extend(new);
            }
        }
        // The editor may run the same server as belay.
        found.retain(|(path, new)| {
            let mut heard = self
                .servers
                .values()
                .filter_map(|it| it.get(path))
                .flatten();
            !heard.any(|it| it.message == new.message)
        });
        found
    }
}

/// Replaces what is known of a file, and gives the errors and warnings that are new.
fn learn(known: &mut ByFile, path: &PathBuf, now: &Vec<EditorDiagnostic>) -> Found {
    if known.get(path) == Some(now) {
        return Found::new();
    }
    let before = known.insert(path.clone(), now.clone()).unwrap_or_default();
    let new = fresh(&before, now, |it| diagnostic_line("", it)).into_iter();
    new.filter(|it| severity(it) <= 2)
        .map(|it| (path.clone(), it.clone()))
        .collect()
}

/// Asks each server that covers a changed file, all at once.
async fn diagnose(
    step: &StepContext,
    changed: &Changed,
    secret: &[PathBuf],
) -> Vec<(String, Result<[ByFile; 2], String>)> {
    let Ok(store) = step.view.get::<dyn Store>() else {
        return Vec::new();
    };
    let load = |hash: &Option<String>| store.blob(hash.as_ref()?).ok().flatten();
    let mut asked = Vec::new();
    for server in step.view.all::<dyn Diagnoser>() {
        let covered = changed
            .iter()
            .filter(|(path, _)| server.value.covers(path) && !forbids(secret, path));
        let changes =
            Vec::from_iter(
                covered
                    .take(MAX_CHANGED)
                    .map(|(path, [before, after])| Change {
                        path: path.clone(),
                        before: load(before),
                        after: load(after),
                    }),
            );
        if !changes.is_empty() {
            let (name, server) = (server.name.to_owned(), server.value.clone());
            asked.push(async move { (name, server.diagnose(step, &changes).await) });
        }
    }
    futures::future::join_all(asked).await
}
