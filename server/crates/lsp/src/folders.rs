//! The workspace folders. Each has its own plugin tree, built when a request first needs it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Scope, Seam};
use belay_protocol::SessionId;
use belay_seams::{Agents, Documents, Store, StoreError};
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::{failed, uri};

type Build = dyn Fn(&Path) -> std::result::Result<Scope, String> + Send + Sync;

/// Where plugin trees come from, and what the command line chose.
pub struct Setup {
    /// The workspace of a client that names no folder.
    pub default_root: PathBuf,
    /// The preset of a new session that names none.
    pub default_preset: Option<String>,
    /// Takes the editor's buffers, for every tree.
    pub buffers: Arc<dyn Documents>,
    pub config: Box<dyn crate::ConfigLanguage>,
    /// Fires when a tree has looked at a changed config file.
    pub config_changed: Arc<tokio::sync::Notify>,
    /// Builds the tree of a workspace root, or says what is wrong with its configuration.
    pub build: Box<Build>,
}

pub struct Folder {
    root: PathBuf,
    /// A failure is not kept, so mending the configuration is enough.
    tree: Option<Scope>,
}

impl Folder {
    fn tree(&mut self, setup: &Setup) -> Result<Scope> {
        let tree = match self.tree.take() {
            Some(tree) => tree,
            None => (setup.build)(&self.root).map_err(failed)?,
        };
        Ok(self.tree.insert(tree).clone())
    }

    /// Cancels the folder's turns and closes its sessions.
    pub async fn stop(&self) {
        if let Some(Ok(agents)) = self.tree.as_ref().map(service::<dyn Agents>) {
            agents.shutdown().await;
        }
    }

    pub async fn unload(self) {
        if let Some(tree) = self.tree {
            tree.clear().await;
        }
    }
}

/// Lets go of the view at once, as unloading waits for views.
pub fn service<S: Seam + ?Sized>(tree: &Scope) -> Result<Arc<S>> {
    tree.view().get().map_err(failed)
}

fn no_folder() -> Error {
    failed("no local folder is open; open one in the editor")
}

pub struct Folders {
    pub setup: Setup,
    list: Vec<Folder>,
}

impl Folders {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            list: Vec::new(),
        }
    }

    pub fn start(&mut self, uris: &[String]) {
        if uris.is_empty() {
            self.add(self.setup.default_root.clone());
        }
        self.change(uris, &[]);
    }

    /// Returns the removed folders, for the caller to close. Only local folders count.
    pub fn change(&mut self, added: &[String], removed: &[String]) -> Vec<Folder> {
        let paths =
            |uris: &[String]| Vec::from_iter(uris.iter().filter_map(|it| uri::to_resolved(it)));
        let removed = paths(removed);
        let removed = self
            .list
            .extract_if(.., |folder| removed.contains(&folder.root))
            .collect();
        paths(added).into_iter().for_each(|root| self.add(root));
        removed
    }

    fn add(&mut self, root: PathBuf) {
        if self.list.iter().all(|folder| folder.root != root) {
            self.list.push(Folder { root, tree: None });
        }
    }

    pub fn take_all(&mut self) -> Vec<Folder> {
        std::mem::take(&mut self.list)
    }

    /// The tree of the folder with this URI, or of the first folder.
    pub fn named(&mut self, uri: Option<&str>) -> Result<Scope> {
        let folder = match uri {
            Some(uri) => {
                let root = uri::to_resolved(uri);
                let folder = self
                    .list
                    .iter_mut()
                    .find(|folder| Some(&folder.root) == root.as_ref());
                folder.ok_or_else(|| {
                    Error::invalid_params(format!("`{uri}` is not a local workspace folder"))
                })
            }
            None => self.list.first_mut().ok_or_else(no_folder),
        };
        folder?.tree(&self.setup)
    }

    /// The tree of the innermost folder that holds a resolved path, or else of the first folder.
    pub fn containing(&mut self, path: &Path) -> Result<Scope> {
        let inside = |folder: &&mut Folder| path.starts_with(&folder.root);
        let holders = self.list.iter_mut().filter(inside);
        match holders.max_by_key(|folder| folder.root.as_os_str().len()) {
            Some(folder) => folder.tree(&self.setup),
            None => self.named(None),
        }
    }

    /// The resolved root of each folder, and its tree if that has been built.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, Option<&Scope>)> {
        (self.list.iter()).map(|folder| (folder.root.as_path(), folder.tree.as_ref()))
    }

    /// The roots and trees that may know of a file: those around it, and those in use. With no file,
    /// all. A folder whose configuration is bad is left out.
    pub fn concerned(&mut self, path: Option<&Path>) -> Vec<(PathBuf, Scope)> {
        let around = |root: &Path| path.is_none_or(|path| path.starts_with(root));
        let folders = self
            .list
            .iter_mut()
            .filter(|it| it.tree.is_some() || around(&it.root));
        folders
            .filter_map(|it| Some((it.root.clone(), it.tree(&self.setup).ok()?)))
            .collect()
    }

    /// The file that a command's argument names: a URI, or a path from a workspace folder.
    pub fn locate(&self, name: &str) -> Result<PathBuf> {
        let mut within = self.list.iter().map(|folder| folder.root.join(name));
        let path = uri::to_path(name).or_else(|| within.clone().find(|path| path.exists()));
        let path = path.or_else(|| within.next());
        Ok(uri::resolve(&path.ok_or_else(no_folder)?))
    }

    /// The tree whose log holds the session. One folder's trouble does not hide another's sessions.
    pub fn holding(&mut self, id: &SessionId) -> Result<Scope> {
        let mut trouble = None;
        for folder in &mut self.list {
            let found = folder.tree(&self.setup).and_then(|tree| {
                match service::<dyn Store>(&tree)?.resolve(&id.0) {
                    Ok(resolved) => Ok((resolved == *id).then_some(tree)),
                    Err(StoreError::UnknownSession(_) | StoreError::Ambiguous(_)) => Ok(None),
                    Err(error) => Err(failed(error)),
                }
            });
            match found {
                Ok(Some(tree)) => return Ok(tree),
                Ok(None) => {}
                Err(error) => trouble = trouble.or(Some(error)),
            }
        }
        Err(trouble.unwrap_or_else(|| failed(StoreError::UnknownSession(id.0.clone()))))
    }
}
