//! `delete` and `move`, for single files. The store keeps the content, so both can be taken back.

use std::path::Path;

use belay_kernel::View;
use belay_seams::*;
use belay_session::OpenCall;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use super::change::{self, Report, Wanted};
use super::seen::{self, Knowledge};

pub struct Delete;

#[derive(Deserialize, JsonSchema)]
pub struct DeleteArgs {
    path: String,
}

#[async_trait]
impl TypedTool for Delete {
    const NAME: &str = "delete";
    const DESCRIPTION: &str = "Delete a file.";
    type Args = DeleteArgs;
    const RETURNS: fn() -> serde_json::Value = returns::<Report>;

    fn title(args: &DeleteArgs) -> String {
        args.path.clone()
    }

    async fn plan(&self, cx: CallContext, args: DeleteArgs) -> Result<Plan, ToolError> {
        let file = not_a_link(&cx, &args.path).await?;
        let fs = cx.get()?;
        change::plan(cx, (file, fs), |_, file, before| {
            before.ok_or_else(|| FsError::NotFound(file.path.clone()))?;
            Ok(Wanted {
                after: None,
                known: false,
                note: None,
            })
        })
        .await
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        recover_writes(view, call).await
    }
}

pub struct Move;

#[derive(Deserialize, JsonSchema)]
pub struct MoveArgs {
    from: String,
    to: String,
}

#[async_trait]
impl TypedTool for Move {
    const NAME: &str = "move";
    const DESCRIPTION: &str = "Move or rename a file. `to` is its new path, which must be free.";
    type Args = MoveArgs;
    const RETURNS: fn() -> serde_json::Value = returns::<Report>;

    fn title(args: &MoveArgs) -> String {
        format!("{} → {}", args.from, args.to)
    }

    async fn plan(&self, cx: CallContext, args: MoveArgs) -> Result<Plan, ToolError> {
        let from = not_a_link(&cx, &args.from).await?;
        let to = not_a_link(&cx, &args.to).await?;
        let write = |file: &Target, diff| Access::Write {
            path: file.path.clone(),
            diff,
            line: 1,
            change: None,
        };
        let access = vec![
            Access::Read(from.path.clone()),
            write(&from, format!("rename from {}\n", from.name)),
            write(&to, format!("rename to {}\n", to.name)),
        ];
        Ok(Plan::new(access, rename(cx, from, to)))
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        recover_writes(view, call).await
    }
}

async fn rename(cx: CallContext, from: Target, to: Target) -> Result<Report, ToolError> {
    let (fs, changes) = (cx.get::<dyn FileSystem>()?, cx.get::<dyn Changes>()?);
    let note = (changes.rename(change::author(&cx), &from.path, &to.path)).await?;
    if let Ok(Some(content)) = fs.read(&to.path, MAX_FILE).await
        && let Ok(Knowledge::Whole) = seen::knowledge(&cx, &from, &content)
    {
        seen::record(&cx, &to, &hash(&content), None);
    }
    Ok(Report {
        message: format!("Moved {} to {}.", from.name, to.name),
        notes: note.into_iter().collect(),
        summary: "moved".into(),
        diff: None,
        location: to.at(1),
    })
}

/// Resolving follows links, so these tools would act on a link's target, which nobody means.
async fn not_a_link(cx: &CallContext, path: &str) -> Result<Target, ToolError> {
    let file = Target::resolve(cx, path).await?;
    let given = Path::new(path);
    if let (Some(folder), Some(name)) = (given.parent(), given.file_name()) {
        let folder = cx.get::<dyn FileSystem>()?.resolve(folder).await?;
        if folder.join(name) != file.path {
            return Err(ToolError::failed(format!(
                "{path} leads to {}. Name that file, or use a command to act on the link.",
                file.name
            )));
        }
    }
    Ok(file)
}
