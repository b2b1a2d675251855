//! Runs today's loop and policies on a recorded session, in memory.
//!
//! `recorder` logs what they read from outside. In a replay, `model` and `world` give that back,
//! and `player` feeds the user's input and holds every other event against the recording.

mod calls;
mod compare;
mod installed;
mod machine;
mod model;
mod offer;
mod player;
mod preset;
mod record;
mod recorder;
mod score;
mod scripts;
mod tree;
mod wording;
mod world;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::Spec;
use belay_protocol::*;
use belay_seams::*;
use serde::Serialize;

use crate::export::{Export, quarantine};
use crate::memory_store::MemoryStore;
pub use compare::Divergence;
use player::Player;
use record::{Origin, Record, Setup};
pub use recorder::Recorder;
use tree::Tree;

/// Plugins that look at the machine or the editor. What they logged is input to a replay, and their
/// hooks do not run in it.
fn faces_world(plugin: &str) -> bool {
    [
        "archiver",
        "checks",
        "credentials",
        "diagnostics",
        "documents",
        crate::goals::CHECK,
        crate::command_hooks::ID,
        "instructions",
        "jobs",
        "lsp",
        "mcp",
        "model",
        "plugins",
        "reload",
        "remote",
        "review",
        "sandbox",
        "scripted",
        "shell-changes",
        "skill-folders",
        "skills",
        "store",
        crate::subagents::REPORTS,
        "subprocess",
        "trust",
        "web",
        crate::workflows::ID,
    ]
    .contains(&plugin)
}

/// A replay takes no time to speak of, so a turn that logs nothing for this long waits in vain.
const STALL: Duration = Duration::from_secs(10);

/// Really runs a call.
#[async_trait]
pub trait LiveTools: Send + Sync {
    /// The text of its result, as if the workspace were at `root`.
    async fn run(&self, call: &Call, root: &Path) -> String;
}

#[derive(Clone, Default)]
pub struct WhatIf {
    /// `KEY=VALUE`, over the recorded settings.
    pub set: Vec<String>,
    pub preset: Option<String>,
    pub recorded_prompt: bool,
    pub model: Option<Arc<dyn Model>>,
    pub tools: Option<Arc<dyn LiveTools>>,
    /// Mounted beside the bundle.
    pub plugins: Vec<Spec>,
}

impl WhatIf {
    fn is_live(&self) -> bool {
        self.model.is_some() || self.tools.is_some()
    }
}

#[derive(Serialize)]
pub struct Replayed {
    pub steps: u64,
    /// How many subagents were replayed after it.
    pub subagents: usize,
    pub divergence: Option<Divergence>,
    /// The plugins whose versions are not the recorded ones, a line each.
    pub changed: Vec<String>,
}

/// Replays the session and then each of its subagents, up to the first divergence. It needs a runtime
/// with one thread, on which tasks run in a fixed order.
pub async fn replay(session: Export, what_if: &WhatIf) -> AgentResult<Replayed> {
    let mut replayed = replay_one(&session, &session.events, what_if).await?;
    // Their presets are their own.
    let what_if = &WhatIf {
        preset: None,
        ..what_if.clone()
    };
    for (at, child) in session.subagents.iter().enumerate() {
        if replayed.divergence.is_some() {
            break;
        }
        let found = replay_one(&session, &session.whole(Some(at)), what_if).await?;
        let subagent = Some(child.id.clone());
        replayed.divergence = found.divergence.map(|it| Divergence { subagent, ..it });
        replayed.subagents += 1;
    }
    Ok(replayed)
}

/// Input that raced with a hook is fed ahead of it. If that diverges, it is fed after the hook, and
/// the run that gets further counts.
async fn replay_one(session: &Export, stored: &[Event], what_if: &WhatIf) -> AgentResult<Replayed> {
    let reach = |it: &Replayed| it.divergence.as_ref().map_or(Seq::MAX, |it| it.seq);
    let mut missed = Vec::new();
    let (mut best, mut racing) = play(session, stored, what_if, &missed).await?;
    while !racing.is_empty() && !what_if.is_live() {
        missed.push(racing.remove(0));
        let other = play(session, stored, what_if, &missed).await?;
        if reach(&other.0) > reach(&best) {
            (best, racing) = other;
        }
    }
    Ok(best)
}

