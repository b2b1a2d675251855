//! `/handoff`: a new session that begins with a summary of this one, and links back to it.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::*;
use belay_seams::*;
use serde_json::json;

use super::{UNKNOWN_ROOM, Wish, room};
use crate::events::{message, notice, record};

pub struct Handoff;

impl Plugin for Handoff {
    const ID: &str = "handoff";
    const NEEDS: &[&str] = seams![dyn Memory];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add("handoff-wish", FoldSpec::of::<Wish<Self>>());
        cx.on::<dyn Chore>(Order::NORMAL, Arc::new(Self));
        cx.add::<dyn SlashCommand>("handoff", Arc::new(Self));
        Ok(())
    }
}

#[async_trait]
impl SlashCommand for Handoff {
    fn description(&self) -> &str {
        "Go on in a new session that starts from a summary; an argument says what it is for"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, goal: &str) -> AgentResult<Outcome> {
        let refusal = agent.session().state(|state| match state.turn {
            Some(_) => Some("a turn is running; wait for it or cancel it, then hand off"),
            None if state.wants_turn() => {
                Some("messages are queued; send or drop them, then hand off")
            }
            None if state.surface.entries().is_empty() => {
                Some("this session has no messages to hand off")
            }
            None => None,
        });
        if let Some(refusal) = refusal {
            return Err(AgentError::Invalid(refusal.into()));
        }
        let (_, mut events) = agent.session().subscribe();
        Wish::<Self>::make(&**agent, goal);
        let mut outcome = Outcome::Done;
        while let Some(event) = events.recv().await {
            match &event.body {
                Body::PluginRecord(record) if record.plugin == Self::ID => {
                    if let Some(id) = record.value["to"].as_str() {
                        outcome = Outcome::Switch(SessionId(id.into()));
                    }
                }
                // The turn's end has told the user if it failed.
                Body::TurnEnd(_) => break,
                _ => {}
            }
        }
        Ok(outcome)
    }
}

#[async_trait]
impl Chore for Handoff {
    fn due(&self, session: &Session) -> bool {
        Wish::<Self>::waits(session)
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        let focus = &Wish::<Self>::take(&cx.session).unwrap_or_default();
        let mut state = cx.session.state(Clone::clone);
        let route = &cx.view.get::<dyn Model>()?.route(&state)?;
        let room = room(cx, route)?.unwrap_or(UNKNOWN_ROOM);
        let recall = Recall {
            route,
            to: state.surface.entries().last().map_or(0, |it| it.event.seq),
            room,
            focus,
        };
        let Some((answer, summary)) = cx.view.get::<dyn Memory>()?.summarise(cx, recall).await?
        else {
            return Ok(());
        };
        let new = cx.view.get::<dyn Agents>()?.create(state.preset).await?;
        let (from, to) = (cx.session.id(), new.session().id());
        // It names an event of this log, and would hold back the images of the new one.
        state.settings.remove(belay_session::PLAIN_UNTIL);
        // The mode above all: a read-only session must not go on as one that writes.
        for (key, value) in state.settings {
            new.session().stage(SessionSet { key, value });
        }
        for plugin in cx.view.all::<dyn Handover>() {
            if let Some(draft) = plugin.value.hand_over(&cx.session) {
                new.session().stage(draft);
            }
        }
        new.session()
            .stage(record::<Self>(json!({"from": from, "summary": answer})));
        new.session().stage(notice::<Self>(format!(
            "This goes on from session {from}.\n\n{summary}"
        )));
        let mut text = format!("This conversation goes on from session {from}.\n\n{summary}");
        if !focus.is_empty() {
            text += &format!("\n\nThe user says what this session is for: {focus}");
        }
        new.session().stage(message::<Self>(text));
        new.session().sync().await?;
        cx.session.stage(record::<Self>(json!({"to": to})));
        cx.session
            .stage(notice::<Self>(format!("Handed off to session {to}.")));
        Ok(())
    }
}
