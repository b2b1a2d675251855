"""Times belay as an editor sees it, over stdio: `BELAY=target/release/belay python3 editor.py`.

It needs root, like the race. All but the idle CPU is measured under 500 chunks a second.
"""

from __future__ import annotations

import json
import queue
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles

from agents import Belay
from model import HEAD, Call, Json, Text, chat_events, read_body
from processes import cpu_s, isolate
from trial import DONE, SCRATCH, TIMEOUT_S, Failed, Trial

CHUNKS = 2500
PACE_S = 0.002


class PacedModel:
    """Answers every request with chunks that hold the time at which they were sent."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/v1"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        while True:
            connection, _ = self.listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError), connection, connection.makefile("rb") as stream:
                stream.readline()
                read_body(stream)
                connection.sendall(
                    HEAD.replace(b"transfer-encoding: chunked", b"connection: close")
                )
                _, chunk, *end = chat_events(Text(["TIME"]), "paced")
                for n in range(CHUNKS):
                    stamp = f"t{time.monotonic():.6f}" + (" " if n % 8 else "\\n")
                    connection.sendall(chunk.replace("TIME", stamp).encode())
                    time.sleep(PACE_S)
                connection.sendall("".join(end).encode())


class Client:
    def __init__(self, trial: Trial, url: str, capabilities: Json) -> None:
        self.server = subprocess.Popen(
            [trial.agent.program, "--stdio"], cwd=trial.work,
            env=trial.env | {"BELAY_BASE_URL": url},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        )  # fmt: skip
        self.inbox: queue.Queue[tuple[float, Json]] = queue.Queue()
        self.heard: list[tuple[float, Json]] = []
        self.requests = 0
        threading.Thread(target=self.read, daemon=True).start()
        self.request("initialize", {"rootUri": trial.work.as_uri(), "capabilities": capabilities})
        self.send(method="initialized", params={})

    def read(self) -> None:
        while header := self.server.stdout.readline():
            self.server.stdout.readline()
            body = self.server.stdout.read(int(header.split()[1]))
            self.inbox.put((time.monotonic(), json.loads(body)))

    def send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def until(self, wanted: Callable[[Json], bool]) -> Json:
        while True:
            self.heard.append(self.inbox.get(timeout=TIMEOUT_S))
            if wanted(message := self.heard[-1][1]):
                return message

    def request(self, method: str, params: Json) -> Json:
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        answer = self.until(lambda m: m.get("id") == self.requests and "method" not in m)
        if "error" in answer:
            raise Failed(f"{method}: {answer['error']['message']}")
        return answer["result"]

    def open(self, uri: str, text: str) -> None:
        document = {"uri": uri, "languageId": "text", "version": 1, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": document})

    def change(self, uri: str, version: int, changes: list[Json]) -> None:
        params = {"textDocument": {"uri": uri, "version": version}, "contentChanges": changes}
        self.send(method="textDocument/didChange", params=params)

    def type_and_ask(self, uri: str, version: int) -> float:
        """Seconds from a keystroke to its code actions."""
        at = {"line": 0, "character": 0}
        here, start = {"start": at, "end": at}, time.monotonic()
        self.change(uri, version, [{"range": here, "text": "x"}])
        params = {"textDocument": {"uri": uri}, "range": here, "context": {"diagnostics": []}}
        self.request("textDocument/codeAction", params)
        return time.monotonic() - start

    def cpu_ms(self) -> float:
        return cpu_s(self.server.pid) * 1e3

    def close(self) -> None:
        self.server.stdin.close()
        self.server.wait()


def report(name: str, seconds: list[float]) -> None:
    p50, p99 = median(seconds) * 1e3, quantiles(seconds, n=100)[98] * 1e3
    print(f"{name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms (n={len(seconds)})")


def events(message: Json) -> list[Json]:
    return message["params"]["events"] if message.get("method") == "agent/events" else []


def typing(trial: Trial, url: str) -> None:
    """A file of 100,000 lines, in which the agent has changed 100."""
    file = trial.work / "big.txt"
    file.write_text("".join(f"line {n} of some text;\n" for n in range(100_000)))
    change = {"old_string": "500 of some", "new_string": "500 of other", "replace_all": True}
    trial.run(trial.agent.start("Edit."), [Call("edit", {"path": "big.txt", **change}), DONE])
    client = Client(trial, url, {"experimental": {"agent": {}}})
    client.open(file.as_uri(), file.read_text())
    client.type_and_ask(file.as_uri(), 2)
    session = client.request("agent/newSession", {})
    client.send(method="agent/followUp", params={**session, "text": "Talk."})
    keys = []
    for version in range(3, 403):
        keys.append(client.type_and_ask(file.as_uri(), version))
        time.sleep(0.01)
    ended = lambda message: any(event["type"] == "turn/end" for event in events(message))  # noqa: E731
    if not any(ended(message) for _, message in client.heard):
        client.until(ended)
    chunks = [
        arrived - float(stamp[1:])
        for arrived, message in client.heard
        for event in events(message)
        if event["type"] == "assistant/chunk"
        for stamp in event["data"]["text"].split()
    ]
    report("a chunk, from the model's socket to the client", chunks)
    report("didChange and codeAction in 100,000 lines", keys)
    time.sleep(2)
    before = client.cpu_ms()
    time.sleep(5)
    print(f"CPU in 5 idle seconds: {client.cpu_ms() - before:.2f} ms")
    client.close()


def chat(trial: Trial, url: str, steps: int) -> None:
    """The chat file of a session that has `steps` behind it."""
    trial.run(trial.agent.start("Read."), [*trial.reads(steps), DONE])
    client = Client(trial, url, {"window": {"showDocument": {"support": True}}})
    session = client.request("agent/listSessions", {})["sessions"][0]["id"]

    def command(name: str, *arguments: str) -> None:
        params = {"command": name, "arguments": arguments}
        client.send(id=name, method="workspace/executeCommand", params=params)

    command("belay.openChat")
    shown = client.until(lambda message: message.get("method") == "window/showDocument")
    client.send(id=shown["id"], result={"success": True})
    uri = shown["params"]["uri"]
    client.open(uri, Path(uri.removeprefix("file://")).read_text())
    command("belay.send", f"/sessions {session}")
    version, keys, asked, cpu = 1, [], False, 0.0
    while len(keys) < 80:
        edit = client.until(lambda message: message.get("method") == "workspace/applyEdit")
        edits = edit["params"]["edit"]["documentChanges"][0]["edits"]
        changes = [{"range": e["range"], "text": e["newText"]} for e in reversed(edits)]
        client.change(uri, version := version + 1, changes)
        client.send(id=edit["id"], result={"applied": True})
        if asked:
            keys.append(client.type_and_ask(uri, version := version + 1))
        elif asked := any("All done." in e["newText"] for e in edits):
            cpu = client.cpu_ms()
            command("belay.send", "Talk.")
    report(f"didChange and codeAction in the chat at {steps:,} steps", keys)
    print(f"  CPU for each redraw, the stream included: {(client.cpu_ms() - cpu) / 80:.1f} ms")
    client.close()


def main() -> None:
    isolate()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for workload in (typing, lambda *a: chat(*a, 20), lambda *a: chat(*a, 2000)):
        trial = Trial(Belay)
        workload(trial, PacedModel().url)
        shutil.rmtree(trial.root)


if __name__ == "__main__":
    main()
