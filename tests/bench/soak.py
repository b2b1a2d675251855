"""One long session in a 32K window: python3 tests/bench/soak.py PATH/TO/belay [STEPS]

Prints memory, time per step and the growth of the log for each thousand steps, and fails if
memory at the end, or the log's growth in the second half, is over 10% above that at the start.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from model import Call, Model, Reply, Text, encode

WINDOW = 32_768
BLOCK = 1_000


def step(number: int) -> Reply:
    """Writes, edits and reads a new file, then reads one that never changes."""
    path = f"src/{number // 400}/{number // 4}.txt"
    lines = "".join(f"line {line} of file {number // 4:06}\n" for line in range(40))
    return [
        Call("write", {"path": path, "content": lines}),
        Call("edit", {"path": path, "old_string": "line 7 of", "new_string": "line seven of"}),
        Call("read", {"path": path}),
        Call("read", {"path": "notes.txt"}),
    ][number % 4]


class Soak(Model):
    def __init__(self, steps: int, home: Path) -> None:
        super().__init__("chat")
        self.steps, self.home, self.pid = steps, home, 0
        self.done = self.summaries = self.largest = self.failures = 0
        self.answered = 0.0
        self.gaps: list[float] = []
        self.rows: list[tuple[int, int]] = []

    def _answer(self, body: bytes) -> bytes:
        if self.answered:
            self.gaps.append(time.monotonic() - self.answered)
        self.largest = max(self.largest, len(body) // 4)
        self.failures += b"TOOL_" in body[-2000:]
        if b"Reply with the summary alone" in body[-2000:]:
            self.summaries += 1
            reply: Reply = Text([f"Up to step {self.done}. " * 50])
        else:
            if self.done and self.done % BLOCK == 0:
                self.sample()
            reply = self.step() if self.done < self.steps else Text(["Done."])
            self.done += 1
        response = encode("chat", replace(reply, tokens=len(body) // 4))
        self.answered = time.monotonic()
        return response

    def step(self) -> Reply:
        return step(self.done)

    def sample(self) -> None:
        ps = ["ps", "-o", "rss=", "-p", str(self.pid)]
        rss_kb = int(subprocess.check_output(ps))
        log_kb = sum(file.stat().st_size for file in self.home.rglob("log.db")) // 1024
        self.rows.append((rss_kb, log_kb))
        row = {"step": self.done, "rss_kb": rss_kb, "log_kb": log_kb, "summaries": self.summaries}
        print(
            json.dumps({**row, "median_ms": round(statistics.median(self.gaps) * 1000, 2)}),
            flush=True,
        )
        self.gaps.clear()


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        Path(workspace, "notes.txt").write_text("a line that never changes\n" * 100)
        model = Soak(steps, Path(home))
        env = {"PATH": os.environ["PATH"], "HOME": home, "BELAY_HOME": home}
        env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock"}
        command = [str(binary), "run", "--set", f"model.context_window={WINDOW}", "Keep going."]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, cwd=workspace, env=env, stdin=quiet, stdout=quiet, stderr=quiet
        ) as belay:
            model.pid = belay.pid
    print(f"largest request: {model.largest} tokens")
    rss, log = zip(*model.rows, strict=True)
    half = len(log) // 2
    checks = {
        "the turn finished": belay.returncode == 0 and model.done == steps + 1,
        "every call worked": model.failures == 0,
        "every request fitted": model.largest <= WINDOW,
        "memory is flat": rss[-1] <= rss[0] * 1.1,
        "the log grows evenly": log[-1] - log[-1 - half] <= log[half - 1] * 1.1,
    }
    if failed := [name for name, held in checks.items() if not held]:
        sys.exit(f"not so: {', '.join(failed)}")


if __name__ == "__main__":
    main()
