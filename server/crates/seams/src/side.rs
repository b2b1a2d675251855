//! The one way to ask the model outside a step, so that the request and its usage are in the log.

use belay_protocol::*;
use belay_session::{side_body, side_header};

use crate::*;

/// Makes one attempt, and returns its `side/answer` with the `seq` of that event.
pub async fn side_request(
    cx: &StepContext,
    purpose: &str,
    route: &Route,
    context: SideContext,
    text: &str,
) -> AgentResult<(Seq, Result<SideAnswer, ModelError>)> {
    let (session, view) = (&cx.session, &cx.view);
    let (model, dialect) = (view.get::<dyn Model>()?, dialect(view, &route.api)?);
    // The body must be made of what the log will hold, which is the text with its keys masked.
    let text = masked(cx, text.to_owned());
    let (mut made, store) = (None, view.get::<dyn Store>()?);
    let asked = session.stage_with(|state| {
        let encoder = dialect.encoder(&side_header(state, route, context), store);
        let body = made
            .insert(side_body(state, context, &text, encoder))
            .start
            .clone();
        [SideRequest {
            purpose: purpose.into(),
            route: route.clone(),
            context,
            text,
            body,
        }
        .into()]
    });
    session.commit()?;
    let body = made.expect("the body was made as the event was staged");
    let request = Request {
        view,
        session,
        route,
        body,
    };
    let mut ignore = |_, _: &str| {};
    let outcome = match cx
        .cancel
        .run_until_cancelled(model.send(request, &mut ignore))
        .await
    {
        None => Ok(SideAnswer {
            finish: Finish::Cancelled,
            ..SideAnswer::default()
        }),
        Some(sent) => sent.map(|Answer { message, usage }| SideAnswer {
            text: masked(cx, message.text),
            usage,
            failure: None,
            finish: message.finish,
            calls: message.calls.len() as u32,
        }),
    };
    let logged = outcome.clone().unwrap_or_else(|error| SideAnswer {
        failure: Some(RequestFailed {
            kind: error.kind,
            message: error.message,
        }),
        ..SideAnswer::default()
    });
    Ok((session.append(Draft::under(asked, logged))?, outcome))
}

/// [`mask_keys`] in a step.
pub fn masked(cx: &StepContext, text: String) -> String {
    mask_keys(&cx.view, text)
}
