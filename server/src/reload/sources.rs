//! The files that a tree's config came from, and how the tree follows them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use belay_kernel::{Config, Error, Place, Scope};
use belay_seams::{ConfigProblem, Workspace};
use parking_lot::Mutex;

use crate::args::Options;
use crate::layers::{layers, user_file};
use crate::profile::Profile;
use crate::trust::{self, Found};

/// While an editor saves, a file can be empty or gone, which must not pass for its new content.
const SETTLE: Duration = Duration::from_millis(40);
/// A file that never rests is taken as it is.
const MOST_WAITS: usize = 25;

pub struct Sources {
    pub workspace: Workspace,
    pub profile: Profile,
    /// The user's file first.
    files: Vec<PathBuf>,
    options: Options,
    state: Mutex<State>,
}

struct State {
    /// Taken before the files were read.
    stamps: Vec<Stamp>,
    found: Found,
    problem: Option<ConfigProblem>,
}

type Stamp = Option<(u64, u64, i64, i64)>;

fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |it: std::fs::Metadata| (it.ino(), it.len(), it.ctime(), it.ctime_nsec());
    Vec::from_iter(files.iter().map(|file| file.metadata().ok().map(stamp)))
}

impl Sources {
    pub fn read(workspace: Workspace, profile: Profile, options: &Options) -> Arc<Self> {
        let mut files = vec![user_file(&workspace)];
        files.extend(trust::names().map(|name| workspace.root.join(name)));
        files.push(trust::record(&workspace));
        let state = Mutex::new(State {
            stamps: stamps(&files),
            found: Found::read(&workspace),
            problem: None,
        });
        let options = options.clone();
        Arc::new(Self {
            workspace,
            profile,
            files,
            options,
            state,
        })
    }

    pub fn found<R>(&self, read: impl FnOnce(&Found) -> R) -> R {
        read(&self.state.lock().found)
    }

    pub fn config(&self) -> Result<Config> {
        self.found(|found| layers(&self.workspace, found, &self.options))
    }

    pub fn problem(&self) -> Option<ConfigProblem> {
        self.state.lock().problem.clone()
    }

    pub async fn reload(&self, scope: &Scope) {
        let mut now = stamps(&self.files);
        if now == self.state.lock().stamps {
            return;
        }
        for _ in 0..MOST_WAITS {
            tokio::time::sleep(SETTLE).await;
            if std::mem::replace(&mut now, stamps(&self.files)) == now {
                break;
            }
        }
        let mut state = self.state.lock();
        let Some(changed) = now.iter().zip(&state.stamps).position(|(a, b)| a != b) else {
            return;
        };
        (state.stamps, state.found) = (now, state.found.read_again(&self.workspace));
        let failure = self.apply(scope, &state.found).err();
        state.problem = failure.map(|error| locate(&error, &self.files[changed]));
        if let Profile::Editor(_, front) = &self.profile {
            front.notify_one();
        }
    }

    /// Trusts and applies the workspace's file with the hash `shown`.
    pub fn trust(&self, scope: &Scope, shown: &str) -> Result<()> {
        let mut state = self.state.lock();
        state.found = state.found.read_again(&self.workspace);
        let found = state.found.clone().trusting(|it| it.hash == shown);
        if found.trusted.iter().all(|it| it.hash != shown) {
            bail!("the file has changed since it was shown, and was not trusted; read it again");
        }
        // What does not apply is not recorded, or it would stop every later start.
        self.apply(scope, &found)?;
        state.found = found;
        trust::remember(&self.workspace, &state.found)
    }

    fn apply(&self, scope: &Scope, found: &Found) -> Result<()> {
        let config = layers(&self.workspace, found, &self.options)?;
        tokio::spawn(scope.reconfigure(self.profile.over(config))?);
        Ok(())
    }
}

/// The file and line that an error points to, or else the top of `changed`.
pub fn locate(error: &anyhow::Error, changed: &Path) -> ConfigProblem {
    let (file, line, message) = match error.downcast_ref() {
        Some(Error::Config { origin, message })
            if let Some(Place::File(file, line)) = &origin.place =>
        {
            (file.clone(), line.unwrap_or(1), message.clone())
        }
        _ => (changed.into(), 1, format!("{error:#}")),
    };
    ConfigProblem {
        file,
        line: line as u32,
        message,
    }
}
