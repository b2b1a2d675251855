//! Remote execution: a session's files and programs on a machine that some command reaches.
//!
//! `world` replaces the providers in the session's scope with `files` and `programs`, which send each
//! operation over a `link` to `serve`. The workspace's own scope stays local, and with it the model,
//! the keys, the log and the approvals.

mod files;
mod link;
mod places;
mod prefix;
mod programs;
mod protocol;
mod serve;
mod wire;
mod world;

use std::path::PathBuf;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result, Scope, Seam, Spec, View, seams};
use belay_seams::*;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::events::notice;
use link::Link;
use places::{Places, Whereabouts, Worked};
use protocol::Request;
pub use serve::serve;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A command that runs what follows it on another machine, such as `["ssh", "host"]`.
    command: Vec<String>,
    /// The workspace there. By default, the same path as here.
    root: Option<PathBuf>,
    /// belay's binary there.
    program: String,
    /// How long the worker has to answer when it is started.
    connect_ms: u32,
    /// After this long without a heartbeat, each end takes the link for lost.
    silence_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            root: None,
            program: "belay".into(),
            connect_ms: 20_000,
            silence_ms: 30_000,
        }
    }
}

impl Config {
    fn problem(&self) -> Option<&'static str> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "/._+-@~".contains(c);
        Some(match self {
            _ if self.command.first().is_none_or(|it| it.trim().is_empty()) => {
                "command must name a program, as in [\"ssh\", \"host\"]"
            }
            // ssh hands it to a shell and other commands do not, so no quoting would suit both.
            _ if self.program.is_empty() || !self.program.chars().all(plain) => {
                "program must be a path that needs no quoting in a shell; make a link to it"
            }
            _ if self
                .root
                .as_ref()
                .is_some_and(|it| it.as_os_str().is_empty()) =>
            {
                "root is empty; name the workspace there, or leave it out"
            }
            _ if self.silence_ms < 100 => "silence_ms must be 100 or more",
            _ => return None,
        })
    }

    /// Other words of the command may be tokens.
    fn shown(&self) -> &str {
        &self.command[0]
    }
}

/// The name of the [`Machine`] of sessions whose preset has none. No preset can have this name.
const USUAL: &str = "";

pub struct Remote;

impl Plugin for Remote {
    const ID: &str = "remote";
    const PROVIDES: &[&str] = seams![dyn Machines];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        if !config.command.is_empty() || config.root.is_some() {
            add_machine(cx, USUAL, config)?;
        }
        let (scope, found) = (cx.scope(), Arc::default());
        let places = Arc::new(Places { scope, found });
        cx.add(Self::ID, FoldSpec::of::<Worked>());
        cx.on::<dyn PreStep>(Order::EARLY, places.clone());
        cx.on::<dyn Execute>(Order::EARLY, places.clone());
        cx.provide::<dyn Machines>(places);
        cx.add::<dyn SessionPlugins>(Self::ID, Arc::new(Self));
        Ok(())
    }
}

/// Has the sessions of a preset work on a machine. Returns a plugin for that preset.
pub fn add_machine(cx: &mut Mount, preset: &str, config: Config) -> Result<Spec> {
    let table = match preset {
        USUAL => Remote::ID.into(),
        preset => format!("presets.{preset}.remote"),
    };
    if let Some(problem) = config.problem() {
        return Err(cx.fail(format!("{table}.{problem}")));
    }
    let machine = Arc::new(Machine {
        name: preset.into(),
        config,
        local: cx.scope(),
        link: Mutex::default(),
    });
    cx.add::<dyn Checkup>(&table, machine.clone());
    cx.add(preset, machine);
    Ok(world::NeverLocal.into())
}

/// One machine of the config. All of its sessions share one link.
struct Machine {
    name: String,
    config: Config,
    local: Scope,
    link: Mutex<Option<Arc<Link>>>,
}

impl Seam for Machine {
    const NAME: &str = "machine";
}

impl Machine {
    /// A change to the config of the providers over there takes a new worker.
    fn link(&self) -> Arc<Link> {
        let config = self.local.plugins().1;
        let tables = json!({
            "sandbox": config.table("sandbox"),
            "symbol-index": config.table("symbol-index"),
        });
        let mut link = self.link.lock();
        link.take_if(|it| it.tables != tables);
        let new = || {
            let here = self.local.view().get::<Workspace>().ok();
            let root = self.config.root.clone().or(here.map(|it| it.root.clone()));
            let (config, local) = (self.config.clone(), self.local.clone());
            Arc::new(Link::new(config, root.unwrap_or_default(), tables, local))
        };
        link.get_or_insert_with(new).clone()
    }
}

