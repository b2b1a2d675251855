//! Splits a shell command into the programs that it runs, if that can be known without running it.

use tree_sitter::{Node, Parser};

/// A longer command is not parsed, and so matches no rule.
const MAX_BYTES: usize = 4096;

/// One program with its arguments, unquoted.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub words: Vec<String>,
    /// An unquoted pattern could add any file's name to the words.
    pub globs: bool,
}

/// Accepts plain commands joined by `&&`, `||`, `;`, `|` and new lines. Anything else gives `None`:
/// expansions, substitutions, assignments, control flow, and redirections other than to `/dev/null`
/// or between the two outputs.
pub fn parse(text: &str) -> Option<Vec<Part>> {
    // The grammar and bash disagree about some of these.
    let odd = |c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c);
    if text.len() > MAX_BYTES || text.contains(odd) || text.contains("\\\n") {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let tree = parser
        .parse(text, None)
        .filter(|tree| !tree.root_node().has_error())?;
    let (mut parts, mut pending, mut covered) = (Vec::new(), vec![tree.root_node()], 0);
    while let Some(node) = pending.pop() {
        let source = text.get(node.byte_range())?;
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" => {
                let children: Vec<_> = node.children(&mut node.walk()).collect();
                pending.extend(children.into_iter().rev());
                continue;
            }
            "command" => parts.push(part(node, source, text)?),
            "file_redirect" if harmless_redirect(source) => {}
            "&&" | "||" | ";" | "|" => {}
            _ => return None,
        }
        text.get(covered..node.start_byte())?
            .trim()
            .is_empty()
            .then_some(())?;
        covered = node.end_byte();
    }
    (!parts.is_empty() && text[covered..].trim().is_empty()).then_some(parts)
}

fn harmless_redirect(source: &str) -> bool {
    let source = source.replacen("> ", ">", 1);
    [
        "2>&1",
        ">&2",
        "1>&2",
        ">/dev/null",
        "1>/dev/null",
        "2>/dev/null",
        "&>/dev/null",
    ]
    .contains(&&*source)
}

fn part(command: Node, source: &str, text: &str) -> Option<Part> {
    let (mut globs, mut pending) = (false, vec![command]);
    while let Some(node) = pending.pop() {
        let piece = text.get(node.byte_range())?;
        match node.kind() {
            "command" | "command_name" | "concatenation" => {
                pending.extend(node.children(&mut node.walk()))
            }
            "word" | "number"
                if piece
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_./,:@%+=~^*?".contains(c)) =>
            {
                globs |= piece.contains(['*', '?']);
            }
            "string" if !piece.contains(['$', '`', '\\']) => {}
            "raw_string" => {}
            _ => return None,
        }
    }
    let words = shlex::split(source).filter(|_| !source.contains('\n'))?;
    let program = words.first()?;
    (!program.contains(['=', '*', '?'])).then_some(Part { words, globs })
}
