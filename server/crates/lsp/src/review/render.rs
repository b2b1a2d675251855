//! Marks in standard LSP: diagnostics, hover, code actions and lenses.

use std::path::Path;

use belay_protocol::{CallRef, Hunk, HunkKind, HunksParams};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;

use super::decide::{KEEP, REVERT};
use super::{lines, touches};
use crate::actions::action;
use crate::front::Front;
use crate::results::SHOW_DIFF;

/// An editor slows down on more. The rest show as these are decided.
const MAX_MARKS: usize = 500;
const MAX_HOVER_LINES: usize = 200;

/// A title, a command and its argument.
type Offer = (String, &'static str, Value);

impl Front {
    pub(super) fn draw_marks(&mut self, path: &Path, hunks: &[Hunk]) {
        let mark = |hunk: &Hunk| {
            let mut lines = lines(hunk);
            if hunk.kind == HunkKind::FileCreated {
                lines.end = lines.start;
            }
            let reason = hunk.reason.lines().next().unwrap_or_default();
            let message = format!("{}: {reason}", summary(hunk));
            self.diagnostic(path, lines, DiagnosticSeverity::Hint, message)
        };
        self.publish(
            "review",
            path,
            hunks.iter().take(MAX_MARKS).map(mark).collect(),
        );
        if self.documents.get(path).is_some()
            && self.announced.can("/workspace/codeLens/refreshSupport")
        {
            let client = self.client.clone();
            tokio::spawn(async move { client.code_lens_refresh().await });
        }
    }

    fn hunks_at(&self, uri: &Uri, first: u32, last: u32) -> Vec<&Hunk> {
        let all = self
            .documents
            .by_uri(uri)
            .map_or(&[][..], |it| self.marks.of(&it.path));
        all.iter()
            .filter(|hunk| touches(hunk, first, last))
            .collect()
    }

    pub fn review_hover(&self, at: &TextDocumentPositionParams) -> Option<Hover> {
        let hunk = *self
            .hunks_at(&at.text_document.uri, at.position.line, at.position.line)
            .first()?;
        let mut value = format!(
            "**belay:** {}\n{}",
            summary(hunk),
            fenced("text", &hunk.reason)
        );
        let old = hunk.old_text.replace("\r\n", "\n").replace('\r', "\n");
        let mut shown = Vec::from_iter(
            old.lines()
                .take(MAX_HOVER_LINES)
                .map(|line| format!("-{line}")),
        );
        shown.extend(old.lines().nth(MAX_HOVER_LINES).map(|_| "…".into()));
        value += &fenced("diff", &shown.join("\n"));
        serde_json::from_value(json!({"contents": {"kind": "markdown", "value": value}})).ok()
    }

    /// Enter picks the first action in Helix, so that one changes nothing.
    pub fn review_actions(&self, params: &CodeActionParams) -> Vec<CodeActionResponse> {
        let (uri, Range { start, end }) = (&params.text_document.uri, params.range);
        // A selection of whole lines ends at the start of the next.
        let last = end.line - u32::from(end.character == 0 && end.line > start.line);
        let hunks = self.hunks_at(uri, start.line, last);
        let Some(first) = hunks.first() else {
            return Vec::new();
        };
        let call = CallRef {
            session_id: first.session_id.clone(),
            id: first.seq,
        };
        let show = ("Show the agent's edit".into(), SHOW_DIFF, json!(call));
        let offers = [show]
            .into_iter()
            .chain(of_hunks(uri, &hunks))
            .chain(of_file(uri, first));
        offers
            .map(|(title, command, argument)| action(&title, command, vec![argument]))
            .collect()
    }

    pub fn review_lenses(&self, uri: &Uri) -> Vec<CodeLens> {
        let hunks = self.hunks_at(uri, 0, u32::MAX);
        let latest = hunks
            .iter()
            .filter(|_| !self.announced.agent)
            .max_by_key(|hunk| hunk.turn);
        let Some((&latest, document)) = latest.zip(self.documents.by_uri(uri)) else {
            return Vec::new();
        };
        let each = hunks
            .iter()
            .take(MAX_MARKS)
            .flat_map(|&hunk| of_hunks(uri, &[hunk]).map(|offer| (lines(hunk).start, offer)));
        let all = of_file(uri, latest).map(|offer| (lines(hunks[0]).start, offer));
        let lens = |(line, (title, command, argument)): (u32, Offer)| {
            let at = Position::new(line.min(document.text.len_lines() as u32 - 1), 0);
            let command = Command {
                title,
                tooltip: None,
                command: command.into(),
                arguments: Some(vec![argument]),
            };
            CodeLens {
                range: Range::new(at, at),
                command: Some(command),
                data: None,
            }
        };
        each.chain(all).map(lens).collect()
    }
}

fn both(what: &str, params: HunksParams) -> [Offer; 2] {
    [("Keep", KEEP), ("Revert", REVERT)]
        .map(|(verb, command)| (format!("{verb} {what}"), command, json!(params)))
}

fn of_hunks(uri: &Uri, hunks: &[&Hunk]) -> [Offer; 2] {
    let what = match hunks.len() {
        1 => "this hunk".into(),
        count => format!("these {count} hunks"),
    };
    let hunks = Some(hunks.iter().map(|hunk| hunk.id.clone()).collect());
    both(
        &what,
        HunksParams {
            uri: Some(uri.0.clone()),
            hunks,
            ..HunksParams::default()
        },
    )
}

/// For the whole file, and for the turn that made `hunk`.
fn of_file(uri: &Uri, hunk: &Hunk) -> impl Iterator<Item = Offer> + use<> {
    let file = HunksParams {
        uri: Some(uri.0.clone()),
        ..HunksParams::default()
    };
    let turn = HunksParams {
        session_id: Some(hunk.session_id.clone()),
        turn: Some(hunk.turn),
        ..HunksParams::default()
    };
    both("all in this file", file)
        .into_iter()
        .chain(both("the whole turn", turn))
}

fn summary(hunk: &Hunk) -> String {
    let what = match hunk.kind {
        HunkKind::FileCreated => "Agent made this file".into(),
        HunkKind::FileDeleted => "Agent deleted this file".into(),
        HunkKind::Lines if hunk.line_count == 0 => {
            format!("Agent removed {} above", hunk.old_text.lines().count())
        }
        HunkKind::Lines => format!(
            "Agent +{} -{}",
            hunk.line_count,
            hunk.old_text.lines().count()
        ),
    };
    what + if hunk.edited { ", edited since" } else { "" }
}

/// A block that no text in it can end, so none of it becomes a link or an image.
fn fenced(language: &str, text: &str) -> String {
    let fence = belay_session::display::fence(text);
    match text {
        "" => String::new(),
        _ => format!("\n{fence}{language}\n{text}\n{fence}\n"),
    }
}
