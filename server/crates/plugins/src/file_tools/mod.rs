//! The tools that read and change single files.

mod read;
mod seen;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;

pub struct FileTools;

impl Plugin for FileTools {
    const ID: &str = "file-tools";
    const NEEDS: &[&str] = seams![Workspace, dyn FileSystem];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add(Self::ID, FoldSpec::of::<seen::Seen>());
        add_tool(cx, read::Read);
        Ok(())
    }
}

/// A file that a call names.
#[derive(Clone)]
struct Target {
    path: std::path::PathBuf,
    /// As people and the model read it.
    name: String,
}

impl Target {
    async fn resolve(cx: &CallContext, path: &str) -> Result<Self, ToolError> {
        let path = cx.get::<dyn FileSystem>()?.resolve(path.as_ref()).await?;
        let name = cx.get::<Workspace>()?.display(&path);
        Ok(Self { path, name })
    }

    fn at(&self, line: u32) -> Option<belay_protocol::Location> {
        let path = self.name.clone();
        Some(belay_protocol::Location { path, line })
    }
}
