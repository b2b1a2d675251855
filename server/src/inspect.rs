//! `belay sessions`, `log`, `request` and `search`. They only read, so they work on a session that is running.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use belay_kernel::View;
use belay_protocol::Body;
use belay_seams::{History, Store, as_logged, dialect, step_request};
use belay_session::{RequestBody, State, side_body, side_header};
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
        let size = indicatif::DecimalBytes(session.size);
        let mut facts = Vec::from_iter(session.usage.clone());
        facts.extend(session.base.as_ref().map(|base| format!("fork of {base}")));
        facts.extend(session.archived.then(|| "archived".into()));
        let facts = String::from_iter(facts.iter().flat_map(|fact| [" · ", fact]));
        screen.line(&[
            (style::ACCENT, &session.id.0),
            (style::DIM, &format!("  {}  ", minute(session.updated)?)),
            (style::PLAIN, &text::shorten(&session.title, 80)),
            (style::DIM, &format!("{facts} · {size}")),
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
    let id = view.get::<dyn Store>()?.resolve(session)?;
    print_request(&step_request(view, &id, step)?)
}

pub fn side_request(view: &View, session: &str, number: u64) -> Result<ExitCode> {
    let store = view.get::<dyn Store>()?;
    let id = store.resolve(session)?;
    let (mut state, mut count, mut found) = (State::default(), 0, None);
    store.scan(&id, 0, &mut |event| {
        if let Body::SideRequest(request) = &event.body {
            count += 1;
            found = (count == number).then(|| request.clone());
        }
        state.apply(&Arc::new(event));
        found.is_none()
    })?;
    let Some(request) = found else {
        return Err(usage(format!(
            "session {id} has no side request {number}; it has made {count}"
        )));
    };
    let header = side_header(&state, &request.route, request.context);
    let encoder = dialect(view, &request.route.api)?.encoder(&header, store);
    let body = side_body(&state, request.context, &request.text, encoder);
    print_request(&as_logged(
        &format!("side request {number}"),
        body,
        &request.body,
    )?)
}

pub fn search(view: &View, words: &str, limit: u16, json: bool) -> Result<ExitCode> {
    let hits = view.get::<dyn History>()?.search(words, limit.into())?;
    let mut screen = Screen::stdout();
    for hit in &hits {
        if json {
            screen.json(hit);
            continue;
        }
        screen.line(&[
            (style::ACCENT, &format!("{}:{}", hit.session, hit.seq)),
            (
                style::DIM,
                &format!("  {}  {:<9}  ", minute(hit.time)?, hit.role),
            ),
            (style::PLAIN, &hit.excerpt),
        ]);
    }
    if hits.is_empty() && !json {
        writeln!(
            io::stderr(),
            "No message in this workspace's sessions has all of these words."
        )?;
    }
    screen.finish()
}

/// A time of the log, in the user's zone.
fn minute(time: u64) -> Result<String> {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
    let time = ZONE.to_datetime(Timestamp::from_millisecond(time as i64)?);
    Ok(time.strftime("%F %R").to_string())
}

fn print_request(body: &RequestBody) -> Result<ExitCode> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        stdout.write_all(text::json(&String::from_utf8_lossy(&body.to_vec())).as_bytes())?;
    } else {
        body.pieces.iter().try_for_each(|it| stdout.write_all(it))?;
    }
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}
