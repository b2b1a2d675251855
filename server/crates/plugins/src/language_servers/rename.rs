//! Turns a server's rename into changes of whole files, which policy judges like any other edit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use belay_protocol::{Card, Location};
use belay_seams::lsp_wire::{position, uri};
use belay_seams::*;
use gen_lsp_types::TextEdit;
use ropey::Rope;
use serde::Deserialize;
use serde_json::Value;

use super::answer::Answer;
use super::connection::{Failure, list};
use super::files;
use super::server::{Server, still_busy};
use crate::text::{self, Encoding, counted};

const MAX_FILES: usize = 200;

fn refuse(why: impl std::fmt::Display) -> Failure {
    Failure::Refused(format!("Nothing was renamed: {why}."))
}

/// Edits count only if the server was sent the very text that they apply to. So if it names a file
/// that it read for itself, it is sent that file and asked again.
pub async fn changes(
    cx: &StepContext,
    server: &mut Server,
    params: Value,
) -> Result<Vec<Change>, Failure> {
    let fs = cx.view.get::<dyn FileSystem>().map_err(refuse)?;
    for _ in 0..4 {
        if server.is_behind() {
            return Err(still_busy());
        }
        let answer = server
            .connection
            .request("textDocument/rename", params.clone())
            .await?;
        let (mut files, mut sure) = (BTreeMap::new(), true);
        for (named, edits) in edits(&answer)? {
            let path = fs.resolve(&named).await.map_err(refuse)?;
            let (bytes, text) = files::read(cx, &path).await?;
            sure &= !server.show(&named, Some(text.clone()));
            files.insert(path, (bytes, text, edits));
        }
        if !sure {
            server.catch_up().await?;
            continue;
        }
        let mut changes = Vec::new();
        for (path, (before, text, edits)) in files {
            let name = server.setup.workspace.display(&path);
            let encoding = Encoding::of(&before);
            if encoding.encode(text.to_string().as_bytes()) != before {
                return Err(refuse(format!(
                    "{name} is not valid Unicode text, and would be damaged"
                )));
            }
            let after = edited(text, &edits, server.encoding)
                .ok_or_else(|| refuse(format!("the server's edits to {name} overlap")))?;
            let after = Some(encoding.encode(after.as_bytes()));
            changes.push(Change {
                path,
                before: Some(before),
                after,
            });
        }
        changes.retain(|it| it.before != it.after);
        return match changes.is_empty() {
            true => Err(refuse("the server found nothing to change")),
            false => Ok(changes),
        };
    }
    Err(refuse("the files keep changing"))
}

fn edits(answer: &Value) -> Result<BTreeMap<PathBuf, Vec<TextEdit>>, Failure> {
    let documents = list(&answer["documentChanges"]);
    if documents.iter().any(|it| it.get("kind").is_some()) {
        return Err(refuse(
            "it would move, make or delete files. Do that with the file tools",
        ));
    }
    let mut named = Vec::from_iter(documents.iter().map(|it| {
        (
            it["textDocument"]["uri"].as_str().unwrap_or_default(),
            &it["edits"],
        )
    }));
    if let (true, Some(changes)) = (named.is_empty(), answer["changes"].as_object()) {
        named.extend(changes.iter().map(|(uri, edits)| (uri.as_str(), edits)));
    }
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (uri, edits) in named {
        let path = uri::to_path(uri).ok_or_else(|| refuse(format!("{uri} is not a file")))?;
        let edits = Vec::<TextEdit>::deserialize(edits)
            .map_err(|error| refuse(format!("the server's edits make no sense ({error})")))?;
        files.entry(path).or_default().extend(edits);
    }
    match files.len() {
        ..=MAX_FILES => Ok(files),
        count => Err(refuse(format!(
            "it would change {count} files, and the limit is {MAX_FILES}"
        ))),
    }
}

fn edited(mut text: Rope, edits: &[TextEdit], encoding: position::Encoding) -> Option<String> {
    let at = |position| encoding.char_at(&text, position);
    let mut spans = Vec::from_iter(
        edits
            .iter()
            .map(|it| (at(it.range.start), at(it.range.end), &it.new_text)),
    );
    spans.sort_by_key(|&(start, end, _)| (start, end));
    // A server may name one place twice.
    spans.dedup_by(|next, span| next == span && span.0 < span.1);
    let mut free = text.len_chars();
    for (start, end, new) in spans.into_iter().rev() {
        if start > end || end > free {
            return None;
        }
        text.remove(start..end);
        text.insert(start, new);
        free = start;
    }
    Some(text.into())
}

pub fn plan(
    cx: CallContext,
    workspace: &Arc<Workspace>,
    mut access: Vec<Access>,
    changes: Vec<Change>,
) -> Plan {
    for change in &changes {
        let (path, diff) = (change.path.clone(), diff(workspace, change));
        access.push(Access::Read(path.clone()));
        access.push(Access::Write {
            path,
            diff: diff.unified,
            line: diff.line,
            change: Some(change.clone().into()),
        });
    }
    Plan::new(access, apply(cx, workspace.clone(), changes))
}

fn diff(workspace: &Workspace, change: &Change) -> text::Diff {
    text::diff(
        &workspace.display(&change.path),
        change.before.as_deref(),
        change.after.as_deref(),
    )
}

/// All files or none: if one cannot be changed, those before it are changed back.
async fn apply(
    cx: CallContext,
    workspace: Arc<Workspace>,
    planned: Vec<Change>,
) -> Result<Answer, ToolError> {
    let changes = cx.get::<dyn Changes>()?;
    let by = Author {
        session: &cx.session,
        view: &cx.view,
        parent: Some(cx.seq),
    };
    let mut done = Vec::<Applied>::new();
    for change in planned {
        let mut error = match changes.apply(by, change).await {
            Ok(applied) => {
                done.push(applied);
                continue;
            }
            Err(error) => error,
        };
        let mut stuck = Vec::new();
        for Applied { change, .. } in done.into_iter().rev() {
            let name = workspace.display(&change.path);
            let inverse = Change {
                path: change.path,
                before: change.after,
                after: change.before,
            };
            stuck.extend(changes.apply(by, inverse).await.err().map(|_| name));
        }
        error.message += &match stuck.is_empty() {
            true => " Nothing was renamed.".into(),
            false => format!(
                " The rename could not be taken back in {}.",
                stuck.join(", ")
            ),
        };
        return Err(error);
    }
    let count = counted(done.len(), "file", "files");
    let (mut text, mut unified, mut location) =
        (format!("Renamed in {count}:"), String::new(), None);
    for Applied { change, note } in done {
        let (path, diff) = (workspace.display(&change.path), diff(&workspace, &change));
        text += format!(
            "\n{path} (+{} -{}) {}",
            diff.added,
            diff.removed,
            note.unwrap_or_default()
        )
        .trim_end();
        unified += &diff.unified;
        location.get_or_insert(Location {
            path,
            line: diff.line,
        });
    }
    let card = Card {
        summary: count,
        diff: Some(text::for_card(unified)),
        location,
        ..Card::default()
    };
    Ok(Answer { text, card })
}
