"""`grep` and `symbols` on a large tree: BELAY=target/release/belay python3 tree.py TREE [NAME...]

A call's time runs from the model's reply to its next request, so it includes a whole step. The
names default to some of Linux's. It needs Linux and ripgrep, and writes nothing in the tree.
"""

from __future__ import annotations

import fcntl
import json
import os
import queue
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from model import Call, Json, Model, Reply, Text, encode

NAMES = ["wake_up_new_task", "kmalloc", "task_struct", "mutex_lock", "no_such_name"]
SEARCHES: dict[str, Json] = {
    "rare literal": {"pattern": "wake_up_new_task"},
    "common literal": {"pattern": "return"},
    "regex": {"pattern": r"\w+_new_task\([a-z]+\)"},
    "any case": {"pattern": "wake_up_new_task", "ignore_case": True},
}
RUNS = 7


class Run(Model):
    """One `belay run` whose calls are chosen as it goes."""

    def __init__(self, tree: Path, home: Path) -> None:
        self.replies: queue.Queue[bytes] = queue.Queue()
        self.arrivals: queue.Queue[tuple[float, bytes]] = queue.Queue()
        super().__init__("chat")
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "BELAY_HOME": str(home)}
        env |= {"BELAY_BASE_URL": self.url, "BELAY_MODEL": "mock"}
        command = [Path(os.environ["BELAY"]).resolve(), "run", "Go.", "-C", tree]
        for setting in ["model.context_window=100000000", "repeat-guard.enabled=false"]:
            command += ["--set", setting]
        # The model stays silent for as long as indexing takes.
        command += ["--set", "deadlines.enabled=false"]
        quiet = subprocess.DEVNULL
        self.belay = subprocess.Popen(command, env=env, stdin=quiet, stdout=quiet, stderr=quiet)
        self.arrivals.get(timeout=30)
        self.result = ""

    def _answer(self, body: bytes) -> bytes:
        if body.rfind(b'"tools":[{') < 0:
            return self._side_reply
        self.arrivals.put((time.monotonic(), body))
        return self.replies.get()

    def send(self, reply: Reply) -> float:
        encoded, start = encode("chat", reply), time.monotonic()
        self.replies.put(encoded)
        return start

    def call(self, tool: str, arguments: Json) -> float:
        """Milliseconds."""
        start = self.send(Call(tool, arguments))
        end, body = self.arrivals.get(timeout=600)
        messages = json.loads(body)["messages"]
        self.result = next(it["content"] for it in reversed(messages) if it["role"] == "tool")
        return (end - start) * 1000

    def symbols(self, name: str) -> float:
        took = self.call("symbols", {"name": name})
        assert not self.result.startswith("TOOL_"), self.result
        return took

    def steps(self, file: str) -> str:
        times = []
        for _ in range(40):
            time.sleep(0.02)
            times.append(self.call("read", {"path": file, "limit": 1}))
        return f"median {median(times):.1f} ms, worst {max(times):.1f} ms"

    def peak_mb(self) -> int:
        status = Path(f"/proc/{self.belay.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) // 1000

    def finish(self) -> float:
        start = self.send(Text(["Done."]))
        assert self.belay.wait() == 0
        self.close()
        return (time.monotonic() - start) * 1000


def ripgrep(tree: Path, search: Json) -> float:
    case = ["-i"] if search.get("ignore_case") else []
    command = ["rg", "--no-config", "-n", "--hidden", "--no-require-git", "-g", "!.git", *case]
    start = time.monotonic()
    # It would stop at a file's first match if its output went to /dev/null.
    subprocess.run([*command, search["pattern"], tree], stdout=subprocess.PIPE, check=False)
    return (time.monotonic() - start) * 1000


def measure_grep(tree: Path, home: Path) -> None:
    run = Run(tree, home)
    for label, search in SEARCHES.items():
        pairs = [(run.call("grep", search), ripgrep(tree, search)) for _ in range(RUNS)]
        ours, theirs = (median(times) for times in zip(*pairs, strict=True))
        print(f"grep, {label}: {ours:.0f} ms, rg {theirs:.0f} ms, ratio {ours / theirs:.2f}")
    run.finish()


def measure_symbols(tree: Path, home: Path, names: list[str]) -> None:
    file = str(next(it for it in tree.iterdir() if it.is_file()))
    run = Run(tree, home)
    print(f"a step, before indexing: {run.steps(file)}")
    start = time.monotonic()
    for label, name in zip(["first", "second"], names, strict=False):
        took, partial = run.symbols(name), "PARTIAL" in run.result
        print(f"{label} query, {name}: {took:.0f} ms, {'partial' if partial else 'complete'}")
    print(f"a step, while indexing: {run.steps(file)}")
    folder = next(home.glob("workspaces/*/symbols"))
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    size = sum(it.stat().st_size for it in folder.iterdir()) // 10**6
    print(f"full index: {time.monotonic() - start:.0f} s, {size} MB, peak RSS {run.peak_mb()} MB")
    for name in names:
        print(f"warm query, {name}: {median(run.symbols(name) for _ in range(RUNS)):.1f} ms")
    print(f"exit: {run.finish():.0f} ms")
    written = (folder / "index.db-wal").stat().st_mtime_ns
    run = Run(tree, home)
    print(f"first query after a restart: {run.symbols(names[0]):.0f} ms, {run.peak_mb()} MB")
    run.finish()
    print(f"indexed again: {written != (folder / 'index.db-wal').stat().st_mtime_ns}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        measure_grep(Path(sys.argv[1]).resolve(), Path(data))
        measure_symbols(Path(sys.argv[1]).resolve(), Path(data), sys.argv[2:] or NAMES)
