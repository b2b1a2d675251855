//! `read`: a file's text as it is, without line numbers, so that any part of it can anchor an edit.

use std::sync::Arc;

use belay_protocol::{Card, Image, Location};
use belay_seams::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Target;
use super::seen::{self, Part};

const MAX_LINES: u64 = 2000;
const MAX_BYTES: usize = 48 << 10;
const MAX_LINE_BYTES: usize = 8 << 10;
/// The only limit for a script.
const SCRIPT_BYTES: usize = 1 << 20;

pub struct Read;

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    path: String,
    /// First line, from 1
    offset: Option<u64>,
    /// Number of lines
    limit: Option<u64>,
}

#[async_trait]
impl TypedTool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Read a text file, up to 2000 lines or 48 KB a call, or an image.";
    type Args = Args;
    const RETURNS: fn() -> serde_json::Value = returns::<Excerpt>;

    fn title(args: &Args) -> String {
        args.path.clone()
    }

    fn shared(_: &Args) -> bool {
        true
    }

    async fn plan(&self, cx: CallContext, args: Args) -> Result<Plan, ToolError> {
        let (lines, max_bytes, max_line_bytes) = match cx.is_sub_call() {
            true => (SCRIPT_BYTES as u64, SCRIPT_BYTES, SCRIPT_BYTES),
            false => (MAX_LINES, MAX_BYTES, MAX_LINE_BYTES),
        };
        let range = LineRange {
            first: args.offset.unwrap_or(1).max(1),
            max_lines: (args.limit.filter(|&limit| limit > 0))
                .map_or(lines, |limit| limit.min(lines)),
            max_bytes,
            max_line_bytes,
        };
        let (file, fs) = Target::resolve_for(&cx, &args.path, Next::Lines(range)).await?;
        let access = vec![Access::Read(file.path.clone())];
        Ok(Plan::new(access, read(cx, fs, file, range)))
    }
}

async fn read(
    cx: CallContext,
    fs: Arc<dyn FileSystem>,
    file: Target,
    range: LineRange,
) -> Result<Excerpt, ToolError> {
    if let Some(image) = keep_image(&cx.view, &file.path).await? {
        return Ok(Excerpt {
            location: file.at(1),
            image: Some(image),
            ..Excerpt::default()
        });
    }

    let (lines, first) = (fs.read_lines(&file.path, range).await?, range.first);
    if lines.count == 0 && first > 1 {
        let total = lines.total.map(|total| format!(", at line {total}"));
        let (name, total) = (&file.name, total.unwrap_or_default());
        let message = format!("{name} ends before line {first}{total}.");
        return Err(ToolError::new(codes::INVALID_ARGUMENTS, message));
    }
    if let (Some(hash), Some(total)) = (&lines.hash, lines.total) {
        // With a line cut, none of the range counts as seen.
        let to = first + if lines.cut { 0 } else { lines.count };
        let part = (first > 1 || to <= total).then_some(Part {
            from: first,
            to,
            total,
        });
        seen::record(&cx, &file, hash, part);
    }
    Ok(Excerpt {
        location: file.at(first.try_into().unwrap_or(u32::MAX)),
        text: lines.text,
        first,
        count: lines.count,
        total: lines.total,
        more: lines.more,
        image: None,
    })
}

#[derive(Default, Serialize, JsonSchema)]
struct Excerpt {
    #[serde(skip)]
    location: Option<Location>,
    /// In a script up to 1 MB, of any number of lines
    text: String,
    first: u64,
    count: u64,
    total: Option<u64>,
    /// The file goes on at line first + count
    more: bool,
    #[serde(skip)]
    image: Option<Image>,
}

impl Excerpt {
    fn picture(&self) -> Option<String> {
        let image = self.image.as_ref()?;
        Some(format!(
            "{}, {}x{}",
            image.media_type, image.width, image.height
        ))
    }

    fn span(&self) -> String {
        let of = self.total.map(|total| format!(" of {total}"));
        let last = self.first + self.count - 1;
        format!("lines {}-{last}{}", self.first, of.unwrap_or_default())
    }
}

impl Render for Excerpt {
    fn text(&self) -> String {
        let (text, next) = (&self.text, self.first + self.count);
        match (self.count, self.more) {
            (0, _) => format!("[{}]", self.picture().unwrap_or("empty file".into())),
            (_, true) => format!("{text}\n[{}; go on with offset {next}]", self.span()),
            (_, false) => text.clone(),
        }
    }

    fn images(&self) -> Vec<Image> {
        Vec::from_iter(self.image.clone())
    }

    fn card(&self) -> Card {
        Card {
            summary: self
                .picture()
                .unwrap_or_else(|| match self.more || self.first > 1 {
                    true => self.span(),
                    false => crate::text::counted(self.count as usize, "line", "lines"),
                }),
            location: self.location.clone(),
            ..Card::default()
        }
    }
}
