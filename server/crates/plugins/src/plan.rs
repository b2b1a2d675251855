//! Plan mode: the session is read-only until the user accepts a plan.
//!
//! The state is a setting of the session, apart from the permission mode, which therefore holds
//! again afterwards. Only `/plan off` and the user's decision on `submit_plan` end it.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_kernel::{Mount, Order, Plugin, Result, View};
use belay_protocol::{ApprovalAsked, Card, SessionSet, UserMessage};
use belay_seams::*;
use belay_session::OpenCall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;

const KEY: &str = "plan.state";
const MAX_PLAN: usize = 32 << 10;

const ON: &str = "on. Investigate, then call submit_plan with what you would change and how you \
    would check it. Nothing can be changed until the user accepts.";
const INHERITED: &str = "on, so nothing can be changed. Investigate, and report what you find.";
const OFF: &str = "off";
const DENIED: &str = "Plan mode is on, so nothing can be changed until the user accepts a plan. \
    Call submit_plan.";
const NO_SANDBOX: &str = "Plan mode is on, and there is no sandbox to keep a command read-only. \
    Use the other tools.";

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Sessions begin in plan mode.
    first: bool,
}

pub struct PlanMode;

impl Plugin for PlanMode {
    const ID: &str = "plan";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let planning = Planning(config);
        add_tool(cx, planning);
        cx.add::<dyn ToolGate>(Planning::NAME, Arc::new(planning));
        cx.on::<dyn ReadOnly>(Order::NORMAL, Arc::new(planning));
        cx.on::<dyn Guard>(Order::EARLY, Arc::new(planning));
        cx.on::<dyn Inherit>(Order::NORMAL, Arc::new(planning));
        if config.first {
            cx.on::<dyn PreStep>(Order::NORMAL, Arc::new(planning));
        }
        let fact = move |session: &Session| match (planning.holds(session), logged(session)) {
            (true, _) if is_subagent(session) => INHERITED.into(),
            (true, _) => ON.into(),
            (false, Some(_)) => OFF.into(),
            (false, None) => String::new(),
        };
        cx.add("Plan mode", Fact::new(fact));
        cx.add::<dyn SlashCommand>(Self::ID, Arc::new(planning));
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Planning(Config);

fn logged(session: &Session) -> Option<bool> {
    session.state(|state| state.settings.get(KEY).map(|value| value != OFF))
}

/// Only its parent can end its plan mode. An external one's is its own.
fn is_subagent(session: &Session) -> bool {
    session.state(|state| state.parent.as_ref().is_some_and(|it| !it.external))
}

impl Inherit for Planning {
    fn settings(
        &self,
        parent: &Session,
        _: &BTreeMap<String, String>,
    ) -> Vec<(&'static str, String)> {
        let state = |on| (KEY, if on { "on" } else { OFF }.into());
        Vec::from_iter(logged(parent).or(self.0.first.then_some(true)).map(state))
    }
}

fn switch(session: &Session, on: bool) -> StoreResult<()> {
    let (key, value) = (KEY.into(), if on { "on" } else { OFF }.into());
    session.append(SessionSet { key, value }).map(drop)
}

/// This is what makes the permissions confine commands.
impl ReadOnly for Planning {
    fn holds(&self, session: &Session) -> bool {
        logged(session).unwrap_or(self.0.first)
    }
}

#[async_trait]
impl ToolGate for Planning {
    async fn is_open(&self, step: &StepContext) -> bool {
        self.holds(&step.session) && !is_subagent(&step.session)
    }
}

/// What the config began is logged, so that a restart without that config does not end it.
#[async_trait]
impl PreStep for Planning {
    async fn pre_step(&self, step: &StepContext, _: &[UserMessage]) -> Input {
        if logged(&step.session).is_none()
            && let Err(error) = switch(&step.session, true)
        {
            return Input::Stop(error.to_string());
        }
        Input::Keep
    }
}

#[async_trait]
impl Guard for Planning {
    async fn deny(&self, cx: &CallContext, access: &[Access]) -> Option<Reason> {
        if !self.holds(&cx.session) {
            return None;
        }
        let sandbox = cx.view.get::<dyn Sandbox>();
        let confines = || {
            sandbox
                .as_ref()
                .is_ok_and(|it| it.status().backend.is_some())
        };
        access.iter().find_map(|access| match access {
            Access::Read(_) | Access::Host(_) => None,
            Access::Command { escalate: None, .. } => (!confines()).then(|| NO_SANDBOX.into()),
            _ if is_subagent(&cx.session) => Some(format!("Plan mode is {INHERITED}")),
            _ => Some(DENIED.into()),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// In Markdown.
    plan: String,
}

#[derive(Serialize, JsonSchema)]
struct Accepted {
    note: String,
}

impl Render for Accepted {
    fn text(&self) -> String {
        let text = format!(
            "The user accepted the plan. Carry it out now.\n{}",
            self.note
        );
        text.trim_end().into()
    }

    fn card(&self) -> Card {
        Card {
            summary: "accepted".into(),
            ..Card::default()
        }
    }
}

#[async_trait]
impl TypedTool for Planning {
    const NAME: &str = "submit_plan";
    const DESCRIPTION: &str = "Show the user your whole plan. If they accept it, plan mode ends.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Accepted>;

    fn title(args: &Args) -> String {
        let text = args.plan.trim_start().trim_start_matches('#');
        belay_session::display::shorten(text.lines().next().unwrap_or_default(), 100)
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        if !self.holds(&cx.session) {
            return Err(ToolError::failed("Plan mode is off, so no plan is needed."));
        }
        if is_subagent(&cx.session) {
            return Err(ToolError::failed("Put your plan in your report instead."));
        }
        if !(1..=MAX_PLAN).contains(&args.plan.trim().len()) {
            let message = format!("Give a plan of at most {} KB.", MAX_PLAN >> 10);
            return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
        }
        let asked = ApprovalAsked {
            title: Self::title(&args),
            reason: "Accept this plan?".into(),
            plan: Some(args.plan.trim().into()),
            ..ApprovalAsked::default()
        };
        Ok(Plan::new(Vec::new(), async move {
            let note = cx.consult(asked).await?.map_err(|feedback| {
                let message = match feedback.is_empty() {
                    true => "The user rejected the plan. Ask what to change.".into(),
                    false => format!("The plan was not accepted: {feedback}"),
                };
                ToolError::new(codes::DENIED, message)
            })?;
            switch(&cx.session, false)?;
            Ok(Accepted { note })
        }))
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        let message = "belay stopped before a decision reached you. If plan mode is on, submit the plan again.";
        Some((codes::NOT_APPLIED, message.into()))
    }
}

#[async_trait]
impl SlashCommand for Planning {
    fn description(&self) -> &str {
        "Change nothing until you accept a plan; takes a prompt, or `off`"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let (session, on) = (agent.session(), !argument.eq_ignore_ascii_case(OFF));
        if !on {
            switch(session, false)?;
            return Ok(Outcome::Say("Plan mode is off.".into()));
        }
        let message = UserMessage {
            text: argument.into(),
            ..UserMessage::default()
        };
        let message = attach(session, message).await?;
        switch(session, true)?;
        let text = "Plan mode is on: nothing changes until you accept a plan, or send /plan off.";
        session.append(events::notice::<PlanMode>(text))?;
        Ok(match argument {
            "" => Outcome::Done,
            _ => Outcome::Send(message),
        })
    }
}
