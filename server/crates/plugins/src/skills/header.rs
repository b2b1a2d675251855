//! A `SKILL.md`: a YAML header between lines of `---`, and then Markdown.

use std::collections::HashMap;

use belay_seams::Skill;
use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

const MAX_NAME: usize = 64;
const KEYS: [&str; 3] = ["name", "description", "disable-model-invocation"];
const NO: [&str; 6] = ["false", "no", "n", "off", "0", "null"];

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
    let mut fields = scalars(&without_others(&lines[start..end])).map_err(|error| {
        format!(
            "line {} is not valid YAML ({}); a value needs quotes if it holds `: ` or begins with a sign such as `[`",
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
            .is_some_and(|it| !NO.contains(&it.to_lowercase().as_str())),
    })
}

fn normal(key: &str) -> String {
    key.trim().to_lowercase().replace('_', "-")
}

/// Empties the fields of one line that belay has no use for. They are often no YAML, as in
/// `argument-hint: [a] [b]`.
fn without_others(lines: &[&str]) -> String {
    let is_field = |line: &str| line.starts_with(char::is_alphabetic);
    let kept = lines.iter().enumerate().map(|(at, line)| {
        let mut later = lines[at + 1..].iter().filter(|it| !it.is_empty());
        let is_other = |it: (&str, _)| !KEYS.contains(&normal(it.0).as_str());
        match is_field(line)
            && line.split_once(':').is_some_and(is_other)
            && later.next().is_none_or(|it| is_field(it))
        {
            true => "\n".into(),
            false => format!("{line}\n"),
        }
    });
    kept.collect()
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
    let pairs = items.as_chunks_mut().0.iter_mut();
    Ok(pairs
        .filter_map(|[key, value]| key.as_deref().map(normal).zip(value.take()))
        .collect())
}
