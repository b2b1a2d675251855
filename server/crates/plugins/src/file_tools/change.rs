//! What the tools that change a file share: the plan, the report, and recovery after a crash.

use std::sync::Arc;

use belay_protocol::{Card, Location};
use belay_seams::*;
use serde::Serialize;

use super::{Target, seen};
use crate::text;

/// What a tool wants a file to become.
pub struct Wanted {
    pub after: Option<Vec<u8>>,
    /// Whether the model then knows all that the file holds.
    pub known: bool,
    pub note: Option<String>,
}

/// Plans the change that `decide` makes of the file's content.
pub async fn plan(
    cx: CallContext,
    (file, fs): (Target, Arc<dyn FileSystem>),
    decide: impl FnOnce(&CallContext, &Target, Option<&[u8]>) -> Result<Wanted, ToolError>,
) -> Result<Plan, ToolError> {
    let before = fs.read(&file.path, MAX_FILE).await;
    let decided = before.map_err(ToolError::from).and_then(|before| {
        let wanted = decide(&cx, &file, before.as_deref())?;
        let diff = text::diff(&file.name, before.as_deref(), wanted.after.as_deref());
        Ok((before, wanted, diff))
    });
    let access = |diff, line, change| {
        let path = file.path.clone();
        vec![
            Access::Read(path.clone()),
            Access::Write {
                path,
                diff,
                line,
                change,
            },
        ]
    };
    Ok(match decided {
        Ok((before, mut wanted, diff)) => {
            let planned = Arc::new(Change {
                path: file.path.clone(),
                before,
                after: wanted.after.take(),
            });
            let access = access(diff.unified.clone(), diff.line, Some(planned.clone()));
            Plan::new(access, apply(cx, file, planned, wanted, diff))
        }
        Err(error) => Plan {
            access: access(String::new(), 1, None),
            work: Err(error),
        },
    })
}

pub fn author(cx: &CallContext) -> Author<'_> {
    Author {
        session: &cx.session,
        view: &cx.view,
        parent: Some(cx.seq),
    }
}

async fn apply(
    cx: CallContext,
    file: Target,
    planned: Arc<Change>,
    wanted: Wanted,
    mut diff: text::Diff,
) -> Result<Report, ToolError> {
    let changes = cx.get::<dyn Changes>()?;
    let Applied { change, note } = changes.apply(author(&cx), Change::clone(&planned)).await?;
    let mut notes: Vec<_> = wanted.note.into_iter().chain(note).collect();
    if change != *planned {
        diff = text::diff(
            &file.name,
            change.before.as_deref(),
            change.after.as_deref(),
        );
    }
    if change.after != planned.after {
        notes.push("The file had changed elsewhere meanwhile; those changes were kept.".into());
    } else if let (Some(after), true) = (&change.after, wanted.known) {
        seen::record(&cx, &file, &hash(after), None);
    }
    let verb = match (&change.before, &change.after) {
        (before, after) if before == after => "Left unchanged",
        (None, _) => "Created",
        (_, None) => "Deleted",
        _ => "Changed",
    };
    let unified = text::for_card(diff.unified);
    let summary = format!("+{} -{}", diff.added, diff.removed);
    Ok(Report {
        message: format!("{verb} {} ({summary}).", file.name),
        notes,
        summary,
        diff: (change.before != change.after).then_some(unified),
        location: change.after.and(file.at(diff.line)),
    })
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    pub message: String,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub summary: String,
    #[serde(skip)]
    pub diff: Option<String>,
    #[serde(skip)]
    pub location: Option<Location>,
}

impl Render for Report {
    fn text(&self) -> String {
        let join = |text, note| format!("{text} {note}");
        self.notes.iter().fold(self.message.clone(), join)
    }

    fn card(&self) -> Card {
        Card {
            summary: self.summary.clone(),
            diff: self.diff.clone(),
            location: self.location.clone(),
            ..Card::default()
        }
    }
}
