//! A session's subagents: those at work, what its log says of them, and who hears of their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use belay_protocol::*;
use belay_seams::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::{REPORTS, Subagents};
use crate::events::notice;
use crate::text::counted;

/// The most bytes of a report that the model reads.
const MAX_REPORT: usize = 32 << 10;

#[derive(Clone, Default, Serialize, schemars::JsonSchema)]
pub struct Report {
    /// The subagent's last message. Empty while it works.
    pub report: String,
    pub session: Option<SessionId>,
    pub id: u64,
    /// What belay adds, such as the files that were changed.
    pub note: String,
    #[serde(skip)]
    pub card: Card,
}

impl Report {
    /// One with only belay's own words.
    pub fn noted(id: u64, note: String, summary: &str) -> Self {
        let card = Card {
            summary: summary.into(),
            ..Card::default()
        };
        Self {
            id,
            note,
            card,
            ..Self::default()
        }
    }
}

impl Render for Report {
    fn text(&self) -> String {
        let end = self.report.floor_char_boundary(MAX_REPORT);
        let cut = if end < self.report.len() {
            "\n[the rest of the report is left out]"
        } else {
            ""
        };
        let text = format!("{}{cut}\n\n{}", &self.report[..end], self.note);
        text.trim().into()
    }

    fn card(&self) -> Card {
        self.card.clone()
    }
}

pub type Ending = Result<Report, ToolError>;

pub struct Child {
    pub start: SubagentStart,
    /// Its number and the start of its task. Safe to print anywhere.
    pub name: String,
    pub cancel: CancellationToken,
    pub steers: mpsc::UnboundedSender<String>,
    /// Its latest line of progress.
    pub doing: Mutex<String>,
    /// How it ended, and the message in the inbox that says so.
    pub end: watch::Sender<Option<(Ending, Option<Seq>)>>,
}

impl Child {
    pub fn runs(&self) -> bool {
        self.end.borrow().is_none()
    }

    pub async fn ended(&self) -> (Ending, Option<Seq>) {
        let mut end = self.end.subscribe();
        let end = end.wait_for(Option::is_some).await.ok();
        end.and_then(|it| it.clone())
            .expect("the child keeps the sender")
    }

    pub fn steer(&self, text: &str) -> Result<(), String> {
        let sent = self.runs() && self.steers.send(text.into()).is_ok();
        let refusal = || format!("The message came too late: {} has ended.", self.name);
        sent.then_some(()).ok_or_else(refusal)
    }

    pub fn finish(&self, cx: &CallContext, ending: Ending) {
        let (session, id) = (&cx.session, self.start.id);
        let text = ending
            .as_ref()
            .map_or_else(|it| it.message.clone(), Render::text);
        let failed = ending.is_err();
        let news = self.start.background.then(|| {
            let how = if failed { "has stopped" } else { "is done" };
            let said = format!("S{} {how}.", &self.name[1..]);
            // A turn waits for its subagents, so an idle session was stopped, and is not woken.
            let kind = session.state(|it| it.turn.map_or(InboxKind::Inject, |_| InboxKind::Steer));
            let news = tell(session, kind, format!("{said}\n{text}"));
            session.stage(notice::<Subagents>(said));
            news
        });
        _ = session.append(Draft::under(cx.seq, SubagentEnd { id, text, failed }));
        self.end.send_replace(Some((ending, news)));
        if !self.start.background {
            session.local::<Family>().children.lock().remove(&id);
        }
    }
}

pub fn tell(session: &Session, kind: InboxKind, text: String) -> Seq {
    let message = UserMessage {
        text,
        attachments: Vec::new(),
        source: Some(REPORTS.into()),
    };
    session.stage(InboxAdd { kind, message })
}

/// Those at work, and those that worked in the background.
#[derive(Default)]
pub struct Family {
    pub children: Mutex<BTreeMap<u64, Arc<Child>>>,
}

impl Family {
    pub fn get(&self, id: u64) -> Option<Arc<Child>> {
        self.children.lock().get(&id).cloned()
    }

    pub fn running(&self) -> Vec<Arc<Child>> {
        let children = self.children.lock();
        children.values().filter(|it| it.runs()).cloned().collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Logged {
    pub last_id: u64,
    /// The running step's latest `request/start`.
    pub request: Option<Seq>,
    /// Those whose end the model has not been given, by their `tool/call`.
    pub untold: BTreeMap<Seq, (SubagentStart, Option<SubagentEnd>)>,
}

impl Fold for Logged {
    fn apply(&mut self, event: &Event) {
        let call = event.parent.unwrap_or_default();
        let background = self.untold.get(&call).is_some_and(|it| it.0.background);
        match &event.body {
            Body::RequestStart(_) => self.request = Some(event.seq),
            Body::StepEnd(_) => self.request = None,
            // They stay with the session that started them.
            Body::SessionFork(_) => self.untold.clear(),
            Body::SubagentStart(start) => {
                self.last_id = self.last_id.max(start.id);
                self.untold.insert(call, (start.clone(), None));
            }
            Body::SubagentEnd(_) if background => _ = self.untold.remove(&call),
            Body::SubagentEnd(end) => {
                self.untold
                    .entry(call)
                    .and_modify(|it| it.1 = Some(end.clone()));
            }
            Body::ToolResult(_) if !background => _ = self.untold.remove(&call),
            Body::TurnEnd(_) => self.untold.retain(|_, it| it.1.is_none()),
            _ => {}
        }
    }
}

/// Keeps a turn open while subagents work in the background, until one reports or the user speaks.
pub struct Waiting;

#[async_trait]
impl TurnStopping for Waiting {
    async fn go_on(&self, step: &StepContext) -> Option<String> {
        let (session, family) = (&step.session, step.session.local::<Family>());
        let waits = || !family.running().is_empty() && !session.state(|state| state.wants_turn());
        if !waits() {
            return None;
        }
        let (_, mut events) = session.subscribe();
        let count = counted(family.running().len(), "subagent", "subagents");
        session
            .append(notice::<Subagents>(format!("Waiting for {count}.")))
            .ok()?;
        while waits() {
            step.cancel.run_until_cancelled(events.recv()).await??;
        }
        None
    }
}
