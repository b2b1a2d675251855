//! The same service for an editor that reports no changes, as under ACP: it is asked for a file's
//! text at each use. Text that differs from the disk's is unsaved, and is read and edited in the
//! editor. In doubt the disk is used, since a write there takes nothing out of a buffer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_seams::*;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::convert::{conform, decode, encode};
use super::edit::UNSAVED;
use super::layer::{Layered, Overlay, unsaved_error};
use super::{Config, DocumentsPlugin};
use crate::text::{self, Encoding};

/// How long an editor may take to reload a file that has changed on disk.
const RELOAD: Duration = Duration::from_millis(500);
/// A write names no version, so it is sent only to a buffer that has rested for this long.
const REST: Duration = Duration::from_millis(200);
/// An editor that did not answer is left alone for this long, or each read would wait for it.
const SHUN: Duration = Duration::from_secs(30);

const SILENT: &str = "The editor did not answer, so this went to the disk. \
    If the file has unsaved text there, the user must merge the two.";

pub struct AskedDocuments(pub Arc<dyn AskedEditor>);

impl Plugin for AskedDocuments {
    const ID: &str = DocumentsPlugin::ID;
    const PROVIDES: &[&str] = seams![dyn FileSystem];
    const NEEDS: &[&str] = seams![dyn FileSystem];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let asking = Asking {
            disk: cx.need()?,
            editor: self.0.clone(),
            limit: Duration::from_millis(config.confirm_ms.into()),
            known: Mutex::default(),
            silent: Mutex::default(),
            editing: tokio::sync::Mutex::default(),
        };
        cx.provide::<dyn FileSystem>(Arc::new(Layered(Arc::new(asking))));
        Ok(())
    }
}

struct Asking {
    disk: Arc<dyn FileSystem>,
    editor: Arc<dyn AskedEditor>,
    limit: Duration,
    known: Mutex<HashMap<PathBuf, Known>>,
    /// When the editor last failed to answer.
    silent: Mutex<Option<Instant>>,
    editing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// The [`gist`]s of the file since the editor last matched it. A buffer that holds one of them
    /// has merely not been reloaded.
    saved: Vec<String>,
    unsaved: bool,
}

struct Unsaved {
    text: String,
    /// The text with the file's encoding and line endings.
    file: Vec<u8>,
}

/// Names a text apart from what editors even out.
fn gist(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let text = text.replace('\r', "\n");
    hash(text.strip_suffix('\n').unwrap_or(&text).as_bytes())
}

impl Asking {
    fn is_silent(&self) -> bool {
        self.silent.lock().is_some_and(|at| at.elapsed() < SHUN)
    }

    /// `None` for a file that is missing or is not Unicode text, and if the editor cannot tell.
    async fn look(&self, path: &Path) -> Option<Unsaved> {
        if !self.editor.shows(path) || self.is_silent() {
            return None;
        }
        let file = self.disk.read(path, MAX_FILE).await.ok()??;
        let saved = decode(&file).filter(|it| !text::is_binary(it.as_bytes()))?;
        let Ok(answer) = timeout(self.limit, self.editor.read(path)).await else {
            *self.silent.lock() = Some(Instant::now());
            return None;
        };
        let text = answer.ok()?;
        let (shown, on_disk) = (gist(&text), gist(&saved));
        let mut known = self.known.lock();
        let known = known.entry(path.into()).or_default();
        if shown == on_disk {
            known.saved.clear();
        }
        if !known.saved.contains(&on_disk) {
            known.saved.push(on_disk);
        }
        known.unsaved = !known.saved.contains(&shown);
        known.unsaved.then(|| Unsaved {
            file: encode(&conform(&text, &saved), Encoding::of(&file)),
            text,
        })
    }

    /// Looks twice at a file that has just changed, as the editor may be about to reload it.
    async fn settled(&self, path: &Path) -> Option<Unsaved> {
        let unsaved = self.look(path).await?;
        let changed = path.metadata().and_then(|it| it.modified()).ok();
        match changed.and_then(|at| RELOAD.checked_sub(at.elapsed().ok()?)) {
            Some(rest) => sleep(rest).await,
            None => return Some(unsaved),
        }
        self.look(path).await
    }

    async fn edit(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        let _editing = self.editing.lock().await;
        sleep(REST).await;
        let now = self.look(path).await;
        let now = now.filter(|now| expected == Some(&hash(&now.file)));
        let now = now.ok_or_else(|| FsError::Changed(path.into()))?;
        let wanted = conform(
            &decode(bytes).ok_or_else(|| unsaved_error(path))?,
            &now.text,
        );
        let why = match timeout(self.limit, self.editor.write(path, wanted)).await {
            Ok(Ok(())) => {
                let note = self.look(path).await.map(|_| UNSAVED.into());
                return Ok(Written { note });
            }
            Ok(Err(why)) => format!("refused the edit: {why}. Ask the user to save the file."),
            Err(_) => {
                "did not confirm the edit. It may still arrive, so read the file again.".into()
            }
        };
        let name = path.display();
        Err(FsError::Failed(format!(
            "{name} has unsaved text, and the editor {why}"
        )))
    }
}

#[async_trait]
impl Overlay for Asking {
    fn disk(&self) -> &dyn FileSystem {
        &*self.disk
    }

    async fn unsaved(&self, path: &Path) -> Option<Vec<u8>> {
        Some(self.settled(path).await?.file)
    }

    async fn write(&self, path: &Path, expected: Option<&str>, bytes: &[u8]) -> FsResult<Written> {
        match self.settled(path).await {
            Some(now) if expected != Some(&hash(&now.file)) => Err(FsError::Changed(path.into())),
            Some(_) => self.edit(path, expected, bytes).await,
            None => {
                let mut written = self.disk.write(path, expected, bytes).await?;
                if self.editor.shows(path) && expected.is_some() && self.is_silent() {
                    written.note.get_or_insert(SILENT.into());
                }
                Ok(written)
            }
        }
    }

    /// The editor cannot list its buffers, so these are the ones that were found unsaved before.
    fn unsaved_files(&self) -> Vec<PathBuf> {
        let known = self.known.lock();
        let unsaved = known
            .iter()
            .filter(|(path, it)| it.unsaved && path.is_file());
        let mut paths = Vec::from_iter(unsaved.map(|(path, _)| path.clone()));
        paths.sort();
        paths
    }

    async fn add_to(&self, query: &mut GrepQuery) {
        let root = query.files.root.clone();
        let mut paths = self.unsaved_files();
        paths.retain(|path| path.starts_with(&root) && *path != root);
        paths.push(root);
        for path in paths {
            if let Some(unsaved) = self.settled(&path).await {
                query.overlays.insert(path, unsaved.text);
            }
        }
    }
}
