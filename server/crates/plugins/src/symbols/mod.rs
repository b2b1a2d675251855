//! `symbols`: where a name is defined and used, and a file's outline.
//!
//! `grammar` and `source` read one file, and `words` finds names in it. `store` keeps that for all
//! files, `tree` knows which of them are current, and `index` catches up. `answer` reads the files
//! that the index points to, so every line that is shown comes from the file as it is now.

mod answer;
mod c_heads;
mod grammar;
mod index;
mod source;
mod store;
mod tool;
mod tree;
mod words;

use std::sync::Arc;
use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::disk::until_dropped;
use index::Index;

type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// How long a query works on files that are not indexed yet, before it answers in part.
    wait_ms: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { wait_ms: 10_000 }
    }
}

/// The index of the machine that belay runs on. It does nothing until the first query.
pub struct LocalIndex;

impl Plugin for LocalIndex {
    const ID: &str = "symbol-index";
    const PROVIDES: &[&str] = seams![dyn SymbolIndex];
    const NEEDS: &[&str] = seams![Workspace];
    type Config = Config;

    fn mount(&self, cx: &mut Mount, config: Config) -> Result<()> {
        let wait = Duration::from_millis(config.wait_ms.into());
        let index = Arc::new(Index::new(cx.need()?, wait));
        let closed = index.closed.clone();
        cx.on_undo(move || closed.cancel());
        cx.provide::<dyn SymbolIndex>(Arc::new(Local(index)));
        Ok(())
    }
}

struct Local(Arc<Index>);

#[async_trait]
impl SymbolIndex for Local {
    async fn find(&self, query: SymbolQuery) -> FsResult<Symbols> {
        let index = self.0.clone();
        let failed =
            |error| FsError::Failed(format!("the symbol index failed: {error}. Use grep."));
        until_dropped(move |stop| index.find(query, stop).map_err(failed)).await
    }
}

pub struct SymbolsTool;

impl Plugin for SymbolsTool {
    const ID: &str = "symbols";
    const NEEDS: &[&str] = seams![Workspace, dyn FileSystem];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        add_tool(cx, tool::Lookup);
        Ok(())
    }
}
