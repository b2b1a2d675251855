//! `edit`: replaces text that occurs once, and leaves every other byte of the file as it is.

use belay_kernel::View;
use belay_seams::*;
use belay_session::OpenCall;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Wanted};
use super::replace::replace;
use super::seen::{Knowledge, knowledge};
use super::{Target, unmasked};

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[async_trait]
impl TypedTool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str = "Replace old_string with new_string in a file. \
        old_string must match exactly once, unless replace_all is set.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<change::Report>;

    fn title(args: &Args) -> String {
        args.path.clone()
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let file = Target::resolve_for(&cx, &args.path, Next::Read).await?;
        change::plan(cx, file, |cx, file, before| {
            let before = before.ok_or_else(|| FsError::NotFound(file.path.clone()))?;
            let all = args.replace_all.unwrap_or(false);
            let (old, new) = (
                unmasked(cx, args.old_string, before)?,
                unmasked(cx, args.new_string, before)?,
            );
            let (after, note) =
                replace(before, &old, &new, all).map_err(|error| file.refuses(error))?;
            Ok(Wanted {
                after: Some(after),
                known: matches!(knowledge(cx, file, before)?, Knowledge::Whole),
                note,
            })
        })
        .await
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        recover_writes(view, call).await
    }
}
