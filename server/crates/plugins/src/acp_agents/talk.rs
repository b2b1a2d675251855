//! The client's side of ACP, for one task. It offers neither files nor terminals.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Client, Error, Lines, UntypedMessage, is_incoming_transport_closed, on_receive_notification,
    on_receive_request,
};
use belay_seams::{Delegation, PARENT_META, Pipes, json_lines};
use belay_session::display;
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::question;

type Link = ConnectionTo<agent_client_protocol::Agent>;

/// How long a cancelled agent has to stop by itself.
const GRACE: Duration = Duration::from_secs(2);
const MAX_REPORT: usize = 1 << 20;

#[allow(clippy::large_enum_variant, reason = "it travels in a box")]
enum Heard {
    Update(acp::SessionUpdate),
    Question(
        acp::RequestPermissionRequest,
        Responder<acp::RequestPermissionResponse>,
    ),
}

/// The agent's report, or what it did wrong. The program is killed when this ends.
pub async fn delegate(
    pipes: Pipes,
    cwd: PathBuf,
    patience: Duration,
    task: Delegation,
) -> Result<String, String> {
    let nonsense = Arc::new(OnceLock::new());
    let found = nonsense.clone();
    // The library answers a bad line and goes on, which could mean waiting for ever.
    let lines = json_lines::stream(pipes.stdout).map(move |line| {
        let line = line?;
        let json = serde_json::from_str::<serde_json::Value>(&line);
        if json.is_ok_and(|it| it["jsonrpc"] == "2.0") {
            return Ok(line);
        }
        _ = found.set(line);
        Err(io::Error::from(io::ErrorKind::InvalidData))
    });
    let (updates, heard) = mpsc::unbounded_channel();
    let questions = updates.clone();
    let cx = task.cx.clone();
    let mut talk = Talk {
        task,
        heard,
        calls: HashMap::new(),
        report: String::new(),
        resumed: false,
    };
    let talked = Client
        .v1()
        .on_receive_notification(
            async move |notification: acp::SessionNotification, _: Link| {
                _ = updates.send(Box::new(Heard::Update(notification.update)));
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: acp::RequestPermissionRequest,
                        to: Responder<acp::RequestPermissionResponse>,
                        _: Link| {
                _ = questions.send(Box::new(Heard::Question(request, to)));
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: UntypedMessage, to: Responder, _: Link| {
                to.respond_with_result(Err(Error::method_not_found()))
            },
            on_receive_request!(),
        )
        .connect_with(
            Lines::new(json_lines::sink(pipes.stdin), lines),
            async move |link: Link| Ok(talk.run(&link, cwd, patience).await),
        )
        .await;
    match (talked.unwrap_or_else(|_| Err(ENDED.into())), nonsense.get()) {
        (Err(_), Some(line)) => {
            // Masked before it is cut, as a part of a key would go unnoticed.
            let line = cx.masked(line.clone());
            Err(format!(
                "does not speak ACP; it wrote: {}",
                display::shorten(&line, 200)
            ))
        }
        (talked, _) => talked,
    }
}

const ENDED: &str = "ended before it had answered";

fn trouble(error: Error) -> String {
    match is_incoming_transport_closed(&error) {
        true => ENDED.into(),
        false => format!("failed: {error}"),
    }
}

struct Talk {
    task: Delegation,
    heard: mpsc::UnboundedReceiver<Box<Heard>>,
    /// The calls that are under way, since a question may give no more than an id.
    calls: HashMap<acp::ToolCallId, acp::ToolCall>,
    /// The agent's last run of text.
    report: String,
    /// A call has come since, so that more text begins a new report.
    resumed: bool,
}

impl Talk {
    async fn run(
        &mut self,
        link: &Link,
        cwd: PathBuf,
        patience: Duration,
    ) -> Result<String, String> {
        let cancel = self.task.cx.cancel.clone();
        let meta = acp::Meta::from_iter([(PARENT_META.into(), serde_json::json!(self.task.link))]);
        let new = acp::NewSessionRequest::new(cwd).meta(meta);
        let opened = cancel
            .run_until_cancelled(timeout(patience, open(link, new)))
            .await;
        let late = |_| format!("opened no session within {patience:?}; see `start_timeout_ms`");
        let session = opened.ok_or("was cancelled")?.map_err(late)??;
        let (mut reports, mut next) = (Vec::new(), Some(self.task.prompt.clone()));
        // ACP cannot add to a running turn, so a steer is the next prompt.
        while let Some(text) = next {
            reports.push(self.turn(link, &session, text).await?);
            next = self.task.steers.try_recv().ok();
        }
        Ok(reports.join("\n\n"))
    }

    async fn turn(
        &mut self,
        link: &Link,
        session: &acp::SessionId,
        text: String,
    ) -> Result<String, String> {
        let prompt = acp::PromptRequest::new(session.clone(), vec![text.into()]);
        let mut answer = pin!(link.send_request(prompt).block_task());
        let cancel = self.task.cx.cancel.clone();
        let answer = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => {
                    _ = link.send_notification(acp::CancelNotification::new(session.clone()));
                    _ = timeout(GRACE, &mut answer).await;
                    return Err("was cancelled".into());
                }
                Some(heard) = self.heard.recv() => self.hear(*heard).await,
                answer = &mut answer => break answer.map_err(trouble)?,
            }
        };
        let report = std::mem::take(&mut self.report).trim().to_owned();
        match answer.stop_reason {
            acp::StopReason::EndTurn if report.is_empty() => Ok("It gave no report.".into()),
            acp::StopReason::EndTurn => Ok(report),
            reason => Err(format!("stopped early ({reason:?}). {report}")),
        }
    }

    async fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Update(acp::SessionUpdate::AgentMessageChunk(chunk)) => {
                if std::mem::take(&mut self.resumed) {
                    self.report.clear();
                }
                if let acp::ContentBlock::Text(block) = chunk.content
                    && self.report.len() < MAX_REPORT
                {
                    self.report.push_str(&block.text);
                    if self.report.len() >= MAX_REPORT {
                        self.report.push_str("\n[the rest is left out]");
                    }
                }
            }
            Heard::Update(acp::SessionUpdate::ToolCall(call)) => {
                self.task.user.progress(&call.title);
                self.resumed = true;
                self.calls.insert(call.tool_call_id.clone(), call);
            }
            Heard::Update(acp::SessionUpdate::ToolCallUpdate(update)) => {
                use acp::ToolCallStatus::{Completed, Failed};
                if matches!(update.fields.status, Some(Completed | Failed)) {
                    self.calls.remove(&update.tool_call_id);
                } else if let Some(call) = self.calls.get_mut(&update.tool_call_id) {
                    call.update(update.fields);
                }
            }
            Heard::Update(_) => {}
            Heard::Question(request, to) => {
                let id = request.tool_call.tool_call_id;
                let known = self.calls.get(&id).cloned();
                let mut call = known.unwrap_or_else(|| acp::ToolCall::new(id, ""));
                call.update(request.tool_call.fields);
                let outcome = question::relay(&*self.task.user, call, request.options).await;
                _ = to.respond_with_result(Ok(acp::RequestPermissionResponse::new(outcome)));
            }
        }
    }
}

async fn open(link: &Link, new: acp::NewSessionRequest) -> Result<acp::SessionId, String> {
    let hello = acp::InitializeRequest::new(ProtocolVersion::V1)
        .client_info(acp::Implementation::new("belay", env!("CARGO_PKG_VERSION")));
    let answer = link
        .send_request(hello)
        .block_task()
        .await
        .map_err(trouble)?;
    if answer.protocol_version != ProtocolVersion::V1 {
        return Err("does not speak version 1 of ACP".into());
    }
    let session = link.send_request(new);
    Ok(session.block_task().await.map_err(trouble)?.session_id)
}
