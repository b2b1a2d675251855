//! The `belay` command: it parses the arguments, builds the plugin tree and hands over to a front.

mod acp;
mod args;
mod compare;
mod config;
mod demo;
mod doctor;
mod exit;
mod export;
mod inspect;
mod layers;
mod manual;
mod models;
mod page;
mod plugin;
mod profile;
mod reference;
mod reload;
mod render;
mod replay;
mod revert;
mod rules;
mod run;
mod sessions;
mod setup;
mod stdio;
mod trust;

use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::Scope;
use clap::CommandFactory;

use args::{Args, Command};
use profile::Profile;

fn main() -> ExitCode {
    let args = Args::read();
    start_logging();
    exit::guard(|| dispatch(args))
}

fn dispatch(args: Args) -> Result<ExitCode> {
    if args.stdio {
        return match args.command {
            Some(_) => Err(exit::usage("--stdio takes no subcommand")),
            None => stdio::serve(args.options),
        };
    }
    let options = &args.options;
    let Some(command) = args.command else {
        eprint!("{}", Args::command().render_help());
        return Ok(exit::USAGE.into());
    };
    let headless = Profile::Headless;
    let workspace = || profile::workspace(profile::workspace_root(options.directory.as_deref())?);
    match command {
        Command::Worker => Ok(belay_plugins::subprocess::worker::main(|| {
            belay_plugins::remote::serve(|root| {
                profile::workspace(root).map_err(|it| it.to_string())
            })
        })),
        Command::Run(run) => with_tree(options, headless, async |scope| {
            run::run(scope, run, options).await
        }),
        Command::Acp => acp::serve(options.clone()),
        Command::Setup(setup) => block_on(setup::setup(setup)),
        Command::Demo => block_on(demo::demo()),
        Command::DemoAgent(run) => with_tree(options, Profile::Demo, async |scope| {
            run::run(scope, run, options).await
        }),
        Command::Sessions { json } => with_tree(options, headless, async |scope| {
            inspect::sessions(&scope.view(), json)
        }),
        Command::Log {
            session,
            json,
            follow,
        } => with_tree(options, headless, async |scope| match follow {
            true => sessions::follow(&scope.view(), &session, json),
            false => inspect::log(&scope.view(), &session, json),
        }),
        Command::Fork { session, at, model } => with_tree(options, headless, async |scope| {
            sessions::fork(scope, &session, at, model, options)
        }),
        Command::Diff { a, b } => with_tree(options, headless, async |scope| {
            compare::compare(&scope.view(), &a, &b)
        }),
        Command::Delete { sessions } => with_tree(options, headless, async |scope| {
            sessions::delete(&scope.view(), &sessions)
        }),
        Command::Archive => with_tree(options, headless, async |scope| {
            sessions::archive(&scope.view())
        }),
        Command::Request {
            session,
            step,
            side,
        } => with_tree(options, headless, async |scope| match side {
            Some(number) => inspect::side_request(&scope.view(), &session, number),
            None => inspect::request(&scope.view(), &session, step.unwrap_or(0)),
        }),
        Command::Search { words, limit, json } => with_tree(options, headless, async |scope| {
            inspect::search(&scope.view(), &words.join(" "), limit, json)
        }),
        Command::Revert(args) => with_tree(options, headless, async |scope| {
            revert::revert(&scope.view(), args).await
        }),
        Command::Export(args) => with_tree(options, headless, async |scope| {
            export::export(&scope.view(), &args)
        }),
        Command::Replay(args) => block_on(replay::replay(args, options)),
        Command::Import { file } => with_tree(options, headless, async |scope| {
            export::import(&scope.view(), &file)
        }),
        Command::Models { json } => with_tree(options, headless, async |scope| {
            models::models(&scope.view(), json)
        }),
        Command::Rules { remove } => with_tree(options, headless, async |scope| {
            rules::rules(&scope.view(), remove.as_deref())
        }),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::pages(&folder),
        Command::Plugin { action } => plugin::plugin(action, &workspace()?),
        Command::Trust { revoke: true } => trust::revoke(&workspace()?),
        Command::Trust { revoke: false } => block_on(trust::trust(workspace()?, options)),
        Command::Doctor { json, online } => {
            block_on(doctor::doctor(workspace()?, options, json, online))
        }
        Command::Config {
            reference: true, ..
        } => reference::print(workspace()?, options),
        Command::Config { json, .. } => with_tree(options, headless, async |scope| {
            config::show(scope, options.preset.as_deref(), json)
        }),
    }
}

/// Runs `work` with the workspace's tree mounted.
fn with_tree(
    options: &args::Options,
    profile: Profile,
    work: impl AsyncFnOnce(&Scope) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let root = profile::workspace_root(options.directory.as_deref())?;
    block_on(async {
        let scope = profile::load(root, profile, options)?;
        let status = work(&scope).await;
        scope.clear().await;
        status
    })
}

/// One thread is enough for one session, and starts fastest.
fn block_on(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(work);
    // A name lookup that a cancelled request left behind must not hold up the exit.
    runtime.shutdown_background();
    status
}

/// `BELAY_LOG` names a level, such as `debug`.
fn start_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    let level = std::env::var("BELAY_LOG").ok().filter(|l| !l.is_empty());
    let level = level.and_then(|level| level.parse().ok());
    // The MCP plugin reports these errors itself, and with keys masked.
    let rmcp = level.map_or(LevelFilter::OFF, LevelFilter::from_level);
    let targets = Targets::new().with_default(LevelFilter::TRACE);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level.unwrap_or(tracing::Level::ERROR))
        .finish()
        .with(targets.with_target("rmcp", rmcp))
        .init();
}
