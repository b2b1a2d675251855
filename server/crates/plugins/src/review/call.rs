//! One call in full: the texts on both sides of its writes, and a document to open.

use std::path::PathBuf;

use belay_protocol::*;
use belay_seams::{AgentResult, standing_writes};

use super::history::{decode, version};
use super::{Reviewer, invalid};
use crate::text;

#[derive(Default)]
pub struct Logged {
    /// Of the `tool/call`.
    seq: Seq,
    asked: Option<ApprovalAsked>,
    writes: Vec<FsWrite>,
    output: String,
    result: Option<ToolResult>,
}

impl Reviewer {
    /// What the log has of the call that the event `id` belongs to. Of an approval, only the question.
    pub(super) fn call(&self, session: &SessionId, id: Seq) -> AgentResult<Logged> {
        let mut call = Logged::default();
        let event = self.store.event(session, id)?;
        call.seq = match event.map(|event| (event.body, event.parent)) {
            Some((Body::ToolCall(_), _)) => id,
            Some((Body::ToolResult(_) | Body::FsWrite(_), Some(parent))) => parent,
            Some((Body::ApprovalAsked(asked), _)) => {
                return Ok(Logged {
                    seq: id,
                    asked: Some(asked),
                    ..call
                });
            }
            _ => {
                return Err(invalid(format!(
                    "event {id} of session {session} is no call, approval or result"
                )));
            }
        };
        self.store.scan(session, call.seq, &mut |event| {
            match event.body {
                _ if event.parent != Some(call.seq) => {}
                Body::ApprovalAsked(asked) => call.asked = Some(asked),
                Body::FsWrite(write) => call.writes.push(write),
                Body::ToolOutput(output) => call.output += &output.text,
                Body::ToolResult(result) => call.result = Some(result),
                _ => {}
            }
            call.result.is_none()
        })?;
        Ok(call)
    }

    pub(super) fn call_diff(&self, call: &Logged) -> AgentResult<Vec<FileDiff>> {
        let writes = match (&call.asked, &call.result) {
            (Some(asked), None) => &asked.writes,
            _ => &call.writes,
        };
        let text = |hash: &Option<String>| {
            let file = version(&*self.store, hash.as_ref())?;
            AgentResult::Ok(file.map(|file| self.readable(&decode(&file).1)))
        };
        let diff = |write: &FsWrite| {
            Ok(FileDiff {
                path: write.path.clone(),
                before: text(&write.before)?,
                after: text(&write.after)?,
            })
        };
        standing_writes(writes).into_iter().map(diff).collect()
    }

    pub(super) fn call_document(&self, session: &SessionId, call: &Logged) -> AgentResult<PathBuf> {
        let name = format!("{session}-{}", call.seq);
        let spilled = self.workspace.spill_dir().join(format!("{name}.txt"));
        let unified = |file: FileDiff| {
            let [before, after] =
                [&file.before, &file.after].map(|it| it.as_deref().map(str::as_bytes));
            text::diff(&self.workspace.display(file.path.as_ref()), before, after).unified
        };
        let diff = String::from_iter(self.call_diff(call)?.into_iter().map(unified));
        let (extension, text) = match (&call.result, &call.asked) {
            _ if !diff.is_empty() => ("diff", diff),
            _ if spilled.is_file() => return Ok(spilled),
            (Some(result), _) => ("txt", result.text.clone()),
            (None, Some(asked)) if call.output.is_empty() => {
                let subject = asked.command.as_ref().or(asked.diff.as_ref());
                let choices = asked.choices.as_ref().map(|it| it.join("\n"));
                let subject = subject.or(asked.plan.as_ref()).or(choices.as_ref());
                let subject = subject.unwrap_or(&asked.title);
                (
                    "txt",
                    format!("{}\n\n{}:\n{subject}\n", asked.reason, asked.tool),
                )
            }
            (None, _) => ("txt", call.output.clone()),
        };
        crate::shown::save(&self.workspace, &format!("{name}.{extension}"), &text)
    }
}
