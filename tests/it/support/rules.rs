//! What strict providers demand of a request, in each dialect. A model's name picks the rules of its
//! provider: `deepseek-`, `gemini-`, `router-`, `gpt-`.
//!
//! A signature here is a hash of what a real one covers, so checking one takes no state.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

use super::Request;
use super::request::{list, text};

type Verdict = Result<(), String>;

macro_rules! demand {
    ($holds:expr, $($fault:tt)*) => {
        if $holds {} else { return Err(format!($($fault)*)); }
    };
}

/// What only this request's model can have made of `covered`.
pub fn sign(request: &Request, covered: &str) -> String {
    belay_seams::hash(format!("{}{covered}", request.json["model"]).as_bytes())
}

/// What precedes message `at` of a Messages request, without the cache marks.
pub fn prefix(request: &Request, at: usize) -> String {
    let all = json!([
        request.json["system"],
        request.json["tools"],
        request.messages()[..at]
    ]);
    all.to_string()
        .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
}

/// Every call has one result, right after it and in order, and ids are unique.
#[derive(Default)]
struct Pairs<'a> {
    owed: VecDeque<&'a str>,
    seen: HashSet<&'a str>,
}

impl<'a> Pairs<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, arguments: &str) -> Verdict {
        demand!(
            !text(id).is_empty() && self.seen.insert(text(id)),
            "the id {id} is empty or repeated"
        );
        demand!(is_plain(text(name)), "the name {name} is not allowed");
        let parsed = serde_json::from_str::<Value>(arguments);
        demand!(
            parsed.is_ok_and(|it| it.is_object()),
            "{arguments} is no JSON object"
        );
        self.owed.push_back(text(id));
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Verdict {
        demand!(
            self.owed.pop_front() == Some(text(id)),
            "the result {id} is out of place"
        );
        Ok(())
    }

    fn settled(&self) -> Verdict {
        demand!(
            self.owed.is_empty(),
            "these calls have no result: {:?}",
            self.owed
        );
        Ok(())
    }
}

fn is_plain(name: &str) -> bool {
    let legal = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(legal)
}

/// A string that is not blank, or parts of these types that are not.
fn filled(content: &Value, types: &[&str]) -> Verdict {
    let blank = |value: &Value| text(value).trim().is_empty();
    demand!(
        !blank(content) || !list(content).is_empty(),
        "the content {content} is blank"
    );
    for part in list(content) {
        let kind = text(&part["type"]);
        demand!(
            types.contains(&kind),
            "a part of type `{kind}` is not allowed here"
        );
        let image = [
            &part["image_url"]["url"],
            &part["image_url"],
            &part["source"]["data"],
        ];
        demand!(
            !blank(&part["text"]) || !image.into_iter().all(blank),
            "the part {part} is blank"
        );
    }
    Ok(())
}

fn only(object: &Value, keys: &[&str]) -> Verdict {
    let mut found = object.as_object().ok_or("an object is expected")?.keys();
    let unknown = found.find(|key| !keys.contains(&key.as_str()));
    demand!(
        unknown.is_none(),
        "the field {unknown:?} is not allowed in {object}"
    );
    Ok(())
}

impl Request {
    pub(super) fn check(&self) -> Verdict {
        let names = self.tool_names();
        demand!(
            names.iter().all(|name| is_plain(name)),
            "a tool's name is not allowed: {names:?}"
        );
        demand!(
            names.is_sorted_by(|a, b| a < b),
            "tools are not sorted and unique: {names:?}"
        );
        for tool in self.tools() {
            let root = tool.get("input_schema").unwrap_or(&tool["parameters"]);
            let plain = ["anyOf", "oneOf", "allOf"]
                .iter()
                .all(|key| root[key].is_null());
            demand!(
                plain && root["type"] == "object",
                "this schema's root is no plain object: {root}"
            );
        }
        demand!(
            !self.is("gpt-") || self.json["max_tokens"].is_null(),
            "`max_tokens` is not supported"
        );
        let history = list(self.json.get("input").unwrap_or(&self.json["messages"]));
        demand!(!history.is_empty(), "there are no messages");
        let mut pairs = Pairs::default();
        for (at, message) in history.iter().enumerate() {
            let verdict = match self.dialect() {
                Some("responses") => self.item(message, history.get(at + 1), &mut pairs),
                Some("messages") => self.blocks(message, at, &mut pairs),
                _ => self.chat(message, &mut pairs),
            };
            verdict.map_err(|fault| format!("message {at}: {fault}"))?;
        }
        if self.dialect() == Some("messages") {
            demand!(
                self.headers.contains_key("anthropic-version"),
                "there is no version header"
            );
            demand!(self.json["max_tokens"].is_u64(), "`max_tokens` is required");
            demand!(
                self.body.matches("\"cache_control\":").count() <= 4,
                "too many cache marks"
            );
            demand!(
                history[0]["role"] == "user" && history[history.len() - 1]["role"] == "user",
                "the first or last message is not the user's"
            );
        }
        pairs.settled()
    }

