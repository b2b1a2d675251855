//! Logs what a command did to the workspace as `fs/write` events, so review and revert cover it.
//!
//! `tree` knows each file's last version, whose content is in `copies`. It is brought up to date
//! before a command, when all that differs is the user's, and after it, when `record` decides whose
//! each change is. The events follow their writes, so they say nothing about a call that crashed.

mod copies;
mod git;
mod record;
mod rules;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_protocol::Notice;
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use copies::Version;
use tree::Tree;

type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Changes to a larger file are not recorded.
    max_file_kb: u32,
    /// With more files and folders than this, nothing is recorded.
    max_files: usize,
    /// Nor if more than this would have to be copied at once.
    max_copy_mb: u32,
    /// A change that comes later than this after a command's start is of doubtful origin.
    sure_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_file_kb: 2048,
            max_files: 200_000,
            max_copy_mb: 1024,
            sure_ms: 2000,
        }
    }
}

pub struct ShellChanges;

impl Plugin for ShellChanges {
    const ID: &str = "shell-changes";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let tracker = Tracker {
            config,
            workspace: cx.need()?,
            state: Mutex::default(),
        };
        cx.on::<dyn Execute>(Order::NORMAL, Arc::new(Hook(tracker.into())));
        Ok(())
    }
}

/// One for all sessions of the workspace.
struct Tracker {
    config: Config,
    workspace: Arc<Workspace>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tree: Option<Tree>,
    /// Why there can be no baseline. It is not tried again.
    refusal: Option<String>,
    running: Vec<Weak<Mutex<Window>>>,
}

/// The time in which one command runs.
struct Window {
    start: SystemTime,
    /// Another command ran too.
    shared: bool,
    /// Each file's version before and after.
    changes: BTreeMap<PathBuf, [Option<Version>; 2]>,
}

/// Whether a session has heard of the refusal.
#[derive(Default)]
struct Told(AtomicBool);

struct Hook(Arc<Tracker>);

impl Execute for Hook {
    fn wrap(&self, cx: &CallContext, work: Work) -> Work {
        if cx.call.name != "bash" {
            return work;
        }
        let (tracker, cx) = (self.0.clone(), cx.clone());
        Box::pin(async move {
            let secret = cx
                .view
                .get::<dyn SecretPaths>()
                .map(|it| it.in_any_mode(&cx.session));
            let beginning = tracker.clone();
            let begun = spawn_blocking(move || beginning.begin(secret.unwrap_or_default()));
            let window = match cx.cancel.run_until_cancelled(begun).await {
                None => {
                    return Err(ToolError::new(
                        codes::NOT_STARTED,
                        "The user cancelled before the command began.",
                    ));
                }
                Some(begun) => begun.unwrap_or_else(|panic| Err(panic.into())),
            };
            if let Err(why) = &window
                && !cx.session.local::<Told>().0.swap(true, Ordering::Relaxed)
            {
                notice(
                    &cx,
                    format!(
                        "What commands change in this workspace cannot be reviewed or reverted: {why}."
                    ),
                );
            }
            let outcome = work.await;
            if let Ok(window) = window {
                let call = cx.clone();
                let ended = spawn_blocking(move || tracker.end(&call, window)).await;
                if let Err(why) = ended.unwrap_or_else(|panic| Err(panic.into())) {
                    notice(
                        &cx,
                        format!("What this command changed cannot be reviewed or reverted: {why}."),
                    );
                }
            }
            outcome
        })
    }
}

fn notice(cx: &CallContext, text: String) {
    let plugin = ShellChanges::ID.into();
    cx.session
        .stage(Draft::under(cx.seq, Notice { plugin, text }));
}

impl Tracker {
    fn begin(&self, secret: Vec<PathBuf>) -> Fallible<Arc<Mutex<Window>>> {
        let mut state = self.state.lock();
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone().into());
        }
        state.tree.take_if(|tree| tree.secret != secret);
        if state.tree.is_none() || state.refresh(None).is_err() {
            // A new baseline would hide from running commands what they have changed so far.
            state.running.clear();
            let tree = Tree::open(&self.workspace, self.config, secret);
            state.tree = Some(tree.inspect_err(|why| state.refusal = Some(why.to_string()))?);
        }
        let others = Vec::from_iter(state.running.iter().filter_map(Weak::upgrade));
        others.iter().for_each(|other| other.lock().shared = true);
        let window = Arc::new(Mutex::new(Window {
            start: SystemTime::now(),
            shared: !others.is_empty(),
            changes: BTreeMap::new(),
        }));
        state.running.push(Arc::downgrade(&window));
        Ok(window)
    }

    fn end(&self, cx: &CallContext, window: Arc<Mutex<Window>>) -> Fallible<()> {
        let mut state = self.state.lock();
        let at = state
            .running
            .iter()
            .position(|it| it.as_ptr() == Arc::as_ptr(&window));
        state
            .running
            .remove(at.ok_or("the baseline was taken anew while it ran")?);
        let tree = state.refresh(Some(&window))?;
        let mut window = window.lock();
        // A command may make files and then have them ignored.
        window
            .changes
            .retain(|path, [before, _]| before.is_some() || tree.knows(path));
        record::record(cx, self, &window, &mut tree.copies)
    }
}

impl State {
    /// Hands what has changed to the commands that run, and to one that is `ending`.
    fn refresh(&mut self, ending: Option<&Arc<Mutex<Window>>>) -> Fallible<&mut Tree> {
        let mut tree = self.tree.take().ok_or("the baseline was lost")?;
        let changes = tree.refresh()?;
        self.running.retain(|window| window.strong_count() > 0);
        for window in self
            .running
            .iter()
            .filter_map(Weak::upgrade)
            .chain(ending.cloned())
        {
            let known = &mut window.lock().changes;
            for (path, sides) in &changes {
                known.entry(path.clone()).or_insert_with(|| sides.clone())[1] = sides[1].clone();
            }
        }
        // Under new rules a file of the user's could appear, and pass for a command's creation.
        if self.running.is_empty() {
            tree.follow_rules()?;
        }
        Ok(self.tree.insert(tree))
    }
}
