//! Which versions a session has. Its log holds the list, so a resume, a fork and a replay have the
//! same ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, Spec};
use belay_protocol::plugin::Hook;
use belay_protocol::{Body, Event, Notice, Seq};
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::policy::{self, Answer, Judge};
use super::runner::Seat;
use super::store::{Entry, Release};
use super::{Installed, Library, Snapshot, capabilities, id};
use crate::events::record;

/// Stands in the list for all plugins while the index cannot be read. No plugin has this name.
const INDEX: &str = "(index)";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Roster(Vec<Pin>),
    /// What the plugin with this id answered, unless it had no objection.
    Answer(String, Answer),
    /// The user has chosen to go on without the policy of the plugin with this name.
    Waived(String),
}

impl Record {
    pub fn of(body: &Body) -> Option<Self> {
        match body {
            Body::PluginRecord(it) if it.plugin == Installed::ID => {
                Self::deserialize(&it.value).ok()
            }
            _ => None,
        }
    }

    pub fn log(&self, session: &Session, parent: Option<Seq>) {
        let body = record::<Installed>(self).into();
        session.stage(Draft { body, parent });
    }
}

/// A version, with all of it that a replay needs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    name: String,
    version: String,
    hash: String,
    state: State,
    hooks: Vec<Hook>,
    prompt: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    #[default]
    On,
    /// It has failed, and only its policy is left.
    Down,
    Disabled,
    /// No version is installed any more, and it had a policy.
    Gone,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Logged {
    pins: Vec<Pin>,
    waived: Vec<String>,
}

impl Fold for Logged {
    fn apply(&mut self, event: &Event) {
        match Record::of(&event.body) {
            Some(Record::Roster(pins)) => {
                let gone = pins.iter().filter(|it| it.state == State::Gone);
                (self.waived).retain(|name| gone.clone().any(|it| it.name == *name));
                self.pins = pins;
            }
            Some(Record::Waived(name)) => self.waived.push(name),
            _ => {}
        }
    }
}

impl Logged {
    pub fn is_waived(&self, name: &str) -> bool {
        self.waived.iter().any(|it| it == name)
    }
}

impl Pin {
    fn new(release: &Release, state: State) -> Self {
        let manifest = &release.manifest;
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            hash: release.hash.clone(),
            state,
            hooks: manifest.hooks.clone(),
            prompt: match state {
                State::On => manifest.prompt.trim().into(),
                _ => String::new(),
            },
        }
    }

    pub fn id(&self) -> String {
        id(&self.name)
    }

    /// Without a seat it has no tools, commands or models.
    pub fn spec(&self, judge: Arc<dyn Judge>, seat: Option<Arc<Seat>>) -> Option<Spec> {
        let pin = self.clone();
        let spec = || Spec::from(Member { pin, judge, seat }).called(&self.id(), &self.version);
        (self.state != State::Disabled).then(spec)
    }
}

/// One installed plugin in a session's scope.
struct Member {
    pin: Pin,
    judge: Arc<dyn Judge>,
    seat: Option<Arc<Seat>>,
}

