//! A program in a tmux server of its own, driven by keys and read from the screen.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Running, World, tool, wait_for, wait_until};

/// Puts `belay`, `hx` and `nvim` on the world's `PATH`. Their settings are under its `HOME`.
/// `None` means that the test should return early; in CI it fails.
#[track_caller]
pub fn with_editors(world: World) -> Option<World> {
    let hx = tool("editors/bin/hx")?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path: Vec<_> = std::env::split_paths(&path).collect();
    let tmux = path
        .iter()
        .map(|folder| folder.join("tmux"))
        .find(|it| it.exists());
    tool(tmux.unwrap_or("/usr/bin/tmux".into()).to_str()?)?;
    let first = [
        Path::new(env!("CARGO_BIN_EXE_belay")).parent()?,
        hx.parent()?,
    ];
    let path = std::env::join_paths(first.into_iter().chain(path.iter().map(|it| &**it))).ok()?;
    Some(
        world
            .with_env("PATH", path)
            .with_env("LANG", "C.UTF-8")
            .with_env("COLORTERM", "truecolor"),
    )
}

pub struct Terminal<'a> {
    world: &'a World,
    /// Holds the socket.
    folder: TempDir,
}

impl<'a> Terminal<'a> {
    pub fn start(world: &'a World, columns: u16, program: &[&str]) -> Self {
        let terminal = Self {
            world,
            folder: tempfile::tempdir().unwrap(),
        };
        let size = ["new-session", "-d", "-x", &columns.to_string(), "-y", "50"];
        terminal.tmux(&[&size, program].concat());
        terminal
    }

    /// Presses keys by tmux's names, such as `Space`, `Enter` and `M-Enter`.
    pub fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", "--", text]);
    }

    pub fn enter(&self, line: &str) {
        self.write(line);
        self.press(&["Enter"]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The screen with its escape sequences for colours.
    pub fn coloured(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-e"])
    }

    /// Waits for the text, and gives the screen that has it. The rest of that screen may be drawn
    /// only in part, so wait for other text too, and do not look for it there.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        wait_for(&format!("{text:?} on the screen"), || {
            Some(self.screen()).filter(|it| it.contains(text))
        })
    }

    #[track_caller]
    pub fn hides(&self, text: &str) {
        wait_until(&format!("{text:?} to leave the screen"), || {
            !self.screen().contains(text)
        });
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.world.program("tmux");
        let socket = self.folder.path().join("socket");
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(socket)
            .args(args);
        command
    }

    #[track_caller]
    fn tmux(&self, args: &[&str]) -> String {
        Running::start(&mut self.command(args)).wait().ok()
    }
}

impl Drop for Terminal<'_> {
    /// The hang-up ends the program, and a language server ends with its input.
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(screen) = self.command(&["capture-pane", "-p"]).output()
        {
            eprintln!("the screen:\n{}", String::from_utf8_lossy(&screen.stdout));
        }
        let _ = self.command(&["kill-server"]).output();
    }
}
