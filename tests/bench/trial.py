"""Runs one agent against the scripted model and measures what it costs."""

from __future__ import annotations

import os
import random
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agents import PATH, Agent
from model import Json, Model, Reply, Request, Text
from processes import children_cpu_s, processes, reap

SCRATCH = Path.home() / ".cache/belay-bench"  # codex refuses a HOME in the temp folder
TIMEOUT_S = 180
SAMPLE_S = 0.025
DONE = Text(["All done."])
WORDS = "let mut fn pub self impl match return value index buffer error result state".split()


class Failed(Exception):
    """The agent did not do what the workload needs."""


@dataclass
class Run:
    first_request_ms: float
    wall_ms: float
    cpu_ms: float
    rss_mb: float
    anon_mb: float  # RSS without mapped files, such as the executable
    requests: list[Request]

    def costs(self) -> Json:
        return {key: getattr(self, key) for key in ("wall_ms", "cpu_ms", "rss_mb", "anon_mb")}


class Trial:
    """One agent with its own HOME, working directory and model."""

    def __init__(self, kind: type[Agent], root: Path | None = None) -> None:
        self.root = root or Path(tempfile.mkdtemp(dir=SCRATCH))
        home, self.work, tmp = (self.root / name for name in ("home", "work", "tmp"))
        for directory in (home, self.work, tmp):
            directory.mkdir(parents=True, exist_ok=True)
        self.log = self.root / "output.log"
        self.agent = kind(home)
        self.model = Model(kind.api)
        self.env = {"HOME": str(home), "TMPDIR": str(tmp), "PATH": PATH, "SHELL": "/bin/bash"}
        self.env |= {"LANG": "C.UTF-8", **self.agent.configure(self.model.url)}

    def close(self) -> None:
        reap()
        self.model.close()

    def spawn(self, argv: list[str]) -> subprocess.Popen[bytes]:
        with self.log.open("wb") as log:
            return subprocess.Popen(
                argv, cwd=self.work, env=self.env, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def run(self, argv: list[str], script: Sequence[Reply], keep_bodies: bool = False) -> Run:
        """Run the agent to its end. It must make exactly the scripted requests."""
        self.model.load(script, keep_bodies)
        rss_kb = anon_kb = 0

        def sample() -> None:
            nonlocal rss_kb, anon_kb
            tree = list(processes())
            rss_kb = max([rss_kb, sum(p.rss_kb for p in tree), *(p.peak_kb for p in tree)])
            anon_kb = max(anon_kb, sum(p.anon_kb for p in tree))

        self.model.before_last_reply = sample  # a quick agent is gone before the first timed sample
        cpu, start = children_cpu_s(), time.monotonic()
        child = self.spawn(argv)
        with open(os.pidfd_open(child.pid)) as exited:
            while not select.select([exited], [], [], SAMPLE_S)[0]:
                sample()
                if time.monotonic() - start > TIMEOUT_S:
                    child.kill()
        wall, status = time.monotonic() - start, child.wait()
        reap()
        requests = self.model.requests
        if status != 0 or len(requests) != len(script):
            made = f"{len(requests)} of {len(script)} requests"
            raise Failed(f"exit {status} after {wall:.0f} s and {made}; see {self.log}")
        first, cpu = requests[0].arrived - start, children_cpu_s() - cpu
        return Run(first * 1e3, wall * 1e3, cpu * 1e3, rss_kb / 1024, anon_kb / 1024, requests)

    def kill_when(self, ready: Callable[[], bool], script: Sequence[Reply], delay_s: float) -> None:
        """Start a session and SIGKILL the agent's main process `delay_s` after `ready()`."""
        self.model.load(script)
        child = self.spawn(self.agent.start("FIRST-PROMPT"))
        deadline = time.monotonic() + TIMEOUT_S
        while not ready():
            if child.poll() is not None or time.monotonic() > deadline:
                raise Failed(f"never reached the point of the crash; see {self.log}")
            time.sleep(0.001)
        time.sleep(delay_s)
        child.kill()
        child.wait()

    def resume(self) -> Run:
        return self.run(self.agent.resume("Continue."), [DONE])

    def reads(self, count: int) -> list[Reply]:
        """Write `count` different 4 KiB files of 64 lines, and script a read of each."""
        rng, calls = random.Random(0), list[Reply]()
        for n in range(count):
            lines = [" ".join(rng.choices(WORDS, k=22))[:63] for _ in range(63)]
            path = self.work / f"file{n:04}.txt"
            path.write_text("\n".join([*lines, f"END-OF-{n:04}".ljust(63, ".")]) + "\n")
            calls.append(self.agent.read(path))
        return calls

    def session_kb(self) -> float:
        return sum(path.stat().st_size for path in self.agent.session_files()) / 1024
