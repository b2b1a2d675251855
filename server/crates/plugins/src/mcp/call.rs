//! A server's tool as the pipeline sees it. A call is sent at most once.

use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::{Card, ToolSpec};
use belay_seams::*;
use belay_session::{OpenCall, display::shorten};
use serde_json::{Value, json};

use super::catalog::{Listed, list};
use super::connect::Fault;
use super::content::Content;
use super::server::Server;
use crate::capture::Capture;
use crate::text::counted;

#[derive(Clone)]
pub struct Remote {
    pub server: Arc<Server>,
    pub listed: Arc<Listed>,
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.listed.spec
    }

    fn returns(&self) -> Option<&Value> {
        self.listed.returns.as_ref()
    }

    fn title(&self, arguments: &Value) -> String {
        match arguments.as_object() {
            Some(fields) if fields.is_empty() => String::new(),
            _ => arguments.to_string(),
        }
    }

    fn shared(&self, _: &Value) -> bool {
        self.listed.read_only
    }

    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError> {
        let access = vec![match self.listed.read_only {
            true => Access::Query,
            false => Access::Opaque,
        }];
        let work: Work = Box::pin(self.clone().run(cx, arguments.clone()));
        Ok(Plan {
            access,
            work: Ok(work),
        })
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}

impl Remote {
    async fn run(self, cx: CallContext, arguments: Value) -> Result<Output, ToolError> {
        let (server, name) = (&self.server, &self.server.name);
        let line = match cx.cancel.run_until_cancelled(server.line()).await {
            Some(Ok(line)) => line,
            Some(Err(status)) => {
                let why = format!("The call was not sent. The server `{name}` is {status}");
                return Err(ToolError::failed(why));
            }
            None => return Err(ToolError::new(codes::CANCELLED, "The call was not sent.")),
        };
        let params = json!({"name": self.listed.given, "arguments": arguments});
        let answer = line.request("tools/call", params, server.table.timeout(), &cx.cancel);
        let fault = match answer.await {
            Ok(result) => return self.output(&cx, result),
            Err(fault) => fault,
        };
        let (code, what) = match &fault {
            Fault::Refused(why) => return Err(ToolError::failed(self.capped(&cx, why.clone())?)),
            Fault::Cancelled => (codes::CANCELLED, "The user cancelled the call".into()),
            Fault::TimedOut(_) => (codes::TIMEOUT, format!("The server `{name}` gave {fault}")),
            Fault::Lost(why) => {
                server.stale.notify_one();
                let why = shorten(&server.mask(why.clone()), 500);
                (
                    codes::OUTCOME_UNKNOWN,
                    format!("The server `{name}` did not answer: {why}"),
                )
            }
        };
        let advice = "The call may have had its effect, so check before you make it again.";
        Err(ToolError::new(code, format!("{what}. {advice}")))
    }

    fn output(&self, cx: &CallContext, result: Value) -> Result<Output, ToolError> {
        let mut content = Content::default();
        for block in list(&result["content"]) {
            content.add(&cx.view, &self.server.name, block);
        }
        let structured = result.get("structuredContent").filter(|it| !it.is_null());
        // By the protocol, a text block says the same as the structured content.
        if !list(&result["content"])
            .iter()
            .any(|it| it["type"] == "text")
        {
            content.parts.extend(structured.map(Value::to_string));
        }
        let text = match self.capped(cx, content.parts.join("\n"))? {
            text if text.trim().is_empty() => "(no output)".into(),
            text => text,
        };
        if result["isError"] == true {
            return Err(ToolError::failed(text));
        }
        let value =
            structured.and_then(|it| self.server.mask(it.to_string()).parse::<Value>().ok());
        Ok(Output {
            value: value.unwrap_or_else(|| text.as_str().into()),
            card: Card {
                summary: match (content.images.len(), text.lines().count()) {
                    (0, 1) => shorten(&text, 80),
                    (0, lines) => format!("{lines} lines"),
                    (images, _) => counted(images, "image", "images"),
                },
                ..Card::default()
            },
            text,
            images: content.images,
        })
    }

    fn capped(&self, cx: &CallContext, text: String) -> Result<String, ToolError> {
        let name = format!("{}-{}.txt", cx.session.id(), cx.seq);
        let mut capture = Capture::for_call(cx, cx.get::<Workspace>()?.spill_dir().join(name));
        capture.push(&self.server.mask(text));
        Ok(capture.finish())
    }
}
