//! What a server answered, as text for the model and a card for people.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use belay_protocol::{Card, Location};
use belay_seams::lsp_wire::uri;
use belay_seams::*;
use serde::Serialize;
use serde_json::Value;

use super::connection::list;
use super::files;
use crate::text::counted;

pub const MAX_RESULTS: usize = 100;
const MAX_HOVER: usize = 4000;
/// A longer line is named, and not quoted.
const MAX_LINE: usize = 300;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Answer {
    pub text: String,
    #[serde(skip)]
    pub card: Card,
}

impl Render for Answer {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn card(&self) -> Card {
        self.card.clone()
    }
}

pub fn hover(contents: &Value) -> Answer {
    let parts = list(contents)
        .iter()
        .filter_map(|it| it.as_str().or(it["value"].as_str()));
    let mut text = Vec::from_iter(parts).join("\n").trim().to_owned();
    if text.len() > MAX_HOVER {
        let end = text[..text.floor_char_boundary(MAX_HOVER)].rfind(char::is_whitespace);
        text.replace_range(end.unwrap_or(0).., " …");
    }
    if text.is_empty() {
        text = "The server knows nothing about it.".into();
    }
    let summary = counted(text.lines().count(), "line", "lines");
    Answer {
        text,
        card: Card {
            summary,
            ..Card::default()
        },
    }
}

pub async fn places(cx: &StepContext, workspace: &Workspace, result: &Value) -> Answer {
    let place = |it: &Value| {
        let uri = it.get("targetUri").unwrap_or(&it["uri"]).as_str()?;
        let range = it.get("targetSelectionRange").unwrap_or(&it["range"]);
        let line = u32::try_from(range["start"]["line"].as_u64()?).ok()?;
        Some((uri::to_path(uri).unwrap_or_else(|| uri.into()), line))
    };
    let places: BTreeSet<(PathBuf, u32)> = list(result).iter().filter_map(place).collect();
    let (mut lines, mut file) = (Vec::new(), (Path::new(""), None));
    for (path, line) in places.iter().take(MAX_RESULTS) {
        if file.0 != path {
            file = (
                path,
                async {
                    let resolved = cx
                        .view
                        .get::<dyn FileSystem>()
                        .ok()?
                        .resolve(path)
                        .await
                        .ok()?;
                    Some(files::read(cx, &resolved).await.ok()?.1)
                }
                .await,
            );
        }
        let text = file.1.as_ref().and_then(|it| it.get_line(*line as usize));
        let text = text
            .filter(|it| it.len_bytes() <= MAX_LINE)
            .map(String::from)
            .unwrap_or_default();
        lines.push(format!(
            "{}:{}: {}",
            workspace.display(path),
            u64::from(*line) + 1,
            text.trim()
        ));
    }
    let first = places.first().map(|(path, line)| (path.as_path(), *line));
    listing(workspace, lines, places.len(), "place", first)
}

pub fn listing(
    workspace: &Workspace,
    mut lines: Vec<String>,
    total: usize,
    noun: &str,
    first: Option<(&Path, u32)>,
) -> Answer {
    match total - lines.len() {
        _ if total == 0 => lines.push(format!("No {noun}s found.")),
        0 => {}
        more => lines.push(format!("[and {more} more]")),
    }
    let card = Card {
        summary: counted(total, noun, &format!("{noun}s")),
        location: first.map(|(path, line)| Location {
            path: workspace.display(path),
            line: line.saturating_add(1),
        }),
        ..Card::default()
    };
    Answer {
        text: lines.join("\n"),
        card,
    }
}
