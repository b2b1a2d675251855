//! Asks the user through the log: the question is an event, and so is the answer that a front appends.

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::{ApprovalAsked, ApprovalDecided, Body, Decision};
use belay_seams::*;

use crate::events::notice;

pub struct Approvals;

impl Plugin for Approvals {
    const ID: &str = "approvals";
    const PROVIDES: &[&str] = seams![dyn Approver];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Approver>(Arc::new(Approvals));
        Ok(())
    }
}

#[async_trait]
impl Approver for Approvals {
    async fn ask(&self, cx: &CallContext, asked: ApprovalAsked) -> AgentResult<ApprovalDecided> {
        let (_, mut events) = cx.session.subscribe();
        let offered = asked.rules.clone();
        let id = cx.session.append(Draft::under(cx.seq, asked))?;
        while let Some(Some(event)) = cx.cancel.run_until_cancelled(events.recv()).await {
            if let Body::ApprovalDecided(decided) = &event.body
                && decided.id == id
            {
                if decided.decision == Decision::Always && !offered.is_empty() {
                    remember(cx, &offered)?;
                }
                return Ok(decided.clone());
            }
        }
        let withdrawn = ApprovalDecided {
            id,
            decision: Decision::Withdrawn,
            message: None,
        };
        // This fails only if the user decided at the same moment, and the cancel holds anyway.
        let _ = cx.session.decide(withdrawn.clone());
        Ok(withdrawn)
    }
}

/// A rule that cannot be stored costs the user another question, not the call that they allowed.
fn remember(cx: &CallContext, offered: &[String]) -> AgentResult<()> {
    let rules = cx.view.get::<dyn Rules>()?;
    if let Err(error) = rules.update(&mut |rules| rules.extend_from_slice(offered)) {
        let text = format!("The rule could not be stored, so it holds for this call only: {error}");
        cx.session
            .append(Draft::under(cx.seq, notice::<Approvals>(text)))?;
    }
    Ok(())
}
