//! Which tools a step is offered: the fixed ones, less those behind a closed gate, and those that
//! sources have at that moment. A replay asks neither gates nor sources, but the recording.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{StepContext, Tool, caught};

seam!(dyn ToolSource => "tool-source", dyn ToolGate => "tool-gate");

/// Tools that are known only at run time. Hiding a name under `dyn Tool` hides theirs too.
#[async_trait]
pub trait ToolSource: Send + Sync {
    /// Asked before each step, and for each call that names no fixed tool. It bounds its own wait.
    /// A fixed tool keeps its name, and so does an earlier source's.
    async fn tools(&self, step: &StepContext) -> Vec<Arc<dyn Tool>>;
    /// The names that it knows without asking anyone, for `belay config`.
    fn declared(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// Registered under the name of a fixed tool, which is then offered only while the gate is open.
/// The model may call the tool all the same, so the tool must refuse for itself.
#[async_trait]
pub trait ToolGate: Send + Sync {
    async fn is_open(&self, step: &StepContext) -> bool;
}

/// Tools by name.
pub type Toolset = BTreeMap<String, Arc<dyn Tool>>;

/// The part of an offer that the tree alone does not tell.
#[derive(Clone, Default)]
pub struct Extras {
    pub open_gates: Vec<String>,
    pub sourced: Toolset,
}

impl Extras {
    /// Those of the session's latest [`offer`].
    pub fn latest(step: &StepContext) -> Self {
        step.session.local::<Mutex<Self>>().lock().clone()
    }

    /// The whole offer, by name.
    pub fn with_fixed(self, step: &StepContext) -> Toolset {
        let mut tools = self.sourced;
        for tool in step.view.all::<dyn Tool>() {
            let gated = step.view.named::<dyn ToolGate>(tool.name).is_some();
            if !gated || self.open_gates.iter().any(|name| name == tool.name) {
                tools.insert(tool.name.into(), tool.value.clone());
            }
        }
        tools
    }
}

/// Asks the gates and the sources, and gives the tools on offer by name.
pub async fn offer(step: &StepContext) -> Toolset {
    let mut extras = Extras {
        open_gates: Vec::new(),
        sourced: sourced(step).await,
    };
    for gate in step.view.all::<dyn ToolGate>() {
        if step.view.named::<dyn Tool>(gate.name).is_some()
            && caught(gate.value.is_open(step)).await.unwrap_or(false)
        {
            extras.open_gates.push(gate.name.into());
        }
    }
    *step.session.local::<Mutex<Extras>>().lock() = extras.clone();
    extras.with_fixed(step)
}

/// The tool that a call names.
pub async fn find_tool(step: &StepContext, name: &str) -> Option<Arc<dyn Tool>> {
    match step.view.named::<dyn Tool>(name) {
        None => sourced(step).await.remove(name),
        fixed => fixed,
    }
}

async fn sourced(step: &StepContext) -> Toolset {
    let (view, mut tools) = (&step.view, BTreeMap::new());
    for source in view.all::<dyn ToolSource>() {
        for tool in caught(source.value.tools(step)).await.unwrap_or_default() {
            let name = &tool.spec().name;
            if !view.hides::<dyn Tool>(name) && view.named::<dyn Tool>(name).is_none() {
                tools.entry(name.clone()).or_insert(tool);
            }
        }
    }
    tools
}
