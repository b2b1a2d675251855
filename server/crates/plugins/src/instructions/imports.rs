//! `@path` in an instruction file brings that file along, under the rules for links.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use belay_seams::{FileQuery, FileSystem, Session, Workspace};

use super::Told;
use super::folder::{self, MAX_BYTES, is_instructions};
use crate::briefing::{self, Owner};

/// Of the `@` words that one folder's files lead to, this many are looked up.
const MAX_WORDS: usize = 200;
/// Once this much has been brought along, no further file is.
const MAX_TOTAL: usize = 2 * MAX_BYTES;

/// Those of one folder's instruction files. Each file comes once, so a circle ends.
pub struct Imports<'a> {
    session: &'a Session,
    workspace: &'a Workspace,
    folder: &'a Path,
    seen: BTreeSet<PathBuf>,
    words: usize,
    bytes: usize,
}

impl<'a> Imports<'a> {
    pub fn new(session: &'a Session, workspace: &'a Workspace, folder: &'a Path) -> Self {
        let (seen, words, bytes) = Default::default();
        Self {
            session,
            workspace,
            folder,
            seen,
            words,
            bytes,
        }
    }

    /// The text of `file`, followed by those of the files that it names, and that they name.
    pub async fn expand(&mut self, file: PathBuf, owner: Owner, mut text: String) -> String {
        self.seen.insert(file.clone());
        let mut queue = VecDeque::from([(named(&text), file, owner)]);
        while let Some((words, file, owner)) = queue.pop_front() {
            let name = self.workspace.display(&file);
            for word in words {
                self.words += 1;
                if self.words > MAX_WORDS || self.bytes > MAX_TOTAL {
                    let notice = format!(
                        "@{word} in {name} and all later imports are left out: the limit is {MAX_WORDS} imports or {} KiB.",
                        MAX_TOTAL >> 10
                    );
                    Told::notice(self.session, notice);
                    return text;
                }
                match self.read(&file, &word, owner).await {
                    Ok(None) => {}
                    Ok(Some(read)) => {
                        self.bytes += read.text.len();
                        text +=
                            &format!("\n\n[@{word}, which {name} imports:]\n{}", read.text.trim());
                        // A repository's file gains no rights from who imports it.
                        let inside = read.path.starts_with(&self.workspace.root);
                        let owner = if inside { Owner::Workspace } else { owner };
                        read.notices().for_each(|it| Told::notice(self.session, it));
                        queue.push_back((named(&read.text), read.path, owner));
                    }
                    Err(cause) => {
                        let notice = format!("@{word} in {name} is left out: {cause}.");
                        Told::notice(self.session, notice);
                    }
                }
            }
        }
        text
    }

    /// Nothing for a file that the model gets anyway, or for a word such as `@someone`.
    async fn read(
        &mut self,
        from: &Path,
        word: &str,
        owner: Owner,
    ) -> Result<Option<briefing::Text>, String> {
        let fs = owner.view(self.session).get::<dyn FileSystem>();
        let fs = fs.map_err(|it| it.to_string())?;
        let path = match word.starts_with("~/") {
            true => word.into(),
            false => from.with_file_name(word),
        };
        let Ok(path) = fs.resolve(&path).await else {
            return Ok(None);
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let own = is_instructions(&name) && folder::of(self.workspace, &path) == Some(self.folder);
        let meant = briefing::is_markdown(&path) || fs.mode(&path).await.is_ok();
        if own || !meant || !self.seen.insert(path.clone()) {
            return Ok(None);
        }
        let read = briefing::read(self.session, &path, owner, MAX_BYTES).await?;
        // "Never print @secrets.json" is no wish to send it.
        if !briefing::is_markdown(&path) && self.is_ignored(&*fs, &path).await {
            return Err("git ignores it, and it is not Markdown".into());
        }
        Ok(Some(read))
    }

    /// A search is asked, as it knows the rules wherever the workspace is.
    async fn is_ignored(&self, fs: &dyn FileSystem, file: &Path) -> bool {
        let Ok(inside) = file.strip_prefix(&self.workspace.root) else {
            return false;
        };
        let query = FileQuery {
            root: self.workspace.root.clone(),
            glob: Some(globset::escape(&inside.to_string_lossy())),
            limit: 1,
            ..FileQuery::default()
        };
        !fs.glob(query).await.is_ok_and(|it| !it.items.is_empty())
    }
}

/// What follows each `@` that begins a word, outside code.
fn named(text: &str) -> Vec<String> {
    let mut fence = None;
    let prose = text.lines().filter(|line| {
        let line = line.trim_start();
        let mark = ["```", "~~~"].into_iter().find(|it| line.starts_with(it));
        if mark.is_some() && (fence.is_none() || fence == mark) {
            fence = fence.xor(mark);
        }
        fence.or(mark).is_none()
    });
    let words = prose
        .flat_map(|line| line.split('`').step_by(2))
        .flat_map(str::split_whitespace);
    words
        .filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'))
        .map(|word| word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']))
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}
