//! A tool that does as it is told, for tests of the pipeline and the scheduler.

use std::collections::HashSet;

use belay_protocol::Card;
use belay_seams::{Access, CallContext, Plan, Render, Store, ToolError, TypedTool, async_trait};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::rig::{field, soon, stored};

/// The tool `probe`. It answers with its `name`.
#[derive(Clone, Default)]
pub struct Probe(watch::Sender<Runs>);

#[derive(Default)]
struct Runs {
    started: Vec<String>,
    released: HashSet<String>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Orders {
    name: String,
    shared: bool,
    /// Claims a side effect.
    effect: bool,
    /// Runs until it is released or cancelled.
    hold: bool,
    /// How often it lets other tasks go first.
    yields: u8,
    /// `title`, `plan` or `body` to panic there, or `error`.
    fail: String,
}

#[derive(Serialize)]
struct Name(String);

impl Render for Name {
    fn text(&self) -> String {
        self.0.clone()
    }

    fn card(&self) -> Card {
        Card::default()
    }
}

impl Probe {
    /// The names of the calls whose bodies have begun.
    pub fn started(&self) -> Vec<String> {
        self.0.borrow().started.clone()
    }

    /// Waits until `count` bodies have begun, and lets any more begin that can.
    pub async fn wait(&self, count: usize) -> Vec<String> {
        drop(
            soon(
                self.0
                    .subscribe()
                    .wait_for(|runs| runs.started.len() >= count),
            )
            .await,
        );
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        self.started()
    }

    pub fn release(&self, name: &str) {
        self.0
            .send_modify(|runs| _ = runs.released.insert(name.into()));
    }
}

#[async_trait]
impl TypedTool for Probe {
    const NAME: &str = "probe";
    const DESCRIPTION: &str = "Does as it is told.";
    type Args = Orders;

    fn title(orders: &Orders) -> String {
        assert!(orders.fail != "title", "the title broke");
        orders.name.clone()
    }

    fn shared(orders: &Orders) -> bool {
        orders.shared
    }

    async fn plan(&self, cx: CallContext, orders: Orders) -> Result<Plan, ToolError> {
        assert!(orders.fail != "plan", "the plan broke");
        let (runs, access) = (self.0.clone(), orders.effect.then_some(Access::Opaque));
        Ok(Plan::new(access.into_iter().collect(), async move {
            runs.send_modify(|runs| runs.started.push(orders.name.clone()));
            if orders.effect {
                let log = stored(&*cx.get::<dyn Store>()?, cx.session.id());
                if !field(&log, "tool/start", "callId").contains(&cx.call.id.into()) {
                    return Err(ToolError::new(
                        "TOOL_UNLOGGED",
                        "it ran before its start was in the store",
                    ));
                }
            }
            for _ in 0..orders.yields {
                tokio::task::yield_now().await;
            }
            let mut runs = runs.subscribe();
            let released =
                runs.wait_for(|runs| !orders.hold || runs.released.contains(&orders.name));
            cx.cancel.run_until_cancelled(released).await;
            match &*orders.fail {
                "body" => panic!("the body broke"),
                "error" => Err(ToolError::failed("no luck")),
                _ => Ok(Name(orders.name)),
            }
        }))
    }
}
