//! `belay sessions`, `log` and `request`. They only read, so they work on a session that is running.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use belay_kernel::View;
use belay_protocol::Body;
use belay_seams::{Store, request_body};
use belay_session::{RequestCache, State};
use jiff::{Timestamp, tz::TimeZone};

use crate::exit::usage;
use crate::render::{Screen, Transcript, style, text};

pub fn sessions(view: &View, json: bool) -> Result<ExitCode> {
    let sessions = view.get::<dyn Store>()?.list()?;
    let mut screen = Screen::stdout();
    for session in &sessions {
        if json {
            screen.json(session);
            continue;
        }
        let used = Timestamp::from_millisecond(session.updated as i64)?;
        let used = used.to_zoned(TimeZone::system());
        let usage = session.usage.as_ref().map(|usage| format!(" · {usage}"));
        screen.line(&[
            (style::ACCENT, &session.id.0),
            (style::DIM, &used.strftime("  %F %R  ").to_string()),
            (style::PLAIN, &text::shorten(&session.title, 80)),
            (style::DIM, &usage.unwrap_or_default()),
        ]);
    }
    if sessions.is_empty() && !json {
        let hint = "This workspace has no sessions yet; `belay run PROMPT` starts one.";
        writeln!(io::stderr(), "{hint}")?;
    }
    screen.finish()
}

pub fn log(view: &View, session: &str, json: bool) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    let mut screen = Screen::stdout();
    let mut transcript = Transcript::recorded();
    store.scan(&store.resolve(session)?, 0, &mut |event| {
        match json {
            true => screen.json(&event),
            false => transcript.show(&event, &mut screen),
        }
        !screen.is_closed()
    })?;
    transcript.end_answer(&mut screen);
    screen.finish()
}

pub fn request(view: &View, session: &str, step: u64) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    let id = store.resolve(session)?;
    let mut state = State::default();
    // A retry may follow a compaction, so each attempt has a state of its own. The last one counts.
    let mut attempt = None;
    store.scan(&id, 0, &mut |event| {
        if let Body::RequestStart(start) = &event.body
            && state.steps == step
        {
            attempt = Some((state.clone(), start.clone()));
        }
        state.apply(&Arc::new(event));
        step == 0 || state.steps <= step
    })?;
    let Some((state, logged)) = attempt else {
        return Err(usage(match state.steps {
            0 => format!("session {id} has no steps yet"),
            steps if (1..=steps).contains(&step) => format!("step {step} sent no request"),
            steps => format!("session {id} has steps 1 to {steps}, and no step {step}"),
        }));
    };
    let body = request_body(view, &state, &mut RequestCache::default())?;
    if body.start.hash != logged.hash {
        bail!(
            "step {step}'s request cannot be rebuilt: encoder {} sent {} bytes with hash {}, and \
             encoder {} now gives {}; use the version of belay that ran the session",
            logged.encoder,
            logged.bytes,
            logged.hash,
            body.start.encoder,
            body.start.hash,
        );
    }
    let (mut stdout, bytes) = (io::stdout().lock(), body.to_vec());
    match stdout.is_terminal() {
        true => stdout.write_all(text::json(&String::from_utf8_lossy(&bytes)).as_bytes())?,
        false => stdout.write_all(&bytes)?,
    }
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}
