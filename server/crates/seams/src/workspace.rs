//! The facts that a tree is built on: its folders and the clock.

use std::path::{Path, PathBuf};
use std::time::Duration;

seam!(Workspace => "workspace", dyn Clock => "clock", dyn Host => "host");

#[derive(Clone, Debug)]
pub struct Workspace {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    /// The folder that belay was opened in, where `root` is another. The state belongs to it.
    pub opened: Option<PathBuf>,
    /// The user's own settings.
    pub config_dir: PathBuf,
    /// What belay stores for all workspaces.
    pub data_dir: PathBuf,
}

impl Workspace {
    /// What only the user may change. A workspace that is belay's own folder is so as a whole: a new
    /// file in it could be config, which applies at the next step. `real` follows links.
    pub fn protected(&self, real: impl Fn(&Path) -> PathBuf) -> Vec<PathBuf> {
        let own = [&self.config_dir, &self.data_dir].map(|folder| real(folder));
        let named = crate::PROTECTED.map(|name| self.root.join(name));
        let own = own.into_iter().filter(|folder| *folder == self.root);
        named.into_iter().chain(own).collect()
    }

    /// What belay stores for this workspace, the log among it. It may not exist yet.
    pub fn state_dir(&self) -> PathBuf {
        let root = self.opened.as_ref().unwrap_or(&self.root);
        let hash = blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex();
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().take(40).collect();
        self.data_dir
            .join("workspaces")
            .join(format!("{name}-{}", &hash[..12]))
    }

    /// Output too long for a result, with keys masked. The model may read it, unlike all around it.
    pub fn spill_dir(&self) -> PathBuf {
        self.state_dir().join("output")
    }

    /// A path as people and the model read it: relative if it is inside the workspace.
    pub fn display(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    }
}

pub trait Clock: Send + Sync {
    /// Milliseconds since the Unix epoch.
    fn now(&self) -> u64;
    /// How long a wait between two attempts really takes.
    fn lasts(&self, wait: Duration) -> Duration {
        wait
    }
}

/// The machine, where it is not the one that belay runs on. The service is optional.
pub trait Host: Send + Sync {
    fn os(&self) -> &str;
    fn home(&self) -> Option<PathBuf>;
    /// The path with its links followed.
    fn real(&self, path: &Path) -> PathBuf;
}
