#!/usr/bin/env python3
"""Times the Neovim plugin from key to screen: `neovim.py PATH/TO/belay`.

Neovim runs on a pseudo-terminal. A time ends when the expected text is in its output.
"""

from __future__ import annotations

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model import Call, Model, Text

PLUGIN = Path(__file__).resolve().parents[2] / "editors/neovim"
TOOLS = Path(os.environ.get("BELAY_TEST_TOOLS", Path.home() / ".cache/belay-test"))
STEPS, RATE, KEYS, KEYS_A_SECOND = 2000, 500, 200, 15
PARAGRAPH = (
    "The **rope** runs through `belay()` and [the anchor](a.md), so that a fall is held.\n\n"
    "- one point\n- and another\n\n```lua\nlocal function hold(rope)\n  return rope.m\nend\n```\n\n"
)


class Screen:
    def __init__(self, fd: int) -> None:
        self.fd = fd

    def time(self, keys: str, expected: str) -> float:
        """Milliseconds from sending the keys until the text is drawn."""
        start, seen = time.monotonic(), b""
        os.write(self.fd, keys.encode())
        while expected.encode() not in seen:
            if time.monotonic() - start > 60:
                sys.exit(f"{expected!r} was never drawn")
            seen = seen[-100:] + self.read(1)
        return (time.monotonic() - start) * 1000

    def read(self, seconds: float) -> bytes:
        return os.read(self.fd, 1 << 16) if select.select([self.fd], [], [], seconds)[0] else b""

    def watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.read(left)


@contextmanager
def neovim(folder: str, env: dict[str, str]) -> Iterator[Screen]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
    command = [TOOLS / "editors/bin/nvim", "--clean", "-n", "--cmd", f"set rtp+={PLUGIN}", "a.txt"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams) as nvim:
        screen = Screen(ours)
        try:
            screen.time("", "hello")
            screen.watch(0.5)
            yield screen
        finally:
            os.write(ours, b"\x1c\x0e:qall!\r")
            while nvim.poll() is None:
                screen.read(0.05)
    os.close(ours)
    os.close(theirs)


def typing(screen: Screen) -> list[float]:
    """Each key is a letter that is nowhere else on the screen."""
    times = []
    for n in range(KEYS):
        letter = chr(0x4E00 + n)
        times.append(screen.time(letter, letter))
        screen.watch(1 / KEYS_A_SECOND)
    return times


def report(name: str, times: list[float]) -> None:
    median, high = statistics.median(times), sorted(times)[int(len(times) * 0.95)]
    print(f"{name}: median {median:.1f} ms, 95% {high:.1f}, most {max(times):.1f}, n={len(times)}")


def main(belay: Path, folder: str, home: str) -> None:
    model = Model("chat")
    env = {"PATH": f"{belay.parent}:/usr/bin:/bin", "HOME": home, "BELAY_HOME": home}
    env |= {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
    env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "scripted"}
    Path(folder, "a.txt").write_text("hello\n")
    say = [{"content": PARAGRAPH}]
    steps = [Call("glob", {"pattern": f"{n}*"}, say) for n in range(STEPS - 1)]
    model.load([*steps, Text(["Summit."])])
    subprocess.run([belay, "run", "Climb."], cwd=folder, env=env, check=True, capture_output=True)
    assert len(model.requests) == STEPS

    cold, warm = [], []
    for _ in range(10):
        with neovim(folder, env) as screen:
            cold.append(screen.time(":Belay resume\r", "Summit."))
            screen.time(":Belay new\r", "attaches")
            screen.watch(0.5)
            warm.append(screen.time(":Belay resume\r", "Summit."))
    report(f"open {STEPS} steps, with the server's start", cold)
    report(f"open {STEPS} steps, server running", warm)

    with neovim(folder, env) as screen:
        screen.time(":Belay resume\r", "Summit.")
        screen.time("o", "INSERT")
        report("key to screen, idle", typing(screen))
        words = [word + " " for word in PARAGRAPH.split(" ")]
        model.rate = RATE
        model.load([Text(words * (RATE * 60 // len(words)))])
        screen.time("\x1c\x0e:Belay send More.\ro", "working")
        screen.watch(1)
        report(f"key to screen, {RATE} chunks a second", typing(screen))
        screen.time("\x1c\x0e:Belay cancel\r", "Cancelled.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as data:
        main(Path(sys.argv[1]).resolve(), workspace, data)
