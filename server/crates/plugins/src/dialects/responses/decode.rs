//! Builds an answer from finished items. Deltas are for showing, and an item that was only begun is
//! never used: its encrypted content or its arguments may be partial.

use belay_protocol::{Call, ChunkKind, Finish, Part, Usage};
use belay_seams::{Answer, Decoder, Deltas, ModelError};
use serde_json::Value;

use crate::dialects::decoding::{self, cut_short, filtered, gave_up, list, text};
use crate::provider_error::classify;

#[derive(Default)]
pub struct ResponsesDecoder {
    answer: Answer,
    parts: Vec<Part>,
    items: usize,
    /// Text that was shown, and whose item has not finished.
    shown: String,
    /// What must be shown before more text, or more reasoning.
    text_gap: &'static str,
    reasoning_gap: &'static str,
    finished: bool,
}

impl Decoder for ResponsesDecoder {
    fn event(&mut self, data: &str, deltas: Deltas<'_>) -> Result<bool, ModelError> {
        let event = decoding::event(data)?;
        let (delta, response) = (text(&event["delta"]), &event["response"]);
        if !event["output_index"].is_null() || !event["item_id"].is_null() {
            deltas(ChunkKind::Text, "");
        }
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => self.show(delta, deltas),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                let thought = [std::mem::take(&mut self.reasoning_gap), delta].concat();
                deltas(ChunkKind::Reasoning, &thought);
                self.answer.message.reasoning.push_str(&thought);
            }
            "response.reasoning_summary_part.done" => self.reasoning_gap = "\n\n",
            "response.output_item.done" => self.item(&event["item"], deltas),
            "response.completed" => return self.end(response, Finish::Stop, deltas),
            "response.incomplete" => {
                return match text(&response["incomplete_details"]["reason"]) {
                    "max_output_tokens" | "" => self.end(response, Finish::MaxTokens, deltas),
                    "content_filter" => Err(filtered()),
                    reason => Err(gave_up(reason)),
                };
            }
            "response.failed" => return Err(classify(None, &response["error"].to_string())),
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(classify(None, data));
            }
            _ => {}
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>) -> Result<Answer, ModelError> {
        if !self.finished {
            return Err(cut_short());
        }
        decoding::keep(&mut self.answer.message, self.parts);
        Ok(self.answer)
    }
}

impl ResponsesDecoder {
    fn show(&mut self, text: &str, deltas: Deltas<'_>) {
        if !text.is_empty() {
            let spaced = [std::mem::take(&mut self.text_gap), text].concat();
            deltas(ChunkKind::Text, &spaced);
            self.answer.message.text.push_str(&spaced);
            self.shown.push_str(text);
        }
    }

    fn end_text(&mut self, phase: Value) {
        if !self.shown.is_empty() {
            self.text_gap = "\n\n";
            self.parts.push(Part::Text {
                text: std::mem::take(&mut self.shown),
                data: phase,
            });
        }
    }

    fn item(&mut self, item: &Value, deltas: Deltas<'_>) {
        self.items += 1;
        match text(&item["type"]) {
            "message" => {
                let content = list(&item["content"]).iter();
                let whole: String = content
                    .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
                    .collect();
                self.show(whole.strip_prefix(&self.shown).unwrap_or_default(), deltas);
                self.end_text(item["phase"].clone());
            }
            "function_call" => {
                self.parts.push(Part::Call { data: Value::Null });
                self.answer.message.calls.push(Call {
                    id: text(&item["call_id"]).into(),
                    name: text(&item["name"]).into(),
                    arguments: text(&item["arguments"]).into(),
                });
            }
            "reasoning" => {
                // Without its encrypted content, an id points at something that was not stored.
                let sealed = !text(&item["encrypted_content"]).is_empty();
                if sealed || !list(&item["content"]).is_empty() {
                    let fields = item.as_object().into_iter().flatten();
                    let kept =
                        fields.filter(|(key, _)| *key != "status" && (sealed || *key != "id"));
                    let data = kept
                        .map(|(key, value)| (key.as_str(), value.clone()))
                        .collect();
                    self.parts.push(Part::Reasoning { data });
                }
            }
            _ => {}
        }
    }

    fn end(
        &mut self,
        response: &Value,
        finish: Finish,
        deltas: Deltas<'_>,
    ) -> Result<bool, ModelError> {
        // Some servers give their items only here.
        if self.items == 0 {
            list(&response["output"])
                .iter()
                .for_each(|item| self.item(item, deltas));
        }
        self.end_text(Value::Null);
        let count = |path| response.pointer(path).and_then(Value::as_u64);
        self.answer.usage = count("/usage/input_tokens").map(|input_tokens| Usage {
            cost: None,
            input_tokens,
            cached_tokens: count("/usage/input_tokens_details/cached_tokens").unwrap_or(0),
            cache_write_tokens: count("/usage/input_tokens_details/cache_write_tokens")
                .unwrap_or(0),
            output_tokens: count("/usage/output_tokens").unwrap_or(0),
        });
        (self.answer.message.finish, self.finished) = (finish, true);
        Ok(true)
    }
}
