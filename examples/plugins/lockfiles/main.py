"""A belay plugin with a policy and a model.

The policy keeps file tools off lock files; commands may still write them. The model makes the
one call that you type, so that you can try any tool or policy without a key.
"""

import json
import sys
import uuid
from pathlib import PurePath
from typing import Any

Json = dict[str, Any]

MANAGERS = {
    "cargo.lock": "cargo",
    "go.sum": "go",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "poetry.lock": "poetry",
    "uv.lock": "uv",
    "yarn.lock": "yarn",
}


def send(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def judge(access: list[Json]) -> Json:
    """Goes by what a call would touch, so it covers every tool that names its files."""
    for touched in access:
        if touched["kind"] != "write":
            continue
        name = PurePath(touched["path"]).name
        if manager := MANAGERS.get(name.lower()):
            return {"decision": "deny", "reason": f"{name} is generated: run {manager} instead."}
    return {"decision": "allow"}


def puppet(request_id: int, messages: list[Json]) -> Json:
    """Answers `TOOL {ARGUMENTS}` with that call, and a call's result with its text."""
    text = 'Type a tool and its arguments, such as: read {"path": "README.md"}'
    # belay adds user messages of its own, so the typed one need not be the last.
    for message in reversed(messages):
        content = message["content"]
        if message["role"] == "tool":
            text = content
        if message["role"] != "user":
            break
        if isinstance(content, str):
            name, _, arguments = content.partition(" ")
            if arguments.startswith("{"):
                return {"calls": [{"id": uuid.uuid4().hex, "name": name, "arguments": arguments}]}
    send({"method": "model/delta", "params": {"id": request_id, "kind": "text", "text": text}})
    return {}


def main() -> None:
    for line in sys.stdin.buffer:
        match json.loads(line):
            case {"id": id, "method": "initialize"}:
                send({"id": id, "result": {"interface": 1}})
            case {"id": id, "method": "hook/pre-execute", "params": params}:
                send({"id": id, "result": judge(params["access"])})
            case {"id": id, "method": "model/send", "params": params}:
                send({"id": id, "result": puppet(id, params["request"]["messages"])})
            case {"id": id, "method": method}:
                send({"id": id, "error": {"code": -32601, "message": f"Unknown method {method}."}})


if __name__ == "__main__":
    main()
