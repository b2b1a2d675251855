//! A subagent's private copy of the workspace, under belay's data folder.
//!
//! It is there twice: the child works in one tree, and the other stays as the base of the merge.
//! `fs::copy` shares blocks where the file system can.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::Scope;
use belay_protocol::Seq;
use belay_seams::*;

use super::account::some_of;
use super::entries::{Entry, entry, names, transfer, walker};
use super::{Shared, rooted};
use crate::disk::private_folder;

#[derive(Clone)]
pub struct PrivateCopy {
    /// The real one.
    pub of: Arc<Workspace>,
    store: Arc<dyn Store>,
    /// The parent's id and call, which name the copy's folder and that of what is kept of it.
    name: String,
    folder: PathBuf,
    /// Lies in the parent's scope, and makes the copy the workspace.
    pub scope: Option<Scope>,
}

impl PrivateCopy {
    /// The copy that a call has or would have.
    pub fn at(parent: &Session, call: Seq) -> AgentResult<Self> {
        let (of, name) = (
            parent.view().get::<Workspace>()?,
            format!("{}-{call}", parent.id()),
        );
        let data = of.data_dir.canonicalize().unwrap_or(of.data_dir.clone());
        Ok(Self {
            folder: data.join("copies").join(&name),
            store: parent.view().get()?,
            scope: None,
            of,
            name,
        })
    }

    pub(super) async fn make(shared: &Shared, cx: &CallContext) -> Result<Self, ToolError> {
        let refuse = |why: &dyn ToString| {
            let why = why.to_string();
            ToolError::failed(format!(
                "There can be no private copy: {why}. Leave `copy` out."
            ))
        };
        if cx
            .session
            .state(|it| it.parent.as_ref().is_some_and(|it| it.original.is_some()))
        {
            return Err(refuse(&"you work in one already"));
        }
        if cx.view.get::<dyn Host>().is_ok() {
            return Err(refuse(&"the workspace is on another machine"));
        }
        let mut copy = Self::at(&cx.session, cx.seq).map_err(|it| refuse(&it))?;
        let secret = cx
            .view
            .get::<dyn SecretPaths>()
            .map(|it| it.in_any_mode(&cx.session));
        let mut left_out = secret.unwrap_or_default();
        left_out.extend(copy.folder.parent().map(Path::to_owned));
        let (fs, mut unsaved) = (cx.get::<dyn FileSystem>()?, Vec::new());
        for path in fs.unsaved_files() {
            if let Ok(name) = path.strip_prefix(&copy.of.root)
                && !forbids(&left_out, &path)
                && !name.iter().any(is_protected_name)
            {
                unsaved.extend(
                    fs.read(&path, MAX_FILE)
                        .await?
                        .map(|it| (name.to_owned(), it)),
                );
            }
        }
        let (limit, cancel) = (shared.config.max_copy_mb, cx.cancel.clone());
        let filled = copy
            .aside(move |it| it.fill(left_out, unsaved, limit, &cancel))
            .await;
        let mounted = filled.map_err(|it| refuse(&it)).and_then(|()| {
            rooted::mount(copy.workspace(), &shared.scope, cx.session.scope())
                .map_err(|it| refuse(&it))
        });
        match mounted {
            Ok(scope) => copy.scope = Some(scope),
            Err(error) => {
                copy.remove().await;
                return Err(error);
            }
        }
        Ok(copy)
    }

    pub fn base(&self) -> PathBuf {
        self.folder.join("base")
    }

    /// It has the workspace's name, as build tools may go by that.
    pub fn tree(&self) -> PathBuf {
        let name = self.of.root.file_name().unwrap_or("root".as_ref());
        self.folder.join("work").join(name)
    }

