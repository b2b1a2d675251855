//! What a server has, under the names and schemas that belay offers.

use std::collections::HashSet;
use std::sync::Arc;

use belay_protocol::ToolSpec;
use belay_session::display::shorten;
use serde_json::Value;

use super::{names, schema};

const MAX_DESCRIPTION: usize = 2048;
const MAX_OUTPUT_SCHEMA: usize = 8 << 10;

#[derive(Default)]
pub struct Catalog {
    pub tools: Vec<Arc<Listed>>,
    /// By command name, as the server describes them.
    pub prompts: Vec<(String, Value)>,
    /// What was adapted or left out, for the user.
    pub notes: Vec<String>,
}

pub struct Listed {
    /// The server's own name for it.
    pub given: String,
    pub spec: ToolSpec,
    /// The schema of its structured content, if the server gives one of a sane size.
    pub returns: Option<Value>,
    pub read_only: bool,
    /// What it adds to a request.
    pub bytes: usize,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Catalog {
    pub fn new(prefix: &str, tools: &[Value], prompts: &[Value], mut notes: Vec<String>) -> Self {
        let mut listed = Vec::new();
        for (name, tool) in named(prefix, tools) {
            let given = text(&tool["name"]);
            let shown = shorten(given, 80);
            let (parameters, changes) = match schema::adapt(&tool["inputSchema"]) {
                Ok(adapted) => adapted,
                Err(why) => {
                    notes.push(format!("`{shown}` is left out: {why}"));
                    continue;
                }
            };
            if !changes.is_empty() {
                let changes = changes.join(", ");
                notes.push(format!("the schema of `{shown}` is adapted: {changes}"));
            }
            let description = tool["description"].as_str().unwrap_or(given);
            let description = &description[..description.floor_char_boundary(MAX_DESCRIPTION)];
            listed.push(Arc::new(Listed {
                given: given.into(),
                returns: (tool.get("outputSchema").cloned())
                    .filter(|it| it.to_string().len() <= MAX_OUTPUT_SCHEMA),
                read_only: tool["annotations"]["readOnlyHint"] == true,
                bytes: name.len() + description.len() + parameters.to_string().len(),
                spec: ToolSpec {
                    name,
                    description: description.into(),
                    parameters,
                },
            }));
        }
        Self {
            tools: listed,
            prompts: Vec::from_iter(named(prefix, prompts).map(|(name, it)| (name, it.clone()))),
            notes,
        }
    }
}

/// Of two entries with one name, the first counts.
fn named<'a>(
    prefix: &str,
    all: &'a [Value],
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let mut seen = HashSet::new();
    let is_new = |it: &&'a Value| it["name"].as_str().is_some_and(|name| seen.insert(name));
    let entries = Vec::from_iter(all.iter().filter(is_new));
    let given = Vec::from_iter(entries.iter().map(|it| text(&it["name"])));
    names::qualified(prefix, &given).into_iter().zip(entries)
}
