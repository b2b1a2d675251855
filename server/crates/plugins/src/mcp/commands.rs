//! The servers' state for people: `/mcp` and `belay doctor`.

use std::sync::Arc;

use belay_kernel::View;
use belay_protocol::Choice;
use belay_seams::*;

use super::Hub;
use super::content::link;
use super::server::{Phase, Server};
use crate::text::counted;

const MAX_LISTED: usize = 200;

impl Server {
    /// Follows "is".
    pub fn status(&self) -> String {
        let state = self.state();
        match state.phase {
            Phase::Idle => "not started.".into(),
            Phase::Starting => "still starting; its tools join when it is ready.".into(),
            Phase::Ready(_) => format!(
                "connected, with {} and {}.",
                counted(state.catalog.tools.len(), "tool", "tools"),
                counted(state.catalog.prompts.len(), "prompt", "prompts"),
            ),
            Phase::Down(why) => format!("down, and belay keeps trying: {why}"),
            Phase::Unusable(why) => format!("skipped: {why}."),
        }
    }

    /// The faults of a server that works.
    pub fn notes(&self) -> Vec<String> {
        let state = self.state();
        if !matches!(state.phase, Phase::Ready(_)) {
            return Vec::new();
        }
        let banner = (state.banner.iter())
            .map(|line| format!("output that is not MCP is skipped, such as \"{line}\""));
        banner.chain(state.catalog.notes.iter().cloned()).collect()
    }

    async fn resources(&self) -> Result<Vec<String>, String> {
        let line = self.line().await?;
        let listed = self.pages(&line, "resources", "resources").await;
        let listed = listed.map_err(|fault| fault.to_string())?;
        // Many servers with resources do not know this method.
        let templates = self
            .pages(&line, "resources/templates", "resourceTemplates")
            .await;
        let all = [templates.unwrap_or_default(), listed].concat();
        let mut lines = Vec::from_iter(all.iter().take(MAX_LISTED).map(|it| link(&self.name, it)));
        lines.extend(
            (all.len() > MAX_LISTED).then(|| format!("and {} more", all.len() - MAX_LISTED)),
        );
        Ok(lines)
    }
}

pub struct Examiner(pub Arc<Server>);

#[async_trait]
impl Checkup for Examiner {
    async fn examine(&self, view: &View, online: bool) -> Finding {
        let server = &self.0;
        if online {
            server.start(view, None);
            server.settled().await;
        }
        let (status, notes) = (server.status(), server.notes());
        match server.state().phase {
            Phase::Idle if online => {
                Health::Ok.because("it starts in a session's sandbox; see /mcp")
            }
            Phase::Idle => Health::Ok.because("configured; `belay doctor --online` starts it"),
            Phase::Ready(_) if notes.is_empty() => Health::Ok.because(status),
            Phase::Ready(_) => {
                Health::Warning.because(format!("{status} But {}", notes.join("; ")))
            }
            Phase::Down(why) => Health::Warning.because(format!("down: {why}")),
            _ => Health::Warning.because(status),
        }
    }
}

#[async_trait]
impl SlashCommand for Hub {
    fn description(&self) -> &str {
        "Show the MCP servers; `tools`, `resources` or `allow` with a server's name"
    }

    fn choices(&self, _: &Session) -> Vec<Choice> {
        let verbs = [
            ("tools", "list its tools"),
            ("resources", "list what can be attached"),
            ("allow", "always allow its tools in this workspace"),
        ];
        let choices = self.servers.iter().flat_map(|server| {
            verbs.map(|(verb, detail)| Choice {
                value: format!("{verb} {}", server.name),
                detail: detail.into(),
                current: false,
            })
        });
        choices.collect()
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        if self.servers.is_empty() {
            let text = "There is no MCP server. Add one under [mcp.servers.NAME] or in .mcp.json.";
            return Ok(Outcome::Say(text.into()));
        }
        let (verb, name) = argument
            .split_once(' ')
            .map_or((argument, ""), |it| (it.0, it.1.trim()));
        let chosen = self
            .servers
            .iter()
            .filter(|it| it.name == name || name.is_empty());
        let chosen = Vec::from_iter(chosen);
        let known =
            ["", "tools", "resources"].contains(&verb) || (verb == "allow" && !name.is_empty());
        if chosen.is_empty() || !known {
            let names = Vec::from_iter(self.servers.iter().map(|it| it.name.as_str())).join(", ");
            return Err(AgentError::Invalid(format!(
                "write /mcp, or follow it with `tools`, `resources` or `allow` and one of: {names}"
            )));
        }
        if verb == "allow" {
            let rule = format!("tool {}*", chosen[0].prefix);
            let rules = agent.session().view().get::<dyn Rules>()?;
            let stored = rules.update(&mut |rules| rules.push(rule.clone()));
            stored.map_err(|why| AgentError::Invalid(format!("the rule was not stored: {why}")))?;
            return Ok(Outcome::Say(format!(
                "Always allowed in this workspace: {rule}"
            )));
        }
        self.start(agent.session()).await;
        let mut lines = Vec::new();
        for server in chosen {
            let (state, status) = (server.state(), server.status());
            let details = match (verb, &state.phase) {
                ("tools", _) => Vec::from_iter(state.catalog.tools.iter().map(|it| {
                    format!(
                        "{}{}",
                        it.spec.name,
                        if it.read_only { " (read-only)" } else { "" }
                    )
                })),
                ("resources", Phase::Ready(_)) => {
                    server.resources().await.unwrap_or_else(|why| vec![why])
                }
                _ => server.notes(),
            };
            lines.push(format!("{}: {status}", server.name));
            lines.extend(details.iter().map(|line| format!("  {line}")));
        }
        Ok(Outcome::Say(lines.join("\n")))
    }
}
