//! What a log holds only for its replay: the facts that policies read from outside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use belay_kernel::Plugin;
use belay_protocol::*;
use belay_seams::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Recorder;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Setup(Setup),
    Origin(Origin),
    Model(Route, ModelInfo),
    /// The links that lead to protected places, and where they lead.
    Links(BTreeMap<PathBuf, PathBuf>),
    Rules(Vec<String>),
    Sandbox(Walls),
    Offer(Offer),
    Plan(Vec<Touch>),
    RetryAfterMs(u64),
}

/// The same for most sessions of a workspace, so the store keeps it once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub os: String,
    pub home: Option<PathBuf>,
    pub root: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened: Option<PathBuf>,
    pub config_dir: PathBuf,
    pub data_dir: PathBuf,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<PathBuf>,
    /// Those that are not defaults, of the plugins that a replay runs.
    pub settings: BTreeMap<String, Value>,
    pub versions: BTreeMap<String, String>,
}

/// A fork or an import goes on under another id.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub session: String,
    /// The last event that was in quarantine.
    pub held: Seq,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Walls {
    pub nested: bool,
    /// Why there is no sandbox.
    pub lacking: Option<String>,
}

/// The gates that were open, and the tools that sources had.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub open: Vec<String>,
    pub sourced: Vec<ToolSpec>,
    /// The schemas of their results, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub returns: BTreeMap<String, Value>,
}

/// An [`Access`] without the content of a write. Paths in the workspace are relative.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Touch {
    Read(String),
    Write(String),
    /// The command is left out if it is the call's argument `command`.
    Run(Option<String>, Option<String>),
    Host(String),
    Opaque,
    Query,
}

impl Touch {
    pub fn of(access: &Access, call: &Call, workspace: &Workspace) -> Self {
        match access {
            Access::Read(path) => Self::Read(workspace.display(path)),
            Access::Write { path, .. } => Self::Write(workspace.display(path)),
            Access::Command { command, escalate } => {
                let other = (*command != given_command(call)).then(|| command.clone());
                Self::Run(other, escalate.clone())
            }
            Access::Host(host) => Self::Host(host.clone()),
            Access::Opaque => Self::Opaque,
            Access::Query => Self::Query,
        }
    }

    pub fn access(self, call: &Call, root: &Path) -> Access {
        let full = |path: String| root.join(path).components().collect();
        match self {
            Self::Read(path) => Access::Read(full(path)),
            Self::Write(path) => Access::Write {
                path: full(path),
                diff: String::new(),
                line: 1,
                change: None,
            },
            Self::Run(command, escalate) => Access::Command {
                command: command.unwrap_or_else(|| given_command(call)),
                escalate,
            },
            Self::Host(host) => Access::Host(host),
            Self::Opaque => Access::Opaque,
            Self::Query => Access::Query,
        }
    }
}

fn given_command(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments["command"].as_str().unwrap_or_default().into()
}

impl Record {
    pub fn of(body: &Body) -> Option<Self> {
        match body {
            Body::PluginRecord(it) if it.plugin == Recorder::ID => {
                Self::deserialize(&it.value).ok()
            }
            _ => None,
        }
    }
}
