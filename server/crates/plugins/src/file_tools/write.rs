//! `write`: makes a file, or replaces one whose present content the model has seen.

use std::collections::HashSet;

use belay_kernel::View;
use belay_seams::*;
use belay_session::OpenCall;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Wanted};
use super::replace::rewrite;
use super::seen::{Knowledge, knowledge};
use super::{Target, unmasked};
use crate::text::Encoding;

const STALE: &str = "TOOL_STALE";
const INCOMPLETE: &str = "TOOL_INCOMPLETE";

/// What models write in place of text that they did not care to repeat.
const ELISIONS: &[&str] = &[
    "unchanged",
    "omitted",
    "rest of",
    "existing code",
    "existing content",
    "previous code",
    "as before",
    "the same",
];

pub struct Write;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    content: String,
}

#[async_trait]
impl TypedTool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str =
        "Create a file and its folders, or replace the whole of a file that you have read.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<change::Report>;

    fn title(args: &Args) -> String {
        args.path.clone()
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let file = Target::resolve_for(&cx, &args.path, Next::Read).await?;
        change::plan(cx, file, |cx, file, before| {
            let content = unmasked(cx, args.content, before.unwrap_or_default())?;
            let after = match before {
                None | Some([]) => content.into_bytes(),
                Some(before) => over(before, &content, knowledge(cx, file, before)?)
                    .map_err(|error| file.refuses(error))?,
            };
            Ok(Wanted {
                after: Some(after),
                known: true,
                note: None,
            })
        })
        .await
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        recover_writes(view, call).await
    }
}

fn over(before: &[u8], content: &str, knowledge: Knowledge) -> Result<Vec<u8>, ToolError> {
    let unseen = match knowledge {
        Knowledge::Whole => None,
        Knowledge::None => Some("it exists, and you have not read it or no longer see it".into()),
        Knowledge::Stale => Some("it has changed since you read it".into()),
        Knowledge::UpTo(line) => Some(format!("you have not seen all of it from line {line} on")),
    };
    if let Some(why) = unseen {
        return Err(ToolError::new(
            STALE,
            format!("{why}. Read it, or use edit."),
        ));
    }
    if let Some(line) = elision(&String::from_utf8_lossy(&Encoding::decode(before)), content) {
        let message = format!(
            "the line `{line}` stands in for text that would be lost. Write all of it, or use edit."
        );
        return Err(ToolError::new(INCOMPLETE, message));
    }
    rewrite(before, content)
}

/// A new line such as `// ... rest unchanged`, in content that drops most of the file.
fn elision<'a>(old: &str, new: &'a str) -> Option<&'a str> {
    if new.len() * 2 > old.len() && new.lines().count() * 2 > old.lines().count() {
        return None;
    }
    let known: HashSet<_> = old.lines().map(str::trim).collect();
    new.lines().map(str::trim).find(|line| {
        let lower = line.to_lowercase();
        let aside = !lower.starts_with(char::is_alphanumeric)
            || lower.starts_with("rest ")
            || lower.ends_with("...");
        let elides = ELISIONS.iter().any(|phrase| lower.contains(phrase));
        aside && elides && line.len() <= 120 && !known.contains(line)
    })
}
