//! The order in which one decision takes its files, so that a revert removes no only copy.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use belay_protocol::{Seq, SessionId};
use futures::future::join_all;

use super::Reviewer;
use super::ledger::Origin;

/// Files that are restored side by side, so that their waits for the disk overlap.
const AT_ONCE: usize = 16;

/// What the agent did to a file, and in which call.
pub enum Fate {
    Made((SessionId, Seq)),
    Deleted((SessionId, Seq)),
    Other,
}

impl Fate {
    /// Takes the first and the last write, each with whether there was a file beyond it.
    pub fn of((first, existed): (&Origin, bool), (last, exists): (&Origin, bool)) -> Self {
        match (existed, exists) {
            (false, _) => Self::Made((first.session.clone(), first.call)),
            (_, false) => Self::Deleted((last.session.clone(), last.call)),
            _ => Self::Other,
        }
    }
}

pub struct Task<T> {
    pub path: PathBuf,
    pub fate: Fate,
    pub input: T,
}

impl Reviewer {
    /// Runs `work` on each file, and gives all that it says it left, and its outcomes.
    ///
    /// Files that the agent made go last, unless they are in an old one's way. Unless that is
    /// `confirmed`, one stays if its call also deleted a file that did not come back.
    pub(super) async fn in_order<T, R, F: Future<Output = (Vec<String>, R)>>(
        &self,
        tasks: Vec<Task<T>>,
        confirmed: bool,
        work: impl Fn(PathBuf, T) -> F,
    ) -> (Vec<String>, Vec<R>) {
        let (mut left, mut outcomes, mut missing) = (Vec::new(), Vec::new(), HashMap::new());
        for batch in rounds(tasks).into_iter().flat_map(batches) {
            let (mut started, mut running) = (Vec::new(), Vec::new());
            for Task { path, fate, input } in batch {
                let name = self.workspace.display(&path);
                if let (Fate::Made(call), false) = (&fate, confirmed)
                    && let Some(other) = missing.get(call)
                {
                    left.push(format!(
                        "{name} was kept, as it may be all that is left of {other}."
                    ));
                    continue;
                }
                started.push((name, fate));
                running.push(work(path, input));
            }
            let done = join_all(running).await;
            for ((name, fate), (said, outcome)) in started.into_iter().zip(done) {
                if let (Fate::Deleted(call), false) = (fate, said.is_empty()) {
                    missing.entry(call).or_insert(name);
                }
                left.extend(said);
                outcomes.push(outcome);
            }
        }
        (left, outcomes)
    }
}

fn rounds<T>(tasks: Vec<Task<T>>) -> [Vec<Task<T>>; 3] {
    let (made, old): (Vec<_>, Vec<_>) =
        (tasks.into_iter()).partition(|it| matches!(it.fate, Fate::Made(_)));
    let paths = BTreeSet::from_iter(old.iter().map(|it| it.path.as_path()));
    let (in_the_way, rest) = made.into_iter().partition(|Task { path, .. }| {
        let next = paths.range::<&Path, _>(path.as_path()..).next();
        next.is_some_and(|it| it.starts_with(path)) || path.ancestors().any(|it| paths.contains(it))
    });
    [in_the_way, old, rest]
}

/// Cuts `tasks` into runs that may go at once: in none does one path lie inside another.
fn batches<T>(tasks: Vec<Task<T>>) -> Vec<Vec<Task<T>>> {
    let mut batches = Vec::<Vec<Task<T>>>::new();
    for task in tasks {
        let new = &task.path;
        let nested = |it: &Task<T>| new.starts_with(&it.path) || it.path.starts_with(new);
        match batches.last_mut() {
            Some(batch) if batch.len() < AT_ONCE && !batch.iter().any(nested) => batch.push(task),
            _ => batches.push(vec![task]),
        }
    }
    batches
}
