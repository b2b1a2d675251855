//! Whether the model gets the tools on offer themselves, `run_code` over them, or both.

use std::sync::Arc;

use belay_seams::*;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Presentation {
    Native,
    Code,
    Both,
}

impl Presentation {
    pub const KEY: &str = "tools.presentation";

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Code => "code",
            Self::Both => "both",
        }
    }

    /// The one in force, where `self` is the config's.
    pub(super) fn of(self, step: &StepContext) -> Self {
        if step.view.get::<dyn Scripts>().is_err() {
            return Self::Native;
        }
        let named = |name: &String| -> Result<Self, serde::de::value::Error> {
            Self::deserialize(name.as_str().into_deserializer())
        };
        let chosen = step
            .session
            .state(|state| named(state.settings.get(Self::KEY)?).ok());
        chosen.unwrap_or(self)
    }

    /// What the model is shown of the tools on offer.
    pub(super) fn show(self, step: &StepContext, mut tools: Toolset) -> Toolset {
        if let (true, Ok(scripts)) = (self != Self::Native, step.view.get::<dyn Scripts>()) {
            let alone = self == Self::Code;
            let scripted = if alone {
                std::mem::take(&mut tools)
            } else {
                tools.clone()
            };
            tools.insert(RUN_CODE.into(), scripts.tool(scripted, alone));
        }
        tools
    }

    /// The tool that a call of the model's names.
    pub(super) async fn find(
        self,
        step: &StepContext,
        name: &str,
    ) -> Result<Arc<dyn Tool>, ToolError> {
        if self != Self::Code
            && let Some(tool) = find_tool(step, name).await
        {
            return Ok(tool);
        }
        let mut shown = self.show(step, Extras::latest(step).with_fixed(step));
        shown
            .remove(name)
            .filter(|_| name == RUN_CODE)
            .ok_or_else(|| {
                let known = Vec::from_iter(shown.into_keys()).join(", ");
                let message = match known.is_empty() {
                    true => {
                        format!("There is no tool `{name}`, nor any other. Answer without tools.")
                    }
                    false => format!("There is no tool `{name}`. Use one of: {known}."),
                };
                ToolError::new(codes::NOT_FOUND, message)
            })
    }
}
