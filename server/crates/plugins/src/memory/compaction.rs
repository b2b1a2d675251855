//! Makes room in the model's window: ahead of its end, after an overflow, and on `/compact`.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::*;
use belay_seams::*;
use belay_session::Entry;
use serde::{Deserialize, Serialize};

use super::{UNKNOWN_ROOM, Wish, cut, room};
use crate::events::notice;

/// Each overflow takes at least half of the messages away, so few can follow each other.
const OVERFLOWS: u32 = 8;

pub struct Compaction;

impl Plugin for Compaction {
    const ID: &str = "compaction";
    const NEEDS: &[&str] = seams![dyn Memory];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add("compaction-wish", FoldSpec::of::<Wish<Self>>());
        cx.add(Self::ID, FoldSpec::of::<Overflows>());
        cx.on::<dyn OnRequest>(Order::NORMAL, Arc::new(Self));
        cx.on::<dyn RequestError>(Order::EARLY, Arc::new(Self));
        cx.on::<dyn Chore>(Order::NORMAL, Arc::new(Self));
        cx.add::<dyn SlashCommand>("compact", Arc::new(Self));
        Ok(())
    }
}

/// Those of the current step.
#[derive(Default, Serialize, Deserialize)]
struct Overflows {
    count: u32,
    /// What the provider said, if the last attempt was one.
    last: Option<String>,
}

impl Fold for Overflows {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::RequestFailed(failed) if failed.kind == FailureKind::Overflow => {
                self.count += 1;
                self.last = Some(failed.message.clone());
            }
            Body::RequestStart(_) => self.last = None,
            Body::StepEnd(_) => *self = Self::default(),
            _ => {}
        }
    }
}

/// The work is left to `prepare`, which runs before the next attempt and can say why it failed.
#[async_trait]
impl RequestError for Compaction {
    async fn retry(
        &self,
        cx: &StepContext,
        error: &ModelError,
        _: u32,
    ) -> Option<(Duration, Reason)> {
        if error.kind != FailureKind::Overflow {
            return None;
        }
        let has_past = cx.session.state(|state| {
            let entries = state.surface.entries();
            entries.iter().any(Entry::is_result) || is_past(&entries[..cut::last_word(entries)])
        });
        let count = cx
            .session
            .fold(|overflows: &Overflows| overflows.count)
            .ok()?;
        (has_past && count <= OVERFLOWS)
            .then(|| (Duration::ZERO, "making room in the context".into()))
    }
}

#[async_trait]
impl OnRequest for Compaction {
    async fn prepare(&self, cx: &StepContext, route: &Route) -> AgentResult<()> {
        let size = || cx.session.state(|state| state.surface.size());
        let (known, before) = (room(cx, route)?, size());
        let overflow = cx
            .session
            .fold(|overflows: &Overflows| overflows.last.clone())?;
        let room = match overflow {
            Some(_) => Some(known.unwrap_or(u64::MAX).min(before * 2 / 3)),
            None => known,
        };
        if let Some(room) = room {
            cx.session
                .stage_with(|state| cut::cap(state.surface.entries(), room).map(Draft::from));
        }
        if let Some(focus) = Wish::<Self>::take(&cx.session) {
            on_demand(cx, route, room, &focus).await?;
        }
        if let Some(room) = room.filter(|&room| size() > room) {
            refuse_oversized(cx, route)?;
            make_room(cx, route, room).await?;
        }
        match overflow {
            Some(message) if size() >= before && !cx.cancel.is_cancelled() => Err(
                AgentError::Invalid(format!("{message} (compaction could make no more room)")),
            ),
            _ => Ok(()),
        }
    }
}

/// No summary helps a message that is larger than the window, so none is paid for.
fn refuse_oversized(cx: &StepContext, route: &Route) -> AgentResult<()> {
    let tokens = cx.session.state(|state| {
        let entries = state.surface.entries();
        let latest = cut::size(&entries[cut::last_word(entries)..]);
        state.scale.tokens(state.scale.header() + latest)
    });
    match cx.view.get::<dyn Model>()?.info(route).context_window {
        Some(window) if tokens > window => Err(AgentError::Invalid(format!(
            "the latest message takes about {tokens} tokens with the prompt, and the window of {} \
             has {window}; send a shorter one, and name long text as a file for the model to read",
            route.model
        ))),
        _ => Ok(()),
    }
}

/// Pruning is done only if it is enough. Ahead of a summary it would cost that request its cached
/// prefix, and hide from it what it should report.
async fn make_room(cx: &StepContext, route: &Route, room: u64) -> AgentResult<()> {
    let (size, old) = cx.session.state(|state| {
        let entries = state.surface.entries();
        (
            state.surface.size(),
            entries[..cut::tail(entries, room, room / 4)].to_vec(),
        )
    });
    match cut::prune(&old) {
        Some((span, saved)) if size - saved <= room * 2 / 3 => _ = cx.session.append(span)?,
        _ if is_past(&old) || cut::size(&old) > room / 2 => {
            summarise(cx, route, room, &old, "").await?
        }
        _ => {}
    }
    Ok(())
}

async fn on_demand(
    cx: &StepContext,
    route: &Route,
    room: Option<u64>,
    focus: &str,
) -> AgentResult<()> {
    let room = room.unwrap_or(UNKNOWN_ROOM);
    let old = cx.session.state(|state| {
        let entries = state.surface.entries();
        entries[..cut::tail(entries, room, 0)].to_vec()
    });
    if is_past(&old) {
        return summarise(cx, route, room, &old, focus).await;
    }
    let nothing = "There is nothing to compact: the latest exchange always stays.";
    cx.session.append(notice::<Compaction>(nothing))?;
    Ok(())
}

/// Whether the entries hold more than a summary and facts.
fn is_past(entries: &[Entry]) -> bool {
    entries.iter().any(cut::is_talk)
}

/// Until its one event is logged nothing has changed, so a cancel or a crash loses nothing.
async fn summarise(
    cx: &StepContext,
    route: &Route,
    room: u64,
    old: &[Entry],
    focus: &str,
) -> AgentResult<()> {
    let (from, to) = (old[0].at, old[old.len() - 1].at);
    let recall = Recall {
        route,
        to,
        room,
        focus,
    };
    if let Some((answer, summary)) = cx.view.get::<dyn Memory>()?.summarise(cx, recall).await? {
        let text =
            format!("This stands in for the earlier part of this conversation.\n\n{summary}");
        let span = SurfaceReplace {
            from,
            to,
            text,
            keep: None,
        };
        cx.session.append(Draft::under(answer, span))?;
    }
    Ok(())
}

#[async_trait]
impl SlashCommand for Compaction {
    fn description(&self) -> &str {
        "Summarise earlier messages to make room; an argument says what to keep"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, focus: &str) -> AgentResult<Outcome> {
        let running = agent.session().state(|state| state.turn.is_some());
        Wish::<Self>::make(&**agent, focus);
        Ok(match running {
            true => Outcome::Say("The summary follows this step.".into()),
            false => Outcome::Done,
        })
    }
}

/// For a `/compact` that no step has taken up.
#[async_trait]
impl Chore for Compaction {
    fn due(&self, session: &Session) -> bool {
        Wish::<Self>::waits(session)
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        let focus = Wish::<Self>::take(&cx.session).unwrap_or_default();
        let model = cx.view.get::<dyn Model>()?;
        let route = cx.session.state(|state| model.route(state))?;
        on_demand(cx, &route, room(cx, &route)?, &focus).await
    }
}
