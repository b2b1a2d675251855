//! Fuzzy search over the names of the workspace's files, for `@` completion.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::FoundFile;
use belay_seams::*;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

const MAX_FILES: usize = 500_000;
const MAX_QUERY_BYTES: usize = 256;
const RESULTS: usize = 50;
/// One listing serves the keystrokes of one name.
const FRESH: Duration = Duration::from_secs(3);

pub struct Finder;

impl Plugin for Finder {
    const ID: &str = "file-finder";
    const PROVIDES: &[&str] = seams![dyn FileFinder];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let (scope, listing) = (cx.scope(), Default::default());
        cx.provide::<dyn FileFinder>(Arc::new(Names { scope, listing }));
        Ok(())
    }
}

struct Names {
    scope: belay_kernel::Scope,
    listing: tokio::sync::Mutex<Option<(Instant, Arc<[String]>)>>,
}

impl Names {
    async fn list(&self) -> FsResult<Arc<[String]>> {
        let mut listing = self.listing.lock().await;
        if let Some((_, names)) = listing.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
            return Ok(names.clone());
        }
        let view = self.scope.view();
        let far = match view.get::<dyn Machines>() {
            Ok(machines) => machines.usual().await?,
            Err(_) => None,
        };
        let (workspace, fs) = match far {
            Some((workspace, fs)) => (Arc::new(workspace), fs),
            None => (
                view.get::<Workspace>().map_err(failed)?,
                view.get::<dyn FileSystem>().map_err(failed)?,
            ),
        };
        let query = FileQuery {
            root: workspace.root.clone(),
            limit: MAX_FILES,
            ..FileQuery::default()
        };
        let found = fs.glob(query).await?;
        let names = found
            .items
            .iter()
            .map(|path| workspace.display(path))
            .collect();
        Ok(listing.insert((Instant::now(), names)).1.clone())
    }
}

#[async_trait]
impl FileFinder for Names {
    async fn find(&self, query: &str) -> FsResult<Vec<FoundFile>> {
        let names = self.list().await?;
        let query = query[..query.floor_char_boundary(MAX_QUERY_BYTES)].to_owned();
        let ranking = tokio::task::spawn_blocking(move || best(&names, &query));
        ranking.await.map_err(failed)
    }
}

/// Of equal matches, the shorter path wins.
fn best(names: &[String], query: &str) -> Vec<FoundFile> {
    let pattern = Pattern::new(
        query,
        CaseMatching::Ignore,
        Normalization::Smart,
        AtomKind::Fuzzy,
    );
    let mut matches = pattern.match_list(names, &mut Matcher::new(Config::DEFAULT.match_paths()));
    matches.sort_by_key(|(name, score)| (Reverse(*score), name.len()));
    let found = |(name, _): (&String, u32)| FoundFile {
        path: name.clone(),
        mention: mention(name, None),
    };
    matches.into_iter().take(RESULTS).map(found).collect()
}

fn failed(error: impl ToString) -> FsError {
    FsError::Failed(error.to_string())
}
