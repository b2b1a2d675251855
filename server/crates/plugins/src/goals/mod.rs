//! Goals: a turn goes on until a check that is not the agent's says that the goal is met.
//!
//! The goal is a setting of the session, which an import does not bring into force, since it may
//! hold a command. `check` runs that command and logs what it found; without one, `judge` asks a model.

mod check;
mod command;
mod judge;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order, Plugin, Result};
use belay_protocol::{Body, Event, HookAction, Seq, SessionSet};
use belay_seams::*;
use belay_session::display::shorten;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::events;
use crate::text::counted;

const KEY: &str = "goals.goal";
/// The name of the hook that runs the command, and of its records, which are a replay's input.
pub(crate) const CHECK: &str = "goal-check";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How often a goal is checked before it is given up.
    rounds: NonZeroU32,
    /// A check command that takes longer is killed, and has failed.
    timeout_ms: NonZeroU64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rounds: const { NonZeroU32::new(10).unwrap() },
            timeout_ms: const { NonZeroU64::new(600_000).unwrap() },
        }
    }
}

pub struct Goals;

impl Plugin for Goals {
    const ID: &str = "goals";
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        cx.add(Self::ID, FoldSpec::of::<Progress>());
        cx.add("Goal", Fact::new(fact));
        cx.add::<dyn SlashCommand>("goal", Arc::new(command::Command(config.rounds.get())));
        // Last, so that nothing is checked while another hook has work for the model.
        let check = check::Check(Duration::from_millis(config.timeout_ms.get()));
        cx.add_at::<dyn TurnStopping>(CHECK, Order(i32::MAX - 1), Arc::new(check));
        cx.on::<dyn TurnStopping>(Order(i32::MAX), Arc::new(config));
        Ok(())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Goal {
    text: String,
    check: Option<String>,
    end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum End {
    Met,
    Spent,
    Broken,
    Cleared,
}

/// What a check found, with its words.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Finding {
    Met(String),
    Unmet(String),
    /// The shell could not find or start the program, which the model may have yet to write.
    Unstarted(String),
    Broken(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    goal: Option<Goal>,
    /// The checks that sent the model back to work.
    failed: u32,
    /// The command's, on the latest step.
    finding: Option<Finding>,
    /// The words of the last check, if it could not start. The same again mean that it is broken.
    unstarted: Option<String>,
    /// The last step that was taken toward a goal.
    worked: Seq,
}

impl Fold for Progress {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::SessionSet(set) if set.key == KEY => {
                (self.goal, self.failed, self.finding) =
                    (serde_json::from_str(&set.value).ok(), 0, None);
                self.unstarted = None;
            }
            // A subagent that was forked has a task, and not its parent's goal.
            Body::SessionParent(_) => *self = Self::default(),
            Body::StepStart(_) if self.open().is_some() => {
                (self.worked, self.finding) = (event.seq, None)
            }
            Body::PluginRecord(record) if record.plugin == CHECK => {
                let before = self.unstarted.take();
                self.finding = match Finding::deserialize(&record.value) {
                    Ok(Finding::Unstarted(why)) if before.as_ref() == Some(&why) => {
                        Some(Finding::Broken(why))
                    }
                    Ok(Finding::Unstarted(why)) => {
                        Some(Finding::Unstarted(self.unstarted.insert(why).clone()))
                    }
                    other => other.ok(),
                };
            }
            Body::HookDecision(it)
                if it.plugin == Goals::ID && it.action == HookAction::Continue =>
            {
                self.failed += 1;
            }
            _ => {}
        }
    }
}

impl Progress {
    fn open(&self) -> Option<&Goal> {
        self.goal.as_ref().filter(|goal| goal.end.is_none())
    }
}

impl Goal {
    /// The goal to check now. None is while a plan waits, since the model could do nothing about it.
    fn due(step: &StepContext) -> Option<Self> {
        let goal = step
            .session
            .fold(|it: &Progress| it.open().cloned())
            .ok()??;
        (!step.cancel.is_cancelled() && read_only_by(&step.session).is_none()).then_some(goal)
    }

    fn log(&self, session: &Session, notice: String) -> StoreResult<()> {
        let value = serde_json::json!(self).to_string();
        session.stage(SessionSet {
            key: KEY.into(),
            value,
        });
        tell(session, notice)
    }

    fn checked_by(&self) -> String {
        match &self.check {
            Some(command) => format!("It is met when `{command}` exits with 0."),
            None => "A separate model call judges it, by the results of tool calls alone.".into(),
        }
    }
}

fn tell(session: &Session, text: String) -> StoreResult<()> {
    session.append(events::notice::<Goals>(text)).map(drop)
}

/// Gives the session a goal, in place of any other. It starts no turn.
pub fn set(session: &Session, text: &str, check: Option<&str>) -> AgentResult<()> {
    if session.view().named::<dyn TurnStopping>(CHECK).is_none() {
        return Err(AgentError::Setup(
            "goals are off; set `goals.enabled = true`".into(),
        ));
    }
    let goal = Goal {
        text: text.trim().into(),
        check: check.map(Into::into),
        end: None,
    };
    Ok(goal.log(session, format!("The goal is set. {}", goal.checked_by()))?)
}

/// Whether the session has worked toward a goal since it was opened, and has not met it.
pub fn missed(session: &Session) -> bool {
    let missed = |it: &Progress| {
        it.worked > session.loaded()
            && it
                .goal
                .as_ref()
                .is_some_and(|goal| goal.end != Some(End::Met))
    };
    session.fold(missed).unwrap_or(false)
}

fn fact(session: &Session) -> String {
    match session.fold(|it: &Progress| it.goal.clone()).ok().flatten() {
        None => String::new(),
        Some(Goal { end: Some(_), .. }) => "none".into(),
        Some(goal) => format!(
            "{} ({} The check runs when you stop.)",
            goal.text,
            goal.checked_by()
        ),
    }
}

#[async_trait]
impl TurnStopping for Config {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        let (session, goal) = (&step.session, Goal::due(step)?);
        let finding = match goal.check {
            Some(_) => session.fold(|it: &Progress| it.finding.clone()).ok()??,
            None => judge::judge(step, &goal.text).await,
        };
        // The user may have cancelled or changed the goal meanwhile.
        Goal::due(step).filter(|now| *now == goal)?;
        let (round, rounds) = (
            session.fold(|it: &Progress| it.failed).ok()? + 1,
            self.rounds,
        );
        let (end, notice) = match finding {
            Finding::Unmet(why) | Finding::Unstarted(why) if round < rounds.get() => {
                let unmet = format!("The goal is not met yet (round {round} of {rounds})");
                tell(session, format!("{unmet}: {}", shorten(&why, 200))).ok()?;
                return Some(format!(
                    "{unmet}. Keep working, and do not weaken the check. It says: {why}"
                ));
            }
            Finding::Unmet(why) | Finding::Unstarted(why) => {
                let spent = counted(round as usize, "round", "rounds");
                (
                    End::Spent,
                    format!("The goal is not met after {spent} (`goals.rounds`): {why}"),
                )
            }
            Finding::Met(why) => (End::Met, format!("The goal is met: {}", shorten(&why, 200))),
            Finding::Broken(why) => (
                End::Broken,
                format!("The goal is given up, as its check is broken: {why}"),
            ),
        };
        let end = Some(end);
        Goal { end, ..goal }.log(session, notice).ok()?;
        None
    }
}
