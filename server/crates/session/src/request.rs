//! A request body as a function of the log, with a cache that makes each step pay only for what is new.

use belay_protocol::{Body, Image, RequestHeader, RequestStart, Seq};
use bytes::Bytes;

use crate::{Entry, Message, State};

/// The setting that holds a `seq`: messages up to it go without their images and native parts.
pub const PLAIN_UNTIL: &str = "request.plain_until";

/// What an encoder must know of a message besides its text.
#[derive(Default)]
pub struct Extras<'a> {
    pub images: Vec<&'a Image>,
    /// A server has refused its images or native parts.
    pub plain: bool,
    /// All that precedes it is as it was when it was written.
    pub same_prefix: bool,
}

impl<'a> Extras<'a> {
    fn of(entry: &'a Entry, changes @ [.., plain_until]: [Seq; 3]) -> Self {
        Self {
            images: entry.images(),
            plain: entry.event.seq <= plain_until,
            same_prefix: changes.iter().all(|changed| *changed < entry.event.seq),
        }
    }
}

/// When each of the things that rewrite a request's prefix last happened.
fn changes(state: &State) -> [Seq; 3] {
    let header = state.header.as_ref().map_or(0, |(seq, _)| *seq);
    [header, state.surface.epoch(), plain_until(state)]
}

pub fn plain_until(state: &State) -> Seq {
    let set = state.settings.get(PLAIN_UNTIL);
    set.and_then(|seq| seq.parse().ok()).unwrap_or(0)
}

impl Entry {
    pub fn images(&self) -> Vec<&Image> {
        match &self.event.body {
            Body::UserMessage(message) => message
                .attachments
                .iter()
                .flat_map(|it| &it.image)
                .collect(),
            Body::ToolResult(result) => result.images.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// Writes one dialect's request body front to back. Its output may depend on nothing but the
/// header that it was made for and the messages that it was given.
pub trait Encoder: Send {
    /// Changes whenever the same log would give other bytes.
    fn version(&self) -> u32;
    /// Everything before the first message.
    fn head(&mut self, out: &mut Vec<u8>);
    fn message(&mut self, message: Message<'_>, extras: Extras<'_>, out: &mut Vec<u8>);
    /// What ends the body if no more messages follow.
    fn tail(&self, out: &mut Vec<u8>);
}

/// A body in pieces that it shares with the cache, so that building it copies almost nothing.
#[derive(Clone)]
pub struct RequestBody {
    pub pieces: Vec<Bytes>,
    pub start: RequestStart,
}

impl RequestBody {
    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces.concat()
    }
}

/// A fresh cache gives the derivation from scratch.
#[derive(Default)]
pub struct RequestCache(Option<Encoded>);

struct Encoded {
    /// The [`changes`] that it was encoded after.
    key: [Seq; 3],
    encoder: Box<dyn Encoder>,
    messages: usize,
    sealed: Vec<Bytes>,
    open: Vec<u8>,
    hasher: blake3::Hasher,
}

/// The open piece is copied for each request, and sealed ones are not.
const PIECE: usize = 128 * 1024;

impl RequestCache {
    /// The body of the request that `state` stands for, or `None` before the first header.
    pub fn body<E>(
        &mut self,
        state: &State,
        encoder: impl FnOnce(&RequestHeader) -> Result<Box<dyn Encoder>, E>,
    ) -> Result<Option<RequestBody>, E> {
        let Some((_, header)) = &state.header else {
            return Ok(None);
        };
        let key = changes(state);
        let encoded = match self.0.take().filter(|encoded| encoded.key == key) {
            Some(encoded) => self.0.insert(encoded),
            None => self.0.insert(Encoded::new(key, encoder(header)?)),
        };
        for entry in &state.surface.entries()[encoded.messages..] {
            let extras = Extras::of(entry, key);
            encoded
                .encoder
                .message(entry.message(), extras, &mut encoded.open);
            encoded.messages += 1;
            if encoded.open.len() >= PIECE {
                encoded.hasher.update(&encoded.open);
                encoded.sealed.push(Bytes::copy_from_slice(&encoded.open));
                encoded.open.clear();
            }
        }
        Ok(Some(encoded.finish()))
    }
}

/// The body of a request that no later one extends, so nothing is cached.
pub(crate) fn encode_once(
    encoder: Box<dyn Encoder>,
    state: &State,
    entries: &[Entry],
    last: Message<'_>,
) -> RequestBody {
    let mut encoded = Encoded::new(changes(state), encoder);
    for entry in entries {
        let extras = Extras::of(entry, encoded.key);
        encoded
            .encoder
            .message(entry.message(), extras, &mut encoded.open);
    }
    encoded
        .encoder
        .message(last, Extras::default(), &mut encoded.open);
    encoded.finish()
}

impl Encoded {
    fn new(key: [Seq; 3], mut encoder: Box<dyn Encoder>) -> Self {
        let mut open = Vec::new();
        encoder.head(&mut open);
        Self {
            key,
            encoder,
            messages: 0,
            sealed: Vec::new(),
            open,
            hasher: blake3::Hasher::new(),
        }
    }

    fn finish(&self) -> RequestBody {
        let mut last = Vec::with_capacity(self.open.len() + 64);
        last.extend_from_slice(&self.open);
        self.encoder.tail(&mut last);
        let hash = self.hasher.clone().update(&last).finalize().to_hex()[..32].to_owned();
        let pieces: Vec<_> = self.sealed.iter().cloned().chain([last.into()]).collect();
        let bytes = pieces.iter().map(|piece| piece.len() as u64).sum();
        RequestBody {
            pieces,
            start: RequestStart {
                hash,
                bytes,
                encoder: self.encoder.version(),
            },
        }
    }
}
