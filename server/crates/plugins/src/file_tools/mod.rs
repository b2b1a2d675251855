//! The tools that read and change single files.

mod change;
mod edit;
mod indent;
mod read;
mod relocate;
mod replace;
mod seen;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::Location;
use belay_seams::*;

pub struct FileTools;

impl Plugin for FileTools {
    const ID: &str = "file-tools";
    const NEEDS: &[&str] = seams![Workspace, dyn FileSystem, dyn Changes];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add(Self::ID, FoldSpec::of::<seen::Seen>());
        add_tool(cx, read::Read);
        add_tool(cx, write::Write);
        add_tool(cx, edit::Edit);
        add_tool(cx, relocate::Delete);
        add_tool(cx, relocate::Move);
        Ok(())
    }
}

/// A file that a call names.
#[derive(Clone)]
struct Target {
    path: PathBuf,
    /// As people and the model read it.
    name: String,
}

impl Target {
    async fn resolve(cx: &CallContext, path: &str) -> Result<Self, ToolError> {
        let path = cx
            .get::<dyn FileSystem>()?
            .resolve(Self::named(path)?)
            .await?;
        Self::new(cx, path)
    }

    /// Also gives the file system on which to do `next`.
    async fn resolve_for(
        cx: &CallContext,
        path: &str,
        next: Next,
    ) -> Result<(Self, Arc<dyn FileSystem>), ToolError> {
        let (path, fs) = resolve_for(cx.get()?, &cx.session, Self::named(path)?, next).await?;
        Ok((Self::new(cx, path)?, fs))
    }

    fn named(path: &str) -> Result<&Path, ToolError> {
        // Resolving drops the slash, and a file would take the folder's name.
        if path.ends_with('/') {
            let message = format!("{path} names a folder. Give the path of a file.");
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        Ok(path.as_ref())
    }

    fn new(cx: &CallContext, path: PathBuf) -> Result<Self, ToolError> {
        let name = cx.get::<Workspace>()?.display(&path);
        Ok(Self { path, name })
    }

    fn refuses(&self, ToolError { code, message }: ToolError) -> ToolError {
        ToolError::new(code, format!("{} was not changed: {message}", self.name))
    }

    fn at(&self, line: u32) -> Option<Location> {
        let path = self.name.clone();
        Some(Location { path, line })
    }
}

/// The model's `text` with the keys that were masked in `file` put back.
fn unmasked(cx: &CallContext, text: String, file: &[u8]) -> Result<String, ToolError> {
    match cx.view.get::<dyn Redactor>() {
        Ok(redactor) => redactor.restore(
            &text,
            &String::from_utf8_lossy(&crate::text::Encoding::decode(file)),
        ),
        Err(_) => Ok(text),
    }
}
