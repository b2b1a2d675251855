//! Policies decide, the log says who and why, and a plugin's panic costs no more than its call.

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, Order};
use belay_protocol::*;
use belay_seams::{
    Access, CallContext, Guard, Input, ModelError, OnRequest, Output, Permission, PostExecute,
    PostStep, PreExecute, PreStep, Reason, RequestError, StepContext, ToolError, TurnStopping,
    async_trait,
};
use serde_json::json;

use crate::support::rig::{Rig, field};
use crate::support::{Model, Reply};

/// Sits at every hook point, and acts or panics at those that it names.
struct Policy {
    at: &'static str,
    panics: bool,
}

impl Policy {
    fn acts(&self, hook: &str) -> Option<Reason> {
        assert!(!(self.panics && self.at == hook), "the hook broke");
        (self.at == hook).then(|| "because".into())
    }
}

#[async_trait]
impl PreStep for Policy {
    async fn pre_step(&self, _: &StepContext, input: &[UserMessage]) -> Input {
        let shout = |message: &UserMessage| UserMessage {
            text: message.text.to_uppercase(),
            ..message.clone()
        };
        match (self.acts("pre-step"), self.acts("rewrite")) {
            (Some(reason), _) => Input::Reject(reason),
            (_, Some(reason)) if !input.is_empty() => {
                Input::Rewrite(input.iter().map(shout).collect(), reason)
            }
            _ => Input::Keep,
        }
    }
}

#[async_trait]
impl OnRequest for Policy {
    async fn request(&self, _: &StepContext, header: &mut RequestHeader) -> Option<Reason> {
        self.acts("request")
            .inspect(|_| header.route.model = "other".into())
    }
}

#[async_trait]
impl RequestError for Policy {
    async fn retry(&self, _: &StepContext, _: &ModelError, _: u32) -> Option<(Duration, Reason)> {
        Some((Duration::ZERO, self.acts("request-error")?))
    }
}

#[async_trait]
impl PreExecute for Policy {
    async fn pre_execute(&self, _: &CallContext, _: &[Access]) -> Permission {
        self.acts("pre-execute")
            .map_or(Permission::Allow, Permission::Deny)
    }
}

#[async_trait]
impl Guard for Policy {
    async fn deny(&self, _: &CallContext, _: &[Access]) -> Option<Reason> {
        self.acts("guard")
    }
}

#[async_trait]
impl PostExecute for Policy {
    async fn post_execute(
        &self,
        _: &CallContext,
        outcome: &mut Result<Output, ToolError>,
    ) -> Option<Reason> {
        self.acts("post-execute").inspect(|_| {
            outcome
                .iter_mut()
                .for_each(|output| output.text += " and more")
        })
    }
}

#[async_trait]
impl PostStep for Policy {
    async fn stop(&self, _: &StepContext) -> Option<Reason> {
        self.acts("post-step")
    }
}

#[async_trait]
impl TurnStopping for Policy {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        self.acts("turn-stopping")
            .filter(|_| step.session.state(|state| state.steps) == 2)
    }
}

fn mount(cx: &mut Mount, policy: Policy) {
    let policy = Arc::new(policy);
    cx.on::<dyn PreStep>(Order::NORMAL, policy.clone());
    cx.on::<dyn OnRequest>(Order::NORMAL, policy.clone());
    cx.on::<dyn RequestError>(Order::NORMAL, policy.clone());
    cx.on::<dyn PreExecute>(Order::NORMAL, policy.clone());
    cx.on::<dyn Guard>(Order::NORMAL, policy.clone());
    cx.on::<dyn PostExecute>(Order::NORMAL, policy.clone());
    cx.on::<dyn PostStep>(Order::NORMAL, policy.clone());
    cx.on::<dyn TurnStopping>(Order::NORMAL, policy);
}

