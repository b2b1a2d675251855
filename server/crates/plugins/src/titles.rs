//! `/title`, and titles that the model writes. Without either, a session goes by its first message.

use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Finish, SessionSet, SideContext};
use belay_seams::*;
use belay_session::TITLE_KEY;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Has the model name a session at the end of its first turn, with one more short request.
    ask_model: bool,
}

pub struct Titles;

impl Plugin for Titles {
    const ID: &str = "titles";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.add::<dyn SlashCommand>("title", Arc::new(Titles));
        if config.ask_model {
            cx.on::<dyn TurnStopping>(Order::LATE, Arc::new(Titles));
        }
        Ok(())
    }
}

const ASK: &str = "Name the task of this conversation in at most eight words, in the user's \
    language. Reply with that name alone.";
/// How much of the conversation the model is shown.
const BYTES: u64 = 4000;

fn set(title: &str) -> Draft {
    let (key, value) = (TITLE_KEY.into(), title.into());
    SessionSet { key, value }.into()
}

#[async_trait]
impl SlashCommand for Titles {
    fn description(&self) -> &str {
        "Name this session"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        if argument.contains('\n') {
            let why = "a title is one line; send /title and that line, on their own";
            return Err(AgentError::Invalid(why.into()));
        }
        if !argument.is_empty() {
            session.stage(set(argument));
        }
        Ok(Outcome::Say(session.state(|state| match &*state.title {
            "" => "This session has no title; set one with /title TEXT".into(),
            title => format!("Title: {title}"),
        })))
    }
}

#[async_trait]
impl TurnStopping for Titles {
    /// If the request fails, the log says so and the first message stays the title.
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        let (route, to) = step.session.state(|state| {
            let due = state.turns == 1 && !state.settings.contains_key(TITLE_KEY);
            let (_, header) = state.header.as_ref().filter(|_| due)?;
            Some((header.route.clone(), state.last_seq))
        })?;
        let context = SideContext::Transcript { to, bytes: BYTES };
        let (_, answer) = side_request(step, "title", &route, context, ASK)
            .await
            .ok()?;
        let answer = answer.ok().filter(|it| it.finish == Finish::Stop)?;
        let mut lines = answer.text.lines();
        let title = lines.find_map(|line| {
            let markup = |c: char| c.is_whitespace() || "#*\"“”".contains(c);
            Some(line.trim_matches(markup)).filter(|line| !line.is_empty())
        })?;
        // The user may have set one meanwhile.
        step.session
            .stage_with(|state| (!state.settings.contains_key(TITLE_KEY)).then(|| set(title)));
        None
    }
}
