//! Which files a search sees: hidden ones too, but not `.git` nor what ignore files name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use belay_seams::forbids;
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder};

/// Walks what a search sees. `enter` is asked last, and about a folder before it is listed.
pub fn walker(
    root: &Path,
    exclude: &[PathBuf],
    enter: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    // This set is asked about every file. It is nearly always empty, and then costs nothing.
    let exclude = exclude.iter().filter(|path| path.starts_with(root));
    let exclude: BTreeSet<_> = exclude.cloned().collect();
    let mut walker = WalkBuilder::new(root);
    // Only when it requires git does the walker stop reading rules at the top of a repository.
    let repository = root.ancestors().find(|folder| folder.join(".git").exists());
    walker.require_git(repository.is_some());
    walker.parents(!ignored_from_above(root, repository));
    walker.hidden(false).filter_entry(move |entry| {
        entry.file_name() != ".git" && !exclude.contains(entry.path()) && enter(entry)
    });
    walker
}

/// Whether a search from `root` would come to `file`, which need not exist.
pub fn comes_to(root: &Path, exclude: &[PathBuf], file: &Path) -> bool {
    file.strip_prefix(root).is_ok_and(|below| {
        let mut rules = walker(root, &[], |_| true).build_matchers().into_iter();
        !forbids(exclude, file)
            && below.iter().all(|name| name != ".git")
            && rules.all(|mut rules| !rules.matched(below, false).is_ignore())
    })
}

/// Whether the rules of outer folders hide all of `root`, as those of a build folder or of a home
/// folder under git do. Whoever names such a folder wants it searched.
fn ignored_from_above(root: &Path, repository: Option<&Path>) -> bool {
    let any_file = root.join("belay-any-file");
    let outer = root.ancestors().skip(1);
    outer
        .take_while(|folder| repository.is_none_or(|top| folder.starts_with(top)))
        .map(|folder| Gitignore::new(folder.join(".gitignore")).0)
        .filter(|rules| !rules.is_empty())
        .map(|rules| {
            rules
                .matched_path_or_any_parents(&any_file, false)
                .map(|_| ())
        })
        .find(|verdict| !verdict.is_none())
        .is_some_and(|verdict| verdict.is_ignore())
}
