//! The findings of failed commands as diagnostics, and the editor's diagnostics on their way in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use belay_protocol::{DiagnosticsParams, SessionId};
use belay_seams::{Diagnostics, Fault, Workspace};
use serde_json::json;
use tower_lsp_server::gen_lsp_types::*;

use crate::actions::action;
use crate::approvals::one_line;
use crate::documents::DocumentEvent;
use crate::folders::service;
use crate::front::Front;
use crate::results::SHOW_DIFF;
use crate::review::shift;
use crate::uri;

/// For each watched root, its findings with the line, from 0, that the user's edits have moved each to.
#[derive(Default)]
pub struct Findings(BTreeMap<PathBuf, Vec<(Fault, u32)>>);

impl Front {
    /// Follows the findings of a session's folder for as long as that is open.
    pub fn watch_findings(&mut self, session: &SessionId) -> Option<()> {
        let view = self.sessions.get(session)?.agent.session().view();
        let root = view.get::<Workspace>().ok()?.root.clone();
        if self.findings.0.contains_key(&root) {
            return None;
        }
        let (mut findings, handle) = (
            view.get::<dyn Diagnostics>().ok()?.findings(),
            self.handle.clone(),
        );
        self.findings.0.insert(root.clone(), Vec::new());
        findings.mark_changed();
        tokio::spawn(async move {
            while findings.changed().await.is_ok() {
                let (root, now) = (root.clone(), findings.borrow_and_update().clone());
                handle.tell(|front| front.set_findings(root, Some(now)));
            }
            handle.tell(|front| front.set_findings(root, None));
        });
        Some(())
    }

    fn set_findings(&mut self, root: PathBuf, now: Option<Vec<Fault>>) {
        let known = self.findings.0.remove(&root).unwrap_or_default();
        let placed = |finding: Fault| {
            let moved = known.iter().find(|(known, _)| *known == finding);
            let line = moved.map_or(finding.line - 1, |(_, line)| *line);
            (finding, line)
        };
        self.findings
            .0
            .extend(now.map(|now| (root, now.into_iter().map(placed).collect())));
        self.draw_findings();
    }

    fn draw_findings(&mut self) {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for (finding, line) in self.findings.0.values().flatten() {
            let severity = match finding.warning {
                true => DiagnosticSeverity::Warning,
                false => DiagnosticSeverity::Error,
            };
            let message = format!("{} (from {})", finding.message, command(finding));
            let mut diagnostic = self.diagnostic(&finding.path, *line..*line, severity, message);
            if let Some(column) = finding.column {
                let Range { start, end } = &mut diagnostic.range;
                start.character = column - 1;
                if let Some(document) = self.documents.get(&finding.path) {
                    let at =
                        document.text.line_to_char(start.line as usize) + start.character as usize;
                    *start = document.position(at.min(document.char_at(*end)));
                }
            }
            files
                .entry(finding.path.clone())
                .or_default()
                .push(diagnostic);
        }
        self.publish_all("findings", files);
    }

    pub fn move_findings(&mut self, path: &Path, event: &DocumentEvent) {
        let mut redraw = false;
        let all = self.findings.0.values_mut().flatten();
        for (_, line) in all.filter(|(finding, _)| finding.path == path) {
            let before = *line;
            if let DocumentEvent::Changed(splices) = event {
                *line = splices.iter().fold(before..before, shift).start;
            }
            redraw |= *line != before || matches!(event, DocumentEvent::Opened);
        }
        if redraw {
            self.draw_findings();
        }
    }

    pub fn finding_actions(&self, params: &CodeActionParams) -> Option<CodeActionResponse> {
        let path = &self.documents.by_uri(&params.text_document.uri)?.path;
        let lines = params.range.start.line..=params.range.end.line;
        let mut all = self.findings.0.values().flatten();
        let (finding, _) =
            all.rfind(|(finding, line)| finding.path == *path && lines.contains(line))?;
        let title = format!("Show the output of {}", command(finding));
        Some(action(&title, SHOW_DIFF, vec![json!(finding.call)]))
    }

    pub fn take_diagnostics(&mut self, params: DiagnosticsParams) {
        let Some(path) = uri::to_resolved(&params.uri) else {
            return;
        };
        let mut others = params.diagnostics;
        others.retain(|diagnostic| diagnostic.source.as_deref() != Some("belay"));
        for (_, tree) in self.folders.concerned(Some(&path)) {
            if let Ok(diagnostics) = service::<dyn Diagnostics>(&tree) {
                diagnostics.report(&path, others.clone());
            }
        }
    }
}

fn command(finding: &Fault) -> String {
    let start = &finding.command[..finding.command.floor_char_boundary(60)];
    format!(
        "`{}{}`",
        one_line(start),
        if start == finding.command { "" } else { "…" }
    )
}
