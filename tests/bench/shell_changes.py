"""What recording commands' changes costs: BELAY=PATH python3 tests/bench/shell_changes.py TREE

TREE is a scratch copy of a large source tree, with or without git. Prints the time to the first
command's result and the median step, with no baseline yet, and then turn about with the plugin off
and on.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from model import Call, Model, Text

STEPS = 200
ROUNDS = 5
WRITES = 5_000
MANY = f"mkdir m.tmp; for ((i = 0; i < {WRITES}; i++)); do : >m.tmp/$i; done; rm -r m.tmp"


def measure(label: str, tree: Path, home: Path, *options: str) -> None:
    echoes = [f"echo {n}" for n in range(STEPS)]
    commands = ["true", *echoes, *(f"{it} >bench.txt" for it in echoes), MANY, "rm bench.txt"]
    model = Model("chat")
    model.load([*(Call("bash", {"command": it}) for it in commands), Text(["Done."])])
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "BELAY_HOME": str(home)}
    env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock"}
    run = [Path(os.environ["BELAY"]).resolve(), "run", "Go.", "--approve", "all", *options]
    run += ["--set", "model.context_window=100000000"]
    done = subprocess.run(
        run, cwd=tree, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    model.close()
    if b"cannot be reviewed" in done.stderr:
        sys.exit(done.stderr[:1000].decode(errors="replace"))
    ms = [(b.arrived - a.answered) * 1000 for a, b in pairwise(model.requests)]
    echo, write = (statistics.median(ms[at : at + STEPS]) for at in (1, 1 + STEPS))
    size = sum(it.stat().st_size for it in home.rglob("files.db")) >> 20
    print(
        f"{label:5} first {ms[0]:6.0f} ms, echo {echo:.2f} ms, one write {write:.2f} ms, "
        f"{WRITES} files made and removed {ms[-2]:.0f} ms, baseline {size} MB",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        places = Path(sys.argv[1]), Path(data)
        measure("first", *places)
        for _ in range(ROUNDS):
            measure("off", *places, "--set", "shell-changes.enabled=false")
            measure("again", *places)
