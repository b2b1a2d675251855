//! Files that a message names: `@path`, `@path:10-20`, `@"a path with spaces"`, `@server:uri`, or an
//! attachment without text. They are read as the message is sent, so the log holds what the model sees.

use std::collections::HashSet;
use std::path::Path;

use async_trait::async_trait;
use belay_protocol::{Attachment, FoundFile, Image, Notice, UserMessage};

use crate::*;

seam!(dyn FileFinder => "file-finder", dyn Resources => "resources");

/// More `@` words than this are pasted text, and not worth a look at the disk each.
const MAX_MENTIONS: usize = 100;
const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
/// What an image takes of a message's room.
const IMAGE_SHARE: usize = MAX_MESSAGE_BYTES / 6;
const NO_ROOM: &str = "the message has no room for more files";

/// Completes `@`.
#[async_trait]
pub trait FileFinder: Send + Sync {
    /// The workspace's files that match `query` best, best first.
    async fn find(&self, query: &str) -> FsResult<Vec<FoundFile>>;
}

/// Registered under the `NAME` of `@NAME:URI`.
#[async_trait]
pub trait Resources: Send + Sync {
    /// Its text, with keys masked, and its image. It bounds its own wait.
    async fn read(&self, session: &Session, uri: &str) -> Result<(String, Option<Image>), String>;
}

/// The text that mentions a path, or some lines of it.
pub fn mention(path: &str, lines: Option<(u32, u32)>) -> String {
    let lines = match lines {
        Some((start, end)) if start < end => format!(":{start}-{end}"),
        Some((start, _)) => format!(":{start}"),
        None => String::new(),
    };
    let plain = format!("@{path}{lines}");
    let reads_back = mentions(&plain)
        .next()
        .is_some_and(|read| read.path.as_deref() == Some(path));
    match reads_back {
        true => plain,
        false => format!("@\"{path}\"{lines}"),
    }
}

/// An `@` within a word, as in an address, is no mention.
fn mentions(text: &str) -> impl Iterator<Item = Attachment> {
    let starts_word = |at: usize| {
        let before = text[..at].chars().next_back();
        before.is_none_or(|c| c.is_whitespace() || c == '(')
    };
    let starts = text
        .match_indices('@')
        .filter(move |(at, _)| starts_word(*at));
    starts.take(MAX_MENTIONS).filter_map(|(at, _)| {
        let rest = text[at + 1..].lines().next()?;
        let (path, lines) = match rest.strip_prefix('"') {
            Some(quoted) => {
                let (path, rest) = quoted.split_once('"')?;
                (path, word(rest).strip_prefix(':').and_then(line_range))
            }
            None => match word(rest)
                .rsplit_once(':')
                .map(|(path, lines)| (path, line_range(lines)))
            {
                Some((path, Some(lines))) => (path, Some(lines)),
                _ => (word(rest), None),
            },
        };
        (!path.is_empty()).then(|| Attachment {
            path: Some(path.into()),
            start_line: lines.map(|lines| lines.0),
            end_line: lines.map(|lines| lines.1),
            ..Attachment::default()
        })
    })
}

/// The first word, without the punctuation of the sentence around it.
fn word(text: &str) -> &str {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])
}

fn line_range(text: &str) -> Option<(u32, u32)> {
    let (start, end) = text.split_once('-').unwrap_or((text, text));
    Some((start.parse().ok()?, end.parse().ok()?))
}

/// Gives mentions and attachments their text. A file that cannot be attached costs a notice, and
/// never the message; a mention that names no file is just a word.
pub async fn attach(session: &Session, mut message: UserMessage) -> AgentResult<UserMessage> {
    let given = std::mem::take(&mut message.attachments);
    let given = given.into_iter().map(|attachment| (attachment, true));
    let mentioned = mentions(&message.text).map(|attachment| (attachment, false));
    let (mut seen, mut room) = (HashSet::new(), MAX_MESSAGE_BYTES);
    for (mut attachment, given) in Vec::from_iter(given.chain(mentioned)) {
        let place = (
            attachment.path.clone(),
            attachment.start_line,
            attachment.end_line,
        );
        // A hash from outside could name any file version in the store.
        attachment.image = None;
        let repeated = !seen.insert(place);
        if let (Some(path), None) = (attachment.path.clone(), &attachment.text) {
            if repeated {
                continue;
            }
            let trouble = match fill(session, &path, &mut attachment, &mut room).await {
                Ok(None) => None,
                Ok(Some(line)) => Some(format!(
                    "{path} is long, so it is attached up to line {line}."
                )),
                Err(FsError::NotFound(_)) if !given => None,
                Err(error) => Some(format!("{path} is not attached: {error}")),
            };
            if let Some(text) = trouble {
                let plugin = "mentions".into();
                session.append(Notice { plugin, text })?;
            }
        }
        if given || attachment.text.is_some() || attachment.image.is_some() {
            message.attachments.push(attachment);
        }
    }
    Ok(message)
}

