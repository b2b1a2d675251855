"""Many subagents at once: BELAY=PATH/TO/belay python3 tests/bench/subagents.py [COUNT]

One step starts COUNT (100) subagents. Each reads a file, runs a command and reports. The model
holds every child's request until all have arrived, so they are all at work at each of their steps.
Prints belay's peak resident memory, and fails from 100 MB.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
LIMIT_MB = 100
STEPS: list[tuple[str, Json]] = [("read", {"path": "notes.txt"}), ("bash", {"command": "echo ran"})]


def calls(step: int, wanted: list[tuple[str, Json]]) -> Json:
    functions = ({"name": name, "arguments": json.dumps(given)} for name, given in wanted)
    return {
        "tool_calls": [
            {"index": n, "id": f"call_{step}_{n}", "type": "function", "function": function}
            for n, function in enumerate(functions)
        ]
    }


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, count: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.count = count
        self.together = threading.Barrier(count, timeout=120)
        self.reports = 0

    def answer(self, messages: list[Json]) -> Json:
        results = [it["content"] for it in messages if it["role"] == "tool"]
        if any("Fan out." in it["content"] for it in messages if it["role"] == "user"):
            self.reports = results.count("It ran.")
            tasks = [("subagent", {"prompt": f"Task {n}."}) for n in range(self.count)]
            return {"content": "Done."} if results else calls(0, tasks)
        self.together.wait()
        if len(results) < len(STEPS):
            return calls(len(results), [STEPS[len(results)]])
        return {"content": "It ran." if results[-1].startswith("ran") else results[-1]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        delta = self.server.answer(request["messages"])
        finish = "tool_calls" if "tool_calls" in delta else "stop"
        event = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        }
        body = f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The default prints a line for each request."""


def main() -> None:
    binary = Path(os.environ["BELAY"]).resolve()
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    server = Server(count)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        Path(workspace, "notes.txt").write_text("a line that never changes\n" * 400)
        env = {"PATH": os.environ["PATH"], "HOME": home, "BELAY_HOME": f"{home}/belay"}
        env |= {"BELAY_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
        env |= {"BELAY_MODEL": "mock"}
        command = [str(binary), "run", "--approve", "all", "Fan out."]
        command += ["--set", f"subagents.max_running={count}"]
        start, quiet = time.monotonic(), subprocess.DEVNULL
        belay = subprocess.Popen(
            command, cwd=workspace, env=env, stdin=quiet, stdout=quiet, stderr=quiet
        )
        _, status, usage = os.wait4(belay.pid, 0)
        seconds = time.monotonic() - start
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{server.reports} of {count} subagents reported in {seconds:.2f} s; peak {peak:.1f} MB")
    sys.exit(status != 0 or server.reports != count or peak >= LIMIT_MB)


if __name__ == "__main__":
    main()
