//! Tool calls as the client's cards. A card's id is the `seq` of its event, as a model may use one
//! call id twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use acp::{SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdateFields, ToolKind};
use belay_protocol::*;
use belay_seams::{Session, Store, mask_keys};
use belay_session::display;
use serde_json::Value;

use crate::acp;
use crate::folder::Files;

/// Each update replaces a card's content, so only the end of a running call's output is sent.
const LIVE_BYTES: usize = 8 << 10;
/// Both versions of all files of one card. Past this it shows the unified diff.
const DIFF_BYTES: usize = 2 << 20;

pub struct Cards {
    session: Arc<Session>,
    files: Arc<Files>,
    /// Of the last message's calls, by their ids.
    arguments: HashMap<String, String>,
    open: HashMap<Seq, Open>,
    /// Approvals with a card of their own, such as a subagent's.
    apart: HashSet<Seq>,
}

struct Open {
    call: ToolCall,
    output: String,
    writes: Vec<FsWrite>,
}

impl Cards {
    pub fn new(session: Arc<Session>, files: Arc<Files>) -> Self {
        Self {
            session,
            files,
            arguments: HashMap::new(),
            open: HashMap::new(),
            apart: HashSet::new(),
        }
    }

    pub fn updates(&mut self, event: &Event) -> Vec<SessionUpdate> {
        let (parent, fields) = (event.parent.unwrap_or(0), ToolCallUpdateFields::new());
        match (&event.body, self.open.get_mut(&parent)) {
            (Body::AssistantMessage(message), _) => {
                let calls = message.calls.iter();
                self.arguments = calls
                    .map(|it| (it.id.clone(), it.arguments.clone()))
                    .collect();
                Vec::new()
            }
            (Body::ToolCall(call), _) => vec![self.begin(event.seq, call)],
            (Body::ToolStart(_), Some(_)) => {
                let fields = fields.status(ToolCallStatus::InProgress);
                vec![change(parent, fields.content(Vec::new()))]
            }
            (Body::ToolOutput(more), Some(Open { output, .. })) => {
                output.push_str(&more.text);
                output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LIVE_BYTES)));
                vec![change(parent, fields.content(vec![block("", output)]))]
            }
            (Body::FsWrite(write), Some(open)) => {
                open.writes.push(write.clone());
                Vec::new()
            }
            (Body::ToolResult(result), Some(_)) => self.finish(parent, result),
            (Body::ApprovalDecided(decided), _) if self.apart.remove(&decided.id) => {
                let refused = matches!(decided.decision, Decision::Reject | Decision::Withdrawn);
                vec![change(decided.id, fields.status(ended(refused)))]
            }
            (Body::ApprovalAsked(asked), open) => {
                if open.is_some_and(|open| open.call.name == asked.tool) {
                    return Vec::new();
                }
                self.apart.insert(event.seq);
                vec![SessionUpdate::ToolCall(card(
                    event.seq,
                    &asked.tool,
                    &asked.title,
                ))]
            }
            _ => Vec::new(),
        }
    }

    fn begin(&mut self, seq: Seq, call: &ToolCall) -> SessionUpdate {
        let arguments = (call.arguments.clone()).or_else(|| self.arguments.remove(&call.call_id));
        let arguments = arguments.and_then(|it| serde_json::from_str::<Value>(&it).ok());
        let path = arguments.as_ref().and_then(|it| it.get("path")?.as_str());
        let place = path.map(|path| acp::ToolCallLocation::new(self.files.spelled(path)));
        let open = Open {
            call: call.clone(),
            output: String::new(),
            writes: Vec::new(),
        };
        self.open.insert(seq, open);
        let card = card(seq, &call.name, &call.title).locations(Vec::from_iter(place));
        SessionUpdate::ToolCall(card.raw_input(arguments))
    }

    fn finish(&mut self, seq: Seq, result: &ToolResult) -> Vec<SessionUpdate> {
        let Some(open) = self.open.remove(&seq) else {
            return Vec::new();
        };
        let (card, mut content) = (&result.card, Vec::new());
        let failed = result.code.is_some() || card.failed;
        if failed || card.diff.is_none() || kind(&open.call.name) != ToolKind::Edit {
            content.push(block("", &result.text));
        }
        content.extend(self.diffs(&open.writes, card.diff.as_deref()));
        let fields = ToolCallUpdateFields::new()
            .status(ended(failed))
            .content(content)
            .locations(self.places(card.location.as_ref()));
        let plan = card.checklist.as_deref().map(plan);
        [change(seq, fields)].into_iter().chain(plan).collect()
    }

    /// The card of an approval, with all that the user needs to decide.
    pub fn question(&self, event: &Event, asked: &ApprovalAsked) -> acp::ToolCallUpdate {
        let call = event.parent.filter(|_| !self.apart.contains(&event.seq));
        let mut content = vec![ToolCallContent::from(&*display::prose(&asked.reason))];
        content.extend(asked.plan.as_deref().map(ToolCallContent::from));
        content.extend(asked.command.as_deref().map(|command| {
            let lines = Vec::from_iter(command.split('\n').map(display::line));
            block("sh", &lines.join("\n"))
        }));
        content.extend(self.diffs(&asked.writes, asked.diff.as_deref()));
        let fields = ToolCallUpdateFields::new()
            .title(title(&asked.tool, &asked.title))
            .kind(kind(&asked.tool))
            .content(content)
            .locations(self.places(asked.location.as_ref()));
        acp::ToolCallUpdate::new(call.unwrap_or(event.seq).to_string(), fields)
    }

    fn places(&self, location: Option<&Location>) -> Option<Vec<acp::ToolCallLocation>> {
        let path = self.files.spelled(&location?.path);
        Some(vec![acp::ToolCallLocation::new(path).line(location?.line)])
    }

    fn diffs(&self, writes: &[FsWrite], unified: Option<&str>) -> Vec<ToolCallContent> {
        let whole = self.versions(writes).filter(|it| !it.is_empty());
        whole.unwrap_or_else(|| Vec::from_iter(unified.map(|diff| block("diff", diff))))
    }

    /// Each file before and after, with keys masked. Nothing if one is not text, or all are too long.
    fn versions(&self, writes: &[FsWrite]) -> Option<Vec<ToolCallContent>> {
        let mut files = BTreeMap::new();
        for write in writes {
            let sides = files
                .entry(&write.path)
                .or_insert((&write.before, &write.after));
            sides.1 = &write.after;
        }
        let view = self.session.view();
        let store = view.get::<dyn Store>().ok()?;
        let mut room = DIFF_BYTES;
        let mut text = |hash: &Option<String>| {
            let Some(hash) = hash else { return Some(None) };
            let bytes = store.blob(hash).ok()??;
            room = room.checked_sub(bytes.len())?;
            let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
            let text = (!malformed && !text.contains('\0')).then(|| text.into_owned())?;
            Some(Some(mask_keys(&view, text)))
        };
        let changed = files.into_iter().filter(|(_, (old, new))| old != new);
        let diffs = changed.map(|(path, (old, new))| {
            let diff = acp::Diff::new(self.files.spelled(path), text(new)?.unwrap_or_default());
            Some(ToolCallContent::Diff(diff.old_text(text(old)?)))
        });
        diffs.collect()
    }
}

