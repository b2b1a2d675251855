//! Asks the installed Helix, through `hx --health`, what it ships with.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::exit::usage;

pub struct Helix {
    program: &'static str,
    /// Its config folder and working folder, so that no file of the user's adds to the answers.
    empty: TempDir,
}

impl Helix {
    /// Some distributions name the program `helix`, and have another `hx`.
    pub fn find() -> Result<Self> {
        let empty = tempfile::tempdir()?;
        std::fs::create_dir(empty.path().join(".helix"))?;
        for program in ["hx", "helix"] {
            match Command::new(program).arg("--version").output() {
                Ok(output) if output.stdout.starts_with(b"helix") => {
                    return Ok(Self { program, empty });
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(error).context(format!("cannot run `{program}`"));
                }
                _ => {}
            }
        }
        Err(usage(
            "neither `hx` nor `helix` is on PATH; belay asks Helix for each language's servers",
        ))
    }

    /// The servers that Helix gives a language, in order. `None` if it has no such language.
    pub fn servers(&self, language: &str) -> Result<Option<Vec<String>>> {
        let report = self.health(language)?;
        let mut lines = report.lines();
        if !lines
            .next()
            .is_some_and(|line| line.starts_with("Configured language server"))
        {
            return Ok(None);
        }
        let name = |line: &str| {
            let found = line
                .split_once(['✓', '✘'])
                .and_then(|(_, rest)| rest.split_once(": "));
            let name = found.map(|(name, _)| name.trim().to_owned());
            // Older versions print only the command, from which the name cannot be told.
            name.with_context(|| format!("`{} --health {language}` names no server in {line:?}; belay needs Helix 25.07 or later", self.program))
        };
        lines
            .take_while(|line| line.starts_with(' '))
            .map(name)
            .collect::<Result<_>>()
            .map(Some)
    }

    /// The languages of which a server is installed.
    pub fn served(&self) -> Result<Vec<String>> {
        let (mut served, mut language) = (Vec::new(), "");
        let table = self.health("languages")?;
        for row in table.lines() {
            let mut cells = row.split_whitespace();
            // A language's second server has a row with no name.
            if !row.starts_with(' ') {
                language = cells.next().unwrap_or_default();
            }
            if cells.next() != Some("✓") {
                continue;
            }
            match language.strip_suffix('…') {
                None => served.push(language.to_owned()),
                // The table is cut to the terminal's width, but the suggestions for a wrong name are whole.
                Some(start) => {
                    let suggestions = self.health(language)?;
                    let last = suggestions.lines().last().unwrap_or_default();
                    let names = last
                        .split([' ', ','])
                        .filter(|name| name.starts_with(start));
                    served.extend(names.map(str::to_owned));
                }
            }
        }
        Ok(served)
    }

    fn health(&self, topic: &str) -> Result<String> {
        let output = Command::new(self.program)
            .args(["--health", topic])
            .env("XDG_CONFIG_HOME", self.empty.path())
            .current_dir(self.empty.path())
            .stdin(Stdio::null())
            .output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{} --health {topic}` failed: {}",
            self.program,
            errors.trim()
        );
        let coloured = String::from_utf8_lossy(&output.stdout);
        Ok(anstream::adapter::strip_str(&coloured).to_string())
    }
}
