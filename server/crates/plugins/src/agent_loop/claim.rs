//! The start of a step: its input leaves the inbox, passes the pre-step hooks and is logged.

use std::ops::ControlFlow::{self, Break, Continue};

use belay_protocol::*;
use belay_seams::*;
use belay_session::Queued;

use super::{AgentLoop, end};
use crate::events::notice;

/// Returns the `seq` of `step/start`, or how the turn ends without a step.
pub async fn begin_step(cx: &StepContext, first_step: bool) -> ControlFlow<TurnEnd, Seq> {
    loop {
        let (claimed, owed) = cx
            .session
            .state(|s| (s.claim(first_step), s.surface.awaits_answer()));
        if claimed.is_empty() && !owed {
            return Break(end(TurnReason::Completed, None));
        }
        let Review {
            mut drafts,
            messages,
            rejected,
        } = review(cx, &claimed).await?;
        let mut start = None;
        cx.session.stage_with(|state| {
            // The user may have edited or dropped a message while the hooks ran.
            if !claimed.iter().all(|message| state.inbox.contains(message)) {
                return Vec::new();
            }
            start = Some(state.last_seq + drafts.len() as Seq + 1);
            if rejected.is_some() {
                drafts.extend(
                    claimed
                        .iter()
                        .map(|q| Draft::under(q.id, InboxDrop { id: q.id })),
                );
                // No `user/message` will show what the user typed.
                let typed = claimed.iter().filter(|q| q.message.source.is_none());
                let unsent = typed.map(|q| format!("Not sent:\n{}", q.message.text));
                drafts.extend(unsent.map(|text| notice::<AgentLoop>(text).into()));
            } else {
                drafts.push(Draft {
                    body: StepStart {
                        step: state.steps + 1,
                    }
                    .into(),
                    parent: state.turn,
                });
                drafts.extend(messages);
            }
            drafts
        });
        match (start, rejected) {
            (None, _) => continue,
            (Some(start), None) => return Continue(start),
            (Some(_), reason) => return Break(end(TurnReason::Blocked, reason)),
        }
    }
}

#[derive(Default)]
struct Review {
    /// What the hooks decided.
    drafts: Vec<Draft>,
    messages: Vec<Draft>,
    rejected: Option<Reason>,
}

async fn review(cx: &StepContext, claimed: &[Queued]) -> ControlFlow<TurnEnd, Review> {
    let turn = cx.session.state(|state| state.turn);
    let mut input: Vec<_> = claimed
        .iter()
        .map(|queued| queued.message.clone())
        .collect();
    let mut review = Review::default();
    for hook in cx.view.all::<dyn PreStep>() {
        let verdict = caught(hook.value.pre_step(cx, &input)).await;
        match verdict.unwrap_or_else(|why| Input::Reject(format!("{}: {why}", hook.plugin))) {
            Input::Keep => {}
            Input::Add(text) => {
                let source = Some(hook.plugin.into());
                review.messages.push(
                    UserMessage {
                        text,
                        attachments: Vec::new(),
                        source,
                    }
                    .into(),
                );
            }
            Input::Rewrite(rewritten, reason) => {
                review
                    .drafts
                    .push(decision(&hook, turn, HookAction::Rewrite, &reason));
                input
                    .iter_mut()
                    .zip(rewritten)
                    .for_each(|(old, new)| *old = new);
            }
            Input::Stop(reason) => {
                cx.session
                    .stage(decision(&hook, turn, HookAction::Stop, &reason));
                return Break(end(TurnReason::Blocked, Some(reason)));
            }
            Input::Reject(reason) => {
                review
                    .drafts
                    .push(decision(&hook, turn, HookAction::Deny, &reason));
                review.rejected = Some(reason);
                break;
            }
        }
    }
    review.messages.extend(
        claimed
            .iter()
            .zip(input)
            .map(|(queued, text)| Draft::under(queued.id, text)),
    );
    Continue(review)
}
