//! The mode and the model, as the client's pickers. They stand for `/mode`, `/plan` and `/model`.

use std::sync::Arc;

use agent_client_protocol::Result;
use belay_protocol::Choice;
use belay_seams::{Agent, Session, SlashCommand, find_command, read_only_by};

use crate::{acp, failed, invalid};

pub const MODE: &str = "mode";
const MODEL: &str = "model";
const PLAN: &str = "plan";

fn is_planning(session: &Session) -> bool {
    read_only_by(session).is_some_and(|by| by == PLAN)
}

/// The current value and all choices, if the command is there.
fn choices(session: &Session, name: &str) -> Option<(String, Vec<Choice>)> {
    let view = session.view();
    let mut choices = view.named::<dyn SlashCommand>(name)?.choices(session);
    if name == MODE && view.named::<dyn SlashCommand>(PLAN).is_some() {
        choices.push(Choice {
            value: PLAN.into(),
            detail: "nothing is changed until you accept a plan".into(),
            current: is_planning(session),
        });
    }
    let current = choices.iter().rfind(|it| it.current)?.value.clone();
    Some((current, choices))
}

pub fn modes(session: &Session) -> Option<acp::SessionModeState> {
    let (current, choices) = choices(session, MODE)?;
    let mode =
        |it: Choice| acp::SessionMode::new(it.value.clone(), it.value).description(it.detail);
    let modes = choices.into_iter().map(mode).collect();
    Some(acp::SessionModeState::new(current, modes))
}

/// A client that knows these ignores `modes`, so the mode is one of them too.
pub fn options(session: &Session) -> Vec<acp::SessionConfigOption> {
    let option = |(id, name, category): (&'static str, &str, acp::SessionConfigOptionCategory)| {
        let (current, choices) = choices(session, id)?;
        let values = Vec::from_iter(choices.into_iter().map(|it| {
            acp::SessionConfigSelectOption::new(it.value.clone(), it.value).description(it.detail)
        }));
        Some(acp::SessionConfigOption::select(id, name, current, values).category(category))
    };
    let all = [
        (MODE, "Mode", acp::SessionConfigOptionCategory::Mode),
        (MODEL, "Model", acp::SessionConfigOptionCategory::Model),
    ];
    all.into_iter().filter_map(option).collect()
}

pub async fn set(agent: &Arc<dyn Agent>, option: &str, value: &str) -> Result<()> {
    match (option, value) {
        (_, "") => return Err(invalid("the value is empty")),
        (MODE, PLAN) => run(agent, PLAN, "").await?,
        (MODE, _) => {
            run(agent, MODE, value).await?;
            if is_planning(agent.session()) {
                run(agent, PLAN, "off").await?;
            }
        }
        (MODEL, _) => run(agent, MODEL, value).await?,
        _ => {
            let why = format!("there is no option `{option}`; choose from: {MODE}, {MODEL}");
            return Err(invalid(why));
        }
    }
    agent.session().commit().map_err(failed)
}

/// What the command would say is left out, as the picker shows it.
async fn run(agent: &Arc<dyn Agent>, name: &str, argument: &str) -> Result<()> {
    let found = find_command(agent.session(), name).await;
    let (_, command) = found.ok_or_else(|| invalid(format!("/{name} is turned off")))?;
    command
        .run(agent, argument)
        .await
        .map(drop)
        .map_err(invalid)
}
