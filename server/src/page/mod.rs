//! `belay export --html`: a session as one page that needs no network.
//!
//! The page's code is `editors/vscode/src/page`. This fills its bundle with the events, and with
//! what the model saw, so that the page needs no copy of the surface's rules.

mod seen;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use belay_plugins::export::Export;
use belay_protocol::{Event, Seq, SessionId, Total};
use belay_session::State;
use serde::Serialize;

use seen::{History, Seen};

const TEMPLATE: &str = include_str!("template.generated.html");

/// `Data` in the page's `log.ts`.
#[derive(Serialize)]
struct Data<'a> {
    id: &'a SessionId,
    title: &'a str,
    total: Total,
    events: Vec<&'a Event>,
    seen: Vec<Seen>,
    diffs: BTreeMap<Seq, String>,
}

/// `export` has been masked.
pub fn render(id: &SessionId, export: Export) -> Result<String> {
    let diffs = writes::diffs(&export);
    let events: Vec<_> = export.events.into_iter().map(Arc::new).collect();
    let (mut state, mut history) = (State::default(), History::default());
    for event in &events {
        state.apply(event);
        history.follow(&state.surface, event.seq);
    }
    let data = serde_json::to_string(&Data {
        id,
        title: &state.title,
        total: state.totals.session,
        events: events.iter().map(Arc::as_ref).collect(),
        seen: history.all,
        diffs,
    })?;
    let (head, tail) = TEMPLATE
        .split_once("{{session}}")
        .context("the page's template has no place for the session")?;
    // Only `<` can end a script element, or change how the rest of it is parsed.
    Ok([head, &data.replace('<', "\\u003c"), tail].concat())
}
