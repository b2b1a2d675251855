//! The registry of skills: it lists them for the model, and loads one for the tool `skill` or for
//! `/name`. Skills come from any `SkillSource`, of which `folders` is one.

mod folders;
mod header;
mod listing;
mod load;

use std::collections::HashSet;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::{Route, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;

use crate::briefing;
pub use folders::SkillFolders;
use load::SkillTool;

type Told = briefing::Told<Skills>;

const TOPIC: &str = "list";

pub struct Skills;

impl Plugin for Skills {
    const ID: &str = "skills";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        add_tool(cx, SkillTool);
        cx.add::<dyn ToolGate>(SkillTool::NAME, Arc::new(Self));
        cx.add::<dyn CommandSource>(Self::ID, Arc::new(Self));
        cx.add(Self::ID, FoldSpec::of::<Told>());
        cx.on::<dyn PreStep>(Order::NORMAL, Arc::new(Self));
        cx.on::<dyn OnRequest>(Order::LATE, Arc::new(Self));
        Ok(())
    }
}

/// Asks every source. The skills keep their order, and no two have one name.
async fn gather(session: &Arc<Session>) -> FoundSkills {
    let (view, mut all, mut names) = (session.view(), FoundSkills::default(), HashSet::new());
    for source in view.all::<dyn SkillSource>() {
        let found = caught(source.value.skills(session))
            .await
            .unwrap_or_default();
        let skills = found.skills.into_iter();
        all.skills
            .extend(skills.filter(|it| names.insert(it.name.clone())));
        all.problems.extend(found.problems);
    }
    for Skill { name, .. } in &all.skills {
        if view.named::<dyn SlashCommand>(name).is_some() {
            all.problems.push(format!(
                "/{name} is a command of belay's, so it does not load the skill `{name}`. Rename the skill."
            ));
        }
    }
    all
}

/// The skills that the model may load in one turn.
struct Catalogue {
    turn: u64,
    skills: Vec<Skill>,
    problems: Vec<String>,
    listing: String,
    hash: String,
}

async fn catalogue(session: &Arc<Session>) -> Arc<Catalogue> {
    let turn = session.state(|state| state.turns);
    let cache = session.local::<Mutex<Option<Arc<Catalogue>>>>();
    let known = cache.lock().clone();
    if let Some(known) = known.filter(|it| it.turn == turn) {
        return known;
    }
    let FoundSkills {
        mut skills,
        problems,
    } = gather(session).await;
    skills.retain(|skill| !skill.user_only);
    let listing = listing::text(&skills);
    let hash = hash(listing.as_bytes());
    let made = Arc::new(Catalogue {
        turn,
        skills,
        problems,
        listing,
        hash,
    });
    cache.lock().insert(made).clone()
}

/// The list, unless the model has it or cannot load what is on it.
async fn news(step: &StepContext) -> Option<String> {
    let session = &step.session;
    if step.view.hides::<dyn Tool>(SkillTool::NAME) {
        return None;
    }
    let now = catalogue(session).await;
    for problem in &now.problems {
        Told::notice(session, problem.clone());
    }
    let hash = (!now.skills.is_empty()).then(|| now.hash.clone());
    let known = match &hash {
        Some(hash) => Told::knows(session, TOPIC, hash),
        None => Told::topics(session, false).is_empty(),
    };
    (!known).then(|| {
        Told::announce(session, &[(TOPIC.into(), hash)].into());
        now.listing.clone()
    })
}

#[async_trait]
impl ToolGate for Skills {
    async fn is_open(&self, step: &StepContext) -> bool {
        !catalogue(&step.session).await.skills.is_empty()
    }
}

#[async_trait]
impl PreStep for Skills {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        news(step).await.map_or(Input::Keep, Input::Add)
    }
}

#[async_trait]
impl OnRequest for Skills {
    async fn prepare(&self, step: &StepContext, _: &Route) -> AgentResult<()> {
        if !Told::topics(&step.session, true).is_empty()
            && let Some(text) = news(step).await
        {
            Told::append(&step.session, text);
        }
        Ok(())
    }
}

#[async_trait]
impl CommandSource for Skills {
    async fn commands(&self, session: &Arc<Session>) -> Vec<(String, Arc<dyn SlashCommand>)> {
        let skills = gather(session).await.skills.into_iter();
        skills
            .map(|it| (it.name.clone(), load::command(it)))
            .collect()
    }
}
