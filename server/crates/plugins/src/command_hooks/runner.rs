//! Keeps the table of hooks current, and runs those that match an event.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use belay_seams::*;
use parking_lot::Mutex;
use serde_json::Value;

use super::CommandHooks;
use super::format::permission_mode;
use super::matching::holds;
use super::run::{Launch, Said};
use super::table::{Config, Handler, Table};
use crate::events::notice;

type Stamps = Vec<Option<(SystemTime, u64)>>;

pub struct Runner {
    config: Config,
    files: Vec<PathBuf>,
    table: Mutex<Option<(Stamps, Arc<Table>)>>,
}

impl Runner {
    pub fn new(config: Config, workspace: &Workspace) -> Self {
        let (files, table) = (config.files(workspace), Mutex::default());
        Self {
            config,
            files,
            table,
        }
    }

    /// As they are now. While a file is broken, only those of the config count.
    pub fn scripts(&self) -> UserScripts {
        let (mut scripts, here) = (UserScripts(self.files.clone()), Path::new(""));
        let table = self
            .table()
            .or_else(|_| self.config.table(&[]).map(Arc::new));
        let hooks = table.iter().flat_map(|it| &it.hooks);
        for Handler { command, args, .. } in
            hooks.filter(|_| !self.config.sandbox).map(|it| &it.handler)
        {
            match args {
                Some(args) => {
                    scripts.add_program(&[std::slice::from_ref(command), &args[..]].concat(), here)
                }
                None => scripts.add_line(command, here),
            }
        }
        scripts
    }

    pub fn table(&self) -> Result<Arc<Table>, String> {
        let stamp = |file: &PathBuf| {
            file.metadata()
                .and_then(|it| Ok((it.modified()?, it.len())))
                .ok()
        };
        let (stamps, mut cached) = (
            Stamps::from_iter(self.files.iter().map(stamp)),
            self.table.lock(),
        );
        if let Some((_, table)) = cached.as_ref().filter(|it| it.0 == stamps) {
            return Ok(table.clone());
        }
        let table = Arc::new(self.config.table(&self.files)?);
        *cached = Some((stamps, table.clone()));
        Ok(table)
    }

    /// Runs the hooks that match, all at once and each once. It fails if they could not be heard.
    pub async fn fire(
        &self,
        step: &StepContext,
        event: &str,
        names: &[&str],
        mut input: Value,
    ) -> Result<Said, String> {
        // Hooks run where the session's commands do.
        let workspace = step.view.get::<Workspace>().map_err(|it| it.to_string())?;
        let (table, root, session) = (self.table()?, &workspace.root, &step.session);
        let (mut handlers, mut said) = (Vec::new(), Said::default());
        for hook in table
            .hooks
            .iter()
            .filter(|it| it.event == event && it.matcher.matches(names))
        {
            let condition = hook.handler.r#if.as_ref();
            if condition.is_none_or(|rule| holds(rule, names, &input["tool_input"], root))
                && !handlers.contains(&&hook.handler)
            {
                handlers.push(&hook.handler);
            }
        }
        if table.disabled || handlers.is_empty() {
            return Ok(said);
        }
        input["session_id"] = session.id().to_string().into();
        // The log is no file, and hooks that read a transcript should find an empty one.
        input["transcript_path"] = "/dev/null".into();
        input["cwd"] = root.to_string_lossy().into();
        input["permission_mode"] = permission_mode(status(session).mode.as_deref()).into();
        input["hook_event_name"] = event.into();
        let isolation = match self.config.sandbox {
            true => Isolation::unasked(session).map_err(|it| it.to_string())?,
            false => Isolation::Unconfined,
        };
        let input = format!("{input}\n");
        let launch = Launch {
            step,
            root,
            isolation,
            event,
            input,
        };
        let runs = Vec::from_iter(handlers.iter().map(|it| launch.run(it)));
        let runs = step
            .cancel
            .run_until_cancelled(futures::future::join_all(runs))
            .await;
        let runs = runs.ok_or_else(|| format!("the turn was cancelled while {event} hooks ran"))?;
        for (handler, ran) in handlers.into_iter().zip(runs) {
            said.hear(&launch, handler, ran);
        }
        said.notices.drain(..).for_each(|text| tell(session, text));
        Ok(said)
    }
}

pub fn tell(session: &Session, text: String) {
    // A log that cannot be written stops the turn at its next event.
    _ = session.append(notice::<CommandHooks>(text));
}
