//! `/subagents`: lists those at work, and steers or cancels one.

use std::sync::Arc;

use belay_protocol::Choice;
use belay_seams::*;

use super::family::{Child, Family};

const USAGE: &str =
    "/subagents cancel NUMBER, /subagents cancel all, or /subagents steer NUMBER TEXT";

pub struct Command;

fn list(running: &[Arc<Child>]) -> String {
    if running.is_empty() {
        return "No subagent is at work.".into();
    }
    let line = |it: &Arc<Child>| {
        format!("{} {}", it.name, it.doing.lock())
            .trim_end()
            .to_owned()
    };
    let lines = Vec::from_iter(running.iter().map(line)).join("\n");
    format!("{lines}\nSend {USAGE}.")
}

#[async_trait]
impl SlashCommand for Command {
    fn description(&self) -> &str {
        "List the subagents at work, or steer or cancel one"
    }

    fn choices(&self, session: &Session) -> Vec<Choice> {
        let choice = |child: Arc<Child>| Choice {
            value: format!("cancel {}", child.start.id),
            detail: child.name.clone(),
            current: false,
        };
        let running = session.local::<Family>().running();
        running.into_iter().map(choice).collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let running = agent.session().local::<Family>().running();
        let (verb, rest) = first_word(argument);
        let (number, text) = first_word(rest);
        let child = running.iter().find(|it| number.parse() == Ok(it.start.id));
        match (verb, child, text) {
            ("", ..) => return Ok(Outcome::Say(list(&running))),
            ("cancel", None, "") if number == "all" => {
                running.iter().for_each(|it| it.cancel.cancel())
            }
            ("cancel", Some(child), "") => child.cancel.cancel(),
            ("steer", Some(child), text) if !text.is_empty() => {
                child.steer(text).map_err(AgentError::Invalid)?;
                return Ok(Outcome::Say(format!("To {}: {text}", child.name)));
            }
            _ => {
                let list = list(&running);
                return Err(AgentError::Invalid(format!(
                    "`{argument}` fits no subagent. {list}"
                )));
            }
        }
        Ok(Outcome::Done)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}
