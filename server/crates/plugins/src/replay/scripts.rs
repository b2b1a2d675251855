//! Scripts and workflows as the recording has them. No script runs: its calls are made again, each
//! at its recorded place, and so are judged again.

use std::sync::Arc;

use belay_kernel::{Mount, Order, View};
use belay_protocol::*;
use belay_seams::*;
use futures::StreamExt;

use super::LiveTools;
use super::calls::RecordedTool;
use super::offer::Described;
use super::player::Player;

pub fn mount(cx: &mut Mount, outer: &View, player: &Arc<Player>, live: Option<Arc<dyn LiveTools>>) {
    if let Ok(real) = outer.get::<dyn Scripts>() {
        let player = player.clone();
        cx.provide::<dyn Scripts>(Arc::new(Recorded { real, player, live }));
    }
    cx.on::<dyn Chore>(Order::EARLY, Arc::new(Workflow(player.clone())));
}

/// Makes the calls that the recording has under `parent`, other than the model's.
pub async fn sub_calls(player: &Arc<Player>, step: &StepContext, parent: Seq) -> AgentResult<()> {
    let calls = player
        .score
        .scripts
        .get(&parent)
        .cloned()
        .unwrap_or_default();
    let calls = futures::stream::iter(calls).filter_map(|(after, call)| {
        let player = player.clone();
        async move {
            player.past(after).await;
            let spec = ToolSpec {
                name: call.name.clone(),
                description: String::new(),
                parameters: serde_json::Value::Null,
            };
            let halted = player.now.lock().halted;
            let real = Arc::new(Described(spec, None));
            let tool = Arc::new(RecordedTool {
                real,
                player,
                live: None,
            });
            (!halted).then_some(SubCall { call, tool })
        }
    });
    step.view
        .get::<dyn Tools>()?
        .serve(step, parent, calls.boxed())
        .await
}

struct Recorded {
    real: Arc<dyn Scripts>,
    player: Arc<Player>,
    live: Option<Arc<dyn LiveTools>>,
}

#[async_trait]
impl Scripts for Recorded {
    fn tool(&self, tools: Toolset, alone: bool) -> Arc<dyn Tool> {
        Arc::new(RecordedTool {
            real: self.real.tool(tools, alone),
            player: self.player.clone(),
            live: self.live.clone(),
        })
    }

    async fn run(
        &self,
        _: &CallContext,
        _: ScriptSource,
        _: &Toolset,
        _: Vec<SettledCall>,
    ) -> Result<Output, ToolError> {
        Err(ToolError::failed("a replay runs nothing"))
    }
}

/// A turn whose call came from the user.
struct Workflow(Arc<Player>);

impl Workflow {
    /// The `turn/start` of the turn that has begun or is next.
    fn turn(&self, session: &Session) -> Seq {
        let begun = session.state(|state| state.turn);
        begun.unwrap_or_else(|| self.0.expected() as Seq + 1)
    }
}

#[async_trait]
impl Chore for Workflow {
    fn due(&self, session: &Session) -> bool {
        self.0.score.scripts.contains_key(&self.turn(session))
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        let turn = self.turn(&cx.session);
        sub_calls(&self.0, cx, turn).await?;
        match self.0.score.turn(turn as usize).last() {
            Some(Body::TurnEnd(end)) if end.reason == TurnReason::Error => {
                Err(AgentError::Invalid(end.message.clone().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }
}
