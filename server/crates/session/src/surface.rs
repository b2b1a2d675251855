//! The surface: the part of the log that the model sees.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use belay_protocol::{AssistantMessage, Body, Event, Seq, SurfaceReplace, ToolResult, UserMessage};
use serde::{Deserialize, Serialize};

pub enum Message<'a> {
    User(Cow<'a, str>),
    Assistant(&'a AssistantMessage),
    Result(&'a ToolResult),
}

#[derive(Clone)]
pub struct Entry {
    /// Where the entry stands: its event's `seq`, or for a summary the start of what it replaced.
    pub at: Seq,
    pub event: Arc<Event>,
}

impl Entry {
    pub fn message(&self) -> Message<'_> {
        match &self.event.body {
            Body::UserMessage(message) => Message::User(user_text(message)),
            Body::SurfaceReplace(summary) => Message::User(summary.text.as_str().into()),
            Body::AssistantMessage(message) => Message::Assistant(message),
            Body::ToolResult(result) => Message::Result(result),
            other => unreachable!("{} is never put on the surface", other.kind()),
        }
    }

    /// In the bytes that [`Scale`](crate::Scale) turns into tokens.
    pub fn size(&self) -> u64 {
        // An image costs about 1,500 tokens.
        crate::tokens::message_size(&self.message()) + 6000 * self.images().len() as u64
    }

    /// By how much a `surface/replace` with this `keep` and text would shrink the entry.
    pub fn saving(&self, keep: u64, gap: &str) -> u64 {
        match &self.event.body {
            Body::ToolResult(result) => {
                (result.text.len() as u64).saturating_sub(keep + gap.len() as u64)
            }
            _ => 0,
        }
    }

    /// Whether the entry belongs to the exchange before it, so that no cut may fall in front of it.
    pub fn is_result(&self) -> bool {
        matches!(self.event.body, Body::ToolResult(_))
    }
}

#[derive(Clone, Default)]
pub struct Surface {
    entries: Vec<Entry>,
    call_ids: HashSet<String>,
    /// Changes whenever the surface does anything but grow at its end.
    epoch: Seq,
    size: u64,
    /// The `surface/replace` events that have shortened each result.
    cuts: BTreeMap<Seq, Vec<Seq>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SurfaceOutline {
    /// How far each entry stands after the one before it, and its event after that place. Unlike
    /// the `seq`s, these repeat, and compress to almost nothing.
    gaps: Vec<(Seq, Seq)>,
    epoch: Seq,
    cuts: BTreeMap<Seq, Vec<Seq>>,
}

impl SurfaceOutline {
    /// Each entry's place and event.
    fn places(&self) -> impl Iterator<Item = (Seq, Seq)> {
        self.gaps.iter().scan(0, |at, (gap, later)| {
            *at += gap;
            Some((*at, *at + later))
        })
    }

    pub fn needs(&self) -> impl Iterator<Item = Seq> {
        let cuts = self.cuts.values().flatten().copied();
        self.places().map(|(_, seq)| seq).chain(cuts)
    }

    pub fn fill(&self, events: &HashMap<Seq, Arc<Event>>) -> Option<Surface> {
        let mut surface = Surface::default();
        for (index, (at, seq)) in self.places().enumerate() {
            surface.add(at, events.get(&seq)?);
            for cut in self.cuts.get(&seq).into_iter().flatten() {
                let Body::SurfaceReplace(span) = &events.get(cut)?.body else {
                    return None;
                };
                surface.shorten(index..index + 1, span.keep?, &span.text, *cut);
            }
        }
        surface.epoch = self.epoch;
        Some(surface)
    }
}

impl Surface {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn epoch(&self) -> Seq {
        self.epoch
    }

    /// The sum of the entries' sizes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The entries that stand at or before `seq`.
    pub fn through(&self, seq: Seq) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.at <= seq)]
    }

    pub fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// Whether the model has yet to answer the last message.
    pub fn awaits_answer(&self) -> bool {
        self.entries
            .last()
            .is_some_and(|last| !matches!(last.event.body, Body::AssistantMessage(_)))
    }

    pub(crate) fn outline(&self) -> SurfaceOutline {
        let mut before = 0;
        let gap = |it: &Entry| {
            (
                it.at - std::mem::replace(&mut before, it.at),
                it.event.seq - it.at,
            )
        };
        SurfaceOutline {
            gaps: self.entries.iter().map(gap).collect(),
            epoch: self.epoch,
            cuts: self.cuts.clone(),
        }
    }

    pub(crate) fn push(&mut self, event: &Arc<Event>) {
        // Providers refuse a blank message, and then every request after it.
        if !matches!(&event.body, Body::AssistantMessage(it) if it.calls.is_empty() && it.text.trim().is_empty())
        {
            self.add(event.seq, event);
        }
    }

    fn add(&mut self, at: Seq, event: &Arc<Event>) {
        if let Body::AssistantMessage(message) = &event.body {
            self.call_ids
                .extend(message.calls.iter().map(|call| call.id.clone()));
        }
        let entry = Entry {
            at,
            event: event.clone(),
        };
        self.size += entry.size();
        self.entries.push(entry);
    }

    /// The span shrinks to whole exchanges, so that no call loses its result or result its call.
    /// With `calls_open`, the last exchange is not whole yet.
    pub(crate) fn replace(&mut self, event: &Arc<Event>, span: &SurfaceReplace, calls_open: bool) {
        let mut start = self.entries.partition_point(|entry| entry.at < span.from);
        let mut end = self.entries.partition_point(|entry| entry.at <= span.to);
        if let Some(keep) = span.keep {
            return self.shorten(start..end.max(start), keep, &span.text, event.seq);
        }
        let splits = |at: usize| self.entries.get(at).map_or(calls_open, Entry::is_result);
        while start < end && splits(start) {
            start += 1;
        }
        while start < end && splits(end) {
            end -= 1;
        }
        if start >= end {
            return;
        }
        let summary = Entry {
            at: self.entries[start].at,
            event: event.clone(),
        };
        self.size += summary.size();
        for gone in self.entries.splice(start..end, [summary]) {
            self.size -= gone.size();
            self.cuts.remove(&gone.event.seq);
            if let Body::ToolResult(result) = &gone.event.body {
                self.call_ids.remove(&result.call_id);
            }
        }
        self.epoch = event.seq;
    }

    /// The entry gets an event of its own, so that the long one leaves memory.
    fn shorten(&mut self, span: std::ops::Range<usize>, keep: u64, gap: &str, seq: Seq) {
        for entry in &mut self.entries[span] {
            if let Body::ToolResult(result) = &entry.event.body
                && let Cow::Owned(text) = crate::clip(&result.text, keep as usize, gap)
            {
                let mut short = belay_protocol::ToolResult {
                    text,
                    ..crate::failure(&result.call_id, "", "")
                };
                short.images = result.images.clone();
                short.code = result.code.clone();
                short.card.failed = result.card.failed;
                self.size -= entry.size();
                entry.event = Arc::new(Event {
                    body: short.into(),
                    ..*entry.event
                });
                self.size += entry.size();
                self.epoch = seq;
                self.cuts.entry(entry.event.seq).or_default().push(seq);
            }
        }
    }
}

/// A message with its attachments, as the model reads it.
pub fn user_text(message: &UserMessage) -> Cow<'_, str> {
    let mut text = Cow::from(&message.text);
    for attachment in &message.attachments {
        let text = text.to_mut();
        let _ = write!(
            text,
            "\n\nAttached: {}",
            attachment.path.as_deref().unwrap_or("text")
        );
        if let Some(start) = attachment.start_line {
            let _ = write!(
                text,
                ", lines {start}-{}",
                attachment.end_line.unwrap_or(start)
            );
        }
        if let Some(content) = &attachment.text {
            let fence = crate::display::fence(content);
            let _ = write!(
                text,
                "\n{fence}\n{}\n{fence}",
                content.trim_end_matches('\n')
            );
        }
    }
    text
}
