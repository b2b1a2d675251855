//! What a user does, as keys for Helix and for Neovim. Each action waits until the editor can take the next.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::terminal::Terminal;
use crate::support::{World, repository, wait_for, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Helix,
    Neovim,
}

const MARKER: &str = "━ belay: write";

/// Stands in for `belay`, to note the server's process id and what the editor has told it.
const WRAPPER: &str = r#"#!/usr/bin/env bash
: >"$HOME/heard.$$"
echo $$ >>"$HOME/servers"
exec belay "$@" < <(exec tee "$HOME/heard.$$" 2>/dev/null)
"#;

pub struct Editor<'a> {
    pub terminal: Terminal<'a>,
    kind: Kind,
    world: &'a World,
}

impl<'a> Editor<'a> {
    pub fn start(kind: Kind, world: &'a World, columns: u16, file: &str) -> Self {
        fs::create_dir(world.path(".git")).unwrap();
        let wrapper = world.home.join("wrapper");
        world.write(&wrapper, WRAPPER);
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        let (program, path, settings, command) = match kind {
            Kind::Helix => {
                world.run(&["setup", "helix", "--yes"]).ok();
                let path = world.home.join(".config/helix/languages.toml");
                let settings = world.read(&path);
                ("hx", path, settings, "command = \"belay\"")
            }
            Kind::Neovim => {
                let manual = world.read(repository().join("docs/editors.md"));
                let settings = manual.split("```").find_map(|it| it.strip_prefix("lua\n"));
                let path = world.home.join(".config/nvim/init.lua");
                ("nvim", path, settings.unwrap().into(), "cmd = { \"belay\"")
            }
        };
        let wrapped = command.replace("belay", wrapper.to_str().unwrap());
        world.write(path, settings.replace(command, &wrapped));
        let terminal = Terminal::start(world, columns, &[program, file]);
        let editor = Self {
            terminal,
            kind,
            world,
        };
        editor.wait_for_server(1, "textDocument/didOpen");
        editor
    }

    /// About the line under the cursor.
    pub fn ask(&self, question: &str) {
        self.terminal
            .enter(&format!("{}{question}", self.pick(" ii", ":Belay ask ")));
    }

    pub fn open_chat(&self) {
        self.terminal.write(self.pick(" ic", ":Belay openChat\r"));
        self.terminal.shows(MARKER);
    }

    /// Closes the other windows, such as the one that asking opens for the chat.
    pub fn show_only(&self, file: &str) {
        self.terminal.press(&["C-w", "o"]);
        self.terminal.enter(&format!(":edit {file}"));
        self.terminal.hides(MARKER);
    }

    pub fn begin_draft(&self) {
        self.terminal.write(self.pick("ggi", "GA"));
        self.terminal.shows(self.typing());
    }

    pub fn stop_typing(&self) {
        self.terminal.press(&["Escape"]);
        self.terminal.hides(self.typing());
    }

    pub fn steer_with_draft(&self) {
        self.terminal.enter(self.pick(" is", ":Belay steer"));
    }

    pub fn send(&self, draft: &str) {
        self.begin_draft();
        self.terminal.write(draft);
        self.terminal.shows(draft);
        if self.kind == Kind::Helix {
            self.terminal.press(&["M-Enter"]);
            // With the draft still on its way, Escape could be read as part of the same key.
            wait_until("the message", || {
                self.world
                    .data("inbox/add")
                    .iter()
                    .any(|it| it.to_string().contains(draft))
            });
        }
        self.stop_typing();
        if self.kind == Kind::Neovim {
            self.terminal.enter(":Belay send");
        }
    }

    /// Shows the file as it is on disk.
    pub fn open_anew(&self, file: &str) {
        self.show_only(file);
        self.terminal.enter(self.pick(":reload", ":checktime"));
    }

    /// Drops the buffer's changes. Neovim's `:checktime` would ask first, and its dialog eats keys.
    pub fn reload(&self) {
        self.terminal.enter(self.pick(":reload", ":edit!"));
    }

    pub fn go_to_line(&self, line: usize) {
        self.terminal.write(&format!("{line}G"));
    }

    /// Runs the code action whose title begins so.
    #[track_caller]
    pub fn choose(&self, title: &str) {
        self.terminal.write(self.pick(" a", "gra"));
        let screen = self.terminal.shows(self.pick(title, "Type number and"));
        let row_of = |text: &str| screen.lines().position(|line| line.contains(text));
        let row = row_of(title).unwrap_or_else(|| panic!("no action {title:?}"));
        if self.kind == Kind::Neovim {
            let number = screen.lines().nth(row).unwrap().split(':').next();
            return self.terminal.enter(number.unwrap());
        }
        for _ in self.helix_menu_top(title)..row {
            self.terminal.press(&["Down"]);
        }
        self.terminal.press(&["Enter"]);
    }

    /// The row of the selected item, which alone has the theme's white background.
    fn helix_menu_top(&self, title: &str) -> usize {
        wait_for(&format!("the menu with {title:?}"), || {
            let screen = self.terminal.coloured();
            screen
                .lines()
                .position(|line| line.contains("48;2;255;255;255"))
        })
    }

    pub fn kill_and_restart_server(&self) {
        let server = self.wait_for_server(1, "");
        kill_process(server, Signal::KILL).unwrap();
        match self.kind {
            Kind::Helix => {
                self.terminal.shows("Language server exited");
                self.terminal.enter(":lsp-restart belay");
            }
            Kind::Neovim => {
                self.terminal.shows("quit with");
                self.terminal.press(&["Enter"]);
                self.terminal.enter(":lua vim.lsp.enable('belay')");
            }
        }
        self.wait_for_server(2, "chat.belay");
    }

    /// Waits until the Nth server that the editor started has been sent the text.
    #[track_caller]
    fn wait_for_server(&self, number: usize, text: &str) -> Pid {
        let read = |name: &str| fs::read_to_string(self.world.home.join(name)).ok();
        wait_for(&format!("server {number} to hear {text:?}"), || {
            let id = read("servers")?.lines().nth(number - 1)?.parse().ok()?;
            Pid::from_raw(id)
                .filter(|_| read(&format!("heard.{id}")).is_some_and(|it| it.contains(text)))
        })
    }

    fn typing(&self) -> &'static str {
        self.pick(" INS ", "-- INSERT --")
    }

    fn pick<T>(&self, helix: T, neovim: T) -> T {
        match self.kind {
            Kind::Helix => helix,
            Kind::Neovim => neovim,
        }
    }
}
