//! Live tools: a copy of the workspace as the session found it, with a real tree of its own.
//!
//! The recorded mode and approvals have no say here. Calls run in the sandbox, and what would
//! need an approval is denied, so nothing is written outside the copy.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use belay_kernel::{Config, Origin, Scope};
use belay_plugins::export::Export;
use belay_plugins::replay::LiveTools;
use belay_protocol::{AssistantMessage, Body, Call};
use belay_seams::*;
use serde_json::json;
use tempfile::TempDir;

use crate::profile::{self, Profile};
use crate::reload::Sources;

pub struct Scratch {
    scope: Scope,
    agent: Arc<dyn Agent>,
    root: String,
    /// The session's log takes one call at a time.
    running: tokio::sync::Mutex<()>,
    _folder: TempDir,
}

impl Scratch {
    pub async fn new(real: &Workspace, mut config: Config, session: &Export) -> Result<Self> {
        let is_remote =
            |body: &Body| matches!(body, Body::PluginRecord(it) if it.plugin == "remote");
        anyhow::ensure!(
            !session.events.iter().any(|event| is_remote(&event.body)),
            "this session worked on another machine, whose files cannot be copied to run its tools again"
        );
        anyhow::ensure!(
            session.subagents.is_empty(),
            "this session has subagents, whose tools cannot run again without a model; replay it without --live-tools"
        );
        let folder = tempfile::Builder::new().prefix("belay-replay-").tempdir()?;
        let workspace = Workspace {
            opened: None,
            root: folder.path().canonicalize()?.join("workspace"),
            config_dir: real.config_dir.clone(),
            data_dir: folder.path().canonicalize()?.join("data"),
        };
        let root = workspace.root.clone();
        session
            .rewound_copy(&real.root, &root)
            .context("cannot copy the workspace")?;
        let mut secret = config.table("permissions")["secret"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        secret.push(real.data_dir.join("workspaces").to_string_lossy().into());
        let closed = json!({"enabled": true, "mode": "workspace-write", "writable": [], "allow": [], "secret": secret});
        let origin = Origin {
            layer: "replay",
            place: None,
        };
        config.set("permissions", closed, origin.clone());
        config.set("remote.enabled", false.into(), origin.clone());
        config.set("approvals.enabled", false.into(), origin.clone());
        config.set("tools.presentation", "both".into(), origin.clone());
        config.set("reload.enabled", false.into(), origin);
        let sources = Sources::read(workspace, Profile::Headless, &Default::default());
        let scope = profile::mount(&sources, config)?;
        Ok(Self {
            agent: scope.view().get::<dyn Agents>()?.create(None).await?,
            scope,
            root: root.to_string_lossy().into(),
            running: tokio::sync::Mutex::default(),
            _folder: folder,
        })
    }

    pub async fn close(&self) {
        if let Ok(agents) = self.scope.view().get::<dyn Agents>() {
            agents.shutdown().await;
        }
        self.scope.clear().await;
    }

    async fn result(&self, call: Call) -> AgentResult<String> {
        let _running = self.running.lock().await;
        let (session, calls) = (self.agent.session().clone(), vec![call]);
        let message = session.append(AssistantMessage {
            calls: calls.clone(),
            ..AssistantMessage::default()
        })?;
        let (_, mut events) = session.subscribe();
        let step = StepContext {
            view: session.view(),
            session,
            cancel: CancellationToken::new(),
        };
        step.view
            .get::<dyn Tools>()?
            .run(&step, message, &calls)
            .await?;
        let text =
            std::iter::from_fn(|| events.try_recv().ok()).find_map(|event| match &event.body {
                Body::ToolResult(result) if result.call_id == calls[0].id => {
                    Some(result.text.clone())
                }
                _ => None,
            });
        Ok(text.unwrap_or_default())
    }
}

#[async_trait]
impl LiveTools for Scratch {
    async fn run(&self, call: &Call, root: &Path) -> String {
        let root = &*root.to_string_lossy();
        let arguments = call.arguments.replace(root, &self.root);
        let result = self
            .result(Call {
                arguments,
                ..call.clone()
            })
            .await;
        result
            .unwrap_or_else(|error| error.to_string())
            .replace(&self.root, root)
    }
}
