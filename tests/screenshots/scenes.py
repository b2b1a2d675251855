"""Plays one task in Neovim and in Helix: `scenes.py BELAY FOLDER [EDITOR...]`.

Each editor is set up by `belay setup`. Only the model is scripted.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import picture
from model import Call, Model, Text

TOOLS = Path(os.environ.get("BELAY_TEST_TOOLS", Path.home() / ".cache/belay-test"))
SAMPLE = Path(__file__).resolve().parents[2] / "server/src/demo/sample"
SIZE = (144, 38)
# The text and background of each theme.
COLOURS = {
    ("neovim", "dark"): ("#e0e2ea", "#14161b"),
    ("neovim", "light"): ("#14161b", "#e0e2ea"),
    ("helix", "dark"): ("#abb2bf", "#282c34"),
    ("helix", "light"): ("#282c34", "#fafafa"),
}
QUESTION = "Why does @test.sh fail? Fix it."
FIX = "# A short last pitch counts too.\necho $(((route + rope - 1) / rope))"
SCRIPT = [
    Call("bash", {"command": "sh test.sh"}, [{"reasoning_content": "First, see what fails."}]),
    Call(
        "edit",
        {"path": "ropes.sh", "old_string": "echo $((route / rope))", "new_string": FIX},
        [{"content": "The division rounds down, so the climber ends **10 m short**."}],
    ),
    Call("bash", {"command": "sh test.sh"}),
    Text(["Fixed in `ropes.sh:6`, and the tests pass."], tokens=2400),
    Call("bash", {"command": "sh publish.sh 1.0.1"}),
]


class Stage:
    def __init__(self, belay: Path, root: Path) -> None:
        self.home, self.workspace = root, root / "ropes"
        shutil.copytree(SAMPLE, self.workspace)
        (self.workspace / ".git").mkdir()
        model = Model("chat")
        model.load(SCRIPT)
        self.env = {"PATH": f"{belay.parent}:{TOOLS}/editors/bin:{os.environ['PATH']}"}
        self.env |= {"HOME": str(root), "LANG": "C.UTF-8", "COLORTERM": "truecolor"}
        self.env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "scripted"}

    def run(self, *command: str) -> str:
        return subprocess.check_output(command, cwd=self.workspace, env=self.env, text=True)

    def tmux(self, *arguments: str) -> str:
        return self.run("tmux", "-u", "-f", "/dev/null", "-S", f"{self.home}/socket", *arguments)

    def start(self, editor: str, config: str, text: str, *command: str) -> None:
        path = self.home / ".config" / config
        path.parent.mkdir(parents=True)
        path.write_text(text)
        self.run("belay", "setup", editor, "--yes")
        self.tmux("new-session", "-d", "-x", str(SIZE[0]), "-y", str(SIZE[1]), *command)
        self.wait("route / rope")

    def type(self, keys: str, then: str = "") -> None:
        self.tmux("send-keys", "-l", "--", keys)
        self.wait(then)

    def wait(self, text: str) -> None:
        """Waits for the text, and then for the screen to be still."""
        end, last = time.monotonic() + 60, None
        while (screen := self.tmux("capture-pane", "-p")) != last or text not in screen:
            if time.monotonic() > end:
                sys.exit(f"{text!r} never came:\n{screen}")
            last = screen
            time.sleep(0.4)


def neovim(stage: Stage, shade: str) -> None:
    init = f"""
        vim.o.background, vim.o.termguicolors, vim.o.number = "{shade}", true, true
        vim.o.laststatus, vim.o.showmode, vim.o.wrap = 3, false, false
        vim.o.statusline = " %t%=%{{v:lua.require'belay'.statusline()}} "
        require("belay").setup({{ width = 68 }})
    """
    stage.start("neovim", "nvim/init.lua", init, "nvim", "-o", "ropes.sh", "test.sh")
    stage.type(f":Belay send {QUESTION}\r", "the tests pass")
    stage.type(":Belay mode ask\r:Belay send Publish it as 1.0.1.\r", "needs approval")
    stage.type(":Belay send Then add a test for a 61 m route.\r", "next turn")
    stage.type(":Belay next\r:resize 12\r:echo\r")


def helix(stage: Stage, shade: str) -> None:
    config = f'theme = "one{shade}"\n[editor]\ntrue-color = true\n'
    # Or the hunk's note is drawn over the first lines of the file.
    config += 'inline-diagnostics.cursor-line = "error"\n'
    stage.start("helix", "helix/config.toml", config, "hx", "ropes.sh")
    stage.type(" ic", "write above")
    stage.type(f':lsp-workspace-command belay.send "{QUESTION}"\r', "the tests pass")
    stage.type("\x17h:reload\r", "short last pitch")
    stage.type(":hsplit test.sh\r", "failed=0")
    stage.type("\x17k]d")
    stage.type("; a", "Revert")


def main(belay: str, folder: str, *editors: str) -> None:
    for (editor, shade), colours in COLOURS.items():
        if editors and editor not in editors:
            continue
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
            stage = Stage(Path(belay).resolve(), Path(root))
            try:
                {"neovim": neovim, "helix": helix}[editor](stage, shade)
                capture = stage.tmux("capture-pane", "-p", "-e", "-N")
                # A hang-up alone can leave Neovim's server process behind.
                stage.tmux("set-option", "remain-on-exit", "on")
                stage.type("\x1b")
                stage.type(":qa!\r", "Pane is dead")
            finally:
                if Path(root, "socket").exists():
                    stage.tmux("kill-server")
        picture.save(capture, SIZE, colours, Path(folder, f"{editor}-{shade}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