#[async_trait]
impl Checkup for Machine {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        let link = self.link();
        if let Err(error) = link.connection().await {
            return Health::Broken.because(error);
        }
        let Finding { health, text } = crate::sandbox::finding(&link.status());
        health.because(format!(
            "{} ({}); its sandbox: {text}",
            link.place(),
            link.os()
        ))
    }
}

/// A session's tie to its machine.
struct Bound {
    machine: Arc<Machine>,
    link: Arc<Link>,
    root: PathBuf,
    world: Spec,
    /// The turn for which policy's places were resolved.
    turn: Option<u64>,
}

/// Brings the tie up to date with the config. A scope inside one that works elsewhere has none,
/// unless its own preset names a machine.
fn bind(session: &Session) -> Arc<Mutex<Option<Bound>>> {
    let (view, slot) = (session.view(), session.local::<Mutex<Option<Bound>>>());
    let mut bound = slot.lock();
    let own = session
        .state(|state| state.preset.clone())
        .and_then(|name| {
            // A preset that leaves the config stays with the sessions that have it.
            let kept = bound.as_ref().map(|it| it.machine.clone());
            let kept = kept.filter(|it| it.name == name && view.named::<Preset>(&name).is_none());
            view.named::<Machine>(&name).or(kept)
        });
    let inherits = bound.is_none() && view.get::<Elsewhere>().is_ok();
    // A subagent that is opened without its parent has only the names of the presets around it.
    let around = session.state(|state| Some(state.parent.as_ref()?.presets.clone()));
    let mut names = around
        .iter()
        .flatten()
        .rev()
        .map(String::as_str)
        .chain([USUAL]);
    let machine = own.or_else(|| {
        names
            .find_map(|it| view.named::<Machine>(it))
            .filter(|_| !inherits)
    });
    let old = bound.take();
    *bound = machine.map(|machine| {
        let link = machine.link();
        let root = link.known_root().to_owned();
        let same = old.filter(|it| Arc::ptr_eq(&it.link, &link) && it.root == root);
        same.unwrap_or_else(|| Bound {
            world: world::World(Arc::new(Whereabouts {
                machine: machine.name.clone(),
                link: link.clone(),
            }))
            .into(),
            machine,
            link,
            root,
            turn: None,
        })
    });
    drop(bound);
    slot
}

#[async_trait]
impl SessionPlugins for Remote {
    fn plugins(&self, session: &Session) -> Vec<Spec> {
        let slot = bind(session);
        let bound = slot.lock();
        Vec::from_iter(bound.iter().flat_map(|it| {
            let again = world::MOUNTED_AGAIN.map(|id| it.link.local.again(id));
            [it.world.clone()]
                .into_iter()
                .chain(again.into_iter().flatten())
        }))
    }

    /// Once in a turn. If the link drops later in it, the next call reconnects.
    async fn prepare(&self, session: &Session) -> AgentResult<()> {
        let (slot, turn) = (bind(session), Some(session.state(|state| state.turns)));
        if slot.lock().is_none() {
            return places::refuse_homecoming(session);
        }
        let due = |it: &Bound| (it.turn != turn).then(|| it.link.clone());
        let Some(link) = slot.lock().as_ref().and_then(due) else {
            return Ok(());
        };
        // A link that died while it was idle may show that only now. Asking again changes nothing.
        match learn_places(session, &link).await {
            Err(FsError::Lost(_)) => learn_places(session, &link).await,
            learnt => learnt,
        }
        .map_err(|error| AgentError::Invalid(error.to_string()))?;
        if let Some(bound) = &mut *slot.lock() {
            bound.turn = turn;
        }
        Ok(())
    }
}

/// Policy cannot wait for the link, so all that it will ask about is resolved ahead, in one request.
async fn learn_places(session: &Session, link: &Link) -> FsResult<()> {
    if !link.is_up() && session.state(|state| state.turn.is_some()) {
        let text = format!("Connecting through `{}`.", link.config.shown());
        session.append(notice::<Remote>(text)).ok();
    }
    let connection = link.connection().await?;
    session.mount_plugins().map_err(protocol::failed)?;
    let Ok(confiner) = session.view().get::<dyn Confiner>() else {
        return Ok(());
    };
    let paths = confiner.named(session);
    let call = connection.call(&Request::Real(paths.clone()), &[])?;
    let (real, _): (Vec<PathBuf>, _) = call.last().await?;
    link.real.lock().extend(paths.into_iter().zip(real));
    Ok(())
}
