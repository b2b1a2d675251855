//! Keep and revert. Each is logged in the sessions that made the hunks, or whose subagents did.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_protocol::{ReviewKeep, ReviewRevert, SessionId};
use belay_seams::*;

use super::history::{decode, owner};
use super::ledger::{Origin, Tracked};
use super::order::{Fate, Task};
use super::restore::{overlap, tell};
use super::{Reviewer, placed};

/// The most bytes of a message to the model that quote reverted lines.
pub const MAX_QUOTED: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Keep,
    Revert,
}

/// What a decision on one file has to say.
#[derive(Default)]
struct Said {
    /// To the user.
    left: Vec<String>,
    /// To the models that made the hunks.
    reports: Vec<(Arc<dyn Agent>, String)>,
}

/// What each model has been told of one decision. Past [`MAX_QUOTED`] files are only counted, as a
/// turn may have changed thousands.
#[derive(Default)]
struct Told(BTreeMap<SessionId, (Arc<dyn Agent>, usize, usize)>);

impl Told {
    fn tell(&mut self, agent: Arc<dyn Agent>, report: String) -> AgentResult<()> {
        let id = agent.session().id().clone();
        let (agent, bytes, untold) = self.0.entry(id).or_insert((agent, 0, 0));
        if *bytes >= MAX_QUOTED {
            *untold += 1;
            return Ok(());
        }
        *bytes += report.len();
        tell(&**agent, report)
    }

    fn finish(self) -> AgentResult<()> {
        for (agent, _, untold) in self.0.into_values().filter(|it| it.2 > 0) {
            let files = crate::text::counted(untold, "more file", "more files");
            let text = format!(
                "The user also reverted that turn's changes to {files}. Read before you edit."
            );
            tell(&*agent, text)?;
        }
        Ok(())
    }
}

fn in_turn(which: &Selection, origin: &Origin) -> bool {
    matches!(which, Selection::Turn(session, turn) if origin.owner == *session && origin.turn == *turn)
}

fn selects(which: &Selection, hunk: &Tracked) -> bool {
    match which {
        Selection::Hunks(_, ids) => ids.contains(&hunk.latest().id),
        Selection::File(_) => true,
        Selection::Turn(..) => hunk.parts.iter().any(|part| in_turn(which, &part.origin)),
    }
}

impl Reviewer {
    /// Trouble with one file does not stop the others.
    pub(super) async fn decide(
        &self,
        verdict: Verdict,
        which: Selection,
        reason: Option<String>,
    ) -> AgentResult<Decided> {
        let _deciding = self.deciding.lock().await;
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let which = match which {
            Selection::Turn(id, turn) => Selection::Turn(owner(&*self.store, &id)?.0, turn),
            other => other,
        };
        let files = match &which {
            Selection::Hunks(path, _) | Selection::File(path) => vec![path.clone()],
            Selection::Turn(..) => self.files()?,
        };
        let (which, reason) = (&which, &reason);
        let mut tasks = Vec::new();
        for path in files {
            let (fate, input) = (self.fate(verdict, which, &path).await, ());
            tasks.push(Task { path, fate, input });
        }
        let one = |path: PathBuf, ()| async move {
            let mut said = Said::default();
            let done = self
                .decide_file(verdict, which, &path, reason, &mut said)
                .await;
            let done = done.unwrap_or_else(|error| {
                let name = self.workspace.display(&path);
                said.left.push(format!("{name}: {error}."));
                false
            });
            (said.left, (done.then_some(path), said.reports))
        };
        let (left, outcomes) = self.in_order(tasks, false, one).await;
        let (mut files, mut told) = (Vec::new(), Told::default());
        for (path, reports) in outcomes {
            files.extend(path);
            for (agent, text) in reports {
                told.tell(agent, text)?;
            }
        }
        told.finish().map(|()| Decided { files, left })
    }

    /// A history that cannot be read is reported when its file's turn comes.
    async fn fate(&self, verdict: Verdict, which: &Selection, path: &Path) -> Fate {
        if verdict == Verdict::Keep {
            return Fate::Other;
        }
        let which = which.clone();
        let fate = self.history(path, move |history, _| {
            let hunk = history.ledger.hunks.iter().find(|it| selects(&which, it));
            Ok(hunk.map(|hunk| {
                let (first, last) = (&hunk.parts[0].origin, &hunk.latest().origin);
                Fate::of((first, hunk.existed), (last, hunk.exists))
            }))
        });
        fate.await.ok().flatten().unwrap_or(Fate::Other)
    }

