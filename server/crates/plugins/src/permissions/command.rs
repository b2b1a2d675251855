//! Splits a shell command into the programs that it runs, if that can be known without running it.
//!
//! Only a small part of the shell's language is accepted, in one pass. A full grammar is of no use
//! here: tree-sitter's takes gigabytes of memory for a kilobyte of stray redirections.

/// A longer command is not parsed, and so matches no rule.
const MAX_BYTES: usize = 4096;
const BLANKS: [char; 2] = [' ', '\t'];
const REDIRECTS: &[&str] = &["2>&1", ">&2", "1>&2"];
/// These are harmless only before `/dev/null`.
const DISCARDS: &[&str] = &[">", "1>", "2>", "&>"];
/// Words that begin something other than a plain command.
const KEYWORDS: &str = "case coproc declare do done elif else esac export fi for function if in \
    local readonly select then time typeset unset until while";

/// One program with its arguments, unquoted.
#[derive(Debug, Default, PartialEq)]
pub struct Part {
    pub words: Vec<String>,
    /// An unquoted pattern could add any file's name to the words.
    pub globs: bool,
}

/// Accepts plain commands joined by `&&`, `||`, `;`, `|` and new lines. Anything else gives `None`:
/// expansions, substitutions, assignments, control flow, and redirections other than to `/dev/null`
/// or between the two outputs.
pub fn parse(text: &str) -> Option<Vec<Part>> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let (mut parts, mut rest, mut may_end) = (Vec::new(), text, false);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n']);
        if rest.is_empty() {
            return may_end.then_some(parts);
        }
        parts.push(part(&mut rest)?);
        may_end = rest.is_empty() || take(&mut rest, &[";", "\n"]);
        if !may_end && !take(&mut rest, &["&&", "||", "|"]) {
            return None;
        }
    }
}

/// Words, and then redirections.
fn part(rest: &mut &str) -> Option<Part> {
    let (mut part, mut redirected) = (Part::default(), false);
    loop {
        *rest = rest.trim_start_matches(BLANKS);
        if let Some(after) = after_redirect(rest) {
            (*rest, redirected) = (after, true);
        } else if ends_word(rest) || redirected {
            break;
        } else {
            let word = word(rest, &mut part.globs)?;
            part.words.push(word);
        }
    }
    let program = part.words.first()?;
    let keyword = KEYWORDS.split(' ').any(|keyword| keyword == program);
    (!keyword && !program.contains(['=', '*', '?', '%'])).then_some(part)
}

fn word(rest: &mut &str, globs: &mut bool) -> Option<String> {
    let mut word = String::new();
    while !ends_word(rest) {
        let first = rest.chars().next()?;
        *rest = &rest[first.len_utf8()..];
        if first == '\'' || first == '"' {
            let (quoted, after) = rest.split_once(first)?;
            let expands = first == '"' && quoted.contains(['$', '`', '\\']);
            if expands || quoted.contains(char::is_control) {
                return None;
            }
            word.push_str(quoted);
            *rest = after;
        } else if first.is_alphanumeric() || "-_./,:@%+=~^*?".contains(first) {
            *globs |= first == '*' || first == '?';
            word.push(first);
        } else {
            return None;
        }
    }
    Some(word)
}

/// What follows the harmless redirection that `rest` begins with.
fn after_redirect(mut rest: &str) -> Option<&str> {
    if !take(&mut rest, REDIRECTS) {
        take(&mut rest, DISCARDS).then_some(())?;
        rest = rest.trim_start_matches(BLANKS).strip_prefix("/dev/null")?;
    }
    ends_word(rest).then_some(rest)
}

fn ends_word(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with([' ', '\t', '\n', ';', '&', '|'])
}

/// Removes the first of `tokens` that `rest` begins with.
fn take(rest: &mut &str, tokens: &[&str]) -> bool {
    let after = tokens.iter().find_map(|token| rest.strip_prefix(token));
    after.map(|after| *rest = after).is_some()
}
