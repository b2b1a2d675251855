//! The instruction files of one folder.

use std::path::Path;

use belay_seams::{Session, Workspace};

use super::Told;
use super::imports::Imports;
use crate::briefing::{self, Owner};

const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];
/// The files in it are those of the folder around it.
pub const ANNEX: &str = ".claude";
pub const MAX_BYTES: usize = 32 << 10;

/// Each file's name as it is shown, and its text. No text is empty, and no two are the same.
pub async fn files(
    session: &Session,
    workspace: &Workspace,
    folder: &Path,
    owner: Owner,
) -> Vec<(String, String)> {
    let mut names = briefing::names(session, folder, owner).await;
    if names.iter().any(|it| it == ANNEX) {
        let inner = briefing::names(session, &folder.join(ANNEX), owner).await;
        names.extend(inner.iter().map(|it| format!("{ANNEX}/{it}")));
    }
    let rank = |name: &String| rank(name.rsplit('/').next()?);
    names.retain(|name| rank(name).is_some());
    names.sort_by_key(rank);
    let (mut files, mut texts) = (Vec::new(), Vec::new());
    let mut imports = Imports::new(session, workspace, folder);
    for name in names {
        let path = folder.join(name);
        let name = workspace.display(&path);
        match briefing::read(session, &path, owner, MAX_BYTES).await {
            Ok(read) => {
                let text = without_imports(&read.text);
                if !text.is_empty() && !texts.contains(&text) {
                    read.notices().for_each(|it| Told::notice(session, it));
                    texts.push(text.clone());
                    files.push((name, imports.expand(read.path, owner, text).await));
                }
            }
            Err(cause) => Told::notice(session, format!("{name} is left out: {cause}.")),
        }
    }
    files
}

pub fn is_instructions(name: &str) -> bool {
    rank(name).is_some()
}

fn rank(name: &str) -> Option<usize> {
    NAMES.iter().position(|it| it.eq_ignore_ascii_case(name))
}

/// The folder whose instructions `file` holds.
pub fn of<'a>(workspace: &Workspace, file: &'a Path) -> Option<&'a Path> {
    let folder = file.parent()?;
    match folder.ends_with(ANNEX) && folder != workspace.root && folder != workspace.config_dir {
        true => folder.parent(),
        false => Some(folder),
    }
}

/// A line such as `@AGENTS.md` points to a file that is read in its own right.
fn without_imports(text: &str) -> String {
    let is_import = |line: &str| {
        let target = line.trim().strip_prefix('@');
        target.is_some_and(|it| is_instructions(it.trim_start_matches("./")))
    };
    let lines = Vec::from_iter(text.lines().filter(|line| !is_import(line)));
    lines.join("\n").trim().into()
}
