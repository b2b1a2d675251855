//! Skills: instructions for one kind of task, which enter the context only when they are wanted.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::Session;

seam!(dyn SkillSource => "skill-source");

#[derive(Clone, Debug)]
pub struct Skill {
    /// Lower-case letters, digits, `-` and `_`.
    pub name: String,
    /// What it does, and when to use it.
    pub description: String,
    pub body: String,
    /// Where it is written down. Its other files are beside that one.
    pub file: Option<PathBuf>,
    /// The model is not told of it, and only `/name` loads it.
    pub user_only: bool,
}

#[derive(Default)]
pub struct FoundSkills {
    /// Of two with one name, the first holds, as does an earlier source's.
    pub skills: Vec<Skill>,
    /// For the user. Each names its file and its cause.
    pub problems: Vec<String>,
}

#[async_trait]
pub trait SkillSource: Send + Sync {
    /// Asked once in a turn, and whenever slash commands are listed.
    async fn skills(&self, session: &Arc<Session>) -> FoundSkills;
}
