//! Takes back a stretch of one session. It reads that session's log rather than the index of marks,
//! so kept hunks and a fork's inherited past count too.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use belay_kernel::Plugin;
use belay_protocol::{PluginRecord, ReviewRevert, SessionId};
use belay_seams::*;
use serde_json::json;

use super::decide::MAX_QUOTED;
use super::history::{decode, version};
use super::ledger::Ledger;
use super::order::{Fate, Task};
use super::restore::{overlap, tell};
use super::stretch::{Collected, Reverted, Writes, collect};
use super::{ReviewPlugin, Reviewer, aside, file_at};
use crate::text::is_binary;

/// What to make of one file.
struct Plan {
    change: Change,
    hunks: Vec<String>,
    left: Vec<String>,
}

#[async_trait]
impl Rewind for Reviewer {
    async fn take_back(
        &self,
        id: &SessionId,
        stretch: Stretch,
        confirmed: bool,
        reason: Option<String>,
    ) -> AgentResult<Decided> {
        let _deciding = self.deciding.lock().await;
        self.rewind(id, stretch, confirmed, reason).await
    }
}

impl Reviewer {
    async fn rewind(
        &self,
        id: &SessionId,
        stretch: Stretch,
        confirmed: bool,
        reason: Option<String>,
    ) -> AgentResult<Decided> {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let agent = self.scope.view().get::<dyn Agents>()?.open(id).await?;
        let (session, undo) = (agent.session(), stretch == Stretch::LastRevert);
        let view = session.prepared().await?;
        let (store, id) = (self.store.clone(), id.clone());
        let Collected {
            files,
            reverted,
            apart,
            unrecorded,
        } = aside(move || collect(&*store, &id, stretch)).await??;
        let tasks = Vec::from_iter(files.into_iter().map(|(path, writes)| {
            let ((first, maker), (last, ender)) = (&writes[0], &writes[writes.len() - 1]);
            Task {
                path: path.into(),
                fate: Fate::of(
                    (maker, first.before.is_some()),
                    (ender, last.after.is_some()),
                ),
                input: writes,
            }
        }));

        let start = OnceLock::new();
        let (view, start, reverted, why) = (&view, &start, &reverted, &reason);
        // Gives what is left, and if the file was changed, its line for the model.
        let one = |path: PathBuf, writes: Writes| async move {
            let (name, mut left) = (self.workspace.display(&path), Vec::new());
            let restoring = async {
                self.check_place(session, view, &path).await?;
                let (fs, reverted) = (view.get()?, reverted.clone());
                let (plan, mode) = self.plan(fs, &path, writes, reverted, confirmed).await?;
                left.extend(plan.left);
                if plan.change.before == plan.change.after && mode.is_none() {
                    return Ok(None);
                }
                let start = *start.get_or_init(|| {
                    let plugin = ReviewPlugin::ID.into();
                    let value = json!({"undo": undo, "reason": why});
                    session.stage(PluginRecord { plugin, value })
                });
                // With a parent a write is the agent's, so what an undo brings back is marked again.
                let note = self
                    .restore(session, undo.then_some(start), plan.change, mode)
                    .await?;
                if !undo {
                    let (path, reason) = (path.to_string_lossy().into(), why.clone());
                    let hunks = if note.is_none() {
                        plan.hunks
                    } else {
                        Vec::new()
                    };
                    session.append(ReviewRevert {
                        path,
                        hunks,
                        reason,
                    })?;
                }
                AgentResult::Ok(Some(format!("\n{name} {}", note.unwrap_or_default())))
            };
            let line = restoring.await.unwrap_or_else(|error| {
                left.push(format!("{name}: {error}."));
                None
            });
            (left, line.map(|line| (path, line)))
        };
        let (mut decided, mut told) = (Decided::default(), String::new());
        let (left, changed) = self.in_order(tasks, confirmed, one).await;
        decided.left = [unrecorded, left].concat();
        for (path, line) in changed.into_iter().flatten() {
            decided.files.push(path);
            if told.len() < MAX_QUOTED {
                told += line.trim_end();
                if told.len() >= MAX_QUOTED {
                    told += "\n[and perhaps more]";
                }
            }
        }
        for child in apart {
            let whole = self.rewind(&child, Stretch::After(0), confirmed, reason.clone());
            match Box::pin(whole).await {
                Ok(Decided { files, left }) => {
                    if !files.is_empty() {
                        told += &format!("\nthose of the subagent in session {child}");
                    }
                    decided.files.extend(files);
                    decided.left.extend(left);
                }
                Err(error) => decided.left.push(format!("Subagent {child}: {error}.")),
            }
        }
        if !decided.files.is_empty() {
            let what = match (stretch, decided.left.is_empty()) {
                (Stretch::LastRevert, _) => {
                    "undid their revert, so your changes to these files are back."
                }
                (Stretch::After(0), true) => {
                    "reverted your changes to these files. Do not make them again unless asked."
                }
                _ => {
                    "reverted changes of yours to these files; others may remain, so read before you edit. Do not make them again unless asked."
                }
            };
            let why = reason.map_or_else(String::new, |it| format!(" Their reason: {it}"));
            tell(&*agent, format!("The user {what}{why}{told}"))?;
        }
        Ok(decided)
    }

