//! The files of a workspace that run outside the sandbox, and that the agent must not change unasked.

use std::path::{Path, PathBuf};

use belay_kernel::View;

seam!(UserScripts => "user-scripts");

const EXTENSIONS: [&str; 14] = [
    "bash", "cjs", "jar", "js", "lua", "mjs", "mts", "php", "pl", "py", "rb", "sh", "ts", "zsh",
];
/// How a command line begins a path, and what that stands for.
const STARTS: [(&str, &str); 4] = [
    ("$CLAUDE_PROJECT_DIR/", "./"),
    ("${CLAUDE_PROJECT_DIR}/", "./"),
    ("$HOME/", "~/"),
    ("${HOME}/", "~/"),
];

/// What one plugin runs outside the sandbox. A path is absolute, from `~` or from the workspace.
#[derive(Default)]
pub struct UserScripts(pub Vec<PathBuf>);

impl UserScripts {
    /// Claude Code's hooks and their settings are there, whether or not belay runs them.
    pub const FOLDER: &str = ".claude";

    pub fn registered(view: &View) -> Vec<PathBuf> {
        let all = view.all::<Self>().flat_map(|it| &it.value.0);
        all.cloned().collect()
    }

    /// The value for [`Confinement::scripts`](crate::Confinement::scripts), with links not followed.
    pub fn places(view: &View, root: &Path, home: Option<&Path>) -> Vec<PathBuf> {
        let full = |path: PathBuf| match (path.strip_prefix("~"), home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => root.join(path),
        };
        let all = Self::registered(view)
            .into_iter()
            .chain([Self::FOLDER.into()]);
        all.map(full).collect()
    }

    /// Adds a program that is given by its path, and each argument that is named like a script.
    /// Other arguments are taken for data, which is there to be changed.
    pub fn add_program(&mut self, argv: &[String], folder: &Path) {
        for (at, word) in argv.iter().enumerate() {
            if at > 1 && argv[0].ends_with("sh") && argv[at - 1] == "-c" {
                self.add_line(word, folder);
                continue;
            }
            let started = STARTS
                .iter()
                .find_map(|(start, meant)| Some(format!("{meant}{}", word.strip_prefix(start)?)));
            let word = started.as_ref().unwrap_or(word);
            let path = Path::new(word);
            let is_script = (at == 0 && word.contains('/'))
                || (path.extension()).is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known));
            if is_script && !word.contains(['$', '*', '=']) && !word.ends_with('/') {
                let folder = started.as_ref().map_or(folder, |_| Path::new(""));
                self.0.push(folder.join(path));
            }
        }
    }

    /// The same for each command of a shell's line.
    pub fn add_line(&mut self, line: &str, folder: &Path) {
        for command in line.split([';', '&', '|', '(', ')', '`', '\n']) {
            // The split may have cut a quotation in two.
            let rough = || {
                let words = command.split_whitespace();
                Vec::from_iter(words.map(|it| it.replace(['"', '\''], "")))
            };
            let mut argv = shlex::split(command).unwrap_or_else(rough);
            let leads =
                |it: &&String| it.contains('=') || ["env", "exec", "then"].contains(&it.as_str());
            let program = argv.iter().take_while(leads).count();
            self.add_program(&argv.split_off(program), folder);
        }
    }
}
