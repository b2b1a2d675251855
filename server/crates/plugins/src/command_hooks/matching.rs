//! Which calls a hook is for: its group's `matcher`, and its own `if`.

use std::path::Path;

use regex::Regex;
use serde_json::Value;

#[derive(Clone)]
pub enum Matcher {
    All,
    /// `Edit|Write`, which does not match `TodoWrite`.
    Names(Vec<String>),
    /// Found anywhere in the name.
    Pattern(Regex),
}

impl Matcher {
    pub fn new(text: &str) -> Option<Self> {
        let is_listed = |c: char| c.is_ascii_alphanumeric() || "_-|, ".contains(c);
        Some(match text.trim() {
            "" | "*" => Self::All,
            text if text.chars().all(is_listed) => {
                Self::Names(text.split(['|', ',']).map(|it| it.trim().into()).collect())
            }
            text => Self::Pattern(Regex::new(text).ok()?),
        })
    }

    /// An event without names takes no matcher.
    pub fn matches(&self, names: &[&str]) -> bool {
        let one = |name: &&str| match self {
            Self::All => true,
            Self::Names(listed) => listed.iter().any(|it| it.eq_ignore_ascii_case(name)),
            Self::Pattern(pattern) => pattern.is_match(name),
        };
        names.is_empty() || names.iter().any(one)
    }
}

/// `Tool`, `Bash(git push *)` or `Edit(*.ts)`. In doubt it holds, so that the hook runs.
pub fn holds(rule: &str, names: &[&str], input: &Value, root: &Path) -> bool {
    let (tool, pattern) = match rule
        .trim()
        .strip_suffix(')')
        .and_then(|it| it.split_once('('))
    {
        Some((tool, pattern)) => (tool, Some(pattern)),
        None => (rule.trim(), None),
    };
    let named = |name: &&str| wildcard(tool)(name) || (tool, *name) == ("Edit", "Write");
    if !names.iter().any(named) {
        return false;
    }
    match (
        pattern,
        input["command"].as_str(),
        input["file_path"].as_str(),
    ) {
        (Some(pattern), Some(command), _) if names[0] == "Bash" => runs(pattern, command),
        (Some(pattern), _, Some(path)) => {
            let pattern = pattern
                .trim_start_matches("./")
                .trim_start_matches(['~', '/']);
            let (glob, path) = (
                globset::Glob::new(&format!("**/{pattern}")).ok(),
                root.join(path),
            );
            glob.is_none_or(|glob| glob.compile_matcher().is_match(path))
        }
        _ => true,
    }
}

/// Whether the line, or any command in it, fits. It also splits inside quotes, which errs on the safe side.
fn runs(pattern: &str, line: &str) -> bool {
    let pattern = pattern
        .strip_suffix(":*")
        .map_or(pattern.into(), |it| format!("{it} *"));
    let leads = [
        "if", "then", "else", "do", "while", "!", "{", "time", "env", "nohup",
    ];
    let parts = line
        .split([';', '&', '|', '\n', '(', ')', '`'])
        .map(|part| {
            let words = part
                .split_whitespace()
                .skip_while(|it| it.contains('=') || leads.contains(it));
            Vec::from_iter(words).join(" ")
        });
    let mut candidates = parts.chain([line.into()]);
    let fits = wildcard(&pattern);
    candidates.any(|part| fits(&part) || pattern.strip_suffix(" *") == Some(&part))
}

fn wildcard(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let pattern = Vec::from_iter(pattern.split('*').map(regex::escape)).join(".*");
    let regex = Regex::new(&format!("(?s)^{pattern}$")).ok();
    move |text| regex.as_ref().is_none_or(|it| it.is_match(text))
}

#[test]
fn conditions_hold_for_any_command_of_a_line_and_for_paths() {
    use serde_json::json;
    for (rule, tool, input, expected) in [
        (
            "Bash(git push *)",
            "Bash",
            json!({"command": "ls && A=1 git  push"}),
            true,
        ),
        (
            "Bash(rm:*)",
            "Bash",
            json!({"command": "echo $(rm x)"}),
            true,
        ),
        ("Bash(rm *)", "Bash", json!({"command": "rmdir x"}), false),
        ("Bash(rm *)", "Read", json!({"file_path": "/w/rm x"}), false),
        (
            "Edit(*.ts)",
            "Write",
            json!({"file_path": "/w/src/a.ts"}),
            true,
        ),
        (
            "Edit(./src/**)",
            "Edit",
            json!({"file_path": "/w/docs/a.ts"}),
            false,
        ),
    ] {
        assert_eq!(
            holds(rule, &[tool], &input, Path::new("/w")),
            expected,
            "{rule} {input}"
        );
    }
}
