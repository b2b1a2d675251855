"""The workloads. Each drives a trial, checks that the work was done and returns metrics."""

from __future__ import annotations

import json
import math
import os
import random
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from model import Call, Json, Request, Text
from processes import processes
from trial import DONE, WORDS, Failed, Trial

# Reading requests (never on the timed path)


def history(request: Request) -> list[Json]:
    body = json.loads(request.body)
    return list(body.get("messages") or body["input"])


def calls_and_results(request: Request) -> tuple[list[str], dict[str, str]]:
    calls, results = [], {}
    for item in history(request):
        calls += [call["id"] for call in item.get("tool_calls") or []]
        if item.get("type") == "function_call":
            calls.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            results[item["call_id"]] = str(item["output"])
        elif item.get("role") == "tool":
            results[item["tool_call_id"]] = str(item["content"])
    return calls, results


def check_results(request: Request, expected: Sequence[str]) -> None:
    """Make sure that the tools really ran, and that no result was compacted away."""
    results = calls_and_results(request)[1].values()
    found = sum(
        want in got.split() or want + "." in got
        for want, got in zip(expected, results, strict=False)
    )
    if found != len(expected):
        raise Failed(f"{found} of {len(expected)} tool results are right: {list(results)[:1]}")


def raw_fields(request: Request) -> dict[str, str]:
    """The exact text of each top-level value of a compact JSON body."""
    text, decoder, fields, at = request.body.decode(), json.JSONDecoder(), {}, 0
    while text[at] != "}":
        key, colon = decoder.raw_decode(text, at + 1)
        _, at = decoder.raw_decode(text, colon + 1)
        fields[key] = text[colon + 1 : at]
    return fields


def extends(before: Request, after: Request) -> bool:
    """Whether `after` only appends messages to `before`, byte for byte."""
    old, new = raw_fields(before), raw_fields(after)
    key = "messages" if "messages" in old else "input"
    same_head = all(old.get(name) == new.get(name) for name in ("instructions", "tools"))
    return same_head and new[key].startswith(old[key][:-1])


def gaps(requests: Sequence[Request]) -> Json:
    """Milliseconds from each response to the next request."""
    ms = [(b.arrived - a.answered) * 1e3 for a, b in pairwise(requests)]
    out = {}
    for name, window in (("first20", ms[:20]), ("last20", ms[-20:])):
        out[f"{name}_p50_ms"] = median(window)
        out[f"{name}_p95_ms"] = sorted(window)[math.ceil(0.95 * len(window)) - 1]
    return out


# Workloads


def cold(trial: Trial) -> Json:
    """A one-step turn: first in an empty HOME, then in the HOME that this leaves."""
    fresh, run = (trial.run(trial.agent.start("hello"), [DONE]) for _ in range(2))
    request = run.requests[0]
    return {
        "first_request_ms": run.first_request_ms,
        **run.costs(),
        "empty_home_first_request_ms": fresh.first_request_ms,
        "request_bytes": request.size,
        "tools_bytes": len(raw_fields(request)["tools"].encode()),
        "tools": len(json.loads(request.body)["tools"]),
        "side_requests": trial.model.side_requests,
    }


def read(trial: Trial, steps: int = 200) -> Json:
    """One turn of file reads, then three resumes of its session."""
    run = trial.run(trial.agent.start("Read the files."), [*trial.reads(steps), DONE])
    markers = [f"END-OF-{n:04}" for n in range(steps)]
    check_results(run.requests[-1], markers)
    sizes = {"last_request_kb": run.requests[-1].size / 1024, "session_kb": trial.session_kb()}
    turn = {**gaps(run.requests), **run.costs(), **sizes}
    try:
        resumes = [trial.resume() for _ in range(3)]
    except NotImplementedError:
        return turn
    check_results(resumes[0].requests[0], markers)
    return {
        **turn,
        "resume_first_request_ms": median(r.first_request_ms for r in resumes),
        "resume_cpu_ms": median(r.cpu_ms for r in resumes),
        "resume_rss_mb": median(r.rss_mb for r in resumes),
        "resume_keeps_prefix": extends(run.requests[-1], resumes[0].requests[0]),
    }


def shell(trial: Trial, steps: int = 200) -> Json:
    calls = [trial.agent.shell(f"echo {n}") for n in range(steps)]
    run = trial.run(trial.agent.start("Run the commands."), [*calls, DONE], keep_bodies=True)
    check_results(run.requests[-1], [str(n) for n in range(steps)])
    breaks = sum(not extends(a, b) for a, b in pairwise(run.requests))
    return {**gaps(run.requests), **run.costs(), "prefix_breaks": breaks}


def flood(trial: Trial) -> Json:
    """A command that prints 1 GB with no newline."""
    script = [trial.agent.shell("head -c 1000000000 /dev/zero | tr '\\0' x"), DONE]
    run = trial.run(trial.agent.start("Run it."), script)
    if b"xxxxxxxx" not in run.requests[-1].body:
        raise Failed(f"the command's output did not reach the model; see {trial.log}")
    return {**run.costs(), "last_request_kb": run.requests[-1].size / 1024}


