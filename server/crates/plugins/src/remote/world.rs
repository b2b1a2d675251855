//! What mounts in the scope of a session that works on another machine.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;

use super::files::Files;
use super::link::Link;
use super::places::Whereabouts;

/// They hold the workspace from when they mount, so the session gets its own of each.
pub const MOUNTED_AGAIN: [&str; 6] = [
    "checks",
    "instructions",
    "lsp",
    "permissions",
    "prompt",
    "skill-folders",
];

/// They watch the local disk or the editor's buffers, where a path names some other file.
fn is_local_only(plugin: &str) -> bool {
    ["diagnostics", "documents", "shell-changes"].contains(&plugin)
}

pub struct World(pub Arc<Whereabouts>);

impl Plugin for World {
    const ID: &str = "remote";
    const PROVIDES: &[&str] = seams![
        Elsewhere,
        Workspace,
        dyn Host,
        dyn FileSystem,
        dyn Subprocess,
        dyn Sandbox,
        dyn SymbolIndex
    ];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let (link, local) = (&self.0.link, self.0.link.local.view());
        cx.provide(self.0.clone());
        let workspace = local.get::<Workspace>()?;
        cx.provide(Arc::new(Elsewhere {
            local: link.local.clone(),
        }));
        cx.provide(Arc::new(link.workspace(&workspace)));
        cx.provide::<dyn Host>(link.clone());
        // What the user has switched off stays off.
        if local.get::<dyn FileSystem>().is_ok() {
            cx.provide::<dyn FileSystem>(Arc::new(Files::new(link.clone(), &workspace)));
        }
        if local.get::<dyn Subprocess>().is_ok() {
            cx.provide::<dyn Subprocess>(link.clone());
        }
        if local.get::<dyn Sandbox>().is_ok() {
            cx.provide::<dyn Sandbox>(link.clone());
        }
        if local.get::<dyn SymbolIndex>().is_ok() {
            cx.provide::<dyn SymbolIndex>(link.clone());
        }
        cx.hide::<dyn Documents>(|_| true);
        cx.hide::<dyn Diagnostics>(|_| true);
        cx.hide::<dyn PreStep>(is_local_only);
        cx.hide::<dyn Execute>(is_local_only);
        cx.hide::<dyn PostExecute>(is_local_only);
        cx.hide::<dyn Interrupted>(is_local_only);
        Ok(())
    }
}

/// Part of a preset that names a machine, so that it fails rather than work here if `remote` is off.
pub struct NeverLocal;

impl Plugin for NeverLocal {
    const ID: &str = "preset-remote";
    const NEEDS: &[&str] = seams![dyn Machines];
    type Config = NoConfig;

    fn mount(&self, _: &mut Mount, _: NoConfig) -> Result<()> {
        Ok(())
    }
}

impl Link {
    pub fn known_root(&self) -> &Path {
        self.facts.get().map_or(&self.root, |it| &it.root)
    }

    pub fn workspace(&self, local: &Workspace) -> Workspace {
        Workspace {
            root: self.known_root().into(),
            opened: Some(local.root.clone()),
            ..local.clone()
        }
    }

    /// Names the machine and the folder, whatever command leads there.
    pub fn place(&self) -> String {
        let name = self.facts.get().map_or("", |it| &it.name);
        format!("{name}:{}", self.known_root().display())
    }
}

/// No step begins before the facts and the places that policy asks about are known.
impl Host for Link {
    fn os(&self) -> &str {
        self.facts.get().map_or("", |it| &it.os)
    }

    fn home(&self) -> Option<PathBuf> {
        self.facts.get()?.home.clone()
    }

    fn real(&self, path: &Path) -> PathBuf {
        let known = self.real.lock().get(path).cloned();
        known.unwrap_or_else(|| path.into())
    }
}

impl Sandbox for Link {
    fn status(&self) -> SandboxStatus {
        let facts = self.facts.get();
        let backend = facts.and_then(|it| it.sandbox.as_deref());
        let mut known = ["bubblewrap", "landlock", "seatbelt"].into_iter();
        SandboxStatus {
            backend: known.find(|it| backend == Some(*it)),
            protects_inside_writable: facts.is_some_and(|it| it.protects_inside_writable),
            reason: facts.map_or("not connected yet".into(), |it| it.sandbox_reason.clone()),
        }
    }

    fn enclose(&self, _: &Confinement, _: &Path) -> io::Result<Enclosure> {
        Err(io::Error::other("the other machine builds its own sandbox"))
    }
}
