//! Builds an answer from content blocks and their deltas.

use std::collections::BTreeMap;

use belay_protocol::{Call, ChunkKind, FailureKind, Finish, Part, Usage};
use belay_seams::{Answer, Decoder, Deltas, ModelError};
use serde_json::{Value, json};

use crate::dialects::decoding::{self, cut_short, filtered, gave_up, text};
use crate::provider_error::classify;

#[derive(Default)]
pub struct MessagesDecoder {
    answer: Answer,
    blocks: Vec<Block>,
    /// The place in `blocks` of the latest block with each index.
    places: BTreeMap<Option<u64>, usize>,
    /// Uncached, read, written and output tokens. Each count replaces the one before.
    counts: [Option<u64>; 4],
    stop: Option<String>,
}

#[derive(Default)]
struct Block {
    start: Value,
    /// Its text, its thinking or its arguments.
    body: String,
    signature: String,
}

impl Decoder for MessagesDecoder {
    fn event(&mut self, data: &str, deltas: Deltas<'_>) -> Result<bool, ModelError> {
        let event = decoding::event(data)?;
        let index = event["index"].as_u64();
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => {
                self.places.insert(index, self.blocks.len());
                let start = event["content_block"].clone();
                self.blocks.push(Block {
                    start,
                    ..Block::default()
                });
                self.delta(index, &event["content_block"], deltas)?;
            }
            "content_block_delta" => self.delta(index, &event["delta"], deltas)?,
            "message_delta" => {
                self.count(&event["usage"]);
                let stop = event["delta"]["stop_reason"].as_str().map(String::from);
                self.stop = stop.or(self.stop.take());
            }
            "message_stop" => return Ok(true),
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(classify(None, data));
            }
            _ => {}
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>) -> Result<Answer, ModelError> {
        let message = &mut self.answer.message;
        message.finish = match self.stop.as_deref() {
            None => return Err(cut_short()),
            Some("refusal") => return Err(filtered()),
            Some(reason @ "schema_enforcement_failed") => return Err(gave_up(reason)),
            Some("model_context_window_exceeded") => {
                let full = "the answer filled the model's window; the session no longer fits it";
                return Err(ModelError::new(FailureKind::Overflow, full));
            }
            Some("max_tokens") => Finish::MaxTokens,
            Some(_) => Finish::Stop,
        };
        let parts = self
            .blocks
            .into_iter()
            .filter_map(|block| block.part(&mut message.calls));
        let parts = parts.collect();
        decoding::keep(message, parts);
        let [plain, read, written, output] = self.counts.map(Option::unwrap_or_default);
        self.answer.usage = self.counts[0].map(|_| Usage {
            cost: None,
            input_tokens: plain.saturating_add(read).saturating_add(written),
            cached_tokens: read,
            cache_write_tokens: written,
            output_tokens: output,
        });
        Ok(self.answer)
    }
}

impl MessagesDecoder {
    fn count(&mut self, usage: &Value) {
        let names = [
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        ];
        for (count, name) in self.counts.iter_mut().zip(names) {
            *count = usage[name].as_u64().or(*count);
        }
    }

    fn delta(
        &mut self,
        index: Option<u64>,
        delta: &Value,
        deltas: Deltas<'_>,
    ) -> Result<(), ModelError> {
        let place = self.places.get(&index);
        let block =
            &mut self.blocks[*place.ok_or_else(|| gave_up("a delta came without its block"))?];
        let message = &mut self.answer.message;
        block.signature.push_str(text(&delta["signature"]));
        block.body.push_str(text(&delta["partial_json"]));
        let (kind, more, whole) = match text(&block.start["type"]) {
            "text" => (ChunkKind::Text, text(&delta["text"]), &mut message.text),
            "thinking" => (
                ChunkKind::Reasoning,
                text(&delta["thinking"]),
                &mut message.reasoning,
            ),
            _ => {
                deltas(ChunkKind::Text, "");
                return Ok(());
            }
        };
        deltas(kind, more);
        whole.push_str(more);
        block.body.push_str(more);
        Ok(())
    }
}

impl Block {
    fn part(self, calls: &mut Vec<Call>) -> Option<Part> {
        let Self {
            start,
            body,
            signature,
        } = self;
        Some(match text(&start["type"]) {
            "text" => Part::Text {
                text: body,
                data: Value::Null,
            },
            "thinking" => Part::Reasoning {
                data: json!({ "type": "thinking", "thinking": body, "signature": signature }),
            },
            "redacted_thinking" => Part::Reasoning { data: start },
            "tool_use" => {
                calls.push(Call {
                    id: text(&start["id"]).into(),
                    name: text(&start["name"]).into(),
                    arguments: match &start["input"] {
                        input @ Value::Object(_) if body.is_empty() => input.to_string(),
                        _ => body,
                    },
                });
                Part::Call { data: Value::Null }
            }
            _ => return None,
        })
    }
}
