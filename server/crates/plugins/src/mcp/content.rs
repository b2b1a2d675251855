//! The protocol's content blocks and resources, as text and images.

use std::sync::Arc;

use base64::prelude::*;
use belay_kernel::View;
use belay_protocol::Image;
use belay_seams::*;
use serde_json::{Value, json};

use super::catalog::{list, text};
use super::server::Server;

const MAX_IMAGES: usize = 8;

#[derive(Default)]
pub struct Content {
    pub parts: Vec<String>,
    pub images: Vec<Image>,
}

impl Content {
    pub fn add(&mut self, view: &View, server: &str, block: &Value) {
        match text(&block["type"]) {
            "text" => self.parts.push(text(&block["text"]).into()),
            "resource" => {
                let uri = text(&block["resource"]["uri"]);
                self.parts.push(format!("[resource @{server}:{uri}]"));
                self.add_resource(view, &block["resource"]);
            }
            "resource_link" => self.parts.push(format!("[link {}]", link(server, block))),
            _ => self.add_bytes(view, &block["data"], &block["mimeType"]),
        }
    }

    fn add_resource(&mut self, view: &View, resource: &Value) {
        match resource["text"].as_str() {
            Some(text) => self.parts.push(text.into()),
            None => self.add_bytes(view, &resource["blob"], &resource["mimeType"]),
        }
    }

    /// What the model cannot be shown is named.
    fn add_bytes(&mut self, view: &View, base64: &Value, kind: &Value) {
        let kind = kind.as_str().unwrap_or("content");
        let stored = match BASE64_STANDARD.decode(text(base64)) {
            Err(_) => Err("it is not valid base64".into()),
            Ok(bytes) if kind.starts_with("text/") => {
                return self.parts.push(String::from_utf8_lossy(&bytes).into());
            }
            Ok(_) if self.images.len() == MAX_IMAGES => Err("there are too many images".into()),
            Ok(bytes) => store_image(view, &bytes),
        };
        self.parts.push(match stored {
            Ok(Some(image)) => {
                self.images.push(image);
                format!("[{kind}]")
            }
            Ok(None) => format!("[{kind} left out: it is neither text nor an image]"),
            Err(why) => format!("[{kind} left out: {why}]"),
        });
    }
}

/// The mention of a resource or a template, and what it is.
pub fn link(server: &str, resource: &Value) -> String {
    let uri = resource["uri"]
        .as_str()
        .unwrap_or(text(&resource["uriTemplate"]));
    let about = resource["description"]
        .as_str()
        .unwrap_or(text(&resource["name"]));
    let about = belay_session::display::shorten(about, 200);
    format!("{} {about}", mention(&format!("{server}:{uri}"), None))
}

pub struct Reader(pub Arc<Server>);

#[async_trait]
impl Resources for Reader {
    async fn read(&self, session: &Session, uri: &str) -> Result<(String, Option<Image>), String> {
        self.0.start(&session.view(), Some(session));
        let read = self.0.ask("resources/read", json!({"uri": uri})).await?;
        let mut content = Content::default();
        for resource in list(&read["contents"]) {
            content.add_resource(&session.view(), resource);
        }
        Ok((
            self.0.mask(content.parts.join("\n")),
            content.images.into_iter().next(),
        ))
    }
}
