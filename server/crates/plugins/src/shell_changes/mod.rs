//! Logs what a command did to the workspace as `fs/write` events, so review and revert cover it.
//!
//! `tree` knows each file's last version, whose content is in `copies`. It is brought up to date
//! before a command, when all that differs is the user's, and after it, when `record` decides whose
//! each change is. The events follow their writes. If belay is killed in between, the baseline on disk
//! is still the one from before the command, and the session's repair compares with that.

mod copies;
mod git;
mod origin;
mod pack;
mod record;
mod rules;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use belay_kernel::{Mount, Order, Plugin, Result, seams};
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use copies::Version;
use origin::Known;
use tree::Tree;

/// The tools that run commands.
const TOOLS: [&str; 2] = ["bash", "job"];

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
    /// Where the system allows, see which files a command writes.
    witness: bool,
    /// Without that, all changes count as a command's if it ends within this time.
    sure_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_file_kb: 2048,
            max_files: 200_000,
            max_copy_mb: 1024,
            witness: true,
            sure_ms: 50,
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
        let hook = Arc::new(Hook(tracker.into()));
        cx.on::<dyn Execute>(Order::NORMAL, hook.clone());
        cx.on::<dyn Interrupted>(Order::NORMAL, hook);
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
        if !TOOLS.contains(&cx.call.name.as_str()) {
            return work;
        }
        let (tracker, cx) = (self.0.clone(), cx.clone());
        Box::pin(async move {
            let (beginning, call) = (tracker.clone(), cx.clone());
            let begun = spawn_blocking(move || beginning.begin(&call));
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
                unrecorded(
                    &cx,
                    format!(
                        "What commands change in this workspace cannot be reviewed or reverted: {why}."
                    ),
                );
            }
            let evidence = cx.session.local::<Evidence>();
            if window.is_ok() && tracker.config.witness {
                evidence.ask(cx.seq);
            }
            let outcome = work.await;
            let touched = evidence.take(cx.seq);
            if let Ok(window) = window {
                let call = cx.clone();
                let ended = spawn_blocking(move || tracker.end(&call, window, touched)).await;
                report(&cx, ended);
            }
            outcome
        })
    }
}

#[async_trait]
impl Interrupted for Hook {
    async fn interrupted(&self, cx: &CallContext) {
        if TOOLS.contains(&cx.call.name.as_str()) {
            let (tracker, call) = (self.0.clone(), cx.clone());
            report(cx, spawn_blocking(move || tracker.recover(&call)).await);
        }
    }
}

fn report(cx: &CallContext, recorded: std::result::Result<Fallible<()>, tokio::task::JoinError>) {
    if let Err(why) = recorded.unwrap_or_else(|panic| Err(panic.into())) {
        unrecorded(
            cx,
            format!("What a command changed cannot be reviewed or reverted: {why}."),
        );
    }
}

fn secret(cx: &CallContext) -> Vec<PathBuf> {
    let paths = cx.view.get::<dyn SecretPaths>();
    paths
        .map(|it| it.in_any_mode(&cx.session))
        .unwrap_or_default()
}

/// Tells a call from all others in the workspace.
fn name(cx: &CallContext) -> String {
    format!("{}:{}", cx.session.id(), cx.seq)
}

fn notice(cx: &CallContext, text: String) {
    let notice = crate::events::notice::<ShellChanges>(text);
    cx.session.stage(Draft::under(cx.seq, notice));
}

/// Tells the user now, and again when they revert this call.
fn unrecorded(cx: &CallContext, text: String) {
    let record = crate::events::unrecorded::<ShellChanges>(&text);
    cx.session.stage(Draft::under(cx.seq, record));
    notice(cx, text);
}

impl Tracker {
    fn open(&self, cx: &CallContext) -> Fallible<(Tree, tree::Changed)> {
        let slow = |files| {
            if !cx.cancel.is_cancelled() {
                notice(
                    cx,
                    format!(
                        "Taking a baseline of {files} files, so that what commands change can be reverted. Later runs read only the files that differ."
                    ),
                );
                cx.session.commit().ok();
            }
        };
        Tree::open(&self.workspace, self.config, secret(cx), &slow)
    }

    fn recover(&self, cx: &CallContext) -> Fallible<()> {
        let mut state = self.state.lock();
        if !copies::was_last(&self.workspace, &name(cx)) || !state.running.is_empty() {
            return Err("the baseline is not the one from before it".into());
        }
        let called = cx.get::<dyn Store>()?.event(cx.session.id(), cx.seq)?;
        let start = UNIX_EPOCH + Duration::from_millis(called.map_or(0, |it| it.time));
        state.tree = None;
        let (tree, mut changes) = self.open(cx)?;
        // The baseline does not remember files whose content it did not keep.
        changes.retain(|(_, sides)| !matches!(sides, [None, Some(new)] if !new.is_kept()));
        let window = Window {
            start,
            shared: false,
            changes: changes.into_iter().collect(),
        };
        record::record(
            cx,
            self,
            &window,
            &Known::Nothing,
            &mut state.tree.insert(tree).copies,
        )
    }

    fn begin(&self, cx: &CallContext) -> Fallible<Arc<Mutex<Window>>> {
        let secret = secret(cx);
        let mut state = self.state.lock();
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone().into());
        }
        state.tree.take_if(|tree| tree.secret != secret);
        if state.tree.is_none() || state.refresh(None).is_err() {
            // A new baseline would hide from running commands what they have changed so far.
            state.running.clear();
            let tree = self.open(cx).map(|(tree, _)| tree);
            state.tree = Some(tree.inspect_err(|why| state.refusal = Some(why.to_string()))?);
        }
        if let Some(tree) = &state.tree {
            tree.copies.precede(&name(cx))?;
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

    fn end(
        &self,
        cx: &CallContext,
        window: Arc<Mutex<Window>>,
        touched: Option<Touched>,
    ) -> Fallible<()> {
        let took = window.lock().start.elapsed().unwrap_or(Duration::MAX);
        let known = touched.map(Known::Seen).unwrap_or_else(|| {
            let arguments: serde_json::Value =
                serde_json::from_str(&cx.call.arguments).unwrap_or_default();
            let text = arguments["command"].as_str().unwrap_or_default().into();
            Known::Timed {
                text,
                took,
                sure: Duration::from_millis(self.config.sure_ms.into()),
            }
        });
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
        record::record(cx, self, &window, &known, &mut tree.copies)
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
