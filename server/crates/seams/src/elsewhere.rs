//! Sessions whose files and programs are on another machine.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use belay_kernel::{Scope, View};
use belay_protocol::{Seq, SessionId};

use crate::{FileSystem, FsResult, Session, Workspace};

seam!(Elsewhere => "elsewhere", dyn Machines => "machines");

/// Only the view of such a session has this service.
pub struct Elsewhere {
    /// The workspace's scope, whose providers are those of the machine that belay runs on.
    pub local: Scope,
}

/// The view for what stays with belay wherever a session works: the user's own files, MCP servers
/// and installed plugins.
pub fn local_view(view: &View) -> View {
    view.get::<Elsewhere>()
        .map_or_else(|_| view.clone(), |it| it.local.view())
}

/// The other machines, for code that runs outside a session. `None` stands for the local one.
/// The service is optional.
#[async_trait]
pub trait Machines: Send + Sync {
    /// Where a session without a preset works.
    async fn usual(&self) -> FsResult<Option<(Workspace, Arc<dyn FileSystem>)>>;
    /// The files that a session worked on at an event. It need not be open.
    async fn files_at(&self, id: &SessionId, seq: Seq) -> FsResult<Option<Arc<dyn FileSystem>>>;
    /// Where the session changed `path`, if it works somewhere else now.
    fn left_behind(&self, session: &Session, path: &Path) -> Option<String>;
}
