//! A request that the scripted server received.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place among the server's requests, from 1.
    pub number: usize,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
}

impl Request {
    /// `None` once the client has hung up.
    pub(super) fn read(stream: &mut impl BufRead) -> Option<Self> {
        let path = line(stream)?.split(' ').nth(1)?.to_owned();
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = line(stream)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(Some(0), |n| n.parse().ok())?
        ];
        stream.read_exact(&mut body).ok()?;
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Some(Self {
            number: 0,
            path,
            headers,
            body: String::from_utf8(body).ok()?,
            json,
        })
    }

    pub fn messages(&self) -> &[Value] {
        list(&self.json["messages"])
    }

    /// The content of each message with this role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let of_role = self
            .messages()
            .iter()
            .filter(|message| message["role"] == role);
        of_role.map(|message| text(&message["content"])).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools().map(|tool| text(&tool["name"])).collect()
    }

    pub fn tools(&self) -> impl Iterator<Item = &Value> {
        list(&self.json["tools"])
            .iter()
            .map(|tool| tool.get("function").unwrap_or(tool))
    }

    /// A proxy gets the whole URL for a path.
    pub fn dialect(&self) -> Option<&str> {
        let (_, path) = self.path.split_once("/v1/")?;
        ["chat/completions", "responses", "messages"]
            .contains(&path)
            .then_some(path)
    }
}

fn line(stream: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    (stream.read_line(&mut line).ok()? > 0).then_some(line)
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
