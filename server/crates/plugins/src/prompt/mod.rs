//! The system prompt, and the facts that change, which travel as messages so that the prompt never does.

use std::collections::HashMap;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::{Body, Event, Route, Seq, UserMessage};
use belay_seams::*;
use serde::{Deserialize, Serialize};

use crate::events;

pub struct Prompt;

impl Plugin for Prompt {
    const ID: &str = "prompt";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add_at(
            "identity",
            Order::EARLY,
            Arc::new(PromptSection(include_str!("system.md").into())),
        );
        let root = cx.need::<Workspace>()?.root.clone();
        let place = move |session: &Session| {
            let host = session.view().get::<dyn Host>();
            let os = host.as_ref().map_or(std::env::consts::OS, |host| host.os());
            let own = session.view().get::<Workspace>();
            format!(
                "{} ({os})",
                own.as_ref().map_or(&root, |it| &it.root).display()
            )
        };
        cx.add("Workspace", Fact::new(place));
        cx.add("Date", Fact::new(today));
        cx.add(Self::ID, FoldSpec::of::<Told>());
        cx.on::<dyn PreStep>(Order::EARLY, Arc::new(Prompt));
        cx.on::<dyn OnRequest>(Order::LATE, Arc::new(Prompt));
        Ok(())
    }
}

fn today(session: &Session) -> String {
    let now = jiff::Timestamp::from_millisecond(session.now() as i64).unwrap_or_default();
    now.strftime("%F (UTC)").to_string()
}

/// The value that the model last read for each fact, and where.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    facts: HashMap<String, (Seq, String)>,
    /// A summary may have taken a fact from the model since it was last told any.
    forgot: bool,
}

impl Fold for Told {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::UserMessage(message) if message.source.as_deref() == Some(Prompt::ID) => {
                let facts = message
                    .text
                    .lines()
                    .filter_map(|line| line.split_once(": "));
                self.facts
                    .extend(facts.map(|(name, value)| (name.into(), (event.seq, value.into()))));
                self.forgot = false;
            }
            Body::SurfaceReplace(span) if span.keep.is_none() => {
                self.facts
                    .retain(|_, (at, _)| !(span.from..=span.to).contains(at));
                self.forgot = true;
            }
            _ => {}
        }
    }
}

/// The facts that the model does not know as they are now.
fn news(step: &StepContext) -> Option<String> {
    let mut news = Vec::new();
    for fact in step.view.all::<Fact>() {
        let value = fact.value.0(&step.session).replace(['\n', '\r'], " ");
        let known = |told: &Told| told.facts.get(fact.name).is_some_and(|it| it.1 == value);
        if !value.is_empty() && !step.session.fold(known).unwrap_or(false) {
            news.push(format!("{}: {value}", fact.name));
        }
    }
    (!news.is_empty()).then(|| news.join("\n"))
}

#[async_trait]
impl PreStep for Prompt {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        news(step).map_or(Input::Keep, Input::Add)
    }
}

/// A compaction comes after the pre-step hooks, and its request must not go without the facts.
#[async_trait]
impl OnRequest for Prompt {
    async fn prepare(&self, step: &StepContext, _: &Route) -> AgentResult<()> {
        if step.session.fold(|told: &Told| told.forgot)?
            && let Some(text) = news(step)
        {
            step.session.stage(events::message::<Self>(text));
        }
        Ok(())
    }
}
