//! `belay run`: puts a prompt in the inbox, and shows the events until the agent is idle.

mod approval;
mod follow;

use std::io::{self, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use belay_kernel::Scope;
use belay_plugins::{goals, workflows};
use belay_protocol::{InboxKind, SessionSet, UserMessage};
use belay_seams::{Agent, Agents, Model, Preset, Session, Show, SlashCommand, Store, submit};
use belay_session::State;

use crate::args::{Options, Run};
use crate::exit::usage;
use crate::layers::given_texts;
use crate::render::text;
use follow::Follower;

/// More than any model's window holds.
const PROMPT_LIMIT: u64 = 16 << 20;

pub async fn run(scope: &Scope, args: Run, options: &Options) -> Result<ExitCode> {
    let prompt = prompt(&args)?;
    let agents = scope.view().get::<dyn Agents>()?;
    let status = async {
        let agent = open(
            scope,
            &*agents,
            args.resume.as_deref(),
            options.preset.clone(),
        )
        .await?;
        let follower = Follower::new(&*agent, &args)?;
        override_settings(scope, agent.session(), options)?;
        let status = follower.follow(start(&agent, &args, prompt)).await;
        name_jobs(agent.session());
        status
    }
    .await;
    agents.shutdown().await;
    if status.as_ref().is_ok_and(|it| *it == ExitCode::SUCCESS) {
        crate::sessions::archive_briefly(&scope.view());
    }
    status
}

async fn start(agent: &Arc<dyn Agent>, args: &Run, prompt: Option<String>) -> Result<Option<Show>> {
    let say = |text| {
        let message = UserMessage {
            text,
            ..UserMessage::default()
        };
        submit(agent, InboxKind::FollowUp, message)
    };
    if args.plan {
        say("/plan".into()).await?;
    }
    if let Some(goal) = &args.goal {
        goals::set(agent.session(), goal, args.check.as_deref())?;
    }
    let resume = || workflows::broke_off(agent.session()).then(|| workflows::RESUME.into());
    match prompt.or_else(resume) {
        Some(text) => Ok(say(text).await?),
        None => {
            agent.wake();
            Ok(None)
        }
    }
}

/// Says which jobs and subagents are about to end with the session: those that their commands offer to end.
fn name_jobs(session: &Session) {
    let commands = ["jobs", "subagents"].map(|it| session.view().named::<dyn SlashCommand>(it));
    for job in commands
        .iter()
        .flatten()
        .flat_map(|jobs| jobs.choices(session))
    {
        let name = text::line(&job.detail);
        writeln!(io::stderr(), "Ending {name} with this run.").ok();
    }
}

async fn open(
    scope: &Scope,
    agents: &dyn Agents,
    resume: Option<&str>,
    preset: Option<String>,
) -> Result<Arc<dyn Agent>> {
    let model = scope.view().get::<dyn Model>()?;
    // A preset or a session may name a model where the config names none.
    let check = |state: &State| {
        model
            .route(&State::default())
            .or_else(|_| model.route(state))
    };
    let Some(name) = resume else {
        let mut state = State::default();
        if let Some(name) = &preset {
            state.settings = Preset::named(&scope.view(), name)?.settings.clone();
        }
        // Asked first, so that a missing setting leaves no empty session behind.
        check(&state)?;
        return Ok(agents.create(preset).await?);
    };
    let id = scope.view().get::<dyn Store>()?.resolve(name)?;
    let agent = agents.open(&id).await?;
    agent.session().state(check)?;
    if preset.is_some() && agent.session().state(|state| state.preset != preset) {
        let why = format!("session {id} keeps the preset that it began with; leave out --preset");
        return Err(usage(why));
    }
    Ok(agent)
}

/// What `--set` says wins over what a resumed session chose earlier, such as its mode.
fn override_settings(scope: &Scope, session: &Session, options: &Options) -> Result<()> {
    if options.set.is_empty() || session.state(|state| state.settings.is_empty()) {
        return Ok(());
    }
    for (key, value) in given_texts(scope)? {
        if session.state(|state| state.settings.contains_key(&key)) {
            session.append(SessionSet { key, value })?;
        }
    }
    Ok(())
}

/// The prompt, which only a resumed session can do without.
fn prompt(args: &Run) -> Result<Option<String>> {
    for (flag, text) in [("--goal", &args.goal), ("--check", &args.check)] {
        if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
            return Err(usage(format!(
                "{flag} is empty; give a text, or leave it out"
            )));
        }
    }
    let text = match args.prompt.as_deref().or(args.goal.as_deref()) {
        Some("-") => read_stdin()?,
        None if !io::stdin().is_terminal() => read_stdin()?,
        given => given.unwrap_or_default().to_owned(),
    };
    match text.trim().is_empty() {
        false => Ok(Some(text)),
        true if args.resume.is_some() && args.prompt.is_none() => Ok(None),
        true => Err(usage(
            "the prompt is empty; give one, as in: belay run \"fix the failing test\"",
        )),
    }
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(PROMPT_LIMIT + 1).read_to_end(&mut bytes);
    read.map_err(|error| usage(format!("cannot read the prompt from stdin: {error}")))?;
    if bytes.len() as u64 > PROMPT_LIMIT {
        return Err(usage(
            "the prompt on stdin is over 16 MiB; save it in a file, and name that in the prompt",
        ));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(usage("the prompt on stdin is not UTF-8; convert it first")),
    }
}
