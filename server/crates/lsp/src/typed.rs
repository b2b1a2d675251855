//! What becomes of a message that the user types, in the chat file or in an editor's own prompt.

use std::sync::Arc;

use belay_protocol::{ApprovalDecided, Body, Decision, InboxKind, UserMessage};
use belay_seams::{Agent, AgentResult, Show, attach, command_name, find_command, submit};
use belay_session::State;
use belay_session::display::chosen;

/// While a question or a plan waits, a follow-up that is only words is the reply to it.
pub async fn deliver(
    agent: &Arc<dyn Agent>,
    kind: InboxKind,
    message: UserMessage,
) -> AgentResult<Option<Show>> {
    let session = agent.session();
    if kind == InboxKind::Inject {
        return agent
            .send(kind, attach(session, message).await?)
            .map(|_| None);
    }
    let text = message.text.trim();
    if kind == InboxKind::FollowUp
        && message.attachments.is_empty()
        && !text.is_empty()
        && let Some(reply) = session.state(|state| reply(state, text))
    {
        let command = match command_name(text) {
            Some(name) => find_command(session, name).await,
            None => None,
        };
        if command.is_none() {
            return session.decide(reply).map(|()| None);
        }
    }
    submit(agent, kind, message).await
}

/// The answer to the oldest question, or feedback that rejects the oldest plan.
fn reply(state: &State, text: &str) -> Option<ApprovalDecided> {
    state.approvals.iter().find_map(|(&id, event)| {
        let Body::ApprovalAsked(asked) = &event.body else {
            return None;
        };
        let (decision, message) = match (&asked.choices, &asked.plan) {
            (Some(choices), _) => (Decision::Once, chosen(choices, text)),
            (None, Some(_)) => (Decision::Reject, text.into()),
            (None, None) => return None,
        };
        let message = Some(message);
        Some(ApprovalDecided {
            id,
            decision,
            message,
        })
    })
}
