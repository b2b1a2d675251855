//! `belay replay`: one session or a folder of exports, with a line for each and a status for CI.

mod scratch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use belay_plugins::export::Export;
use belay_plugins::replay::{Replayed, WhatIf};
use belay_plugins::text::counted;
use belay_seams::{Model, Store};
use serde_json::json;

use crate::args::{Options, Replay};
use crate::exit::{FAILED, usage};
use crate::profile::{self, Profile};
use crate::render::{Screen, style};
use crate::{export, trust::Found};

const DIFF_LINES: usize = 200;

pub async fn replay(args: Replay, options: &Options) -> Result<ExitCode> {
    // A live model is today's, so the settings that choose it are not the replay's.
    let of_live_model = |set: &String| {
        args.live_model
            && ["model.", "credentials."]
                .iter()
                .any(|it| set.starts_with(it))
    };
    let (set, varied) = options.set.iter().cloned().partition(of_live_model);
    let today = Options {
        set,
        ..options.clone()
    };
    let root = || profile::workspace_root(options.directory.as_deref());
    let target = Path::new(&args.target);
    let is_path = target.exists() || args.target.contains(['/', '.']);
    // A file's replay depends on no config of this machine.
    let tree = match !is_path || args.live_model {
        true => Some(profile::load(root()?, Profile::Headless, &today)?),
        false => None,
    };
    let view = tree.as_ref().map(|tree| tree.view()).unwrap_or_default();
    let what_if = WhatIf {
        set: varied,
        preset: options.preset.clone(),
        recorded_prompt: args.recorded_prompt,
        model: args
            .live_model
            .then(|| view.get::<dyn Model>())
            .transpose()?,
        ..WhatIf::default()
    };
    let run = async |session: Export| -> Result<Replayed> {
        let mut what_if = what_if.clone();
        if !args.live_tools {
            return Ok(belay_plugins::replay::replay(session, &what_if).await?);
        }
        let workspace = profile::workspace(root()?)?;
        let config = crate::layers::layers(&workspace, &Found::read(&workspace), &today)?;
        let scratch = Arc::new(scratch::Scratch::new(&workspace, config, &session).await?);
        what_if.tools = Some(scratch.clone());
        let replayed = belay_plugins::replay::replay(session, &what_if).await;
        scratch.close().await;
        Ok(replayed?)
    };

    let mut report = Report {
        screen: Screen::stdout(),
        json: args.json,
        failed: 0,
    };
    if target.is_dir() {
        let files = exports_in(target)?;
        for file in &files {
            let outcome = async { run(export::read(file)?).await };
            report.add(&file.to_string_lossy(), outcome.await);
        }
        report.sum_up(files.len());
    } else {
        let (name, session) = match is_path {
            true => (args.target.clone(), export::read(target)?),
            false => (
                view.get::<dyn Store>()?.resolve(&args.target)?.0,
                export::stored(&view, &args.target)?,
            ),
        };
        report.add(&name, Ok(run(session).await?));
    }
    drop((view, what_if));
    if let Some(tree) = tree {
        tree.clear().await;
    }
    let status = report.screen.finish()?;
    Ok(if report.failed > 0 {
        FAILED.into()
    } else {
        status
    })
}

fn exports_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = folder.display();
    let entries = folder
        .read_dir()
        .with_context(|| format!("cannot read {name}"))?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("jsonl"))
    });
    files.sort();
    match files.is_empty() {
        true => Err(usage(format!(
            "{name} has no .jsonl file; `belay export` writes one"
        ))),
        false => Ok(files),
    }
}

struct Report {
    screen: Screen,
    json: bool,
    failed: usize,
}

impl Report {
    fn add(&mut self, name: &str, outcome: Result<Replayed>) {
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        let ok = outcome.as_ref().is_ok_and(|it| it.divergence.is_none());
        self.failed += usize::from(!ok);
        match outcome {
            outcome if self.json => {
                let mut line = outcome.map_or_else(|error| json!({"error": error}), |it| json!(it));
                (line["name"], line["ok"]) = (name.into(), ok.into());
                self.screen.json(&line);
            }
            Err(error) => {
                let text = format!("{name}: {}", error.trim_start_matches(&format!("{name}: ")));
                self.screen
                    .line(&[(style::BAD, "FAILED    "), (style::PLAIN, &text)]);
            }
            Ok(Replayed {
                steps,
                subagents,
                divergence: None,
                ..
            }) => {
                let mut text = format!("{name}: {}", counted(steps as usize, "step", "steps"));
                if subagents > 0 {
                    text += &format!(", {}", counted(subagents, "subagent", "subagents"));
                }
                self.screen
                    .line(&[(style::GOOD, "ok        "), (style::PLAIN, &text)]);
            }
            Ok(Replayed {
                divergence: Some(it),
                changed,
                ..
            }) => {
                let whose = it.subagent.as_ref().map(|id| format!(" of subagent {id}"));
                let whose = whose.unwrap_or_default();
                let text = format!(
                    "{name}: at event {}{whose}, in step {}",
                    it.seq,
                    it.step.max(1)
                );
                self.screen
                    .line(&[(style::BAD, "DIVERGED  "), (style::PLAIN, &text)]);
                self.screen.diff(&it.diff, DIFF_LINES);
                for change in changed {
                    self.screen
                        .line(&[(style::WARN, "    plugin "), (style::PLAIN, &change)]);
                }
            }
        }
        self.screen.flush();
    }

    fn sum_up(&mut self, all: usize) {
        if !self.json {
            let text = format!("{} of {all} replayed as recorded", all - self.failed);
            self.screen.line(&[(style::BOLD, &text)]);
        }
    }
}
