//! One answer, streamed as each provider would stream it, with signatures that `support::rules` checks.

use serde_json::{Value, json};

use crate::support::rules::{prefix, sign};
use crate::support::{Reply, Request, delta, sse};

#[derive(Clone, Default)]
pub struct Said {
    pub thought: String,
    pub text: String,
    /// The id, the name and the arguments of each.
    pub calls: Vec<[String; 3]>,
    /// The output limit ended it.
    pub cut_off: bool,
}

impl Said {
    pub fn text(text: &str) -> Self {
        let thought = "Hm, 世界\n ".into();
        Self {
            thought,
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn reading(paths: &[&str]) -> Self {
        let call = |path: &&str| {
            [
                format!("functions.read:{path}"),
                "read".into(),
                format!("{{\"path\": \"{path}\"}}"),
            ]
        };
        Self {
            calls: paths.iter().map(call).collect(),
            ..Self::text("Looking.")
        }
    }

    pub fn reply(&self, request: &Request) -> Reply {
        Reply::raw(self.events(request))
    }

    /// The usage is 100 tokens in, of which 60 were read from the cache and 30 written, and 10 out.
    pub fn events(&self, request: &Request) -> Vec<String> {
        let named =
            |event: &Value| format!("event: {}\n{}", event["type"].as_str().unwrap(), sse(event));
        match request.dialect() {
            Some("responses") => self.responses(request).iter().map(named).collect(),
            Some("messages") => self.messages(request).iter().map(named).collect(),
            _ => self.chat(request),
        }
    }

    fn chat(&self, request: &Request) -> Vec<String> {
        let family = request.json["model"].as_str().unwrap().split('-').next();
        let detail = |text: &str, signature: Value| {
            let detail =
                json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
            json!({"reasoning": text, "reasoning_details": [detail]})
        };
        let mut deltas = Vec::new();
        match family {
            Some("router") => {
                deltas.extend(halves(&self.thought).map(|text| detail(text, Value::Null)));
                deltas.push(detail("", sign(request, &self.thought).into()));
            }
            Some("gemini" | "gpt") => {}
            _ => {
                deltas.extend(halves(&self.thought).map(|text| json!({"reasoning_content": text})))
            }
        }
        deltas.extend(halves(&self.text).map(|text| json!({"content": text})));
        for (index, [id, name, arguments]) in self.calls.iter().enumerate() {
            let mut fragments = vec![json!({"index": index, "id": id, "function": {"name": name}})];
            fragments.extend(
                halves(arguments)
                    .map(|text| json!({"index": index, "function": {"arguments": text}})),
            );
            if family == Some("gemini") && index == 0 {
                fragments.push(
                    json!({"extra_content": {"google": {"thought_signature": sign(request, "")}}}),
                );
            }
            deltas.extend(fragments.iter().map(|it| json!({"tool_calls": [it]})));
        }
        let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
        let end = json!({
            "choices": [{"finish_reason": if self.cut_off { "length" } else { "stop" }}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": details},
        });
        deltas
            .into_iter()
            .map(delta)
            .chain([sse(&end), "data: [DONE]\n\n".into()])
            .collect()
    }

    fn responses(&self, request: &Request) -> Vec<Value> {
        let stream =
            |kind: &str, text: &str| halves(text).map(|text| json!({"type": kind, "delta": text}));
        let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
        let id = format!("rs_{}", request.number);
        let begun =
            json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "part"});
        let mut events = vec![json!({"type": "response.output_item.added", "item": begun})];
        events.extend(stream(
            "response.reasoning_summary_text.delta",
            &self.thought,
        ));
        let summary = json!([{"type": "summary_text", "text": self.thought}]);
        events.push(done(json!({"type": "reasoning", "id": id, "summary": summary, "encrypted_content": sign(request, &id), "status": "completed"})));
        events.push(done(
            json!({"type": "reasoning", "id": "rs_bare", "summary": []}),
        ));
        events.extend(stream("response.output_text.delta", &self.text));
        let content = json!([{"type": "output_text", "text": self.text}]);
        events.push(done(
            json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": content}),
        ));
        for [id, name, arguments] in &self.calls {
            events.extend(stream("response.function_call_arguments.delta", arguments));
            events.push(done(json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": arguments})));
        }
        let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
        let mut response = json!({"usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": details}});
        let mut kind = "response.completed";
        if self.cut_off {
            (kind, response["incomplete_details"]) = (
                "response.incomplete",
                json!({"reason": "max_output_tokens"}),
            );
        }
        events.push(json!({"type": kind, "response": response}));
        events
    }

    fn messages(&self, request: &Request) -> Vec<Value> {
        let stream = |kind: &str, field: &str, text: &str| {
            Vec::from(halves(text).map(|text| json!({"type": kind, field: text})))
        };
        let before = prefix(request, request.messages().len());
        let signature = sign(request, &(before.clone() + &self.thought));
        let thinking = [
            stream("thinking_delta", "thinking", &self.thought),
            stream("signature_delta", "signature", &signature),
        ];
        let mut blocks = vec![
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                thinking.concat(),
            ),
            (
                json!({"type": "text", "text": ""}),
                stream("text_delta", "text", &self.text),
            ),
            (
                json!({"type": "redacted_thinking", "data": sign(request, &before)}),
                vec![],
            ),
        ];
        for [id, name, arguments] in &self.calls {
            let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
            blocks.push((start, stream("input_json_delta", "partial_json", arguments)));
        }
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1});
        let mut events = vec![
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "ping"}),
        ];
        for (index, (start, deltas)) in blocks.iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.extend(deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop = json!({"stop_reason": if self.cut_off { "max_tokens" } else { "end_turn" }});
        events.push(json!({"type": "message_delta", "delta": stop, "usage": {"input_tokens": null, "output_tokens": 10}}));
        events.push(json!({"type": "message_stop"}));
        events
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}
