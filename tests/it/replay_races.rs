//! Input that arrives while a step's hooks run. The rig replays each session when it is dropped.

use std::sync::Arc;

use belay_kernel::Order;
use belay_protocol::{InboxKind, Route, UserMessage};
use belay_seams::*;
use parking_lot::Mutex;

use crate::support::rig::{Rig, field, say};
use crate::support::{Model, Reply};

/// What is typed, once, from inside a hook. A replay finds nothing left to type.
#[derive(Clone, Default)]
struct Typist(Arc<Mutex<Option<Typing>>>);

type Typing = (Arc<dyn Agent>, &'static [&'static str]);

impl Typist {
    async fn type_in(&self) {
        let Some((agent, lines)) = self.0.lock().take() else {
            return;
        };
        for &line in lines {
            let message = UserMessage {
                text: line.into(),
                ..UserMessage::default()
            };
            submit(&agent, InboxKind::Steer, message).await.unwrap();
        }
    }
}

#[async_trait]
impl PreStep for Typist {
    async fn pre_step(&self, _: &StepContext, _: &[UserMessage]) -> Input {
        self.type_in().await;
        Input::Keep
    }
}

#[async_trait]
impl OnRequest for Typist {
    async fn prepare(&self, _: &StepContext, _: &Route) -> AgentResult<()> {
        self.type_in().await;
        Ok(())
    }
}

#[tokio::test]
async fn input_that_races_with_a_hook_replays_whichever_came_first() {
    let inputs: [&[&str]; 5] = [
        &["Steer.", "/mode ask"],
        &["/mode ask", "Steer."],
        &["Steer.", "/compact"],
        &["/compact", "Steer.", "/mode ask"],
        &["/mode ask", "/mode read-only", "Steer.", "/compact"],
    ];
    let places = [(true, -1000), (true, 1000), (false, -1000), (false, 1000)];
    for (pre_step, order) in places {
        for lines in inputs {
            let (model, typist) = (Model::respond(|_| Reply::text("Done.")), Typist::default());
            let hook = typist.clone();
            let rig = Rig::with(&model, move |cx| match pre_step {
                true => cx.on::<dyn PreStep>(Order(order), Arc::new(hook.clone())),
                false => cx.on::<dyn OnRequest>(Order(order), Arc::new(hook.clone())),
            });
            let agent = rig.start().await;
            rig.finish(&agent).await;
            *typist.0.lock() = Some((agent.clone(), lines));
            say(&agent, InboxKind::FollowUp, "Go on.");
            let said = field(&rig.finish(&agent).await, "user/message", "text");
            assert!(said.contains(&"Steer.".into()), "{lines:?}: {said:?}");
        }
    }
}