fn card(seq: Seq, tool: &str, about: &str) -> acp::ToolCall {
    let card = acp::ToolCall::new(seq.to_string(), title(tool, about));
    card.name(tool.to_owned()).kind(kind(tool))
}

fn title(tool: &str, about: &str) -> String {
    display::line(format!("{tool} {about}").trim()).into_owned()
}

fn change(seq: Seq, fields: ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(seq.to_string(), fields))
}

fn ended(failed: bool) -> ToolCallStatus {
    match failed {
        true => ToolCallStatus::Failed,
        false => ToolCallStatus::Completed,
    }
}

/// Clients render content as Markdown.
fn block(language: &str, text: &str) -> ToolCallContent {
    let text = display::prose(text.trim_end_matches('\n'));
    let fence = display::fence(&text);
    format!("{fence}{language}\n{text}\n{fence}").into()
}

/// Only chooses an icon.
fn kind(tool: &str) -> ToolKind {
    match tool {
        "read" | "skill" => ToolKind::Read,
        "edit" | "write" => ToolKind::Edit,
        "grep" | "glob" | "symbols" | "lsp" | "history" | "web_search" => ToolKind::Search,
        "bash" | "job" | "run_code" => ToolKind::Execute,
        "delete" => ToolKind::Delete,
        "move" => ToolKind::Move,
        "web_fetch" => ToolKind::Fetch,
        "todo" | "subagent" => ToolKind::Think,
        "submit_plan" => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

fn plan(tasks: &[Task]) -> SessionUpdate {
    let entry = |task: &Task| {
        let status = match task.status {
            TaskStatus::Pending => acp::PlanEntryStatus::Pending,
            TaskStatus::Active => acp::PlanEntryStatus::InProgress,
            TaskStatus::Done => acp::PlanEntryStatus::Completed,
        };
        acp::PlanEntry::new(task.text.clone(), acp::PlanEntryPriority::Medium, status)
    };
    SessionUpdate::Plan(acp::Plan::new(tasks.iter().map(entry).collect()))
}
