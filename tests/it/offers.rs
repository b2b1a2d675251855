//! Tools that a source offers at run time.

use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::{InboxKind, ToolSpec};
use belay_seams::*;
use belay_session::OpenCall;
use serde_json::{Value, json};

use crate::support::rig::{Rig, say};
use crate::support::{Model, Reply};

struct Late(ToolSpec);

#[async_trait]
impl Tool for Late {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn title(&self, _: &Value) -> String {
        String::new()
    }

    fn shared(&self, _: &Value) -> bool {
        false
    }

    async fn plan(&self, _: CallContext, _: &Value) -> Result<Plan, ToolError> {
        let work = Box::pin(async { Err(ToolError::failed("it ran")) });
        Ok(Plan {
            access: vec![Access::Opaque],
            work: Ok(work),
        })
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}

/// Has tools from the second step on, one of them with a fixed tool's name.
struct Source;

#[async_trait]
impl ToolSource for Source {
    async fn tools(&self, step: &StepContext) -> Vec<Arc<dyn Tool>> {
        let tool = |name: &str| -> Arc<dyn Tool> {
            let (name, description) = (name.into(), "Late.".into());
            let parameters = json!({"type": "object", "properties": {}});
            Arc::new(Late(ToolSpec {
                name,
                description,
                parameters,
            }))
        };
        match step.session.state(|state| state.steps) {
            0 => Vec::new(),
            _ => vec![tool("read"), tool("late")],
        }
    }
}

#[tokio::test]
async fn a_sourced_tool_is_sorted_run_replayed_and_hidden_like_any_other() {
    for (preset, expected) in [
        (None, "it ran"),
        (Some("minimal"), "There is no tool `late`"),
    ] {
        let read = ("read", json!({"path": "none"}));
        let calls = [
            read.clone(),
            ("late", json!({})),
            ("late", json!({})),
            read.clone(),
        ];
        let model = Model::script([
            Reply::calls([read]),
            Reply::calls(calls),
            Reply::text("Done."),
        ]);
        let rig = Rig::on_disk(&model, |cx| {
            // The binary that replays the session has no such tool.
            cx.hide::<dyn Tool>(|name| name == "probe");
            cx.add::<dyn ToolSource>("test", Arc::new(Source));
        });
        let agent = rig.agents().create(preset.map(String::from)).await.unwrap();
        say(&agent, InboxKind::FollowUp, "Go.");
        agent.idle().await;
        let requests = model.requests();
        assert!(!requests[0].tool_names().contains(&"late"));
        assert!(requests[1].tool_names().is_sorted());
        assert_eq!(
            requests[1].body.matches("Late.").count(),
            usize::from(preset.is_none())
        );
        assert!(requests[2].texts("tool")[2].contains(expected));
        rig.world.run(&["replay", "last"]).ok();
    }
}
