//! `belay doctor`: what works here. Plugins examine their own parts; this adds the config and the machine.

use std::process::ExitCode;

use anyhow::Result;
use belay_kernel::{Config, Scope};
use belay_seams::{Checkup, Finding, Health, Workspace};
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use crate::args::Options;
use crate::exit;
use crate::layers;
use crate::profile::{self, Profile};
use crate::reload::Sources;
use crate::render::{Screen, style};

/// Below this, parallel searches and commands can run out.
const ENOUGH_FILES: u64 = 256;

pub async fn doctor(
    workspace: Workspace,
    options: &Options,
    json: bool,
    online: bool,
) -> Result<ExitCode> {
    let (scope, config) = tree(workspace, options)?;
    // Without the user's settings, the endpoint might not be the one that they meant.
    let online = online && config.health == Health::Ok;
    let mut findings = vec![("config".to_owned(), config)];
    let view = scope.view();
    for checkup in view.all::<dyn Checkup>() {
        findings.push((
            checkup.name.into(),
            checkup.value.examine(&view, online).await,
        ));
    }
    drop(view);
    scope.clear().await;
    findings.push(("open files".into(), open_files()));
    findings.push(("programs".into(), programs()));

    let broken = findings.iter().any(|(_, it)| it.health == Health::Broken);
    let mut screen = Screen::stdout();
    if json {
        let checks = findings
            .iter()
            .map(|(name, it)| json!({"name": name, "status": it.health, "text": it.text}));
        screen.json(&json!({"ok": !broken, "checks": Vec::from_iter(checks)}));
    } else {
        for (name, Finding { health, text }) in &findings {
            let mark = match health {
                Health::Ok => (style::GOOD, "ok       "),
                Health::Warning => (style::WARN, "warning  "),
                Health::Broken => (style::BAD, "broken   "),
            };
            screen.line(&[
                mark,
                (style::BOLD, &format!("{name:<11} ")),
                (style::PLAIN, text),
            ]);
        }
    }
    let status = screen.finish()?;
    Ok(if broken { exit::FAILED.into() } else { status })
}

/// A broken config gives the default tree, so that the rest can still be examined.
fn tree(workspace: Workspace, options: &Options) -> Result<(Scope, Finding)> {
    let file = layers::user_file(&workspace);
    match profile::load(workspace.root.clone(), Profile::Headless, options) {
        Ok(scope) if file.exists() => Ok((
            scope,
            Health::Ok.because(format!("{} is valid", file.display())),
        )),
        Ok(scope) => Ok((
            scope,
            Health::Ok.because(format!("valid; there is no {}", file.display())),
        )),
        Err(error) => {
            let mut config = Config::default();
            _ = layers::add_environment(&mut config);
            let sources = Sources::read(workspace, Profile::Headless, options);
            let scope = profile::mount(&sources, config)?;
            let text =
                format!("{error:#} (the checks below use only the defaults and the environment)");
            Ok((scope, Health::Broken.because(text)))
        }
    }
}

fn open_files() -> Finding {
    match getrlimit(Resource::Nofile).current {
        None => Health::Ok.because("no limit"),
        Some(limit @ ENOUGH_FILES..) => Health::Ok.because(format!("the limit is {limit}")),
        Some(limit) => Health::Warning.because(format!(
            "the limit is only {limit}; raise it with `ulimit -n 1024`"
        )),
    }
}

fn programs() -> Finding {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path);
    match folders.any(|folder| folder.join("bash").is_file()) {
        true => Health::Ok.because("bash is on the PATH, and belay downloads nothing"),
        false => {
            Health::Broken.because("bash is not on the PATH, so no command can run; install it")
        }
    }
}
