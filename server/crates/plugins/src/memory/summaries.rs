//! The memory seam: the model's summary, behind the user's own messages word for word, so that no
//! instruction depends on how well the model summarises.

use std::collections::VecDeque;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::*;
use belay_seams::*;
use belay_session::{clip, transcript, user_text};
use serde::{Deserialize, Serialize};

use super::cut;
use crate::events::notice;

const ASK: &str = include_str!("summary.md");
const GAP: &str = " […] ";
/// The bounds of each of a summary's two parts, in bytes.
const SMALLEST: u64 = 300;
const LARGEST: u64 = 32 << 10;
const ATTEMPTS: u32 = 10;

pub struct Summaries;

impl Plugin for Summaries {
    const ID: &str = "summaries";
    const PROVIDES: &[&str] = seams![dyn Memory];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Memory>(Arc::new(Self));
        cx.add(Self::ID, FoldSpec::of::<Said>());
        Ok(())
    }
}

/// What the user typed: the first message, and as many of the latest as a summary can hold.
#[derive(Default, Serialize, Deserialize)]
struct Said {
    messages: VecDeque<(Seq, String)>,
    bytes: usize,
}

impl Fold for Said {
    fn apply(&mut self, event: &Event) {
        let Body::UserMessage(message @ UserMessage { source: None, .. }) = &event.body else {
            return;
        };
        let mut message = message.clone();
        message.attachments.iter_mut().for_each(|it| it.text = None);
        let text = clip(&user_text(&message), LARGEST as usize / 2, GAP).into_owned();
        self.bytes += text.len();
        self.messages.push_back((event.seq, text));
        while self.bytes > 2 * LARGEST as usize
            && let Some((_, gone)) = self.messages.remove(1)
        {
            self.bytes -= gone.len();
        }
    }
}

impl Said {
    /// The first message up to `to` and the latest ones, in about `budget` bytes.
    fn quote(&self, to: Seq, budget: usize) -> String {
        let said = self.messages.iter().filter(|(seq, _)| *seq <= to);
        let mut quotes =
            said.map(|(_, text)| format!("<user>{}</user>\n", clip(text, budget / 2, GAP)));
        let first = quotes.next().unwrap_or_default();
        let mut used = first.len();
        let fitting = quotes.rev().filter(|quote| {
            let fits = used + quote.len() <= budget + 64;
            used += if fits { quote.len() } else { 0 };
            fits
        });
        let latest: Vec<_> = fitting.collect();
        [first]
            .into_iter()
            .chain(latest.into_iter().rev())
            .collect()
    }
}

#[async_trait]
impl Memory for Summaries {
    async fn summarise(
        &self,
        cx: &StepContext,
        recall: Recall<'_>,
    ) -> AgentResult<Option<(Seq, String)>> {
        cx.session.stage(notice::<Self>("Summarising…"));
        let budget = (recall.room / 6).clamp(SMALLEST, LARGEST) as usize;
        let Some((answer, notes)) = ask(cx, &recall, budget).await? else {
            return Ok(None);
        };
        let notes = match notes {
            Some(notes) => format!("Your notes:\n{}", clip(notes.trim(), budget, GAP)),
            None => {
                let warning =
                    "The model gave no summary, so it gets excerpts of the earlier messages.";
                cx.session.stage(notice::<Self>(warning));
                let excerpts = |state: &belay_session::State| {
                    transcript(state.surface.through(recall.to), budget)
                };
                format!("Excerpts:\n{}", cx.session.state(excerpts))
            }
        };
        let said = cx
            .session
            .fold(|said: &Said| said.quote(recall.to, budget))?;
        let summary = match said.is_empty() {
            true => notes,
            false => format!("What the user wrote, oldest first:\n{said}\n{notes}"),
        };
        Ok(Some((answer, summary)))
    }
}

/// The last answer, with its text if that is a summary. `None` after a cancel.
///
/// The first attempt extends the steps' requests, for their cache. If that is too long, or the
/// model goes on with its task, the next has the messages as plain text and no tools.
async fn ask(
    cx: &StepContext,
    recall: &Recall<'_>,
    budget: usize,
) -> AgentResult<Option<(Seq, Option<String>)>> {
    let &Recall {
        route,
        to,
        room,
        focus,
    } = recall;
    let mut text = format!(
        "{} Keep it under {} words.",
        ASK.trim_end(),
        (budget / 8).min(1500)
    );
    if !focus.is_empty() {
        text += &format!("\n\nThe user adds: {focus}");
    }
    let size = cx
        .session
        .state(|state| cut::size(state.surface.through(to)));
    let plain = |bytes| SideContext::Transcript { to, bytes };
    let mut context = match size <= room + room / 8 {
        true => SideContext::Prefix { to },
        false => plain(room),
    };
    let mut failures = 0;
    loop {
        let (seq, answer) = side_request(cx, "summary", route, context, &text).await?;
        let error = match answer {
            _ if cx.cancel.is_cancelled() => return Ok(None),
            Ok(answer) if answer.calls == 0 && !answer.text.trim().is_empty() => {
                return Ok(Some((seq, Some(answer.text))));
            }
            Ok(_) if context == (SideContext::Prefix { to }) => {
                context = plain(room);
                continue;
            }
            Ok(_) => return Ok(Some((seq, None))),
            Err(error) => error,
        };
        failures += 1;
        if error.kind == FailureKind::Overflow {
            let sent = match context {
                SideContext::Transcript { bytes, .. } => bytes.min(size),
                _ => size,
            };
            if sent / 2 < SMALLEST || failures >= ATTEMPTS {
                return Ok(Some((seq, None)));
            }
            context = plain(sent / 2);
            continue;
        }
        let wait = retry_after(cx, seq, &error, failures).await?;
        let Some(wait) = wait.filter(|_| failures < ATTEMPTS) else {
            return Err(AgentError::Invalid(format!(
                "no summary was made, and nothing is lost: {error}"
            )));
        };
        if cx
            .cancel
            .run_until_cancelled(tokio::time::sleep(wait))
            .await
            .is_none()
        {
            return Ok(None);
        }
    }
}
