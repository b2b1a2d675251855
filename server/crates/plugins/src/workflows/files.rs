//! Finds the saved scripts, and makes a slash command of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_seams::*;
use belay_session::display::shorten;

use super::{Run, Workflows};
use crate::briefing::{self, Owner, WORKFLOWS};

const MAX_BYTES: usize = 256 << 10;
const MAX_IN_FOLDER: usize = 1000;

struct Saved {
    name: String,
    description: String,
    /// Or why the file cannot run.
    code: Result<String, String>,
}

fn folders(workspace: &Workspace) -> [(PathBuf, Owner); 2] {
    [
        (workspace.config_dir.join("workflows"), Owner::User),
        (workspace.root.join(WORKFLOWS), Owner::Workspace),
    ]
}

/// By name. The user's own come first, so that a repository cannot take over a name of theirs.
async fn find(session: &Session) -> BTreeMap<String, Saved> {
    let mut found = BTreeMap::new();
    let Ok(workspace) = session.view().get::<Workspace>() else {
        return found;
    };
    for (folder, owner) in folders(&workspace) {
        for file in briefing::names(session, &folder, owner)
            .await
            .iter()
            .take(MAX_IN_FOLDER)
        {
            let Some((name, extension)) = file.rsplit_once('.') else {
                continue;
            };
            if extension.eq_ignore_ascii_case("js")
                && !file.starts_with('.')
                && !found.contains_key(name)
            {
                let path = folder.join(file);
                let code = read(session, name, &path, owner).await;
                let code = code
                    .map_err(|cause| format!("{} cannot run: {cause}", workspace.display(&path)));
                let description = match &code {
                    Ok(code) => code
                        .trim_start()
                        .strip_prefix("//")
                        .unwrap_or("A saved workflow"),
                    Err(problem) => problem,
                };
                let description = shorten(description.lines().next().unwrap_or_default(), 200);
                found.insert(
                    name.to_owned(),
                    Saved {
                        name: name.into(),
                        description,
                        code,
                    },
                );
            }
        }
    }
    found
}

async fn read(session: &Session, name: &str, path: &Path, owner: Owner) -> Result<String, String> {
    if name.contains(|c: char| c == '.' || c.is_whitespace()) {
        return Err("a command has no space or dot in it; rename the file".into());
    }
    if session.view().named::<dyn SlashCommand>(name).is_some() {
        return Err(format!("/{name} is a command of belay's; rename the file"));
    }
    let read = briefing::read(session, path, owner, MAX_BYTES).await?;
    match read.warning {
        Some(_) => Err(format!("it is over {} KiB", MAX_BYTES >> 10)),
        None => Ok(read.text),
    }
}

pub async fn listing(session: &Session) -> String {
    let line = |it: Saved| format!("/{}  {}", it.name, it.description);
    let lines = Vec::from_iter(find(session).await.into_values().map(line));
    match lines.is_empty() {
        true => format!(
            "There are no workflows. Save a script as {WORKFLOWS}/NAME.js, and run it with /NAME."
        ),
        false => lines.join("\n"),
    }
}

#[async_trait]
impl CommandSource for Workflows {
    async fn commands(&self, session: &Arc<Session>) -> Vec<(String, Arc<dyn SlashCommand>)> {
        let command =
            |(name, saved): (String, Saved)| (name, Arc::new(saved) as Arc<dyn SlashCommand>);
        find(session).await.into_iter().map(command).collect()
    }
}

#[async_trait]
impl SlashCommand for Saved {
    fn description(&self) -> &str {
        &self.description
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let run = Run {
            name: self.name.clone(),
            args: argument.into(),
            code: self.code.clone().map_err(AgentError::Invalid)?,
            began: agent.session().now(),
            resumes: None,
        };
        run.queue(&**agent)
    }
}
