//! The world of a replay: the recorded machine, user and tool results, in place of the real ones.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Order, Plugin, Result, View, seams};
use belay_protocol::*;
use belay_seams::*;
use belay_session::OpenCall;
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::player::Player;
use super::record::{Record, Setup};
use super::score::Fate;
use super::{LiveTools, compare, faces_world};

/// Stands in for the plugin of the same id.
#[derive(Clone)]
pub struct RecordedMachine(pub Arc<Player>, pub Setup);

impl Plugin for RecordedMachine {
    const ID: &str = "workspace";
    const PROVIDES: &[&str] = seams![Workspace, dyn Clock, dyn Host];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide(Arc::new(self.workspace()));
        cx.provide::<dyn Clock>(Arc::new(self.clone()));
        cx.provide::<dyn Host>(Arc::new(self.clone()));
        cx.add(Self::ID, Arc::new(UserScripts(self.1.scripts.clone())));
        Ok(())
    }
}

impl RecordedMachine {
    pub fn workspace(&self) -> Workspace {
        Workspace {
            root: self.1.root.clone(),
            opened: self.1.opened.clone(),
            config_dir: self.1.config_dir.clone(),
            data_dir: self.1.data_dir.clone(),
        }
    }
}

impl Clock for RecordedMachine {
    fn now(&self) -> u64 {
        let events = &self.0.score.events;
        events
            .get(self.0.expected())
            .or(events.last())
            .map_or(0, |event| event.time)
    }

    fn lasts(&self, _: Duration) -> Duration {
        Duration::ZERO
    }
}

impl Host for RecordedMachine {
    fn os(&self) -> &str {
        &self.1.os
    }

    fn home(&self) -> Option<PathBuf> {
        self.1.home.clone()
    }

    fn real(&self, path: &Path) -> PathBuf {
        let known = self.0.now.lock().links.get(path).cloned();
        // A path that a what-if brings was never resolved, so it is taken to have no links.
        known.unwrap_or_else(|| {
            let mut plain = PathBuf::new();
            for part in path.components() {
                match part {
                    Component::ParentDir => _ = plain.pop(),
                    part => plain.push(part),
                }
            }
            plain
        })
    }
}

/// Mounts inside the real bundle's scope, and takes away all there that reaches outside.
pub struct RecordedWorld {
    pub player: Arc<Player>,
    pub outer: View,
    pub reload: Arc<dyn Reload>,
    pub live: Option<Arc<dyn LiveTools>>,
}

impl Plugin for RecordedWorld {
    const ID: &str = "replay";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.hide::<dyn FileSystem>(|_| true);
        cx.hide::<dyn Subprocess>(|_| true);
        cx.hide::<dyn Lifecycle>(|_| true);
        cx.hide::<dyn PreStep>(faces_world);
        cx.hide::<dyn OnRequest>(faces_world);
        cx.hide::<dyn PreExecute>(faces_world);
        cx.hide::<dyn Execute>(faces_world);
        cx.hide::<dyn PostExecute>(faces_world);
        cx.hide::<dyn PostStep>(faces_world);
        cx.hide::<dyn TurnStopping>(faces_world);
        cx.hide::<dyn Chore>(faces_world);
        for tool in self.outer.all::<dyn Tool>() {
            let recorded = RecordedTool {
                real: tool.value.clone(),
                player: self.player.clone(),
                live: self.live.clone(),
            };
            cx.add::<dyn Tool>(tool.name, Arc::new(recorded));
        }
        for chore in self
            .outer
            .all::<dyn Chore>()
            .filter(|it| !faces_world(it.name))
        {
            let held = RecordedChore(chore.value.clone(), self.player.clone());
            cx.add::<dyn Chore>(chore.name, Arc::new(held));
        }
        super::installed::mount(cx, &self.outer, &self.player);
        super::offer::mount(cx, &self.outer, &self.player, self.live.clone());
        super::scripts::mount(cx, &self.outer, &self.player, self.live.clone());
        cx.on::<dyn OnRequest>(Order(i32::MAX), self.player.clone());
        cx.on::<dyn PostExecute>(Order(i32::MAX), self.player.clone());
        cx.provide(self.reload.clone());
        cx.provide::<dyn Rules>(self.player.clone());
        if self.outer.get::<dyn Approver>().is_ok() {
            cx.provide::<dyn Approver>(self.player.clone());
        }
        if self.outer.get::<dyn Sandbox>().is_ok() {
            cx.provide::<dyn Sandbox>(Arc::new(RecordedSandbox(self.player.clone())));
        }
        Ok(())
    }
}

/// A chore that was asked for just after a turn had chosen the loop must not take that turn.
struct RecordedChore(Arc<dyn Chore>, Arc<Player>);

#[async_trait]
impl Chore for RecordedChore {
    fn due(&self, session: &Session) -> bool {
        let next = self.1.score.body(self.1.expected());
        !matches!(next, Some(Body::StepStart(_))) && self.0.due(session)
    }

    async fn run(&self, cx: &StepContext) -> AgentResult<()> {
        self.0.run(cx).await
    }
}

struct RecordedSandbox(Arc<Player>);

impl Sandbox for RecordedSandbox {
    fn status(&self) -> SandboxStatus {
        let walls = self.0.now.lock().walls.clone();
        SandboxStatus {
            backend: walls.lacking.is_none().then_some("recorded"),
            protects_inside_writable: walls.nested,
            reason: walls.lacking.unwrap_or_default(),
        }
    }

    fn enclose(&self, _: &Confinement, _: &Path) -> io::Result<Enclosure> {
        Err(io::Error::other("a replay runs nothing"))
    }
}

/// Feeds the messages that hooks added just ahead of a request, before its body is made.
#[async_trait]
impl OnRequest for Player {
    async fn prepare(&self, step: &StepContext, _: &Route) -> AgentResult<()> {
        step.session.stage_with(|_| []);
        Ok(())
    }
}

impl Rules for Player {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.now.lock().rules.clone())
    }

    fn update(&self, change: &mut dyn FnMut(&mut Vec<String>)) -> io::Result<()> {
        change(&mut self.now.lock().rules);
        Ok(())
    }
}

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
