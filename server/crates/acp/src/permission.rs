//! Approvals as requests for permission. Only an option that was offered can allow anything.

use std::sync::Arc;

use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
use belay_protocol::{ApprovalAsked, ApprovalDecided, Decision, Seq};
use belay_seams::Session;
use belay_session::display;

use crate::acp;
use crate::feed::Outbox;

/// A request for permission has no place for free text.
const IN_CHAT: &str = "The user will answer in their next message. End your turn now.";

/// An option, and what it decides and tells the model.
type Offer = (acp::PermissionOption, Decision, Option<String>);

fn offers(asked: &ApprovalAsked) -> Vec<Offer> {
    let offer = |id: &str, name: &str, kind, decision, message: Option<&str>| -> Offer {
        let option = acp::PermissionOption::new(id.to_owned(), display::line(name), kind);
        (option, decision, message.map(String::from))
    };
    let allow = |name| offer("once", name, AllowOnce, Decision::Once, None);
    let reject = |name, message| offer("reject", name, RejectOnce, Decision::Reject, message);
    if let Some(choices) = &asked.choices {
        let choices = choices.iter().enumerate().map(|(at, choice)| {
            let id = format!("choice-{}", at + 1);
            offer(&id, choice, AllowOnce, Decision::Once, Some(choice))
        });
        return Vec::from_iter(choices.chain([reject("Answer in the chat", Some(IN_CHAT))]));
    }
    if asked.plan.is_some() {
        return vec![allow("Accept the plan"), reject("Keep planning", None)];
    }
    let mut offers = vec![allow("Allow once")];
    if !asked.rules.is_empty() {
        let rules = asked.rules.join(", ");
        for (id, name, decision) in [
            ("session", "Allow in this session", Decision::Session),
            ("always", "Always allow", Decision::Always),
        ] {
            offers.push(offer(
                id,
                &format!("{name}: {rules}"),
                AllowAlways,
                decision,
                None,
            ));
        }
    }
    offers.push(reject("Reject", None));
    offers
}

pub async fn ask(
    session: Arc<Session>,
    out: Outbox,
    id: Seq,
    asked: ApprovalAsked,
    card: acp::ToolCallUpdate,
) {
    // The wait must not keep the session's lock.
    let session = Arc::downgrade(&{ session });
    let offers = offers(&asked);
    let options = offers.iter().map(|offer| offer.0.clone()).collect();
    let request = acp::RequestPermissionRequest::new(out.session.clone(), card, options);
    let answer = out.link.send_request(request).block_task().await;
    let (decision, message) = match answer.map(|it| it.outcome) {
        Ok(acp::RequestPermissionOutcome::Selected(selected)) => {
            let mut offers = offers.into_iter();
            let chosen = offers.find(|offer| offer.0.option_id == selected.option_id);
            chosen.map_or((Decision::Reject, None), |offer| (offer.1, offer.2))
        }
        Ok(_) => (Decision::Reject, None),
        Err(error) => {
            let why = format!("the editor could not ask them: {}", error.message);
            (Decision::Reject, Some(why))
        }
    };
    if let Some(session) = session.upgrade() {
        // This fails if a cancel has withdrawn the approval meanwhile.
        _ = session.decide(ApprovalDecided {
            id,
            decision,
            message,
        });
    }
}