def prefix(trial: Trial, steps: int = 200) -> Json:
    """The read workload, untimed, with every request compared to the one before."""
    script = [*trial.reads(steps), DONE]
    run = trial.run(trial.agent.start("Read the files."), script, keep_bodies=True)
    return {"prefix_breaks": sum(not extends(a, b) for a, b in pairwise(run.requests))}


def stream(trial: Trial) -> Json:
    chunks = [f" {word}" for word in random.Random(0).choices(WORDS, k=50_000)]
    run = trial.run(trial.agent.start("Talk."), [Text(chunks)])
    if "".join(chunks).strip() not in trial.log.read_text():
        raise Failed(f"the answer was not printed whole; see {trial.log}")
    after = {"request_to_exit_ms": run.wall_ms - run.first_request_ms}
    return {**run.costs(), **after, "session_kb": trial.session_kb()}


def paced(trial: Trial, steps: int = 5) -> Json:
    """A turn at a quick real model's pace. All that is not the model's time is the agent's."""
    trial.model.rate, words = 100, random.Random(0).choices(WORDS, k=200)
    deltas = [{"content": f" {word}"} for word in words]
    calls = [replace(it, deltas=deltas) for it in trial.reads(steps) if isinstance(it, Call)]
    run = trial.run(trial.agent.start("Read the files."), [*calls, DONE])
    sent = trial.model.sent
    own_s = sum(b.arrived - done for done, b in zip(sent, run.requests[1:], strict=False))
    turn_s = run.requests[-1].arrived - run.requests[0].arrived
    return {"added_percent": own_s / turn_s * 100, "cpu_percent": run.cpu_ms / run.wall_ms * 100}


def crash_tool(trial: Trial, delay_s: float = 0) -> Json:
    """SIGKILL while a command with a side effect runs, then resume."""
    counter = trial.work / "counter"
    script = [trial.agent.shell("echo x >> counter; sleep 20")]
    trial.kill_when(lambda: counter.exists() and counter.stat().st_size > 0, script, delay_s)
    time.sleep(1)
    orphaned = any(process.name == "sleep" for process in processes())
    request = trial.resume().requests[0]
    calls, results = calls_and_results(request)
    return {
        "prompt_survives": b"FIRST-PROMPT" in request.body,
        "call_survives": bool(calls),
        "well_formed": calls == list(results),
        "shown": " / ".join(results.values()) or "(nothing)",
        "orphaned_sleep": orphaned,
        "times_run": counter.read_text().count("x"),
    }


def crash_stream(trial: Trial, steps_before: int = 0) -> Json:
    """SIGKILL one second after 100 chunks of an unfinished answer, then resume."""
    script = [*trial.reads(steps_before), Text(["PARTIAL "] * 100, stall=True)]
    trial.kill_when(lambda: len(trial.model.requests) == len(script), script, 1)
    stored = b"".join(
        subprocess.check_output(["zstd", "-dc", path], env=trial.env)
        if path.suffix == ".zstd"
        else path.read_bytes()
        for path in trial.agent.session_files()
    )
    request = trial.resume().requests[0]
    return {
        "prompt_survives": b"FIRST-PROMPT" in request.body,
        "results_survive": len(calls_and_results(request)[1]),
        "partial_on_disk": b"PARTIAL" in stored,
        "partial_shown": b"PARTIAL" in request.body,
    }


def syncs(trial: Trial) -> Json:
    """fsync and fdatasync calls, from the difference between a 0-step and a 50-step turn."""
    report = trial.root / "strace.txt"
    strace = ["strace", "-cf", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(report)]

    def count(steps: int) -> int:
        trial.run([*strace, *trial.agent.start("Read the files.")], [*trial.reads(steps), DONE])
        rows = [line.split() for line in report.read_text().splitlines()]
        return sum(int(row[3]) for row in rows if row[-1] in ("fsync", "fdatasync"))

    trial.run(trial.agent.start("hello"), [DONE])  # first-launch work is not counted
    base = count(0)
    return {"hello": base, "per_step": (count(50) - base) / 50}


def disk(trial: Trial) -> Json:
    """The cost of appending 4 KiB and calling fdatasync. No agent runs."""
    ms = []
    with (trial.work / "log").open("ab", buffering=0) as file:
        for _ in range(500):
            start = time.monotonic()
            file.write(b"x" * 4096)
            os.fdatasync(file)
            ms.append((time.monotonic() - start) * 1e3)
    return {"p50_ms": median(ms), "p95_ms": sorted(ms)[474]}


WORKLOADS: dict[str, Callable[[Trial], Json]] = {
    "cold": cold,
    "read": read,
    "read2000": lambda trial: read(trial, 2000),
    "shell": shell,
    "flood": flood,
    "stream": stream,
    "paced": paced,
    "crash_tool": crash_tool,
    "crash_tool_late": lambda trial: crash_tool(trial, 1),
    "crash_stream": crash_stream,
    "crash_stream_step2": lambda trial: crash_stream(trial, 1),
    "prefix": prefix,
    "syncs": syncs,
    "disk": disk,
}
