//! Where hooks come from: `[hooks]`, the workspace's Claude Code settings and the files that the
//! user names. They add up.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use belay_seams::{ForeignConfig, Workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::matching::Matcher;

pub const EVENTS: [&str; 5] = [
    "PreToolUse",
    "PostToolUse",
    "UserPromptSubmit",
    "SessionStart",
    "Stop",
];

type Events = BTreeMap<String, Vec<Group>>;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// Settings files whose `hooks` are added, such as `~/.claude/settings.json`.
    files: Vec<PathBuf>,
    /// Runs hooks in the sandbox of the agent's commands.
    pub sandbox: bool,
    /// The hooks of `.claude/settings.json`.
    #[schemars(with = "Map<String, Value>")]
    project: Events,
    /// The hooks of `.claude/settings.local.json`.
    #[schemars(with = "Map<String, Value>")]
    local: Events,
    /// Hooks before a call. Each entry of an event has `hooks`, and may have a `matcher`.
    #[serde(rename = "PreToolUse")]
    pre_tool_use: Vec<Group>,
    /// Hooks after a call.
    #[serde(rename = "PostToolUse")]
    post_tool_use: Vec<Group>,
    /// Hooks before a message of yours reaches the model.
    #[serde(rename = "UserPromptSubmit")]
    user_prompt_submit: Vec<Group>,
    /// Hooks before a session's first step.
    #[serde(rename = "SessionStart")]
    session_start: Vec<Group>,
    /// Hooks before a turn ends.
    #[serde(rename = "Stop")]
    stop: Vec<Group>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Group {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    matcher: Option<String>,
    hooks: Vec<Handler>,
}

/// Other keys, such as `statusMessage`, change nothing here.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Handler {
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<String>,
    pub command: String,
    /// With these, `command` is a program and no shell runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#if: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub r#async: bool,
}

pub struct Hook {
    pub event: String,
    pub matcher: Matcher,
    pub handler: Handler,
}

#[derive(Default)]
pub struct Table {
    pub hooks: Vec<Hook>,
    /// What is ignored, for the user.
    pub remarks: Vec<String>,
}

impl Config {
    pub fn is_empty(&self) -> bool {
        [&self.project, &self.local].iter().all(|it| it.is_empty())
            && self.own().iter().all(|it| it.is_empty())
            && self.files.is_empty()
            && self.unknown.is_empty()
    }

    /// In the order of [`EVENTS`].
    fn own(&self) -> [&[Group]; 5] {
        [
            &self.pre_tool_use,
            &self.post_tool_use,
            &self.user_prompt_submit,
            &self.session_start,
            &self.stop,
        ]
    }

    /// A key that cannot be one of Claude Code's other events.
    pub fn misspelt(&self) -> Option<&String> {
        self.unknown
            .keys()
            .find(|key| !key.starts_with(char::is_uppercase))
    }

    /// A relative one is in the user's config folder.
    pub fn files(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let full = |file: &PathBuf| match (file.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => workspace.config_dir.join(file),
        };
        self.files.iter().map(full).collect()
    }

    /// Fails if a file is broken: it may hold the hook that guards the user.
    pub fn table(&self, files: &[PathBuf]) -> Result<Table, String> {
        let mut table = Table::default();
        for file in files {
            match read(file).map_err(|why| format!("{}: {why} (`hooks.files`)", file.display()))? {
                Some(events) => table.add(&events),
                None => table.remark(format!("{} does not exist", file.display())),
            }
        }
        self.unknown.keys().for_each(|event| table.lacks(event));
        let own = EVENTS.into_iter().zip(self.own());
        let own = own.map(|(event, groups)| (event.into(), groups.to_vec()));
        for events in [&own.collect::<Events>(), &self.project, &self.local] {
            table.add(events);
        }
        Ok(table)
    }
}

impl Table {
    fn remark(&mut self, text: String) {
        if !self.remarks.contains(&text) {
            self.remarks.push(text);
        }
    }

    fn lacks(&mut self, event: &str) {
        self.remark(format!(
            "belay has no event `{event}`, so its hooks do not run"
        ));
    }

    fn add(&mut self, events: &Events) {
        for (event, groups) in events.iter().filter(|it| !it.1.is_empty()) {
            if !EVENTS.contains(&event.as_str()) {
                self.lacks(event);
                continue;
            }
            for group in groups {
                let text = group.matcher.as_deref().unwrap_or_default();
                let matcher = Matcher::new(text).unwrap_or_else(|| {
                    self.remark(format!(
                        "the matcher `{text}` cannot be read, so it matches everything"
                    ));
                    Matcher::All
                });
                for handler in &group.hooks {
                    match handler.r#type.as_deref().unwrap_or("command") {
                        "command" if handler.command.trim().is_empty() => {
                            self.remark(format!("a {event} hook has no `command`"));
                        }
                        "command" => self.hooks.push(Hook {
                            event: event.clone(),
                            matcher: matcher.clone(),
                            handler: handler.clone(),
                        }),
                        other => self.remark(format!("hooks of type `{other}` do not run")),
                    }
                }
            }
        }
    }
}

fn read(file: &Path) -> Result<Option<Events>, String> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| error.to_string())?,
    };
    let settings = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0);
    events_of(&settings.map_err(|error| error.to_string())?).map(Some)
}

fn events_of(settings: &Value) -> Result<Events, String> {
    if settings["hooks"].is_null() || settings["disableAllHooks"] == true {
        return Ok(Events::new());
    }
    let mut events =
        Events::deserialize(&settings["hooks"]).map_err(|why| format!("`hooks`: {why}"))?;
    events.retain(|_, groups| !groups.is_empty());
    Ok(events)
}

/// Each file has a key of its own, since a later layer's list would replace an earlier one's.
fn convert(key: &str, settings: &Value) -> Result<Value, String> {
    Ok(match events_of(settings)? {
        events if events.is_empty() => json!({}),
        events => json!({"hooks": {key: events}}),
    })
}

pub const SETTINGS: ForeignConfig = ForeignConfig {
    name: ".claude/settings.json",
    convert: |settings| convert("project", &settings),
};

pub const LOCAL_SETTINGS: ForeignConfig = ForeignConfig {
    name: ".claude/settings.local.json",
    convert: |settings| convert("local", &settings),
};
