"""What Code Mode costs and saves: BELAY=PATH python3 tests/bench/code_mode.py FOLDER

FOLDER holds C source, such as Linux's fs/ext4, and is only read. Prints what an empty script adds
to a step, and the bytes of context for one task, done with native calls and with one script.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from model import Call, Model, Request, Text

STEPS = 300
LOCK = "mutex_lock\\("
UNBALANCED = r"""
const { matches } = await tools.grep({ pattern: "mutex_lock\\(", glob: "*.c" });
const paths = [...new Set(matches.map((it) => it.path))];
const files = await Promise.all(paths.map((path) => tools.read({ path })));
const count = (at, word) => files[at].text.split(word).length;
return paths.filter((_, at) => count(at, "mutex_lock(") !== count(at, "mutex_unlock("));
"""
# The fewest native calls that show the same: two searches, and no file is read.
SEARCHES = [Call("grep", {"pattern": it, "glob": "*.c"}) for it in (LOCK, "mutex_unlock\\(")]


def run(folder: Path, presentation: str, calls: list[Call]) -> list[Request]:
    model = Model("chat")
    model.load([*calls, Text(["Done."])])
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "BELAY_HOME": home}
        env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock"}
        command = [Path(os.environ["BELAY"]).resolve(), "run", "Go."]
        for setting in (
            f"tools.presentation={presentation}",
            "permissions.mode=read-only",
            "model.context_window=100000000",
        ):
            command += ["--set", setting]
        subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    model.close()
    return model.requests


def step_ms(folder: Path, calls: list[Call]) -> float:
    requests = run(folder, "code", calls)
    return statistics.median((b.arrived - a.answered) * 1000 for a, b in pairwise(requests))


def reads(folder: Path, path: Path) -> list[Call]:
    """The calls that page through a file, at 1,000 lines a call to stay under 48 KB."""
    lines = path.read_bytes().count(b"\n")
    name = str(path.relative_to(folder))
    return [
        Call("read", {"path": name, "offset": at + 1, "limit": 1000})
        for at in range(0, lines, 1000)
    ]


def main(folder: Path) -> None:
    scripts = step_ms(folder, [Call("run_code", {"code": f"return {n}"}) for n in range(STEPS)])
    refused = step_ms(folder, [Call("run_code", {"wrong": n}) for n in range(STEPS)])
    print(
        f"start: {scripts - refused:.2f} ms (median step of {STEPS}: "
        f"{scripts:.2f} ms with a script, "
        f"{refused:.2f} ms with a call that is refused)"
    )

    texts = {it: it.read_text(errors="replace") for it in sorted(folder.rglob("*.c"))}
    locking = [path for path, text in texts.items() if re.search(LOCK, text)]
    expected = [
        str(it.relative_to(folder))
        for it in locking
        if texts[it].count("mutex_lock(") != texts[it].count("mutex_unlock(")
    ]
    scripted = run(folder, "code", [Call("run_code", {"code": UNBALANCED})])
    answer = json.loads(scripted[-1].body)["messages"][-1]["content"]
    if sorted(json.loads(answer)) != sorted(expected):
        sys.exit(f"the script found {answer}, and not {expected}")
    print(f"task: {len(expected)} of {len(locking)} files have unequal locks and unlocks")
    paging = [call for path in locking for call in reads(folder, path)]
    for label, requests in (
        ("one script", scripted),
        ("grep, then read", run(folder, "native", [SEARCHES[0], *paging])),
        ("two greps", run(folder, "native", SEARCHES)),
    ):
        added = requests[-1].size - requests[0].size
        print(f"{label:16} adds {added:8} bytes; the last request has {requests[-1].size}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
