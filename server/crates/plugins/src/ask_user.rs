//! The `ask_user` tool. A question is an approval with choices, so it waits, is cancelled and is
//! repaired like any other.

use belay_kernel::{Mount, NoConfig, Plugin, Result, View};
use belay_protocol::{ApprovalAsked, Card};
use belay_seams::*;
use belay_session::OpenCall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::one_line;

const UNANSWERED: &str = "TOOL_UNANSWERED";
const MAX_QUESTION: usize = 4000;
const MAX_CHOICES: usize = 9;
const MAX_CHOICE: usize = 300;

pub struct AskUser;

impl Plugin for AskUser {
    const ID: &str = "ask-user";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        add_tool(cx, AskUser);
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    question: String,
    choices: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Reply {
    answer: String,
}

impl Render for Reply {
    fn text(&self) -> String {
        format!("The user answered: {}", self.answer)
    }

    fn card(&self) -> Card {
        Card {
            summary: belay_session::display::shorten(&self.answer, 200),
            ..Card::default()
        }
    }
}

#[async_trait]
impl TypedTool for AskUser {
    const NAME: &str = "ask_user";
    const DESCRIPTION: &str = "Ask the user what only they can decide, and wait. \
        They pick one of the choices or answer freely.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Reply>;

    fn title(args: &Args) -> String {
        args.question.clone()
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let question = args.question.trim();
        // Models fill optional parameters with empty values.
        let choices = args.choices.iter().flatten().map(|it| one_line(it));
        let choices = Vec::from_iter(choices.filter(|it| !it.is_empty()));
        if !(1..=MAX_QUESTION).contains(&question.chars().count())
            || choices.len() > MAX_CHOICES
            || choices.iter().any(|it| it.chars().count() > MAX_CHOICE)
        {
            let message = format!(
                "Give a question of 1 to {MAX_QUESTION} characters, and up to {MAX_CHOICES} choices \
                 of at most {MAX_CHOICE}."
            );
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        let asked = ApprovalAsked {
            title: belay_session::display::shorten(question, 200),
            reason: question.into(),
            choices: Some(choices),
            ..ApprovalAsked::default()
        };
        Ok(Plan::new(Vec::new(), async move {
            let answer = cx.consult(asked).await?.map_err(|why| {
                let why = if why.is_empty() {
                    "The user chose not to answer."
                } else {
                    &why
                };
                let advice = "Go on with what is safe to assume and say what you assumed, or stop.";
                ToolError::new(UNANSWERED, format!("{why}\n{advice}"))
            })?;
            Ok(Reply { answer })
        }))
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        let message =
            "belay stopped before an answer reached you. Ask again if you still need one.";
        Some((codes::NOT_APPLIED, message.into()))
    }
}