    fn is(&self, family: &str) -> bool {
        text(&self.json["model"]).starts_with(family)
    }

    fn chat<'a>(&self, message: &'a Value, pairs: &mut Pairs<'a>) -> Verdict {
        let (content, calls) = (&message["content"], list(&message["tool_calls"]));
        if message["role"] == "tool" {
            return filled(content, &[]).and(pairs.result(&message["tool_call_id"]));
        }
        pairs.settled()?;
        if message["role"] != "assistant" {
            return filled(content, &["text", "image_url"]);
        }
        demand!(content.is_string(), "the content is no string");
        if calls.is_empty() {
            filled(content, &[])?;
        }
        let reasons = message["reasoning_content"].is_string();
        demand!(
            reasons || !self.is("deepseek-"),
            "`reasoning_content` must be passed back"
        );
        demand!(
            !reasons || !(self.is("gpt-") || self.is("gemini-")),
            "`reasoning_content` is unknown"
        );
        for detail in list(&message["reasoning_details"]) {
            demand!(
                detail["signature"] == sign(self, text(&detail["text"])),
                "{detail} is not as it was sent"
            );
        }
        for (at, call) in calls.iter().enumerate() {
            let (id, function) = (&call["id"], &call["function"]);
            demand!(text(id).len() <= 40, "the id {id} is too long");
            pairs.call(id, &function["name"], text(&function["arguments"]))?;
            let signature = &call["extra_content"]["google"]["thought_signature"];
            let valid = match self.is("gemini-") && at == 0 {
                true => {
                    *signature == sign(self, "") || signature == "skip_thought_signature_validator"
                }
                false => signature.is_null(),
            };
            demand!(
                valid,
                "the thought signature {signature} is missing or foreign"
            );
        }
        Ok(())
    }

    fn item<'a>(&self, item: &'a Value, next: Option<&Value>, pairs: &mut Pairs<'a>) -> Verdict {
        demand!(
            self.json["store"] == false,
            "the server would store the conversation"
        );
        match text(&item["type"]) {
            "function_call" => {
                only(item, &["type", "call_id", "name", "arguments"])?;
                demand!(text(&item["call_id"]).len() <= 64, "the id is too long");
                pairs.call(&item["call_id"], &item["name"], text(&item["arguments"]))
            }
            "function_call_output" => {
                filled(&item["output"], &["input_text", "input_image"])?;
                pairs.result(&item["call_id"])
            }
            "reasoning" => {
                only(item, &["type", "id", "summary", "encrypted_content"])?;
                demand!(
                    item["encrypted_content"] == sign(self, text(&item["id"])),
                    "{item} cannot be decrypted"
                );
                let followed = next.is_some_and(|next| next["role"] != "user");
                demand!(followed, "reasoning came without its following item");
                Ok(())
            }
            _ if item["role"] == "assistant" => filled(&item["content"], &["output_text"]),
            _ => pairs
                .settled()
                .and(filled(&item["content"], &["input_text", "input_image"])),
        }
    }

    fn blocks<'a>(&self, message: &'a Value, at: usize, pairs: &mut Pairs<'a>) -> Verdict {
        let (role, blocks) = (text(&message["role"]), list(&message["content"]));
        only(message, &["role", "content"])?;
        if role != "user" {
            pairs.settled()?;
        }
        let last = blocks.last().ok_or("there is no block")?;
        demand!(
            !text(&last["type"]).ends_with("thinking"),
            "the last block is thinking"
        );
        for block in blocks {
            match (role, text(&block["type"])) {
                ("user", "tool_result") => {
                    filled(&block["content"], &["text", "image"])?;
                    pairs.result(&block["tool_use_id"])?;
                }
                ("user", _) => pairs
                    .settled()
                    .and(filled(&json!([block]), &["text", "image"]))?,
                (_, "tool_use") => {
                    demand!(
                        is_plain(text(&block["id"])),
                        "the id {} is not allowed",
                        block["id"]
                    );
                    pairs.call(&block["id"], &block["name"], &block["input"].to_string())?;
                }
                (_, "thinking") => {
                    only(block, &["type", "thinking", "signature"])?;
                    let covered = prefix(self, at) + text(&block["thinking"]);
                    demand!(
                        block["signature"] == sign(self, &covered),
                        "the signature does not fit"
                    );
                }
                (_, "redacted_thinking") => {
                    demand!(
                        block["data"] == sign(self, &prefix(self, at)),
                        "the data does not fit"
                    );
                }
                _ => filled(&json!([block]), &["text"])?,
            }
        }
        if role == "user" {
            pairs.settled()
        } else {
            Ok(())
        }
    }
}
