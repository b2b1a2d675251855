"""A small language server that pushes diagnostics and counts columns in UTF-8.

Each line with `BAD` is an error. The first argument names a way to misbehave.
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

MODE = sys.argv[1]
texts: dict[str, str] = {}
settings: list[Any] = []
changed: list[str] = []


def send(**message: Any) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def matches(uri: str, word: bytes) -> list[tuple[bytes, dict[str, Any]]]:
    text = texts.get(uri) or Path(uri.removeprefix("file://")).read_text()
    return [
        (line, {"start": {"line": at, "character": a}, "end": {"line": at, "character": b}})
        for at, line in enumerate(text.encode().splitlines())
        for a, b in (found.span() for found in re.finditer(word, line))
    ]


def word_at(params: dict[str, Any]) -> bytes:
    place = params["position"]
    line = texts[params["textDocument"]["uri"]].encode().splitlines()[place["line"]]
    return re.split(rb"\W", line[place["character"] :])[0]


def handle(method: str, params: Any) -> Any:
    if method == "initialize":
        offers = {"positionEncoding": "utf-8", "hoverProvider": True, "renameProvider": True}
        return {"capabilities": offers}
    if method == "initialized":
        send(id="c", method="workspace/configuration", params={"items": [{"section": "a.b"}]})
    elif MODE == "hang" and method == "textDocument/hover":
        time.sleep(600)
    elif MODE == "die":
        sys.exit("out of cheese")
    elif method in ("textDocument/didOpen", "textDocument/didChange"):
        uri, version = params["textDocument"]["uri"], params["textDocument"]["version"]
        texts[uri] = params.get("contentChanges", [params["textDocument"]])[0]["text"]
        bad = matches(uri, b"BAD") if texts[uri] else []
        found = [{"range": span, "message": line.decode()} for line, span in bad]
        report = {"uri": uri, "version": version, "diagnostics": found}
        send(method="textDocument/publishDiagnostics", params=report)
    elif method == "workspace/didChangeWatchedFiles":
        changed.extend(f"{Path(it['uri']).name}={it['type']}" for it in params["changes"])
    elif MODE == "files" and method == "textDocument/hover":
        told = " ".join(sorted(changed))
        changed.clear()
        return {"contents": f"[{told}]"}
    elif method == "textDocument/hover":
        return {"contents": f"{word_at(params).decode()} {settings}"}
    elif method == "textDocument/rename":
        word, new = word_at(params), params["newName"]
        uris = [path.as_uri() for path in Path.cwd().rglob("*.txt")]
        edits = {uri: [{"range": r, "newText": new} for _, r in matches(uri, word)] for uri in uris}
        return {"changes": edits}
    return None


with Path("starts").open("a") as starts:
    starts.write("+")
print("A banner, which is no frame.", flush=True)
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    if "method" not in message:
        settings = message["result"]
        continue
    result = handle(message["method"], message["params"])
    if MODE in ("late", "endless") and "id" in message:
        send(method="$/progress", params={"token": 1, "value": {"kind": "begin"}})
    if "id" in message:
        send(id=message["id"], result=result)
        if MODE == "late":
            time.sleep(0.2)
            send(method="$/progress", params={"token": 1, "value": {"kind": "end"}})
