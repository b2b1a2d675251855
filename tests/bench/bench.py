"""Measure coding agents against a scripted model.

    python3 bench.py run --agents dsh codex --workloads cold read --runs 3
    python3 bench.py table

`run` appends to results.jsonl. It first moves itself into new network and PID namespaces
(as root): agents can reach only loopback, and every process it can see is one it started.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from statistics import median

from agents import AGENTS
from model import Json
from processes import isolate
from trial import SCRATCH, Failed, Trial
from workloads import WORKLOADS


def measure(agent: str, workload: str, keep: bool) -> Json:
    with closing(Trial(AGENTS[agent])) as trial:
        try:
            metrics = WORKLOADS[workload](trial)
        except (Failed, NotImplementedError) as error:
            metrics, keep = {"failed": str(error)}, True
    if not keep:
        shutil.rmtree(trial.root)
    return {"agent": agent, "workload": workload, "metrics": metrics | {"load": os.getloadavg()[0]}}


def cell(values: list[float | bool | str]) -> str:
    """Numbers as `median (min–max)`; anything else as its distinct values, with counts."""
    numbers = [v for v in values if not isinstance(v, bool | str)]
    if not numbers:
        return "; ".join(f"{v!r} ×{values.count(v)}" for v in dict.fromkeys(values))
    mid, low, high = (
        f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
        for x in (median(numbers), min(numbers), max(numbers))
    )
    return mid if low == high else f"{mid} ({low}–{high})"


def table(results: Path) -> None:
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    for workload in WORKLOADS:
        runs: dict[str, list[Json]] = {}
        for row in rows:
            if row["workload"] == workload:
                runs.setdefault(row["agent"], []).append(row["metrics"])
        if not runs:
            continue
        print(
            "\n|", " | ".join([f"**{workload}**", *(f"{a} (n={len(runs[a])})" for a in runs)]), "|"
        )
        print("|---" * (len(runs) + 1) + "|")
        for key in dict.fromkeys(key for ms in runs.values() for m in ms for key in m):
            cells = (cell([m[key] for m in ms if key in m]) for ms in runs.values())
            print("|", " | ".join([key, *cells]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["run", "table"])
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    parser.add_argument("--keep", action="store_true", help=f"keep each trial under {SCRATCH}")
    args = parser.parse_args()
    if args.command == "table":
        return table(args.results)
    isolate()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for workload in args.workloads:
        for agent in args.agents * args.runs:  # interleaved, so that noise falls on all alike
            line = json.dumps(measure(agent, workload, args.keep))
            print(line, flush=True)
            with args.results.open("a") as results:
                print(line, file=results)


if __name__ == "__main__":
    main()