    fn workspace(&self) -> Workspace {
        Workspace {
            root: self.tree(),
            ..Workspace::clone(&self.of)
        }
    }

    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let copy = self.clone();
        tokio::task::spawn_blocking(move || work(&copy)).await?
    }

    fn fill(
        &self,
        left_out: Vec<PathBuf>,
        unsaved: Vec<(PathBuf, Vec<u8>)>,
        limit_mb: u32,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        let (root, base, tree) = (&self.of.root, self.base(), self.tree());
        let mut walk = walker(root);
        walk.filter_entry(move |it| {
            !is_protected_name(it.file_name()) && !forbids(&left_out, it.path())
        });
        let names = names(root, &walk)?;
        let sizes = names
            .iter()
            .filter_map(|it| root.join(it).symlink_metadata().ok());
        if sizes.map(|it| it.len()).sum::<u64>() > u64::from(limit_mb) << 20 {
            return Err(io::Error::other(format!(
                "the files that are not ignored take more than {limit_mb} MB (`subagents.max_copy_mb`)"
            )));
        }
        for folder in [&base, &tree] {
            private_folder(folder)?;
        }
        for name in &names {
            if cancel.is_cancelled() {
                return Err(io::Error::other("the user cancelled"));
            }
            // The second is taken from the first, so both agree even if the user is saving the file.
            transfer(root, &base, name)?;
            transfer(&base, &tree, name)?;
        }
        for (name, text) in &unsaved {
            for path in [&base, &tree].map(|it| it.join(name)) {
                private_folder(path.parent().unwrap_or(&path))?;
                fs::write(path, text)?;
            }
        }
        Ok(())
    }

    /// The paths in the copy that the log has writes to.
    fn written(&self) -> impl Iterator<Item = String> + use<> {
        let (files, tree) = (self.store.unreviewed_files(), self.tree());
        let files = files.unwrap_or_default().into_iter();
        files.filter(move |it| Path::new(it).starts_with(&tree))
    }

    /// The relative paths at which the child's tree differs from the base. A new file that is ignored
    /// counts only if a file tool wrote it, as commands leave their build products there.
    pub fn changed(&self) -> io::Result<Vec<PathBuf>> {
        let (base, tree) = (self.base(), self.tree());
        let mut all = BTreeSet::from_iter(names(&base, walker(&base).standard_filters(false))?);
        let mut walk = walker(&tree);
        walk.parents(false)
            .filter_entry(|it| !is_protected_name(it.file_name()));
        all.extend(names(&tree, &walk)?);
        all.extend(
            (self.written())
                .filter_map(|it| Some(Path::new(&it).strip_prefix(&tree).ok()?.to_owned())),
        );
        let mut changed = Vec::new();
        for name in all {
            let (old, new) = (entry(&base, &name)?, entry(&tree, &name)?);
            let size = |root: &Path| fs::metadata(root.join(&name)).map(|it| it.len());
            let read = |root: &Path| fs::read(root.join(&name));
            if old != new
                || matches!(old, Entry::File(_))
                    && (size(&base)? != size(&tree)? || read(&base)? != read(&tree)?)
            {
                changed.push(name);
            }
        }
        Ok(changed)
    }

    /// The new ignored files that may be `deleted` ones, moved or packed: `old/a` or `a.gz` for `a`.
    /// `changed` is sorted.
    pub fn ignored_namesakes<'a>(
        &self,
        deleted: impl Iterator<Item = &'a Path>,
        changed: &[PathBuf],
    ) -> Vec<PathBuf> {
        let wanted = BTreeSet::from_iter(deleted.filter_map(Path::file_name));
        if wanted.is_empty() {
            return Vec::new();
        }
        let (base, tree) = (self.base(), self.tree());
        let namesake = |found: ignore::DirEntry| {
            let name = found.path().strip_prefix(&tree).ok()?.to_owned();
            let called = [name.file_name(), name.file_stem()];
            let fits = found.file_type()?.is_file()
                && called.iter().flatten().any(|it| wanted.contains(it))
                && changed.binary_search(&name).is_err()
                && !base.join(&name).exists();
            fits.then_some(name)
        };
        let walk = walker(&tree).standard_filters(false).build();
        walk.flatten().filter_map(namesake).collect()
    }

    /// Saves the child's versions of these files where the parent can read them, and removes the copy.
    /// If they cannot be saved, the copy stays. Says so in a sentence.
    pub async fn keep(self, names: io::Result<Vec<PathBuf>>) -> String {
        let kept = self.of.spill_dir().join(format!("{}-unmerged", self.name));
        let to = kept.clone();
        let saved = self.aside(move |copy| {
            let mut shown = Vec::new();
            for name in names? {
                let deleted = entry(&copy.tree(), &name)? == Entry::Nothing;
                transfer(&copy.tree(), &to, &name)?;
                shown.push(format!(
                    "{}{}",
                    name.display(),
                    if deleted { " (deleted)" } else { "" }
                ));
            }
            Ok(shown)
        });
        let shown = match saved.await {
            Ok(shown) => shown,
            Err(error) => {
                let tree = self.tree();
                return format!(
                    "Its copy cannot be read ({error}), and is left at {}.",
                    tree.display()
                );
            }
        };
        self.remove().await;
        match shown.is_empty() {
            true => String::new(),
            false => format!(
                "Not merged: {}. Its versions are in {}.",
                some_of(shown),
                kept.display()
            ),
        }
    }

    /// Merges nothing and loses nothing.
    pub async fn abandon(self) -> String {
        if !self.folder.exists() {
            return String::new();
        }
        let changed = self.aside(Self::changed).await;
        self.keep(changed).await
    }

    pub async fn remove(self) {
        if let Some(scope) = &self.scope {
            scope.clear().await;
        }
        let removed = self.aside(|copy| {
            for path in copy.written() {
                _ = copy.store.reviewed(&path, i64::MAX as u64);
            }
            _ = fs::remove_dir_all(copy.workspace().state_dir());
            fs::remove_dir_all(&copy.folder)
        });
        if let Err(error) = removed.await
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", self.folder.display());
        }
    }
}
