//! Which content of each file the model has seen, folded from the log so that it outlasts a restart.

use std::collections::HashMap;

use belay_kernel::Plugin;
use belay_protocol::{Body, Event, PluginRecord, Seq, SurfaceReplace};
use belay_seams::{CallContext, Draft, Fold, ToolError};
use serde::{Deserialize, Serialize};

use super::{FileTools, Target};

/// Enough hex digits to tell versions of one file apart. Every read logs them.
const DIGITS: usize = 16;

/// A call showed the model part of a file, or all of it.
#[derive(Serialize, Deserialize)]
struct Sight {
    path: String,
    hash: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<Part>,
}

/// The lines from `from` up to but not including `to`, of `total`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Part {
    pub from: u64,
    pub to: u64,
    pub total: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// A sight counts once its call has a result, as only then has the model got it.
    pending: HashMap<Seq, Sight>,
    files: HashMap<String, Version>,
}

#[derive(Serialize, Deserialize)]
struct Version {
    hash: String,
    /// The first line not seen yet, if there is one.
    unseen: Option<u64>,
    /// Parts that were read ahead of `unseen`.
    ahead: Vec<Part>,
    results: Results,
}

/// The results that the knowledge of a file rests on. An edit's builds on those before it.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Results {
    first: Seq,
    last: Seq,
    longest: usize,
}

impl Results {
    fn lost_to(&self, span: &SurfaceReplace) -> bool {
        let whole = |keep| self.longest <= keep as usize + span.text.len();
        self.first <= span.to && span.from <= self.last && !span.keep.is_some_and(whole)
    }
}

pub enum Knowledge {
    Whole,
    /// Up to but not including this line.
    UpTo(u64),
    Stale,
    None,
}

impl Fold for Seen {
    fn apply(&mut self, event: &Event) {
        match (&event.body, event.parent) {
            (Body::PluginRecord(record), Some(call)) if record.plugin == FileTools::ID => {
                let sight = Sight::deserialize(&record.value).ok();
                self.pending.extend(sight.map(|sight| (call, sight)));
            }
            (Body::ToolResult(result), Some(call)) => {
                if let (Some(sight), None) = (self.pending.remove(&call), &result.code) {
                    self.add(sight, event.seq, result.text.len());
                }
            }
            // A model that rewrote a file from a summary would drop whatever that left out.
            (Body::SurfaceReplace(span), _) => self.files.retain(|_, it| !it.results.lost_to(span)),
            _ => {}
        }
    }
}

impl Seen {
    fn add(&mut self, Sight { path, hash, part }: Sight, seq: Seq, length: usize) {
        let known = self.files.remove(&path);
        let results = Results {
            first: known.as_ref().map_or(seq, |it| it.results.first),
            last: seq,
            longest: known
                .as_ref()
                .map_or(0, |it| it.results.longest)
                .max(length),
        };
        let known = known.filter(|known| known.hash == hash);
        let (mut unseen, mut ahead) = known.map_or((Some(1), vec![]), |it| (it.unseen, it.ahead));
        match part {
            Some(part) => ahead.push(part),
            None => unseen = None,
        }
        ahead.sort_by_key(|part| part.from);
        ahead.retain(|part| match unseen {
            Some(line) if part.from > line => true,
            _ => {
                unseen = (unseen.map(|line| line.max(part.to))).filter(|&line| line <= part.total);
                false
            }
        });
        self.files.insert(
            path,
            Version {
                hash,
                unseen,
                ahead,
                results,
            },
        );
    }
}

pub fn record(cx: &CallContext, file: &Target, hash: &str, part: Option<Part>) {
    let (path, hash) = (file.name.clone(), hash.chars().take(DIGITS).collect());
    let record = PluginRecord {
        plugin: FileTools::ID.into(),
        value: serde_json::json!(Sight { path, hash, part }),
    };
    cx.session.stage(Draft::under(cx.seq, record));
}

/// How much the model has seen of a file that now holds `content`.
pub fn knowledge(cx: &CallContext, file: &Target, content: &[u8]) -> Result<Knowledge, ToolError> {
    let hash = belay_seams::hash(content);
    Ok(cx
        .session
        .fold(|seen: &Seen| match seen.files.get(&file.name) {
            Some(known) if !hash.starts_with(&known.hash) => Knowledge::Stale,
            Some(known) => known.unseen.map_or(Knowledge::Whole, Knowledge::UpTo),
            None => Knowledge::None,
        })?)
}
