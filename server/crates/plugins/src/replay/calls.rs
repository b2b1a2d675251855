//! What became of each call, from the recording: its plan, the user's decision and its result.

use std::collections::BTreeSet;
use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::*;
use belay_seams::*;
use belay_session::OpenCall;
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::player::Player;
use super::record::Record;
use super::score::Fate;
use super::{LiveTools, compare};

impl Player {
    fn fate(&self, call: Seq) -> (Fate, Option<&ToolResult>) {
        let fate = self.score.calls.get(&call).copied().unwrap_or_default();
        match fate.result.and_then(|at| self.score.body(at)) {
            Some(Body::ToolResult(result)) => (fate, Some(result)),
            _ => (fate, None),
        }
    }

    fn was_cancelled(&self, call: Seq) -> bool {
        let (fate, result) = self.fate(call);
        // An execute hook may give this code after `tool/start`. That is a result like any other.
        !fate.started && result.is_some_and(|it| it.code.as_deref() == Some(codes::NOT_STARTED))
    }
}

#[async_trait]
impl Approver for Player {
    async fn ask(&self, cx: &CallContext, asked: ApprovalAsked) -> AgentResult<ApprovalDecided> {
        let id = cx.session.append(Draft::under(cx.seq, asked))?;
        if self.was_cancelled(cx.seq) {
            self.now.lock().cancel();
        }
        let mut after = self.score.turn((id as usize).min(self.score.events.len()));
        let decided = after.find_map(|body| match body {
            Body::ApprovalDecided(decided) if decided.id == id => Some(decided.clone()),
            _ => None,
        });
        decided.ok_or_else(|| AgentError::Invalid("the recording has no decision here".into()))
    }
}

/// Today's name, description and schema, with the recorded plan and result.
pub struct RecordedTool {
    pub real: Arc<dyn Tool>,
    pub player: Arc<Player>,
    pub live: Option<Arc<dyn LiveTools>>,
}

#[async_trait]
impl Tool for RecordedTool {
    fn spec(&self) -> &ToolSpec {
        self.real.spec()
    }

    fn returns(&self) -> Option<&Value> {
        self.real.returns()
    }

    fn title(&self, arguments: &Value) -> String {
        self.real.title(arguments)
    }

    fn shared(&self, arguments: &Value) -> bool {
        self.real.shared(arguments)
    }

    async fn plan(&self, cx: CallContext, _: &Value) -> Result<Plan, ToolError> {
        let (player, live) = (self.player.clone(), self.live.clone());
        let (fate, result) = player.fate(cx.seq);
        let mut plan = None;
        let until = player.expected();
        player.learn_until(until);
        let since = player.score.events.get(cx.seq as usize..until);
        for record in since
            .into_iter()
            .flatten()
            .filter(|it| it.parent == Some(cx.seq))
            .filter_map(|it| Record::of(&it.body))
        {
            if let Record::Plan(touched) = record {
                plan = Some(touched);
            }
        }
        let cancelled = player.was_cancelled(cx.seq);
        if cancelled && !fate.asked {
            player.now.lock().cancel();
        }
        let root = &cx.get::<Workspace>()?.root;
        let access = plan.ok_or_else(|| failure(result))?.into_iter();
        let access = access.map(|it| it.access(&cx.call, root)).collect();
        if result.is_some() && !(fate.started || fate.asked || fate.denied || cancelled) {
            let work = Err(failure(result));
            return Ok(Plan { access, work });
        }
        let root = root.clone();
        let work = async move {
            if player.score.scripts.contains_key(&cx.seq) {
                let step = cx.step();
                let calls = super::scripts::sub_calls(&player, &step, cx.seq);
                calls.await.map_err(ToolError::failed)?;
            }
            player
                .past(fate.result.map_or(usize::MAX, |_| fate.overlap))
                .await;
            let (_, result) = player.fate(cx.seq);
            if let (Some(live), Some(at), Some(recorded)) = (live, fate.result, result) {
                let text = live.run(&cx.call, &root).await;
                if text != recorded.text {
                    let show = |text| {
                        compare::show(
                            &ToolResult {
                                text,
                                ..recorded.clone()
                            }
                            .into(),
                        )
                    };
                    player.diverge_at(at, show(recorded.text.clone()), show(text));
                }
            }
            outcome(result)
        };
        let work = Ok(work.boxed());
        Ok(Plan { access, work })
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}

/// The log has a result only as the hooks left it, so what they change once more is undone.
#[async_trait]
impl PostExecute for Player {
    async fn post_execute(
        &self,
        cx: &CallContext,
        now: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        let (fate, result) = self.fate(cx.seq);
        if fate.rewritten {
            *now = outcome(result);
        }
        None
    }
}

fn outcome(result: Option<&ToolResult>) -> Result<Output, ToolError> {
    match result {
        Some(result) if result.code.is_none() => Ok(Output {
            value: result.value.clone().unwrap_or_default(),
            text: result.text.clone(),
            card: result.card.clone(),
            images: result.images.clone(),
        }),
        _ => Err(failure(result)),
    }
}

fn failure(result: Option<&ToolResult>) -> ToolError {
    /// An error's code is static, so each one that recordings use is kept for good.
    static CODES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let Some(ToolResult {
        code: Some(code),
        text,
        ..
    }) = result
    else {
        return ToolError::failed("the recording has no result here");
    };
    let mut codes = CODES.lock();
    let known = codes.get(code.as_str()).copied();
    let code = known.unwrap_or_else(|| code.clone().leak());
    codes.insert(code);
    ToolError::new(
        code,
        text.strip_prefix(&format!("{code}: ")).unwrap_or(text),
    )
}
