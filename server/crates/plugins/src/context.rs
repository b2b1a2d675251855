//! `/context`: what fills the model's window, by the estimate that compaction goes by.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result};
use belay_protocol::{Body, RequestHeader};
use belay_seams::*;
use belay_session::display::shorten;
use belay_session::{Message, State, header_size, tokens_text, totals_text};

pub struct Context;

impl Plugin for Context {
    const ID: &str = "context";
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.add::<dyn SlashCommand>(Self::ID, Arc::new(Context));
        Ok(())
    }
}

const LARGEST: usize = 5;

#[async_trait]
impl SlashCommand for Context {
    fn description(&self) -> &str {
        "Show what fills the model's window"
    }

    async fn run(&self, agent: &Arc<dyn Agent>, _: &str) -> AgentResult<Outcome> {
        let (session, view) = (agent.session(), agent.session().view());
        let model = view.get::<dyn Model>()?;
        let step = StepContext {
            session: session.clone(),
            view: view.clone(),
            cancel: CancellationToken::new(),
        };
        let header = RequestHeader {
            system: system_prompt(&view),
            tools: view.get::<dyn Tools>()?.specs(&step).await,
            ..RequestHeader::default()
        };
        let text = session.state(|state| report(state, &header, model.context_window(state)));
        Ok(Outcome::Say(text))
    }
}

/// A size in the estimate's bytes, and what has it.
type Row = (u64, String);

fn report(state: &State, header: &RequestHeader, window: Option<u64>) -> String {
    let (system, head) = (header.system.len() as u64, header_size(header));
    let all = head + state.surface.size();
    let tokens = state.scale.tokens(all);
    let mut lines = vec![match window.filter(|&window| window > 0) {
        Some(window) => format!(
            "About {} of {} tokens ({}%)",
            tokens_text(tokens),
            tokens_text(window),
            tokens * 100 / window
        ),
        None => format!(
            "About {} tokens, in a window of unknown size (`model.context_window`)",
            tokens_text(tokens)
        ),
    }];
    let line = |(size, what): Row| {
        let (tokens, share) = (state.scale.tokens(size), size as f64 / all.max(1) as f64);
        format!("{:>7} {:>3.0}%  {what}", tokens_text(tokens), share * 100.0)
    };
    let (mut kinds, mut items) = messages(state);
    kinds.push((system, "system prompt".into()));
    kinds.push((head - system, format!("tools ({})", header.tools.len())));
    kinds.sort_by_key(|(size, _)| Reverse(*size));
    items.sort_by_key(|(size, _)| Reverse(*size));
    lines.extend(kinds.into_iter().map(line));
    lines.extend(items.first().map(|_| "The largest messages:".into()));
    lines.extend(items.into_iter().take(LARGEST).map(line));
    lines.extend(totals_text(&state.totals).map(|text| format!("Used: {text}")));
    lines.join("\n")
}

/// A row for each kind of message, and one for each message.
fn messages(state: &State) -> (Vec<Row>, Vec<Row>) {
    let mut kinds = BTreeMap::<String, (u64, usize)>::new();
    let (mut calls, mut items) = (HashMap::new(), Vec::new());
    for entry in state.surface.entries() {
        let (kind, who, text) = match entry.message() {
            Message::User(text) => {
                let (kind, who) = match &entry.event.body {
                    Body::UserMessage(it) if it.source.is_none() => ("your messages", "you:"),
                    Body::UserMessage(_) => ("notes from belay", "belay:"),
                    _ => ("summaries", "summary:"),
                };
                (kind.into(), who, text)
            }
            Message::Assistant(message) => {
                calls.extend(message.calls.iter().map(|call| (&call.id, call)));
                let text = match message.calls.first() {
                    Some(call) if message.text.trim().is_empty() => {
                        format!("{} {}", call.name, call.arguments).into()
                    }
                    _ => message.text.as_str().into(),
                };
                ("the model's answers and calls".into(), "model:", text)
            }
            Message::Result(result) => {
                let call = calls.get(&result.call_id);
                let (name, arguments) = call.map_or(("?", ""), |it| (&it.name, &it.arguments));
                let text = format!("{name} {arguments}").into();
                (format!("results of {name}"), "result of", text)
            }
        };
        let (size, count) = kinds.entry(kind).or_default();
        (*size, *count) = (*size + entry.size(), *count + 1);
        items.push((entry.size(), format!("{who} {}", shorten(&text, 50))));
    }
    let row = |(kind, (size, count))| (size, format!("{kind} ({count})"));
    (kinds.into_iter().map(row).collect(), items)
}
