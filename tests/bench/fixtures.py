"""Workspaces and logs of a given size, made from a tree of real C source and kept between runs."""

from __future__ import annotations

import os
import random
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from model import Call, Reply, Text
from soak import WINDOW, Soak
from stopwatch import Stopwatch
from trial import SCRATCH

KEPT = SCRATCH / "wide"
EDITED_FILES = 20
Maker = Callable[[Stopwatch, Path, int], None]


@cache
def sources(tree: Path) -> list[Path]:
    """The tree's files, in an order that is random but always the same."""
    found = []
    for folder, folders, names in os.walk(tree):
        folders[:] = [name for name in folders if name != ".git"]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    found.sort()
    random.Random(0).shuffle(found)
    return found


def c_files(tree: Path, count: int) -> list[str]:
    """The texts of C files of an ordinary size."""
    paths = (p for p in sources(tree) if p.suffix == ".c" and 10_000 < p.stat().st_size < 30_000)
    return [next(paths).read_text(errors="replace") for _ in range(count)]


def git(work: Path, *args: str) -> None:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *identity, "-C", work, *args], check=True)


def repository(watch: Stopwatch, tree: Path, files: int) -> None:
    for path in sources(tree)[:files]:
        copy = watch.work / path.relative_to(tree)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    git(watch.work, "init", "-q")
    # As in a clone, the objects go into one pack.
    git(watch.work, "-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "add", "-A")
    git(watch.work, "commit", "-qm", "Start")


def big_file(watch: Stopwatch, tree: Path, megabytes: int) -> None:
    paths = (path for path in sources(tree) if path.suffix == ".c")
    with (watch.work / "big.c").open("w") as file:
        while file.tell() < megabytes * 1_000_000:
            file.write(next(paths).read_text(errors="replace"))
        file.write("int the_last_line;\n")


class Worker(Soak):
    """Reads, edits, writes, searches and runs commands, and ends a turn every `turn` steps.

    It keeps to a few files, so that the history of each grows with the log.
    """

    def __init__(self, watch: Stopwatch, tree: Path, steps: int, turn: int) -> None:
        super().__init__(steps, watch.root)
        self.turn, self.rng = turn, random.Random(0)
        self.texts = c_files(tree, EDITED_FILES)
        self.anchors = []
        for n, text in enumerate(self.texts):
            (watch.work / f"{n}.c").write_text(text)
            lines = (line for line in text.splitlines() if len(line) > 20)
            self.anchors.append([line for line in lines if text.count(line.strip()) == 1])

    def sample(self) -> None:
        pass

    def step(self) -> Reply:
        n = self.done // 3 % EDITED_FILES
        path, line = f"{n}.c", self.rng.choice(self.anchors[n])
        if (self.done + 1) % self.turn == 0:
            return Text(["I looked at this:\n", line])
        read = Call("read", {"path": path, "offset": self.rng.randrange(1, 200), "limit": 60})
        edit = {"path": path, "old_string": line, "new_string": f"/* {self.done} */\n{line}"}
        return [
            read,
            Call("edit", edit),
            Call("grep", {"pattern": "return 0", "path": path}),
            read,
            Call("write", {"path": f"new/{self.done}.c", "content": self.texts[n][:2000]}),
            Call("bash", {"command": f"wc {path}"}),
            read,
        ][self.done % self.turn % 7]


def work(watch: Stopwatch, tree: Path, steps: int, turn: int, apart: bool) -> None:
    """Logs `steps` steps in a small window. With `apart`, each turn has a session of its own."""
    model, config = Worker(watch, tree, steps, turn), watch.agent.home / "belay/config.toml"
    config.write_text(f"model.context_window = {WINDOW}")
    with watch.serving(model.url) as editor:
        while model.done < steps:
            if apart or not editor.session:
                editor.new_session()
            editor.say(f"Look into this:\n{model.rng.choice(model.anchors[0])}")
            editor.finish()
            if apart:
                editor.request("agent/closeSession", editor.session)
    model.close()


def long_session(watch: Stopwatch, tree: Path, steps: int) -> None:
    work(watch, tree, steps, turn=20, apart=False)


def many_sessions(watch: Stopwatch, tree: Path, sessions: int) -> None:
    work(watch, tree, sessions * 3, turn=3, apart=True)


def fresh(make: Maker, tree: Path, size: int) -> Stopwatch:
    """The fixture as it was made. A log belongs to a path, so it always stands in one place."""
    root = KEPT / f"{make.__name__}-{size}"
    kept = root.with_suffix(".kept")
    in_git = make is repository  # too large to copy for each run
    if not kept.exists():
        shutil.rmtree(root, ignore_errors=True)
        make(Stopwatch(root), tree, size)
        shutil.copytree(root, kept, ignore=lambda *_: ["work"] if in_git else [])
    elif in_git:
        shutil.rmtree(root / "home")
        git(root / "work", "reset", "-q", "--hard")
        git(root / "work", "clean", "-qfd")
    else:
        shutil.rmtree(root)
        shutil.copytree(kept, root)
    return Stopwatch(root)
