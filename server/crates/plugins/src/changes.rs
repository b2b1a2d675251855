//! Applies a session's changes to files, so that each can be recovered after a crash and taken back.

use std::path::Path;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::FsWrite;
use belay_seams::*;

use crate::text;

/// How often to merge anew when a file changes between the read and the write, as it does under
/// someone's typing.
const ATTEMPTS: usize = 4;

pub struct LoggedChanges;

impl Plugin for LoggedChanges {
    const ID: &str = "changes";
    const PROVIDES: &[&str] = seams![dyn Changes];
    const NEEDS: &[&str] = seams![dyn FileSystem];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Changes>(Arc::new(Self));
        Ok(())
    }
}

#[async_trait]
impl Changes for LoggedChanges {
    async fn apply(&self, by: Author<'_>, planned: Change) -> Result<Applied, ToolError> {
        let fs = by.view.get::<dyn FileSystem>().map_err(ToolError::failed)?;
        let path = &planned.path;
        // Reading again would cost a round trip, and a write to a file that has changed is refused anyway.
        let mut hopeful = by.view.get::<Elsewhere>().is_ok() && planned.before != planned.after;
        let makes_a_file = planned.before.is_none() && planned.after.is_some();
        for _ in 0..ATTEMPTS {
            let current = match std::mem::take(&mut hopeful) {
                true => planned.before.clone(),
                false => match fs.read(path, MAX_FILE).await {
                    // Taking a folder's files away leaves the folder, where a file may belong.
                    Err(_) if makes_a_file && fs.remove_empty(path).await.is_ok() => None,
                    read => read?,
                },
            };
            let change = rebase(&planned, current)?;
            if change.before == change.after {
                return Ok(Applied { change, note: None });
            }
            let mut record = change.stored(&*store(by)?)?;
            if change.after.is_none() {
                record.mode_before = fs.mode(path).await.ok();
            }
            let write = async {
                let expected = record.before.as_deref();
                match &change.after {
                    Some(bytes) => fs.write(path, expected, bytes).await,
                    None => fs.remove(path, expected.unwrap_or_default()).await,
                }
            };
            match logged(by, std::slice::from_ref(&record), write).await? {
                Ok(Written { note }) => return Ok(Applied { change, note }),
                Err(FsError::Changed(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(FsError::Changed(planned.path).into())
    }

    async fn rename(
        &self,
        by: Author<'_>,
        from: &Path,
        to: &Path,
    ) -> Result<Option<String>, ToolError> {
        let fs = by.view.get::<dyn FileSystem>().map_err(ToolError::failed)?;
        if fs.read(to, MAX_FILE).await?.is_some() {
            let message = format!(
                "{} exists. Delete it first, or pick another name.",
                to.display()
            );
            return Err(ToolError::new(CONFLICT, message));
        }
        let content = fs.read(from, MAX_FILE).await?;
        let hash = store(by)?.put_blob(&content.ok_or_else(|| FsError::NotFound(from.into()))?)?;
        let records = [
            record(to, None, Some(hash.clone())),
            FsWrite {
                mode_before: fs.mode(from).await.ok(),
                ..record(from, Some(hash.clone()), None)
            },
        ];
        Ok(logged(by, &records, fs.rename(from, to, &hash))
            .await??
            .note)
    }
}

/// The change that does what `planned` meant, to a file that now holds `current`.
fn rebase(planned: &Change, current: Option<Vec<u8>>) -> Result<Change, ToolError> {
    let name = planned.path.display();
    let after = match (&planned.before, &planned.after, &current) {
        (before, after, current) if current == before || current == after => Some(after.clone()),
        (Some(base), Some(ours), Some(theirs)) => text::merge(base, ours, theirs).map(Some),
        _ => None,
    };
    let after = after.ok_or_else(|| {
        let message = format!(
            "{name} was changed meanwhile in the same place, so nothing was done. Read it again."
        );
        ToolError::new(CONFLICT, message)
    })?;
    if after.as_ref().is_some_and(|it| it.len() as u64 > MAX_FILE) {
        let message = format!("{name} would be larger than the limit of {MAX_FILE} bytes");
        return Err(ToolError::failed(message));
    }
    let (path, before) = (planned.path.clone(), current);
    Ok(Change {
        path,
        before,
        after,
    })
}

fn store(by: Author) -> Result<Arc<dyn Store>, ToolError> {
    by.view.get().map_err(ToolError::failed)
}

fn record(path: &Path, before: Option<String>, after: Option<String>) -> FsWrite {
    let path = path.to_string_lossy().into_owned();
    FsWrite {
        path,
        before,
        after,
        ..FsWrite::default()
    }
}

/// Runs `write` once its records are on disk. If it surely failed, the log takes them back.
async fn logged(
    by: Author<'_>,
    records: &[FsWrite],
    write: impl Future<Output = FsResult<Written>>,
) -> StoreResult<FsResult<Written>> {
    let draft = |record: FsWrite| Draft {
        body: record.into(),
        parent: by.parent,
    };
    by.session
        .stage_with(|_| records.iter().cloned().map(draft));
    by.session.sync().await?;
    let written = write.await;
    if written
        .as_ref()
        .is_err_and(|it| !matches!(it, FsError::Lost(_)))
    {
        let inverse = |it: &FsWrite| record(it.path.as_ref(), it.after.clone(), it.before.clone());
        by.session
            .stage_with(|_| records.iter().rev().map(inverse).map(draft));
        by.session.commit()?;
    }
    Ok(written)
}
