//! `/goal`: sets, shows or clears the goal.

use std::sync::Arc;

use belay_protocol::{InboxKind, UserMessage};
use belay_seams::*;

use super::{End, Goal, Progress};

const USAGE: &str = "/goal TEXT, or /goal --check \"COMMAND\" TEXT";

/// Holds the number of rounds.
pub struct Command(pub u32);

#[async_trait]
impl SlashCommand for Command {
    fn description(&self) -> &str {
        "Keep going until a goal is met: [--check \"COMMAND\"] TEXT, or `clear`"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let session = agent.session();
        let (goal, failed) = session.fold(|it: &Progress| (it.goal.clone(), it.failed))?;
        let clears = ["clear", "off"]
            .iter()
            .any(|it| argument.eq_ignore_ascii_case(it));
        if argument.is_empty() || clears {
            let Some(goal) = goal.filter(|goal| goal.end != Some(End::Cleared)) else {
                return Ok(Outcome::Say(format!(
                    "There is no goal. Set one with {USAGE}"
                )));
            };
            if !clears {
                return Ok(Outcome::Say(self.describe(&goal, failed)));
            }
            let end = Some(End::Cleared);
            Goal { end, ..goal }.log(session, "The goal is cleared.".into())?;
            return Ok(Outcome::Done);
        }
        let (check, text) =
            parse(argument).ok_or_else(|| AgentError::Invalid(format!("write {USAGE}")))?;
        let message = UserMessage {
            text: text.into(),
            ..UserMessage::default()
        };
        let message = attach(session, message).await?;
        super::set(session, text, check)?;
        // A running turn is held to the goal, so it must hear of it too.
        let kind = match session.state(|state| state.turn) {
            Some(_) => InboxKind::Steer,
            None => InboxKind::FollowUp,
        };
        agent.send(kind, message)?;
        Ok(Outcome::Done)
    }
}

impl Command {
    fn describe(&self, goal: &Goal, failed: u32) -> String {
        let standing = match goal.end {
            None => format!("Round {} of {}", failed + 1, self.0),
            Some(End::Met) => "Met".into(),
            Some(_) => "Given up".into(),
        };
        format!("Goal: {}\n{}\n{standing}.", goal.text, goal.checked_by())
    }
}

/// The command and the text. `--check` counts only at the start, since a goal may well mention it.
fn parse(argument: &str) -> Option<(Option<&str>, &str)> {
    let Some(rest) = argument.strip_prefix("--check") else {
        return Some((None, argument));
    };
    let rest = rest.trim_start();
    let quote = rest.chars().next().filter(|c| "\"'`".contains(*c))?;
    let (command, text) = rest[1..].split_once(quote)?;
    let whole = text.starts_with(char::is_whitespace) && !command.trim().is_empty();
    whole.then(|| (Some(command), text.trim()))
}