/// A turn with one call, in one line: what the policy decided, what ran, and how it ended.
async fn turn(at: &'static str, panics: bool) -> (String, Model) {
    let model = Model::respond(move |request| match (request.number, at) {
        (1, "request-error") => Reply::error(400, "not like this"),
        _ if request.texts("tool").is_empty() => Reply::call("probe", json!({"name": "a"})),
        _ => Reply::text("Done."),
    });
    let rig = Rig::with(&model, move |cx| mount(cx, Policy { at, panics }));
    let log = rig.run().await;
    let mut story = Vec::new();
    for event in &log {
        story.push(match &event.body {
            Body::HookDecision(it) => {
                format!("{} {} {:?} {}", it.plugin, it.hook, it.action, it.reason)
            }
            Body::ToolResult(result) => result.code.as_ref().unwrap_or(&result.text).clone(),
            Body::TurnEnd(end) => format!("{:?}", end.reason),
            _ => continue,
        });
    }
    story.push(format!("ran {}", rig.probe.started().len()));
    (story.join("; "), model)
}

#[tokio::test]
async fn what_a_hook_decides_holds_and_is_logged_with_its_plugin_and_reason() {
    for (at, expected) in [
        ("nowhere", "a; Completed; ran 1"),
        ("pre-step", "test pre-step Deny because; Blocked; ran 0"),
        (
            "rewrite",
            "test pre-step Rewrite because; a; Completed; ran 1",
        ),
        (
            "request-error",
            "test request-error Retry because; a; Completed; ran 1",
        ),
        (
            "pre-execute",
            "test pre-execute Deny because; TOOL_DENIED; Completed; ran 0",
        ),
        (
            "guard",
            "test guard Deny because; TOOL_DENIED; Completed; ran 0",
        ),
        (
            "post-execute",
            "test post-execute Rewrite because; a and more; Completed; ran 1",
        ),
        (
            "post-step",
            "a; test post-step Stop because; Blocked; ran 1",
        ),
        (
            "turn-stopping",
            "a; test turn-stopping Continue because; Completed; ran 1",
        ),
    ] {
        assert_eq!(turn(at, false).await.0, expected);
    }
}

#[tokio::test]
async fn the_model_gets_what_hooks_rewrote() {
    assert!(
        turn("rewrite", false)
            .await
            .1
            .request(1)
            .texts("user")
            .contains(&"GO.")
    );
    assert!(
        turn("turn-stopping", false)
            .await
            .1
            .request(3)
            .texts("user")
            .contains(&"because")
    );
    let (story, model) = turn("request", false).await;
    assert!(story.starts_with("test request Rewrite because"), "{story}");
    assert!(
        model
            .requests()
            .iter()
            .all(|request| request.json["model"] == "other")
    );
}

#[tokio::test]
async fn a_hook_that_panics_allows_nothing_and_the_turn_still_closes() {
    for (at, end) in [
        ("pre-step", "the hook broke; Blocked; ran 0"),
        (
            "pre-execute",
            "the hook broke; TOOL_DENIED; Completed; ran 0",
        ),
        ("guard", "the hook broke; TOOL_DENIED; Completed; ran 0"),
        ("request", "Error; ran 0"),
        ("request-error", "Error; ran 0"),
        ("turn-stopping", "Completed; ran 1"),
    ] {
        let (story, _) = turn(at, true).await;
        assert!(story.ends_with(end), "{at}: {story}");
    }
}

#[tokio::test]
async fn a_tool_that_panics_gives_a_result_and_its_neighbours_run() {
    let call = |fail| {
        (
            "probe",
            json!({"name": "fine", "shared": true, "fail": fail}),
        )
    };
    let model = Model::script([
        Reply::calls(["plan", "body", "title"].map(call)),
        Reply::text("Done."),
    ]);
    let log = Rig::new(&model).run().await;
    assert_eq!(field(&log, "turn/end", "reason"), ["completed"]);
    let request = model.request(2);
    let [plan, body, fine] = request.texts("tool")[..] else {
        panic!("{request:?}")
    };
    assert!(
        plan.starts_with("TOOL_FAILED") && plan.contains("the plan broke"),
        "{plan}"
    );
    assert!(
        body.starts_with("TOOL_FAILED") && body.contains("the body broke"),
        "{body}"
    );
    assert_eq!(fine, "fine");
}
