//! Runs one hook, and reads its exit status and output.

use std::io;
use std::path::Path;
use std::time::Duration;

use belay_seams::*;
use belay_session::display::shorten;
use serde_json::{Map, Value};

use super::table::Handler;

/// Of each stream. A hook that prints more is stopped.
const MAX_OUTPUT: usize = 4 << 20;
/// What the model or the user gets of one text.
const MAX_TEXT: usize = 10_000;

/// What the hooks of one event said.
#[derive(Default)]
pub struct Said {
    pub blocks: Vec<String>,
    pub asks: Vec<String>,
    pub allows: bool,
    pub updated_input: Option<Map<String, Value>>,
    pub context: Vec<String>,
    /// `continue: false`, with its reason.
    pub halt: Option<String>,
    pub notices: Vec<String>,
}

pub struct Ran {
    exit: Exit,
    stdout: String,
    stderr: String,
}

pub struct Launch<'a> {
    pub step: &'a StepContext,
    pub root: &'a Path,
    pub isolation: Isolation,
    pub event: &'a str,
    pub input: String,
}

impl Launch<'_> {
    /// `None` for a hook that goes on in the background.
    pub async fn run(&self, handler: &Handler) -> io::Result<Option<Ran>> {
        let root = self.root.to_string_lossy();
        let argv = match &handler.args {
            None => ["bash", "-c", "--", &handler.command]
                .map(String::from)
                .into(),
            Some(args) => Vec::from_iter(
                (std::iter::once(&handler.command).chain(args))
                    .map(|word| word.replace("${CLAUDE_PROJECT_DIR}", &root)),
            ),
        };
        let program = Program {
            argv,
            cwd: self.root.into(),
            env: vec![("CLAUDE_PROJECT_DIR".into(), root.into())],
            stdin: true,
            ..Program::default()
        };
        let subprocess = self
            .step
            .view
            .get::<dyn Subprocess>()
            .map_err(io::Error::other)?;
        let process = subprocess
            .spawn(&self.step.session, program, self.isolation.clone())
            .await?;
        process.write(self.input.as_bytes());
        process.close_stdin();
        let given = handler
            .timeout
            .and_then(|it| Duration::try_from_secs_f64(it).ok());
        let default = Duration::from_secs(if self.event == "PreToolUse" { 60 } else { 600 });
        let limit = given.filter(|it| !it.is_zero()).unwrap_or(default);
        let ran = tokio::time::timeout(limit, collect(process));
        if handler.r#async {
            tokio::spawn(ran);
            return Ok(None);
        }
        let late = |_| io::Error::other(format!("it did not end within {} s", limit.as_secs_f64()));
        ran.await.map_err(late)?.map(Some)
    }
}

async fn collect(mut process: Box<dyn Process>) -> io::Result<Ran> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    while stdout.len().max(stderr.len()) <= MAX_OUTPUT {
        match process.next().await? {
            ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
            ProcessEvent::Stderr(bytes) => stderr.extend(bytes),
            ProcessEvent::Exited(exit) => {
                let [stdout, stderr] =
                    [stdout, stderr].map(|it| encoding_rs::UTF_8.decode(&it).0.into());
                return Ok(Ran {
                    exit,
                    stdout,
                    stderr,
                });
            }
        }
    }
    Err(io::Error::other("it printed more than 4 MB"))
}

fn mentions_decision(output: &str) -> bool {
    output.contains("permissionDecision") || output.contains("\"decision\"")
}

impl Said {
    pub fn hear(&mut self, launch: &Launch, handler: &Handler, ran: io::Result<Option<Ran>>) {
        let cut = |text: &str| {
            let text = masked(launch.step, text.trim().into());
            let kept = &text[..text.floor_char_boundary(MAX_TEXT)];
            format!(
                "{kept}{}",
                if kept.len() < text.len() {
                    " […]"
                } else {
                    ""
                }
            )
        };
        let hook = format!(
            "The {} hook `{}`",
            launch.event,
            shorten(&cut(&handler.command), 60)
        );
        let failed = |why: String| format!("{hook} failed: {}", why.trim_end_matches([':', ' ']));
        let Ran {
            exit,
            stdout,
            stderr,
        } = match ran {
            Ok(Some(ran)) => ran,
            Ok(None) => return,
            Err(error) => return self.unheard(launch.event, failed(error.to_string())),
        };
        let json = serde_json::from_str::<Value>(&stdout)
            .ok()
            .filter(Value::is_object);
        let reason = |given: Option<&str>, verb: &str| match given.map(cut) {
            Some(given) if !given.is_empty() => format!("{hook} {verb}: {given}"),
            _ => format!("{hook} {verb}."),
        };
        match (exit, &json) {
            (Exit::Code(2), _) => self.blocks.push(reason(Some(&stderr), "objects")),
            // The shell could not find or start the program, or it was killed.
            (Exit::Code(126 | 127) | Exit::Signal(_), _) => {
                self.unheard(launch.event, failed(format!("{exit}: {}", cut(&stderr))));
            }
            (Exit::Code(0), None)
                if launch.event != "SessionStart" && mentions_decision(&stdout) =>
            {
                let why = "its output has a decision, but is not one JSON object; print other text to standard error";
                self.unheard(launch.event, failed(why.into()));
            }
            (Exit::Code(0), None)
                if ["UserPromptSubmit", "SessionStart"].contains(&launch.event) =>
            {
                self.context
                    .extend(Some(cut(&stdout)).filter(|it| !it.is_empty()));
            }
            (Exit::Code(0), None) if stdout.trim_start().starts_with('{') => {
                self.notices
                    .push(failed("its output is not valid JSON".into()));
            }
            (Exit::Code(0), _) => {}
            _ => self
                .notices
                .push(failed(format!("{exit}: {}", cut(&stderr)))),
        }
        let Some(json) = json else { return };
        let specific = &json["hookSpecificOutput"];
        let why = specific["permissionDecisionReason"]
            .as_str()
            .or(json["reason"].as_str());
        if specific["permissionDecision"].is_null() && !json["permissionDecision"].is_null() {
            let why = "`permissionDecision` belongs inside `hookSpecificOutput`";
            self.unheard(launch.event, failed(why.into()));
        }
        for decision in [&specific["permissionDecision"], &json["decision"]] {
            match decision.as_str() {
                Some("deny" | "block") if exit != Exit::Code(2) => {
                    self.blocks.push(reason(why, "objects"))
                }
                Some("ask") => self.asks.push(reason(why, "asks")),
                Some("allow" | "approve") => self.allows |= exit == Exit::Code(0),
                Some("deny" | "block" | "") => {}
                None if decision.is_null() => {}
                _ => {
                    let given = cut(&decision.to_string());
                    let why = format!("the decision {given} is none of allow, ask, deny and block");
                    self.unheard(launch.event, failed(why));
                }
            }
        }
        self.blocks.dedup();
        let context = specific["additionalContext"]
            .as_str()
            .or(json["additionalContext"].as_str());
        self.context
            .extend(context.map(cut).filter(|it| !it.is_empty()));
        self.notices.extend(json["systemMessage"].as_str().map(cut));
        if let Some(updated) = specific["updatedInput"].as_object() {
            self.updated_input = Some(updated.clone());
        }
        if json["continue"] == false {
            self.halt = Some(reason(json["stopReason"].as_str(), "ends the turn"));
        }
    }

    /// A hook that guards calls denies when it gives no answer.
    fn unheard(&mut self, event: &str, what: String) {
        match event {
            "PreToolUse" => self.blocks.push(what),
            _ => self.notices.push(what),
        }
    }
}
