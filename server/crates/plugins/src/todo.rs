//! The to-do list: a tool that sets it, and `/todo`. The list is the latest checklist in the log.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result};
use belay_protocol::{Body, Card, Event, Seq, Task, TaskStatus};
use belay_seams::*;
use belay_session::display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;

const MAX_ITEMS: usize = 50;
const MAX_CHARS: usize = 300;

pub struct Todo;

impl Plugin for Todo {
    const ID: &str = "todo";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        add_tool(cx, Todo);
        cx.add(Self::ID, FoldSpec::of::<Latest>());
        cx.add("To-do list", Fact::new(reminder));
        cx.add::<dyn SlashCommand>(Self::ID, Arc::new(Todo));
        cx.on::<dyn Handover>(Order::NORMAL, Arc::new(Todo));
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Latest {
    tasks: Vec<Task>,
    at: Seq,
    /// A summary has taken the place of the call that set the list.
    forgotten: bool,
}

impl Fold for Latest {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::ToolResult(result) => {
                if let Some(tasks) = &result.card.checklist {
                    (self.tasks, self.at, self.forgotten) = (tasks.clone(), event.seq, false);
                }
            }
            Body::PluginRecord(record) if record.plugin == Todo::ID => {
                let tasks = Vec::deserialize(&record.value).unwrap_or_default();
                (self.tasks, self.at, self.forgotten) = (tasks, event.seq, true);
            }
            Body::SurfaceReplace(span) if span.keep.is_none() => {
                self.forgotten |= (span.from..=span.to).contains(&self.at);
            }
            _ => {}
        }
    }
}

impl Latest {
    fn lines(&self) -> Vec<String> {
        self.tasks.iter().map(display::task).collect()
    }
}

impl Handover for Todo {
    fn hand_over(&self, from: &Session) -> Option<Draft> {
        let tasks = from.fold(|it: &Latest| it.tasks.clone()).ok()?;
        (!tasks.is_empty()).then(|| events::record::<Self>(&tasks).into())
    }
}

/// Empty while the model can read its own call.
fn reminder(session: &Session) -> String {
    let lines = session.fold(|it: &Latest| it.forgotten.then(|| it.lines()));
    lines.ok().flatten().unwrap_or_default().join(" ")
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    items: Vec<Task>,
}

#[derive(Serialize, JsonSchema)]
struct List(Vec<Task>);

impl Render for List {
    fn text(&self) -> String {
        let done = self.0.iter().filter(|it| it.status == TaskStatus::Done);
        format!("{} of {} done", done.count(), self.0.len())
    }

    fn card(&self) -> Card {
        Card {
            summary: self.text(),
            checklist: Some(self.0.clone()),
            ..Card::default()
        }
    }
}

#[async_trait]
impl TypedTool for Todo {
    const NAME: &str = "todo";
    const DESCRIPTION: &str = "Set your whole to-do list, which the user sees. \
        For work of several steps; update it as you go.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<List>;

    fn title(_: &Args) -> String {
        String::new()
    }

    async fn plan(&self, _: CallContext, Args { mut items }: Args) -> Result<Plan, ToolError> {
        for item in &mut items {
            item.text = crate::text::one_line(&item.text);
        }
        let fits = |item: &Task| (1..=MAX_CHARS).contains(&item.text.chars().count());
        if items.len() > MAX_ITEMS || !items.iter().all(fits) {
            let message =
                format!("Give up to {MAX_ITEMS} items, of 1 to {MAX_CHARS} characters each.");
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        Ok(Plan::new(Vec::new(), async { Ok(List(items)) }))
    }
}

#[async_trait]
impl SlashCommand for Todo {
    fn description(&self) -> &str {
        "Show the agent's to-do list"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, _: &str) -> AgentResult<Outcome> {
        let lines = agent.session().fold(Latest::lines)?;
        Ok(Outcome::Say(match lines.is_empty() {
            true => "The to-do list is empty.".into(),
            false => lines.join("\n"),
        }))
    }
}
