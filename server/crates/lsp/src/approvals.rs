//! Pending approvals as diagnostics and code actions, and the commands behind them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use belay_protocol::{ApprovalAsked, ApprovalRef, Body, CallRef, DecideParams, Decision};
use serde_json::{Value, json};
use tower_lsp_server::gen_lsp_types::*;
use tower_lsp_server::jsonrpc::{Error, Result};

use crate::actions::action;
use crate::agent::parse;
use crate::documents::DocumentEvent;
use crate::failed;
use crate::front::Front;
use crate::results::SHOW_DIFF;

pub const APPROVE: &str = "belay.approve";
pub const REJECT: &str = "belay.reject";

/// The file and line, from 0, that last changed or was opened. An approval that has no place in an
/// open file shows there.
#[derive(Default)]
pub struct Attention(Option<(PathBuf, u32)>);

impl Front {
    /// Those that the client has heard of, oldest first.
    fn approvals<T>(&mut self, read: impl Fn(CallRef, &ApprovalAsked) -> T) -> Vec<T> {
        self.sessions.flush();
        let mut pending = Vec::new();
        for (session_id, open) in self.sessions.iter() {
            let waiting = open.agent.session().state(|state| state.approvals.clone());
            for (&id, event) in waiting.range(..=open.last_seq) {
                if let Body::ApprovalAsked(asked) = &event.body {
                    pending.push((
                        event.time,
                        read(
                            CallRef {
                                session_id: session_id.clone(),
                                id,
                            },
                            asked,
                        ),
                    ));
                }
            }
        }
        pending.sort_by_key(|(time, _)| *time);
        pending.into_iter().map(|(_, approval)| approval).collect()
    }

    pub fn oldest_approval(&mut self) -> Result<CallRef> {
        let oldest = self.approvals(|call, _| call).into_iter().next();
        oldest.ok_or_else(|| failed("no approval is waiting"))
    }

    pub fn attend(&mut self, path: &Path, event: &DocumentEvent) {
        match event {
            // The chat shows an approval itself, and its changes are mostly not the user's.
            DocumentEvent::Opened | DocumentEvent::Changed(_)
                if path.ends_with(crate::chat::FILE) =>
            {
                return;
            }
            DocumentEvent::Changed(splices) => {
                self.attention.0 = splices.last().map(|it| (path.into(), it.old.start.line));
                return;
            }
            DocumentEvent::Opened => self.attention.0 = Some((path.into(), 0)),
            DocumentEvent::Closed => {
                self.attention.0 = self.documents.iter().next().map(|it| (it.path.clone(), 0))
            }
            DocumentEvent::Saved => return,
        }
        self.draw_approvals();
    }

    pub fn draw_approvals(&mut self) {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        let pending = self.approvals(|_, asked| {
            let place = asked
                .location
                .as_ref()
                .map(|it| (PathBuf::from(&it.path), it.line.saturating_sub(1)));
            let what = match asked.choices {
                Some(_) => "your answer".into(),
                None => format!("approval of {}", subject(asked)),
            };
            (place, format!("Waiting for {what}\n{}", asked.reason))
        });
        for (place, message) in pending {
            let in_sight = place
                .as_ref()
                .is_some_and(|(path, _)| self.documents.get(path).is_some());
            let nearby = self
                .attention
                .0
                .clone()
                .filter(|_| !in_sight && !self.announced.agent);
            for (path, line) in place.into_iter().chain(nearby) {
                let diagnostic = self.diagnostic(
                    &path,
                    line..line,
                    DiagnosticSeverity::Warning,
                    message.clone(),
                );
                files.entry(path).or_default().push(diagnostic);
            }
        }
        self.publish_all("approvals", files);
    }

    /// The same at every place in every document. Enter picks the first, so that one decides nothing.
    pub fn approval_actions(&mut self) -> Vec<CodeActionResponse> {
        let actions = self.approvals(|call, asked| {
            let subject = subject(asked);
            let target = |decision| {
                let CallRef { session_id, id } = call.clone();
                json!(ApprovalRef {
                    session_id,
                    id,
                    decision
                })
            };
            let decide =
                |title: String, command, decision| action(&title, command, vec![target(decision)]);
            let show = if asked.diff.is_some() {
                "Show diff of"
            } else {
                "Show all of"
            };
            let mut actions = vec![action(
                &format!("{show} {subject}"),
                SHOW_DIFF,
                vec![json!(call)],
            )];
            if let Some(choices) = &asked.choices {
                actions.extend(choices.iter().map(|choice| {
                    let title = format!("Answer: {}", one_line(choice));
                    action(&title, APPROVE, vec![target(None), json!(choice)])
                }));
                actions.push(decide("Give no answer".into(), REJECT, None));
                return actions;
            }
            let allow = if asked.plan.is_some() {
                "Accept"
            } else {
                "Allow"
            };
            actions.push(decide(format!("{allow} {subject}"), APPROVE, None));
            if !asked.rules.is_empty() {
                let rules = one_line(&asked.rules.join(", "));
                actions.push(decide(
                    format!("Allow for this session: {rules}"),
                    APPROVE,
                    Some(Decision::Session),
                ));
                actions.push(decide(
                    format!("Always allow: {rules}"),
                    APPROVE,
                    Some(Decision::Always),
                ));
            }
            actions.push(decide(format!("Reject {subject}"), REJECT, None));
            actions
        });
        actions.into_iter().flatten().collect()
    }

    /// Takes what a code action filled in, or else decides the oldest approval.
    pub async fn approval_command(&mut self, params: ExecuteCommandParams) -> Result<()> {
        let (approve, mut arguments) = (
            params.command == APPROVE,
            params.arguments.unwrap_or_default(),
        );
        let ApprovalRef {
            session_id,
            id,
            decision,
        } = match arguments.first() {
            Some(Value::Object(_)) => parse(arguments.remove(0))?,
            Some(_) if approve => {
                return Err(Error::invalid_params(format!(
                    "`{APPROVE}` takes {{sessionId, id}}, or nothing"
                )));
            }
            _ => {
                let CallRef { session_id, id } = self.oldest_approval()?;
                ApprovalRef {
                    session_id,
                    id,
                    decision: None,
                }
            }
        };
        let message = Vec::from_iter(arguments.iter().filter_map(Value::as_str)).join(" ");
        let message = (!message.trim().is_empty()).then_some(message);
        let decision = if approve {
            decision.unwrap_or(Decision::Once)
        } else {
            Decision::Reject
        };
        self.decide(DecideParams {
            session_id,
            id,
            decision,
            message,
        })
        .await
    }
}

fn subject(asked: &ApprovalAsked) -> String {
    format!(
        "{}: {}",
        match (&asked.plan, &asked.choices) {
            (Some(_), _) => "the plan",
            (_, Some(_)) => "the question",
            _ => &asked.tool,
        },
        one_line(asked.command.as_ref().unwrap_or(&asked.title))
    )
}

/// Spells out control and invisible characters, which could hide part of a command in a menu.
pub fn one_line(text: &str) -> String {
    let spell = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}
