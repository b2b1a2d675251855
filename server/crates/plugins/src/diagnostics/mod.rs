//! Keeps the findings of failed commands, and what the editor's other servers report.

mod parse;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, seams};
use belay_protocol::{CallRef, EditorDiagnostic};
use belay_seams::*;
use serde_json::Value;
use tokio::sync::watch;

/// For one run: the places looked up, and the findings kept.
const MAX_PLACES: usize = 200;
const MAX_FINDINGS: usize = 50;
/// Over all commands. The oldest go first.
const MAX_STANDING: usize = 200;
const MAX_MESSAGE: usize = 300;

pub struct DiagnosticsPlugin;

impl Plugin for DiagnosticsPlugin {
    const ID: &str = "diagnostics";
    const PROVIDES: &[&str] = seams![dyn Diagnostics];
    const RELOADS: bool = false;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let known = Arc::new(Known::default());
        cx.provide::<dyn Diagnostics>(known.clone());
        cx.on::<dyn PostExecute>(Order::LATE, known);
        Ok(())
    }
}

#[derive(Default)]
struct Known {
    reported: watch::Sender<Reports>,
    findings: watch::Sender<Vec<Fault>>,
}

impl Diagnostics for Known {
    fn report(&self, path: &Path, diagnostics: Vec<EditorDiagnostic>) {
        self.reported.send_modify(|reports| {
            reports.files.insert(path.into(), diagnostics);
            *reports.counts.entry(path.into()).or_default() += 1;
        });
    }

    fn reported(&self) -> watch::Receiver<Reports> {
        self.reported.subscribe()
    }

    fn findings(&self) -> watch::Receiver<Vec<Fault>> {
        self.findings.subscribe()
    }
}

#[async_trait]
impl PostExecute for Known {
    async fn post_execute(
        &self,
        cx: &CallContext,
        outcome: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        let output = outcome
            .as_ref()
            .ok()
            .filter(|_| !self.findings.is_closed())?;
        let written = cx.session.state(|state| {
            let call = state.calls.iter().find(|open| open.seq == Some(cx.seq));
            Vec::from_iter(
                call.iter()
                    .flat_map(|it| &it.writes)
                    .map(|it| PathBuf::from(&it.path)),
            )
        });
        let command = command(cx);
        let fresh = match &command {
            Some(command) if output.card.failed => findings(cx, command, &output.text).await,
            _ => None,
        };
        self.findings.send_if_modified(|all| {
            let before = all.len();
            all.retain(|it| Some(&it.command) != command.as_ref() && !written.contains(&it.path));
            let changed = all.len() < before || fresh.is_some();
            all.extend(fresh.into_iter().flatten());
            all.drain(..all.len().saturating_sub(MAX_STANDING));
            changed
        });
        None
    }
}

fn command(cx: &CallContext) -> Option<String> {
    let arguments = (cx.call.name == "bash").then_some(&cx.call.arguments)?;
    let arguments: Value = serde_json::from_str(arguments).ok()?;
    Some(arguments["command"].as_str()?.trim().into())
}

/// The places in `output` that are lines of the workspace's files.
async fn findings(cx: &CallContext, command: &str, output: &str) -> Option<Vec<Fault>> {
    let (fs, workspace) = (
        cx.get::<dyn FileSystem>().ok()?,
        cx.get::<Workspace>().ok()?,
    );
    let (mut files, mut findings) = (HashMap::new(), Vec::<Fault>::new());
    for place in parse::places(output).iter().take(MAX_PLACES) {
        for name in place.names() {
            if !files.contains_key(name) {
                files.insert(
                    name.to_owned(),
                    text_file(&*fs, &workspace.root, name).await,
                );
            }
            let Some((path, lines)) = &files[name] else {
                continue;
            };
            let finding = Fault {
                path: path.clone(),
                line: place.line,
                column: place.column,
                message: place.message[..place.message.floor_char_boundary(MAX_MESSAGE)].into(),
                warning: ["warning", "note", "help"]
                    .iter()
                    .any(|it| place.message.starts_with(it)),
                command: command.into(),
                call: CallRef {
                    session_id: cx.session.id().clone(),
                    id: cx.seq,
                },
            };
            if u64::from(place.line) <= lines + 1 && !findings.contains(&finding) {
                findings.push(finding);
            }
            break;
        }
    }
    // Warnings must not crowd out the errors.
    findings.sort_by_key(|finding| finding.warning);
    findings.truncate(MAX_FINDINGS);
    Some(findings)
}

/// A file's resolved path, and its number of lines.
async fn text_file(fs: &dyn FileSystem, root: &Path, name: &str) -> Option<(PathBuf, u64)> {
    let path = fs
        .resolve(name.as_ref())
        .await
        .ok()
        .filter(|path| path.starts_with(root))?;
    let range = LineRange {
        first: 1,
        max_lines: 1,
        max_bytes: 1,
        max_line_bytes: 1,
    };
    let lines = fs.read_lines(&path, range).await.ok()?.total?;
    Some((path, lines))
}
