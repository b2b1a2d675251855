"""What installed plugins cost: BELAY=PATH python3 tests/bench/plugins.py

A hook's round trip is what the example's pre-execute policy adds to the median step, which has one
`read`. Start-up is the median time to the first request. Runs with and without alternate.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from model import Call, Model, Text

STEPS = 300
ROUNDS = 5
STARTS = 30
UNUSED = 20


class Home:
    def __init__(self, folder: Path, plugins: int) -> None:
        self.folder = folder
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        for n in range(STEPS):
            (self.work / f"{n}.txt").write_text(f"{n}\n")
        for n in range(plugins):
            self.belay("", "plugin", "new", f"example{n}")
            self.belay("", "plugin", "install", f"example{n}")

    def belay(self, url: str, *arguments: str) -> bytes:
        env = {"PATH": os.environ["PATH"], "HOME": str(Path.home())}
        env |= {"BELAY_HOME": str(self.folder / "data"), "BELAY_MODEL": "mock"}
        run = [Path(os.environ["BELAY"]).resolve(), *arguments]
        return subprocess.run(
            run,
            cwd=self.work,
            env=env | {"BELAY_BASE_URL": url},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        ).stderr

    def turn(self, steps: int) -> tuple[float, list[float]]:
        """The time to the first request, and that of each step, in milliseconds."""
        model = Model("chat")
        model.load([*(Call("read", {"path": f"{n}.txt"}) for n in range(steps)), Text(["Done."])])
        began = time.monotonic()
        said = self.belay(model.url, "run", "Go.", "--set", "model.context_window=100000000")
        model.close()
        if b"was stopped" in said or len(model.requests) != steps + 1:
            raise SystemExit(said[:1000].decode(errors="replace"))
        between = [(b.arrived - a.answered) * 1000 for a, b in pairwise(model.requests)]
        return (model.requests[0].arrived - began) * 1000, between


def report(what: str, pairs: list[list[float]]) -> None:
    without, with_them = (statistics.median(it) for it in zip(*pairs, strict=True))
    print(f"{what}: {with_them - without:.2f} ms ({without:.2f} without, {with_them:.2f} with)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        bare, one, many = (Home(Path(root, str(n)), n) for n in (0, 1, UNUSED))
        steps = [
            [statistics.median(it.turn(STEPS)[1]) for it in (bare, one)] for _ in range(ROUNDS)
        ]
        report("a hook's round trip", steps)
        starts = [[it.turn(0)[0] for it in (bare, many)] for _ in range(STARTS)]
        report(f"{UNUSED} unused plugins at start-up", starts)
