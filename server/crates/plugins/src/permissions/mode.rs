//! The four modes, and `/mode`, which switches between them through the log.

use std::sync::Arc;

use belay_protocol::{Choice, SessionSet};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    Ask,
    #[default]
    WorkspaceWrite,
    Full,
}

/// In the order of the enum.
const MODES: [(Mode, &str, &str); 4] = [
    (Mode::ReadOnly, "read-only", "nothing can be changed"),
    (Mode::Ask, "ask", "every change and command needs approval"),
    (
        Mode::WorkspaceWrite,
        "workspace-write",
        "the workspace can be changed, but not .git; commands have no network",
    ),
    (Mode::Full, "full", "no sandbox and no approvals"),
];

impl Mode {
    pub const KEY: &str = "permissions.mode";

    pub fn name(self) -> &'static str {
        MODES[self as usize].1
    }

    /// A logged mode that this version does not know counts as the strictest.
    pub fn of(session: &Session, default: Self) -> Self {
        let named = |name: &String| Self::named(name).unwrap_or(Self::ReadOnly);
        session.state(|state| state.settings.get(Self::KEY).map_or(default, named))
    }

    /// The mode that is enforced, which is not the chosen one while a plan is being made.
    pub fn in_force(session: &Session, default: Self) -> Self {
        read_only_by(session).map_or_else(|| Self::of(session, default), |_| Self::ReadOnly)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        MODES.iter().find(|mode| mode.1 == name).map(|mode| mode.0)
    }

    pub fn fact(self) -> String {
        let (_, name, meaning) = MODES[self as usize];
        format!("{name} ({meaning})")
    }
}

/// Holds the configured mode.
pub struct ModeCommand(pub Mode);

#[async_trait]
impl SlashCommand for ModeCommand {
    fn description(&self) -> &str {
        "Choose what the agent may do without asking"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let now = Mode::of(session, self.0);
        let choice = |(mode, name, meaning): (Mode, &str, &str)| Choice {
            value: name.into(),
            detail: meaning.into(),
            current: mode == now,
        };
        MODES.map(choice).into()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        if Mode::named(argument).is_some() {
            session.stage(SessionSet {
                key: Mode::KEY.into(),
                value: argument.into(),
            });
        } else if !argument.is_empty() {
            let names = MODES.map(|mode| mode.1).join(", ");
            return Err(AgentError::Invalid(format!(
                "there is no mode `{argument}`; choose from: {names}"
            )));
        }
        let held = read_only_by(session).map(|by| format!(", once {by} mode ends"));
        Ok(Outcome::Say(format!(
            "Mode: {}{}",
            Mode::of(session, self.0).fact(),
            held.unwrap_or_default()
        )))
    }
}
