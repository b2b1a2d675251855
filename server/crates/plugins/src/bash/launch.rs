//! From a command that the model wrote to a running shell: what policy judges, and where it runs.

use belay_seams::*;

/// Linux takes no longer argument.
pub const MAX_COMMAND: usize = (128 << 10) - 1;

pub struct Launch {
    command: String,
    escalate: Option<String>,
    planned: Isolation,
}

impl Launch {
    pub fn plan(
        cx: &CallContext,
        command: String,
        escalate: Option<String>,
    ) -> Result<Self, ToolError> {
        if command.len() > MAX_COMMAND || command.contains('\0') {
            let message =
                "A command must be under 128 KB and hold no NUL. Write it to a file and run that.";
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        // Models fill optional parameters with empty values.
        let escalate = escalate.filter(|reason| !reason.trim().is_empty());
        Ok(Self {
            planned: isolation(cx, escalate.is_some())?,
            command,
            escalate,
        })
    }

    pub fn access(&self) -> Vec<Access> {
        vec![Access::Command {
            command: self.command.clone(),
            escalate: self.escalate.clone(),
        }]
    }

    /// Only for a call that policy has allowed. `options` gives its input, terminal and witness.
    pub async fn start(
        self,
        cx: &CallContext,
        options: Program,
    ) -> Result<(Box<dyn Process>, Isolation), ToolError> {
        // The mode may have changed since the plan. Leaving the sandbox takes both moments' word.
        let isolation = match isolation(cx, self.escalate.is_some())? {
            Isolation::Unconfined => self.planned,
            confined => confined,
        };
        let program = Program {
            stdin: options.stdin,
            terminal: options.terminal,
            witness: options.witness,
            ..Program::shell(self.command, cx.get::<Workspace>()?.root.clone())
        };
        let subprocess = cx.get::<dyn Subprocess>()?;
        let spawned = subprocess.spawn(&cx.session, program, isolation.clone());
        let Some(spawned) = cx.cancel.run_until_cancelled(spawned).await else {
            let message = "The user cancelled the command as it started.";
            return Err(ToolError::new(codes::CANCELLED, message));
        };
        let process = spawned.map_err(|error| {
            if error.kind() == std::io::ErrorKind::ConnectionAborted {
                return FsError::Lost(error.to_string()).into();
            }
            let way_out = match isolation {
                Isolation::Unconfined => "",
                _ => " To ask to run it outside the sandbox, set `escalate`.",
            };
            ToolError::failed(format!("The command did not run: {error}.{way_out}"))
        })?;
        Ok((process, isolation))
    }
}

/// Policy sees the same facts, and asks the user before a call that escalates or has no sandbox.
/// Without a policy there is no [`Confiner`], and so no command.
fn isolation(cx: &CallContext, escalate: bool) -> Result<Isolation, ToolError> {
    Ok(match cx.get::<dyn Confiner>()?.confinement(&cx.session) {
        Some(confinement) if !escalate && cx.get::<dyn Sandbox>()?.status().backend.is_some() => {
            Isolation::Confined(confinement)
        }
        _ => Isolation::Unconfined,
    })
}

/// A command in one line.
pub fn title(command: &str) -> String {
    let mut lines = command.trim().lines();
    let first = lines.next().unwrap_or_default();
    format!("{first}{}", lines.next().map_or("", |_| " …"))
}
