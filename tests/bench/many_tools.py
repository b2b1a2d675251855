"""An MCP server with as many tools as its argument says. Each answers with that many lines."""

from __future__ import annotations

import json
import sys

COUNT = int(sys.argv[1])
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOLS = [
    {"name": f"table_{n}", "description": f"Looks a row up in table {n}.", "inputSchema": SCHEMA}
    for n in range(COUNT)
]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "tables", "version": "1"},
    },
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "a row of the table\n" * COUNT}]},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        known = RESULTS.get(request["method"])
        answer = {"result": known} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
