//! Between belay's names for tools and arguments, and those that hooks expect.

use std::path::Path;

use belay_seams::{CallContext, FileSystem, Output};
use serde_json::{Map, Value, json};

pub const TOOLS: &[(&str, &str)] = &[
    ("ask_user", "AskUserQuestion"),
    ("bash", "Bash"),
    ("edit", "Edit"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("read", "Read"),
    ("skill", "Skill"),
    ("subagent", "Task"),
    ("submit_plan", "ExitPlanMode"),
    ("todo", "TodoWrite"),
    ("web_fetch", "WebFetch"),
    ("web_search", "WebSearch"),
    ("write", "Write"),
];

/// Tool, belay's name, the hooks' name.
const ARGUMENTS: &[(&str, &str, &str)] = &[
    ("Bash", "timeout_ms", "timeout"),
    ("Edit", "path", "file_path"),
    ("Read", "path", "file_path"),
    ("Skill", "name", "skill"),
    ("Write", "path", "file_path"),
];

/// A call as hooks see it.
pub struct Seen<'a> {
    /// The hooks' name first, then belay's.
    pub names: [&'a str; 2],
    pub input: Value,
}

impl<'a> Seen<'a> {
    pub async fn new(cx: &'a CallContext) -> Self {
        let call = &cx.call;
        let mut input: Map<String, Value> =
            serde_json::from_str(&call.arguments).unwrap_or_default();
        let mut name = TOOLS
            .iter()
            .find(|it| it.0 == call.name)
            .map_or(&*call.name, |it| it.1);
        let given = |key: &&str| {
            input
                .get(*key)
                .filter(|it| it.is_string() && **it != "")
                .cloned()
        };
        // A hook that guards commands or files must also see the other ways to them.
        match (&*call.name, ["command", "input"].iter().find_map(given)) {
            ("job", Some(command)) => {
                name = "Bash";
                input.insert("command".into(), command);
                input.insert("run_in_background".into(), true.into());
            }
            ("move", _) => {
                name = "Write";
                input.insert("path".into(), input.get("to").cloned().unwrap_or_default());
            }
            ("delete", _) => name = "Write",
            _ => {}
        }
        if name != call.name
            && let Some(Value::String(path)) = input.get_mut("path")
            && let Ok(fs) = cx.view.get::<dyn FileSystem>()
            && let Ok(real) = fs.resolve(Path::new(path.as_str())).await
        {
            *path = real.to_string_lossy().into();
        }
        for (_, ours, theirs) in ARGUMENTS.iter().filter(|it| it.0 == name) {
            // The model must not be able to show a hook one file and the tool another.
            input.shift_remove(*theirs);
            if let Some(value) = input.shift_remove(*ours) {
                input.insert((*theirs).into(), value);
            }
        }
        Self {
            names: [name, &call.name],
            input: input.into(),
        }
    }

    /// The arguments that `updated` changes, under belay's names.
    pub fn changes(&self, updated: &Map<String, Value>) -> Map<String, Value> {
        let ours = |key: &str| {
            let renamed = ARGUMENTS
                .iter()
                .find(|it| (it.0, it.2) == (self.names[0], key));
            renamed.map_or(key, |it| it.1).to_owned()
        };
        let changed = updated
            .iter()
            .filter(|(key, value)| self.input[*key] != **value);
        changed
            .map(|(key, value)| (ours(key), value.clone()))
            .collect()
    }

    pub fn response(&self, output: &Output) -> Value {
        let (text, path) = (&output.text, &self.input["file_path"]);
        match self.names[0] {
            "Bash" => json!({"stdout": text, "stderr": "", "interrupted": false}),
            "Edit" | "Write" => json!({"filePath": path, "success": true, "text": text}),
            "Read" => json!({"type": "text", "file": {"filePath": path, "content": text}}),
            name if name.starts_with("mcp__") => json!([{"type": "text", "text": text}]),
            _ => json!({"text": text}),
        }
    }
}

pub fn permission_mode(mode: Option<&str>) -> &'static str {
    match mode {
        Some("plan") => "plan",
        Some("workspace-write") => "acceptEdits",
        Some("full") => "bypassPermissions",
        _ => "default",
    }
}
