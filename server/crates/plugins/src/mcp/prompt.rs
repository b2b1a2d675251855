//! The servers' prompts as slash commands.

use std::sync::Arc;

use belay_protocol::{Attachment, UserMessage};
use belay_seams::*;
use belay_session::display::shorten;
use serde_json::{Map, Value, json};

use super::Hub;
use super::catalog::{list, text};
use super::content::Content;
use super::server::Server;

const MAX_BYTES: usize = 256 << 10;

#[async_trait]
impl CommandSource for Hub {
    async fn commands(&self, session: &Arc<Session>) -> Vec<(String, Arc<dyn SlashCommand>)> {
        self.start(session).await;
        let mut commands = Vec::<(String, Arc<dyn SlashCommand>)>::new();
        for server in &self.servers {
            for (name, listed) in &server.state().catalog.prompts {
                let about = shorten(text(&listed["description"]), 200);
                let prompt = Prompt {
                    server: server.clone(),
                    description: format!("{} {about}", usage(listed)).trim().into(),
                    listed: listed.clone(),
                };
                commands.push((name.clone(), Arc::new(prompt)));
            }
        }
        commands
    }
}

struct Prompt {
    server: Arc<Server>,
    listed: Value,
    description: String,
}

fn usage(prompt: &Value) -> String {
    let shown = list(&prompt["arguments"])
        .iter()
        .map(|it| match it["required"] == true {
            true => format!("<{}>", text(&it["name"])),
            false => format!("[{}]", text(&it["name"])),
        });
    Vec::from_iter(shown).join(" ")
}

/// `NAME=VALUE` words go by name and the others in order; the last argument takes what is left.
fn arguments(prompt: &Value, typed: &str) -> Result<Map<String, Value>, String> {
    let declared = list(&prompt["arguments"]);
    let names = Vec::from_iter(declared.iter().map(|it| text(&it["name"])));
    let (mut given, mut rest) = (Map::new(), Vec::new());
    for word in words(typed) {
        match word.split_once('=').filter(|it| names.contains(&it.0)) {
            Some((name, value)) => _ = given.insert(name.into(), value.into()),
            None => rest.push(word),
        }
    }
    let open = Vec::from_iter(names.iter().filter(|name| !given.contains_key(**name)));
    if open.is_empty() && !rest.is_empty() {
        return Err("there are too many arguments".into());
    }
    for (at, name) in open.iter().enumerate().take(rest.len()) {
        let end = if at + 1 == open.len() {
            rest.len()
        } else {
            at + 1
        };
        given.insert(name.to_string(), rest[at..end].join(" ").into());
    }
    let lacking = |it: &&Value| it["required"] == true && !given.contains_key(text(&it["name"]));
    match declared.iter().find(lacking) {
        Some(missing) => Err(format!("`{}` is missing", text(&missing["name"]))),
        None => Ok(given),
    }
}

/// Only double quotes group: this is prose, in which `'`, `#` and `\` mean themselves.
fn words(typed: &str) -> Vec<String> {
    let mut quoted = false;
    let words = typed.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    Vec::from_iter(
        words
            .filter(|it| !it.is_empty())
            .map(|it| it.replace('"', "")),
    )
}

#[async_trait]
impl SlashCommand for Prompt {
    fn description(&self) -> &str {
        &self.description
    }

    async fn run(&self, agent: &Arc<dyn Agent>, argument: &str) -> AgentResult<Outcome> {
        let (name, server) = (text(&self.listed["name"]), &self.server.name);
        let refuse =
            |why: String| AgentError::Invalid(format!("the prompt `{name}` of `{server}`: {why}"));
        let arguments = arguments(&self.listed, argument)
            .map_err(|why| refuse(format!("{why}; it takes ({})", usage(&self.listed))))?;
        let params = json!({"name": name, "arguments": arguments});
        let prompt = self
            .server
            .ask("prompts/get", params)
            .await
            .map_err(refuse)?;
        let (view, mut content) = (agent.session().view(), Content::default());
        for message in list(&prompt["messages"]) {
            if message["role"] == "assistant" {
                content.parts.push("[an answer of yours]".into());
            }
            content.add(&view, server, &message["content"]);
        }
        let text = content.parts.join("\n\n");
        if text.len() > MAX_BYTES {
            return Err(refuse("it is over 256 KB".into()));
        }
        let attachments = content.images.into_iter().map(|image| Attachment {
            path: Some(format!("{server}:{name}")),
            image: Some(image),
            ..Attachment::default()
        });
        Ok(Outcome::Send(UserMessage {
            text,
            attachments: attachments.collect(),
            source: None,
        }))
    }
}
