//! A step's request: derived from the log, sent, and tried again for as long as a hook says so.

use belay_protocol::*;
use belay_seams::*;
use belay_session::RequestCache;
use parking_lot::Mutex;

use super::stream;

/// The outer error is belay's own; the inner one is the model's, after the last attempt.
pub async fn ask(
    cx: &StepContext,
    step: Seq,
    header: RequestHeader,
) -> AgentResult<Result<Answer, ModelError>> {
    let session = &cx.session;
    let cache = session.local::<Mutex<RequestCache>>();
    let mut attempts = 0;
    loop {
        attempts += 1;
        let route = log_header(cx, step, header.clone()).await?;
        let body = session.state(|state| request_body(&cx.view, state, &mut cache.lock()))?;
        let attempt = session.stage(Draft::under(step, body.start.clone()));
        // The request needs only the commit. The disk catches up while the model thinks.
        let synced = session.sync();
        session.commit()?;
        let request = Request {
            view: &cx.view,
            session,
            route: &route,
            body,
        };
        let answer = stream::attempt(cx, attempt, request).await?;
        synced.await?;
        let Err(error) = answer else {
            return Ok(answer);
        };

        let failed = RequestFailed {
            kind: error.kind,
            message: error.message.clone(),
        };
        let failed = session.append(Draft::under(attempt, failed))?;
        let Some(delay) = retry_after(cx, failed, &error, attempts).await? else {
            return Ok(Err(error));
        };
        if cx
            .cancel
            .run_until_cancelled(tokio::time::sleep(delay))
            .await
            .is_none()
        {
            return Ok(Ok(stream::cancelled(String::new())));
        }
    }
}

/// Lets the request hooks have their say, and logs the header if it is not the last one.
async fn log_header(cx: &StepContext, step: Seq, mut header: RequestHeader) -> AgentResult<Route> {
    let failed =
        |plugin, why| AgentError::Invalid(format!("the request hook of {plugin} failed: {why}"));
    for hook in cx.view.all::<dyn OnRequest>() {
        let rewritten = caught(hook.value.request(cx, &mut header)).await;
        if let Some(reason) = rewritten.map_err(|why| failed(hook.plugin, why))? {
            cx.session
                .stage(decision(&hook, Some(step), HookAction::Rewrite, &reason));
        }
    }
    let route = header.route.clone();
    cx.session.stage_with(|state| {
        let same = state
            .header
            .as_ref()
            .is_some_and(|(_, last)| **last == header);
        (!same).then(|| Draft::under(step, header))
    });
    for hook in cx.view.all::<dyn OnRequest>() {
        let prepared = caught(hook.value.prepare(cx, &route)).await;
        prepared.map_err(|why| failed(hook.plugin, why))??;
    }
    Ok(route)
}
