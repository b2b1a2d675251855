//! Allow rules: their text form, what they match, and which to offer for a command.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::{self, Part};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum Rule {
    /// `run cargo test *`: these words inside the sandbox, and with the `*` any that follow.
    Run {
        words: Vec<String>,
        more: bool,
    },
    /// `write docs`: a file, or all in a folder.
    Write(PathBuf),
    /// `host docs.rs` or `host localhost:3000`: that one, and no subdomain.
    Host(String),
    /// `tool NAME`, or `tool mcp__SERVER__*` for all that begin so.
    Tool(String),
    AcceptWritableGit,
}

const ACCEPT: &str = "accept writable .git";

/// For these the offered rule leaves the arguments open.
const READERS: &[&str] = &[
    "cat", "cd", "diff", "echo", "grep", "head", "ls", "pwd", "pytest", "rg", "tail", "wc",
];
/// For these it leaves open what follows the subcommand.
const SUBCOMMANDS: &[(&str, &[&str])] = &[
    ("cargo", &["build", "check", "clippy", "doc", "fmt", "test"]),
    ("git", &["blame", "diff", "log", "show", "status"]),
    ("go", &["build", "test", "vet"]),
    ("npm", &["test"]),
];
/// Options that make a program write files or run others. A rule's `*` never stands for one.
const ESCAPES: &[(&str, &[&str])] = &[
    ("cargo", &["--config", "-Z"]),
    ("find", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
    (
        "git",
        &[
            "--ou",
            "--ex",
            "--upload",
            "--receive",
            "--open",
            "--config",
            "-O",
            "-c",
        ],
    ),
    (
        "go",
        &[
            "-exec",
            "--exec",
            "-toolexec",
            "--toolexec",
            "-vettool",
            "--vettool",
        ],
    ),
    ("npm", &["--script", "--node-options"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("sed", &[""]),
    ("sort", &["-o", "--o", "--co"]),
];

impl Rule {
    pub fn covers_tool(&self, name: &str) -> bool {
        matches!(self, Self::Tool(rule)
            if rule == name || rule.strip_suffix('*').is_some_and(|start| name.starts_with(start)))
    }

    fn allows(&self, part: &Part) -> bool {
        let Self::Run { words, more } = self else {
            return false;
        };
        let Some(rest) = part.words.strip_prefix(&words[..]) else {
            return false;
        };
        match (more, listed(ESCAPES, &words[0])) {
            (false, _) => rest.is_empty() && !part.globs,
            (true, None) => true,
            (true, Some(escapes)) => {
                !part.globs
                    && !rest
                        .iter()
                        .any(|word| escapes.iter().any(|escape| word.starts_with(escape)))
            }
        }
    }

    /// The widest rule that is safe to offer and allows `part`.
    fn offer(part: &Part) -> Option<Self> {
        let run = |count: usize, more| Self::Run {
            words: part.words[..count].to_vec(),
            more,
        };
        let (program, second) = (
            part.words[0].as_str(),
            part.words.get(1).map_or("", String::as_str),
        );
        let reader = READERS.contains(&program).then(|| run(1, true));
        let subcommand = listed(SUBCOMMANDS, program).filter(|known| known.contains(&second));
        let offers = [
            reader,
            subcommand.map(|_| run(2, true)),
            Some(run(part.words.len(), false)),
        ];
        offers.into_iter().flatten().find(|rule| rule.allows(part))
    }
}

fn listed(
    table: &[(&str, &'static [&'static str])],
    program: &str,
) -> Option<&'static [&'static str]> {
    table.iter().find(|row| row.0 == program).map(|row| row.1)
}

/// The rules that `parts` need beyond `rules`, or `None` if no rule could allow them.
pub fn missing(rules: &[Rule], parts: &[Part]) -> Option<Vec<Rule>> {
    let mut missing: Vec<Rule> = Vec::new();
    for part in parts {
        if !rules.iter().chain(&missing).any(|rule| rule.allows(part)) {
            missing.push(Rule::offer(part)?);
        }
    }
    Some(missing)
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rule = match text
            .trim()
            .split_once(' ')
            .map(|(kind, rest)| (kind, rest.trim()))
        {
            _ if text.trim() == ACCEPT => Some(Self::AcceptWritableGit),
            Some(("write", path)) => Some(Self::Write(path.into())),
            Some(("host", host)) if !host.contains(['/', '*', '@', ' ']) => {
                Some(Self::Host(host.to_lowercase()))
            }
            Some(("tool", name)) => Some(Self::Tool(name.into())),
            Some(("run", command)) => {
                let start = command.strip_suffix(" *");
                match command::parse(start.unwrap_or(command)).as_deref() {
                    Some(
                        [
                            Part {
                                words,
                                globs: false,
                            },
                        ],
                    ) => Some(Self::Run {
                        words: words.clone(),
                        more: start.is_some(),
                    }),
                    _ => None,
                }
            }
            _ => None,
        };
        rule.ok_or_else(|| String::from("not a rule; write \"run WORDS\", \"run WORDS *\", \"write PATH\", \"host NAME\" or \"tool NAME\""))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run { words, more } => {
                let words = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
                write!(f, "run {words}{}", if *more { " *" } else { "" })
            }
            Self::Write(path) => write!(f, "write {}", path.display()),
            Self::Host(host) => write!(f, "host {host}"),
            Self::Tool(name) => write!(f, "tool {name}"),
            Self::AcceptWritableGit => f.write_str(ACCEPT),
        }
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing_for(rules: &[&str], text: &str) -> Option<Vec<String>> {
        let rules: Vec<_> = rules
            .iter()
            .map(|rule| Rule::try_from(rule.to_string()).unwrap())
            .collect();
        Some(
            missing(&rules, &command::parse(text)?)?
                .into_iter()
                .map(String::from)
                .collect(),
        )
    }

    const RULES: &[&str] = &[
        "run cd *",
        "run git show *",
        "run find *",
        "run cat *",
        "run make",
    ];

    #[test]
    fn rules_allow_every_part_or_name_what_is_missing() {
        let cases: &[(&str, &[&str])] = &[
            ("cd x && git show HEAD~1 2>&1 | cat", &[]),
            ("cat 'a b' \"c\" *.rs\nmake >/dev/null", &[]),
            ("find . -name '*.rs'", &[]),
            ("cd x && touch y", &["run touch y"]),
            ("find . -delete", &["run find . -delete"]),
            ("find . -del'ete'", &["run find . -delete"]),
            ("git show --output=f", &["run git show '--output=f'"]),
            ("./cat x", &["run ./cat x"]),
            ("make install", &["run make install"]),
            (
                "cargo test -q; cargo test x; ls",
                &["run cargo test *", "run ls *"],
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(missing_for(RULES, text).expect(text), *expected, "{text}");
            assert_eq!(
                missing_for(&[RULES, expected].concat(), text),
                Some(Vec::new()),
                "{text}"
            );
        }
    }

    #[test]
    fn what_cannot_be_known_matches_no_rule() {
        let cases = [
            "git show > f",
            "cat >/dev/nullx",
            "cat &> f",
            "cat x &&",
            "cat x;;",
            "cat |& cat",
            "time cat x",
            &"2>&1>&2 2>&1\n".repeat(80),
            "cat <(touch y)",
            "cat $(touch y)",
            "cat `touch y`",
            "cat \"$(touch y)\"",
            "cat $HOME",
            "PATH=. cat x",
            "cat x &",
            "cat 'x",
            "(cat x)",
            "find . *",
            "find . -{delete,print}",
            "find . -del\\ete",
            "cat <<E\n$(touch y)\nE",
            "cat x\r",
            "cat x #\ntouch y",
            "find . 2>&1 -delete",
            "",
        ];
        for text in cases {
            assert_eq!(missing_for(RULES, text), None, "{text}");
        }
    }

    /// Real bash, with every program replaced by a printer, must run just what the parser saw.
    #[test]
    fn bash_agrees_with_the_parser() {
        let pieces = [
            "aa", "bb", " ", " ", "'", "\"", ";", "&&", "\n", "-x", "\\", "$", "#", "=", "1",
            "2>&1", "'c d'",
        ];
        let printer = "PATH=/nonexistent; command_not_found_handle() { printf '%s\\x1f' \"$@\" >&3; printf '\\x1e' >&3; }; exec 3>&1\n";
        let mut random = fastrand::Rng::with_seed(7);
        let mut compared = 0;
        while compared < 150 {
            let text: String = (0..random.usize(1..10))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let Some(parts) = command::parse(&text) else {
                continue;
            };
            let ran = std::process::Command::new("bash")
                .args(["-c", &format!("{printer}{text}")])
                .output()
                .unwrap();
            let seen: String = parts
                .iter()
                .map(|part| part.words.join("\x1f") + "\x1f\x1e")
                .collect();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), seen, "{text:?}");
            compared += 1;
        }
    }
}
