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
            list(&cx, search, ["match", "matches"], split).await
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
            list(&cx, search, ["file", "files"], |path| (path, None)).await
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
        limit,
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

async fn list<T>(
    cx: &CallContext,
    search: impl Future<Output = Result<Found<T>, ToolError>>,
    [one, many]: [&str; 2],
    split: impl Fn(T) -> (PathBuf, Option<(u64, String)>),
) -> Result<Listing, ToolError> {
    let cancelled = || ToolError::new(codes::CANCELLED, "The search was cancelled.");
    let found = (cx.cancel.run_until_cancelled(search).await).ok_or_else(cancelled)??;
    let workspace = cx.get::<Workspace>()?;
    let (count, mut room) = (found.items.len(), MAX_BYTES);
    let hits = found.items.into_iter().map(split).map_while(|(path, at)| {
        let (path, (line, text)) = (workspace.display(&path), at.unzip());
        room = room.checked_sub(path.len() + text.as_ref().map_or(0, String::len) + 8)?;
        Some(Hit { path, line, text })
    });
    let hits: Vec<_> = hits.collect();
    Ok(Listing {
        summary: counted(hits.len(), one, many),
        more: found.more || hits.len() < count,
        failure: found.failure,
        hits,
    })
}

#[derive(Serialize)]
struct Listing {
    #[serde(skip)]
    summary: String,
    hits: Vec<Hit>,
    more: bool,
    failure: Option<String>,
}

#[derive(Serialize)]
struct Hit {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

impl Render for Listing {
    fn text(&self) -> String {
        let mut out = String::new();
        for Hit { path, line, text } in &self.hits {
            _ = match line.zip(text.as_ref()) {
                Some((line, text)) => writeln!(out, "{path}:{line}:{text}"),
                None => writeln!(out, "{path}"),
            };
        }
        if self.more {
            _ = writeln!(
                out,
                "[the first {}; narrow the search for the rest]",
                self.summary
            );
        } else if self.hits.is_empty() {
            _ = writeln!(out, "[{}]", self.summary);
        }
        if let Some(failure) = &self.failure {
            _ = writeln!(out, "[not all could be searched: {failure}]");
        }
        out
    }

    fn card(&self) -> Card {
        let location = self.hits.first().map(|hit| Location {
            path: hit.path.clone(),
            line: hit.line.unwrap_or(1).try_into().unwrap_or(u32::MAX),
        });
        Card {
            summary: format!(
                "{}{}",
                self.summary,
                if self.more { " and more" } else { "" }
            ),
            location,
            ..Card::default()
        }
    }
}
