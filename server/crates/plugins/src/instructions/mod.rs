//! `AGENTS.md` and `CLAUDE.md`: the user's, the workspace's, and those of each folder that a call
//! touches. They travel as messages, and a folder is looked at once in a turn.

mod folder;
mod imports;

use std::collections::BTreeSet;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::{Body, Event, Route, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::briefing::{self, Owner, Topics};

type Told = briefing::Told<Instructions>;

pub struct Instructions;

impl Plugin for Instructions {
    const ID: &str = "instructions";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let hooks = Arc::new(Hooks(cx.need()?));
        cx.add(Self::ID, FoldSpec::of::<Told>());
        cx.add("instructions-writes", FoldSpec::of::<Writes>());
        cx.on::<dyn PreStep>(Order::NORMAL, hooks.clone());
        cx.on::<dyn OnRequest>(Order::LATE, hooks.clone());
        cx.on::<dyn PreExecute>(Order::LATE, hooks);
        Ok(())
    }
}

/// The folders written to in the latest step. A command's plan does not name them.
#[derive(Default, Serialize, Deserialize)]
struct Writes(BTreeSet<PathBuf>);

impl Fold for Writes {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::StepStart(_) => self.0.clear(),
            Body::FsWrite(write) => self
                .0
                .extend(Path::new(&write.path).parent().map(Into::into)),
            _ => {}
        }
    }
}

/// The folders of one turn.
#[derive(Default)]
struct Visits {
    turn: u64,
    step: u64,
    touched: BTreeSet<PathBuf>,
    /// They stay due until their step begins, since the pre-step hooks may have to run again.
    due: BTreeSet<PathBuf>,
    done: BTreeSet<PathBuf>,
}

struct Hooks(Arc<Workspace>);

impl Hooks {
    fn due(&self, session: &Session) -> BTreeSet<PathBuf> {
        let Workspace {
            root, config_dir, ..
        } = &*self.0;
        let (turn, step) = session.state(|state| (state.turns, state.steps));
        let written = session.fold(|it: &Writes| it.0.clone()).unwrap_or_default();
        let visits = session.local::<Mutex<Visits>>();
        let visits = &mut *visits.lock();
        if std::mem::replace(&mut visits.step, step) != step {
            visits.done.append(&mut visits.due);
        }
        if std::mem::replace(&mut visits.turn, turn) != turn {
            visits.done.clear();
            visits.due.extend([root.clone(), config_dir.clone()]);
            visits.due.extend(self.folders_told(session, false));
        }
        for path in take(&mut visits.touched).iter().chain(&written) {
            let folders = path.ancestors().take_while(|it| it.starts_with(root));
            let new = folders.filter(|it| !visits.done.contains(*it));
            visits.due.extend(new.map(Into::into));
        }
        visits.due.clone()
    }

    fn folders_told(&self, session: &Session, only_forgotten: bool) -> BTreeSet<PathBuf> {
        let files = Told::topics(session, only_forgotten);
        let folder = |file: &String| folder::of(&self.0, &self.0.root.join(file)).map(Into::into);
        files.iter().filter_map(folder).collect()
    }

    /// What the model does not know of these folders' files as they are now.
    async fn news(&self, session: &Session, folders: BTreeSet<PathBuf>) -> Option<String> {
        if folders.is_empty() {
            return None;
        }
        let (workspace, told) = (&*self.0, Told::topics(session, false));
        let (mut topics, mut parts) = (Topics::new(), Vec::new());
        // The sort is stable, so outer folders stay ahead of inner ones.
        let mut folders = Vec::from_iter(folders);
        folders.sort_by_key(|folder| *folder != workspace.config_dir);
        for folder in folders {
            let (owner, scope) = match folder.strip_prefix(&workspace.root) {
                _ if folder == workspace.config_dir => (Owner::User, "in every workspace".into()),
                Ok(_) if folder == workspace.root => (Owner::Workspace, "in this workspace".into()),
                Ok(inside) if inside.ends_with(folder::ANNEX) => continue,
                Ok(inside) => {
                    let scope = format!("in {}/, over those of outer folders", inside.display());
                    (Owner::Workspace, scope)
                }
                Err(_) => continue,
            };
            let files = folder::files(session, workspace, &folder, owner).await;
            for name in &told {
                if folder::of(workspace, &workspace.root.join(name)) == Some(&folder)
                    && !files.iter().any(|(file, _)| file == name)
                {
                    parts.push(format!("The instructions from {name} no longer apply."));
                    topics.insert(name.clone(), None);
                }
            }
            for (name, text) in files {
                let hash = hash(text.as_bytes());
                if !Told::knows(session, &name, &hash) {
                    let again = match told.contains(&name) {
                        true => ", in place of any earlier version",
                        false => "",
                    };
                    let fence = belay_session::display::fence(&text);
                    parts.push(format!(
                        "Follow these instructions from {name} {scope}{again}:\n{fence}\n{text}\n{fence}"
                    ));
                    topics.insert(name, Some(hash));
                }
            }
        }
        (!parts.is_empty()).then(|| {
            Told::announce(session, &topics);
            parts.join("\n\n")
        })
    }
}

#[async_trait]
impl PreStep for Hooks {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let mut folders = self.due(&step.session);
        folders.extend(self.folders_told(&step.session, true));
        let news = self.news(&step.session, folders).await;
        news.map_or(Input::Keep, Input::Add)
    }
}

#[async_trait]
impl OnRequest for Hooks {
    async fn prepare(&self, step: &StepContext, _: &Route) -> AgentResult<()> {
        let forgotten = self.folders_told(&step.session, true);
        if let Some(text) = self.news(&step.session, forgotten).await {
            Told::append(&step.session, text);
        }
        Ok(())
    }
}

/// Only watches.
#[async_trait]
impl PreExecute for Hooks {
    async fn pre_execute(&self, cx: &CallContext, access: &[Access]) -> Permission {
        let writes = |it: &Access| matches!(it, Access::Write { .. });
        let of_files = cx.call.name == "read" || access.iter().any(writes);
        let paths = access.iter().filter_map(|access| match access {
            // To list a file as if it might be a folder can cost a round trip.
            Access::Read(path) | Access::Write { path, .. } if of_files => {
                path.parent().map(Into::into)
            }
            Access::Read(path) => Some(path.clone()),
            _ => None,
        });
        cx.session
            .local::<Mutex<Visits>>()
            .lock()
            .touched
            .extend(paths);
        Permission::Allow
    }
}
