"""Long sessions and a long list: python3 tests/bench/sessions.py PATH/TO/belay [STEPS]

Prints the median time of whole processes, before and after archiving, and the log's size. One
session has STEPS steps (20,000) and is compacted as it goes; one has a tenth of them, and is not.
"""

from __future__ import annotations

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from soak import WINDOW, Soak

SESSIONS = 5_000
RUNS = 11


def measure(binary: Path, home: Path, workspace: Path, steps: int, window: int) -> None:
    (workspace / "notes.txt").write_text("a line that never changes\n" * 100)
    model = Soak(steps, home)
    model.pid = os.getpid()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "BELAY_HOME": str(home)}
    env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock"}

    def belay(*args: str) -> float:
        start, quiet = time.monotonic(), subprocess.DEVNULL
        subprocess.run(
            [binary, *args],
            cwd=workspace,
            env=env,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            check=True,
        )
        return time.monotonic() - start

    def report(*args: str) -> None:
        median = statistics.median(belay(*args) for _ in range(RUNS))
        print(f"{median * 1000:8.1f} ms  belay {' '.join(args)}", flush=True)

    run = ["run", "--set", f"model.context_window={window}"]
    belay(*run, "Keep going.")
    print(f"{steps} steps, {model.summaries} summaries")
    log = next(home.rglob("log.db"))

    def sql(statement: str) -> list[tuple[object, ...]]:
        with closing(sqlite3.connect(log)) as connection, connection:
            return connection.execute(statement).fetchall()

    session, events = map(str, sql("SELECT id, max(seq) FROM sessions, events")[0])
    for stage in ["as written", "archived"]:
        if stage == "archived":
            sql("UPDATE sessions SET updated = 0")
            belay("archive")
        print(f"{stage}: {events} events in {log.stat().st_size // 1000} kB")
        for step in [1, steps // 2, steps]:
            report("request", session, "--step", str(step))
        if window != WINDOW:
            report("replay", session)
        report("fork", session, "--at", str(int(events) - 20))
        report(*run, "--resume", "last", "Go on.")  # in the latest fork
    if window == WINDOW:
        return
    sql(f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {SESSIONS})
        INSERT INTO sessions (id, title, created, updated, total)
        SELECT hex(randomblob(6)), 'Fix test ' || i, i, i, (SELECT total FROM sessions) FROM n""")
    report("sessions")
    report("sessions", "--json")


if __name__ == "__main__":
    most = int(sys.argv[2]) if len(sys.argv) > 2 else 20_000
    for case in [(most // 10, 100_000_000), (most, WINDOW)]:
        with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as folder:
            measure(Path(sys.argv[1]).resolve(), Path(data), Path(folder), *case)
