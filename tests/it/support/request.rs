//! A request that the scripted server received, and the rules that strict providers hold it to.

use std::collections::{BTreeMap, HashSet, VecDeque};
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
        list(&self.json["tools"])
            .iter()
            .map(|tool| text(&tool["function"]["name"]))
            .collect()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let names = self.tool_names();
        let legal = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !names
            .iter()
            .all(|name| (1..=64).contains(&name.len()) && name.chars().all(legal))
        {
            return Err(format!("a tool's name is not allowed: {names:?}"));
        }
        if !names.is_sorted_by(|a, b| a < b) {
            return Err(format!("tools are not sorted and unique: {names:?}"));
        }
        check_messages(self.messages())
    }
}

/// Every call has one result, right after it and in order; ids are unique; nothing is blank.
fn check_messages(messages: &[Value]) -> Result<(), String> {
    let (mut owed, mut ids) = (VecDeque::new(), HashSet::new());
    for (at, message) in messages.iter().enumerate() {
        let fault = |what: &str| Err(format!("message {at} {what}: {message}"));
        let calls = list(&message["tool_calls"]);
        if !message["content"].is_string() {
            return fault("has content that is no string");
        }
        if calls.is_empty() && text(&message["content"]).trim().is_empty() {
            return fault("is blank");
        }
        let answers = (message["role"] == "tool").then(|| text(&message["tool_call_id"]));
        if answers != owed.pop_front() {
            return fault("breaks the pairing of calls and results");
        }
        for call in calls {
            let (id, function) = (text(&call["id"]), &call["function"]);
            if id.is_empty() || !ids.insert(id) {
                return fault("has an empty or repeated call id");
            }
            if text(&function["name"]).is_empty() {
                return fault("has a call without a name");
            }
            if serde_json::from_str::<Value>(text(&function["arguments"])).is_err() {
                return fault("has arguments that are not JSON");
            }
            owed.push_back(id);
        }
    }
    match (messages.is_empty(), owed.is_empty()) {
        (true, _) => Err("there are no messages".into()),
        (_, false) => Err(format!("these calls have no result: {owed:?}")),
        _ => Ok(()),
    }
}

fn line(stream: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    (stream.read_line(&mut line).ok()? > 0).then_some(line)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
