//! A call about a subagent that works in the background: it steers, awaits or cancels that one.

use belay_protocol::{Body, InboxDrop};
use belay_seams::*;

use super::family::{Ending, Family, Report};
use super::tool::invalid;

/// How a subagent ended before the session was last opened. A resumed workflow may yet wait for it.
fn logged_end(cx: &CallContext, id: u64) -> Result<Option<Ending>, ToolError> {
    let (mut start, mut ending) = (None, None);
    cx.get::<dyn Store>()?
        .scan(cx.session.id(), 0, &mut |event| {
            match event.body {
                Body::SubagentStart(it) if it.id == id && it.background => start = Some(it),
                Body::SubagentEnd(end) if end.id == id => {
                    ending = start.take().map(|start| match end.failed {
                        true => Err(ToolError::failed(end.text)),
                        false => Ok(Report {
                            report: end.text,
                            session: start.session,
                            ..Report::noted(id, String::new(), "done")
                        }),
                    });
                }
                _ => {}
            }
            ending.is_none()
        })?;
    Ok(ending)
}

/// Without `steer` or `cancel` it only waits.
pub async fn control(cx: CallContext, id: u64, steer: Option<String>, cancel: bool) -> Ending {
    let child = cx.session.local::<Family>().get(id);
    let Some(child) = child.filter(|it| it.start.background) else {
        if steer.is_none()
            && let Some(ending) = logged_end(&cx, id)?
        {
            return ending;
        }
        return Err(invalid(format!(
            "No subagent {id} works in the background. To start one, leave `id` out."
        )));
    };
    if cancel {
        child.cancel.cancel();
    } else if let Some(text) = &steer {
        child.steer(text).map_err(ToolError::failed)?;
        return Ok(Report::noted(
            id,
            format!("Subagent {id} has your message."),
            "sent",
        ));
    }
    let Some((ending, news)) = cx.cancel.run_until_cancelled(child.ended()).await else {
        let message = format!("The user cancelled the wait. Subagent {id} is still at work.");
        return Err(ToolError::new(codes::CANCELLED, message));
    };
    // This result says what that message would.
    cx.session.stage_with(|state| {
        let queued = news.filter(|id| state.inbox.iter().any(|it| it.id == *id));
        queued.map(|id| Draft::under(id, InboxDrop { id }))
    });
    match ending {
        Err(error) if cancel && error.code == codes::CANCELLED => {
            Ok(Report::noted(id, error.message, "cancelled"))
        }
        ending => ending,
    }
}
