//! What every encoder does to make any history, from any model, a valid request.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_protocol::{AssistantMessage, Call, Feature, Native, Part, RequestHeader, ToolSpec};
use belay_seams::{Store, hash};
use belay_session::Extras;
use serde::Serialize;
use serde_json::{Value, json};

/// Whom a request is for.
pub struct Target {
    pub header: RequestHeader,
    pub store: Arc<dyn Store>,
}

/// A user's message or a tool's result. The text is never blank.
pub struct Content<'a> {
    pub text: Cow<'a, str>,
    pub images: Vec<Picture<'a>>,
}

pub struct Picture<'a> {
    pub media_type: &'a str,
    pub base64: String,
}

impl Picture<'_> {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// A part of an assistant message, with the provider's data or null.
pub enum Piece<'a> {
    Reasoning(&'a Value),
    Text(&'a str, &'a Value),
    Call(&'a Call, &'a Value),
}

impl Target {
    pub fn has(&self, feature: Feature) -> bool {
        self.header.route.features.contains(&feature)
    }

    /// The model, `defaults` and then the route's parameters, with `max_tokens` under the name `limit`.
    pub fn body(&self, defaults: Value, limit: &str) -> Value {
        let route = &self.header.route;
        let mut body = json!({ "model": route.model, "stream": true });
        for (key, value) in defaults
            .as_object()
            .into_iter()
            .flatten()
            .chain(&route.params)
        {
            match key.as_str() {
                "messages" | "input" => {}
                "max_tokens" => body[limit] = value.clone(),
                key => body[key] = value.clone(),
            }
        }
        body
    }

    pub fn add_tools(&self, body: &mut Value, wire: impl Fn(&ToolSpec, Value) -> Value) {
        let tools = &self.header.tools;
        if !tools.is_empty() {
            body["tools"] = tools
                .iter()
                .map(|tool| wire(tool, schema(&tool.parameters)))
                .collect();
        }
    }

    /// An image that cannot go along leaves a line of text.
    pub fn content<'a>(&self, text: &'a str, extras: &Extras<'a>) -> Content<'a> {
        let mut content = Content {
            text: if text.trim().is_empty() {
                "(empty)"
            } else {
                text
            }
            .into(),
            images: Vec::new(),
        };
        for image in &extras.images {
            let bytes = match (self.has(Feature::Images), extras.plain) {
                (false, _) => Err("this model takes no images"),
                (_, true) => Err("the model's server refused a request with it"),
                _ => (self.store.blob(&image.hash).ok().flatten()).ok_or("the log has lost it"),
            };
            match bytes {
                Ok(bytes) => content.images.push(Picture {
                    media_type: &image.media_type,
                    base64: BASE64_STANDARD.encode(bytes),
                }),
                Err(why) => *content.text.to_mut() += &format!("\n[The image is left out: {why}.]"),
            }
        }
        content
    }

    /// What a message has for this very model, if that wrote it.
    pub fn own<'a>(&self, message: &'a AssistantMessage) -> Option<&'a Native> {
        let route = &self.header.route;
        message.native.as_ref().filter(|native| {
            (&native.provider, &native.api, &native.model)
                == (&route.provider, &route.api, &route.model)
        })
    }

    /// The message in order: as the model wrote it if `native`, else as its text and its calls.
    /// No text is blank, and no reasoning comes last, since servers refuse both.
    pub fn pieces<'a>(&self, message: &'a AssistantMessage, native: bool) -> Vec<Piece<'a>> {
        let parts = self
            .own(message)
            .filter(|_| native)
            .map_or(&[][..], |own| &own.parts);
        let mut calls = message.calls.iter();
        let mut pieces = Vec::from_iter(parts.iter().filter_map(|part| match part {
            Part::Reasoning { data } => Some(Piece::Reasoning(data)),
            Part::Text { text, data } => Some(Piece::Text(text, data)),
            Part::Call { data } => Some(Piece::Call(calls.next()?, data)),
        }));
        if !pieces.iter().any(|piece| matches!(piece, Piece::Text(..))) {
            let at = pieces
                .iter()
                .take_while(|piece| matches!(piece, Piece::Reasoning(_)));
            pieces.insert(at.count(), Piece::Text(&message.text, &Value::Null));
        }
        pieces.extend(calls.map(|call| Piece::Call(call, &Value::Null)));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text, _) if text.trim().is_empty()));
        while pieces
            .pop_if(|last| matches!(last, Piece::Reasoning(_)))
            .is_some()
        {}
        pieces
    }
}

/// The id itself if the dialect allows it, and else one that derives from it.
pub fn call_id(id: &str, allowed: fn(&str) -> bool) -> Cow<'_, str> {
    match allowed(id) {
        true => id.into(),
        false => format!("call_{}", &hash(id.as_bytes())[..24]).into(),
    }
}

/// Servers refuse arguments that are not a JSON object, and then every later request.
pub fn arguments(call: &Call) -> (&str, Value) {
    match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => (&call.arguments, object),
        _ => ("{}", json!({})),
    }
}

/// Providers want a plain object at the root. The properties of its alternatives become optional
/// ones, and the tool still checks what it gets.
fn schema(parameters: &Value) -> Value {
    let mut root = parameters.as_object().cloned().unwrap_or_default();
    root.insert("type".into(), "object".into());
    let branches = ["anyOf", "oneOf", "allOf"].map(|keyword| root.shift_remove(keyword));
    if let Value::Object(properties) = root.entry("properties").or_insert(json!({})) {
        for branch in branches
            .iter()
            .flatten()
            .filter_map(Value::as_array)
            .flatten()
        {
            for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
                properties.entry(name).or_insert_with(|| schema.clone());
            }
        }
    }
    root.into()
}

/// The array that ends a body, so that the body only grows at its end.
#[derive(Default)]
pub struct List {
    filled: bool,
}

impl List {
    pub const END: &[u8] = b"]}";

    /// Writes `object` and the start of one more field of it, the array `name`.
    pub fn open(mut object: Value, name: &str, out: &mut Vec<u8>) -> Self {
        object[name] = json!([]);
        write(out, &object);
        out.truncate(out.len() - Self::END.len());
        Self::default()
    }

    pub fn separate(&mut self, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.filled, true) {
            out.push(b',');
        }
    }

    pub fn push(&mut self, item: &impl Serialize, out: &mut Vec<u8>) {
        self.separate(out);
        write(out, item);
    }
}

fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("strings and JSON values always serialise");
}

#[test]
fn alternatives_at_a_root_become_optional_properties() {
    let either = json!({"oneOf": [{"properties": {"a": {"type": "string"}}, "required": ["a"]}, {"properties": {"b": {}}}]});
    let plain = json!({"type": "object", "properties": {"a": {"type": "string"}, "b": {}}});
    assert_eq!(schema(&either), plain);
    assert_eq!(schema(&plain).to_string(), plain.to_string());
}
