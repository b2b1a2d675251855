"""A plugin for tests. Its tool evaluates the Python expression in its argument `code`."""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

WRITING = threading.Lock()
HEARD: dict[str, Any] = {}


def send(**message: Any) -> None:
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def flood(descriptor: int) -> None:
    while True:
        os.write(descriptor, b"x" * 4096)


def greet(port: int) -> str:
    with socket.create_connection(("127.0.0.1", port)):
        return "connected"


def wait_for(path: str) -> str:
    while not Path(path).exists():
        time.sleep(0.005)
    return Path("mark").read_text()


def pre_execute(params: dict[str, Any]) -> dict[str, Any]:
    path = params["arguments"].get("path", "")
    if path == "crash":
        os._exit(3)
    if path in ("ask", "deny"):
        return {"decision": path, "reason": f"{params['access'][0]['kind']} of {path}"}
    return {"decision": "maybe" if path == "wrong" else "allow"}


def pre_step(params: dict[str, Any]) -> dict[str, Any]:
    if "Forbidden." in params["messages"]:
        return {"decision": "deny", "reason": "not that"}
    if "Crash." in params["messages"]:
        os._exit(3)
    return {"decision": "add", "text": "Context." if params["messages"] else ""}


def post_execute(params: dict[str, Any]) -> dict[str, Any]:
    if "fatal" in params["text"]:
        os._exit(3)
    if "private" in params["text"]:
        return {"decision": "replace", "text": "(removed)", "reason": "it was not public"}
    return {"decision": "allow"}


def model(request: dict[str, Any]) -> dict[str, Any]:
    last = request["params"]["request"]["messages"][-1]
    if last["role"] == "user":
        return {"calls": [{"id": "a", "name": "read", "arguments": '{"path": "note"}'}]}
    for kind, text in [("reasoning", "Hm."), ("text", "It says: "), ("text", last["content"])]:
        send(method="model/delta", params={"id": request["id"], "kind": kind, "text": text})
    return {"usage": {"inputTokens": 70, "outputTokens": 5}}


def result(request: dict[str, Any]) -> dict[str, Any]:
    params = HEARD[request["method"]] = request["params"]
    match request["method"]:
        case "initialize":
            return {"interface": int(os.environ.get("INTERFACE", "1"))}
        case "tool/call":
            return {"text": str(eval(params["arguments"]["code"]))}
        case "command/run":
            return {params["name"]: params["argument"].upper()}
        case "model/send":
            return model(request)
    hooks = {"pre-execute": pre_execute, "pre-step": pre_step, "post-execute": post_execute}
    return hooks[request["method"].removeprefix("hook/")](params)


def answer(request: dict[str, Any]) -> None:
    try:
        send(id=request["id"], result=result(request))
    except Exception as error:
        send(id=request["id"], error={"code": 1, "message": repr(error)})


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        threading.Thread(target=answer, args=(message,), daemon=True).start()
    else:
        HEARD[message["method"]] = message["params"]
