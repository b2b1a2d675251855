//! `grep` and `glob`.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::{Card, Location};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::counted;

const MAX_MATCHES: usize = 200;
const MAX_FILES: usize = 500;
const MAX_BYTES: usize = 32 << 10;

pub struct SearchTools;

impl Plugin for SearchTools {
    const ID: &str = "search-tools";
    const NEEDS: &[&str] = seams![Workspace, dyn FileSystem];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        add_tool(cx, Grep);
        add_tool(cx, Glob);
        Ok(())
    }
}

struct Grep;

#[derive(Deserialize, JsonSchema)]
struct GrepArgs {
    /// Rust regex, matched line by line
    pattern: String,
    /// File or folder
    path: Option<String>,
    /// Only these files, such as *.rs
    glob: Option<String>,
    ignore_case: Option<bool>,
}

#[async_trait]
impl TypedTool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Search file contents. Gives path:line:text. Honours .gitignore.";
    type Args = GrepArgs;
    const RETURNS: fn() -> serde_json::Value = returns::<Listing<Matches>>;

    fn title(args: &GrepArgs) -> String {
        title(&args.pattern, &args.path)
    }

    fn shared(_: &GrepArgs) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: GrepArgs) -> Result<Plan, ToolError> {
        let mut query = GrepQuery {
            files: files(&cx, args.path, args.glob, MAX_MATCHES),
            pattern: args.pattern,
            ignore_case: args.ignore_case.unwrap_or(false),
            ..GrepQuery::default()
        };
        let next = Next::Grep(query.clone());
        let fs = locate(&cx, &mut query.files, next).await?;
        let access = vec![Access::Read(query.files.root.clone())];
        Ok(Plan::new(access, async move {
            let search = async { Ok(fs.grep(query).await?) };
            let split = |it: Match| (it.path, Some((it.line, it.text)));
            let hit = |path, at: Option<(u64, String)>| {
                let (line, text) = at.unwrap_or_default();
                Hit { path, line, text }
            };
            let (matches, rest) = list(&cx, search, ["match", "matches"], split, hit).await?;
            let found = Matches { matches };
            Ok(Listing { found, rest })
        }))
    }
}

struct Glob;

#[derive(Deserialize, JsonSchema)]
struct GlobArgs {
    /// Such as src/**/*.ts. Without a slash it matches at any depth
    pattern: String,
    /// Folder to start from
    path: Option<String>,
}

#[async_trait]
impl TypedTool for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str = "List files by name. Honours .gitignore.";
    type Args = GlobArgs;
    const RETURNS: fn() -> serde_json::Value = returns::<Listing<Paths>>;

    fn title(args: &GlobArgs) -> String {
        title(&args.pattern, &args.path)
    }

    fn shared(_: &GlobArgs) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: GlobArgs) -> Result<Plan, ToolError> {
        let mut query = files(&cx, args.path, Some(args.pattern), MAX_FILES);
        let next = Next::Glob(query.clone());
        let fs = locate(&cx, &mut query, next).await?;
        let access = vec![Access::Read(query.root.clone())];
        Ok(Plan::new(access, async move {
            let search = async { Ok(fs.glob(query).await?) };
            let split = |path| (path, None);
            let (paths, rest) = list(&cx, search, ["file", "files"], split, |path, _| path).await?;
            let found = Paths { paths };
            Ok(Listing { found, rest })
        }))
    }
}

fn title(pattern: &str, path: &Option<String>) -> String {
    match path {
        Some(path) => format!("{pattern} in {path}"),
        None => pattern.into(),
    }
}

/// The folders that a glob starts with join the root, so policy judges where the search really goes.
fn files(cx: &CallContext, path: Option<String>, glob: Option<String>, limit: usize) -> FileQuery {
    let mut root = PathBuf::from(path.unwrap_or_default());
    let glob = glob.filter(|glob| !glob.is_empty()).map(|glob| {
        let plain = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
        let (folders, rest) = glob.split_at(glob[..plain].rfind('/').map_or(0, |at| at + 1));
        if !folders.is_empty() {
            root.push(folders);
        }
        match rest.is_empty() || rest.ends_with('/') {
            true => format!("{rest}**"),
            false if glob.contains('/') => rest.into(),
            false => format!("**/{rest}"),
        }
    });
    let secret = cx.view.get::<dyn SecretPaths>();
    let exclude = secret.map_or_else(|_| Vec::new(), |secret| secret.paths(&cx.session));
    FileQuery {
        root,
        glob,
        exclude,
        limit: limit * scale(cx),
        ..FileQuery::default()
    }
}

