//! The tool: its arguments, what policy judges, and the text for the model.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use belay_protocol::{Card, Location};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::{Lines, line_text, note};
use super::grammar::{Grammar, Kind};
use super::source::{self, Flaw, MAX_READ, Source};
use super::words::is_word;
use crate::text::counted;

const MAX_OUTLINE: usize = 24 << 10;
const LANGUAGES: &str = "Rust, Python, TypeScript, JavaScript, Go, Java, C or C++";

pub struct Lookup;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// Exact, such as parse or Type::parse
    name: Option<String>,
    /// File or folder to look in. A file with no name gives its outline
    path: Option<String>,
}

#[async_trait]
impl TypedTool for Lookup {
    const NAME: &str = "symbols";
    const DESCRIPTION: &str = "Find where a name is defined, called and used. For Rust, Python, TS, JS, Go, Java, C, C++.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Listing>;

    fn title(args: &Args) -> String {
        let parts = [&args.name, &args.path].into_iter().flatten();
        Vec::from_iter(parts.map(String::as_str).filter(|it| !it.is_empty())).join(" in ")
    }

    fn shared(_: &Args) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let name = args.name.filter(|it| !it.trim().is_empty());
        let name = name.as_deref().map(split).transpose()?;
        let path = PathBuf::from(args.path.unwrap_or_default());
        let root = cx.get::<dyn FileSystem>()?.resolve(&path).await?;
        let access = vec![Access::Read(root.clone())];
        Ok(Plan::new(access, async move {
            let work = async {
                match name {
                    Some(name) => find(&cx, name, root).await,
                    None => outline(&cx, root).await,
                }
            };
            let cancelled = || ToolError::new(codes::CANCELLED, "The search was cancelled.");
            (cx.cancel.run_until_cancelled(work).await).ok_or_else(cancelled)?
        }))
    }
}

/// The qualifier and the name in such text as `a::Type<T>::name()`, `object.name` or `fn name`.
fn split(text: &str) -> Result<(String, String), ToolError> {
    let (mut plain, mut depth) = (String::new(), 0);
    for it in text.replace("->", ".").chars() {
        match it {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth -= 1,
            _ if depth == 0 => plain.push(it),
            _ => {}
        }
    }
    let last = plain.split_whitespace().last().unwrap_or_default();
    let mut words = (last.rsplit([':', '.', '#', '!', '~', '@'])).filter(|it| !it.is_empty());
    match words.next().filter(|it| it.bytes().all(is_word)) {
        Some(name) => Ok((words.next().unwrap_or_default().into(), name.into())),
        None => Err(invalid(
            "`name` must be an identifier. For a pattern, use grep.",
        )),
    }
}

fn invalid(why: impl Into<String>) -> ToolError {
    ToolError::new(codes::INVALID_ARGUMENTS, why)
}

async fn read(cx: &CallContext, path: &Path) -> Result<Vec<u8>, ToolError> {
    let file = cx.get::<dyn FileSystem>()?.read(path, MAX_READ).await?;
    Ok(file.ok_or_else(|| FsError::NotFound(path.into()))?)
}

