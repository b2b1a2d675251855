//! Runs a goal's command where the agent's commands run, and logs what it found.

use std::time::Duration;

use belay_protocol::PluginRecord;
use belay_seams::*;

use super::{CHECK, Finding, Goal, tell};
use crate::capture::keep_last;
use crate::check_command;

/// How much of the end of the output the model gets.
const SHOWN: usize = 6000;

/// Holds the time limit.
pub struct Check(pub Duration);

#[async_trait]
impl TurnStopping for Check {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        let goal = Goal::due(step)?;
        let command = goal.check.as_ref()?;
        tell(&step.session, format!("Checking the goal: {command}")).ok()?;
        let ran = step
            .cancel
            .run_until_cancelled(self.run(step, command))
            .await?;
        let finding = ran
            .unwrap_or_else(|error| Finding::Broken(format!("`{command}` did not run: {error}")));
        Goal::due(step).filter(|now| *now == goal)?;
        step.session.stage(PluginRecord {
            plugin: CHECK.into(),
            value: serde_json::json!(finding),
        });
        None
    }
}

impl Check {
    async fn run(&self, step: &StepContext, command: &str) -> std::io::Result<Finding> {
        use std::io::Error;
        let (session, view) = (&step.session, &step.view);
        let isolation = Isolation::unasked(session).map_err(Error::other)?;
        let root = view.get::<Workspace>().map_err(Error::other)?.root.clone();
        let program = Program::shell(command.into(), root);
        let (exit, mut output) = check_command::run(step, program, isolation, self.0).await?;
        let how = match exit {
            Some(exit) => exit.to_string(),
            None => format!(
                "killed after {} ms (`goals.timeout_ms`)",
                self.0.as_millis()
            ),
        };
        let cut = if keep_last(&mut output, SHOWN) {
            "[…] "
        } else {
            ""
        };
        let said = format!("{how}\n{cut}{output}").trim_end().into();
        Ok(match exit {
            Some(Exit::Code(0)) => Finding::Met(how),
            Some(Exit::Code(126 | 127)) => Finding::Unstarted(said),
            _ => Finding::Unmet(said),
        })
    }
}