    /// Also gives the mode to set.
    async fn plan(
        &self,
        fs: Arc<dyn FileSystem>,
        path: &Path,
        writes: Writes,
        reverted: Reverted,
        confirmed: bool,
    ) -> AgentResult<(Plan, Option<u32>)> {
        let (name, file) = (self.workspace.display(path), file_at(&*fs, path).await?);
        let (writes, doubtful): (Writes, Writes) = writes
            .into_iter()
            .partition(|(it, _)| confirmed || !it.doubtful);
        let modes = || writes.iter().map(|(it, _)| it);
        let (old, new) = (
            modes().find_map(|it| it.mode_before),
            modes().rev().find_map(|it| it.mode_after),
        );
        let found = fs.mode(path).await.ok();
        let recreated = modes().any(|it| it.after.is_none());

        let change = Change {
            path: path.into(),
            before: file.clone(),
            after: file,
        };
        let (store, shown) = (self.store.clone(), name.clone());
        let mut plan = aside(move || merge(&*store, &shown, change, writes, &reverted)).await??;
        let Change { before, after, .. } = &plan.change;
        if doubtful.first().is_some_and(|(it, _)| {
            it.before != after.as_deref().map(hash)
                || it.mode_after.is_some() && it.mode_after == found
        }) {
            plan.left.push(format!(
                "{name} changed while a command ran, and was left: that may not be the command's doing, \
                or it may be the only copy of something. `belay revert --doubtful` takes it back too."
            ));
        }
        // A mode that the user has set since stays.
        let ours = found.is_none() || found == new || recreated && before != after;
        let mode = old.filter(|_| ours && after.is_some() && found != old);
        Ok((plan, mode))
    }
}

/// Takes `writes` out of the file that `change` holds on both sides. It blocks.
fn merge(
    store: &dyn Store,
    name: &str,
    change: Change,
    mut writes: Writes,
    reverted: &Reverted,
) -> StoreResult<Plan> {
    let mut plan = Plan {
        change,
        hunks: Vec::new(),
        left: Vec::new(),
    };
    writes.retain(|(it, _)| it.before != it.after);
    let (Some((first, _)), Some((last, _))) = (writes.first(), writes.last()) else {
        return Ok(plan);
    };
    let file = plan.change.before.as_deref();
    let now = file.map(hash);
    if now == first.before {
        return Ok(plan);
    }
    let text = |hash: &Option<String>| {
        StoreResult::Ok(version(store, hash.as_ref())?.map(|file| decode(&file).1))
    };
    let (mut ledger, mut lost) = (Ledger::default(), Vec::new());
    for (write, origin) in &writes {
        let (before, after) = (text(&write.before)?, text(&write.after)?);
        lost.extend(ledger.overrun(before.as_deref()));
        ledger.write(origin, before.as_deref(), after.as_deref(), |id| {
            !reverted.contains(id)
        });
    }
    let original = version(store, first.before.as_ref())?;
    let decoded = file.map(decode);
    let current = decoded.as_ref().map(|(_, text)| &text[..]);
    lost.extend(ledger.overrun(current));
    lost.extend(ledger.hunks.extract_if(.., |hunk| hunk.edited));

    let untouched =
        now == last.after && writes.windows(2).all(|it| it[0].0.after == it[1].0.before);
    if untouched {
        plan.change.after = original;
    } else if current.is_some_and(is_binary) {
        plan.left.push(format!(
            "{name} is binary and has changed since, so it was left."
        ));
        return Ok(plan);
    } else {
        plan.left
            .extend(lost.iter().map(|hunk| overlap(name, hunk)));
        if !ledger.hunks.is_empty() {
            let encoding =
                crate::text::Encoding::of(file.or(original.as_deref()).unwrap_or_default());
            plan.change.after = ledger
                .without(&ledger.hunks)
                .map(|text| encoding.encode(&text));
        }
    }
    let parts = ledger.hunks.iter().flat_map(|hunk| &hunk.parts);
    plan.hunks = parts.map(|part| part.id.clone()).collect();
    Ok(plan)
}
