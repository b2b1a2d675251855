//! A folder that the client works in: its plugin tree, and the client's view of its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::Result;
use belay_kernel::{Scope, Seam};
use belay_seams::{Agents, AskedEditor, async_trait};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::{Link, acp, failed, invalid};

/// Tables for `mcp.servers`, by name.
pub type Servers = Map<String, Value>;

type Build = dyn Fn(&Path, &Servers, Arc<dyn AskedEditor>) -> Result<Scope, String> + Send + Sync;

/// Where plugin trees come from, and what the command line chose.
pub struct Setup {
    /// The workspace of a request that names none.
    pub default_root: PathBuf,
    pub preset: Option<String>,
    /// Builds the tree of a workspace root, or says what is wrong with its configuration.
    pub build: Box<Build>,
}

pub struct Folder {
    pub servers: Servers,
    pub tree: Scope,
    pub files: Arc<Files>,
}

pub struct Files {
    link: Link,
    offered: acp::FileSystemCapabilities,
    /// As the client spells it. `root` is the same with links resolved.
    pub cwd: PathBuf,
    root: PathBuf,
    /// The open sessions, the one in use last. A request for a file must name one.
    sessions: Mutex<Vec<acp::SessionId>>,
}

impl Folder {
    pub fn build(
        setup: &Setup,
        link: &Link,
        offered: acp::FileSystemCapabilities,
        cwd: &Path,
        servers: Servers,
    ) -> Result<Self> {
        let unusable = |why: String| invalid(format!("cannot work in `{}`: {why}", cwd.display()));
        if !cwd.is_absolute() {
            return Err(unusable("`cwd` must be an absolute path".into()));
        }
        let files = Arc::new(Files {
            link: link.clone(),
            offered,
            cwd: cwd.into(),
            root: cwd
                .canonicalize()
                .map_err(|why| unusable(why.to_string()))?,
            sessions: Mutex::default(),
        });
        let tree = (setup.build)(&files.root, &servers, files.clone()).map_err(failed)?;
        Ok(Self {
            servers,
            tree,
            files,
        })
    }

    pub async fn stop(&self) {
        if let Ok(agents) = self.service::<dyn Agents>() {
            agents.shutdown().await;
        }
        self.tree.clear().await;
    }

    /// Lets go of the view at once, as unloading waits for views.
    pub fn service<S: Seam + ?Sized>(&self) -> Result<Arc<S>> {
        self.tree.view().get().map_err(failed)
    }
}

impl Files {
    /// A resolved or relative path, as the client knows it.
    pub fn spelled(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.cwd.join(path.strip_prefix(&self.root).unwrap_or(path))
    }

    pub fn used_by(&self, session: &acp::SessionId) {
        self.left_by(session);
        self.sessions.lock().push(session.clone());
    }

    pub fn left_by(&self, session: &acp::SessionId) {
        self.sessions.lock().retain(|it| it != session);
    }

    fn session(&self) -> Option<acp::SessionId> {
        self.sessions.lock().last().cloned()
    }
}

#[async_trait]
impl AskedEditor for Files {
    fn shows(&self, path: &Path) -> bool {
        self.offered.read_text_file && path.starts_with(&self.root) && self.session().is_some()
    }

    async fn read(&self, path: &Path) -> Result<String, String> {
        let session = self.session().ok_or("no session is open")?;
        let request = acp::ReadTextFileRequest::new(session, self.spelled(path));
        let answer = self.link.send_request(request).block_task().await;
        answer.map(|it| it.content).map_err(|why| why.message)
    }

    async fn write(&self, path: &Path, text: String) -> Result<(), String> {
        let session = self.session().filter(|_| self.offered.write_text_file);
        let session = session.ok_or("it takes no edits")?;
        let request = acp::WriteTextFileRequest::new(session, self.spelled(path), text);
        let answer = self.link.send_request(request).block_task().await;
        answer.map(drop).map_err(|why| why.message)
    }
}

/// The client's MCP servers as belay's settings.
pub fn servers(given: Vec<acp::McpServer>) -> Servers {
    let table = |server| match server {
        acp::McpServer::Stdio(it) => {
            let env = Map::from_iter(it.env.into_iter().map(|it| (it.name, it.value.into())));
            let table = json!({"command": it.command, "args": it.args, "env": env});
            Some((it.name, table))
        }
        acp::McpServer::Http(it) => {
            let headers = it.headers.into_iter().map(|it| (it.name, it.value.into()));
            let table = json!({"url": it.url, "headers": Map::from_iter(headers)});
            Some((it.name, table))
        }
        // The plugin tells the user that it does not speak this.
        acp::McpServer::Sse(it) => Some((it.name, json!({"url": it.url, "type": "sse"}))),
        _ => None,
    };
    let mut servers = Servers::new();
    for (name, table) in given.into_iter().filter_map(table) {
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while name.is_empty() || servers.contains_key(&name) {
            name.push('_');
        }
        servers.insert(name, table);
    }
    servers
}
