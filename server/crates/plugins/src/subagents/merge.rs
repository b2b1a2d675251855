//! Brings what a child changed in its copy into the workspace, as writes of the parent's call: judged
//! by the parent's policy, merged three ways, and marked for review. What cannot land is kept.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_protocol::{ApprovalAsked, Card};
use belay_seams::*;

use super::account::some_of;
use super::copy::PrivateCopy;
use super::entries::{Entry, entry};
use super::relay::ToUser;
use crate::text;
use crate::tools::policy;

/// More than this is not held in memory for one merge.
const MAX_BYTES: u64 = 256 << 20;

struct Edit {
    name: PathBuf,
    change: Arc<Change>,
    /// The permission bits, if the child changed them or made an executable.
    mode: Option<u32>,
    diff: text::Diff,
}

/// Removes the copy, and says what became of its changes. It adds them to `card`.
pub async fn merge(copy: PrivateCopy, user: &ToUser, card: &mut Card) -> String {
    let (edits, mut left) = match copy.aside(edits).await {
        Ok(found) => found,
        Err(error) => return copy.keep(Err(error)).await,
    };
    // A background child's call is long past, and the policy may have changed since.
    let mut cx = user.cx.clone();
    cx.view = cx.session.view();
    let (mut notes, mut merged, mut diff) = (Vec::new(), Vec::new(), String::new());
    if !left.is_empty() {
        notes.push("Links, very large files and new ignored ones are never merged.".to_owned());
    }
    let allowed = allowed(&cx, &user.child.name, &edits).await;
    notes.extend(allowed.clone().err().map(|it| it.message));
    // Deletions go first, as a new folder may take a file's name.
    let (deletions, others): (Vec<_>, Vec<_>) =
        edits.into_iter().partition(|it| it.change.after.is_none());
    for edit in deletions.into_iter().chain(others) {
        if allowed.is_err() {
            left.push(edit.name);
            continue;
        }
        let name = edit.name.to_string_lossy().into_owned();
        match apply(&cx, &edit).await {
            Ok(Applied { change, note }) => {
                diff +=
                    &text::diff(&name, change.before.as_deref(), change.after.as_deref()).unified;
                notes.extend(note);
                merged.push(name);
            }
            Err(error) => {
                notes.push(match error.code {
                    CONFLICT if edit.change.before.is_none() => format!(
                        "Conflict: the workspace has a {name} that the copy lacked, as it is new or ignored."
                    ),
                    CONFLICT => {
                        format!("Conflict: {name} was changed meanwhile in the same place.")
                    }
                    _ => error.message,
                });
                left.push(edit.name);
            }
        }
    }
    notes.truncate(20);
    if !merged.is_empty() {
        card.summary += &format!(", {} merged", text::counted(merged.len(), "file", "files"));
        card.diff = Some(text::for_card(diff));
        notes.insert(
            0,
            format!("Merged into the workspace: {}.", some_of(merged)),
        );
    }
    if !left.is_empty() {
        card.summary += &format!(", {} not merged", left.len());
        card.failed = true;
    }
    notes.push(copy.keep(Ok(left)).await);
    notes.join("\n").trim_end().into()
}

/// The changes that can be merged, and the files of those that cannot. It blocks.
fn edits(copy: &PrivateCopy) -> io::Result<(Vec<Edit>, Vec<PathBuf>)> {
    let (mut edits, mut left, mut room) = (Vec::new(), Vec::new(), MAX_BYTES);
    let changed = copy.changed()?;
    for name in changed.iter().cloned() {
        let mut side = |root: &Path| {
            let path = root.join(&name);
            io::Result::Ok(match entry(root, &name)? {
                _ if name.to_str().is_none() => None,
                Entry::Nothing => Some((None, None)),
                Entry::File(mode) if path.metadata()?.len() <= MAX_FILE.min(room) => {
                    let bytes = std::fs::read(path)?;
                    room = room.saturating_sub(bytes.len() as u64);
                    Some((Some(bytes), Some(mode)))
                }
                _ => None,
            })
        };
        let (Some((before, old)), Some((after, new))) = (side(&copy.base())?, side(&copy.tree())?)
        else {
            left.push(name);
            continue;
        };
        let diff = text::diff(&name.to_string_lossy(), before.as_deref(), after.as_deref());
        let path = copy.of.root.join(&name);
        edits.push(Edit {
            change: Arc::new(Change {
                path,
                before,
                after,
            }),
            mode: new.filter(|new| old.map_or(new & 0o111 != 0, |old| old != *new)),
            name,
            diff,
        });
    }
    let deleted = edits.iter().filter(|it| it.change.after.is_none());
    left.extend(copy.ignored_namesakes(deleted.map(|it| &*it.name), &changed));
    Ok((edits, left))
}

async fn allowed(cx: &CallContext, who: &str, edits: &[Edit]) -> Result<(), ToolError> {
    if edits.is_empty() {
        return Ok(());
    }
    let access = Vec::from_iter(edits.iter().map(|it| Access::Write {
        path: it.change.path.clone(),
        diff: it.diff.unified.clone(),
        line: it.diff.line.max(1),
        change: Some(it.change.clone()),
    }));
    while let Some(question) = policy::judge(cx, &access).await? {
        let title = format!("merge the changes of {who}");
        match policy::ask(cx, &access, ApprovalAsked { title, ..question }).await {
            // The end of the parent's turn withdrew the question.
            Err(error) if error.code == codes::NOT_STARTED && !cx.cancel.is_cancelled() => {}
            decided => return decided,
        }
    }
    Ok(())
}

async fn apply(cx: &CallContext, edit: &Edit) -> Result<Applied, ToolError> {
    /// One at a time, so that many children that end together do not use up each other's attempts.
    static MERGING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _merging = MERGING.lock().await;
    let by = Author {
        session: &cx.session,
        view: &cx.view,
        parent: Some(cx.seq),
    };
    let changes = cx.get::<dyn Changes>()?;
    let applied = changes.apply(by, Change::clone(&edit.change)).await?;
    if let Some(mode) = edit.mode {
        applied.set_mode(by, mode).await?;
    }
    Ok(applied)
}
