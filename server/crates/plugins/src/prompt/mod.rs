//! The system prompt, and the facts that change, which travel as messages so that the prompt never does.

use std::collections::HashMap;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::{Body, Event, UserMessage};
use belay_seams::*;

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
        let place = format!(
            "{} ({})",
            cx.need::<Workspace>()?.root.display(),
            std::env::consts::OS
        );
        cx.add("Workspace", Fact::new(move |_| place.clone()));
        cx.add("Date", Fact::new(today));
        cx.add(Self::ID, FoldSpec::of::<Told>());
        cx.on::<dyn PreStep>(Order::EARLY, Arc::new(Prompt));
        Ok(())
    }
}

fn today(session: &Session) -> String {
    let now = jiff::Timestamp::from_millisecond(session.now() as i64).unwrap_or_default();
    now.strftime("%F (UTC)").to_string()
}

/// The value that the model last read for each fact.
#[derive(Default)]
struct Told(HashMap<String, String>);

impl Fold for Told {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::UserMessage(message) if message.source.as_deref() == Some(Prompt::ID) => {
                let facts = message
                    .text
                    .lines()
                    .filter_map(|line| line.split_once(": "));
                self.0
                    .extend(facts.map(|(name, value)| (name.into(), value.into())));
            }
            Body::SurfaceReplace(_) => self.0.clear(),
            _ => {}
        }
    }
}

#[async_trait]
impl PreStep for Prompt {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        let mut news = Vec::new();
        for fact in step.view.all::<Fact>() {
            let value = fact.value.0(&step.session).replace(['\n', '\r'], " ");
            let known = step
                .session
                .fold(|told: &Told| told.0.get(fact.name) == Some(&value));
            if !known.unwrap_or(false) {
                news.push(format!("{}: {value}", fact.name));
            }
        }
        if news.is_empty() {
            Input::Keep
        } else {
            Input::Add(news.join("\n"))
        }
    }
}
