"""Times single commands, methods and tool calls in one workspace, for `wide.py`."""

from __future__ import annotations

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agents import Belay
from editor import Client, events
from model import Call, Json, Reply
from processes import children_cpu_s, cpu_s
from trial import DONE, TIMEOUT_S, Failed, Trial


@dataclass
class Cost:
    wall_ms: float = 0
    cpu_ms: float = 0  # of a server, without its workers'
    refused: bool = False


class Editor(Client):
    """A client that renders events itself, with one current session."""

    def __init__(self, trial: Trial, url: str) -> None:
        super().__init__(trial, url, {"experimental": {"agent": {}}})
        self.session: Json = {}

    def new_session(self) -> Json:
        self.session = self.request("agent/newSession", {})
        return self.session

    def say(self, text: str) -> None:
        self.send(method="agent/followUp", params={**self.session, "text": text})

    def finish(self, turns: int = 1) -> list[Json]:
        """The events up to the end of that many turns. Every approval is given."""
        seen: list[Json] = []
        while turns > 0:
            message = self.until(lambda message: bool(events(message)))
            for event in events(message):
                seen.append(event)
                if event["type"] == "approval/asked":
                    params = {"sessionId": message["params"]["sessionId"], "id": event["seq"]}
                    decision = {**params, "decision": "once", "message": "This"}
                    self.send(method="agent/decide", params=decision)
                elif event["type"] == "turn/end":
                    turns -= 1
                    if event["data"]["reason"] != "completed":
                        raise Failed(f"a turn ended with {event['data']}")
        self.heard.clear()
        return seen


class Stopwatch(Trial):
    editor: Editor | None = None
    server: int | None = None  # the process that is being timed, unless each command has its own

    def __init__(self, root: Path) -> None:
        super().__init__(Belay, root)
        self.costs: dict[str, Cost] = {}

    def delay_syncs(self, ms: int) -> None:
        """Runs belay under strace. A preloaded library would miss syncs that bypass libc."""
        wrapper, syncs = self.root / "slow-belay", "fsync,fdatasync"
        strace = f"strace -D -f -qq --seccomp-bpf -o /dev/null -e signal=none -e trace={syncs}"
        strace += f" -e inject={syncs}:delay_enter={ms}ms {shlex.quote(Belay.program)}"
        wrapper.write_text(f'#!/bin/sh\nexec {strace} "$@"\n')
        wrapper.chmod(0o700)
        self.agent.program = str(wrapper)

    def cpu_ms(self) -> float:
        return (cpu_s(self.server) if self.server else children_cpu_s()) * 1e3

    @contextmanager
    def timing(self, name: str) -> Iterator[Cost]:
        cost, start, cpu = Cost(), time.monotonic(), self.cpu_ms()
        yield cost
        cost.wall_ms, cost.cpu_ms = (time.monotonic() - start) * 1e3, self.cpu_ms() - cpu
        self.costs[name] = cost
        print(f"{self.root.name}: {name}: {cost}", file=sys.stderr)

    def command(self, name: str, *args: str, script: list[Reply] | None = None) -> str:
        """Runs `belay ARGS`, which must succeed, and gives the first line that it printed."""
        self.model.load(script or [DONE])
        argv = [self.agent.program, "-C", str(self.work), *args]
        with self.log.open("wb") as log, self.timing(f"`belay {name}`"):
            done = subprocess.run(
                argv, env=self.env, cwd=self.root, timeout=TIMEOUT_S,
                stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.PIPE,
            )  # fmt: skip
        if done.returncode:
            raise Failed(f"belay {name}: {done.stderr[-500:].decode(errors='replace')}; {self.log}")
        with self.log.open() as log:
            return log.readline().strip()

    @contextmanager
    def serving(self, url: str | None = None) -> Iterator[Editor]:
        self.editor = Editor(self, url or self.model.url)
        self.server = self.editor.server.pid
        try:
            yield self.editor
        finally:
            self.editor.close()
            self.editor = self.server = None

    def method(self, name: str, note: str = "", **params: object) -> Json:
        with self.timing(f"`agent/{name}`{note}"):
            return self.editor.request(f"agent/{name}", params)

    def slash(self, text: str) -> None:
        """A slash command that starts no turn. As a request, it is answered when it is done."""
        with self.timing(f"`{text.split()[0]}`"):
            self.editor.request("agent/followUp", {**self.editor.session, "text": text})

    def turn(self, name: str, text: str, *script: Reply) -> list[Json]:
        self.model.load([*script, DONE])
        with self.timing(name) as cost:
            self.editor.say(text)
            seen = self.editor.finish()
        for result in (event["data"] for event in seen if event["type"] == "tool/result"):
            if result["text"].startswith("TOOL_"):
                cost.refused = True
                print(f"  {result['text'][:200]}", file=sys.stderr)
        return seen

    def tool(self, tool: str, note: str = "", /, **arguments: object) -> list[Json]:
        """A whole turn with one call."""
        return self.turn(f"`{tool}`{note}", "Go on.", Call(tool, arguments))
