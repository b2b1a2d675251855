"""A belay plugin with one tool and one policy: JSON-RPC on stdin and stdout, a message a line."""

from __future__ import annotations

import json
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

FORCE = re.compile(r"(?<!\S)(--force\S*|-[a-z]*f[a-z]*|\+\S+)(?!\S)")
WRITING = threading.Lock()


def initialize(params: dict[str, Any]) -> dict[str, Any]:
    return {"interface": 1}


def call_tool(params: dict[str, Any]) -> dict[str, Any]:
    """With more than one tool, choose by params["name"]."""
    count = len(params["arguments"]["text"].split())
    return {"text": f"{count} word" if count == 1 else f"{count} words"}


def pre_execute(params: dict[str, Any]) -> dict[str, Any]:
    """Hears of every call before it runs, and answers allow, ask or deny."""
    for access in params["access"]:
        for part in re.split(r"[;&|\n]", access.get("command", "")):
            if {"git", "push"} <= set(part.split()) and FORCE.search(part):
                return {"decision": "deny", "reason": "a force push can destroy others' work"}
    return {"decision": "allow"}


METHODS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "initialize": initialize,
    "tool/call": call_tool,
    "hook/pre-execute": pre_execute,
}


def answer(request: dict[str, Any]) -> None:
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    try:
        reply["result"] = METHODS[request["method"]](request["params"])
    except Exception as error:
        reply["error"] = {"code": -32000, "message": f"{type(error).__name__}: {error}"}
    with WRITING:
        print(json.dumps(reply), flush=True)


def main() -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["method"] == "tool/call":
            # Sessions share this process, so a slow tool must not hold up the policy.
            threading.Thread(target=answer, args=(request,), daemon=True).start()
        elif "id" in request:
            answer(request)


if __name__ == "__main__":
    main()