    /// Returns whether anything was decided.
    async fn decide_file(
        &self,
        verdict: Verdict,
        which: &Selection,
        path: &Path,
        reason: &Option<String>,
        said: &mut Said,
    ) -> AgentResult<bool> {
        let Said { left, reports } = said;
        let name = self.workspace.display(path);
        let ledger = self
            .history(path, |history, _| Ok(history.ledger.clone()))
            .await?;
        let concerned = ledger.hunks.iter().any(|hunk| selects(which, hunk));
        if !concerned {
            return Ok(false);
        }
        let file = self.read(self.far_files(&ledger).await?, path).await?;
        let (file, mut ledger) = placed(ledger, file).await?;
        ledger.hunks.retain(|hunk| selects(which, hunk));
        if matches!(which, Selection::Hunks(_, ids) if ids.len() > ledger.hunks.len()) {
            left.push(format!(
                "{name}: that hunk was decided or its lines have changed since, so it was left."
            ));
        }
        let selected = ledger.hunks.clone();
        if verdict == Verdict::Keep {
            for (agent, hunks) in self.makers(&selected).await? {
                let (path, reason) = (path.to_string_lossy().into(), reason.clone());
                agent.session().append(ReviewKeep {
                    path,
                    hunks,
                    reason,
                })?;
            }
            return Ok(!selected.is_empty());
        }

        let turn = which.clone();
        let (of_turn, (encoding, mode)) = self
            .history(path, move |history, store| {
                let of_turn = matches!(turn, Selection::Turn(..))
                    .then(|| history.only(store, |origin| in_turn(&turn, origin)));
                Ok((of_turn.transpose()?, history.form(store)?))
            })
            .await?;
        if let Some(of_turn) = of_turn {
            ledger = placed(of_turn, file.clone()).await?.1;
        }
        // To pick a hunk is to confirm it.
        let unconfirmed =
            |hunk: &Tracked| hunk.doubtful() && !matches!(which, Selection::Hunks(..));
        ledger
            .hunks
            .retain(|hunk| !hunk.edited && !unconfirmed(hunk));
        let parts = ledger.hunks.iter().flat_map(|hunk| &hunk.parts);
        let going: HashSet<_> = parts.map(|part| &part.id).collect();
        for hunk in selected
            .iter()
            .filter(|hunk| !hunk.parts.iter().any(|part| going.contains(&part.id)))
        {
            let line = hunk.lines.start + 1;
            let doubt = "may not be the agent's change, or may be an only copy, so it was left. Revert that hunk by itself";
            left.push(match unconfirmed(hunk) {
                true => format!("{name}:{line} {doubt}."),
                false => overlap(&name, hunk),
            });
        }

        let makers = self.makers(&ledger.hunks).await?;
        let Some((author, _)) = makers.first() else {
            return Ok(false);
        };
        let encoding = file.as_deref().map_or(encoding, |file| decode(file).0);
        let after = ledger
            .without(&ledger.hunks)
            .map(|text| encoding.encode(&text));
        let change = Change {
            path: path.into(),
            before: file,
            after,
        };
        let mode = mode.filter(|_| change.before.is_none());
        let note = self.restore(author.session(), None, change, mode).await?;
        let lasting = note.is_none();
        let text = self.report(&name, &ledger.hunks, reason, note);
        for (agent, mut hunks) in makers {
            // A buffer may yet be discarded. Left undecided, the hunks show whenever their text does.
            hunks.retain(|_| lasting);
            let (path, reason) = (path.to_string_lossy().into(), reason.clone());
            agent.session().append(ReviewRevert {
                path,
                hunks,
                reason,
            })?;
            reports.push((agent, text.clone()));
        }
        Ok(true)
    }

    /// Opens each session that had a hand in the hunks, and gives it with the ids of its parts.
    async fn makers(&self, hunks: &[Tracked]) -> AgentResult<Vec<(Arc<dyn Agent>, Vec<String>)>> {
        let mut ids = BTreeMap::<_, Vec<_>>::new();
        for part in hunks.iter().flat_map(|hunk| &hunk.parts) {
            ids.entry(&part.origin.owner)
                .or_default()
                .push(part.id.clone());
        }
        let agents = self.scope.view().get::<dyn Agents>()?;
        let mut makers = Vec::new();
        for (session, ids) in ids {
            makers.push((agents.open(session).await?, ids));
        }
        Ok(makers)
    }

    /// What the model is told of a revert.
    fn report(
        &self,
        name: &str,
        hunks: &[Tracked],
        reason: &Option<String>,
        note: Option<String>,
    ) -> String {
        let mut text =
            format!("The user reverted your change to {name}. Do not make it again unless asked.");
        reason
            .iter()
            .for_each(|reason| _ = write!(text, " Their reason: {reason}"));
        let mut quoted = String::new();
        for hunk in hunks {
            match (hunk.existed, hunk.exists) {
                (false, _) => quoted += "\nThe file is gone.",
                (_, false) => quoted += "\nThe file is back.",
                _ => {
                    _ = write!(quoted, "\nAt line {}:", hunk.lines.start + 1);
                    for (sign, side) in [('-', &hunk.new), ('+', &hunk.old)] {
                        self.readable(side)
                            .lines()
                            .for_each(|line| _ = write!(quoted, "\n{sign}{line}"));
                    }
                }
            }
        }
        if quoted.len() > MAX_QUOTED {
            quoted.truncate(quoted.floor_char_boundary(MAX_QUOTED));
            quoted += "\n[and more; read the file]";
        }
        text + &quoted + &note.map_or_else(String::new, |note| format!("\n{note}"))
    }
}
