"""Lists how the hot functions' names begin: python3 hot_code.py BELAY > server/hot-code.txt

The linker puts them side by side (see server/build.rs). The binary must be a release build with
its symbols (CARGO_PROFILE_RELEASE_STRIP=none). It needs nm, and a valgrind that knows openat2.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from model import Call, Json, Model, Text

READ = Call("read", {"path": "AGENTS.md"})
CHANGES = [
    Call("write", {"path": "a.txt", "content": "some words\n" * 500 + "last\n"}),
    Call("edit", {"path": "a.txt", "old_string": "last", "new_string": "new"}),
    Call("bash", {"command": "echo hello | tee b.txt"}),
]


def stem(symbol: str) -> str:
    """A crate's hash depends on the compiler and on where the source came from, so any will do."""
    symbol = re.sub(r"(\.llvm\.\d+|\.\d+)$", "", symbol)
    return re.sub(r"(?<=Cs)[0-9A-Za-z]{10,11}(?=_\d)", lambda it: "?" * len(it[0]), symbol)


def beginnings(names: Iterable[str], wanted: set[str], allowed: set[str]) -> list[str]:
    """The shortest that cover all `wanted` names, and no name that is not `allowed`."""
    ordered, lengths = sorted(names), Counter[str]()
    for direction in (ordered, reversed(ordered)):
        other = ""
        for name in direction:
            if name not in allowed:
                other = name
            elif name in wanted:
                lengths[name] = max(lengths[name], len(os.path.commonprefix([name, other])) + 1)
    return sorted({name[:length] for name, length in lengths.items()})


def frame(method: str, params: Json, number: int | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    body = json.dumps(message if number is None else {**message, "id": number}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def edit(command: list[str], session: str, work: Path, env: dict[str, str]) -> None:
    item = {"uri": (work / "a.txt").as_uri(), "languageId": "text", "version": 1, "text": "x"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=work, env=env, stdin=pipe, stdout=pipe) as server:
        assert server.stdin and server.stdout
        server.stdin.write(
            frame("initialize", {"capabilities": {"experimental": {"agent": {}}}}, 1)
            + frame("initialized", {})
            + frame("textDocument/didOpen", {"textDocument": item})
            + frame("agent/newSession", {}, 2)
            + frame("agent/followUp", {"sessionId": session, "text": "More."})
        )
        server.stdin.flush()
        seen = b""
        while b'"turn/end"' not in seen and (more := os.read(server.stdout.fileno(), 1 << 16)):
            seen = seen[-16:] + more
        server.communicate()


def traces(belay: Path, folder: Path) -> list[set[str]]:
    """The symbols that a worker runs, and then all so far after each kind of work."""
    (work := folder / "work").mkdir()
    (work / "AGENTS.md").write_text("Be brief.\n" * 400)
    (folder / "home").mkdir()
    model, answer = Model("chat"), Text([" word"] * 2000)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "BELAY_HOME": str(folder / "home")}
    env |= {"BELAY_BASE_URL": model.url, "BELAY_MODEL": "mock", "BELAY_API_KEY": "k" * 32}
    (folder / "home/config.toml").write_text("model.context_window = 1000000\n")
    valgrind = ["valgrind", "-q", "--tool=callgrind", "--demangle=no"]
    valgrind += [f"--callgrind-out-file={folder}/trace.%p", str(belay)]
    # valgrind can follow a worker neither into the sandbox nor as it starts itself again.
    role = "BELAY_WORKER_ROLE='{\"Serve\":null}'"
    (worker := folder / "worker").write_text(f'#!/bin/sh\n{role} exec {shlex.join(valgrind)} "$@"')
    worker.chmod(0o700)
    settings = ["permissions.mode=full", "shell-changes.witness=false"]
    bare = [f"--set={it}" for it in [*settings, f"subprocess.binary={worker}"]]

    def ran(command: str = "") -> set[str]:
        texts = (it.read_text() for it in folder.glob("trace.*"))
        text = "".join(it for it in texts if re.search(f"^cmd: +\\S+{command}", it, re.MULTILINE))
        return set(re.findall(r"^c?fn=\(\d+\) ([^\s']+)", text, re.MULTILINE))

    groups = []
    for calls, options in (([READ], []), ([], ["--resume", "last"]), (CHANGES, bare)):
        model.load([*calls, answer])
        command = [*valgrind, "run", "Go.", *options]
        subprocess.run(command, cwd=work, env=env, capture_output=True, check=True)
        groups.append(ran())
    model.load([answer])
    listed = subprocess.check_output([belay, "sessions", "--json"], cwd=work, env=env)
    edit([*valgrind, "--stdio"], json.loads(listed.splitlines()[0])["id"], work, env)
    model.close()
    return [ran(" worker"), *groups, ran()]


def main() -> None:
    belay, sizes, placed = Path(sys.argv[1]).resolve(), Counter[str](), set[str]()
    for line in subprocess.check_output(["nm", "-S", belay], text=True).splitlines():
        if len(parts := line.split()) == 4 and parts[2] in "tTwW":
            sizes[stem(parts[3])] += int(parts[1], 16)
    with tempfile.TemporaryDirectory() as folder:
        for ran in traces(belay, Path(folder)):
            used = set(map(stem, ran))
            # The sandbox's part of the worker, which no trace has.
            used.update(name for name in sizes if "10subprocess6worker" in name)
            group = (used & sizes.keys()) - placed
            placed |= group
            print(*beginnings(sizes, group, placed), "", sep="\n")
            total = sum(sizes[name] for name in group) >> 10
            print(f"{len(group)} names, {total} KB", file=sys.stderr)


if __name__ == "__main__":
    main()
