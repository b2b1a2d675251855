//! The `lsp` tool. A symbol is named by its line and its text, since models miscount columns.

use std::path::Path;
use std::sync::Arc;

use belay_kernel::View;
use belay_seams::*;
use belay_session::OpenCall;
use ropey::Rope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, MAX_RESULTS, hover, listing, places};
use super::connection::Failure;
use super::pool::Pool;
use super::server::{Server, uri_of};
use super::{files, rename};
use crate::text::counted;

pub struct Lsp(pub Vec<Arc<Pool>>);

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Definition,
    References,
    Hover,
    Diagnostics,
    Rename,
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::Definition => "definition",
            Self::References => "references",
            Self::Hover => "hover",
            Self::Diagnostics => "diagnostics",
            Self::Rename => "rename",
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    action: Action,
    path: String,
    line: Option<u32>,
    symbol: Option<String>,
    /// Which one on the line, from 1.
    occurrence: Option<usize>,
    new_name: Option<String>,
}

#[async_trait]
impl TypedTool for Lsp {
    const NAME: &str = "lsp";
    const DESCRIPTION: &str = "Ask the project's language server about the symbol written on a \
        line of a file, or rename it everywhere. diagnostics needs only path.";
    type Args = Args;
    const RETURNS: fn() -> Value = returns::<Answer>;

    fn title(args: &Args) -> String {
        let symbol = args.symbol.iter().map(|it| format!(" {it}"));
        let new_name = args
            .new_name
            .iter()
            .filter(|_| args.action == Action::Rename);
        let what = String::from_iter(symbol.chain(new_name.map(|it| format!(" to {it}"))));
        format!("{}{what} in {}", args.action.name(), args.path)
    }

    fn shared(args: &Args) -> bool {
        args.action != Action::Rename
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let path = cx
            .get::<dyn FileSystem>()?
            .resolve(args.path.as_ref())
            .await?;
        let pool = self.0.iter().find(|pool| pool.setup.serves(&path)).cloned();
        let pool = pool.ok_or_else(|| {
            ToolError::failed(format!(
                "No language server is set up for {}. Use grep.",
                args.path
            ))
        })?;
        let step = cx.step();
        let access = vec![Access::Read(path.clone())];
        if args.action != Action::Rename {
            return Ok(Plan::new(access, async move {
                let answer = step
                    .cancel
                    .run_until_cancelled(ask(&step, &pool, &path, &args))
                    .await;
                answer.unwrap_or_else(|| {
                    Err(ToolError::new(
                        codes::CANCELLED,
                        "The user cancelled the call.",
                    ))
                })
            }));
        }
        let new_name = args.new_name.as_deref().filter(|it| !it.trim().is_empty());
        let new_name = new_name.ok_or_else(|| invalid("A rename needs new_name.".into()))?;
        let changes = async {
            let (text, at) = target(&step, &path, &args).await?;
            let mut lease = pool.lease(&step).await.map_err(ToolError::failed)?;
            let (deadline, server) = (lease.deadline, lease.server());
            let work = async {
                let mut params = prepare(&step, server, &path, text, at, Action::Rename).await?;
                params["newName"] = new_name.trim().into();
                rename::changes(&step, server, params).await
            };
            let outcome = tokio::time::timeout_at(deadline, work).await;
            lease.finish(outcome).map_err(ToolError::failed)
        };
        Ok(match changes.await {
            Ok(changes) => rename::plan(cx, &pool.setup.workspace, access, changes),
            Err(error) => Plan {
                access,
                work: Err(error),
            },
        })
    }

    async fn recover(&self, view: &View, call: &OpenCall) -> Option<Verdict> {
        recover_writes(view, call).await
    }
}

fn invalid(message: String) -> ToolError {
    ToolError::new(codes::INVALID_ARGUMENTS, message)
}

