//! Other agents as subagents: any program that speaks ACP on its standard input and output.
//! belay cannot see what one does, so starting it is an opaque effect, and it has no sandbox.

mod question;
mod talk;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Plugin, Result};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secrets;

/// How long an agent that failed has to say why on its standard error.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct External {
    /// The agent's program.
    command: String,
    /// The program's arguments.
    args: Vec<String>,
    /// More environment variables. It gets no provider's key unless one is given here.
    env: BTreeMap<String, Secret>,
    /// Tells the model what the agent is good for.
    description: String,
    /// The longest that it may take to start and open a session.
    start_timeout_ms: NonZeroU32,
}

impl Default for External {
    fn default() -> Self {
        Self {
            command: String::new(),
            args: Vec::new(),
            env: BTreeMap::new(),
            description: "An external agent".into(),
            start_timeout_ms: const { NonZeroU32::new(60_000).unwrap() },
        }
    }
}

pub struct AcpAgents;

impl Plugin for AcpAgents {
    const ID: &str = "acp-agents";
    type Config = BTreeMap<String, External>;

    fn mount(&self, cx: &mut Mount, config: Self::Config) -> Result<()> {
        for (name, agent) in config {
            if agent.command.trim().is_empty() {
                return Err(cx.fail(format!("set `acp-agents.{name}.command` to a program")));
            }
            cx.add::<dyn SubagentProvider>(&name, Arc::new(agent));
        }
        Ok(())
    }
}

impl External {
    /// What the agent says is logged, so the keys that it was given must be known ones by then.
    fn protect_keys(&self, cx: &CallContext) {
        let Ok(credentials) = cx.view.get::<dyn Credentials>() else {
            return;
        };
        let values = (self.env.iter()).map(|(name, value)| secrets::in_value(name, &value.0));
        let found = values.chain(secrets::in_args(&self.args));
        found.flatten().for_each(|it| credentials.protect(it));
    }
}

#[async_trait]
impl SubagentProvider for External {
    fn description(&self) -> &str {
        &self.description
    }

    async fn run(&self, task: Delegation) -> Result<String, ToolError> {
        let cx = task.cx.clone();
        if !self.env.is_empty() && cx.view.get::<Elsewhere>().is_ok() {
            return Err(ToolError::failed(
                "This agent's `env` may hold keys, which are not sent to another machine. The user can set the variables there instead.",
            ));
        }
        self.protect_keys(&cx);
        let cwd = cx.get::<Workspace>()?.root.clone();
        let program = Program {
            argv: [std::slice::from_ref(&self.command), &self.args[..]].concat(),
            cwd: cwd.clone(),
            env: Vec::from_iter(
                self.env
                    .iter()
                    .map(|(name, it)| (name.clone(), it.0.clone())),
            ),
            stdin: true,
            ..Program::default()
        };
        let failed = |why: String| ToolError::failed(format!("`{}` {why}", self.command));
        let subprocess = cx.get::<dyn Subprocess>()?;
        let started = subprocess.spawn_service(&cx.view, program, Isolation::Unconfined);
        let process = started.await;
        let pipes = Pipes::new(process.map_err(|why| failed(format!("did not start: {why}")))?);
        let last_words = pipes.last_words.clone();
        let patience = Duration::from_millis(self.start_timeout_ms.get().into());
        match talk::delegate(pipes, cwd, patience, task).await {
            Ok(report) => Ok(report),
            Err(_) if cx.cancel.is_cancelled() => Err(ToolError::new(
                codes::CANCELLED,
                "The agent was stopped. It may have done a part of its task.",
            )),
            Err(why) => Err(failed(match last_words.at_end(LAST_WORDS).await {
                words if words.is_empty() => why,
                words => format!("{why} ({words})"),
            })),
        }
    }
}
