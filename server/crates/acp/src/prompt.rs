//! A prompt's blocks as one message.

use acp::{ContentBlock, EmbeddedResourceResource};
use agent_client_protocol::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use belay_protocol::{Attachment, UserMessage};
use belay_seams::lsp_wire::uri;
use belay_seams::{Session, Workspace, store_image};

use crate::{acp, failed, invalid};

/// The message, and its images, which are in the store by now.
pub fn message(
    session: &Session,
    blocks: Vec<ContentBlock>,
) -> Result<(UserMessage, Vec<Attachment>)> {
    let workspace = session.view().get::<Workspace>().map_err(failed)?;
    let (mut message, mut images) = (UserMessage::default(), Vec::new());
    for block in blocks {
        let (address, text) = match block {
            ContentBlock::Text(block) => {
                message.text.push_str(&block.text);
                continue;
            }
            ContentBlock::Image(block) => {
                let name = format!("image {}", images.len() + 1);
                images.push(image(session, name, &block.data)?);
                continue;
            }
            ContentBlock::ResourceLink(link) => (link.uri, None),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(it) => (it.uri, Some(it.text)),
                EmbeddedResourceResource::BlobResourceContents(it) => {
                    images.push(image(session, it.uri, &it.blob)?);
                    continue;
                }
                _ => return Err(invalid("belay cannot read this kind of resource")),
            },
            _ => return Err(invalid("belay takes text, images and files, but no audio")),
        };
        let file = uri::to_resolved(&address).map(|path| workspace.display(&path));
        let lines = file.as_ref().and_then(|_| lines(&address));
        let attached = file.is_some() || text.is_some();
        let name = file.unwrap_or(address);
        // The name keeps the place in the sentence that the user gave it.
        if message.text.ends_with(|c: char| !c.is_whitespace()) {
            message.text.push(' ');
        }
        message.text.push_str(&format!("`{name}`"));
        message.attachments.extend(attached.then(|| Attachment {
            path: Some(name),
            start_line: lines.map(|lines| lines.0),
            end_line: lines.map(|lines| lines.1),
            text,
            image: None,
        }));
    }
    Ok((message, images))
}

/// A selection is marked `#L3:9`, `#L3-9` or `#L3-L9`.
fn lines(address: &str) -> Option<(u32, u32)> {
    let range = address.rsplit_once("#L")?.1;
    let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
    Some((
        first.parse().ok()?,
        last.trim_start_matches('L').parse().ok()?,
    ))
}

fn image(session: &Session, name: String, data: &str) -> Result<Attachment> {
    let refuse = |why: String| invalid(format!("cannot attach {name}: {why}"));
    let bytes = BASE64_STANDARD.decode(data);
    let bytes = bytes.map_err(|why| refuse(format!("it is not base64: {why}")))?;
    let image = store_image(&session.view(), &bytes).map_err(refuse)?;
    let image = image.ok_or_else(|| refuse("it is no PNG, JPEG, GIF or WebP image".into()))?;
    Ok(Attachment {
        path: Some(name),
        image: Some(image),
        ..Attachment::default()
    })
}