/// The file's text, and the index of a character of the symbol.
async fn target(cx: &StepContext, path: &Path, args: &Args) -> Result<(Rope, usize), ToolError> {
    let (_, text) = files::read(cx, path)
        .await
        .map_err(|(Failure::Refused(why) | Failure::Broken(why))| ToolError::failed(why))?;
    if args.action == Action::Diagnostics {
        return Ok((text, 0));
    }
    let (Some(number @ 1..), Some(symbol)) = (
        args.line,
        args.symbol
            .as_deref()
            .map(str::trim)
            .filter(|it| !it.is_empty()),
    ) else {
        return Err(invalid(
            "Give line, from 1, and symbol as it is written there.".into(),
        ));
    };
    let index = number as usize - 1;
    let line = text.get_line(index).map(String::from).unwrap_or_default();
    let found = occurrences(&line, symbol);
    let byte = match (args.occurrence.filter(|&it| it > 0), &found[..]) {
        (_, []) => {
            let lines = text
                .lines()
                .zip(1u32..)
                .filter(|(line, _)| !occurrences(&line.to_string(), symbol).is_empty());
            let nearest = lines.map(|it| it.1).min_by_key(|it| it.abs_diff(number));
            let hint = nearest.map_or(", nor elsewhere in the file".into(), |it| {
                format!(". The nearest is on line {it}")
            });
            return Err(invalid(format!(
                "{symbol} is not on line {number} of {}{hint}.",
                args.path
            )));
        }
        (None, [first, rest @ ..]) if rest.is_empty() || args.action != Action::Rename => {
            Some(first)
        }
        (nth, _) => nth.and_then(|nth| found.get(nth - 1)),
    };
    let byte = byte.ok_or_else(|| {
        invalid(format!(
            "Line {number} has {symbol} {}. Say which with occurrence.",
            counted(found.len(), "time", "times")
        ))
    })?;
    // Of a path such as `a.b` or `a::b`, the last name is meant.
    let last = symbol
        .trim_end_matches(|c| !in_word(c))
        .trim_end_matches(in_word)
        .len();
    let at = text.line_to_char(index) + line[..byte + last].chars().count();
    Ok((text, at))
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Where `symbol` stands in `line`, other than inside a longer name.
fn occurrences(line: &str, symbol: &str) -> Vec<usize> {
    let whole = |&at: &usize| {
        !line[..at].ends_with(in_word) && !line[at + symbol.len()..].starts_with(in_word)
    };
    line.match_indices(symbol)
        .map(|it| it.0)
        .filter(whole)
        .collect()
}

/// Brings the server up to date, and gives the parameters that name the place.
async fn prepare(
    cx: &StepContext,
    server: &mut Server,
    path: &Path,
    text: Rope,
    at: usize,
    action: Action,
) -> Result<Value, Failure> {
    if action != Action::Diagnostics && !server.offers(&format!("{}Provider", action.name())) {
        return Err(Failure::Refused(format!(
            "{} does not offer {}.",
            server.setup.name,
            action.name()
        )));
    }
    let position = server.encoding.position(&text, at);
    server.refresh_open(cx, &[path.into()]).await;
    server.show(path, Some(text));
    server.refresh_disk(cx).await;
    if action != Action::Diagnostics {
        server.catch_up().await?;
    }
    Ok(json!({"textDocument": {"uri": uri_of(path)}, "position": position}))
}

async fn ask(cx: &StepContext, pool: &Pool, path: &Path, args: &Args) -> Result<Answer, ToolError> {
    let ((text, at), action) = (target(cx, path, args).await?, args.action);
    let workspace = &pool.setup.workspace;
    let mut lease = pool.lease(cx).await.map_err(ToolError::failed)?;
    let (deadline, server) = (lease.deadline, lease.server());
    let work = async {
        let mut params = prepare(cx, server, path, text, at, action).await?;
        let mut answer = if action == Action::Diagnostics {
            let found = server.diagnostics(&[path.into()]).await?.remove(path);
            let mut found = found.ok_or_else(|| {
                Failure::Refused("The server has said nothing about this file.".into())
            })?;
            found.sort_by_key(|it| (severity(it), it.range.start.line));
            let lines = found
                .iter()
                .take(MAX_RESULTS)
                .map(|it| diagnostic_line(&workspace.display(path), it));
            let first = found.first().map(|it| (path, it.range.start.line));
            listing(workspace, lines.collect(), found.len(), "diagnostic", first)
        } else {
            if action == Action::References {
                params["context"] = json!({"includeDeclaration": true});
            }
            let method = format!("textDocument/{}", action.name());
            let result = server.connection.request(&method, params).await?;
            match action {
                Action::Hover => hover(&result["contents"]),
                _ => places(cx, workspace, &result).await,
            }
        };
        if server.is_behind() {
            answer.text +=
                "\n[The server is still reading the project, so this may be incomplete.]";
        }
        Ok(answer)
    };
    let outcome = tokio::time::timeout_at(deadline, work).await;
    lease.finish(outcome).map_err(ToolError::failed)
}
