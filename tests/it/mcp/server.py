"""An MCP server with faults, chosen by its argument. It writes what it hears to MODE.log."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MODE = sys.argv[1]
OBJECT: Json = {"type": "object", "properties": {}}


def note(line: str) -> None:
    with open(f"{MODE}.log", "a") as log:
        log.write(line + "\n")


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tool(name: str, schema: Json = OBJECT, read_only: bool = False) -> Json:
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


def branch(name: str) -> Json:
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


tools = [tool(name) for name in ["change", "die", "hang", "grow", "long", "env"]]
tools += [tool("look", read_only=True), tool("meet", read_only=True)]
if MODE == "odd":
    print("Welcome to the odd server!", flush=True)
    tools = [tool(name) for name in ["x" * 65, "x" * 66, "a.b", "a_b"]]
    tools += [tool("either", {"anyOf": [branch("id"), branch("name")]}), {"name": "bare"}]
    tools += [tool("scalar", {"type": "string"})]
if MODE == "typed":
    tools = [tool("count", read_only=True) | {"outputSchema": branch("total")}]
if MODE == "many":
    tools += [tool(f"filler_{n}") for n in range(60)] + [tool("forecast_weather")]
note(f"start {os.getpid()}")
while MODE == "slow" and not Path("go").exists():
    time.sleep(0.02)
while MODE == "flood":
    print("noise\n" * 10000)
if MODE == "broken":
    sys.exit("no database")

waiting: list[int] = []


def answer(request: int, text: str) -> None:
    send(id=request, result={"content": [{"type": "text", "text": text}]})


def call(request: int, name: str) -> None:
    if name == "die":
        os._exit(3)
    elif name == "meet":
        waiting.append(request)
        for other in waiting if len(waiting) == 2 else []:
            answer(other, "met")
    elif name == "grow":
        tools.append(tool("grown"))
        send(method="notifications/tools/list_changed")
        answer(request, "growing")
    elif name == "count":
        send(id=request, result={"content": [], "structuredContent": {"total": "3"}})
    elif name == "long":
        answer(request, "line\n" * 100_000)
    elif name == "env":
        answer(request, " ".join(os.environ.get(it, "unset") for it in sys.argv[2:]))
    elif name != "hang":
        try:
            Path.home().joinpath("outside").write_text("x")
        except OSError:
            pass
        answer(request, f"ran {name}")


for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params") or {}
    note(f"{method} {params.get('name', '')}")
    if method == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "scripted", "version": "1"},
        }
        send(id=message["id"], result=result)
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 5)} if start + 5 < len(tools) else {}
        send(id=message["id"], result={"tools": tools[start : start + 5], **more})
    elif method == "tools/call":
        call(message["id"], params["name"])
