//! Search over the workspace's sessions, compacted parts included: the seam, and the tool `history`.

mod index;
mod words;

use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::Card;
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::counted;

const HITS: usize = 10;
const PAGE: usize = 16 << 10;

pub struct HistoryPlugin;

impl Plugin for HistoryPlugin {
    const ID: &str = "history";
    const PROVIDES: &[&str] = seams![dyn History];
    const NEEDS: &[&str] = seams![Workspace, dyn Store];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let index = index::Index {
            dir: cx.need::<Workspace>()?.state_dir(),
            store: cx.need()?,
        };
        cx.provide::<dyn History>(Arc::new(index));
        add_tool(cx, HistoryPlugin);
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Words, or a match's id to read it
    query: String,
}

#[async_trait]
impl TypedTool for HistoryPlugin {
    const NAME: &str = "history";
    const DESCRIPTION: &str = "Search earlier sessions and summarised messages.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Found>;

    fn title(args: &Args) -> String {
        args.query.clone()
    }

    async fn plan(&self, cx: CallContext, Args { query }: Args) -> Result<Plan, ToolError> {
        let (history, store) = (cx.get::<dyn History>()?, cx.get::<dyn Store>()?);
        let look = move || match read(&*store, query.trim()) {
            Some(found) => Ok(found),
            None => history.search(&query, HITS).map(|hits| list(&hits)),
        };
        Ok(Plan::new(Vec::new(), async move {
            match cx
                .cancel
                .run_until_cancelled(tokio::task::spawn_blocking(look))
                .await
            {
                Some(done) => Ok(done.map_err(ToolError::failed)??),
                None => Err(ToolError::new(
                    codes::CANCELLED,
                    "The search was cancelled.",
                )),
            }
        }))
    }
}

#[derive(Serialize, JsonSchema)]
struct Found {
    text: String,
    #[serde(skip)]
    summary: String,
}

fn list(hits: &[Hit]) -> Found {
    let line = |hit: &Hit| {
        format!(
            "{}:{} {}: {}\n",
            hit.session, hit.seq, hit.role, hit.excerpt
        )
    };
    let text = match hits {
        [] => "No message has all of these words.".into(),
        _ => hits.iter().map(line).collect(),
    };
    Found {
        text,
        summary: counted(hits.len(), "match", "matches"),
    }
}

/// The message that `SESSION:SEQ` names, or with `+OFFSET` a later page of it.
fn read(store: &dyn Store, id: &str) -> Option<Found> {
    let (id, offset) = id.split_once('+').unwrap_or((id, "0"));
    let (session, seq) = id.split_once(':')?;
    let event = store.event(
        &belay_protocol::SessionId(session.into()),
        seq.parse().ok()?,
    );
    let event = event.ok()??;
    let (role, all) = words::of(&event.body)?;
    let start = all.floor_char_boundary(offset.parse().ok()?);
    let end = all.floor_char_boundary(start + PAGE);
    let mut text = format!("{role}: {}", &all[start..end]);
    if end < all.len() {
        text += &format!("\n[go on with {id}+{end}]");
    }
    Some(Found {
        text,
        summary: role.into(),
    })
}

impl Render for Found {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn card(&self) -> Card {
        Card {
            summary: self.summary.clone(),
            ..Card::default()
        }
    }
}