/// Also gives the input that may have raced with the divergence.
async fn play(
    session: &Export,
    stored: &[Event],
    what_if: &WhatIf,
    missed: &[usize],
) -> AgentResult<(Replayed, Vec<usize>)> {
    let mut events = stored.to_vec();
    for event in &mut events {
        if let Some(body) = quarantine::released(&event.body) {
            event.body = body;
        }
    }
    if let Some(name) = &what_if.preset {
        preset::swap(&mut events, name);
    }
    let events = events.into_iter().map(Arc::new);
    let player = Arc::new(Player::new(score::Score::new(events.collect(), missed)));
    let (mut setup, mut origin) = (Setup::default(), Origin::default());
    let mut open: Option<Tree> = None;
    loop {
        let start = player.expected();
        if start == stored.len() || player.now.lock().divergence.is_some() {
            break;
        }
        let (mut same, mut stepped, mut reloaded) = (true, false, None);
        for body in player.score.turn(start) {
            match Record::of(body) {
                Some(Record::Setup(new)) if stepped => reloaded = Some(new),
                Some(Record::Setup(new)) => (setup, same) = (new, false),
                Some(Record::Origin(new)) => (origin, same) = (new, false),
                Some(model @ Record::Model(..)) => player.now.lock().learn(model),
                None if matches!(body, Body::StepStart(_)) && setup.versions.is_empty() => {
                    let why = "it ran without the plugin `recorder`, so it cannot be replayed";
                    return Err(AgentError::Invalid(why.into()));
                }
                _ => stepped |= matches!(body, Body::StepStart(_)),
            }
        }
        let tree = match open.take() {
            Some(tree) if same => tree,
            old => {
                if let Some(old) = old {
                    old.close().await;
                }
                // What an import had in quarantine was not in force for the turns after it.
                let past = (0..start).map(|at| match at > 0 && (at as Seq) < origin.held {
                    true => Arc::new(stored[at].clone()),
                    false => player.score.events[at].clone(),
                });
                let store = MemoryStore::default();
                for bytes in session.blobs_of(stored) {
                    store.put_blob(bytes)?;
                }
                let (id, writer) = store.create()?;
                writer.commit(&Vec::from_iter(past))?;
                drop(writer);
                player.due();
                player.now.lock().ids = (id.to_string(), origin.session.clone());
                Tree::mount(&player, &setup, what_if, store, &id).await?
            }
        };
        tree.agent.session().stage_with(|_| []);
        tokio::select! {
            () = player.turn(&tree.agent) => {}
            () = watch(&player), if !what_if.is_live() => {}
        }
        open = Some(tree);
        setup = reloaded.unwrap_or(setup);
    }
    if let Some(tree) = open {
        tree.close().await;
    }
    let changed = changed_versions(
        &setup,
        machine::RecordedMachine(player.clone(), setup.clone()).workspace(),
    );
    let mut now = player.now.lock();
    let divergence = now.divergence.take();
    let racing = (divergence.as_ref()).map(|it| player.score.racing(it.seq as usize - 1));
    let replayed = Replayed {
        steps: now.step,
        subagents: 0,
        divergence,
        changed,
    };
    Ok((replayed, racing.unwrap_or_default()))
}

/// Never ends: it stops a stalled turn, which then does.
async fn watch(player: &Player) {
    loop {
        let at = player.now.lock().at;
        tokio::time::sleep(STALL).await;
        if player.now.lock().at == at {
            player.diverge("(it waits for something that comes later)\n".into());
        }
    }
}

fn changed_versions(setup: &Setup, workspace: Workspace) -> Vec<String> {
    let changed = |plugin: &Spec| match setup.versions.get(plugin.id) {
        Some(then) if then == plugin.version => None,
        Some(then) => Some(format!(
            "{} was {then}, and is {}",
            plugin.id, plugin.version
        )),
        None if faces_world(plugin.id) || setup.versions.is_empty() => None,
        None => Some(format!("{} {} is new", plugin.id, plugin.version)),
    };
    crate::bundle(workspace)
        .iter()
        .filter_map(changed)
        .collect()
}
