//! `belay fork`, `delete` and `archive`, and `belay log --follow`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use belay_kernel::{Scope, View};
use belay_protocol::{Body, Event, Seq};
use belay_seams::{Fork, History, Model, Store, hash};
use belay_session::State;

use crate::args::Options;
use crate::layers::given_texts;
use crate::render::{Screen, Transcript, style};

const MODEL: &str = "model.name";
/// The settings that a session can hold itself.
const HELD: [&str; 2] = [MODEL, "permissions.mode"];
const POLL: Duration = Duration::from_millis(25);

pub fn fork(
    scope: &Scope,
    session: &str,
    at: Option<Seq>,
    model: Option<String>,
    options: &Options,
) -> Result<ExitCode> {
    let view = scope.view();
    let from = view.get::<dyn Store>()?.resolve(session)?;
    let mut state = State::default();
    if !options.set.is_empty() {
        let given = given_texts(scope)?.into_iter();
        (state.settings).extend(given.filter(|(key, _)| HELD.contains(&key.as_str())));
    }
    if let Some(model) = model {
        state.settings.insert(MODEL.into(), model);
        view.get::<dyn Model>()?.route(&state)?;
    }
    let fork = Fork {
        at,
        preset: options.preset.clone(),
        settings: state.settings,
    };
    let (id, cut) = fork.of(&view, &from)?;
    if let Some(wanted) = at.filter(|wanted| *wanted > cut.at) {
        let at = cut.at;
        let note =
            format!("Forked after event {at}, as the step of event {wanted} is not whole there.");
        writeln!(io::stderr(), "{note}")?;
    }
    writeln!(io::stdout(), "{id}")?;
    Ok(ExitCode::SUCCESS)
}

pub fn delete(view: &View, sessions: &[String]) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    // All names are looked up first, so that a slip deletes nothing and `last` means one session.
    let ids = sessions.iter().map(|name| store.resolve(name));
    for id in ids.collect::<Result<std::collections::BTreeSet<_>, _>>()? {
        store.delete(&id)?;
        if let Ok(history) = view.get::<dyn History>() {
            history.forget()?;
        }
        writeln!(io::stdout(), "Deleted session {id}.")?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn archive(view: &View) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    while store.archive_some()? {}
    let sessions = store.list()?;
    let archived = sessions.iter().filter(|it| it.archived).count();
    let mut screen = Screen::stdout();
    let text = format!("In the archive: {archived} of {}.", sessions.len());
    screen.line(&[(style::PLAIN, &text)]);
    screen.finish()
}

/// A process that ends soon does a moment's archiving when its own work is done.
pub fn archive_briefly(view: &View) {
    let (start, store) = (Instant::now(), view.get::<dyn Store>());
    while start.elapsed() < Duration::from_millis(10)
        && let Ok(store) = &store
        && let Ok(true) = store.archive_some()
    {}
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Traced {
    #[serde(flatten)]
    event: Event,
    trace_id: String,
}

/// Runs until it is interrupted, its reader leaves or the session is deleted.
pub fn follow(view: &View, session: &str, json: bool) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    let id = store.resolve(session)?;
    let (mut screen, mut transcript) = (Screen::stdout(), Transcript::recorded());
    // An event between two turns, such as the message that starts one, counts to the later.
    let (mut last, mut turn) = (0, 1);
    while !screen.is_closed() {
        store.scan(&id, last, &mut |event| {
            last = event.seq;
            let trace_id = hash(format!("{id}/{turn}").as_bytes())[..32].into();
            turn += u64::from(matches!(event.body, Body::TurnEnd(_)));
            match json {
                true => screen.json(&Traced { event, trace_id }),
                false => transcript.show(&event, &mut screen),
            }
            !screen.is_closed()
        })?;
        screen.flush();
        std::thread::sleep(POLL);
    }
    screen.finish()
}
