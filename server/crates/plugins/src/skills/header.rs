//! A `SKILL.md`: a YAML header between lines of `---`, and then Markdown.

use std::collections::HashMap;

use belay_seams::Skill;
use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

const MAX_NAME: usize = 64;

/// `text` has LF line ends. A skill without a name has its folder's. An error is the cause.
pub fn parse(text: &str, folder: &str) -> Result<Skill, String> {
    let lines = Vec::from_iter(text.lines());
    let is_rule = |line: &&str| line.trim_end() == "---";
    let open = lines.iter().position(|line| !line.trim().is_empty());
    let start = 1 + open
        .filter(|&at| is_rule(&lines[at]))
        .ok_or("it must begin with a header between two lines of `---`")?;
    let length = lines[start..].iter().position(is_rule);
    let end = start + length.ok_or("its header has no closing `---`")?;
    let mut fields = scalars(&(lines[start..end].join("\n") + "\n")).map_err(|error| {
        format!(
            "line {} is not valid YAML ({}); a value with `: ` in it needs quotes",
            start + error.marker().line(),
            error.info()
        )
    })?;
    let mut field =
        |key: &str| Some(fields.remove(key)?.trim().to_owned()).filter(|it| !it.is_empty());
    let name = field("name").as_deref().unwrap_or(folder).to_lowercase();
    let fits = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    if name.chars().count() > MAX_NAME || !name.chars().all(fits) {
        return Err(format!(
            "its name must be at most {MAX_NAME} letters, digits and hyphens"
        ));
    }
    Ok(Skill {
        name,
        description: field("description").ok_or("its header needs a `description` that is text")?,
        body: lines[end + 1..].join("\n").trim().into(),
        file: None,
        user_only: field("disable-model-invocation")
            .is_some_and(|it| it.eq_ignore_ascii_case("true")),
    })
}

/// The top level's keys that have plain values. No tree is built, so neither aliases nor nesting
/// can make a small header costly.
fn scalars(yaml: &str) -> Result<HashMap<String, String>, ScanError> {
    let (mut parser, mut depth) = (Parser::new_from_str(yaml), 0);
    // Keys and values in turn, with `None` for one that is no scalar.
    let mut items = Vec::new();
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => break,
            Event::SequenceStart(..) if depth == 0 => break,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                items.extend((depth == 1).then_some(None));
                depth += 1;
            }
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            Event::Scalar(text, ..) if depth == 1 => items.push(Some(text)),
            Event::Alias(_) if depth == 1 => items.push(None),
            _ => {}
        }
    }
    let pairs = items.chunks_exact_mut(2);
    Ok(pairs
        .filter_map(|it| it[0].take().zip(it[1].take()))
        .collect())
}