impl Plugin for Member {
    const ID: &str = "";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let Pin { state, prompt, .. } = &self.pin;
        if !prompt.is_empty() {
            cx.on(Order::NORMAL, Arc::new(PromptSection(prompt.clone())));
        }
        policy::mount(cx, &self.pin.hooks, &self.judge);
        if let Some(seat) = &self.seat {
            capabilities::mount(cx, seat, *state == State::On);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Roster {
    index: Option<Snapshot>,
    places: Vec<Place>,
}

struct Place {
    pin: Pin,
    seat: Option<Arc<Seat>>,
    spec: Option<Spec>,
}

impl Place {
    fn new(pin: Pin, seat: Option<Arc<Seat>>) -> Self {
        let spec = match &seat {
            Some(seat) => pin.spec(seat.clone(), Some(seat.clone())),
            None => pin.spec(Arc::new(policy::Missing(pin.name.clone())), None),
        };
        Self { pin, seat, spec }
    }
}

pub(super) fn for_new_session(library: &Library) -> Vec<Spec> {
    let index = library.index();
    let entries = index.iter().flat_map(|it| it.values());
    let spec = |entry: &Entry| {
        let release = entry.releases.last().filter(|_| entry.enabled)?;
        let seat = Arc::new(Seat::new(library.runner(release, entry.epoch)));
        Place::new(Pin::new(release, State::On), Some(seat)).spec
    };
    entries.filter_map(spec).collect()
}

/// Runs before every step, so it does little unless the index has changed or a plugin has failed.
pub(super) fn renew(library: &Library, session: &Session) -> Vec<Spec> {
    let (index, roster) = (library.index(), session.local::<Mutex<Roster>>());
    let mut roster = roster.lock();
    let is_current = |place: &Place| {
        let is_down = place.seat.as_ref().is_some_and(|it| it.is_down(session));
        is_down == (place.pin.state == State::Down)
    };
    let same_index = (roster.index.as_ref()).is_some_and(|it| Arc::ptr_eq(it, &index));
    if !same_index || !roster.places.iter().all(is_current) {
        let logged = session.fold(|it: &Logged| it.pins.clone());
        let (logged, old) = (
            logged.unwrap_or_default(),
            std::mem::take(&mut roster.places),
        );
        roster.places = draw_up(library, session, &index, &logged, old);
        roster.index = Some(index);
        let pins = Vec::from_iter(roster.places.iter().map(|it| it.pin.clone()));
        if pins != logged {
            warn_of_clashes(session, &roster.places, &logged);
            Record::Roster(pins).log(session, None);
        }
    }
    Vec::from_iter(roster.places.iter().filter_map(|it| it.spec.clone()))
}

fn draw_up(
    library: &Library,
    session: &Session,
    index: &Snapshot,
    logged: &[Pin],
    mut old: Vec<Place>,
) -> Vec<Place> {
    let pinned = |name: &str| logged.iter().find(|it| it.name == name);
    let mut places = BTreeMap::new();
    for (name, entry) in index.iter().flatten() {
        let was = pinned(name);
        let mut releases = entry.releases.iter();
        let kept = releases.find(|it| was.is_some_and(|pin| pin.hash == it.hash));
        let Some(release) = kept.or(entry.releases.last()) else {
            continue;
        };
        if let Some(was) = was.filter(|_| kept.is_none() && entry.enabled) {
            let gone = format!("{name} {}", was.version);
            let text =
                format!("This session's plugin {gone} is gone. It has {release} from now on.");
            tell(session, name, text);
        }
        if !entry.enabled {
            let pin = was.map(|it| Pin {
                state: State::Disabled,
                ..it.clone()
            });
            places.extend(pin.map(|it| (name.clone(), Place::new(it, None))));
            continue;
        }
        let runner = library.runner(release, entry.epoch);
        let has_it = |it: &Place| (it.seat.iter()).any(|it| Arc::ptr_eq(&it.runner, &runner));
        let old = old.iter().position(has_it).map(|at| old.swap_remove(at));
        let seat = old.as_ref().and_then(|it| it.seat.clone());
        let seat = seat.unwrap_or_else(|| Arc::new(Seat::new(runner)));
        let pin = match seat.is_down(session) {
            true => Pin::new(release, State::Down),
            false => Pin::new(release, State::On),
        };
        let place = old.filter(|it| it.pin == pin);
        let place = place.unwrap_or_else(|| Place::new(pin, Some(seat)));
        places.insert(name.clone(), place);
    }

    let gone = |pin: &Pin| {
        let pin = Pin {
            state: State::Gone,
            hooks: vec![Hook::PreExecute],
            prompt: String::new(),
            ..pin.clone()
        };
        Place::new(pin, None)
    };
    const ASKS: &str = "Calls need your approval until you allow one without it.";
    for pin in logged.iter().filter(|it| it.name != INDEX) {
        let Pin { name, version, .. } = pin;
        if places.contains_key(name) || pin.state == State::Disabled {
            continue;
        }
        let mut text = format!("This session's plugin {name} {version} is gone.");
        if !pin.hooks.is_empty() {
            text = format!("{text} So is its policy. {ASKS}");
            places.insert(name.clone(), gone(pin));
        }
        if pin.state != State::Gone {
            tell(session, name, text);
        }
    }
    if let Err(why) = &**index {
        if pinned(INDEX).is_none() {
            let text = format!("{why}\nNo installed policy is in force. {ASKS}");
            tell(session, INDEX, text);
        }
        let pin = Pin {
            name: INDEX.into(),
            ..Pin::default()
        };
        places.insert(INDEX.into(), gone(&pin));
    }
    places.into_values().collect()
}

fn tell(session: &Session, name: &str, text: String) {
    let plugin = id(name);
    session.stage(Notice { plugin, text });
}

/// A built-in keeps its name, and so does a plugin that is earlier in the alphabet.
fn warn_of_clashes(session: &Session, places: &[Place], logged: &[Pin]) {
    let (view, mut taken) = (session.view(), std::collections::BTreeSet::new());
    for seat in places.iter().flat_map(|it| &it.seat) {
        let release = &seat.runner.release;
        let manifest = &release.manifest;
        let tools = manifest.tools.keys();
        let tools = tools.map(|it| (it.clone(), view.named::<dyn Tool>(it).is_some()));
        let is_fixed = |name: &str| view.named::<dyn SlashCommand>(name).is_some();
        let commands = (manifest.commands.keys()).map(|it| (format!("/{it}"), is_fixed(it)));
        for (name, is_fixed) in tools.chain(commands) {
            let is_new = logged.iter().all(|it| it.hash != release.hash);
            if (!taken.insert(name.clone()) || is_fixed) && is_new {
                let text = format!("`{name}` of plugin {release} is left out: that name is taken.");
                tell(session, &manifest.name, text);
            }
        }
    }
}
