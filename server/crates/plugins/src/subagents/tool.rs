//! The tool `subagent`: its arguments, and the start of one.

use std::sync::Arc;

use belay_protocol::SubagentStart;
use belay_seams::*;
use belay_session::display::shorten;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};

use super::control::control;
use super::family::{Child, Ending, Family, Logged, Report};
use super::own::{Own, Wanted};
use super::relay::ToUser;
use super::{Shared, choices, depth, external};

pub const NAME: &str = "subagent";

pub struct SubagentTool(pub(super) Arc<Shared>);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Args {
    /// The whole task, and what to report.
    prompt: Option<String>,
    /// Only one that you were told of.
    agent: Option<String>,
    /// Give it this conversation too.
    fork: Option<bool>,
    /// Return now; its report comes as a message.
    background: Option<bool>,
    /// It edits a private copy of the workspace, merged at its end.
    copy: Option<bool>,
    /// A background one: steer it with prompt, cancel it, or else wait for it.
    id: Option<u64>,
    cancel: Option<bool>,
}

/// Models fill optional parameters with empty values, which count as absent.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|it| !it.is_empty())
}

fn on(flag: Option<bool>) -> bool {
    flag == Some(true)
}

pub fn invalid(message: impl Into<String>) -> ToolError {
    ToolError::new(codes::INVALID_ARGUMENTS, message)
}

enum Worker {
    Own(Own),
    External(Arc<dyn SubagentProvider>),
}

#[async_trait]
impl TypedTool for SubagentTool {
    const NAME: &str = NAME;
    const DESCRIPTION: &str = "Hand a task to a new agent with your tools but not your context, and \
        get its report. Calls in one step run side by side.";
    const POOLED: bool = false;
    const RETURNS: fn() -> serde_json::Value = returns::<Report>;
    type Args = Args;

    fn title(args: &Args) -> String {
        match (
            args.id.filter(|id| *id > 0),
            given(&args.prompt),
            given(&args.agent),
        ) {
            (Some(id), ..) if on(args.cancel) => format!("cancel {id}"),
            (Some(id), Some(text), _) => format!("steer {id}: {text}"),
            (Some(id), None, _) => format!("wait for {id}"),
            (None, prompt, Some(agent)) => format!("{agent}: {}", prompt.unwrap_or_default()),
            (None, prompt, None) => prompt.unwrap_or_default().into(),
        }
    }

    fn shared(_: &Args) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        if let Some(id) = args.id.filter(|id| *id > 0) {
            let steer = given(&args.prompt).map(String::from);
            return Ok(Plan::new(
                Vec::new(),
                control(cx, id, steer, on(args.cancel)),
            ));
        }
        if given(&args.prompt).is_none() || on(args.cancel) {
            return Err(invalid(
                "Give a `prompt` to start a subagent, or the `id` of one.",
            ));
        }
        let most = self.0.config.max_depth(&cx.session);
        if depth(&cx.session) >= most {
            let message = format!(
                "Subagents go only {most} deep (`subagents.max_depth`). Do the task yourself."
            );
            return Err(ToolError::new(codes::DENIED, message));
        }
        let agent = given(&args.agent);
        let external = agent.and_then(|name| cx.view.named::<dyn SubagentProvider>(name));
        match agent {
            Some(name) if external.is_some() && (on(args.fork) || on(args.copy)) => {
                return Err(invalid(format!(
                    "`{name}` is an external agent, which takes neither `fork` nor `copy`."
                )));
            }
            Some(name) if external.is_none() && cx.view.named::<Preset>(name).is_none() => {
                let others = Some(choices(&cx.view)).filter(|it| !it.is_empty());
                let others = others.map(|it| format!(", or choose from: {it}"));
                let others = others.unwrap_or_default();
                return Err(invalid(format!(
                    "There is no agent `{name}`. Leave `agent` out{others}."
                )));
            }
            _ => {}
        }
        let access = external.as_ref().map(|it| it.access()).unwrap_or_default();
        Ok(Plan::new(access, start(self.0.clone(), cx, args, external)))
    }
}

async fn place(
    shared: &Shared,
    cx: &CallContext,
    wait: bool,
) -> Result<OwnedSemaphorePermit, ToolError> {
    let places = shared.places(depth(&cx.session));
    if wait {
        let place = cx.cancel.run_until_cancelled(places.acquire_owned()).await;
        return (place.and_then(Result::ok)).ok_or_else(crate::tools::policy::not_started);
    }
    places.try_acquire_owned().map_err(|_| {
        ToolError::failed(format!(
            "{} subagents are at work, which is the most (`subagents.max_running`). Wait for one.",
            shared.config.max_running
        ))
    })
}

async fn start(
    shared: Arc<Shared>,
    mut cx: CallContext,
    args: Args,
    external: Option<Arc<dyn SubagentProvider>>,
) -> Ending {
    let (background, copy) = (on(args.background), on(args.copy));
    let prompt = given(&args.prompt).unwrap_or_default().to_owned();
    let place = place(&shared, &cx, !background).await?;
    let (worker, session) = match external {
        Some(provider) => (Worker::External(provider), None),
        None => {
            let (preset, fork) = (given(&args.agent).map(String::from), on(args.fork));
            let own = Own::create(&shared, &cx, Wanted { preset, fork, copy }).await?;
            let session = own.agent.session().id().clone();
            (Worker::Own(own), Some(session))
        }
    };
    let apart = matches!(&worker, Worker::Own(own) if own.apart);
    cx.cancel = match background {
        true => CancellationToken::new(),
        false => cx.cancel.child_token(),
    };
    // Nothing is awaited between the reading of the last number and the logging of this one.
    let id = cx.session.fold(|it: &Logged| it.last_id).unwrap_or(0) + 1;
    let start = SubagentStart {
        id,
        session: session.clone(),
        background,
        copy,
        apart,
    };
    if cx
        .session
        .append(Draft::under(cx.seq, start.clone()))
        .is_err()
    {
        cx.cancel.cancel();
    }
    let (steer, steers) = mpsc::unbounded_channel();
    let child = Arc::new(Child {
        start,
        name: format!(
            "subagent {id} ({})",
            shorten(&prompt, 50).replace(char::is_control, " ")
        ),
        cancel: cx.cancel.clone(),
        steers: steer,
        doing: Mutex::default(),
        end: watch::Sender::new(None),
    });
    let family = cx.session.local::<Family>();
    family.children.lock().insert(id, child.clone());
    let user = ToUser {
        cx,
        child: child.clone(),
    };
    tokio::spawn(async move {
        let ending = match worker {
            Worker::Own(own) => caught(own.run(prompt, steers, user.clone())).await,
            Worker::External(it) => {
                caught(external::run(
                    &*it,
                    shared.config,
                    prompt,
                    steers,
                    user.clone(),
                ))
                .await
            }
        };
        let ending = ending.unwrap_or_else(|panic| Err(ToolError::failed(panic)));
        drop(place);
        user.child.finish(&user.cx, ending);
    });
    if !background {
        return child.ended().await.0;
    }
    let note = format!(
        "Subagent {id} works in the background. Go on, or end your answer: its report will come."
    );
    Ok(Report {
        session,
        ..Report::noted(id, note, &format!("{id} in the background"))
    })
}