async fn find(
    cx: &CallContext,
    (qualifier, name): (String, String),
    root: PathBuf,
) -> Result<Listing, ToolError> {
    let (workspace, mut overlays) = (cx.get::<Workspace>()?, BTreeMap::new());
    // A folder may be named like a source file, as `three.js` is.
    let file = match Grammar::of(&root) {
        Some(_) => read(cx, &root).await.ok(),
        None => None,
    };
    if let Some(file) = file {
        overlays.insert(root.clone(), file);
    } else if !root.starts_with(&workspace.root) {
        return Err(invalid(
            "Outside the workspace, `path` must be a source file. Use grep.",
        ));
    } else if let Ok(fs) = cx.view.get::<dyn FileSystem>() {
        for path in fs.unsaved_files() {
            if Grammar::of(&path).is_some()
                && let Ok(file) = read(cx, &path).await
            {
                overlays.insert(path, file);
            }
        }
    }
    let secret = cx.view.get::<dyn SecretPaths>();
    let query = SymbolQuery {
        name,
        qualifier,
        root,
        exclude: secret.map_or_else(|_| Vec::new(), |it| it.in_any_mode(&cx.session)),
        overlays,
    };
    let found = cx.get::<dyn SymbolIndex>()?.find(query).await?;
    let mut listing = Listing::default();
    let mut counts = Vec::new();
    for (sites, one, many) in [
        (found.definitions, "definition", "definitions"),
        (found.calls, "call", "calls"),
        (found.references, "other use", "other uses"),
    ] {
        let count = counted(sites.items.len(), one, many);
        _ = match (sites.items.is_empty(), sites.more) {
            (true, _) => writeln!(listing.text, "{count}"),
            (_, false) => writeln!(listing.text, "{count}:"),
            (_, true) => writeln!(listing.text, "The first {count}; give a path for the rest:"),
        };
        counts.push(count + if sites.more { " and more" } else { "" });
        for site in sites.items {
            let (path, line, text) = (workspace.display(&site.path), site.line, site.text);
            _ = match site.context {
                context if context.is_empty() => writeln!(listing.text, "{path}:{line}: {text}"),
                context => writeln!(listing.text, "{path}:{line}: [{context}] {text}"),
            };
            let line = line as u32;
            listing.places.push(Location { path, line });
        }
    }
    listing.summary = counts.join(", ");
    listing.notes = found.notes;
    Ok(listing)
}

async fn outline(cx: &CallContext, path: PathBuf) -> Result<Listing, ToolError> {
    if Grammar::of(&path).is_none() {
        let why = format!("Give a `name`, or as `path` a file in {LANGUAGES}.");
        return Err(invalid(why));
    }
    let (shown, file) = (
        cx.get::<Workspace>()?.display(&path),
        read(cx, &path).await?,
    );
    let work = move || outline_of(shown, &Source::parse(&path, source::decode(file)));
    (tokio::task::spawn_blocking(work).await).map_err(ToolError::failed)
}

/// A line for each definition, with the lines that it spans, indented under the one around it.
fn outline_of(path: String, Source { text, parsed }: &Source) -> Listing {
    let (mut listing, all) = (Listing::default(), &parsed.definitions);
    let (mut lines, mut depths, mut previous) = (Lines::default(), Vec::<usize>::new(), 0);
    // In a long outline, fields would crowd out the functions.
    let fields = all.len() <= 200;
    for it in all {
        let depth = it.parent.map_or(0, |it| depths[it] + 1);
        depths.push(depth);
        let first = lines.at(text, it.name.start);
        if first == previous || (it.kind == Kind::Field && !fields) {
            continue;
        }
        if listing.text.len() > MAX_OUTLINE {
            let note = format!("cut before line {first}; give a name, or read on from there");
            listing.notes.push(note);
            break;
        }
        previous = first;
        let span = match lines.at(text, text[..it.whole.end].trim_ascii_end().len()) {
            last if last > first => format!("{first}-{last}"),
            _ => first.to_string(),
        };
        let (indent, line) = (" ".repeat(depth), line_text(text, it.name.start));
        _ = writeln!(listing.text, "{indent}{span}: {line}");
    }
    listing.summary = counted(all.len(), "definition", "definitions");
    if all.is_empty() {
        listing.text = format!("{}\n", listing.summary);
    }
    if !fields && all.iter().any(|it| it.kind == Kind::Field) {
        listing.notes.push("fields are left out".into());
    }
    if parsed.flaw != Flaw::None {
        listing.notes.push(note(&path, parsed.flaw));
    }
    listing.places.push(Location { path, line: 1 });
    listing
}

#[derive(Default, Serialize, JsonSchema)]
struct Listing {
    #[serde(skip)]
    summary: String,
    text: String,
    places: Vec<Location>,
    notes: Vec<String>,
}

impl Render for Listing {
    fn text(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("[{note}]\n"));
        notes.fold(self.text.clone(), |text, note| text + &note)
    }

    fn card(&self) -> Card {
        let summary = match self.notes.first() {
            Some(note) => format!("{} ({note})", self.summary),
            None => self.summary.clone(),
        };
        Card {
            summary,
            location: self.places.first().cloned(),
            ..Card::default()
        }
    }
}
