//! The two ways to load a skill: the model's tool, and the user's `/name arguments`.

use std::sync::{Arc, LazyLock};

use belay_protocol::{Attachment, Card, Location, UserMessage};
use belay_seams::*;
use belay_session::display;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{catalogue, listing};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$ARGUMENTS(?:\[([0-9]{1,4})\])?").expect("the pattern is valid")
});
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|(\S+)"#).expect("the pattern is valid"));
/// Longer arguments are not copied into the text, which may name them many times.
const MAX_INLINE: usize = 1 << 10;

/// The skill as the model reads it.
fn text(skill: &Skill, arguments: Option<&str>) -> String {
    let mut text = format!("Follow the skill `{}`.", skill.name);
    if let Some(folder) = skill.file.as_ref().and_then(|file| file.parent()) {
        text += &format!(" The relative paths in it start at {}.", folder.display());
    }
    let arguments = arguments.filter(|it| it.len() <= MAX_INLINE);
    // Not a shell's words, where `#12` is a comment and an apostrophe opens a quotation.
    let words = arguments.map(|text| {
        let words = WORD.captures_iter(text).map(|it| it.extract::<1>().1[0]);
        Vec::from_iter(words)
    });
    let body = PLACEHOLDER.replace_all(&skill.body, |found: &Captures| {
        match (
            found
                .get(1)
                .and_then(|it| it.as_str().parse::<usize>().ok()),
            &words,
        ) {
            (None, _) => arguments.unwrap_or("[the user's request]").into(),
            (Some(at), Some(words)) => words.get(at).copied().unwrap_or_default().into(),
            (Some(at), None) => format!("[argument {} of the user's request]", at + 1),
        }
    });
    format!("{text}\n\n{body}")
}

fn path(skill: &Skill, workspace: &Workspace) -> Option<String> {
    skill.file.as_ref().map(|file| workspace.display(file))
}

pub struct SkillTool;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct Loaded {
    text: String,
    path: Option<String>,
}

impl Render for Loaded {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn card(&self) -> Card {
        Card {
            summary: "loaded".into(),
            location: self.path.clone().map(|path| Location { path, line: 1 }),
            ..Card::default()
        }
    }
}

#[async_trait]
impl TypedTool for SkillTool {
    const NAME: &str = "skill";
    const DESCRIPTION: &str =
        "Load a skill's instructions. Do so before a task that its description fits.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Loaded>;

    fn title(args: &Args) -> String {
        args.name.clone()
    }

    fn shared(_: &Args) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let name = args.name.trim().trim_start_matches('/').to_lowercase();
        let skills = &catalogue(&cx.session).await.skills;
        let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
            let message = format!(
                "There is no such skill. {}",
                listing::nearest(skills, &name)
            );
            return Err(ToolError::new(codes::NOT_FOUND, message));
        };
        let loaded = Loaded {
            text: text(skill, None),
            path: path(skill, &*cx.get::<Workspace>()?),
        };
        Ok(Plan::new(Vec::new(), async { Ok(loaded) }))
    }
}

pub fn command(skill: Skill) -> Arc<dyn SlashCommand> {
    let summary = display::shorten(&display::line(&skill.description), 100);
    Arc::new(Command { skill, summary })
}

struct Command {
    skill: Skill,
    summary: String,
}

#[async_trait]
impl SlashCommand for Command {
    fn description(&self) -> &str {
        &self.summary
    }

    /// The skill is an attachment, so that a transcript shows what the user typed, and so that
    /// only the user's own `@` words attach files.
    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let (session, skill) = (agent.session(), &self.skill);
        let workspace = session.view().get::<Workspace>()?;
        let message = UserMessage {
            text: format!("/{} {argument}", skill.name).trim_end().into(),
            attachments: vec![Attachment {
                path: path(skill, &workspace),
                text: Some(text(skill, Some(argument))),
                ..Attachment::default()
            }],
            source: None,
        };
        Ok(Outcome::Send(attach(session, message).await?))
    }
}
