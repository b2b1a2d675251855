//! Where hooks come from: `[hooks]`, the workspace's Claude Code settings and the files that the
//! user names. They add up.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use belay_kernel::View;
use belay_seams::{ForeignConfig, Tool, Workspace};
use schemars::JsonSchema;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::format::TOOLS;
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
    /// The `disableAllHooks` of the workspace's settings files. It holds over that of `files`.
    #[serde(skip_serializing_if = "Option::is_none")]
    disable_all: Option<bool>,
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
    /// Their scripts stay protected.
    pub disabled: bool,
    /// What is ignored, for the user.
    remarks: Vec<String>,
    /// Matchers, and parts of them, that should fit some tool.
    of_tools: Vec<(String, Matcher)>,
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
                Some(settings) => {
                    table.disabled = settings.disable_all_hooks.unwrap_or(table.disabled);
                    table.add(&settings.events());
                }
                None => table.remark(format!("{} does not exist", file.display())),
            }
        }
        self.unknown.keys().for_each(|event| table.lacks(event));
        let own = EVENTS.into_iter().zip(self.own());
        let own = own.map(|(event, groups)| (event.into(), groups.to_vec()));
        for events in [&own.collect::<Events>(), &self.project, &self.local] {
            table.add(events);
        }
        table.disabled = self.disable_all.unwrap_or(table.disabled);
        Ok(table)
    }
}

impl Table {
    /// What the user should know of hooks that do not run.
    pub fn remarks(&self, view: &View) -> Vec<String> {
        if self.disabled && !self.hooks.is_empty() {
            return vec!["`disableAllHooks` is set, so none runs".into()];
        }
        let mut tools = Vec::from_iter(view.all::<dyn Tool>().map(|it| it.name));
        tools.extend(TOOLS.iter().flat_map(|it| [it.0, it.1]));
        let idle = self.of_tools.iter().filter(|it| !it.1.matches(&tools));
        let idle = idle.map(|(text, _)| {
            format!("the matcher `{text}` fits no tool (it takes a name such as `Bash`; a rule goes in `if`)")
        });
        self.remarks.iter().cloned().chain(idle).collect()
    }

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
                if event.ends_with("ToolUse") {
                    let rules = text.split('|').filter(|it| it.contains('('));
                    // The tools of MCP servers are not known yet.
                    let known = rules
                        .chain([text])
                        .filter(|it| !it.contains("mcp") && !it.contains("__"));
                    self.of_tools
                        .extend(known.filter_map(|it| Some((it.into(), Matcher::new(it)?))));
                }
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

/// A settings file. It is read from its text, since a `Value` drops the first of two equal keys.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Settings {
    hooks: Option<Distinct>,
    disable_all_hooks: Option<bool>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Settings {
    fn parse(text: &str) -> serde_json::Result<Self> {
        let settings: Self = serde_json::from_str(text)?;
        let is_stray = |key: &&String| {
            (EVENTS.iter().chain(&["hooks"])).any(|it| it.eq_ignore_ascii_case(key))
        };
        match settings.others.keys().find(is_stray) {
            Some(key) => Err(Error::custom(format!(
                "`{key}` is not a key; events go inside the key `hooks`"
            ))),
            None => Ok(settings),
        }
    }

    fn events(self) -> Events {
        let mut events = self.hooks.unwrap_or_default().0;
        events.retain(|_, groups| !groups.is_empty());
        events
    }
}

/// Events, of which none is given twice.
#[derive(Default)]
struct Distinct(Events);

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Distinct {
    type Value = Self;

    fn expecting(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str("an object of events in `hooks`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((event, groups)) = map.next_entry::<String, _>()? {
            if self.0.insert(event.clone(), groups).is_some() {
                return Err(Error::custom(format!(
                    "`{event}` is given twice; join its lists"
                )));
            }
        }
        Ok(self)
    }
}

fn read(file: &Path) -> Result<Option<Settings>, String> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| error.to_string())?,
    };
    let text = crate::text::of_config(&bytes).map_err(|why| format!("it {why}"))?;
    Settings::parse(&text)
        .map(Some)
        .map_err(|it| it.to_string())
}

/// Each file has a key of its own, since a later layer's list would replace an earlier one's.
fn convert(key: &str, text: &str) -> serde_json::Result<Value> {
    let (settings, mut tables) = (Settings::parse(text)?, json!({}));
    if let Some(disabled) = settings.disable_all_hooks {
        tables["hooks"]["disable_all"] = disabled.into();
    }
    let events = settings.events();
    if !events.is_empty() {
        tables["hooks"][key] = json!(events);
    }
    Ok(tables)
}

pub const SETTINGS: ForeignConfig = ForeignConfig {
    name: ".claude/settings.json",
    convert: |text| convert("project", text),
};

pub const LOCAL_SETTINGS: ForeignConfig = ForeignConfig {
    name: ".claude/settings.local.json",
    convert: |text| convert("local", text),
};
