//! Git's ignore rules for one folder, as they stood when they were read.

use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::disk::read_now;

pub const FILE: &str = ".gitignore";

/// The innermost come last.
#[derive(Clone, Default)]
pub struct Rules(Vec<Arc<Gitignore>>);

impl Rules {
    /// The user's, the repository's and those of the folders between its top and `root`.
    pub fn above(root: &Path) -> Self {
        let is_top =
            |folder: &&Path| folder.join(".git/HEAD").exists() || folder.join(".git").is_file();
        let Some(top) = root.ancestors().find(is_top) else {
            return Self::default();
        };
        let users = Self(vec![GitignoreBuilder::new(top).build_global().0.into()]);
        let outer = Vec::from_iter(
            root.ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(top)),
        );
        let rules = users.with(top, ".git/info/exclude");
        let rules = outer
            .iter()
            .rfold(rules, |rules, folder| rules.with(folder, FILE));
        // A repository of dotfiles ignores all below it, and says nothing about this project.
        match rules.ignores(&root.join("belay-any-file"), false) {
            true => Self::default(),
            false => rules,
        }
    }

    /// Adds the rules of a file in `folder`. As in git, a line that is no pattern is skipped.
    pub fn with(&self, folder: &Path, file: &str) -> Self {
        let mut rules = self.clone();
        if let Ok(Some(bytes)) = read_now(&folder.join(file)) {
            let mut builder = GitignoreBuilder::new(folder);
            for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
                _ = builder.add_line(None, line);
            }
            rules.0.extend(builder.build().map(Arc::new));
        }
        rules
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|it| it.matched(path, is_folder));
        verdicts
            .find(|it| !it.is_none())
            .is_some_and(|it| it.is_ignore())
    }
}