/// Resolves the query's root, and gives the file system on which to search.
async fn locate(
    cx: &CallContext,
    query: &mut FileQuery,
    next: Next,
) -> Result<Arc<dyn FileSystem>, ToolError> {
    let (root, fs) = resolve_for(cx.get()?, &cx.session, &query.root, next).await?;
    // Policy judges the root itself, and opens some that lie in a secret folder.
    query.exclude.retain(|secret| !root.starts_with(secret));
    query.root = root;
    Ok(fs)
}

/// What a search gives: its items, as many as fit, and a text of them.
async fn list<T, U>(
    cx: &CallContext,
    search: impl Future<Output = Result<Found<T>, ToolError>>,
    [one, many]: [&str; 2],
    split: impl Fn(T) -> (PathBuf, Option<(u64, String)>),
    item: impl Fn(String, Option<(u64, String)>) -> U,
) -> Result<(Vec<U>, Rest), ToolError> {
    let cancelled = || ToolError::new(codes::CANCELLED, "The search was cancelled.");
    let found = (cx.cancel.run_until_cancelled(search).await).ok_or_else(cancelled)??;
    let workspace = cx.get::<Workspace>()?;
    let (count, mut room) = (found.items.len(), MAX_BYTES * scale(cx));
    let (mut items, mut lines, mut location) = (Vec::new(), String::new(), None);
    for (path, at) in found.items.into_iter().map(split) {
        let path = workspace.display(&path);
        let Some(left) = room.checked_sub(path.len() + at.as_ref().map_or(0, |it| it.1.len()) + 8)
        else {
            break;
        };
        room = left;
        _ = match &at {
            Some((line, text)) => writeln!(lines, "{path}:{line}:{text}"),
            None => writeln!(lines, "{path}"),
        };
        location.get_or_insert_with(|| Location {
            path: path.clone(),
            line: at
                .as_ref()
                .map_or(1, |it| it.0.try_into().unwrap_or(u32::MAX)),
        });
        items.push(item(path, at));
    }
    let rest = Rest {
        summary: counted(items.len(), one, many),
        more: found.more || items.len() < count,
        failure: found.failure,
        lines,
        location,
    };
    Ok((items, rest))
}

/// A script's results take no room in the model's context, so it gets this many times more.
fn scale(cx: &CallContext) -> usize {
    if cx.is_sub_call() { 50 } else { 1 }
}

#[derive(Serialize, JsonSchema)]
struct Listing<T> {
    #[serde(flatten)]
    found: T,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Serialize, JsonSchema)]
struct Matches {
    matches: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    path: String,
    line: u64,
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Paths {
    paths: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Rest {
    /// Some are left out: narrow the search
    more: bool,
    /// What could not be searched
    failure: Option<String>,
    #[serde(skip)]
    lines: String,
    #[serde(skip)]
    summary: String,
    #[serde(skip)]
    location: Option<Location>,
}

impl<T: Serialize + Send + 'static> Render for Listing<T> {
    fn text(&self) -> String {
        let Rest { lines, summary, .. } = &self.rest;
        let mut out = lines.clone();
        if self.rest.more {
            _ = writeln!(out, "[the first {summary}; narrow the search for the rest]");
        } else if lines.is_empty() {
            _ = writeln!(out, "[{summary}]");
        }
        if let Some(failure) = &self.rest.failure {
            _ = writeln!(out, "[not all could be searched: {failure}]");
        }
        out
    }

    fn card(&self) -> Card {
        let more = if self.rest.more { " and more" } else { "" };
        Card {
            summary: format!("{}{more}", self.rest.summary),
            location: self.rest.location.clone(),
            ..Card::default()
        }
    }
}
