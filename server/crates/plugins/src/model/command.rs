//! `/model`, which switches a session's model through the log, and remembers the names that were used.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use belay_protocol::{Choice, SessionSet};
use belay_seams::*;

use super::directory::Directory;

pub const KEY: &str = "model.name";
const REMEMBERED: usize = 10;

pub struct ModelCommand {
    pub directory: Arc<Directory>,
}

impl ModelCommand {
    fn current(&self, session: &Session) -> Option<String> {
        let chosen = session.state(|state| state.settings.get(KEY).cloned());
        chosen.or_else(|| self.directory.default_name().ok())
    }

    /// Holds a name on each line, the last used first. Each base URL has its own.
    fn recent_file(&self, session: &Session) -> Option<PathBuf> {
        let workspace = session.view().get::<Workspace>().ok()?;
        let server = hash(
            self.directory
                .config
                .base_url
                .as_deref()
                .unwrap_or_default()
                .as_bytes(),
        );
        Some(workspace.data_dir.join("models").join(&server[..16]))
    }

    /// The current name comes first.
    fn names(&self, session: &Session) -> Vec<String> {
        let recent = self
            .recent_file(session)
            .and_then(|file| fs::read_to_string(file).ok());
        let recent = recent
            .iter()
            .flat_map(|text| text.split_whitespace().map(String::from));
        let mut names = Vec::new();
        for name in self
            .current(session)
            .into_iter()
            .chain(recent)
            .chain(self.directory.default_name().ok())
        {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The list is a convenience, so a failure to keep it fails nothing.
    fn remember(&self, session: &Session) -> Option<()> {
        let (file, mut names) = (self.recent_file(session)?, self.names(session));
        names.truncate(REMEMBERED);
        fs::create_dir_all(file.parent()?).ok()?;
        fs::write(file, names.join("\n")).ok()
    }
}

#[async_trait]
impl SlashCommand for ModelCommand {
    fn description(&self) -> &str {
        "Choose the model for the rest of this session"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let now = self.current(session);
        let (default, mut names) = (self.directory.default_name().ok(), self.names(session));
        let used = names.len();
        for model in self.directory.list() {
            if model.needs.is_none() && !names.contains(&model.name) {
                names.push(model.name);
            }
        }
        let choice = |(at, name): (usize, String)| Choice {
            detail: match at < used {
                true if default.as_ref() == Some(&name) => "configured".into(),
                true => "used recently".into(),
                false => "in the catalogue".into(),
            },
            current: now.as_ref() == Some(&name),
            value: name,
        };
        names.into_iter().enumerate().map(choice).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        if argument.contains(char::is_whitespace) {
            return Err(AgentError::Invalid(format!(
                "`{argument}` is not a model's name; send /model and one name, on their own"
            )));
        }
        if !argument.is_empty() {
            dialect(&session.view(), &self.directory.route(argument)?.api)?;
            session.stage(SessionSet {
                key: KEY.into(),
                value: argument.into(),
            });
            self.remember(session);
        }
        Ok(Outcome::Say(match self.current(session) {
            // A name with a slash could be a provider's or the configured server's own.
            Some(name) if name.contains('/') && !super::adapted::is_adapted(&name) => {
                let server = self
                    .directory
                    .server(&self.directory.route(&name)?.provider)?;
                format!(
                    "Model: {name}, at {}",
                    server.url.origin().ascii_serialization()
                )
            }
            Some(name) => format!("Model: {name}"),
            None => "No model is named; choose one with /model NAME".into(),
        }))
    }
}