/// Returns the last line that it took, if a limit kept out the rest.
async fn fill(
    session: &Session,
    path: &str,
    attachment: &mut Attachment,
    room: &mut usize,
) -> FsResult<Option<u32>> {
    let refuse = |why: &str| Err(FsError::Failed(why.into()));
    let view = session.view();
    if let Some((name, uri)) = path.split_once(':')
        && let Some(source) = view.named::<dyn Resources>(name)
    {
        return fill_from(&*source, session, uri, attachment, room).await;
    }
    let Ok(fs) = view.get::<dyn FileSystem>() else {
        return Err(FsError::NotFound(path.into()));
    };
    let path = fs.resolve(Path::new(path)).await?;
    let secret = view.get::<dyn SecretPaths>();
    if secret.is_ok_and(|secret| forbids(&secret.paths(session), &path)) {
        return refuse("it is in a place that holds credentials");
    }
    if let Some(image) = keep_image(&view, &path).await? {
        let Some(left) = room.checked_sub(IMAGE_SHARE) else {
            return refuse(NO_ROOM);
        };
        (*room, attachment.image) = (left, Some(image));
        return Ok(None);
    }
    let first = attachment.start_line.unwrap_or(1).max(1);
    let wanted = (attachment.end_line.or(attachment.start_line))
        .map_or(u64::MAX, |last| u64::from(last.saturating_sub(first)) + 1);
    let range = LineRange {
        first: first.into(),
        max_lines: wanted,
        max_bytes: MAX_FILE_BYTES.min(*room),
        max_line_bytes: MAX_FILE_BYTES,
    };
    let lines = fs.read_lines(&path, range).await?;
    if lines.count == 0 && first > 1 {
        return refuse(&format!("it ends before line {first}"));
    }
    let Some(left) = room.checked_sub(lines.text.len()) else {
        return refuse(NO_ROOM);
    };
    let last = (first - 1).saturating_add(lines.count as u32);
    let cut = lines.more && lines.count < wanted;
    if cut || wanted != u64::MAX {
        (attachment.start_line, attachment.end_line) = (Some(first), Some(last.max(first)));
    }
    (*room, attachment.text) = (left, Some(lines.text));
    Ok(cut.then_some(last))
}

async fn fill_from(
    source: &dyn Resources,
    session: &Session,
    uri: &str,
    attachment: &mut Attachment,
    room: &mut usize,
) -> FsResult<Option<u32>> {
    // What looked like a range of lines is the end of the address.
    let end = match (attachment.start_line.take(), attachment.end_line.take()) {
        (Some(start), Some(end)) if start != end => format!(":{start}-{end}"),
        (Some(start), _) => format!(":{start}"),
        _ => String::new(),
    };
    attachment.path.iter_mut().for_each(|path| *path += &end);
    let read = source.read(session, &format!("{uri}{end}")).await;
    let (mut text, image) = read.map_err(FsError::Failed)?;
    let left = room.checked_sub(if image.is_some() { IMAGE_SHARE } else { 0 });
    let Some(left) = left.filter(|left| *left > 0) else {
        return Err(FsError::Failed(NO_ROOM.into()));
    };
    let kept = text.floor_char_boundary(MAX_FILE_BYTES.min(left));
    let last = (kept < text.len()).then(|| text[..kept].lines().count() as u32);
    text.truncate(kept);
    (attachment.start_line, attachment.end_line) = (last.and(Some(1)), last);
    (*room, attachment.text, attachment.image) = (left - kept, Some(text), image);
    Ok(last)
}

#[test]
fn mentions_are_read_as_people_write_them() {
    for (text, expected) in [
        (
            "see @a.rs, (@b/c.rs:3).",
            vec![("a.rs", None), ("b/c.rs", Some((3, 3)))],
        ),
        (
            "@\"a b.rs\":2-4\r\n@é",
            vec![("a b.rs", Some((2, 4))), ("é", None)],
        ),
        ("me@example.org @ @\"open\nx\"", vec![]),
    ] {
        let found = Vec::from_iter(mentions(text));
        let found = found
            .iter()
            .map(|a| (a.path.as_deref().unwrap(), a.start_line.zip(a.end_line)));
        assert_eq!(Vec::from_iter(found), expected, "{text}");
    }
    for path in ["a.rs", "a b.rs", "a:1", "app/(shop)", "dots.", "@scope/x"] {
        for lines in [None, Some((2, 2)), Some((2, 9))] {
            let read = mentions(&mention(path, lines)).next().unwrap();
            assert_eq!(read.start_line.zip(read.end_line), lines);
            assert_eq!(read.path.unwrap(), path);
        }
    }
}
