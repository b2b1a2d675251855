//! Takes back a stretch of one session. It reads that session's log rather than the index of marks,
//! so kept hunks and a fork's inherited past count too.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use belay_kernel::Plugin;
use belay_protocol::{Body, FsWrite, PluginRecord, ReviewRevert, Seq, SessionId};
use belay_seams::*;
use serde_json::json;

use super::decide::MAX_QUOTED;
use super::history::{decode, version};
use super::ledger::{Ledger, Origin};
use super::restore::{overlap, tell};
use super::{ReviewPlugin, Reviewer, aside, invalid};
use crate::text::is_binary;

/// One file's writes, in order.
type Writes = Vec<(FsWrite, Arc<Origin>)>;

/// The parts that earlier reverts took back, by [`within_session`].
type Reverted = Arc<HashSet<String>>;

/// A part's id without its session, which differs for the same event in a fork.
fn within_session(id: &str) -> &str {
    id.split_once(':').map_or(id, |(_, rest)| rest)
}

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
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let agent = self.scope.view().get::<dyn Agents>()?.open(id).await?;
        let (session, undo) = (agent.session(), stretch == Stretch::LastRevert);
        let view = session.prepared().await?;
        let (store, id) = (self.store.clone(), id.clone());
        let (files, reverted) = aside(move || collect(&*store, &id, stretch)).await??;
        let mut files = Vec::from_iter(files);
        // A new file may stand where an old one needs a folder.
        files.sort_by_key(|(_, writes)| writes[0].0.before.is_some());

        let (mut decided, mut start, mut told) = (Decided::default(), None, String::new());
        for (path, writes) in files {
            let name = self.workspace.display(path.as_ref());
            let one = async {
                self.check_place(session, &view, path.as_ref()).await?;
                let (plan, mode) = self
                    .plan(
                        view.get()?,
                        path.as_ref(),
                        writes,
                        reverted.clone(),
                        confirmed,
                    )
                    .await?;
                decided.left.extend(plan.left);
                if plan.change.before == plan.change.after && mode.is_none() {
                    return Ok(());
                }
                let start = *start.get_or_insert_with(|| {
                    let (plugin, value) = (
                        ReviewPlugin::ID.into(),
                        json!({"undo": undo, "reason": reason}),
                    );
                    session.stage(PluginRecord { plugin, value })
                });
                // With a parent a write is the agent's, so what an undo brings back is marked again.
                let note = self
                    .restore(session, undo.then_some(start), plan.change, mode)
                    .await?;
                if !undo {
                    let (path, hunks, reason) = (path.clone(), plan.hunks, reason.clone());
                    let hunks = if note.is_none() { hunks } else { Vec::new() };
                    session.append(ReviewRevert {
                        path,
                        hunks,
                        reason,
                    })?;
                }
                if told.len() < MAX_QUOTED {
                    told += format!("\n{name} {}", note.unwrap_or_default()).trim_end();
                    told += if told.len() < MAX_QUOTED {
                        ""
                    } else {
                        "\n[and perhaps more]"
                    };
                }
                decided.files.push(path.clone().into());
                AgentResult::Ok(())
            };
            if let Err(error) = one.await {
                decided.left.push(format!("{name}: {error}."));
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
}

impl Reviewer {
    /// Also gives the mode to set.
    async fn plan(
        &self,
        fs: Arc<dyn FileSystem>,
        path: &Path,
        writes: Writes,
        reverted: Reverted,
        confirmed: bool,
    ) -> AgentResult<(Plan, Option<u32>)> {
        let (name, file) = (
            self.workspace.display(path),
            fs.read(path, MAX_FILE).await.map_err(invalid)?,
        );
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
                "{name} changed while a command ran, perhaps not by that command, so that change was left. \
                `belay revert --doubtful` takes it back too."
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
            !reverted.contains(within_session(id))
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

/// The writes of a stretch that did not fail, by file. It blocks.
fn collect(
    store: &dyn Store,
    session: &SessionId,
    stretch: Stretch,
) -> AgentResult<(BTreeMap<String, Writes>, Reverted)> {
    let mut writes = Vec::<(Seq, Option<Seq>, FsWrite)>::new();
    let (mut last, mut step, mut turn) = (0, 0, 0);
    let (mut reverted, mut last_revert, mut undo) = (Vec::new(), None, None);
    store.scan(session, 0, &mut |event| {
        last = event.seq;
        match event.body {
            Body::StepStart(_) => step += 1,
            Body::TurnStart(start) => turn = start.turn,
            Body::PluginRecord(it) if it.plugin == ReviewPlugin::ID && it.value["undo"] == true => {
                undo = Some(event.seq);
                reverted.truncate(last_revert.unwrap_or_default());
            }
            Body::PluginRecord(it) if it.plugin == ReviewPlugin::ID => {
                last_revert = Some(reverted.len());
                writes.retain(|_| stretch != Stretch::LastRevert);
            }
            Body::ReviewRevert(revert) => reverted.extend(revert.hunks),
            // An undo only brings back writes that the log has already.
            Body::FsWrite(write) if undo.is_none() || event.parent != undo => {
                let agents = event.parent.is_some();
                let wanted = match stretch {
                    Stretch::After(seq) => agents && event.seq > seq,
                    Stretch::Step(number) => agents && step == number,
                    Stretch::Turn(number) => agents && turn == number,
                    Stretch::LastRevert => !agents,
                };
                writes.extend(wanted.then_some((event.seq, event.parent, write)));
            }
            _ => {}
        }
        true
    })?;
    let lacking = match stretch {
        Stretch::After(seq) if seq > last => format!("event {seq}; it has {last}"),
        Stretch::Step(number) if !(1..=step).contains(&number) => {
            format!("step {number}; it has {step}")
        }
        Stretch::Turn(number) if !(1..=turn).contains(&number) => {
            format!("turn {number}; it has {turn}")
        }
        Stretch::LastRevert if last_revert.is_none() => "revert to undo".into(),
        _ => String::new(),
    };
    if !lacking.is_empty() {
        return Err(invalid(format!("session {session} has no {lacking}")));
    }

    let mut files = BTreeMap::<_, Writes>::new();
    for call in writes.chunk_by(|a, b| a.1 == b.1) {
        let mut standing = standing_writes(call.iter().map(|it| &it.2))
            .into_iter()
            .peekable();
        for (seq, parent, write) in call {
            if standing.next_if(|it| std::ptr::eq(*it, write)).is_some() {
                let origin = Origin {
                    order: *seq,
                    session: session.clone(),
                    seq: *seq,
                    call: parent.unwrap_or_default(),
                    turn: 0,
                    reason: String::new(),
                    doubtful: write.doubtful,
                };
                files
                    .entry(write.path.clone())
                    .or_default()
                    .push((write.clone(), origin.into()));
            }
        }
    }
    let reverted = reverted.into_iter().map(|id| within_session(&id).into());
    Ok((files, Arc::new(reverted.collect())))
}
