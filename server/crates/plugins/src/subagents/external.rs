//! A subagent that a provider runs. Its calls cannot be judged, so it works only for as long as the
//! guards would let it start.

use std::pin::pin;
use std::sync::Arc;

use belay_protocol::{Body, SessionParent};
use belay_seams::*;
use tokio::sync::mpsc;

use super::family::{Ending, Report};
use super::relay::ToUser;
use super::{Config, link};
use crate::tools::policy::objection;

pub async fn run(
    provider: &dyn SubagentProvider,
    config: Config,
    prompt: String,
    steers: mpsc::UnboundedReceiver<String>,
    user: ToUser,
) -> Ending {
    let (cx, id) = (user.cx.clone(), user.child.start.id);
    let mut work = pin!(provider.run(Delegation {
        cx: cx.clone(),
        link: SessionParent {
            external: true,
            max_depth: Some(config.max_depth(&cx.session)),
            ..link(&cx)
        },
        prompt,
        steers,
        user: Arc::new(user),
    }));
    let report = tokio::select! {
        biased;
        why = forbidden(cx.clone(), provider.access()) => {
            cx.cancel.cancel();
            work.await.map_err(|mut error| {
                error.message += &format!("\n{why}");
                error
            })
        }
        report = &mut work => report,
    }?;
    Ok(Report {
        report,
        ..Report::noted(id, String::new(), "done")
    })
}

/// Ends, with the reason, once the session may no longer do this.
async fn forbidden(mut cx: CallContext, access: Vec<Access>) -> Reason {
    let (_, mut events) = cx.session.subscribe();
    loop {
        cx.view = cx.session.view();
        if let Some((_, why)) = objection(&cx, &access).await {
            return why;
        }
        loop {
            match events.recv().await.as_ref().map(|it| &it.body) {
                // A changed config applies from a step's start.
                Some(Body::SessionSet(_) | Body::StepStart(_)) => break,
                Some(_) => {}
                None => return "The session's log cannot be written.".into(),
            }
        }
    }
}
