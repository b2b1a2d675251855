//! Tells the model when the editor has made something else of its edit: by a formatter on saving,
//! or by applying it after the time limit.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use belay_protocol::{Body, Event, Seq, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Reported;
use crate::text;

/// The most bytes of one file's diff that the model gets.
const MAX_DIFF: usize = 4 << 10;

/// How the agent left each open file, until the model has heard what became of it.
#[derive(Default)]
pub struct Left(Mutex<BTreeMap<PathBuf, File>>);

struct File {
    content: Vec<u8>,
    hash: String,
    due: bool,
}

impl Left {
    pub fn set(&self, path: &Path, content: Vec<u8>) {
        let (hash, due) = (hash(&content), false);
        self.0
            .lock()
            .insert(path.into(), File { content, hash, due });
    }

    /// Has the file compared at the next step of the session that wrote it.
    pub fn check(&self, path: &Path) {
        if let Some(file) = self.0.lock().get_mut(path) {
            file.due = true;
        }
    }
}

/// The hash that a session's last write to each file left, as far back as the last summary.
#[derive(Default, Serialize, Deserialize)]
pub struct Writes(HashMap<PathBuf, (Seq, Option<String>)>);

impl Fold for Writes {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::FsWrite(write) => {
                self.0
                    .insert(write.path.clone().into(), (event.seq, write.after.clone()));
            }
            Body::SurfaceReplace(span) if span.keep.is_none() => {
                self.0.retain(|_, (at, _)| *at > span.to)
            }
            _ => {}
        }
    }
}

#[async_trait]
impl PreStep for Reported {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let due = step.session.fold(|writes: &Writes| {
            let ours = |path: &PathBuf, file: &mut File| {
                file.due && writes.0.get(path).and_then(|it| it.1.as_ref()) == Some(&file.hash)
            };
            Vec::from_iter(self.buffers.left.0.lock().extract_if(.., ours))
        });
        let mut notices = Vec::new();
        for (path, file) in due.unwrap_or_default() {
            let now = self.read(&path).await;
            let Some(now) = now.filter(|now| *now != file.content) else {
                continue;
            };
            let name = self.workspace.display(&path);
            let diff = text::diff(&name, Some(&file.content), Some(&now)).unified;
            let diff = text::first_lines(diff, MAX_DIFF, "more follows; read the file");
            notices.push(format!(
                "{name} has changed in the editor since your last edit, by a formatter, the user, \
                or an edit of yours that arrived late:\n{diff}"
            ));
        }
        match notices.is_empty() {
            true => Input::Keep,
            false => Input::Add(notices.join("\n")),
        }
    }
}
