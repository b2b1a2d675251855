//! Finds skills in the workspace's folders and the user's: one folder for each, with a `SKILL.md`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_kernel::{Mount, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::header;
use crate::briefing::{self, Owner};

const FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const FILE: &str = "SKILL.md";
const MAX_BYTES: usize = 64 << 10;
const MAX_IN_FOLDER: usize = 1000;
/// A broken collection must not bury the conversation.
const MAX_PROBLEMS: usize = 10;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Whether to look in `~/.agents/skills` and `~/.claude/skills`. By default, unless `BELAY_HOME` is set.
    home: bool,
}

impl Default for Config {
    fn default() -> Self {
        let home = std::env::var_os("BELAY_HOME").is_none_or(|it| it.is_empty());
        Self { home }
    }
}

pub struct SkillFolders;

impl Plugin for SkillFolders {
    const ID: &str = "skill-folders";
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let workspace = cx.need::<Workspace>()?;
        let mut roots = Vec::from(FOLDERS.map(|it| (workspace.root.join(it), Owner::Workspace)));
        roots.push((workspace.config_dir.join("skills"), Owner::User));
        if let Some(home) = std::env::home_dir().filter(|_| config.home) {
            roots.extend(FOLDERS.map(|it| (home.join(it), Owner::User)));
            // They hold in every workspace, also when this one has the home folder in it.
            if home
                .canonicalize()
                .is_ok_and(|it| it.starts_with(&workspace.root))
            {
                let folders = FOLDERS.map(|it| home.join(it));
                cx.add(Self::ID, Arc::new(UserScripts(folders.into())));
            }
        }
        cx.add::<dyn SkillSource>(Self::ID, Arc::new(Scanner { workspace, roots }));
        Ok(())
    }
}

struct Scanner {
    workspace: Arc<Workspace>,
    roots: Vec<(PathBuf, Owner)>,
}

impl Scanner {
    async fn add(&self, session: &Session, folder: &Path, owner: Owner, found: &mut FoundSkills) {
        let names = briefing::names(session, folder, owner).await;
        let Some(name) = names.iter().find(|it| it.eq_ignore_ascii_case(FILE)) else {
            return;
        };
        let file = folder.join(name);
        let read = briefing::read(session, &file, owner, MAX_BYTES).await;
        let skill = read.and_then(|read| {
            let folder = folder.file_name().unwrap_or_default().to_string_lossy();
            let skill = header::parse(&read.text, &folder)?;
            found.problems.extend(read.notices());
            Ok(Skill {
                file: Some(read.path),
                ..skill
            })
        });
        match skill {
            Ok(skill) => found.skills.push(skill),
            Err(cause) => {
                let file = self.workspace.display(&file);
                found
                    .problems
                    .push(format!("The skill {file} is left out: {cause}."));
            }
        }
    }
}

#[async_trait]
impl SkillSource for Scanner {
    async fn skills(&self, session: &Arc<Session>) -> FoundSkills {
        let mut found = FoundSkills::default();
        for (root, owner) in &self.roots {
            let names = briefing::names(session, root, *owner).await;
            if names.len() > MAX_IN_FOLDER {
                let root = self.workspace.display(root);
                found.problems.push(format!(
                    "Only the first {MAX_IN_FOLDER} skills in {root} are used."
                ));
            }
            for name in names.iter().take(MAX_IN_FOLDER) {
                self.add(session, &root.join(name), *owner, &mut found)
                    .await;
            }
        }
        if found.problems.len() > MAX_PROBLEMS {
            let more = found.problems.drain(MAX_PROBLEMS - 1..).count();
            found
                .problems
                .push(format!("There are {more} more problems with skills."));
        }
        found
    }
}
