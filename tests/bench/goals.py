"""Holds one race's results against belay's goals, and draws them.

python3 goals.py RESULTS.jsonl [--chart FILE.svg]
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import median

from model import Json

PEERS = ("codex", "pi", "dsh")
SANDBOXED = {"belay": "belay", "codex": "codex", "dsh": "dsh"}
BARE = {name: f"{name}-nosandbox" for name in SANDBOXED} | {"pi": "pi"}
DEFAULT = {name: name for name in ("belay", *PEERS)}


@dataclass(frozen=True)
class Goal:
    title: str
    workload: str
    metric: str
    times: float  # how much better than the best peer belay should be
    agents: dict[str, str]  # the name in the results behind each column


GOALS = [
    Goal("Start to first request, ms", "cold", "first_request_ms", 10, DEFAULT),
    Goal("Read step with 200 behind it, ms", "read", "last20_p50_ms", 4, DEFAULT),
    Goal("Read step with 2,000 behind it, ms", "read2000", "last20_p50_ms", 5, DEFAULT),
    Goal("Sandboxed command step, ms", "shell", "last20_p50_ms", 5, SANDBOXED),
    Goal("Unsandboxed command step, ms", "shell", "last20_p50_ms", 2.5, BARE),
    Goal("Stream of 50,000 chunks, ms", "stream", "request_to_exit_ms", 4, DEFAULT),
    Goal("Resume 200 steps, ms", "read", "resume_first_request_ms", 8, DEFAULT),
    Goal("Resume 2,000 steps, ms", "read2000", "resume_first_request_ms", 4, DEFAULT),
    Goal("Peak RSS of one step, MB", "cold", "rss_mb", 6, DEFAULT),
    Goal("Peak RSS of 200 reads, MB", "read", "rss_mb", 6, DEFAULT),
    Goal("Disk after 200 reads, KB", "read", "session_kb", 1, DEFAULT),
    Goal("Disk after the stream, KB", "stream", "session_kb", 1, DEFAULT),
]


def medians(goal: Goal, rows: list[Json]) -> dict[str, float]:
    runs = {
        column: [
            row["metrics"][goal.metric]
            for row in rows
            if (row["agent"], row["workload"]) == (agent, goal.workload)
            and goal.metric in row["metrics"]
        ]
        for column, agent in goal.agents.items()
    }
    return {column: median(values) for column, values in runs.items() if values}


def lead(values: dict[str, float]) -> float:
    return min(values[peer] for peer in PEERS if peer in values) / values["belay"]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def table(results: list[tuple[Goal, dict[str, float]]]) -> str:
    lines = [f"| | {' | '.join(DEFAULT)} | Against the best | Goal |", "|---" + "|--:" * 6 + "|"]
    for goal, values in results:
        cells = [number(values[name]) if name in values else "–" for name in DEFAULT]
        missed = "" if lead(values) >= goal.times else ", missed"
        cells += [f"{lead(values):.1f}×", f"{goal.times:g}×{missed}"]
        lines.append(f"| {goal.title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(results: list[tuple[Goal, dict[str, float]]]) -> str:
    """A small bar chart for each measure, on a linear scale of its own."""
    columns, width, height = 3, 300, 112
    size = f'width="{columns * width}" height="{-(-len(results) // columns) * height + 12}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, (goal, values) in enumerate(results):
        left, top = index % columns * width + 12, index // columns * height + 24
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(goal.title)}</text>')
        for row, (name, value) in enumerate(values.items()):
            y, bar = top + 20 + row * 18, max(value / max(values.values()) * 180, 1)
            fill = "#0969da" if name == "belay" else "#afb8c1"
            parts += [
                f'<text x="{left}" y="{y}">{name}</text>',
                f'<rect x="{left + 44}" y="{y - 11}" width="{bar:.1f}" height="13" fill="{fill}"/>',
                f'<text x="{left + 49 + bar:.1f}" y="{y}">{number(value)}</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.results.read_text().splitlines()]
    measured = ((goal, medians(goal, rows)) for goal in GOALS)
    results = [(goal, it) for goal, it in measured if "belay" in it and len(it) > 1]
    print(table(results))
    if args.chart:
        args.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
