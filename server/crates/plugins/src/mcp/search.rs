//! Stands in for the servers' tools when there are too many to describe in every request.

use std::collections::BTreeSet;
use std::sync::Arc;

use belay_kernel::{Plugin, View};
use belay_protocol::{Body, Card, Event, ToolSpec};
use belay_seams::*;
use belay_session::{OpenCall, display::shorten};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Mcp;
use super::call::Remote;
use super::catalog::{list, text};
use crate::events::record;
use crate::text::counted;

pub const NAME: &str = "mcp_search";
const MAX_FOUND: usize = 5;

/// The tools that the session has found or called. They stay on offer.
#[derive(Default, Serialize, Deserialize)]
pub struct Found(pub BTreeSet<String>);

impl Fold for Found {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::PluginRecord(record) if record.plugin == Mcp::ID => {
                self.0.extend(
                    list(&record.value["found"])
                        .iter()
                        .map(|it| text(it).to_owned()),
                );
            }
            Body::ToolCall(call) if call.name.starts_with("mcp__") => {
                self.0.insert(call.name.clone());
            }
            _ => {}
        }
    }
}

pub struct Search {
    spec: ToolSpec,
    tools: Vec<Remote>,
}

impl Search {
    /// `tools` come server by server.
    pub fn new(tools: Vec<Remote>) -> Self {
        let servers = tools.chunk_by(|a, b| Arc::ptr_eq(&a.server, &b.server));
        let servers = servers.map(|it| format!("{} ({})", it[0].server.name, it.len()));
        let spec = ToolSpec {
            name: NAME.into(),
            description: format!(
                "Find more tools, which you can then call. They come from these servers: {}.",
                Vec::from_iter(servers).join(", ")
            ),
            parameters: json!({
                "type": "object",
                "properties": {"query": {"type": "string", "description": "Keywords or tool names."}},
                "required": ["query"],
            }),
        };
        Self { spec, tools }
    }

    /// Best first. A word counts for more in a name, and the fewer tools have it.
    fn matches(&self, query: &str) -> Vec<&ToolSpec> {
        let query = query.to_lowercase();
        let lower = |it: &ToolSpec| (it.name.to_lowercase(), it.description.to_lowercase());
        let texts = Vec::from_iter(self.tools.iter().map(|it| lower(it.spec())));
        let mut scores = Vec::from_iter(self.tools.iter().map(|it| (0.0, it.spec())));
        let names = query.split([' ', ',']).filter(|it| it.contains(['_', '-']));
        let words = query.split(|c: char| !c.is_alphanumeric());
        for word in words.chain(names).filter(|it| !it.is_empty()).take(40) {
            let stem = word
                .strip_suffix('s')
                .filter(|it| it.len() > 2)
                .unwrap_or(word);
            let weights = Vec::from_iter(texts.iter().map(|(name, about)| {
                let hits = [
                    name.ends_with(word),
                    name.contains(stem),
                    about.contains(stem),
                ];
                hits.iter().filter(|hit| **hit).count() + usize::from(hits[1])
            }));
            let rarity = (1.0 + weights.iter().filter(|it| **it > 0).count() as f64).sqrt();
            for (score, weight) in scores.iter_mut().zip(weights) {
                score.0 += weight as f64 / rarity;
            }
        }
        scores.retain(|it| it.0 > 0.0);
        scores.sort_by(|a, b| b.0.total_cmp(&a.0));
        Vec::from_iter(scores.into_iter().map(|it| it.1))
    }
}

#[derive(Serialize, schemars::JsonSchema)]
struct Matches {
    /// Names and descriptions.
    found: Vec<(String, String)>,
    more: usize,
}

impl Render for Matches {
    fn text(&self) -> String {
        if self.found.is_empty() {
            return "No tool matches. Try other words, or a server's name.".into();
        }
        let lines = self
            .found
            .iter()
            .map(|(name, about)| format!("\n{name}: {about}"));
        let more = (self.more > 0).then(|| format!("\n{} more match less well.", self.more));
        format!("You can now call:{}", String::from_iter(lines.chain(more)))
    }

    fn card(&self) -> Card {
        Card {
            summary: counted(self.found.len(), "tool", "tools"),
            ..Card::default()
        }
    }
}

#[async_trait]
impl Tool for Search {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn returns(&self) -> Option<&Value> {
        static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(returns::<Matches>);
        Some(&SCHEMA)
    }

    fn title(&self, arguments: &Value) -> String {
        text(&arguments["query"]).into()
    }

    fn shared(&self, _: &Value) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, arguments: &Value) -> Result<Plan, ToolError> {
        let missing = || ToolError::new(codes::INVALID_ARGUMENTS, "`query` must be a string.");
        let all = self.matches(arguments["query"].as_str().ok_or_else(missing)?);
        let best = all.iter().take(MAX_FOUND);
        let matches = Matches {
            found: best
                .map(|it| (it.name.clone(), shorten(&it.description, 200)))
                .collect(),
            more: all.len().saturating_sub(MAX_FOUND),
        };
        Ok(Plan::new(Vec::new(), async move {
            let found = Vec::from_iter(matches.found.iter().map(|it| &it.0));
            cx.session
                .stage(Draft::under(cx.seq, record::<Mcp>(json!({"found": found}))));
            Ok(matches)
        }))
    }

    async fn recover(&self, _: &View, _: &OpenCall) -> Option<Verdict> {
        None
    }
}
